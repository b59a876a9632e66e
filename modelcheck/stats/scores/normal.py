"""Normal scores: where each observation lies in its own predictive distribution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from modelcheck.runtime.arguments import Array

# Scores are binned on this grid, and capped at its ends so that one outlier cannot swamp a sum.
LIMIT, STEP = 5.5, 0.1
GRID = np.linspace(-LIMIT, LIMIT, round(2 * LIMIT / STEP) + 1)
_EDGES = ndtr(GRID[:-1] + STEP / 2)
_SMALLEST = 1e-15
_NARROWEST = 1e-9
# An interval that reaches this far is open at that end.
OPEN_END = 7.9


@dataclass(frozen=True)
class Scores:
    """Scores of a batch of data sets, with shape (sets, observations).

    A discrete or censored value covers an interval of the predictive distribution function. Its
    features are averages over that interval, which has more power than one random point from it.
    ``weights``, one for each observation, multiply whatever is summed: `mean`, `square` and
    `histogram`.
    """

    lower: Array
    upper: Array
    cdf: tuple[Array, Array] | None = None
    weights: Array | None = None

    @classmethod
    def from_normal(cls, z: Array) -> "Scores":
        return cls(z, z)

    @classmethod
    def from_cdf(cls, upper: Array, lower: Array | None = None) -> "Scores":
        """Take the distribution function at each value and, if it may jump, just below it."""
        upper = np.clip(upper, _SMALLEST, 1 - _SMALLEST)
        if lower is None:
            return cls.from_normal(ndtri(upper))
        lower = np.clip(lower, _SMALLEST, upper)
        return cls(ndtri(lower), ndtri(upper), (lower, upper))

    @cached_property
    def mean(self) -> Array:
        """The score z."""
        return self.weighted(self._moments[0])

    @cached_property
    def square(self) -> Array:
        """z² - 1."""
        return self.weighted(self._moments[1])

    def weighted(self, terms: Array) -> Array:
        """Multiply a term for each observation by its weight."""
        return terms if self.weights is None else terms * self.weights

    @cached_property
    def surprise(self) -> Array:
        """The score nearest to zero in each interval, uncapped."""
        return np.maximum(self.lower, 0) + np.minimum(self.upper, 0) if self.cdf else self.upper

    @property
    def is_censored(self) -> Array:
        """Which values stand for all those above them."""
        return (self.upper > OPEN_END) & (self.upper - self.lower > 1e-3)

    @cached_property
    def histogram(self) -> Array:
        """Counts on `GRID`, with shape (sets, points)."""
        each = None if self.weights is None else np.broadcast_to(self.weights, self.upper.shape)
        if self.cdf is None:
            return sums_by_bin(grid_index(self.upper), len(GRID), each)
        # An interval adds a ramp to the cumulative count: its slope starts at one end and stops at
        # the other.
        lower, upper = self.cdf
        slope = self.weighted(1 / np.maximum(upper - lower, _NARROWEST))
        start, stop = grid_index(self.lower), grid_index(self.upper)
        slopes = sums_by_bin(start, len(GRID), slope) - sums_by_bin(stop, len(GRID), slope)
        offset, whole = lower * slope, 1 if each is None else each
        offsets = sums_by_bin(stop, len(GRID), offset + whole) - sums_by_bin(
            start, len(GRID), offset
        )
        below = _EDGES * slopes.cumsum(axis=1)[:, :-1] + offsets.cumsum(axis=1)[:, :-1]
        return np.diff(below, prepend=0, append=self.weighted(np.ones(lower.shape[1])).sum())

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        if self.cdf is None:
            z = np.clip(self.upper, -LIMIT, LIMIT)
            return z, z * z - 1
        lower, upper = self.lower, self.upper
        at_lower, at_upper = np.exp(-0.5 * lower * lower), np.exp(-0.5 * upper * upper)
        width = self.cdf[1] - self.cdf[0]
        mass = np.sqrt(2 * np.pi) * np.maximum(width, _NARROWEST)
        mean, square = (at_lower - at_upper) / mass, (lower * at_lower - upper * at_upper) / mass
        narrow = width <= _NARROWEST
        if narrow.any():
            mean[narrow] = upper[narrow]
            square[narrow] = upper[narrow] ** 2 - 1
        return np.clip(mean, -LIMIT, LIMIT), np.minimum(square, LIMIT**2 - 1)


def grid_index(z: Array) -> Array:
    """Return the nearest point of `GRID` to each score."""
    return (np.clip(z, -LIMIT, LIMIT) * (1 / STEP) + (LIMIT / STEP + 0.5)).astype(np.intp)


def standardised(histogram: Array) -> Array:
    """Rebin each row of counts on `GRID` to mean zero and variance one."""
    shares = histogram / histogram.sum(axis=1, keepdims=True)
    mean = shares @ GRID
    spread = np.sqrt(np.maximum(shares @ GRID**2 - mean**2, STEP**2))
    below = np.pad(histogram.cumsum(axis=1), [(0, 0), (1, 0)])
    edges = np.outer(spread / STEP, GRID[:-1] + STEP / 2) + ((mean + LIMIT) / STEP + 0.5)[:, None]
    cell = np.clip(edges, 0, len(GRID) - 1e-9, out=edges).astype(np.intp)
    at = cell + below.shape[1] * np.arange(len(below))[:, None]
    start = below.take(at)
    moved = start + (edges - cell) * (below.take(at + 1) - start)
    return np.diff(moved, prepend=0, append=below[:, -1:])


def sums_by_bin(bins: Array, n_bins: int, weights: Array | None = None) -> Array:
    """Sum ``weights`` (or count) within bins, separately for each row."""
    n_rows = len(bins if weights is None else weights)
    cells = bins + n_bins * np.arange(n_rows)[:, None]
    flat = None if weights is None else weights.ravel()
    return np.bincount(cells.ravel(), flat, n_rows * n_bins).reshape(n_rows, n_bins).astype(float)


def scores_by_rank(y: Array, ordered: Array, cumulative: Array | None = None) -> Scores:
    """Score ``y`` (sets, n) among reference draws ``ordered`` (draws, n), sorted in each column.

    ``cumulative`` (draws + 1, n) holds the draws' cumulative weights, if they are not equal. Beyond
    the draws the scores go on linearly, so that a far outlier still stands out.
    """
    size, columns = len(ordered), np.arange(y.shape[1])
    below = _count(y, ordered, np.less)
    tied = ordered[np.minimum(below, size - 1), columns] == y
    through = _count(y, ordered, np.less_equal) if tied.any() else below
    if cumulative is not None:
        below, through = size * cumulative[below, columns], size * cumulative[through, columns]
    lower, upper = below / (size + 1), (through + 1) / (size + 1)
    beyond = y - np.clip(y, ordered[0], ordered[-1])
    if (outside := np.nonzero(beyond))[0].size:
        edge, median = ndtri(size / (size + 1)), ordered[size // 2, outside[1]]
        excess = beyond[outside]
        reach = np.abs(y[outside] - excess - median)
        # Where all draws agree there is no scale, and one step of the data stands in for it.
        steps = np.abs(excess) / np.where(reach > 0, reach, np.abs(excess) * edge)
        lower[outside] = upper[outside] = ndtr(np.sign(excess) * edge * (1 + steps))
    return Scores.from_cdf(upper, lower)


def _count(y: Array, ordered: Array, compare: np.ufunc) -> Array:
    """Bisect every column at once."""
    size, n = ordered.shape
    flat, cell, span = ordered.ravel(), np.broadcast_to(np.arange(n), y.shape).copy(), size
    while span > 1:
        half = span // 2
        cell += compare(flat.take(cell + half * n), y) * (half * n)
        span -= half
    return cell // n + compare(flat.take(cell), y)
