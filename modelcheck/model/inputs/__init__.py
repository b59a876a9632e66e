"""Fits and models as users hold them."""
