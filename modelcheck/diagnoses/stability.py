"""How far the anchors disagree about the data, which decides the label of a check.

It is measured on the same few sums whichever diagnoses are run, so that the label describes the
model and its refit, and not the number of questions asked.
"""

from functools import cache

import numpy as np

from modelcheck.diagnoses.base import Feature, Measured
from modelcheck.runtime.arguments import Array
from modelcheck.stats.score_functions import skew_function, tail_function
from modelcheck.stats.scores.normal import GRID


@cache
def _moments() -> Array:
    """Location, spread, skew and tails, each with unit variance under the standard normal."""
    functions = np.column_stack([GRID, GRID**2 - 1, skew_function(), tail_function()])
    mass = np.exp(-0.5 * GRID**2)
    return functions / np.sqrt(mass @ functions**2 / mass.sum())


MOMENTS = Feature("moments", lambda sets: sets.scores.histogram @ _moments())


def anchor_disagreement(measured: Measured) -> float:
    """Return the variance of the data's moments between anchors, over that between replicates."""
    moments = measured.adjusted(MOMENTS)
    if len(moments) < 2:
        return 0.0
    # Where the refit absorbs all four, what is left of them is noise and must count for nothing.
    floor = 0.05 * measured.run.request.subject.outcome.size
    # A gross misfit differs between anchors in proportion to its size, which does no harm.
    scale = max(
        moments[:, 1:].var(axis=1).sum(axis=1).mean(),
        np.square(moments[:, 0].mean(axis=0)).sum(),
        floor,
    )
    return float(moments[:, 0].var(axis=0, ddof=1).sum() / scale)
