"""Read the covariates that a user names or brings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from modelcheck.model.design.column import Column, laid_out
from modelcheck.model.design.columns import columns_of
from modelcheck.model.inputs.labels import aligned
from modelcheck.model.inputs.subject import Subject
from modelcheck.model.outcome import Outcome


@dataclass(frozen=True)
class Requested:
    """What ``by`` asks for: columns, pairs written ``"a:b"``, and slopes written ``"x|group"``."""

    columns: tuple[Column, ...]
    pairs: tuple[tuple[str, str], ...]
    slopes: tuple[tuple[str, str], ...]


def by_name(by: Any) -> dict[str, Any]:
    """Map each requested name to its values, or to None if they are to be looked up."""
    if by is None:
        return {}
    if isinstance(by, Mapping | xr.Dataset):
        return {str(name): by[name] for name in by}
    if hasattr(by, "columns"):
        return {str(name): by[name] for name in by.columns}
    if isinstance(by, str):
        return {by: None}
    if getattr(by, "name", None) and np.ndim(by):
        return {str(by.name): by}
    if isinstance(by, list | tuple) and all(isinstance(name, str) for name in by):
        return dict.fromkeys(by)
    raise TypeError(
        f"by must be a name, a list of names or a mapping such as {{'site': values}}, not "
        f"{type(by).__name__}."
    )


def requested(subject: Subject, by: Any) -> Requested:
    """Find or lay out all that ``by`` names."""
    given, columns = by_name(by), dict[str, list[Column]]()
    terms: dict[str, list[tuple[str, str]]] = {":": [], "|": []}
    for name, values in given.items():
        parts = re.fullmatch(r"\s*\(?\s*([^:|]+?)\s*([:|])\s*([^:|]+?)\s*\)?\s*", name)
        if values is not None or not parts or _is_known(subject, name):
            columns[name] = find_columns(subject, "by", name, values)
            continue
        left, sign, right = parts.groups()
        sides = []
        for part in (left, right):
            if part not in columns and (part, sign) != ("1", "|"):
                columns[part] = find_columns(subject, "by", part, given.get(part))
            sides.append(columns.get(part, []))
        terms[sign] += [(a.name, b.name) for a in sides[0] for b in sides[1]]
    found = tuple(column for several in columns.values() for column in several)
    return Requested(found, tuple(terms[":"]), tuple(terms["|"]))


def find_columns(subject: Subject, argument: str, name: str, values: Any = None) -> list[Column]:
    """Lay out ``values``, or else look ``name`` up in the model's data."""
    if values is None:
        known = [c for c in columns_of(subject) if name in (c.name, c.table)]
        if known and not any(column.gaps.any() for column in known):
            return known
        values = _look_up(subject, argument, name)
    return _given(subject.outcome, argument, name, values)


def one_column(subject: Subject, argument: str, value: Any) -> Column:
    """Read an argument that is one column's name, or its values."""
    name, values = (
        (value, None) if isinstance(value, str) else (getattr(value, "name", None), value)
    )
    found = find_columns(subject, argument, str(name or argument), values)
    if len(found) > 1:
        raise ValueError(
            f"{argument} has {len(found)} columns. Give one value for each observation."
        )
    return found[0]


def _is_known(subject: Subject, name: str) -> bool:
    return name in subject.named or any(name == column.name for column in columns_of(subject))


def _look_up(subject: Subject, argument: str, name: str) -> Any:
    outcome = subject.outcome
    if name in subject.named:
        return subject.named[name]
    if name in outcome.dims:
        return xr.DataArray(np.asarray(outcome.labels(outcome.dims.index(name))), dims=name)
    names = list(dict.fromkeys([*(column.name for column in columns_of(subject)), *subject.named]))
    own = f"{{{name!r}: values}}" if argument == "by" else "its values"
    raise ValueError(
        f"{argument}={name!r} is not in the model's data, which holds {names}. To bring your own, "
        f"pass {argument}={own}."
    )


def _given(outcome: Outcome, argument: str, name: str, values: Any) -> list[Column]:
    what = argument if name == argument else f"{argument}[{name!r}]"
    labels: Sequence[Any] | None = getattr(values, "columns", None)
    if isinstance(values, pd.Series | pd.DataFrame) and outcome.dims:
        index = outcome.coords.get(outcome.dims[0])
        # Row numbers say nothing of which row is which, but labels do.
        labelled = (
            index is not None and index.is_unique and not index.equals(pd.RangeIndex(len(index)))
        )
        if (
            labelled
            and index is not None
            and len(index) == len(values)
            and index.isin(values.index).all()
        ):
            values = values.loc[index]
    if isinstance(values, xr.DataArray):
        values = aligned(values, list(map(str, values.dims)), outcome.coords, what)
        # Whoever names an array means it to be used, whatever its dimension is called.
        values = values if set(values.dims) & set(outcome.dims) else values.values
    found = laid_out(name, values, outcome, "unused", labels)
    columns = [column for column in found if isinstance(column, Column)]
    if found and not columns:
        raise ValueError(
            f"{what} has shape {np.shape(values)}, which fits more than one axis of "
            f"{outcome.name!r}. Pass a DataArray along one of {outcome.dims}, or an array of shape "
            f"{outcome.shape}."
        )
    if not columns:
        raise ValueError(
            f"{what} has shape {np.shape(values)}, but {outcome.name!r} has shape {outcome.shape}. "
            "Give one value for each observation."
        )
    for column in columns:
        if column.gaps.any():
            first = outcome.label(int(column.gaps.argmax()))
            raise ValueError(
                f"{what} is missing or infinite at {first}. Fill it, or make it a label."
            )
    return columns
