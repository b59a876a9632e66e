"""Statistics of one or more samples, evaluated on a batch of resamples at a time."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from modelcheck.runtime.arguments import Array, count, require_finite
from modelcheck.runtime.blocks import block_sizes
from modelcheck.stats.statistics import STATISTICS, named_statistic

# Values handed to a statistic in one call, and values in one seeded block of work.
CHUNK_VALUES = 2**17
BLOCK_VALUES = 2**23


def mean_difference(x: Array, y: Array) -> Array:
    """Mean of the first sample minus mean of the second."""
    return x.mean(axis=-1) - y.mean(axis=-1)


def median_difference(x: Array, y: Array) -> Array:
    """Median of the first sample minus median of the second."""
    return _median(x) - _median(y)


def welch_t(x: Array, y: Array) -> Array:
    """Difference in means over its standard error, with a variance for each sample."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return mean_difference(x, y) / np.hypot(error_of_mean(x), error_of_mean(y))


def correlation(x: Array, y: Array) -> Array:
    """Pearson's correlation; NaN where a sample is constant."""
    x, y = _centred(x), _centred(y)
    with np.errstate(invalid="ignore"):
        value = np.vecdot(x, y) / np.sqrt(np.vecdot(x, x)) / np.sqrt(np.vecdot(y, y))
    return np.clip(value, -1, 1)


def error_of_mean(x: Array) -> Array:
    """Standard error of the mean of independent values."""
    x, n = _centred(x), x.shape[-1]
    with np.errstate(invalid="ignore"):
        return np.sqrt(np.vecdot(x, x) / (n * (n - 1)))


TWO_SAMPLE = {f.__name__: f for f in (mean_difference, median_difference, welch_t, correlation)}


@dataclass(frozen=True)
class SampleStatistic:
    """A named or user-written statistic. Samples reach it with observations on the last axis."""

    name: str
    function: Callable[..., Any]
    # The name or quantile that the user gave; None for a function of their own.
    key: str | float | None
    vectorized: bool
    axis: int = 0
    batch: int | None = None
    shape: tuple[int, ...] = ()
    # SciPy puts resamples first in a permutation test, and next to last in a bootstrap.
    resamples_first: bool = False

    def observe(self, samples: Sequence[Array], **options: Any) -> tuple["SampleStatistic", Array]:
        """Return a statistic that knows the shape of its value, and that value, flattened."""
        # Copies protect the data from a function that sorts or centres in place.
        if self.vectorized:
            value = self.function(*(x.copy() for x in samples), **options)
        else:
            value = self.function(*(x.copy() for x in self._as_given(samples)), **options)
        value = self._numbers(value)
        return replace(self, shape=value.shape), value.ravel()

    def __call__(self, samples: Sequence[Array], weights: Sequence[Array] = ()) -> Array:
        """Map samples of shape ``(..., b, n)`` to values of shape ``(components, b)``."""
        parts = [
            self._evaluate([x[..., part, :] for x in samples], [w[part] for w in weights])
            for part in slices(samples[0].shape[-2], self.batch or samples[0].shape[-2])
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def _evaluate(self, samples: list[Array], weights: list[Array]) -> Array:
        size = samples[0].shape[-2]
        first = self.resamples_first or not self.vectorized
        if first:
            samples = [x if x.ndim == 2 else np.moveaxis(x, -2, 0) for x in samples]
        if self.vectorized:
            values = self.function(*samples, **weight_option(weights))
        else:
            cases = zip(*self._as_given(samples, leading=1), strict=True)
            if weights:
                options = map(weight_option, zip(*weights, strict=True))
                values = [self.function(*x, **w) for x, w in zip(cases, options, strict=True)]
            else:
                values = [self.function(*x) for x in cases]
        values = self._numbers(values)
        expected = (size, *self.shape) if first else (*self.shape, size)
        if values.shape != expected:
            raise ValueError(
                f"statistic returned shape {values.shape} for {size} resamples, not {expected}. "
                "Make it reduce only the axis it is given, or pass vectorized=False."
            )
        return values.reshape(size, -1).T if first else values.reshape(-1, size)

    def _as_given(self, samples: Sequence[Array], leading: int = 0) -> list[Array]:
        axis = self.axis + leading * (self.axis >= 0)
        return [x if x.ndim == 1 + leading else np.moveaxis(x, -1, axis) for x in samples]

    @staticmethod
    def _numbers(value: Any) -> Array:
        try:
            array = np.asarray(value)
        except ValueError:
            array = np.asarray(None)
        if array.dtype.kind not in "biuf":
            raise TypeError(
                f"statistic must return real numbers of one fixed shape, but returned "
                f"{value!r:.80}. Pick the number out of what it returns."
            )
        return array.astype(float, copy=False)


def sample_statistic(
    statistic: Any, n_samples: int, vectorized: bool | None, axis: int, batch: int | None
) -> SampleStatistic:
    """Read the ``statistic`` argument: a function, a name or a quantile."""
    if vectorized not in (True, False, None):
        raise ValueError(f"vectorized must be True, False or None, but is {vectorized!r}.")
    batch = None if batch is None else count("batch", batch, most=2**62)
    if callable(statistic):
        vectorized = takes(statistic, "axis") if vectorized is None else vectorized
        function = partial(statistic, axis=-1) if vectorized else statistic
        name = getattr(statistic, "__name__", "<lambda>").replace("<lambda>", "statistic")
        return SampleStatistic(name, function, None, vectorized, axis, batch)
    key = float(statistic) if isinstance(statistic, Real) else statistic
    if isinstance(key, str) and key in TWO_SAMPLE:
        named, needed = SampleStatistic(key, TWO_SAMPLE[key], key, True, axis, batch), 2
    elif isinstance(key, float) or (isinstance(key, str) and key in STATISTICS):
        named, needed = SampleStatistic(*named_statistic(key), key, True, axis, batch), 1
    else:
        raise ValueError(
            f"statistic={statistic!r:.80} is not known. Use a function; for two samples one of "
            f"{', '.join(TWO_SAMPLE)}; or for one sample a quantile or one of "
            f"{', '.join(STATISTICS)}."
        )
    if n_samples != needed:
        raise ValueError(
            f"statistic={statistic!r} takes {needed} sample(s), but data holds {n_samples}. "
            "Pass a function that takes one argument for each sample."
        )
    return named


def takes(function: Callable[..., Any], argument: str) -> bool:
    """Tell whether ``function`` has a parameter of that name."""
    try:
        return argument in inspect.signature(function).parameters
    except ValueError:  # Built-ins such as max have no signature.
        return False


def weight_option(weights: Sequence[Array]) -> dict[str, Any]:
    """Return the keyword that passes one array of weights, or one for each independent sample."""
    return {"weights": weights[0] if len(weights) == 1 else tuple(weights)} if weights else {}


def require_defined(values: Array, where: str) -> None:
    """Raise if a ``(components, resamples)`` array of a statistic is not finite throughout."""
    if not np.isfinite(values).all():
        require_finite(
            f"The statistic of {where}",
            values[0] if len(values) == 1 else values,
            "Use a statistic that is defined for every resample, even one of repeated values.",
        )


def slices(total: int, size: int) -> Iterator[slice]:
    """Cover ``range(total)`` with slices of at most ``size``."""
    return (slice(start, min(start + size, total)) for start in range(0, total, size))


def chunks(total: int, width: int) -> list[int]:
    """Split ``total`` resamples of ``width`` values each into batches that stay in cache."""
    return block_sizes(total, CHUNK_VALUES // width)


def blocks(total: int, width: int, statistic: SampleStatistic) -> list[int]:
    """Split ``total`` resamples into blocks of work; a Python call costs as much as 1000 values."""
    return block_sizes(total, BLOCK_VALUES // (width + (0 if statistic.vectorized else 1000)))


def _centred(x: Array) -> Array:
    # Subtracting a data value first makes constant data exactly zero.
    x = x - x[..., :1]
    x -= x.mean(axis=-1, keepdims=True)
    return x


def _median(x: Array) -> Array:
    # NumPy's vectorised sort beats the two selections and the NaN scan of np.median.
    x, n = np.sort(x), x.shape[-1]
    return (x[..., (n - 1) // 2] + x[..., n // 2]) / 2
