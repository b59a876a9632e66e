"""Choose the covariates of a check, leaving out whatever was computed from the response."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from modelcheck.model.design.columns import Column, columns_of, split_columns
from modelcheck.model.inputs.labels import aligned
from modelcheck.model.inputs.subject import Subject
from modelcheck.model.outcome import Outcome, label_text
from modelcheck.results.omission import Omission
from modelcheck.runtime.arguments import Array
from modelcheck.stats.binning import Bins
from modelcheck.stats.leaks import Leaks

MOST_FOUND = 64


@dataclass(frozen=True)
class Covariate:
    """A covariate as numbers, as groups, or as both where whole numbers could be either.

    ``codes`` index ``labels``. ``role`` is that of its `Column`.
    """

    name: str
    numbers: Array | None = None
    codes: Array | None = None
    labels: tuple[str, ...] = ()
    role: str = "unused"

    @cached_property
    def bins(self) -> Bins:
        """Its groups if it has any, and otherwise bins of its numbers."""
        if self.codes is None:
            return Bins.of_numbers(np.asarray(self.numbers))
        return Bins.of_groups(self.codes, self.labels, self.numbers)


@dataclass(frozen=True)
class Covariates:
    """The covariates; ``leaky`` says that the model itself reads a function of the response."""

    chosen: tuple[Covariate, ...]
    leaky: bool
    notes: tuple[str, ...]
    left_out: tuple[Omission, ...]


def find_covariates(subject: Subject, by: Any, *, unasked: bool) -> Covariates:
    """Return those in ``by`` and, if ``unasked``, those that the model or the stored data hold."""
    leaks, name, found = (
        Leaks(subject.y, subject.derived),
        subject.outcome.name,
        columns_of(subject),
    )
    columns = [column for column in found if _is_complete(column.values)]
    left_out = [Omission(c.name, "it has missing values", "by=") for c in found if c not in columns]
    requested = _requested(subject, by, columns)
    if restriction := subject.restriction:
        barred = [
            c for c in (*columns, *requested) if any(_is_same(c, x) for x in restriction.barred)
        ]
        left_out += dict.fromkeys(Omission(column.name, restriction.why) for column in barred)
        columns, requested = ([c for c in x if c not in barred] for x in (columns, requested))
    chosen = {column.name: _vetted(column, subject, leaks) for column in requested}
    derived = [c for c in columns if not subject.latent and leaks.is_derived(c.numbers)]
    left_out += [Omission(c.name, f"it is computed from {name}") for c in derived]
    clean = [column for column in columns if column not in derived]
    seen = [column.numbers for column in requested]
    for column in clean:
        x, others = column.numbers, [c.numbers for c in clean[:MOST_FOUND] if c is not column]
        if column.name in chosen or any(np.array_equal(x, w) for w in seen):
            continue
        if not unasked or len(chosen) >= MOST_FOUND:
            why = f"only {MOST_FOUND} are taken unasked" if unasked else "covariates are turned off"
            left_out.append(Omission(column.name, why, "by="))
        elif (covariate := _covariate(column)) is None:
            left_out.append(Omission(column.name, "it is constant, or a new label in every row"))
        elif column.role == "unused" and leaks.is_suspect(x, others):
            left_out.append(Omission(column.name, f"it may be computed from {name}", "by="))
        else:
            chosen[column.name] = covariate
            seen.append(x)
    leaked = [column.name for column in derived if column.role != "unused"]
    note = (
        f"The model reads {', '.join(leaked)}, computed from {name} itself. Replicates hold it "
        "fixed, and it is not used as a covariate."
    )
    left_out = [omission for omission in left_out if omission.what not in chosen]
    return Covariates(
        tuple(chosen.values()), bool(leaked), (note,) if leaked else (), tuple(left_out)
    )


def _is_same(column: Column, values: Array) -> bool:
    """Say whether a column splits the rows as ``values`` does, as any transform of them would."""
    return np.array_equal(pd.factorize(column.values)[0], pd.factorize(values)[0]) and (
        len(np.unique(values)) < len(values)
        or abs(np.corrcoef(column.numbers.argsort().argsort(), values.argsort().argsort())[0, 1])
        > 0.999
    )


def _vetted(column: Column, subject: Subject, leaks: Leaks) -> Covariate:
    """Return a covariate that the user asked for, or say why it cannot serve."""
    ranks = column.role == "unused" and not (np.diff(column.numbers) > 0).all()
    if not subject.latent and leaks.is_derived(column.numbers, ranks=ranks):
        raise ValueError(
            f"by={column.name!r} is {subject.outcome.name} itself, or a copy, lag or transform of "
            "it. Replicates keep their covariates, so a correct model would be rejected. Leave "
            "it out."
        )
    if (covariate := _covariate(column)) is None:
        raise ValueError(
            f"by={column.name!r} is constant, or a new label in every row. Leave it out."
        )
    return covariate


def share_out(by: Any, subjects: Sequence[Subject]) -> list[Any]:
    """Give each of several variables those of the covariates in ``by`` that suit it."""
    given = _by_name(by)
    if len(subjects) == 1 or not given:
        return [by] * len(subjects)
    shares: list[dict[str, Any]] = [{} for _ in subjects]
    for name, values in given.items():
        errors = []
        for subject, share in zip(subjects, shares, strict=True):
            try:
                find_covariates(subject, {name: values}, unasked=False)
                share[name] = values
            except ValueError as error:
                errors.append(error)
        if len(errors) == len(subjects):
            raise errors[0]
    return [share or None for share in shares]


def _by_name(by: Any) -> dict[str, Any]:
    """Map each requested name to its values, or to None if they are to be looked up."""
    if by is None:
        return {}
    if isinstance(by, pd.DataFrame | xr.Dataset | Mapping):
        return {str(name): by[name] for name in by}
    if isinstance(by, pd.Series | xr.DataArray) and by.name is not None:
        return {str(by.name): by}
    if isinstance(by, str) or (
        isinstance(by, list | tuple) and all(isinstance(n, str) for n in by)
    ):
        return dict.fromkeys([by] if isinstance(by, str) else by)
    raise TypeError(
        f"by must be a name, a list of names or a mapping such as {{'site': values}}, not "
        f"{type(by).__name__}."
    )


def _requested(subject: Subject, by: Any, columns: list[Column]) -> list[Column]:
    found = []
    for name, values in _by_name(by).items():
        known = [c for c in columns if c.name == name or c.name.startswith(f"{name}[")]
        if values is None and known:
            found += known
        else:
            found += _given(
                subject.outcome,
                name,
                _look_up(subject, name, columns) if values is None else values,
            )
    return found


def _look_up(subject: Subject, name: str, columns: list[Column]) -> Any:
    outcome = subject.outcome
    if name in subject.named:
        return subject.named[name]
    if name in outcome.dims:
        return xr.DataArray(np.asarray(outcome.labels(outcome.dims.index(name))), dims=name)
    names = list(dict.fromkeys([*(column.name for column in columns), *subject.named]))
    raise ValueError(
        f"by={name!r} is not in the model's data, which holds {names}. To bring your own, pass "
        f"by={{{name!r}: values}}."
    )


def _given(outcome: Outcome, name: str, values: Any) -> list[Column]:
    what, labels = f"by[{name!r}]", getattr(values, "columns", None)
    if isinstance(values, pd.Series) and (index := outcome.coords.get(outcome.dims[0])) is not None:
        same_labels = (
            index.is_unique and len(index) == len(values) and index.isin(values.index).all()
        )
        values = (
            values.loc[index]
            if same_labels and not index.equals(pd.RangeIndex(len(index)))
            else values
        )
    if isinstance(values, xr.DataArray):
        values = aligned(values, list(map(str, values.dims)), outcome.coords, what)
    columns = [Column(n, x, "unused") for n, x in split_columns(name, values, outcome, labels)]
    if not columns:
        raise ValueError(
            f"{what} has shape {np.shape(values)}, but {outcome.name!r} has shape {outcome.shape}. "
            "Give one value for each observation."
        )
    for column in columns:
        if not _is_complete(column.values):
            first = outcome.label(int(np.argmax(_gaps(column.values))))
            raise ValueError(
                f"{what} is missing or infinite at {first}. Fill it, or make it a label."
            )
    return columns


def _gaps(values: Array) -> Array:
    return ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)


def _is_complete(values: Array) -> bool:
    return not _gaps(values).any()


def _covariate(column: Column) -> Covariate | None:
    values = column.typed
    codes, levels = pd.factorize(values, sort=True)
    numeric = values.dtype.kind in "iufmM" and column.role != "index"
    if len(levels) < 2 or (not numeric and len(levels) == len(values)):
        return None
    numbers = column.numbers if numeric and len(levels) > 2 else None
    # Whole numbers that the model does not treat as numbers may well be codes.
    coded = column.role == "unused" and values.dtype.kind in "iuf" and (levels % 1 == 0).all()
    if numbers is not None and not (2 * len(levels) <= len(values) and (coded or len(levels) <= 4)):
        return Covariate(column.name, numbers, role=column.role)
    if (
        column.labels is not None
        and levels.dtype.kind in "iu"
        and levels.max() < len(column.labels)
    ):
        levels = [column.labels[level] for level in levels]
    return Covariate(column.name, numbers, codes, tuple(map(label_text, levels)), column.role)
