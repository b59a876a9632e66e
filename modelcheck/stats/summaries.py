"""The curves that describe a data set, for many sets at once."""

import numpy as np

from modelcheck.runtime.arguments import Array
from modelcheck.stats.scores.normal import GRID, STEP, sums_by_bin


def quantiles(values: Array, levels: Array) -> Array:
    """Return each row's quantiles (sets, levels), as ``np.quantile`` does. It sorts in place."""
    values.sort(axis=1)
    places = levels * (values.shape[1] - 1)
    below = places.astype(int)
    low, high = values[:, below], values[:, np.minimum(below + 1, values.shape[1] - 1)]
    return low + (places - below) * (high - low)


def score_quantiles(histograms: Array, levels: Array) -> Array:
    """Return the quantiles of normal scores, from each set's counts on their grid."""
    shares = np.maximum(histograms, 0).cumsum(axis=1)
    shares = np.pad(shares / shares[:, -1:], [(0, 0), (1, 0)])
    # Set after set along one rising line, so that one search serves them all.
    starts = 2.0 * np.arange(len(shares))[:, None]
    edges = np.tile(np.append(GRID - STEP / 2, GRID[-1] + STEP / 2), len(shares))
    return np.interp(levels + starts, (shares + starts).ravel(), edges)


def kaplan_meier(steps: Array, censored: Array, n_steps: int, groups: Array) -> Array:
    """Return the share that survives each step, (sets, groups, steps).

    ``steps`` (sets, n) says in which step each life ended or was censored, with ``n_steps`` for
    any later one. ``groups`` (n,) numbers the rows' groups from zero.
    """
    shape = (len(steps), groups.max() + 1, n_steps + 1, 2)
    cells = 2 * steps + censored + 2 * (n_steps + 1) * groups
    counts = sums_by_bin(cells, int(np.prod(shape[1:]))).reshape(shape)
    at_risk = (counts[..., 0] + counts[..., 1])[..., ::-1].cumsum(axis=2)[..., ::-1]
    return np.cumprod(1 - counts[..., 0] / np.maximum(at_risk, 1), axis=2)[..., :-1]


def equal_bins(x: Array, count: int) -> Array:
    """Number about equally full bins of ``x`` from zero. Tied values share one.

    Values that are hardly more than the bins get one each.
    """
    ordered = np.sort(x)
    levels = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    if len(levels) <= 1.25 * count:
        return np.searchsorted(levels, x)
    edges = np.unique(ordered[np.arange(1, count) * len(x) // count - 1])
    edges = edges[edges < levels[-1]]
    return np.searchsorted(edges if len(edges) else levels[-2:-1], x)


def scattered(numbers: Array) -> Array:
    """Map whole numbers to fractions that fill 0 to 1 evenly, and that no period can match."""
    return numbers * ((np.sqrt(5) - 1) / 2) % 1


def round_step(least: float) -> float:
    """Return the first of 1, 2, 5, 10 and so on, or of their tenths, that reaches ``least``."""
    power = 10.0 ** np.floor(np.log10(least))
    return float(next(power * m for m in (1, 2, 5, 10) if power * m >= least * (1 - 1e-9)))
