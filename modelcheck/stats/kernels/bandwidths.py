"""Bandwidths chosen from pooled points."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist, squareform

from modelcheck.runtime.arguments import Array
from modelcheck.stats.kernels.scaling import some_rows

RULES = ("median", "cv")
LADDER_STEPS = 6
DISTANCE_ROWS = 500
CV_ROWS = 1200
FOLDS = 5


@dataclass(frozen=True)
class Ladder:
    """Bandwidths in geometric steps from ``start`` to ``stop`` times the median distance.

    Data with fine structure pull the start down to this ``quantile`` of the distances. On tied
    data it is at least ``spacings`` times the smallest positive distance.
    """

    quantile: float = 0.02
    start: float = 0.2
    stop: float = 1.0
    spacings: float = 1.0


def choose_bandwidths(
    points: Array, rule: str | None, rng: np.random.Generator, ladder: Ladder
) -> Array:
    """Return the bandwidths that ``rule`` gives, ascending.

    ``"median"`` is the median positive distance, ``"cv"`` maximises the five-fold likelihood of a
    Gaussian density estimate, and None is the ladder. On tied data none falls below the smallest
    positive distance.
    """
    sample = some_rows(points, CV_ROWS if rule == "cv" else DISTANCE_ROWS, rng)
    distances = pdist(sample)
    if not distances.any():
        farthest = np.abs(points - sample[0]).sum(axis=1).argmax()
        return np.array([np.linalg.norm(points[farthest] - sample[0]) or 1.0])
    positive = np.sort(distances[distances > 0])
    median = (positive[(len(positive) - 1) // 2] + positive[len(positive) // 2]) / 2
    if rule == "median":
        return np.array([median])
    lowest = median / 300
    if rule is None:
        close_pairs = max(int(len(positive) * ladder.quantile), min(100, len(positive) // 2))
        lowest = np.clip(positive[close_pairs], lowest, median * ladder.start)
    floor = positive[0] * (ladder.spacings if rule is None else 1)
    if lowest < floor and (len(positive) < len(distances) or _has_ties(points)):
        lowest = floor
    if rule == "cv":
        return np.array([_cross_validated(squareform(distances), sample.shape[1], lowest, rng)])
    if lowest > 0.9 * median * ladder.stop:
        return np.array([max(lowest, median)])
    return np.geomspace(lowest, median * ladder.stop, LADDER_STEPS)


def _has_ties(points: Array) -> bool:
    keys = np.sort(np.einsum("ij,j->i", points, np.sqrt(np.arange(points.shape[1]) + np.pi)))
    return bool((keys[1:] == keys[:-1]).any())


def _cross_validated(distances: Array, d: int, lowest: float, rng: np.random.Generator) -> float:
    folds = rng.permutation(len(distances)) % FOLDS
    squared = np.where(folds[:, None] == folds, np.inf, distances**2)
    nearest = squared.min(axis=1)
    excess = squared - nearest[:, None]

    def log_likelihood(bandwidth: float) -> float:
        rate = 0.5 / bandwidth**2
        sums = np.exp(np.maximum(-rate * excess, -40).astype(np.float32)).sum(axis=1, dtype=float)
        return float(np.mean(np.log(sums) - rate * nearest) - d * np.log(bandwidth))

    low, high = lowest, distances.max()
    for steps in (12, 9, 5):
        candidates = np.geomspace(low, high, steps)
        best = int(np.argmax([log_likelihood(bandwidth) for bandwidth in candidates]))
        low, high = candidates[max(best - 1, 0)], candidates[min(best + 1, steps - 1)]
    return float(max(candidates[best], lowest))
