"""A kernel that gives sparse regions their due: ``k(a, b) / sqrt(p(a) p(b))``.

Under a plain kernel, a cluster with the share s of the rows adds s² to the MMD², which the noise of
the bulk drowns. Dividing by the pooled density p whitens that, as the expected count does in a
chi-square test. Nothing here knows which sample a row came from.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from modelcheck.runtime.arguments import Array
from modelcheck.stats.kernels.features import BLOCK_VALUES, choose_landmarks, whitener
from modelcheck.stats.kernels.radial import Gaussian, squared_distances

_BULK_LANDMARKS, _REMOTE_LANDMARKS, _REMOTE_ROWS = 24, 8, 256
# A row is isolated where the density is under about this share of the typical one.
_ISOLATED = 0.03


@dataclass(frozen=True)
class SparseFeatures:
    """Nyström features over the root of the pooled density, and one more that marks isolation.

    The last finds outliers that are far from each other too.
    """

    points: Array
    landmarks: Array
    bandwidth: float
    root: Array
    scale: Array
    isolation: Array

    @classmethod
    def of(cls, points: Array, landmarks: Array, bandwidth: float) -> "SparseFeatures":
        root = whitener(Gaussian(), landmarks, bandwidth)
        total = sum(part.sum(axis=0) for _, part in _bumps(points, landmarks, bandwidth))
        weights = root @ (total @ root) / len(points)
        density = np.concatenate(
            [part @ weights for _, part in _bumps(points, landmarks, bandwidth)]
        )
        density = np.maximum(density, 0)
        isolation = np.exp(-np.minimum(density / (_ISOLATED * density.mean()), 50))
        # Two rows' worth is added to either divisor, so that no row alone weighs much.
        few = 2 / len(points)
        isolation /= np.sqrt(isolation.mean() + few)
        return cls(points, landmarks, bandwidth, root, (density + few) ** -0.5, isolation)

    def sums(self, groups: Array | None) -> Array:
        """Sum the features over each of the ascending ``groups``, or give each row's own."""
        groups = np.arange(len(self.points)) if groups is None else groups
        sums = np.zeros((groups[-1] + 1, len(self.landmarks)))
        for rows, part in _bumps(self.points, self.landmarks, self.bandwidth):
            present, starts = np.unique(groups[rows], return_index=True)
            sums[present] += np.add.reduceat(part * self.scale[rows, None], starts)
        return np.column_stack([sums @ self.root, np.bincount(groups, self.isolation)])

    def culprits(self, difference: Array) -> Array:
        """Return the rows that lie where a ``difference`` of mean features peaks, highest first."""
        weights = self.root @ difference[:-1]
        parts = _bumps(self.points, self.landmarks, self.bandwidth)
        witness = np.concatenate([part @ weights for _, part in parts]) * self.scale
        witness += difference[-1] * self.isolation
        witness *= np.sign(witness[np.abs(witness).argmax()])
        rows = np.flatnonzero(witness >= witness.max() / 2)
        return rows[np.argsort(-witness[rows])]


def sparse_bandwidth(median: float, n_columns: int) -> float:
    """Return a bandwidth that sees the bulk as one region, and a distant cluster as another.

    In few columns a narrow kernel cuts the tails into cells, each of which adds noise. In many,
    all distances are alike, and a wide kernel would merge the cluster with the bulk.
    """
    return median * (0.5 + 0.8 / n_columns)


def covering_landmarks(points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return some random rows, and some that lie far from those and from each other."""
    bulk = choose_landmarks(points, _BULK_LANDMARKS, rng)
    step = BLOCK_VALUES // len(bulk)
    parts = (squared_distances(bulk, points[i : i + step]) for i in range(0, len(points), step))
    gaps = np.concatenate([part.min(axis=0) for part in parts])
    # Without this, ties would go to the sample whose rows come first, or follow rounding errors.
    jitter = 1 + 0.01 * rng.random(len(points))
    rows = np.argpartition(-gaps * jitter, min(_REMOTE_ROWS, len(points)) - 1)[:_REMOTE_ROWS]
    remote, gaps, jitter = points[rows], gaps[rows], jitter[rows]
    chosen = []
    for _ in range(_REMOTE_LANDMARKS):
        i = int(np.argmax(gaps * jitter))
        if gaps[i] <= 1e-9 * (1 + remote[i] @ remote[i]):
            break
        chosen.append(i)
        gaps = np.minimum(gaps, np.square(remote - remote[i]).sum(axis=1))
    return bulk, remote[chosen]


def _bumps(points: Array, landmarks: Array, bandwidth: float) -> Iterator[tuple[slice, Array]]:
    step = BLOCK_VALUES // len(landmarks)
    for start in range(0, len(points), step):
        rows = slice(start, start + step)
        yield rows, Gaussian()(points[rows], landmarks, bandwidth)
