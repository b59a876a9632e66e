"""How far the anchors disagree about the data, which decides the label of a check.

It is measured on four moments, whichever diagnoses are run, and on the statistics that are tested.
Each is an average, so the label does not depend on the number of questions asked.
"""

from functools import cache

import numpy as np
from scipy.special import ndtri

from modelcheck.diagnoses.base import Feature, Measured
from modelcheck.diagnoses.weighing import Together
from modelcheck.runtime.arguments import Array
from modelcheck.stats.score_functions import skew_function, tail_function
from modelcheck.stats.scores.normal import GRID

# Beyond this p-value a misfit is plain at every anchor, however much they differ.
_PLAIN = 0.002
# A statistic with this much variance between anchors has lost half its false alarms. The cap
# keeps one such statistic from speaking for the rest.
_MOST_VARIANCE = 0.1
# Ranking among B replicates adds about this over B to the variance.
_RANKING_NOISE = 12
# Each statistic is judged far out in its tail, where disagreement costs more than for one test.
_IN_THE_TAIL = 5 / 3


@cache
def _moments() -> Array:
    """Location, spread, skew and tails, each with unit variance under the standard normal."""
    functions = np.column_stack([GRID, GRID**2 - 1, skew_function(), tail_function()])
    mass = np.exp(-0.5 * GRID**2)
    return functions / np.sqrt(mass @ functions**2 / mass.sum())


MOMENTS = Feature("moments", lambda sets: sets.scores.histogram @ _moments())


def anchor_disagreement(measured: Measured, verdict: Together) -> float:
    """Return the data's variance between anchors, over that between replicates."""
    if len(measured.run.samples) < 2:
        return 0.0
    return max(_of_moments(measured), _of_statistics(verdict))


def _of_statistics(verdict: Together) -> float:
    if (ranking := verdict.ranking) is None:
        return 0.0
    counted = [not row.probe.has_own_doubt for row in verdict.rows]
    shares = ranking.shares * np.repeat(counted, [x.shape[2] for x in verdict.statistics])
    pvalues = ranking.shares * np.exp(-ranking.by_statistic[:, 0])
    scores = ndtri(np.clip(pvalues, _PLAIN, 1 - _PLAIN))
    variances = scores.var(axis=0, ddof=1) - _RANKING_NOISE / ranking.overall.size
    return _IN_THE_TAIL * float(shares @ np.minimum(variances, _MOST_VARIANCE))


def _of_moments(measured: Measured) -> float:
    moments = measured.adjusted(MOMENTS)
    # Where the refit absorbs all four, what is left of them is noise and must count for nothing.
    floor = 0.05 * measured.run.request.subject.outcome.size
    # A gross misfit differs between anchors in proportion to its size, which does no harm.
    null = moments[:, 1:].var(axis=1).sum(axis=1).mean()
    scale = max(null, np.square(moments[:, 0].mean(axis=0)).sum(), floor)
    # Each anchor's moments were centred at a mean that is itself noisy.
    return float((moments[:, 0].var(axis=0, ddof=1).sum() - null / moments.shape[1]) / scale)
