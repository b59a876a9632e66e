"""An array with one value for each observation, and how to lay one out when no graph says."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from modelcheck.model.outcome import Outcome
from modelcheck.results.omission import Omission
from modelcheck.results.text import label_text
from modelcheck.runtime.arguments import Array

# An index picks an effect. Of an unused column, the likelihood is not known to read anything.
type Role = Literal["predictor", "index", "unused"]


@dataclass(frozen=True, eq=False)
class Column:
    """A candidate covariate, with one value for each scored observation.

    ``labels`` names the values of an index. ``table`` is the matrix that the column came from.
    It ``is_known`` if it is itself a parameter of the likelihood, such as a number of trials.
    """

    name: str
    values: Array
    role: Role
    labels: Sequence[Any] | None = None
    table: str = ""
    is_known: bool = False

    @cached_property
    def typed(self) -> Array:
        """The values, with numbers and dates that were held as objects given their own type."""
        return with_own_type(self.values)

    @cached_property
    def numbers(self) -> Array:
        """The values as floats: dates in days from the first, and labels by their codes."""
        return as_numbers(self.typed)

    @property
    def gaps(self) -> Array:
        """Which values are missing or infinite."""
        values = self.values
        return ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)


@dataclass(frozen=True)
class Echo:
    """An array that repeats the response, and that the likelihood reads as its past."""

    name: str


def with_own_type(values: Array) -> Array:
    """Turn objects that are all numbers, dates or periods into an array of that type."""
    if values.dtype.kind not in "OU":
        return values
    series, first = pd.Series(values, dtype=object).infer_objects(), values[0]
    if isinstance(first, pd.Period):
        series = series.dt.to_timestamp()
    elif isinstance(first, datetime.date) or (isinstance(first, str) and _is_iso_date(first)):
        dates = pd.to_datetime(series, format="ISO8601", errors="coerce", utc=True)
        series = series if dates.isna().any() else dates.dt.tz_localize(None)
    return series.to_numpy()


def as_numbers(values: Array) -> Array:
    """Return typed values as floats."""
    if values.dtype.kind in "mM":
        return (values - values.min()) / np.timedelta64(1, "D")
    return (values if values.dtype.kind in "biuf" else pd.factorize(values)[0]).astype(float)


def _is_iso_date(text: str) -> bool:
    return len(text) >= 10 and text[4] == text[7] == "-" and text[:4].isdigit()


def laid_out(
    name: str, array: Any, outcome: Outcome, role: Role, labels: Sequence[Any] | None = None
) -> list[Column] | list[Omission]:
    """Lay an array along the observations by its dims or, if it can go only one way, its shape.

    A table gives a column for each of its own. An array that has nothing to do with the
    observations gives nothing.
    """
    own = labels if role == "index" else None
    if isinstance(array, xr.DataArray) and _has_real_dims(array.dims):
        extra = [dim for dim in array.dims if dim not in outcome.dims]
        if len(extra) < array.ndim and len(extra) < 2:
            labels = list(array[extra[0]].values) if extra and extra[0] in array.coords else labels
            missing = [dim for dim in outcome.dims if dim not in array.dims]
            array = array.expand_dims(missing).transpose(*outcome.dims, *extra).values
            if not _broadcasts(array.shape[: len(outcome.shape)], outcome.shape):
                return []
            if not extra:
                return [Column(name, outcome.per_observation(array), role, own)]
            return _columns(name, np.moveaxis(array, -1, 0), outcome, role, labels)
        if _has_real_dims(outcome.dims) and role == "unused":
            return []
    array = np.asarray(array)
    if array.size < 2:
        return []
    ways = _ways(array.shape, outcome)
    if len(ways) == 1:
        return [Column(name, _per_observation(array, ways[0], outcome), role, own)]
    if ways:
        return [
            Omission(name, f"it fits more than one axis of {outcome.name}, and has no dims", "by=")
        ]
    # A square matrix is a covariance, most likely.
    sides = array.squeeze().shape
    if array.ndim > 1 and not (len(sides) == 2 and sides[0] == sides[1]):
        for table in (np.moveaxis(array, -1, 0), array):
            if len(ways := _ways(table.shape[1:], outcome)) == 1:
                table = table.reshape(len(table), *ways[0])
                return _columns(name, table, outcome, role, labels)
    return []


def _has_real_dims(dims: Sequence[object]) -> bool:
    return not any("dim_" in str(dim) for dim in dims)


def _broadcasts(shape: tuple[int, ...], whole: tuple[int, ...]) -> bool:
    return len(shape) == len(whole) and all(a in (1, b) for a, b in zip(shape, whole, strict=True))


def _ways(shape: tuple[int, ...], outcome: Outcome) -> list[tuple[int, ...]]:
    """List the shapes in which an array could stand beside the variable, or its scored values."""
    whole, size = outcome.shape, int(np.prod(shape))
    if _broadcasts(shape, whole):
        return [shape]
    if size != max(shape, default=0):
        return []
    axes = [axis for axis, length in enumerate(whole) if length == size]
    ways = [tuple(size if i == axis else 1 for i in range(len(whole))) for axis in axes]
    return ways or ([(size,)] if size == outcome.size else [])


def _per_observation(array: Array, shape: tuple[int, ...], outcome: Outcome) -> Array:
    array = array.reshape(shape)
    return outcome.per_observation(array) if _broadcasts(shape, outcome.shape) else array


def _columns(
    name: str, table: Array, outcome: Outcome, role: Role, labels: Sequence[Any] | None
) -> list[Column]:
    titles = labels if labels is not None and len(labels) == len(table) else range(len(table))
    return [
        Column(
            f"{name}[{label_text(title)}]", _per_observation(x, x.shape, outcome), role, table=name
        )
        for title, x in zip(titles, table, strict=True)
    ]
