"""The names and row labels that tables of any library carry, and matching by them."""

from collections.abc import Collection, Hashable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import xarray as xr

from modelcheck.runtime.arguments import Array

type Names = Collection[Hashable]


def as_frame(values: Any) -> nw.DataFrame[Any] | None:
    """Return a table from a library other than pandas, such as Polars, and otherwise None."""
    if isinstance(values, pd.DataFrame):
        return None
    frame = nw.from_native(values, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(
            f"A {type(values).__name__} that is evaluated lazily cannot be read. Collect it first."
        )
    return frame if isinstance(frame, nw.DataFrame) else None


def column_names(values: Any) -> pd.Index | None:
    """Return the names of a table's columns, and None for anything else."""
    if isinstance(values, pd.DataFrame):
        return values.columns
    frame = as_frame(values)
    # Polars numbers the columns of a bare array in this way, so nobody has named them.
    if frame is None or frame.columns == [f"column_{i}" for i in range(len(frame.columns))]:
        return None
    return pd.Index(frame.columns)


def series_name(values: Any) -> str | None:
    """Return the name of a single column of any library."""
    series = nw.from_native(values, allow_series=True, pass_through=True)
    name = series.name if isinstance(series, nw.Series) else None
    return None if name in (None, "") else str(name)


def axis_labels(values: Any, axis: int = 0) -> pd.Index | None:
    """Return the labels along one axis of a table, a Series or a DataArray, if it has any."""
    if isinstance(values, xr.DataArray):
        return values.indexes.get(values.dims[axis])
    if isinstance(values, pd.Series | pd.DataFrame):
        return values.axes[axis]
    return column_names(values) if axis in (1, -1) else None


def with_dims_of(values: Any, other: Any) -> Any:
    """Put the dimensions that two DataArrays share in the other's order, and in its places."""
    if not (isinstance(values, xr.DataArray) and isinstance(other, xr.DataArray)):
        return values
    if values.ndim != other.ndim:
        return values
    own = (dim for dim in values.dims if dim not in other.dims)
    return values.transpose(*(dim if dim in values.dims else next(own) for dim in other.dims))


def column_order(name: str, own: Names | None, wanted: Names | None) -> Array | slice:
    """Return where the ``wanted`` columns lie among ``own``. Unnamed ones stay where they are."""
    if own is None or wanted is None or len(own) == len(wanted) == 1:
        return slice(None)
    mine, theirs = list(map(str, own)), list(map(str, wanted))
    # Columns that pandas has merely numbered say nothing about named ones.
    numbered = list(map(str, range(len(mine)))) in (mine, theirs)
    if mine == theirs or (numbered and set(mine).isdisjoint(theirs)):
        return slice(None)
    if sorted(mine) != sorted(theirs) or len(set(mine)) < len(mine):
        raise ValueError(
            f"{name} has the columns {mine!r:.200} in place of {theirs!r:.200}. "
            "Give both the same names, or pass arrays to match columns by position."
        )
    return pd.Index(mine).get_indexer(theirs)


def row_positions(name: str, own: pd.Index, wanted: pd.Index) -> Array:
    """Return where each of the ``wanted`` row labels lies among ``own``, or -1."""
    if own.equals(wanted):
        return np.arange(len(own))
    if not (own.is_unique and wanted.is_unique):
        raise ValueError(
            f"{name} has other row labels than the data, or another order, and some are repeated, "
            "so rows cannot be matched. Make them unique, or pass arrays to match by position."
        )
    return own.get_indexer(wanted)


def for_rows(name: str, values: Any, wanted: pd.Index | None) -> Any:
    """Return the entries of a Series or DataArray for the ``wanted`` rows, and others unchanged."""
    own = axis_labels(values) if np.ndim(values) == 1 else None
    if own is None or wanted is None:
        return values
    places = row_positions(name, own, wanted)
    if places.min() < 0:
        raise ValueError(
            f"{name} has no entry for {np.sum(places < 0)} row label(s) of the data, such as "
            f"{wanted.tolist()[places.argmin()]!r}. Give it the data's index, or pass an array to "
            "match rows by position."
        )
    return np.asarray(values)[places]


def in_form_of(given: Any, values: Array) -> Any:
    """Return ``values`` with the type and labels of a table or Series, and else as they are."""
    if isinstance(given, pd.DataFrame):
        return pd.DataFrame(values, given.index, given.columns)
    if isinstance(given, pd.Series):
        return pd.Series(values, given.index, name=given.name)
    if (frame := as_frame(given)) is None:
        return values
    return nw.from_numpy(values, frame.columns, backend=frame.implementation).to_native()
