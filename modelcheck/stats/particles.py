"""Carry a sample from one distribution to another, by sequential Monte Carlo."""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp, softmax

from modelcheck.runtime.arguments import Array

# Maps points (count, size) to their log-densities (2, count), before and after.
type Ends = Callable[[Array], Array]

_KEPT_SHARE, _MOST_STAGES, _MOST_MOVES = 0.65, 200, 120
# How much the points may still be correlated with where a stage found them. With more they lag
# behind the distribution, and the normalising constant is biased.
_MEMORY = 0.15
_FREEDOM, _ACCEPTANCE = 5, 0.3


def carried(points: Array, ends: Ends, rng: np.random.Generator) -> tuple[Array, float, bool]:
    """Return draws from the second distribution, and whether they are seen to have mixed.

    Between the two comes the log of its normalising constant, less that of the first.
    """
    logs, share, log_ratio, mixed = ends(points), 0.0, 0.0, True
    for _ in range(_MOST_STAGES):
        gain, step = _gain(logs), 1 - share
        while step > 1e-12 and _effective_share(step * gain) < _KEPT_SHARE:
            step *= 0.8
        share = 1.0 if step == 1 - share else share + step
        places = (np.arange(len(points)) + rng.random()) / len(points)
        kept = np.searchsorted(softmax(step * gain).cumsum()[:-1], places)
        # Once a stage has failed, the answer is doubted however long the others take.
        most = _MOST_MOVES if mixed else _MOST_MOVES // 20
        points, logs, done = _moved(points[kept], logs[:, kept], ends, share, most, rng)
        mixed &= done
        # The samples before and after meet halfway, where neither has to reach into its tail.
        log_ratio += logsumexp(step / 2 * gain) - logsumexp(-step / 2 * _gain(logs))
        if share == 1:
            return points, log_ratio, mixed
    return points, log_ratio, False


def _gain(logs: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(logs[1] - logs[0], nan=-1e300, posinf=-1e300, neginf=-1e300)


def _effective_share(log_weights: Array) -> float:
    return float(1 / (softmax(log_weights) ** 2).sum() / len(log_weights))


def _moved(
    start: Array, logs: Array, ends: Ends, share: float, most: int, rng: np.random.Generator
) -> tuple[Array, Array, bool]:
    """Make Metropolis moves whose proposals keep a Student's t that is fitted to the points.

    Where that fits, each proposal is a fresh draw. Elsewhere the stride shortens.
    """

    def density(both: Array) -> Array:
        return both[1] if share == 1 else (1 - share) * both[0] + share * both[1]

    points, stride, (count, size) = start, 1.0, start.shape
    power = (size + _FREEDOM) / 2
    for _ in range(most):
        centre, spread = points.mean(axis=0), points.std(axis=0) + 1e-300
        standard = (points - centre) / spread
        values, axes = np.linalg.eigh(standard.T @ standard / count)
        widths = np.sqrt(np.maximum(values, 1e-14))
        white = standard @ axes / widths
        reach = _FREEDOM + (white**2).sum(axis=1)
        noise = (
            rng.normal(size=white.shape)
            * np.sqrt(reach / 2 / rng.gamma(power, size=count))[:, None]
        )
        new = np.sqrt(1 - stride**2) * white + stride * noise
        proposed = centre + (new * widths) @ axes.T * spread
        theirs = ends(proposed)
        with np.errstate(invalid="ignore"):
            ratio = density(theirs) - density(logs)
            ratio += power * np.log((_FREEDOM + (new**2).sum(axis=1)) / reach)
        taken = np.isfinite(density(theirs)) & (np.log(rng.random(count)) < ratio)
        points, logs = np.where(taken[:, None], proposed, points), np.where(taken, theirs, logs)
        stride = min(1.0, stride * np.exp(2 * (taken.mean() - _ACCEPTANCE)))
        if _memory(start, points) < _MEMORY:
            return points, logs, True
    return points, logs, False


def _memory(start: Array, points: Array) -> float:
    """Return the largest correlation of a coordinate with its own start."""
    a, b = start - start.mean(axis=0), points - points.mean(axis=0)
    with np.errstate(invalid="ignore"):
        return float(np.max((a * b).mean(axis=0) / (a.std(axis=0) * b.std(axis=0))))
