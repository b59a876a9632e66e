"""The values that a statistic can take, as far as trying it on other data shows.

A reflected, studentised or widened limit can lie beyond every resample. Nothing says where a user's
function ends, so a limit may go only as far as the function is seen to go.
"""

import warnings
from collections.abc import Iterator

import numpy as np

from modelcheck.runtime.arguments import Array
from modelcheck.stats.resampling.bootstrap_draws import Resampler
from modelcheck.stats.resampling.bootstrap_intervals import rounding

# Trial data sets repeat this many rows. Two reach the ends of a mean or a correlation, and more
# serve statistics that need some variety. One alone would leave most statistics undefined.
_POOLS = (2, 2, 3, 4, 8, 32)
_TRIALS_A_POOL = 64
# How far the extreme values are moved, in ranges of their column. Small steps find the edge of a
# statistic that is defined only nearby, as a logarithm is.
_PUSHES = 2.0 ** np.arange(-14, 5)


def attainable(
    resampler: Resampler, estimate: Array, known: Array, wanted: Array, rng: np.random.Generator
) -> Array:
    """Widen the ``known`` ranges (components, 2) by trials, until they hold the ``wanted`` ones."""
    found = _widened(resampler, _lopsided(resampler, rng), known, wanted)
    # No choice of rows passes an estimate such as a maximum. Only other values can tell whether
    # the statistic itself ends there, as max(mean, 0) does.
    slack = np.array([[rounding(x, np.ptp(ends))] for x, ends in zip(estimate, found, strict=True)])
    stuck = np.abs(found - estimate[:, None]) <= slack
    farther = _widened(resampler, _unseen(resampler, rng), found, np.where(stuck, wanted, found))
    return np.where(stuck, farther, found)


def _widened(
    resampler: Resampler, trials: Iterator[list[Array]], known: Array, wanted: Array
) -> Array:
    low, high = known.T
    # Odd data may make a statistic complain or fail. It then shows no value, which is no fault.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for samples in trials:
            if np.all(low <= wanted[:, 0]) and np.all(wanted[:, 1] <= high):
                break
            try:
                values = resampler.statistic([x[..., None, :].copy() for x in samples])[:, 0]
            except Exception:
                continue
            tidy = _tidied(values, np.abs(known).max(axis=1))
            low = np.fmin(low, np.maximum(values, tidy))
            high = np.fmax(high, np.minimum(values, tidy))
    return np.column_stack([low, high])


def _tidied(values: Array, sizes: Array) -> Array:
    """Drop infinities and rounding error, by which a correlation can exceed 1."""
    digits = 12 - np.floor(np.log10(np.maximum(sizes, 1e-290))).astype(int)
    tidy = np.array([round(float(x), int(n)) for x, n in zip(values, digits, strict=True)])
    return np.where(np.isfinite(tidy), tidy + 0.0, np.nan)


def _lopsided(resampler: Resampler, rng: np.random.Generator) -> Iterator[list[Array]]:
    """Yield data sets of the usual size that repeat a few rows, in runs or by turns."""
    paired = len(resampler.schemes) == 1
    tables = [x.reshape(-1, x.shape[-1]) for x in resampler.samples]
    tables = [np.vstack(tables)] if paired else tables
    extremes = [np.r_[table.argmin(axis=1), table.argmax(axis=1)] for table in tables]
    for trial in range(_TRIALS_A_POOL):
        for size in _POOLS:
            rows = []
            for table, ends in zip(tables, extremes, strict=True):
                n = table.shape[1]
                pool = rng.choice(ends, size) if trial % 2 else rng.integers(n, size=size)
                runs = np.searchsorted(np.sort(rng.integers(1, n, size - 1)), np.arange(n), "right")
                rows.append(pool[runs if trial % 8 < 6 else np.arange(n) % size])
            rows *= len(resampler.samples) // len(rows)
            yield [x[..., own] for x, own in zip(resampler.samples, rows, strict=True)]


def _unseen(resampler: Resampler, rng: np.random.Generator) -> Iterator[list[Array]]:
    """Yield the data with their ties broken, and then with their extreme values moved outwards."""
    ties_broken, steps = [], []
    for x in resampler.samples:
        low, high = x.min(axis=-1, keepdims=True), x.max(axis=-1, keepdims=True)
        inner = (low < x) & (x < high)
        ties_broken.append(x + inner * 1e-6 * rng.random(x.shape) * (high - x))
        # Two values are all that a binary column has, and a tied extreme is the end of a scale.
        span = (high - low) * inner.any(axis=-1, keepdims=True)
        top, bottom = ((x == end) & ((x == end).sum(-1, keepdims=True) == 1) for end in (high, low))
        steps.append((span * top, -span * bottom))
    yield ties_broken
    for push in _PUSHES:
        for side in (0, 1):
            yield [x + push * step[side] for x, step in zip(resampler.samples, steps, strict=True)]
