"""Named statistics. Each reduces the last axis, so it serves one data set or a batch."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from modelcheck.runtime.arguments import Array

type Statistic = Callable[[Array], Array]


def iqr(y: Array) -> Array:
    """Distance between the quartiles."""
    lower, upper = np.quantile(y, [0.25, 0.75], axis=-1)
    return upper - lower


def mad(y: Array) -> Array:
    """Median absolute deviation from the median, unscaled as in ArviZ."""
    return np.median(np.abs(y - np.median(y, axis=-1, keepdims=True)), axis=-1)


def skewness(y: Array) -> Array:
    """Third standardised moment; 0 for constant data."""
    z = _standardised(y)
    return np.mean(z * z * z, axis=-1)


def kurtosis(y: Array) -> Array:
    """Fourth standardised moment less 3, as in SciPy; -3 for constant data."""
    return np.mean(np.square(np.square(_standardised(y))), axis=-1) - 3


def zeros(y: Array) -> Array:
    """Share of values that are zero."""
    return np.mean(y == 0, axis=-1)


def autocorrelation(y: Array) -> Array:
    """Lag-one autocorrelation; 0 for constant data."""
    z = _standardised(y)
    return np.vecdot(z[..., 1:], z[..., :-1]) / y.shape[-1]


def gap_ratio(y: Array) -> Array:
    """Rubin's top gap between order statistics over the gap below it; 0 if the top two tie."""
    if y.shape[-1] < 3:
        raise ValueError(f"gap_ratio needs at least 3 observations, but there are {y.shape[-1]}.")
    below, top = np.moveaxis(np.diff(np.sort(y, axis=-1)[..., -3:]), -1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(top == 0, 0.0, top / below)


STATISTICS: dict[str, Statistic] = {
    **{
        name: partial(getattr(np, name), axis=-1)
        for name in ["mean", "median", "std", "var", "min", "max"]
    },
    **{f.__name__: f for f in (iqr, mad, skewness, kurtosis, zeros, autocorrelation, gap_ratio)},
}


def named_statistic(statistic: Any) -> tuple[str, Statistic]:
    """Return the label and the function for a name, or for a number that means a quantile."""
    if isinstance(statistic, Real) and 0 < float(statistic) < 1:
        return f"quantile {statistic:g}", partial(np.quantile, q=float(statistic), axis=-1)
    if isinstance(statistic, str) and statistic in STATISTICS:
        return statistic, STATISTICS[statistic]
    raise ValueError(
        f"statistic={statistic!r} is not known. Use a function, a quantile between 0 and 1, "
        f"or one of {', '.join(STATISTICS)}."
    )


def _standardised(y: Array) -> Array:
    # Subtracting a data value first makes constant data exactly zero.
    centred = y - y[..., :1].astype(float)
    centred -= centred.mean(axis=-1, keepdims=True)
    spread = np.sqrt(np.mean(centred * centred, axis=-1, keepdims=True))
    return centred / np.where(spread == 0, 1.0, spread)
