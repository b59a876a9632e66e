"""Prior conflict: a prior that holds the parameters away from where the data want them.

A refit would hide it, so this ranks the likelihood's score before any refit.
"""

from dataclasses import dataclass

import numpy as np

from modelcheck.references.engine import Run
from modelcheck.runtime.arguments import Array
from modelcheck.stats.ranking.projection import whitener

# Where a conflict is only a note beside another test, it must be plain to be mentioned.
NOTABLE_LEVEL = 0.005


@dataclass(frozen=True)
class Conflict:
    """The statistic by anchor and set, its own p-value, and each parameter's pull in sd."""

    statistics: Array
    pvalue: float
    parameter: str
    distance: float
    pulls: Array
    null_pulls: Array


def prior_conflict(run: Run) -> Conflict | None:
    """Rank the score, averaged over posterior draws, among the replicates' scores."""
    pull = run.reference.pull
    if pull is None:
        return None
    observed, null, pulls, null_pulls = [], [], [], []
    for sample in run.samples:
        scores = sample.fit["score"][1:]
        centre, whiten, spread = scores.mean(axis=0), whitener(scores), scores.std(axis=0)
        # The median, since a few draws deep in a funnel have enormous scores.
        observed.append(np.square(np.median((pull - centre) @ whiten, axis=0)).sum())
        null.append(np.square((scores - centre) @ whiten).sum(axis=1))
        spread = np.where(whiten.any(axis=1), spread, np.inf)
        pulls.append(np.median(pull - centre, axis=0) / spread)
        null_pulls.append((scores - centre) / spread)
    statistics, mean = np.column_stack([observed, null]), np.mean(pulls, axis=0)
    return Conflict(
        statistics,
        run.tail(statistics[:, :1], statistics[:, 1:]).pvalue,
        run.reference.pulled[int(np.abs(mean).argmax())],
        float(np.sqrt(np.mean(observed))),
        mean,
        np.concatenate(null_pulls),
    )
