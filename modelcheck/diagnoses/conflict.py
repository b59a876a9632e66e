"""A prior that holds the parameters away from where the data want them."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from modelcheck.diagnoses.base import (
    BAND_PROB,
    BaseDiagnosis,
    Context,
    Description,
    Explanation,
    Feature,
    Measured,
    Probe,
    Skipped,
)
from modelcheck.diagnoses.words import Words
from modelcheck.references.conflict import Conflict, prior_conflict
from modelcheck.results.finding import Profile
from modelcheck.runtime.arguments import Array
from modelcheck.stats.ranking.bands import band_of_curves
from modelcheck.stats.ranking.sensitivity import MARGIN, bounds

_WORDS = Words(
    headline="The prior conflicts with the data on {by}",
    size="{size:.2g} sd from the likelihood's best fit",
    advice="Check the units and widen the prior on {by}, or see whether other data pull it away.",
)
# A prior that ruins the fit must be mended before anything else can be judged.
_FIRST = Explanation(gain=np.inf)


class PriorConflict(BaseDiagnosis):
    name = "prior conflict"

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        if context.reference.pull is None:
            yield Skipped("only parameters that are refitted can show it")
        else:
            yield _Pull()


class _Pull(Probe):
    """The score before the refit, which the engine keeps for every set."""

    _conflict: Conflict

    @property
    def features(self) -> list[Feature]:
        return []

    def statistics(self, measured: Measured) -> tuple[Array, Array]:
        self._conflict = cast(Conflict, prior_conflict(measured.run))
        return self._conflict.statistics[..., None], np.ones(1)

    def describe(self, measured: Measured, strongest: int, levels: Array) -> Description:
        conflict, names = self._conflict, measured.run.reference.pulled
        labels = [
            name if names.count(name) == 1 else f"{name}[{i - names.index(name)}]"
            for i, name in enumerate(names)
        ]
        # The parameters may pull against each other, so that each alone shows less than the whole.
        whole = np.sqrt(np.quantile(conflict.statistics[:, 1:], BAND_PROB))
        values, band = conflict.pulls, band_of_curves(conflict.null_pulls, BAND_PROB)
        if len(labels) > 1:
            values, band = np.append(conflict.distance, values), np.append(whole, band)
            labels.insert(0, "all together")
        else:
            values, band = np.copysign(conflict.distance, values), np.array([whole])
        profile = Profile(
            axis="parameter",
            quantity="pull of the data, in sd",
            values=values,
            band=band,
            labels=tuple(labels),
        )
        critical = np.sqrt(bounds(conflict.statistics[:, 1:], levels[0])[1])
        return Description(
            conflict.parameter,
            conflict.distance,
            profile,
            _WORDS,
            explanation=_FIRST,
            detectable=float(critical + MARGIN),
        )
