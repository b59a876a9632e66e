"""P-values from many statistics of the same B + 1 exchangeable data sets.

Every test in the library that combines statistics does so through `rank`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from modelcheck.runtime.arguments import Array
from modelcheck.stats.ranking.tail import Tail, tail_probability, upper_tails, without_rounding

# The top of each statistic's distribution that is taken to be exponential. Far enough out for that
# to hold, and with 500 replicates still 20 values to fit it to.
_TAIL_SHARE = 0.04
_FEWEST_IN_TAIL = 10
# Anchors are unlike if one has this many standard errors more, or fewer, of the top tenth.
_UNLIKE = 3.5

# Ranks observed values (anchors, 1) among their replicates' (anchors, replicates).
type TailRule = Callable[[Array, Array], Tail]


@dataclass(frozen=True)
class Ranking:
    """Evidence of misfit by anchor and set, data first, on the scale of log(share / p).

    A *question* is a run of statistics that are reported as one. Its evidence is the log of their
    summed share / p. The ``overall`` evidence is that of the strongest question.
    """

    by_statistic: Array
    by_question: Array
    overall: Array
    shares: Array
    question_shares: Array

    def levels(self, alpha: float) -> Array:
        """Return the p-value at which each statistic alone would be significant overall."""
        return self.shares * np.exp(-critical_value(np.sort(self.overall[:, 1:], axis=None), alpha))

    def alone(self, question: int, tail: TailRule = tail_probability) -> Tail:
        """Return a question's p-value, had it been the only one."""
        return tail(self.by_question[:, :1, question], self.by_question[:, 1:, question])

    def adjusted(self, question: int, tail: TailRule = tail_probability) -> Tail:
        """Return its family-wise p-value, by Westfall and Young's single-step method."""
        return tail(self.by_question[:, :1, question], self.overall[:, 1:])

    def scale_error(self, question: int) -> float:
        """Return the error that its own scale brings to the log of its adjusted p-value.

        The question's own p-value is far smaller than the adjusted one, and so less well known.
        Where the question has all the level, that error is the replicates' too, and cancels.
        """
        share, n_sets = self.question_shares[question], self.overall.size
        own = max(float(self.by_question[:, 0, question].mean() - np.log(share)), 0.0)
        n_top = max(_FEWEST_IN_TAIL, _TAIL_SHARE * n_sets)
        beyond = own - np.log(n_sets / n_top)
        variance = (1 + beyond**2) / n_top if beyond > 0 else np.expm1(own) / n_sets
        return float((1 - share) * np.sqrt(variance))


def rank(
    statistics: Array, shares: Array, sizes: Sequence[int] = (), tolerance: Array | None = None
) -> Ranking:
    """Rank statistics (anchors, sets, columns), each large where the model misfits.

    ``shares`` gives each column its part of the level, and ``sizes`` the number of columns in each
    question; by default all are one. Values of a column within its ``tolerance`` are ties.
    """
    if tolerance is not None:
        flat = statistics.reshape(-1, statistics.shape[2]) / np.maximum(tolerance, 1e-300)
        statistics = without_rounding(flat, 1.0).reshape(statistics.shape)
    shares = shares / shares.sum()
    weighted = evidence(statistics) + np.log(shares)
    starts = np.cumsum([0, *sizes[:-1]])
    by_question = np.logaddexp.reduceat(weighted, starts, axis=2)
    return Ranking(
        weighted, by_question, by_question.max(axis=2), shares, np.add.reduceat(shares, starts)
    )


def sidak(pvalue: float, share: float) -> float:
    """Adjust the p-value of an independent test that has this share of the level."""
    return 1.0 if pvalue >= 1 else float(-np.expm1(np.log1p(-pvalue) / share))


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
    unlike = np.abs(high - high.mean(axis=0)).max(axis=0) > _UNLIKE * np.sqrt(0.09 / n_sets)
    for anchor in range(n_anchors if unlike.any() else 0):
        own = statistics[anchor][:, unlike]
        found[anchor][:, unlike] = _log_tails(own, own)
    return found


def critical_value(ordered: Array, level: float) -> float:
    """Return the value at which the tail of a sorted null sample falls to ``level``."""
    threshold, scale, n_top = _exponential_tail(ordered)
    if level * len(ordered) >= n_top:
        return float(ordered[-min(int(level * len(ordered)) + 1, len(ordered))])
    return float(threshold + scale * np.log(n_top / len(ordered) / max(level, 1e-300)))


def _exponential_tail(ordered: Array) -> tuple[Array, Array, int]:
    """Return where the tail of each sorted column starts, its mean excess, and its length."""
    n_sets = len(ordered)
    n_top = min(n_sets - 1, max(_FEWEST_IN_TAIL, int(_TAIL_SHARE * n_sets)))
    threshold = ordered[-n_top - 1]
    # The very largest may be a gross misfit, which must not flatten its own tail.
    scale = np.minimum(ordered[-n_top:], ordered[-2]).mean(axis=0) - threshold
    least = np.maximum(0.03 * (ordered[-2] - ordered[0]) / np.log(n_sets), 1e-9)
    return threshold, np.maximum(scale, least), n_top


def _log_tails(statistics: Array, sample: Array) -> Array:
    """Use ranks for the bulk, and for the top few an exponential tail fitted to ``sample``.

    Were ranks used throughout, the sets that top any one column would all tie, and no combined
    p-value could fall below columns / sets. The fit treats all sets alike, so it bears on power
    alone.
    """
    threshold, scale, _ = _exponential_tail(np.sort(sample, axis=0))
    above = np.maximum(np.count_nonzero(statistics > threshold, axis=0), 1) / len(statistics)
    excess = (statistics - threshold) / scale
    return np.where(excess > 1e-9, excess - np.log(above), -np.log(upper_tails(statistics)))
