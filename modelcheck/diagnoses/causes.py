"""Tell the causes among the flagged findings from their symptoms.

One fault trips many diagnoses. Each finding proposes an amendment, and the one that gains most for
its size is taken out of the data's scores. What then gains little is a symptom of it, and the same
is done again for the rest.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from modelcheck.diagnoses.base import Context, Explanation, Measured
from modelcheck.diagnoses.residuals import residuals_of
from modelcheck.diagnoses.terms import terms_of
from modelcheck.stats.amendments.working import Gain, Working

# About the level that one row gets in a default check.
_LEVEL = 0.002
# No amendment is exact, so a symptom of a strong fault may keep this share of its gain.
_REMNANT = 0.25
# A finding that keeps this share of its gain need only stay significant at a looser level.
_UNTOUCHED, _LOOSE_LEVEL = 0.7, 0.01
# What each parameter of an amendment costs, as in Akaike's criterion but a little more.
_COST = 1.5
# Any misfit of a fixed scale mimics overdispersion, so each of these must gain so many times as
# much. Overdispersed counts are skewed and heavy-tailed too, which favours a change of shape.
_BEYOND_DISPERSION = {"skew": 1.4, "tails": 1.4, "shape": 1.4} | dict.fromkeys(
    ("location", "outliers", "zeros", "spread"), 1.0
)
# A spread that wanders gives these too, but they alone would not make large errors cluster.
_OF_VOLATILITY = ("tails", "outliers", "shape", "skew")
_MOST_FITTED_COLUMNS = 40


@dataclass(frozen=True)
class Candidate:
    """A flagged finding's diagnosis, and how it would explain the data."""

    diagnosis: str
    explanation: Explanation


def working_scores(context: Context, measured: Measured) -> Working:
    """Return the data's scores at their refit, with what the model already fits."""
    if context.has_spread and not context.reference.multiplied:
        scores = [sample.observed.scores for sample in measured.run.samples]
        lower, upper = (
            np.mean([x.lower for x in scores], axis=0),
            np.mean([x.upper for x in scores], axis=0),
        )
    else:
        lower = upper = residuals_of(context).observed(measured)
    read = [
        x for term in terms_of(context) if term.covariate.role != "unused" for x in term.columns
    ]
    modelled = [g for g in context.design.groupings if g.effects or g.covariate.role == "index"]
    groups = (
        min(modelled, key=lambda g: abs(np.log(context.n / g.size / 8))).codes if modelled else None
    )
    columns = np.reshape(read[:_MOST_FITTED_COLUMNS], (-1, context.n))
    return Working.of(lower, upper, columns, groups)


def find_causes(candidates: Sequence[Candidate], scores: Callable[[], Working]) -> dict[int, int]:
    """Map each candidate's number to that of its cause, with the causes first and in order."""
    if len(candidates) < 2:
        return dict.fromkeys(range(len(candidates)), 0)
    fixed_scale = any(candidate.diagnosis == "dispersion" for candidate in candidates)
    working, causes, symptoms = scores(), dict[int, int](), dict[int, int]()

    def gain(i: int) -> Gain:
        explanation = candidates[i].explanation
        if explanation.of_distribution:
            return explanation.of_distribution(not fixed_scale, working)
        found = explanation.amendment(working) if explanation.amendment else Gain(0.0, 1, working)
        return found if explanation.gain is None else found._replace(value=explanation.gain)

    gains = first = {i: gain(i) for i in range(len(candidates))}
    while gains:
        cause = max(gains, key=lambda i: _priority(candidates, gains, i))
        causes[cause], taken = cause, gains[cause]
        working, rest = taken.left, [i for i in gains if i != cause]
        follows = [i for i in rest if _follows(candidates[i], candidates[cause].diagnosis)]
        gains = {i: gain(i) for i in rest if i not in follows}
        vanished = [i for i in gains if _has_vanished(first[i], gains[i])]
        symptoms |= dict.fromkeys([*follows, *vanished], cause)
        gains = {i: x for i, x in gains.items() if i not in vanished}
    return causes | symptoms


def _follows(candidate: Candidate, cause: str) -> bool:
    if cause == "clustered spread" and candidate.diagnosis in _OF_VOLATILITY:
        return True
    return cause in candidate.explanation.follows


def _priority(
    candidates: Sequence[Candidate], gains: dict[int, Gain], i: int
) -> tuple[float, float]:
    """Rank by gain for size. Of equals, the one with the smaller p-value comes first."""
    name, own = candidates[i].diagnosis, gains[i]
    value = candidates[i].explanation.preference * own.value - _COST * own.size
    wider = [gains[j].value for j in gains if candidates[j].diagnosis == "dispersion"]
    if name == "dispersion":
        # A missing term leaves overdispersion behind it, so that is what is tried last.
        value = 0.0
    elif name in _OF_VOLATILITY and any(
        candidates[j].diagnosis == "clustered spread" for j in gains
    ):
        value = -np.inf
    elif wider and name in _BEYOND_DISPERSION:
        value = value / _BEYOND_DISPERSION[name] - wider[0]
    return value, -i


def _has_vanished(before: Gain, after: Gain) -> bool:
    # The scores do not show this one, so nothing that is taken out of them can explain it.
    if after.value == before.value:
        return False
    level = _LOOSE_LEVEL if after.value >= _UNTOUCHED * before.value else _LEVEL
    return after.value < _REMNANT * before.value or chdtrc(after.size, 2 * after.value) > level
