"""The target of a Stein test, and its operator at given rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from modelcheck.runtime.arguments import Array, require_finite
from modelcheck.stats.kernels.radial import Kernel
from modelcheck.stats.kernels.scaling import Frame
from modelcheck.stats.stein.operators import SteinRows, step_weights, taper_scores

MAX_STATES = 4096


@dataclass(frozen=True)
class Target:
    """A distribution on rows, known up to a constant.

    ``score`` maps (n, d) to (n, d), and ``logp``, if known, maps (n, d) to (n,). ``bounds`` has the
    lower and the upper end of each continuous column, and ``integer`` marks the other columns.
    """

    score: Callable[[Array], Array]
    bounds: Array
    integer: Array
    logp: Callable[[Array], Array] | None = None


def whole_space(d: int) -> Array:
    """Return the bounds of d unbounded columns."""
    return np.repeat([[-np.inf], [np.inf]], d, axis=1)


def stein_rows(target: Target, rows: Array, frame: Frame, kernel: Kernel) -> SteinRows:
    """Return the target's Stein operator at ``rows``, in the coordinates of ``frame``."""
    bounded, integer = np.isfinite(target.bounds).any(), target.integer
    inside = rows
    if bounded:
        # A value that rounding has put on a bound may have an infinite score there.
        margin = np.maximum(np.spacing(np.abs(target.bounds).clip(max=1e300)), 1e-100 * frame.scale)
        inside = np.clip(rows, target.bounds[0] + margin[0], target.bounds[1] - margin[1])
    scores = np.zeros_like(rows) if integer.all() else target.score(inside)
    require_finite("The target's score at x", scores, "Check the score and the support.")
    if not bounded and not integer.any():
        return SteinRows(frame(rows), kernel, scores * frame.scale)
    drift, taper = taper_scores(inside, scores, target.bounds[0], target.bounds[1], frame.scale)
    if target.logp is None or not integer.any():
        return SteinRows(frame(rows), kernel, drift, taper)
    drift[:, integer] = taper[:, integer] = 0
    here, moves = target.logp(rows), np.zeros((2, *rows.shape))
    for j in np.flatnonzero(integer):
        for move, sign in zip(moves, (1, -1), strict=True):
            moved = rows.copy()
            moved[:, j] += sign
            there = np.nan_to_num(target.logp(moved), nan=-np.inf, neginf=-np.inf)
            move[:, j] = step_weights(there - here)
    return SteinRows(frame(rows), kernel, drift, taper, integer / frame.scale, *moves)


def enumerate_states(target: Target, rows: Array) -> tuple[Array, Array] | None:
    """Return the states and probabilities of one integer column, if they can all be listed."""
    if target.logp is None or rows.shape[1] > 1 or not target.integer[0]:
        return None
    low, high = rows.min(), rows.max()
    if high - low > MAX_STATES:
        return None
    states = np.arange(low - MAX_STATES, high + MAX_STATES + 1)[:, None]
    logp = np.nan_to_num(target.logp(states), nan=-np.inf, neginf=-np.inf)
    chances = np.exp(logp - logp.max())
    chances /= chances.sum()
    tails = np.minimum(chances.cumsum(), chances[::-1].cumsum()[::-1])
    keep = (tails > 1e-6 / len(rows)) & (chances > 0) | np.isin(states[:, 0], rows)
    if keep[0] or keep[-1] or keep.sum() > MAX_STATES // 2:
        return None
    return states[keep], chances[keep] / chances[keep].sum()


def informative_share(rows: SteinRows) -> float:
    """Return the share of rows from which a bootstrap can learn the statistic's variance.

    That is all of them, unless every column is an integer that mostly stays at one value.
    """
    if rows.step is None or rows.up is None or rows.down is None or not rows.step.all():
        return 1.0
    if not (rows.up.any() or rows.down.any()):
        raise ValueError(
            "The target gives no probability to any value one step from a row of x, as with the "
            "fixed total of a Multinomial, so a difference operator sees nothing. Use mmd_test "
            "against draws from the target."
        )
    n, off_mode = len(rows.points), 0.0
    for column, up, down in zip(rows.points.T, rows.up.T, rows.down.T, strict=True):
        values, counts = np.unique(column, return_counts=True)
        at_mode = column == values[counts.argmax()]
        odds = sum(move[at_mode] / (1 - move[at_mode]).clip(1e-12) for move in (up, down))
        off_mode += max(n - int(counts.max()), float(np.sum(odds)))
    return min(1.0, off_mode / n)
