"""Grids on which to show a witness, with its band and the samples' densities."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from modelcheck.runtime.arguments import Array

BAND_PROB = 0.95


def grid_axes(points: Array, size: int, lower: Array, upper: Array) -> list[Array]:
    """Return evenly spaced axes that cover the points, short of far outliers and within bounds."""
    axes = []
    for column, least, most in zip(points.T, lower, upper, strict=True):
        sample = np.sort(column[:: 1 + len(column) // 4096])
        left, right = sample[len(sample) // 20], sample[-1 - len(sample) // 20]
        reach = (right - left) * (5 if len(lower) == 1 else 1) or np.inf
        low, high = max(column.min(), left - reach), min(column.max(), right + reach)
        pad = (
            max(0.08 * (high - low), 1e-12 * abs(high))
            if high > low
            else max(1.0, 1e-12 * abs(high))
        )
        axes.append(np.linspace(max(low - pad, least), min(high + pad, most), size))
    return axes


def grid_points(axes: Sequence[Array]) -> Array:
    """Return every point of the grid as a row, the last axis changing fastest."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def nearest_cells(axes: Sequence[Array], points: Array) -> Array:
    """Return the flat index of the grid point nearest to each row, or -1 outside the grid."""
    cells, inside = np.zeros(len(points), dtype=int), np.ones(len(points), dtype=bool)
    for axis, column in zip(axes, points.T, strict=True):
        place = np.interp(column, axis, np.arange(len(axis)), left=-1, right=-1)
        inside &= place >= 0
        cells = cells * len(axis) + np.rint(place).astype(int)
    return np.where(inside, cells, -1)


def grid_density(axes: Sequence[Array], cells: Array) -> Array:
    """Return the smoothed histogram of rows that lie in ``cells`` of an even grid."""
    shape = [len(axis) for axis in axes]
    counts = np.bincount(cells + 1, minlength=np.prod(shape) + 1)[1:].reshape(shape)
    widths = []
    for i in range(len(axes)):
        margin = counts.sum(axis=tuple(j for j in range(len(axes)) if j != i)).cumsum()
        quartiles = np.searchsorted(margin, margin[-1] * np.array([0.25, 0.75]))
        widths.append(max(0.7, 0.6 * np.ptp(quartiles) * len(cells) ** (-1 / (4 + len(axes)))))
    volume = np.prod([axis[1] - axis[0] for axis in axes])
    return ndimage.gaussian_filter(counts / (len(cells) * volume), widths)


def simultaneous_band(
    values: Array, prob: float = BAND_PROB, unseen: ArrayLike = 0.0, views: int = 1
) -> Array:
    """Return the half-width that the whole witness stays within with probability ``prob``.

    ``values`` is (bandwidth, set, point), over exchangeable sets whose witnesses have mean zero.
    The band holds for all bandwidths at once, so showing the best of them does not spoil it.

    A bootstrap sees no variance where the sample has a gap; ``unseen`` is a standard deviation to
    add for that, for each bandwidth. ``views`` counts the pictures that this was the worst of.
    """
    n_sets = values.shape[1]
    spread = np.sqrt(np.einsum("ksg,ksg->kg", values, values) / n_sets)
    spread += 0.1 * spread.max(axis=1, keepdims=True) + np.finfo(values.dtype).tiny
    largest = np.sort((np.abs(values) / spread[:, None]).max(axis=(0, 2)))
    critical = np.sqrt(largest[int(np.ceil(prob * n_sets)) - 1] ** 2 + 2 * np.log(views))
    return (1 + 1e-4) * critical * np.hypot(spread, np.reshape(unseen, (-1, 1)))
