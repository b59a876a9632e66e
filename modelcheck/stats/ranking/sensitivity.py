"""How far a fault must move a statistic to be found four times in five.

A small fault shifts a statistic's null distribution without changing its shape, so the replicates
show this with no further simulation. A ``level`` is the p-value at which the statistic is flagged.
"""

import numpy as np
from scipy.special import ndtri

from modelcheck.runtime.arguments import Array
from modelcheck.stats.ranking.combine import critical_value

POWER = 0.8
# By this many sd a normal statistic's mean must pass its critical value.
MARGIN = float(ndtri(POWER))


def bounds(null: Array, level: float) -> tuple[float, float]:
    """Return the value that four replicates in five exceed, and the value that is flagged."""
    ordered = np.sort(null, axis=None)
    return _lowest_fifth(ordered), critical_value(ordered, level)


def _lowest_fifth(ordered: Array) -> float:
    return float(ordered[int((1 - POWER) * len(ordered))])


def shift_of_sum(null: Array, level: float) -> float:
    """Return the shift, in sd, for a statistic that is flagged when it is large."""
    low, critical = bounds(null, level)
    return (critical - low) / (float(null.std()) + 1e-300)


def shift_of_part(part: Array, squares: Array, critical: float) -> float:
    """Return the shift, in its own sd, of one ``part`` of a sum of ``squares``."""
    room = critical - (squares - part**2)
    needed = np.sqrt(np.maximum(room, 0)) - part
    return -_lowest_fifth(np.sort(-needed, axis=None)) / (float(part.std()) + 1e-300)


def first_reaching(sizes: Array, reached: Array, needed: float) -> float:
    """Return the least size at which a curve reaches a value, or infinity if it never does."""
    return float(np.interp(needed, np.maximum.accumulate(reached), sizes, right=np.inf))


def beside_own_noise(shift: float, n: float) -> float:
    """Enlarge a shift, in sd, for a fault that also inflates the noise by which it is judged.

    The statistic is then a correlation, which cannot pass one. This is the noncentral t that it
    stands for, and is infinite if no fault could reach the critical value.
    """
    critical = max(shift - MARGIN, 0.0)
    if critical**2 >= n:
        return np.inf
    t = critical / np.sqrt(1 - critical**2 / n)
    return float(t + MARGIN * np.sqrt(1 + t**2 / (2 * n)))


def with_own_chance(shift: float, spread: float) -> float:
    """Return how many events a fault must add to a count whose sd is ``spread``.

    Their own number is Poisson, which matters where the model expects hardly any.
    """
    critical, half = max(shift - MARGIN, 0.0) * spread, MARGIN**2 / 2
    return float(critical + half + MARGIN * np.sqrt(spread**2 + critical + half / 2))


def of_correlation(critical: float, spread: float) -> float:
    """Return the correlation that passes a critical one, on Fisher's scale of constant sd."""
    return float(np.tanh(np.arctanh(critical) + MARGIN * spread)) if critical < 1 else np.inf
