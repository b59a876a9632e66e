"""The density of part of a normal or Student's t vector, given other parts."""

import numpy as np
from scipy import linalg
from scipy.special import gammaln

from modelcheck.runtime.arguments import Array


def given_the_rest(residuals: Array, scale: Array, nu: float, blocks: list[Array]) -> Array:
    """Return the log-density of each block of entries, given all the other entries.

    Each array of ``blocks`` has a row of positions for each block of one size.
    """
    inverse = linalg.solve_triangular(np.linalg.cholesky(scale), np.eye(len(scale)), lower=True)
    precision, n = inverse.T @ inverse, len(scale)
    pull = precision @ residuals
    whole, found = residuals @ pull, []
    for rows in blocks:
        root = np.linalg.cholesky(precision[rows[:, :, None], rows[:, None, :]])
        own = (np.linalg.solve(root, pull[rows][..., None]) ** 2).sum(axis=(1, 2))
        volume = np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
        rest = _standard(n - rows.shape[1], np.maximum(whole - own, 0), nu)
        found.append(_standard(n, whole, nu) - rest + volume)
    return np.concatenate(found)


def given_those_before(residuals: Array, scale: Array, nu: float) -> Array:
    """Return the log-density of each entry, given the earlier ones."""
    root = np.linalg.cholesky(scale)
    squares = np.cumsum(linalg.solve_triangular(root, residuals, lower=True) ** 2)
    leading = _standard(np.arange(1, len(root) + 1), squares, nu)
    return np.diff(leading, prepend=0) - np.log(root.diagonal())


def _standard(size: Array | int, square: Array, nu: float) -> Array:
    """Return the log-density of a vector with unit scale, from its squared length."""
    if np.isinf(nu):
        return -(size * np.log(2 * np.pi) + square) / 2
    constant = gammaln((nu + size) / 2) - gammaln(nu / 2) - size * np.log(nu * np.pi) / 2
    return constant - (nu + size) / 2 * np.log1p(square / nu)
