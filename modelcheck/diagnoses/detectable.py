"""Turn the shift that a probe's statistic needs into the size of a fault."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from modelcheck.diagnoses.base import Feature, Measured
from modelcheck.runtime.arguments import Array
from modelcheck.stats.ranking import laws, sensitivity


class Lead(NamedTuple):
    """The statistic that a probe's usual fault moves most, among the replicates.

    ``shift`` is in its sd. Of a sum of squares, ``null`` is the part with the largest variance,
    whose number is ``column``.
    """

    null: Array
    shift: float
    column: int = 0

    @classmethod
    def of_sum(cls, null: Array, level: float) -> "Lead":
        return cls(null.ravel(), sensitivity.shift_of_sum(null, level))

    @classmethod
    def of_squares(cls, parts: Array, level: float) -> "Lead":
        """Take it from the parts (anchors, replicates, k) of a sum of squares."""
        parts = parts.reshape(-1, parts.shape[-1])
        column = int(np.einsum("sk,sk->k", parts, parts).argmax())
        part, squares = parts[:, column], np.vecdot(parts, parts)
        critical = sensitivity.bounds(squares, level)[1]
        return cls(part, sensitivity.shift_of_part(part, squares, critical), column)

    @property
    def critical(self) -> float:
        """The value at which a sum is flagged."""
        return sensitivity.bounds(self.null, 0.5)[0] + self.shift * float(self.null.std())

    def carries(self, other: Array) -> float:
        """Return how far another statistic moves with a shift of one sd in this one."""
        centred = self.null - self.null.mean()
        return abs(float(other.ravel() @ centred)) / (len(centred) * centred.std() + 1e-300)


type Detectable = Callable[[Measured, Lead], float]


def replicated(measured: Measured, feature: Feature, weights: Array) -> Array:
    """Return a weighted sum of a feature for every replicate."""
    return measured.adjusted(feature)[:, 1:] @ weights


def as_correlation(feature: Feature, weights: Array) -> Detectable:
    """Size the fault by a correlation that is a weighted sum of a feature. None can pass one."""

    def detectable(measured: Measured, lead: Lead) -> float:
        # A fault scales a skewed statistic, as it does a χ², and so adds to its noise too.
        skewness = np.mean((lead.null - lead.null.mean()) ** 3) / lead.null.std() ** 3
        shift = lead.shift / (1 - sensitivity.MARGIN * float(np.clip(skewness, 0, 1.5)) / 2)
        needed = shift * lead.carries(replicated(measured, feature, weights))
        return np.inf if needed >= 1 else needed

    return detectable


def as_law(family: laws.Family, function: Array, effect: Callable[[Array], Array]) -> Detectable:
    """Size the fault as a law of the scores, whose sum of ``function`` is the statistic.

    ``effect`` takes the masses (laws, points) by which each law exceeds the normal.
    """

    def detectable(measured: Measured, lead: Lead) -> float:
        means, spreads = laws.moments(family, function)
        n, masses = measured.run.request.subject.outcome.size, laws.laws(family)
        # Scores that are discrete, or partly fitted, vary less and show less.
        shifts = (means - means[0]) * min(lead.null.std() / spreads[0], np.sqrt(n)) / spreads[0]
        # Each fitted parameter mixes a little of the other rows into every score.
        fit = measured.run.samples[0].fit
        shifts *= max(1 - fit["gradient"].shape[1] / n, 0.0) ** 2 if fit else 1.0
        reached = shifts - sensitivity.MARGIN * spreads / spreads[0]
        needed = lead.shift - sensitivity.MARGIN
        return sensitivity.first_reaching(effect(masses - masses[0]), reached, needed)

    return detectable


def as_scored(feature: Feature, weights: Array) -> Detectable:
    """Size the fault by the parameter whose score is a weighted sum of a feature.

    A unit of that parameter moves any statistic by its covariance with the score, which allows for
    whatever part of the fault the refit would absorb.
    """
    return lambda measured, lead: (
        lead.shift / (lead.carries(replicated(measured, feature, weights)) + 1e-300)
    )


def as_added(count: Feature, n: int) -> Detectable:
    """Size the fault by the share of the observations that it adds to a one-column count."""
    return lambda measured, lead: (
        sensitivity.with_own_chance(lead.shift, lead.carries(measured.adjusted(count)[:, 1:])) / n
    )
