"""More zeros, or fewer, than a model of counts expects."""

from collections.abc import Iterator

import numpy as np

from modelcheck.diagnoses.base import (
    NEEDS_REPLICATES,
    BaseDiagnosis,
    Context,
    Explanation,
    Feature,
    Probe,
    Skipped,
)
from modelcheck.diagnoses.detectable import as_added
from modelcheck.diagnoses.linear import Contrast, LinearProbe, View, both_ways, by_sign, mean_effect
from modelcheck.diagnoses.words import Words
from modelcheck.model.outcome import Support
from modelcheck.references.base import Sets
from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments import marginal

# Added to the chance of a zero before dividing by it, so that one stray zero cannot decide.
_RARE_ZERO = 0.03
# A zero-inflated or hurdle model leaves up to this share of the variance in the number of zeros.
_ZEROS_FITTED = 0.03


class Zeros(BaseDiagnosis):
    name, weight = "zeros", 2.2
    words = Words(
        headline="The data have more zeros than the model",
        headline_if_less="The data have fewer zeros than the model",
        size="{effect:+.1%} of observations",
        advice="Try a zero-inflated or hurdle likelihood.",
        advice_if_less="Try a truncated or hurdle likelihood.",
        small=0.02,
    )

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        if context.support is not Support.COUNTS:
            yield Skipped("the variable is not a count")
        elif context.reference.multiplied:
            yield NEEDS_REPLICATES
        else:
            zeros, one = Feature("zeros", _excess_zeros), np.ones(1)
            plain, weighted = zeros[:1], zeros[1:]
            yield LinearProbe(
                (*both_ways(plain, one, up=0.6), Contrast(weighted, one, "up", 2.0)),
                View(plain, one / context.n, "", "share, data minus model", labels=("zeros",)),
                mean_effect(plain, one / context.n),
                self.words,
                explanation=lambda measured: Explanation(
                    of_distribution=marginal.zeros,
                    repair=by_sign(measured, plain, one, "zeros", "fewer zeros"),
                ),
                absorbed_below=_ZEROS_FITTED,
                detectable=as_added(plain, context.n),
                lead=2,
            )


def _excess_zeros(sets: Sets) -> Array:
    """Count the unexpected zeros, and weigh them as the score test for zero inflation does."""
    chance, zero = sets.judge.zero_probability(sets.params, sets.values), sets.y == 0
    excess = zero if chance is None else zero - chance
    excess = sets.scores.weighted(excess)
    weights = 1.0 if chance is None else 1 / (chance + _RARE_ZERO)
    return np.stack([excess.sum(axis=1), (excess * weights).sum(axis=1)], axis=1)
