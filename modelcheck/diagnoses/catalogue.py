"""The built-in diagnoses, their shares of the level, and the choice among them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from modelcheck.diagnoses import (
    categories,
    conflict,
    correlations,
    dependence,
    distribution,
    groups,
    interactions,
    kernel,
    means,
    outliers,
    rounding,
    slopes,
    stages,
    trends,
    zeros,
)
from modelcheck.diagnoses.base import BaseDiagnosis
from modelcheck.diagnoses.custom import Diagnosis
from modelcheck.references.base import Needs


class Family(NamedTuple):
    """Diagnoses that divide one share of the level, so that a new one dilutes no other family.

    The shares of whatever does not apply go to all the rest, in proportion.
    """

    share: float
    diagnoses: tuple[BaseDiagnosis, ...]


FAMILIES = {
    # Most variables use under half of this: only counts have zeros, and a free scale absorbs two.
    "distribution": Family(
        0.32,
        (
            distribution.Location(),
            outliers.Outliers(),
            zeros.Zeros(),
            distribution.Dispersion(),
            distribution.Skew(),
            distribution.Tails(),
            distribution.Shape(),
            categories.Categories(),
            rounding.Rounding(),
        ),
    ),
    "trends": Family(0.11, (means.Mean(), trends.Spread())),
    "terms": Family(0.13, (interactions.Interaction(), slopes.VaryingSlope())),
    "group effects": Family(0.11, (groups.ConfoundedEffects(), groups.OutlyingGroup())),
    # A variable has at most one of these two.
    "stages": Family(0.13, (stages.ProportionalHazards(), stages.ProportionalOdds())),
    "dependence": Family(
        0.19,
        (
            dependence.SerialDependence(),
            dependence.ClusteredSpread(),
            dependence.SpatialDependence(),
            correlations.CorrelatedOutcomes(),
        ),
    ),
    "catch-all": Family(0.03, (kernel.Kernel(),)),
    # A conflict that matters is many standard errors wide, so a small share finds it.
    "prior": Family(0.01, (conflict.PriorConflict(),)),
}
# A user's own diagnoses are one more family. They were asked for, so it is a large one.
_OWN_SHARE = 0.12


@dataclass(frozen=True)
class Chosen:
    """The diagnoses to run with their shares of the level, and the names of those left out."""

    shares: dict[BaseDiagnosis, float]
    left_out: tuple[str, ...]

    @property
    def needs(self) -> Needs:
        own = any(isinstance(diagnosis, Diagnosis) for diagnosis in self.shares)
        return Needs(params=True, scores=True, summed=True, close_fit=own, takes_multipliers=True)


def choose_diagnoses(diagnoses: Any) -> Chosen:
    """Read the ``diagnoses`` argument of `check`."""
    whole = sum(family.share for family in FAMILIES.values())
    shares = {
        diagnosis: family.share / whole * diagnosis.weight / sum(d.weight for d in family.diagnoses)
        for family in FAMILIES.values()
        for diagnosis in family.diagnoses
    }
    known = [diagnosis.name for diagnosis in shares]
    names, own = _read("default" if diagnoses is None else diagnoses, known)
    chosen = {diagnosis: share for diagnosis, share in shares.items() if diagnosis.name in names}
    chosen |= {diagnosis: _OWN_SHARE / whole / len(own) for diagnosis in own}
    titles = [diagnosis.name for diagnosis in chosen]
    if repeated := [name for name in titles if titles.count(name) > 1]:
        raise ValueError(f"Two diagnoses are called {repeated[0]!r}. Give yours another name.")
    if not chosen:
        raise ValueError(f"diagnoses={diagnoses!r} leaves nothing to run. Use some of {known}.")
    return Chosen(chosen, tuple(name for name in known if name not in names))


def _read(diagnoses: Any, known: list[str]) -> tuple[set[str], list[Diagnosis]]:
    if isinstance(diagnoses, str) or not hasattr(diagnoses, "__iter__"):
        diagnoses = [diagnoses]
    wanted, excluded, own = set[str](), set[str](), []
    for item in diagnoses:
        if isinstance(item, Diagnosis):
            own.append(item)
        elif not isinstance(item, str):
            raise TypeError(
                f"diagnoses holds {item!r}. Use names, or wrap a function of your own as "
                "mc.Diagnosis(name, statistic)."
            )
        elif item == "default":
            wanted.update(known)
        elif item.removeprefix("~") in known:
            (excluded if item.startswith("~") else wanted).add(item.removeprefix("~"))
        else:
            raise ValueError(f"There is no diagnosis {item!r}. Use 'default', or some of {known}.")
    # Exclusions alone are taken from the usual set.
    return (wanted or set(known if excluded else ())) - excluded, own
