"""Long columns of any type, in one Dataset that netCDF and zarr return unchanged."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr


def packed(columns: Sequence[tuple[str, Any]]) -> xr.Dataset:
    """Store numbers and dates as they are, and anything else as codes with their levels."""
    variables, layout = {}, []
    for i, (name, values) in enumerate(columns):
        dtype = ""
        if not _is_plain(values):
            codes, levels = (
                (values.codes, values.categories)
                if isinstance(values, pd.Categorical)
                else pd.factorize(values)
            )
            values = codes
            if isinstance(levels.dtype, pd.PeriodDtype | pd.DatetimeTZDtype):
                dtype = str(levels.dtype)
            levels = pd.Index(levels.to_numpy() if not dtype else levels).infer_objects()
            text = None if _is_plain(levels) else np.array([_text(x) for x in levels], object)
            variables[f"levels_{i}"] = (f"level_{i}", np.asarray(levels) if text is None else text)
        variables[f"column_{i}"] = ("row", np.asarray(values))
        layout.append((name, dtype))
    return xr.Dataset(variables, attrs={"columns": json.dumps(layout)})


def unpacked(data: xr.Dataset) -> dict[str, Any]:
    """Undo `packed`. Whatever had levels comes back as a Categorical."""
    columns = {}
    for i, (name, dtype) in enumerate(json.loads(data.attrs["columns"])):
        columns[name] = data.variables[f"column_{i}"].values
        if f"levels_{i}" in data.variables:
            # Unlike things may be written alike, as 1 and "1" are.
            merged, levels = pd.factorize(data.variables[f"levels_{i}"].values)
            codes = np.append(merged, -1)[columns[name]]
            index = pd.Index(levels)
            columns[name] = pd.Categorical.from_codes(codes, index.astype(dtype or index.dtype))
    return columns


def _is_plain(values: Any) -> bool:
    return isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufmM"


def _text(label: object) -> str:
    """HDF5 holds neither a null character nor half of a surrogate pair."""
    return str(label).encode(errors="backslashreplace").decode().replace("\0", r"\x00")
