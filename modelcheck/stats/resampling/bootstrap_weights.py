"""The named statistics of a weighted sample, for the Bayesian bootstrap. Weights sum to one."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from modelcheck.runtime.arguments import Array


def weighted_statistic(key: str | float) -> Callable[..., Array]:
    """Return the function of samples and ``weights`` that stands for a name or a quantile."""
    if isinstance(key, float):
        return partial(_quantile, level=key)
    if key not in _WEIGHTED:
        raise ValueError(
            f'statistic={key!r} has no weighted form, which method="bayesian" needs. '
            f"Use another method, a quantile, or one of {', '.join(_WEIGHTED)}."
        )
    return _WEIGHTED[key]


def _mean(x: Array, weights: Array) -> Array:
    return np.vecdot(x, weights)


def _deviations(x: Array, weights: Array) -> Array:
    x = x - x[..., :1]
    return x - _mean(x, weights)[..., None]


def _variance(x: Array, weights: Array) -> Array:
    return _mean(_deviations(x, weights) ** 2, weights)


def _standardised(x: Array, weights: Array) -> Array:
    spread = np.sqrt(_variance(x, weights))[..., None]
    return _deviations(x, weights) / np.where(spread == 0, 1.0, spread)


def _quantile(x: Array, weights: Array, level: float = 0.5) -> Array:
    order = np.argsort(x)
    below = np.take_along_axis(np.broadcast_to(weights, x.shape), order, axis=-1).cumsum(axis=-1)
    place = np.sum(below[..., :-1] < level, axis=-1, keepdims=True)
    return np.take_along_axis(x, np.take_along_axis(order, place, axis=-1), axis=-1)[..., 0]


def _difference(function: Callable[..., Array], x: Array, y: Array, weights: Any) -> Array:
    first, second = weights if isinstance(weights, tuple) else (weights, weights)
    return function(x, first) - function(y, second)


def _correlation(x: Array, y: Array, weights: Array) -> Array:
    return _mean(_standardised(x, weights) * _standardised(y, weights), weights)


_WEIGHTED: dict[str, Callable[..., Array]] = {
    "mean": _mean,
    "median": _quantile,
    "var": _variance,
    "std": lambda x, weights: np.sqrt(_variance(x, weights)),
    "iqr": lambda x, weights: _quantile(x, weights, 0.75) - _quantile(x, weights, 0.25),
    "mad": lambda x, weights: _quantile(np.abs(x - _quantile(x, weights)[..., None]), weights),
    "skewness": lambda x, weights: _mean(_standardised(x, weights) ** 3, weights),
    "kurtosis": lambda x, weights: _mean(_standardised(x, weights) ** 4, weights) - 3,
    "zeros": lambda x, weights: _mean(x == 0, weights),
    "mean_difference": partial(_difference, _mean),
    "median_difference": partial(_difference, _quantile),
    "correlation": _correlation,
}
