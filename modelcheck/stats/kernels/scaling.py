"""Unit-free coordinates for kernels. Nothing here knows which sample a row came from."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from modelcheck.runtime.arguments import Array

SCALE_ROWS = 2048
PCA_ROWS = 10_000


@dataclass(frozen=True)
class Frame:
    """The map ``((x - centre) / scale) @ basis`` from the data's units to the kernel's."""

    centre: Array
    scale: Array
    basis: Array | None = None

    def __call__(self, rows: Array) -> Array:
        points = rows - self.centre
        points /= self.scale
        return points if self.basis is None else points @ self.basis


def some_rows(rows: Array, limit: int, rng: np.random.Generator) -> Array:
    """Return at most ``limit`` rows, drawn without replacement."""
    return rows if len(rows) <= limit else rows[rng.choice(len(rows), limit, replace=False)]


def fit_frame(
    rows: Array, rng: np.random.Generator, *, by_column: bool, n_components: int | None = None
) -> Frame:
    """Centre the rows, scale each column or all alike, and optionally keep principal components."""
    sample = some_rows(rows, SCALE_ROWS, rng)
    columns = np.sort(sample.T)
    centre = columns[:, len(sample) // 2]
    scale = _spread(np.abs(columns - centre[:, None]))
    unseen = scale == 0
    if unseen.any():
        scale[unseen] = np.abs(rows[:, unseen] - centre[unseen]).max(axis=0)
    if not by_column:
        scale[:] = scale.max()
    frame = Frame(centre, np.where(scale > 0, scale, 1.0))
    if n_components is None:
        return frame
    basis = principal_axes(frame(some_rows(rows, PCA_ROWS, rng)), n_components)
    return Frame(frame.centre, frame.scale, basis)


def principal_axes(points: Array, count: int) -> Array:
    """Return the ``count`` leading principal directions as orthonormal columns."""
    centred = points - points.mean(axis=0)
    n, d = centred.shape
    if d > n >= count:
        vectors = linalg.eigh(centred @ centred.T, subset_by_index=(n - count, n - 1))[1]
        axes = np.linalg.qr(centred.T @ vectors[:, ::-1])[0]
    else:
        axes = linalg.eigh(centred.T @ centred, subset_by_index=(d - count, d - 1))[1][:, ::-1]
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])


def working_precision(points: Array, bandwidths: Array) -> type:
    """Return float32 where it saves time and resolves the kernel's values, else float64."""
    if len(points) <= 256:
        return np.float64
    sample = points[:: len(points) // 256]
    typical = np.median(np.linalg.norm(sample - sample.mean(axis=0), axis=1))
    reach = max(points.max(), -points.min())
    safe = bandwidths.max() < 20 * typical and reach < 1e6 * bandwidths.min()
    return np.float32 if safe else np.float64


def _spread(deviations: Array) -> Array:
    """Average each row's positive deviations, with the largest twentieth pulled in."""
    deviations = np.sort(deviations)
    positive = np.count_nonzero(deviations, axis=1)
    cap = deviations[np.arange(len(deviations)), -1 - positive // 20]
    return np.minimum(deviations, cap[:, None]).sum(axis=1) / np.maximum(positive, 1)
