"""Turn what users pass into clean values, or say what is wrong with it."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
# Variables by name. Each has a first axis of data sets, whose length is one if all sets share it.
type Params = dict[str, Array]

MAX_RESAMPLES = 10_000_000


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    """Return ``value`` if it is among ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(
            f"{name}={value!r} is not known. Use one of {', '.join(map(repr, choices))}."
        )
    return value


def count(name: str, value: Any, *, least: int = 1, most: int = MAX_RESAMPLES) -> int:
    """Return ``value`` as an int between ``least`` and ``most``."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, but is {value!r}.")
    if not least <= value <= most:
        raise ValueError(
            f"{name}={int(value):,} is outside the limits. Use a value from {least:,} to {most:,}."
        )
    return int(value)


def level(name: str, value: Any) -> float:
    """Return ``value`` if it lies strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name}={value!r} is not a level. Use a number between 0 and 1.")
    return float(value)


def require_finite(name: str, values: Array, remedy: str = "Drop or fill those values.") -> None:
    """Raise if ``values`` holds a NaN or an infinity, saying where the first one is."""
    bad = ~np.isfinite(values)
    if bad.any():
        first = tuple(int(i) for i in np.argwhere(np.atleast_1d(bad))[0])
        where = first[0] if len(first) == 1 else first
        raise ValueError(
            f"{name} has {bad.sum()} NaN or infinite value(s), the first at position {where}. "
            f"{remedy}"
        )


def finite_floats(name: str, values: Any) -> Array:
    """Read numbers held in a list, an array, pandas or xarray as finite float64."""
    if hasattr(values, "dtype") and np.iscomplexobj(values):
        raise TypeError(f"{name} is complex. Pass its real and imaginary parts as columns.")
    try:
        if hasattr(values, "iloc"):
            array = values.to_numpy(dtype=float, na_value=np.nan)
        elif np.ma.isMaskedArray(values):
            array = np.ma.filled(values.astype(float), np.nan)
        else:
            array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be numbers in a rectangular array ({error}). Encode or drop other values."
        ) from error
    require_finite(name, array)
    return array
