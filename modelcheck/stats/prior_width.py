"""How much wider than the data a prior's replicates are.

Replicates have shape (sets, n). An infinite value overflowed, and NaN has no place on the scale.
"""

from typing import NamedTuple

import numpy as np

from modelcheck.runtime.arguments import Array

# The central 80% of a prior is too wide at this many times the data's range, which for normal data
# is a hundred times their sd. Tails further out are left alone: those of a half-Cauchy scale or of
# a log link are long by design.
_WIDEST, _TAIL = 50, 0.1
# Counts that barely vary say little of how large counts could have been.
_LEAST_COUNT_RANGE = 10
# Fewer values may lie close together by chance.
_FEWEST_FOR_RANGE = 5
# A chance is piled within this of 0 or 1. Half are once the log-odds have an sd of 7.
NEAR_CERTAIN, _MOST_PILED = 0.01, 0.5
# The ratio across the central 80% of a positive prior. Gamma(0.1, 0.1) has 1e10, and
# Gamma(0.01, 0.01), nearly all of which is as good as zero, has 1e95.
_WIDEST_RATIO = 1e15


class Implied(NamedTuple):
    """Replicates, and where known each category's chance, along a third axis."""

    values: Array
    chances: Array | None = None


def quantiles(values: Array, shares: list[float]) -> Array:
    """Return order statistics along the first axis, without NaN, and with no sum of infinities."""
    ordered, count = np.sort(values, axis=0), np.sum(~np.isnan(values), axis=0)
    places = np.rint(np.multiply.outer(shares, np.maximum(count - 1, 0))).astype(int)
    return np.take_along_axis(ordered, places, axis=0)


def data_scale(y: Array, whole: bool) -> float:
    """Return the data's range, or their size where they have no range to speak of."""
    scale = float(np.ptp(y))
    if len(y) < _FEWEST_FOR_RANGE or not scale:
        scale = max(scale, float(np.abs(y).max()))
    return max(scale, _LEAST_COUNT_RANGE) if whole else scale


def piled_share(chances: Array) -> float:
    """Return the share of chances that are all but certain, and not always of the same category.

    A prior that is sure of a rare event piles its chances at one end, and is not wide for that.
    """
    each = (chances > 1 - NEAR_CERTAIN).mean(axis=0)
    total = each.sum(axis=-1)
    return float(np.minimum(total, 2 * (total - each.max(axis=-1))).mean())


def sprawls(draws: Array) -> bool:
    """Say whether draws of a positive number cover more orders of magnitude than anything does."""
    low, high = quantiles(draws, [_TAIL, 1 - _TAIL])
    return bool(draws.min() >= 0 and high / _WIDEST_RATIO >= low)


def excess(implied: Implied, scale: float) -> float:
    """Return the width as a multiple of the most that is allowed."""
    if implied.chances is not None:
        return piled_share(implied.chances) / _MOST_PILED
    low, high = quantiles(implied.values.ravel(), [_TAIL, 1 - _TAIL])
    # A prior may reach only a few rows, as that of a rare level does. There it must be wide on
    # both sides, since under a log link the most extreme row always is on one.
    under, middle, over = quantiles(implied.values, [_TAIL, 0.5, 1 - _TAIL])
    with np.errstate(all="ignore"):
        widths = np.append(2 * np.minimum(middle - under, over - middle), high - low)
    widest = np.inf if np.isinf([low, high]).any() else np.nanmax(widths, initial=0)
    return float(widest) / scale / _WIDEST if scale else 0.0
