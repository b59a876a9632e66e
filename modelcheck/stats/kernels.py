"""Radial kernels, and low-rank roots of their matrices.

Points are arrays of shape ``(..., n, d)``. Leading axes are batches, and broadcast.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from modelcheck.stats.arguments import Array


class Kernel(ABC):
    """A kernel ``k(a, b) = profile(|a - b|² / bandwidth²)``, with the Euclidean distance.

    A subclass defines `profile`, and `derivatives` too if it is to serve in a Stein test.
    """

    name: ClassVar[str] = "custom"

    @abstractmethod
    def profile(self, squared: Array) -> Array:
        """Return the kernel's value at each squared distance, in bandwidths."""

    def derivatives(self, squared: Array) -> tuple[Array, Array, Array]:
        """Return `profile` and its first two derivatives in the squared distance."""
        raise ValueError(
            f"kernel={self.name!r} has no derivatives at distance zero, which a Stein test of a "
            "continuous target needs. Use 'imq', 'gaussian' or a Kernel that defines derivatives."
        )

    def __call__(self, a: Array, b: Array, bandwidth: ArrayLike = 1.0) -> Array:
        """Return the matrix ``(..., n, m)``. ``bandwidth`` is one number or one for each column."""
        return self.profile(squared_distances(a / bandwidth, b / bandwidth))


@dataclass(frozen=True)
class Gaussian(Kernel):
    """``exp(-r² / 2)``, where r is the distance in bandwidths."""

    name: ClassVar[str] = "gaussian"

    def profile(self, squared: Array) -> Array:
        # The floor keeps single precision clear of subnormal numbers, which are very slow.
        exponent = np.maximum(-0.5 * squared, _log_floor(squared))
        return np.exp(exponent, out=exponent)

    def derivatives(self, squared: Array) -> tuple[Array, Array, Array]:
        value = self.profile(squared)
        return value, -0.5 * value, 0.25 * value


@dataclass(frozen=True)
class Laplace(Kernel):
    """``exp(-r)``, where r is the Euclidean distance in bandwidths."""

    name: ClassVar[str] = "laplace"

    def profile(self, squared: Array) -> Array:
        exponent = np.maximum(-np.sqrt(squared), _log_floor(squared))
        return np.exp(exponent, out=exponent)


@dataclass(frozen=True)
class InverseMultiquadric(Kernel):
    """``1 / sqrt(1 + r²)``, where r is the distance in bandwidths."""

    name: ClassVar[str] = "imq"

    def profile(self, squared: Array) -> Array:
        return 1 / np.sqrt(1 + squared)

    def derivatives(self, squared: Array) -> tuple[Array, Array, Array]:
        inverse = 1 / (1 + squared)
        value = np.sqrt(inverse)
        slope = -0.5 * value * inverse
        return value, slope, -1.5 * slope * inverse


KERNELS: dict[str, Kernel] = {k.name: k for k in (Gaussian(), Laplace(), InverseMultiquadric())}


def squared_distances(a: Array, b: Array) -> Array:
    """Return ``|a_i - b_j|²`` with shape ``(..., n, m)``. Centre distant points first."""
    if a.shape[-1] == 1:
        return np.square(a - b.mT)
    left = np.concatenate([-2 * a, _squared_norms(a), np.ones_like(a[..., :1])], axis=-1)
    right = np.concatenate([b, np.ones_like(b[..., :1]), _squared_norms(b)], axis=-1)
    squared = left @ right.mT
    return np.maximum(squared, 0, out=squared)


def kernel_root(
    kernel: Kernel, points: Array, bandwidth: ArrayLike = 1.0, *, tolerance: float = 1e-4
) -> Array:
    """Return R with ``K ≈ R Rᵀ`` for the kernel's matrix on ``points``, of shape (n,) or (n, d).

    Columns are orthogonal and come largest first. Eigenvalues below ``tolerance`` times the
    largest are left out, which bounds the error of ``R Rᵀ`` in the spectral norm.
    """
    points = np.asarray(points, dtype=float).reshape(len(points), -1)
    points = points - points.mean(axis=0)
    values, vectors = leading_eigenpairs(kernel(points, points, bandwidth), tolerance)
    return vectors * np.sqrt(values)


def leading_eigenpairs(matrix: Array, tolerance: float) -> tuple[Array, Array]:
    """Return the eigenvalues above ``tolerance`` times the largest, descending, with vectors."""
    values, vectors = np.linalg.eigh(matrix)
    keep = np.flatnonzero(values > tolerance * max(values[-1], 0.0))[::-1]
    return values[keep], vectors[:, keep]


def _squared_norms(points: Array) -> Array:
    return np.einsum("...i,...i->...", points, points)[..., None]


def _log_floor(values: Array) -> float:
    return -40.0 if values.dtype == np.float32 else -600.0
