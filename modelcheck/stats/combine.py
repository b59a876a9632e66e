"""One p-value from many statistics of the same B + 1 exchangeable data sets."""

import numpy as np

from modelcheck.stats.arguments import Array
from modelcheck.stats.tail import upper_tails

_TAIL_SHARE = 0.04


def evidence(statistics: Array) -> Array:
    """Put each column (large means extreme) on the scale of -log p, without ties at the top.

    Ranks serve for the bulk, and an exponential fit for the top few. Were ranks used throughout, the
    sets that top any one column would all tie, and no combined p-value could fall below
    columns / sets. The fit treats all sets alike, so its quality bears on power alone.
    """
    n_sets = len(statistics)
    ordered = np.sort(statistics, axis=0)
    n_top = min(n_sets - 1, max(10, int(_TAIL_SHARE * n_sets)))
    threshold = ordered[-n_top - 1]
    # The very largest may be a gross misfit, which must not flatten its own tail.
    scale = np.minimum(ordered[-n_top:], ordered[-2]).mean(axis=0) - threshold
    scale = np.maximum(scale, np.maximum(0.1 * (ordered[-2] - ordered[0]) / np.log(n_sets), 1e-9))
    above = np.maximum(np.count_nonzero(statistics > threshold, axis=0), 1) / n_sets
    excess = (statistics - threshold) / scale
    return np.where(excess > 1e-9, excess - np.log(above), -np.log(upper_tails(statistics)))


def strongest(evidences: Array, weights: Array) -> Array:
    """Return each set's -log of the smallest weighted p-value (Westfall and Young's statistic)."""
    return (evidences + np.log(weights)).max(axis=-1)


def sidak(pvalue: float, share: float) -> float:
    """Adjust the p-value of an independent test that has this share of the level."""
    return 1.0 if pvalue >= 1 else float(-np.expm1(np.log1p(-pvalue) / share))


def simultaneous_band(curves: Array, prob: float) -> tuple[Array, float]:
    """Return a scale for each point, and the multiple of it that holds ``prob`` of whole ``curves``."""
    spread = np.sqrt(np.mean(curves * curves, axis=0))
    # Where replicates hardly ever reach, a lone one would otherwise widen the band everywhere.
    spread = np.maximum(spread, max(0.25 * np.median(spread), 0.1 * spread.max(), 1e-300))
    return spread, float(np.quantile(np.abs(curves / spread).max(axis=1), prob))
