"""Prior conflict: a prior that holds the parameters away from where the data want them.

A refit would hide it, so this ranks the likelihood's score before any refit.
"""

from dataclasses import dataclass

import numpy as np

from modelcheck.references.engine import Run
from modelcheck.runtime.arguments import Array
from modelcheck.stats.ranking.projection import left_out_distances, whitener

# Where a conflict is only a note beside another test, it must be plain to be mentioned.
NOTABLE_LEVEL = 0.005
# In a regular model a score varies no more between posterior draws than between replicates. If it
# varies this much more, the anchor has all but switched its parameter off, as it does those of a
# mixture's spare component, and the replicates there give it no scale.
_SWITCHED_OFF = 10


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
        scores = scores * (_spread(pull) <= _SWITCHED_OFF * scores.std(axis=0))
        centre, whiten, spread = scores.mean(axis=0), whitener(scores), scores.std(axis=0)
        # Along the principal axes, so that a narrow one does not unsettle the rest.
        axes = np.linalg.eigh(spread[:, None] * whiten).eigenvectors
        observed.append(np.square(_typical((pull - centre) @ whiten @ axes)).sum())
        null.append(left_out_distances(scores))
        spread = np.where(whiten.any(axis=1), spread, np.inf)
        pulls.append(_typical((pull - centre) / spread))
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


def _typical(pulls: Array) -> Array:
    """Return the middle of standardised scores (draws, k), on a scale that suits all the draws.

    It is the median, since a few draws deep in a funnel have enormous scores.
    """
    return np.median(pulls, axis=0) / np.maximum(_spread(pulls), 1)


def _spread(pulls: Array) -> Array:
    low, high = np.quantile(pulls, [0.16, 0.84], axis=0)
    return (high - low) / 2
