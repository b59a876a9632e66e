"""A hash of data and functions that is the same in every process, as that of a pickle is not."""

import dis
import sys
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import partial
from hashlib import sha256
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np


def digest(value: Any) -> str:
    """Hash ``value``. A function counts with its code and with the values that it refers to."""
    found = sha256()
    for part in _parts(value, ()):
        found.update(sha256(part if isinstance(part, bytes) else part.encode()).digest())
    return found.hexdigest()[:20]


def _parts(value: Any, within: tuple[int, ...]) -> Iterator[str | bytes]:
    if value is None or isinstance(value, Number | str | bytes | range | slice):
        yield repr(value)
    elif isinstance(value, type | ModuleType | np.ufunc):
        yield value.__name__
    elif isinstance(value, np.ndarray | np.generic) or hasattr(type(value), "to_numpy"):
        array = np.asarray(value)
        yield f"{array.dtype}{array.shape}"
        yield repr(array.tolist()) if array.dtype == object else array.tobytes()
    elif id(value) not in within:
        yield type(value).__name__
        for part in _contents(value):
            yield from _parts(part, (*within, id(value)))
        yield "end"


def _contents(value: Any) -> list[Any]:
    match value:
        case Mapping():
            return list(value.items())
        case list() | tuple():
            return list(value)
        case set() | frozenset():
            return sorted(map(digest, value))
        case partial():
            return [value.func, value.args, sorted(value.keywords.items())]
        case MethodType():
            return [value.__func__, value.__self__]
        case CodeType():
            return [value.co_code, value.co_names, value.co_consts]
        case FunctionType() if not _is_installed(value):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            read = {name: value.__globals__.get(name) for name in _globals_of(value.__code__)}
            return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, read]
    if hasattr(value, "__qualname__"):
        return [getattr(value, "__module__", None), value.__qualname__]
    if is_dataclass(value) or isinstance(value, SimpleNamespace) or not _is_installed(type(value)):
        methods = [x for x in vars(type(value)).values() if isinstance(x, FunctionType)]
        return [methods if callable(value) else None, getattr(value, "__dict__", None)]
    # A frozen SciPy distribution is told from another by its family and its arguments.
    return [getattr(value, name, None) for name in ("dist", "args", "kwds")]


def _is_installed(defined: Any) -> bool:
    module = defined.__module__ or ""
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    return "-packages" in path or module.split(".")[0] in {"modelcheck", *sys.stdlib_module_names}


def _globals_of(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_of(constant)
