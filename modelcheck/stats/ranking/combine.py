"""One p-value from many statistics of the same B + 1 exchangeable data sets."""

import numpy as np

from modelcheck.runtime.arguments import Array
from modelcheck.stats.ranking.tail import upper_tails

_TAIL_SHARE = 0.04


def evidence(statistics: Array) -> Array:
    """Put statistics (anchors, sets, columns), large if extreme, on the scale of -log p.

    Anchors share one scale wherever their replicates look alike. Scales of their own would add
    noise, and a p-value averaged over noise is conservative.
    """
    n_anchors, n_sets, n_columns = statistics.shape
    null = statistics[:, 1:]
    merged = np.vstack([statistics[:, 0].mean(axis=0), null.reshape(-1, n_columns)])
    found = _log_tails(statistics.reshape(-1, n_columns), merged).reshape(statistics.shape)
    high = (found[:, 1:] > np.log(10)).mean(axis=1)
    unlike = np.abs(high - high.mean(axis=0)).max(axis=0) > 3.5 * np.sqrt(0.09 / n_sets)
    for anchor in range(n_anchors if unlike.any() else 0):
        own = statistics[anchor][:, unlike]
        found[anchor][:, unlike] = _log_tails(own, own)
    return found


def _log_tails(statistics: Array, sample: Array) -> Array:
    """Use ranks for the bulk, and for the top few an exponential tail fitted to ``sample``.

    Were ranks used throughout, the sets that top any one column would all tie, and no combined
    p-value could fall below columns / sets. The fit treats all sets alike, so it bears on power
    alone.
    """
    n_sets = len(sample)
    ordered = np.sort(sample, axis=0)
    n_top = min(n_sets - 1, max(10, int(_TAIL_SHARE * n_sets)))
    threshold = ordered[-n_top - 1]
    # The very largest may be a gross misfit, which must not flatten its own tail.
    scale = np.minimum(ordered[-n_top:], ordered[-2]).mean(axis=0) - threshold
    scale = np.maximum(scale, np.maximum(0.03 * (ordered[-2] - ordered[0]) / np.log(n_sets), 1e-9))
    above = np.maximum(np.count_nonzero(statistics > threshold, axis=0), 1) / len(statistics)
    excess = (statistics - threshold) / scale
    return np.where(excess > 1e-9, excess - np.log(above), -np.log(upper_tails(statistics)))


def strongest(evidences: Array, weights: Array) -> Array:
    """Return each set's -log of the smallest weighted p-value (Westfall and Young's statistic)."""
    return (evidences + np.log(weights)).max(axis=-1)


def sidak(pvalue: float, share: float) -> float:
    """Adjust the p-value of an independent test that has this share of the level."""
    return 1.0 if pvalue >= 1 else float(-np.expm1(np.log1p(-pvalue) / share))


def simultaneous_band(curves: Array, prob: float) -> tuple[Array, float]:
    """Return a scale for each point, and the multiple of it that holds ``prob`` of the curves."""
    spread = np.sqrt(np.mean(curves * curves, axis=0))
    # Where replicates hardly ever reach, a lone one would otherwise widen the band everywhere.
    spread = np.maximum(spread, max(0.25 * np.median(spread), 0.1 * spread.max(), 1e-300))
    return spread, float(np.quantile(np.abs(curves / spread).max(axis=1), prob))
