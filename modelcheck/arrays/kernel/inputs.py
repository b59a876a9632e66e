"""Read the samples and options of a kernel test."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from modelcheck.runtime.arguments import Array, finite_floats, one_of
from modelcheck.runtime.tables import column_names, column_order, series_name
from modelcheck.stats.kernels.bandwidths import RULES

METHODS = ("auto", "exact", "approximate")
AUTO_EXACT_ROWS = 5_000
MAX_EXACT_ROWS = 100_000
MAX_EXACT_WORK = 10**13
MAX_BANDWIDTHS = 32
SAMPLE_DIMS = ("chain", "draw")


@dataclass(frozen=True)
class Sample:
    """Observations as flat rows, with the shape, names and chains that they came with."""

    rows: Array
    shape: tuple[int, ...]
    columns: tuple[str, ...] = ()
    n_chains: int | None = None

    def labels(self) -> tuple[str, ...]:
        width = self.rows.shape[1]
        return self.columns or (
            ("value",) if width == 1 else tuple(map("x[{}]".format, range(width)))
        )


def read_sample(name: str, values: Any) -> Sample:
    """Read an array, table or DataArray whose rows (or chains and draws) are observations."""
    columns: tuple[str, ...] = ()
    n_chains = None
    if isinstance(values, xr.Dataset | xr.DataTree | Mapping):
        raise TypeError(
            f"{name} is a {type(values).__name__}. Pass one of its variables, or a DataFrame."
        )
    if isinstance(values, xr.DataArray):
        if set(SAMPLE_DIMS) <= set(values.dims):
            values, n_chains = values.transpose(*SAMPLE_DIMS, ...), values.sizes["chain"]
        inner = values.dims[1 if n_chains is None else 2 :]
        if len(inner) == 1 and inner[0] in values.indexes:
            columns = tuple(map(str, values.indexes[inner[0]]))
    elif (names := column_names(values)) is not None:
        columns = tuple(map(str, names))
    elif (only := series_name(values)) is not None:
        columns = (only,)
    array = finite_floats(name, values)
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}. Pass at least one row of observations.")
    shape = array.shape[1 if n_chains is None else 2 :]
    return Sample(array.reshape(-1, int(np.prod(shape))), shape, columns, n_chains)


def read_pair(x: Any, y: Any) -> tuple[Sample, Sample]:
    """Read two samples, matching y's dimensions and columns to x's by name."""
    if isinstance(x, xr.DataArray) and isinstance(y, xr.DataArray):
        inner = [dim for dim in x.dims[1:] if dim in y.dims and dim not in SAMPLE_DIMS]
        y = y.transpose(..., *inner)
        if len(inner) > 1:
            orders = {d: column_order("y", y.indexes.get(d), x.indexes.get(d)) for d in inner}
            y = y.isel(orders)
    first, second = read_sample("x", x), read_sample("y", y)
    images = len(first.shape) > 1 and len(second.shape) > 1
    if first.rows.shape[1] != second.rows.shape[1] or (images and first.shape != second.shape):
        raise ValueError(
            f"Rows of x have shape {first.shape} and rows of y {second.shape}. "
            "Pass the same variables in both, one observation in each row."
        )
    if first.columns and second.columns:
        order = column_order("y", second.columns, first.columns)
        second = replace(second, rows=second.rows[:, order], columns=first.columns)
    return first, second


def read_bandwidth(bandwidth: Any) -> Array | None:
    """Return fixed bandwidths as an ascending array, or None if a rule chooses them."""
    if bandwidth is None or isinstance(bandwidth, str):
        one_of("bandwidth", RULES[0] if bandwidth is None else bandwidth, RULES)
        return None
    values = np.atleast_1d(finite_floats("bandwidth", bandwidth))
    if values.ndim > 1 or not 1 <= len(values) <= MAX_BANDWIDTHS or values.min() <= 0:
        raise ValueError(
            f"bandwidth={bandwidth!r} cannot be used. Pass a positive number, up to "
            f"{MAX_BANDWIDTHS} of them to combine, 'median', 'cv' or None."
        )
    return np.unique(values)


def choose_method(method: str, n_rows: int, n_resamples: int) -> str:
    """Return ``"exact"`` or ``"approximate"``, and refuse an exact test that is too large."""
    affordable = n_rows**2 * n_resamples <= MAX_EXACT_WORK
    if one_of("method", method, METHODS) == "auto":
        return "exact" if n_rows <= AUTO_EXACT_ROWS and affordable else "approximate"
    if method == "exact" and (n_rows > MAX_EXACT_ROWS or not affordable):
        raise ValueError(
            f"method='exact' takes at most {MAX_EXACT_ROWS:,} rows, and rows² × n_resamples of at "
            f"most {MAX_EXACT_WORK:.0e}, but there are {n_rows:,} rows and {n_resamples:,} "
            "resamples. Use method='approximate', whose time is linear in the rows."
        )
    return method


def count_landmarks(n_columns: int) -> int:
    """Return how many landmarks the approximate method uses."""
    return 128 if n_columns <= 32 else 256
