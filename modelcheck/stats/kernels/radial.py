"""Radial kernels, and low-rank roots of their matrices.

Points are arrays of shape ``(..., n, d)``. Leading axes are batches, and broadcast.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from modelcheck.runtime.arguments import Array, one_of, require_finite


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

    def matrices(
        self, a: Array, b: Array, bandwidths: Array, dtype: DTypeLike = float
    ) -> Iterator[Array]:
        """Yield the matrix at each bandwidth, from distances found once in double precision."""
        squared = squared_distances(a, b, dtype)
        for bandwidth in bandwidths:
            yield self.profile(squared * float(bandwidth) ** -2)


@dataclass(frozen=True)
class Gaussian(Kernel):
    """``exp(-r² / 2)``, where r is the distance in bandwidths."""

    name: ClassVar[str] = "gaussian"

    def profile(self, squared: Array) -> Array:
        return _floored_exp(-0.5 * squared)

    def derivatives(self, squared: Array) -> tuple[Array, Array, Array]:
        value = self.profile(squared)
        return value, -0.5 * value, 0.25 * value


@dataclass(frozen=True)
class Laplace(Kernel):
    """``exp(-r)``, where r is the Euclidean distance in bandwidths."""

    name: ClassVar[str] = "laplace"

    def profile(self, squared: Array) -> Array:
        return _floored_exp(-np.sqrt(squared))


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


@dataclass(frozen=True)
class FunctionKernel(Kernel):
    """A user's ``function(a, b)``, which maps (n, d) and (m, d) arrays to an (n, m) matrix."""

    function: Callable[[Array, Array], ArrayLike]

    def profile(self, squared: Array) -> Array:
        raise TypeError(
            "kernel is a plain function, but a Stein test needs a radial kernel. Use 'imq', "
            "'gaussian' or a subclass of modelcheck.stats.kernels.radial.Kernel."
        )

    def derivatives(self, squared: Array) -> tuple[Array, Array, Array]:
        return super().derivatives(self.profile(squared))

    def __call__(self, a: Array, b: Array, bandwidth: ArrayLike = 1.0) -> Array:
        matrix = np.array(self.function(a / bandwidth, b / bandwidth), dtype=float)
        if matrix.shape != (len(a), len(b)):
            raise ValueError(
                f"kernel returned shape {matrix.shape} for {len(a)} and {len(b)} rows. "
                "Return one value for each pair of rows."
            )
        require_finite("kernel's matrix", matrix, "Use a kernel that is defined for every pair.")
        return matrix

    def matrices(
        self, a: Array, b: Array, bandwidths: Array, dtype: DTypeLike = float
    ) -> Iterator[Array]:
        return (self(a, b, bandwidth).astype(dtype, copy=False) for bandwidth in bandwidths)


KERNELS: dict[str, Kernel] = {k.name: k for k in (Gaussian(), Laplace(), InverseMultiquadric())}


def resolve_kernel(kernel: Any) -> Kernel:
    """Return the kernel that a name, a `Kernel` or a function of two arrays stands for."""
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel) and not isinstance(kernel, type):
        return FunctionKernel(kernel)
    return KERNELS[one_of("kernel", kernel, KERNELS)]


def squared_distances(a: Array, b: Array, dtype: DTypeLike | None = None) -> Array:
    """Return ``|a_i - b_j|²`` with shape ``(..., n, m)``. Centre distant points first."""
    if a.shape[-1] == 1:
        return np.square(np.asarray(a - b.mT, dtype=dtype))
    left = np.concatenate([-2 * a, _squared_norms(a), np.ones_like(a[..., :1])], axis=-1)
    right = np.concatenate([b, np.ones_like(b[..., :1]), _squared_norms(b)], axis=-1)
    squared = np.asarray(left @ right.mT, dtype=dtype)
    # Rounding can leave a zero distance slightly negative.
    return np.abs(squared, out=squared)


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


def _floored_exp(exponent: Array) -> Array:
    # The floor keeps later products clear of subnormal numbers, which are very slow.
    exponent = np.asarray(exponent)
    floor = -40.0 if exponent.dtype == np.float32 else -300.0
    if exponent.min(initial=0.0) < floor:
        np.maximum(exponent, floor, out=exponent)
    return np.exp(exponent, out=exponent)
