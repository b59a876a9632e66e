"""The one rule by which the library turns a null sample into a p-value."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from modelcheck.runtime.arguments import Array, one_of

ALTERNATIVES = ("two-sided", "greater", "less")

# Values that differ by less than this share of their size are ties.
ROUNDING = 100 * np.finfo(float).eps


@dataclass(frozen=True)
class Tail:
    """A p-value and its Monte Carlo standard error."""

    pvalue: float
    mcse: float


def tail_probability(
    observed: ArrayLike,
    null: ArrayLike,
    alternative: str = "greater",
    *,
    enumerated: bool = False,
    tolerance: float = 0.0,
) -> Tail:
    """Rank a statistic among its null values: ``(1 + #{null >= observed}) / (1 + B)``.

    Parameters
    ----------
    observed, null
        ``observed`` broadcasts against ``null``, so it may be one number, one for each anchor or
        one for each draw. Counts are pooled.
    alternative
        ``"two-sided"`` doubles the smaller tail.
    enumerated
        ``null`` lists every case, the observed one included, so nothing is added.
    tolerance
        Absolute rounding error of the statistic, where that exceeds what its own size implies.
    """
    one_of("alternative", alternative, ALTERNATIVES)
    observed, null = np.asarray(observed, dtype=float), np.asarray(null, dtype=float)
    _refuse_nan(observed, null)
    slack = _slack(observed, null, tolerance)
    greater = np.count_nonzero(null >= observed - slack)
    less = np.count_nonzero(null <= observed + slack)
    hits = {"greater": greater, "less": less, "two-sided": min(greater, less)}[alternative]
    sides = 2 if alternative == "two-sided" else 1
    added = 0 if enumerated else 1
    share = (hits + added) / (null.size + added)
    mcse = 0.0 if enumerated else sides * np.sqrt(share * (1 - share) / null.size)
    return Tail(min(1.0, float(sides * share)), float(mcse))


def upper_tails(statistics: Array, tolerance: float = 0.0) -> Array:
    """Give each of B + 1 exchangeable sets (rows) its own upper-tail p-value, column by column."""
    order, firsts = _tied_runs(statistics, tolerance)
    tails = np.empty(order.shape)
    np.put_along_axis(tails, order, 1 - firsts / len(statistics), axis=1)
    return tails.T


def without_rounding(statistics: Array, tolerance: float) -> Array:
    """Make the values in each column that tie within ``tolerance`` exactly equal."""
    order, firsts = _tied_runs(statistics, tolerance)
    least = np.take_along_axis(statistics.T, np.take_along_axis(order, firsts, axis=1), axis=1)
    found = np.empty(order.shape)
    np.put_along_axis(found, order, least, axis=1)
    return found.T


def _tied_runs(statistics: Array, tolerance: float) -> tuple[Array, Array]:
    """Return each column's order, and for each place in it the first place that it ties with."""
    _refuse_nan(statistics[0], statistics[1:])
    columns = np.ascontiguousarray(statistics.T, dtype=float)
    order = np.argsort(columns, axis=1)
    ordered = np.take_along_axis(columns, order, axis=1)
    slack = _slack(ordered[:, 1:], columns, tolerance, axis=1)
    starts = np.zeros(order.shape, int)
    starts[:, 1:] = np.arange(1, len(statistics)) * (ordered[:, :-1] < ordered[:, 1:] - slack)
    return order, np.maximum.accumulate(starts, axis=1)


def _slack(observed: Array, null: Array, tolerance: float, axis: int | None = None) -> Array:
    # A statistic that cancels to zero still carries the rounding error of a typical value.
    values = null.ravel() if axis is None else null
    some = values[..., :: max(1, values.shape[-1] // 64)]
    sizes = np.sort(np.where(np.isfinite(some), np.abs(some), 0.0), axis=-1)
    typical = sizes[..., sizes.shape[-1] // 2, None] if axis else sizes[len(sizes) // 2]
    own = np.where(np.isfinite(observed), np.abs(observed), 0.0)
    return np.maximum(ROUNDING * np.maximum(own, typical), tolerance)


def _refuse_nan(observed: Array, null: Array) -> None:
    remedy = "Use a statistic that is defined for every data set."
    if null.size == 0:
        raise ValueError("There are no replicates to compare with. Ask for at least one.")
    if np.isnan(observed).any():
        raise ValueError(f"The statistic is NaN for the observed data. {remedy}")
    missing = np.flatnonzero(np.isnan(null))
    if missing.size:
        raise ValueError(
            f"The statistic is NaN for {missing.size} of {null.size} replicates, "
            f"first for replicate {missing[0]}. {remedy}"
        )
