"""What all results share: they are frozen, and go to and from a DataTree."""

import json
import pkgutil
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from html import escape
from importlib import import_module
from threading import Lock
from types import MappingProxyType
from typing import Any

import numpy as np
import xarray as xr

import modelcheck.results
from modelcheck.results.migrations import FORMAT_VERSION, migrated
from modelcheck.results.storage import Shelf, from_node, taken, to_node
from modelcheck.version import __version__

GROUP = "model_check"

_TYPES: dict[str, type["Result"]] = {}
_STORING = Lock()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """A frozen result.

    Subclasses are dataclasses with these same options and a ``__str__``. A field holds a JSON-like
    scalar or a tuple of them, an array, a DataArray, a Dataset, a DataFrame, a Series, another
    result, a name-keyed mapping of results, or a tuple of results that hold no labelled arrays or
    tables; nothing more is needed to save it.
    """

    library_version: str = field(default=__version__, compare=False)
    created_at: str = field(
        default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"), compare=False
    )

    def __init_subclass__(cls) -> None:
        _TYPES[cls.__name__] = cls

    def __post_init__(self) -> None:
        for item in fields(self):
            object.__setattr__(self, item.name, _frozen(getattr(self, item.name)))

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        return f"<{type(self).__name__}>"

    def _repr_html_(self) -> str:
        return f'<pre style="white-space:pre-wrap">{escape(str(self))}</pre>'

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return _to_tree(self, stamped=False).identical(_to_tree(other, stamped=False))

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_tree, (_to_tree(self),)

    def to_datatree(self) -> xr.DataTree:
        """Return the result as a DataTree, which ``to_netcdf`` and ``to_zarr`` can save."""
        tree = _to_tree(self)
        tree.attrs["format_version"] = FORMAT_VERSION
        return tree


def store(tree: xr.DataTree, result: Result) -> None:
    """Put a result in the fit that it describes, in place of any from the same function.

    The newest result is the group ``model_check``. One that it displaces moves to a group named
    after its function, such as ``model_check_pvalue``.
    """
    node = result.to_datatree()
    with _STORING:
        if GROUP in tree.children:
            earlier = tree.children[GROUP]
            if "result_type" not in earlier.attrs:
                raise ValueError(
                    f"idata has a group {GROUP!r} that is no modelcheck result, and would lose "
                    "it. Rename that group, or leave out extend_inferencedata."
                )
            tree[f"{GROUP}_{_function_of(earlier)}"] = earlier.copy()
        tree[GROUP] = node
        if (replaced := f"{GROUP}_{_function_of(node)}") in tree.children:
            del tree[replaced]


def from_datatree(tree: xr.DataTree, function: str | None = None) -> Result:
    """Rebuild a result from ``result.to_datatree()``, or from a fit in which it was stored.

    Parameters
    ----------
    tree
        A saved result, or a fit that was checked with ``extend_inferencedata=True``.
    function
        Which of a fit's results: ``"check"``, ``"impact"``, ``"pvalue"``, ``"mmd_check"`` or
        ``"ksd_check"``. By default it is the one stored last.

    Examples
    --------
    >>> import modelcheck as mc
    >>> result = mc.bootstrap((mc.load_newcomb(),), "median", random_seed=0)
    >>> mc.from_datatree(result.to_datatree()) == result
    True
    """
    if not isinstance(tree, xr.DataTree):
        raise TypeError(
            f"tree must be a DataTree, not {type(tree).__name__}. "
            "Open a saved result with xarray.open_datatree first."
        )
    names = sorted(name for name in tree.children if f"{name}_".startswith(f"{GROUP}_"))
    nodes = [tree] if "format_version" in tree.attrs else [tree.children[name] for name in names]
    nodes = [node for node in nodes if {"format_version", "result_type"} <= set(node.attrs)]
    if not nodes:
        raise ValueError(
            "tree holds no modelcheck result. Make one with result.to_datatree(), or with "
            "extend_inferencedata=True."
        )
    version = max(node.attrs["format_version"] for node in nodes)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"tree has format version {version}, and this modelcheck reads up to "
            f"{FORMAT_VERSION}. Upgrade modelcheck."
        )
    held = [_function_of(node) for node in nodes]
    if function is not None and function not in held:
        raise ValueError(
            f"tree holds no result of function={function!r}. Use one of {held}, or store one with "
            "extend_inferencedata=True."
        )
    node = nodes[0 if function is None else held.index(function)]
    return _from_tree(node, int(node.attrs["format_version"]))


def _function_of(node: xr.DataTree) -> str:
    """Name the function that made a stored result, of any format version."""
    result_type = node.attrs["result_type"]
    if result_type == "KernelCheckResult":
        # Both kernel checks give this type, and its name starts with "MMD" or "KSD".
        return f"{json.loads(node.attrs['fields'])['name'].split()[0].lower()}_check"
    return result_type.removeprefix("Model").removesuffix("Result").lower()


def _frozen(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple):
        return tuple(_frozen(item) for item in value)
    if isinstance(value, dict):
        return MappingProxyType(dict(value))
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    elif isinstance(value, xr.DataArray):
        value = value.copy(deep=False, data=_frozen(value.values))
    elif isinstance(value, xr.Dataset):
        value = value.copy(deep=False, data={k: _frozen(v.values) for k, v in value.items()})
    return value


def _values(result: Result, stamped: bool) -> dict[str, Any]:
    return {x.name: getattr(result, x.name) for x in fields(result) if stamped or x.compare}


def _to_tree(result: Result, stamped: bool = True) -> xr.DataTree:
    plain, children = {}, {}
    for name, value in _values(result, stamped).items():
        if (node := _to_child(value, stamped)) is None:
            plain[name] = value
        else:
            children[name] = node
    # Floats are variables, for readers other than this library; JSON carries None, bools and text.
    numbers = {name: value for name, value in plain.items() if isinstance(value, float)}
    rest = {name: value for name, value in plain.items() if name not in numbers}
    attrs = {"result_type": type(result).__name__, "fields": json.dumps(rest)}
    return xr.DataTree(xr.Dataset(numbers, attrs=attrs), children=children)


def _to_child(value: Any, stamped: bool) -> xr.DataTree | None:
    if isinstance(value, Result):
        return _to_tree(value, stamped)
    if isinstance(value, tuple) and value and isinstance(value[0], Result):
        return _to_records(value, stamped)
    if not isinstance(value, MappingProxyType):
        return to_node(value)
    children = {f"item_{i}": _to_tree(item, stamped) for i, item in enumerate(value.values())}
    return xr.DataTree(xr.Dataset(attrs={"keys": json.dumps(list(value))}), children=children)


def _to_records(results: tuple[Result, ...], stamped: bool) -> xr.DataTree:
    """Put any number of results in one group."""
    shelf = Shelf()

    def record(value: Result | np.ndarray) -> dict[str, Any]:
        if isinstance(value, Result):
            return {"result_type": type(value).__name__} | _values(value, stamped)
        return shelf.put(value)

    records = json.dumps(results, default=record)
    return xr.DataTree(shelf.to_dataset().assign_attrs(records=records))


def _from_records(node: xr.DataTree, version: int) -> list[Result]:
    arrays = {str(name): x.values for name, x in node.data_vars.items()}

    def restored(record: dict[str, Any]) -> Result | np.ndarray:
        if "result_type" in record:
            return _built(record.pop("result_type"), record, version)
        return taken(arrays, record)

    return json.loads(node.attrs["records"], object_hook=restored)


def _built(name: str, values: dict[str, Any], version: int) -> Result:
    if name not in _TYPES:
        for module in pkgutil.iter_modules(modelcheck.results.__path__):
            import_module(f"modelcheck.results.{module.name}")
    if name not in _TYPES:
        raise ValueError(f"tree holds a {name}, which this modelcheck lacks. Upgrade modelcheck.")
    return _TYPES[name](**migrated(name, values, version))


def _from_tree(tree: xr.DataTree, version: int = FORMAT_VERSION) -> Result:
    values = json.loads(tree.attrs["fields"])
    values |= {str(key): float(number) for key, number in tree.data_vars.items()}
    values |= {key: _from_child(child, version) for key, child in tree.children.items()}
    return _built(tree.attrs["result_type"], values, version)


def _from_child(node: xr.DataTree, version: int) -> Any:
    if "result_type" in node.attrs:
        return _from_tree(node, version)
    if "records" in node.attrs:
        return _from_records(node, version)
    if "keys" not in node.attrs:
        return from_node(node)
    items = [_from_tree(node.children[f"item_{i}"], version) for i in range(len(node.children))]
    keys = json.loads(node.attrs["keys"])
    return items if keys is None else dict(zip(keys, items, strict=True))
