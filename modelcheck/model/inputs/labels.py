"""Match stored arrays to a model's variables by their labels, never by position alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from modelcheck.runtime.arguments import Array

SAMPLE_DIMS = ("chain", "draw")


def dims_of(model: Any, name: str, ndim: int) -> tuple[str, ...]:
    """Name a variable's axes as PyMC does in a fit."""
    named = model.named_vars_to_dims.get(name) or ()
    named = named if len(named) == ndim else (None,) * ndim
    return tuple(dim or f"{name}_dim_{i}" for i, dim in enumerate(named))


def coords_of(model: Any) -> dict[str, pd.Index]:
    """Return the labels of each of the model's labelled dimensions."""
    return {
        dim: pd.Index(list(labels), tupleize_cols=False)
        for dim, labels in model.coords.items()
        if labels is not None
    }


def aligned(
    array: xr.DataArray,
    dims: Sequence[str],
    coords: Mapping[str, pd.Index],
    what: str,
    leading: Sequence[str] = (),
) -> xr.DataArray:
    """Order ``array``'s axes as ``(*leading, *dims)``, and its labels as in ``coords``."""
    own = [dim for dim in array.dims if dim not in leading]
    if set(own) != set(dims):
        return array.transpose(*leading, *own)
    array = array.transpose(*leading, *dims)
    for dim in dims:
        found = array.indexes.get(dim)
        if found is None:
            continue
        wanted = coords.get(dim)
        if wanted is None:
            # An unlabelled axis is numbered, and the numbers record any reordering.
            numbered = found.dtype.kind == "i" and not found.is_monotonic_increasing
            array = array.sortby(dim) if numbered else array
        elif len(wanted) == len(found) and not found.equals(wanted):
            array = array.isel({dim: _order(found, wanted, f"{what} has other labels on {dim!r}")})
    return array


def _order(found: pd.Index, wanted: pd.Index, problem: str) -> Array:
    if found.dtype != wanted.dtype or found.dtype == object:
        found, wanted = (pd.Index([str(label) for label in index]) for index in (found, wanted))
    if found.equals(wanted):
        return np.arange(len(found))
    order = found.get_indexer(wanted) if found.is_unique else np.full(len(found), -1)
    if (order < 0).any():
        raise ValueError(
            f"{problem} than expected: it has {list(found[:3])}..., and lacks "
            f"{wanted[np.argmin(order)]!r}. Pass the model and the data that produced this fit."
        )
    return order
