"""Find where a target's density ends or jumps, which would break the Stein identity."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from modelcheck.runtime.arguments import Array
from modelcheck.stats.stein.target import Target

BASE_ROWS = 4
EDGE_ROWS = 10
EDGES_TRIED = 8
# A density this many nats below its value at the data is as good as zero.
NEGLIGIBLE = 25.0
ELSE = "Use mmd_test against draws from the target."


def with_found_bounds(target: Target, rows: Array, labels: Sequence[str]) -> Target:
    """Add the bounds at which the log-density turns infinite, within reach of the data."""
    logp, columns = target.logp, np.flatnonzero(~target.integer)
    if logp is None or not len(columns):
        return target
    bases = np.linspace(0, len(rows) - 1, BASE_ROWS).astype(int)
    side, column, base = (a.ravel() for a in np.meshgrid([0, 1], columns, bases, indexing="ij"))
    ends = np.stack([rows.min(axis=0), rows.max(axis=0)])
    reach = 2 * np.where(ends[1] > ends[0], ends[1] - ends[0], 1.0)
    outside = ends[side, column] + (2 * side - 1) * reach[column]
    ended = ~np.isfinite(_along(logp, rows, base, column, outside))
    if not ended.any():
        return target
    sides, js, starts, outside = side[ended], column[ended], base[ended], outside[ended]
    inside = rows[starts, js]
    for _ in range(70):
        middle = (inside + outside) / 2
        finite = np.isfinite(_along(logp, rows, starts, js, middle))
        inside, outside = np.where(finite, middle, inside), np.where(finite, outside, middle)
    found = np.where(np.abs(inside) < 1e-18 * reach[js], 0.0, inside)
    near = _along(logp, rows, starts, js, found + 1e-3 * (rows[starts, js] - found))
    matters = near > logp(rows[starts]) - NEGLIGIBLE
    bounds = target.bounds.copy()
    for end, j in sorted(set(zip(sides.tolist(), js.tolist(), strict=True))):
        these = (sides == end) & (js == j)
        if these.sum() == BASE_ROWS and np.ptp(found[these]) <= 1e-9 * reach[j]:
            bounds[end, j] = (max, min)[end](bounds[end, j], found[these][0])
            bounds[end, j] = (min, max)[end](bounds[end, j], ends[end, j])
        elif matters[these].any():
            raise ValueError(
                f"The support of {labels[j]} depends on the other variables, so the Stein identity "
                f"fails at its edge. Express the constraint as a transform. Or: {ELSE}"
            )
    return replace(target, bounds=bounds)


def refuse_jumps(target: Target, rows: Array, labels: Sequence[str]) -> None:
    """Raise if the log-density jumps between the data, which its gradient does not show."""
    logp, columns = target.logp, np.flatnonzero(~target.integer)
    if logp is None or not len(columns):
        return

    def probe(js: Array, values: Array) -> Array:
        base = np.full(len(js), len(rows) // 2)
        slopes = _along(target.score, rows, base, js, values)
        return np.stack([values, _along(logp, rows, base, js, values), slopes])

    def unexplained(left: Array, right: Array) -> Array:
        rise = (right[0] - left[0]) * (left[2] + right[2]) / 2
        return np.nan_to_num(np.abs(right[1] - left[1] - rise), nan=0.0, posinf=1e300)

    sample = np.sort(rows[:: 1 + len(rows) // 4096, columns], axis=0)
    knots = sample[np.linspace(1, len(sample) - 2, 17).astype(int)]
    js = np.tile(columns, len(knots))
    with np.errstate(all="ignore"):
        found = probe(js, knots.ravel())
        left, right, js = found[:, : -len(columns)], found[:, len(columns) :], js[len(columns) :]
        for _ in range(30):
            # What a smooth density leaves unexplained shrinks eightfold with each halving.
            keep = unexplained(left, right) > 0.01
            if not keep.any():
                return
            left, right, js = left[:, keep], right[:, keep], js[keep]
            middle = probe(js, (left[0] + right[0]) / 2)
            first = unexplained(left, middle) >= unexplained(middle, right)
            left, right = np.where(first, left, middle), np.where(first, middle, right)
        steep = 100 * (right[0] - left[0]) * np.fmax(np.abs(left[2]), np.abs(right[2]))
        jumps = np.flatnonzero(np.abs(right[1] - left[1]) > 0.01 + steep)
    if len(jumps):
        raise ValueError(
            f"The target's density jumps at {labels[js[jumps[0]]]} = {left[0, jumps[0]]:.6g}, as "
            f"in a mixture of different supports, and a Stein test needs a continuous one. {ELSE}"
        )


def refuse_point_masses(target: Target, rows: Array, labels: Sequence[str]) -> None:
    """Raise if a continuous column keeps returning to one value."""
    for j in np.flatnonzero(~target.integer).tolist():
        column = rows[:100_000, j]
        # A sampler that rejects a move repeats its value, which is no point mass.
        visits = column[np.append(True, column[1:] != column[:-1])]
        values, counts = np.unique(visits, return_counts=True)
        second, most = np.sort(np.append(counts, 0))[-2:]
        if most >= max(5, 0.02 * len(visits)) and most >= min(5 * second, 0.25 * len(visits)):
            value = values[counts.argmax()]
            raise ValueError(
                f"x has a point mass: {np.mean(column == value):.0%} of {labels[j]} equals "
                f"{value:.6g}, as with censored, hurdle or count data, but the target is "
                f"continuous. For counts, pass a discrete PyMC distribution. Or: {ELSE}"
            )


def undeclared_edges(target: Target, rows: Array, scale: Array, labels: Sequence[str]) -> list[str]:
    """Follow a bare score past the data's sharpest edges, and describe any that look like bounds.

    Raises if the score is undefined just beyond an edge, or fits no density on the whole line.
    """
    count = min(EDGE_ROWS, len(rows) // 2)
    edges = []
    for j, column in enumerate(rows.T):
        ordered = np.partition(column, [0, count, len(rows) - 1 - count, len(rows) - 1])
        edges.append((ordered[count] - ordered[0], j, -1, int(column.argmin())))
        edges.append((ordered[-1] - ordered[-1 - count], j, 1, int(column.argmax())))
    edges.sort(key=lambda edge: edge[0] / scale[edge[1]])
    found = []
    for width, j, sign, row in edges[:EDGES_TRIED]:
        width = width or 1e-3 * scale[j]
        beyond = np.geomspace(min(width, scale[j]) / 20, 1e4 * scale[j], 160)
        far = np.geomspace(1e12, 1e16, 5) * scale[j]
        offsets = np.concatenate([np.linspace(-width, 0, 16), beyond, far])
        place, every = rows[row, j], np.ones(len(offsets), dtype=int)
        slopes = sign * _along(target.score, rows, row * every, j * every, place + sign * offsets)
        where = f"{'below' if sign < 0 else 'above'} {labels[j]} = {place:.6g}"
        defined = np.isfinite(slopes)
        undefined = not defined[(offsets > 0) & (offsets < 10 * min(width, scale[j]))].all()
        # A density must fall faster than 1 / x to have a finite integral.
        endless = (slopes[-5:] > -1.01 / far).all() and slopes[-5:].any()
        endless |= not slopes[offsets > 0].any()
        if undefined or endless:
            fault = "is not finite just" if undefined else "belongs to no density that goes on"
            raise ValueError(
                f"The score {fault} {where}, so the target must end there. Pass "
                "support=(lower, upper), for example support=(0, np.inf) for a half-line."
            )
        with np.errstate(all="ignore"):
            widths = np.diff(offsets)
            heights = np.append(0, np.cumsum(widths * (slopes[1:] + slopes[:-1]) / 2))
            masses = widths * np.exp(np.minimum(heights[1:], heights[:-1]))
            # Under the target, twice the mass of the last ten rows lies beyond them once in 59,000.
            if np.nansum(masses[offsets[1:] > 0]) > 2 * np.nansum(masses[offsets[1:] <= 0]):
                found.append(where)
    return found


def _along(
    function: Callable[[Array], Array], rows: Array, base: Array, columns: Array, values: Array
) -> Array:
    """Evaluate at rows ``base`` with one entry replaced; of a score, return that entry."""
    results, step = [], max(1, 2**20 // rows.shape[1])
    for start in range(0, len(base), step):
        part = slice(start, start + step)
        points = rows[base[part]]
        entries = np.arange(len(points)), columns[part]
        points[entries] = values[part]
        with np.errstate(all="ignore"):
            result = function(points)
        results.append(result if result.ndim == 1 else result[entries])
    return np.concatenate(results)
