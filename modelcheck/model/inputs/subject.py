"""Everything that a check needs to know about one variable."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike

from modelcheck.model.inputs.source import Source
from modelcheck.model.outcome import Outcome
from modelcheck.runtime.arguments import Array


@dataclass(frozen=True, eq=False)
class Restriction:
    """What stays valid when the rows themselves depend on the response, and replicates keep them.

    Attributes
    ----------
    why
        The reason, as it follows a diagnosis's name in ``not_examined``.
    diagnoses
        The names of the only built-in diagnoses that may run.
    barred
        Arrays, with a value for each scored observation, along which nothing may be summed.
    fitted
        Whether the fitted values may serve as a covariate.
    refused
        The functions that have no valid answer, each with the reason and what to do instead.
    """

    why: str
    diagnoses: frozenset[str]
    barred: tuple[Array, ...] = ()
    fitted: bool = False
    refused: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, kw_only=True)
class Subject:
    """A variable under check. It is a `ModelledSubject` or a `StoredSubject`.

    Attributes
    ----------
    y
        The scored observations; for a latent variable, one draw of it.
    named
        The data that ``by=`` may name.
    derived
        Arrays known to be computed from ``y``, such as which values are censored.
    period
        For rows at risk, when each scored row's period began, on any increasing scale. It is
        known before the row's response is, which the time of exit is not.
    calibration, notes
        The most that any p-value may claim for this variable, and why.
    """

    outcome: Outcome
    y: Array
    source: Source
    latent: bool = False
    named: Mapping[str, ArrayLike] = field(default_factory=dict)
    derived: tuple[Array, ...] = ()
    restriction: Restriction | None = None
    period: Array | None = None
    calibration: str = "exact"
    notes: tuple[str, ...] = ()


def choose(var_names: Any, default: Sequence[str], others: Sequence[str] = ()) -> list[str]:
    """Resolve a name, a list of names, or exclusions written ``"~name"``."""
    if var_names is None:
        return list(default)
    several = isinstance(var_names, list | tuple | set)
    names = [getattr(name, "name", name) for name in (var_names if several else [var_names])]
    known = [*default, *others]
    excluded = [n[1:] for n in names if isinstance(n, str) and n not in known and n.startswith("~")]
    wanted = [name for name in names if name not in [f"~{n}" for n in excluded]]
    for name in (*wanted, *excluded):
        if name not in known:
            raise ValueError(f"There is no variable {name!r} to check. Use one of {known}.")
    chosen = [name for name in (wanted or default) if name not in excluded]
    if not chosen or not names:
        raise ValueError(f"var_names={var_names!r} leaves nothing to check. Use some of {known}.")
    return list(dict.fromkeys(chosen))


def only[S: Subject](subjects: Sequence[S]) -> S:
    """Return the one subject of a test that takes ``var_name``."""
    if len(subjects) > 1:
        names = [subject.outcome.name for subject in subjects]
        raise ValueError(f"There are several observed variables. Set var_name to one of {names}.")
    return subjects[0]
