"""Arrays and tables as DataTree nodes that netCDF and zarr return unchanged."""

import json
from collections import Counter, defaultdict
from math import prod
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import xarray as xr


def to_node(value: Any) -> xr.DataTree | None:
    """Return the node for an array or a table, and None for anything else."""
    layout: dict[str, Any]
    if isinstance(value, np.ndarray):
        data, layout = xr.DataArray(value).to_dataset(name="values"), {"type": "ndarray"}
    elif isinstance(value, xr.DataArray):
        data, layout = value.to_dataset(name="values"), {"type": "DataArray", "name": value.name}
    elif isinstance(value, xr.Dataset):
        data, layout = value, {"type": "Dataset"}
    elif isinstance(value, pd.Series):
        data, layout = _table(value.to_frame("values"))
        layout |= {"type": "Series", "name": value.name}
    elif isinstance(value, pd.DataFrame):
        data, layout = _table(value)
    else:
        return None
    data = _renamed(data, lambda name: name.replace("%", "%25").replace("/", "%2F"))
    return xr.DataTree(data.assign_attrs(layout=json.dumps(layout)))


def from_node(node: xr.DataTree) -> Any:
    """Undo `to_node`."""
    data = _renamed(node.to_dataset(inherit=False).compute(), unquote).drop_encoding()
    data.attrs = dict(data.attrs)
    layout = json.loads(data.attrs.pop("layout"))
    if layout["type"] == "ndarray":
        return data["values"].values
    if layout["type"] == "DataArray":
        array = data["values"]
        array.name = layout["name"]
        return array
    if layout["type"] == "Dataset":
        return data
    columns = [pd.Series(data[name].values).astype(dtype) for name, dtype in layout["dtypes"]]
    index = pd.Index(columns[0]).rename(layout["index"])
    frame = pd.DataFrame(dict(zip(layout["columns"], columns[1:], strict=True))).set_axis(index)
    return frame if layout["type"] == "DataFrame" else frame["values"].rename(layout["name"])


class Shelf:
    """Many arrays laid end to end, since a file takes milliseconds for each of its variables."""

    def __init__(self) -> None:
        self._parts: dict[str, list[np.ndarray]] = defaultdict(list)
        self._ends: Counter[str] = Counter()

    def put(self, array: np.ndarray) -> dict[str, Any]:
        """Add an array, and return the place from which `taken` reads it."""
        # Dates would be recoded, and perhaps rounded, on their way to a file.
        flat = array.ravel().view(np.int64) if array.dtype.kind in "mM" else array.ravel()
        name = flat.dtype.name
        self._parts[name].append(flat)
        self._ends[name] += flat.size
        start = self._ends[name] - flat.size
        return {"variable": name, "start": start, "shape": array.shape, "dtype": array.dtype.name}

    def to_dataset(self) -> xr.Dataset:
        parts = self._parts.items()
        return xr.Dataset({name: (f"{name}_entry", np.concatenate(x)) for name, x in parts})


def taken(arrays: dict[str, np.ndarray], place: dict[str, Any]) -> np.ndarray:
    """Undo `Shelf.put`."""
    start, shape = place["start"], place["shape"]
    return (
        arrays[place["variable"]][start : start + prod(shape)].view(place["dtype"]).reshape(shape)
    )


def _table(frame: pd.DataFrame) -> tuple[xr.Dataset, dict[str, Any]]:
    columns = {"row_label": frame.index} | {str(name): frame[name] for name in frame.columns}
    data = xr.Dataset({name: ("row", _storable(column)) for name, column in columns.items()})
    return data, {
        "type": "DataFrame",
        "index": frame.index.name,
        "columns": frame.columns.tolist(),
        "dtypes": [(name, str(column.dtype)) for name, column in columns.items()],
    }


def _storable(column: Any) -> Any:
    values = np.asarray(column)
    return (
        np.array(values.tolist(), dtype=None if len(values) else str)
        if values.dtype == object
        else values
    )


def _renamed(data: xr.Dataset, rule: Any) -> xr.Dataset:
    """Rename variables and dimensions: a DataTree allows no slash in either."""
    names = {name: rule(str(name)) for name in (*data.variables, *data.dims)}
    return data.rename({old: new for old, new in names.items() if old != new})
