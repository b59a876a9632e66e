"""Choose the covariates of a check, leaving out whatever was computed from the response."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from modelcheck.model.design.column import Column
from modelcheck.model.design.columns import offered_by
from modelcheck.model.design.covariate import Covariate, Standing
from modelcheck.model.inputs.stored import StoredSubject
from modelcheck.model.inputs.subject import Subject
from modelcheck.results.omission import Omission
from modelcheck.runtime.arguments import Array
from modelcheck.stats.leaks import Leaks

if TYPE_CHECKING:
    from modelcheck.model.inputs.modelled import ModelledSubject

# An unread column is tested for being a residual or a rate with the help of this many others.
_MOST_ACCOMPLICES = 32


@dataclass(frozen=True)
class Covariates:
    """The covariates, unread ones as hints. ``leaked`` are read, but computed from the response."""

    chosen: tuple[Covariate, ...]
    leaked: tuple[str, ...]
    left_out: tuple[Omission, ...]


def find_covariates(subject: Subject, asked: Sequence[Column], *, unasked: bool) -> Covariates:
    """Return those ``asked`` for and, if ``unasked``, those that the model or the fit holds."""
    offered, name = offered_by(subject), subject.outcome.name
    leaks, leaked = _leaks(subject), list(offered.echoes)
    left_out = [*offered.unplaced, *(Omission(x, f"it is computed from {name}") for x in leaked)]
    chosen: dict[str, Covariate] = {}
    for column in asked:
        if why := _barred(subject, column):
            left_out.append(Omission(column.name, why))
        else:
            chosen[column.name] = vetted(column, subject, "by", leaks)
    clean, seen = [], {column.numbers.tobytes() for column in asked}
    for column in offered.columns:
        if column.gaps.any():
            left_out.append(Omission(column.name, "it has missing values"))
        elif why := _barred(subject, column):
            left_out.append(Omission(column.name, why))
        elif not subject.latent and leaks.is_derived(column.numbers):
            left_out.append(Omission(column.name, f"it is computed from {name}"))
            leaked += [column.name] if column.role != "unused" else []
        else:
            clean.append(column)
    for column in clean:
        if column.name in chosen or (key := column.numbers.tobytes()) in seen:
            continue
        others = [c.numbers for c in clean[:_MOST_ACCOMPLICES] if c is not column]
        if not unasked:
            left_out.append(Omission(column.name, "covariates are turned off", "by="))
        elif (covariate := Covariate.of(column)) is None:
            left_out.append(Omission(column.name, "it is constant, or a new label in every row"))
        elif column.role == "unused" and leaks.is_suspect(column.numbers, others):
            left_out.append(Omission(column.name, f"it may be computed from {name}", "by="))
        else:
            chosen[column.name] = replace(covariate, standing=_standing(subject, column))
            seen.add(key)
    left_out = [omission for omission in dict.fromkeys(left_out) if omission.what not in chosen]
    return Covariates(tuple(chosen.values()), tuple(dict.fromkeys(leaked)), tuple(left_out))


def vetted(
    column: Column, subject: Subject, argument: str, leaks: Leaks | None = None
) -> Covariate:
    """Return a covariate that the user asked for, or say why it cannot serve."""
    leaks = leaks or _leaks(subject)
    ranks = column.role == "unused" and not (np.diff(column.numbers) > 0).all()
    if not subject.latent and leaks.is_derived(column.numbers, ranks=ranks):
        raise ValueError(
            f"{argument}={column.name!r} is {subject.outcome.name} itself, or a copy, lag or "
            "transform of it. Replicates keep their covariates, so a correct model would be "
            "rejected. Leave it out."
        )
    if (covariate := Covariate.of(column)) is None:
        raise ValueError(
            f"{argument}={column.name!r} is constant, or a new label in every row. Leave it out."
        )
    return covariate


def _leaks(subject: Subject) -> Leaks:
    modelled = cast("ModelledSubject", subject)
    fixed_totals = not isinstance(subject, StoredSubject) and modelled.likelihood.form.fixed_totals
    return Leaks(subject.y, subject.derived, fixed_totals)


def _standing(subject: Subject, column: Column) -> Standing:
    if column.role != "unused":
        return Standing.SURE
    # With one observed variable, a fit's constant data can be there only for its sake.
    alone = isinstance(subject, StoredSubject) and len(subject.tree["observed_data"].data_vars) == 1
    return Standing.SURE if alone else Standing.HINT


def _barred(subject: Subject, column: Column) -> str:
    restriction = subject.restriction
    if restriction and any(_is_same(column, x) for x in restriction.barred):
        return restriction.why
    return ""


def _is_same(column: Column, values: Array) -> bool:
    """Say whether a column splits and orders the rows as ``values`` does, like any transform."""
    if not np.array_equal(pd.factorize(column.values)[0], pd.factorize(values)[0]):
        return False
    steps = np.diff(column.numbers[values.argsort()])
    return bool((steps >= 0).all() or (steps <= 0).all())
