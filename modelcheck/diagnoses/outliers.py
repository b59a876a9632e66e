"""The observation that lies farthest from the model."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from modelcheck.diagnoses.base import (
    BAND_PROB,
    NEEDS_REPLICATES,
    OF_THE_LIKELIHOOD,
    BaseDiagnosis,
    Context,
    Explanation,
    Feature,
    Measured,
    Probe,
    Skipped,
)
from modelcheck.diagnoses.detectable import Lead
from modelcheck.diagnoses.linear import Contrast, LinearProbe
from modelcheck.diagnoses.words import Words, worst_labels
from modelcheck.references.base import Sets
from modelcheck.results.finding import Profile
from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments import marginal
from modelcheck.stats.ranking.sensitivity import MARGIN, beside_own_noise

_N_WORST = 10
_UNLIKELY = "Some observations fall in a category that the model all but rules out"
_OF_AMOUNTS = Explanation(
    of_distribution=marginal.outliers,
    follows=OF_THE_LIKELIHOOD,
    repair=lambda write: write.likelihood("tails"),
)
_OF_CATEGORIES = Explanation(
    follows=frozenset({"mean", "interaction", "categories", "proportional odds"})
)


def _farthest(sets: Sets) -> Array:
    surprise = sets.scores.surprise
    return np.maximum(surprise.max(axis=1), -surprise.min(axis=1))[:, None]


_FARTHEST = Feature("farthest", _farthest)


class Outliers(BaseDiagnosis):
    # An outlier that matters lies beyond all replicates, and needs little of the level.
    name, weight = "outliers", 0.4
    words = Words(
        headline="The data have outliers",
        size="{size:.1f} sd out",
        advice="Check those observations, or try a likelihood with heavier tails.",
        where=worst_labels,
    )

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        if context.reference.multiplied:
            yield NEEDS_REPLICATES
            return
        yield LinearProbe(
            (Contrast(_FARTHEST, np.ones(1), "up"),),
            _worst_observations,
            lambda measured: float(measured.raw(_FARTHEST)[:, 0].mean()),
            self.words if context.has_spread else replace(self.words, headline=_UNLIKELY),
            explanation=_OF_AMOUNTS if context.has_spread else _OF_CATEGORIES,
            detectable=_one_outlier,
        )


def _one_outlier(measured: Measured, lead: Lead) -> float:
    critical = lead.critical + measured.raw(_FARTHEST)[:, 1:].mean()
    return beside_own_noise(critical + MARGIN, measured.run.request.subject.outcome.size)


def _worst_observations(measured: Measured) -> Profile:
    run = measured.run
    scores = np.mean([sample.observed.scores.surprise[0] for sample in run.samples], axis=0)
    worst = np.argsort(-np.abs(scores))[:_N_WORST]
    return Profile(
        axis="observation",
        quantity="normal score",
        values=scores[worst],
        band=np.full(len(worst), np.quantile(measured.raw(_FARTHEST)[:, 1:], BAND_PROB)),
        labels=tuple(run.request.subject.outcome.label(int(i)) for i in worst),
        rows=tuple(worst),
    )
