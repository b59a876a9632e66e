"""Kernels, their features and their bandwidths. Users subclass `Kernel` from here."""

from modelcheck.stats.kernels.radial import Kernel

__all__ = ["Kernel"]
