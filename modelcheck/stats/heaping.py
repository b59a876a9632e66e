"""Values that pile up at round numbers, or at one number."""

import numpy as np
from scipy.special import pdtrc

from modelcheck.runtime.arguments import Array
from modelcheck.stats.scores.normal import sums_by_bin

# People round to these multiples of their unit, and to dozens, weeks and hours.
MULTIPLES = (2, 5, 7, 10, 12, 20, 25, 30, 50, 60, 100, 500, 1000)
# Among smaller counts, a multiple cannot be told from the shape of the distribution.
_LEAST_COUNT = 3
# A pile of equal values counts only if chance would build it in one data set of this many.
_RARE = 1e4


def recording_unit(y: Array) -> float | None:
    """Return the step of the grid on which all the values lie, if they plainly lie on one."""
    levels = np.unique(y.astype(float))
    if len(levels) < 4:
        return None
    offsets, smallest = levels - levels[0], np.diff(levels).min()
    # Single precision moves a value by up to this much.
    blur = 1e-7 * np.abs(levels).max()
    for parts in range(1, 11):
        steps = np.rint(offsets / smallest * parts)
        unit = float(offsets @ steps / (steps @ steps))
        if (
            unit > 100 * blur
            and np.abs(offsets - unit * steps).max() < min(4 * blur, 0.02 * unit) + 1e-6 * unit
        ):
            return unit
    return None


def excess_at_multiples(steps: Array, multiples: list[int], counted: Array, aligned: bool) -> Array:
    """Count whole numbers (sets, n) at each multiple, less the mean count just to either side.

    Unless the numbers are ``aligned`` with zero, the most crowded remainder stands for it.
    """
    found, weights, low = [], counted.astype(float), steps.min()
    if (span := int(steps.max()) - int(low) + 1) < steps.shape[1]:
        # Each value is counted once, and the few tallies are then folded for each multiple.
        steps, weights = low + np.arange(span), sums_by_bin(steps - low, span, weights)
    for multiple in multiples:
        counts = sums_by_bin(steps % multiple, multiple, weights)
        excess = counts - (np.roll(counts, 1, axis=1) + np.roll(counts, -1, axis=1)) / 2
        found.append(excess[:, 0] if aligned else excess.max(axis=1))
    return np.stack(found, axis=1)


def count_spikes(y: Array, top: int) -> Array:
    """Say by how many sd each count from 1 to ``top`` stands above both its neighbours."""
    counts = sums_by_bin(np.clip(y, 0, top + 2).astype(np.intp), top + 3)
    roots = np.sqrt(counts + 3 / 8)
    return np.sqrt(2) * (roots[:, 1:-2] - np.maximum(roots[:, :-3], roots[:, 2:-1]))


def is_countable(y: Array) -> Array:
    """Mark the counts that are large enough to show heaping."""
    return y >= _LEAST_COUNT


def piles(y: Array) -> tuple[Array, Array]:
    """Return the continuous values that are tied far more often than those around, and how often.

    Data that were rounded and then transformed have ties everywhere, and those are no piles.
    """
    levels, counts = np.unique(y, return_counts=True)
    padded = (
        np.pad(counts, 3, mode="reflect") if len(counts) > 3 else np.pad(counts, 3, mode="maximum")
    )
    around = np.max([padded[i : i + len(counts)] for i in (0, 1, 2, 4, 5, 6)], axis=0)
    # Among single values, the rate of chance ties shows in how many are double.
    rate = np.maximum(2.0 * (around - 1), max(0.02, 2 * np.mean(counts == 2)))
    piled = (counts > 2) & (pdtrc(np.maximum(counts - 2, 0), rate) * len(levels) < 1 / _RARE)
    return levels[piled], counts[piled]
