"""Refit many data sets at once, by a few quasi-Newton steps from a common start."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from modelcheck.runtime.arguments import Array

# Maps points, and the rows of the batch that they belong to, to log-densities and gradients.
type LogDensity = Callable[[Array, Array], tuple[Array, Array]]

# Steps whose curvature is remembered. Refits seldom take more.
_MEMORY = 6
_RIDGE = 1e-6
# A step must gain this share of what its slope promised.
_SUFFICIENT = 0.05
# A Newton decrement of 4 leaves a set two standard errors from its mode.
_FAR_FROM_MODE = 4.0


@dataclass(frozen=True)
class Curvature:
    """A negative Hessian that is dense for a few coordinates and diagonal among the rest."""

    dense: Array
    rest: Array
    coupling: Array
    diagonal: Array
    inverse: Array

    def solve(self, gradient: Array) -> Array:
        """Return the Newton step for each row."""
        step = np.zeros_like(gradient)
        alone = gradient[:, self.rest] / self.diagonal
        step[:, self.dense] = shared = (
            gradient[:, self.dense] - alone @ self.coupling.T
        ) @ self.inverse
        step[:, self.rest] = alone - (shared @ self.coupling) / self.diagonal
        return step


def estimate_curvature(
    gradient_at: Callable[[Array], Array],
    scale: Array,
    dense: Array,
    rest: Sequence[Array],
    rng: np.random.Generator,
) -> Curvature:
    """Difference ``gradient_at(shifts)``, the mean gradient of some data sets after each shift.

    Each ``dense`` coordinate gets its own shift. Each group in ``rest`` is shifted all at once with
    random signs, which is exact where its members do not interact, as with group effects.
    """
    step, n_probes = 1e-3 * scale, 2
    shifts = np.zeros((1 + len(dense) + n_probes * len(rest), len(scale)))
    shifts[1 + np.arange(len(dense)), dense] = step[dense]
    probes = shifts[1 + len(dense) :].reshape(len(rest), n_probes, len(scale))
    for probe, members in zip(probes, rest, strict=True):
        probe[:, members] = step[members] * rng.choice([-1, 1], (n_probes, len(members)))
    gradients = gradient_at(shifts)
    change = np.nan_to_num(gradients[0] - gradients[1:], posinf=0, neginf=0)
    others = np.concatenate([np.empty(0, int), *rest])
    columns = change[: len(dense)] / step[dense, None]
    along = np.abs((change[len(dense) :] * shifts[1 + len(dense) :]).sum(axis=0)) / n_probes
    floor = 0.01 / scale**2
    diagonal = np.maximum(along / step**2, floor)[others]
    coupling, block = columns[:, others], columns[:, dense]
    schur = (block + block.T) / 2 - (coupling / diagonal) @ coupling.T
    size = np.sqrt(np.maximum(np.abs(np.diag(block)), floor[dense]))
    values, vectors = np.linalg.eigh(schur / np.outer(size, size))
    vectors /= size[:, None]
    # No step should go far beyond the posterior in a direction that the data say nothing about.
    least = 0.01 * np.square(vectors / scale[dense, None]).sum(axis=0)
    inverse = (vectors / np.maximum(np.abs(values), np.maximum(least, _RIDGE))) @ vectors.T
    return Curvature(dense, others, coupling, diagonal, inverse)


@dataclass(frozen=True)
class Refit:
    """Where each data set ended, with its gradient there and at the start.

    ``failed`` marks the sets with no finite density at the start, or still far from their mode.
    """

    point: Array
    gradient: Array
    initial_gradient: Array
    failed: Array


def refit(
    log_density: LogDensity,
    start: Array,
    n_sets: int,
    curvature: Curvature,
    *,
    tolerance: float,
    max_steps: int,
) -> Refit:
    """Climb each set's log-density by L-BFGS until its Newton decrement is below ``tolerance``.

    A set's path depends on its own data alone, and none is ever dropped, so sets that were
    exchangeable stay so however badly a refit goes. ``point`` stays one row if nothing moves.
    """
    active = np.arange(n_sets)
    value, gradient = log_density(start, active)
    sound = np.isfinite(value) & np.isfinite(gradient).all(axis=1)
    initial = np.where(sound[:, None], gradient, 0.0)
    value, gradient, point = value.copy(), initial.copy(), start
    length = np.ones(n_sets)
    history: list[list[Array]] = []
    for _ in range(max_steps):
        direction = _direction(
            gradient[active], curvature, [[x[active] for x in h] for h in history]
        )
        going = np.vecdot(direction, gradient[active]) * length[active] > tolerance
        active, direction = active[going], direction[going]
        if not active.size:
            break
        if point is start:
            point = np.broadcast_to(start, gradient.shape).copy()
        step = direction * length[active, None]
        new_value, new_gradient = log_density(point[active] + step, active)
        with np.errstate(invalid="ignore", over="ignore"):
            promised = np.vecdot(step, gradient[active])
            better = new_value - value[active] > _SUFFICIENT * promised
            better &= np.isfinite(new_value + new_gradient.sum(axis=1))
            # Far from the mode the density can be nearly linear, and steps must be let grow.
            longest = np.where(np.vecdot(step, new_gradient) > 0.9 * promised, np.inf, 1)
        grown = np.minimum(longest, 3 * length[active])
        length[active] = np.where(better, grown, length[active] / 3)
        moved, step = active[better], step[better]
        history = [
            *history[1 - _MEMORY :],
            _pair(n_sets, moved, step, gradient[moved] - new_gradient[better]),
        ]
        point[moved] += step
        value[moved], gradient[moved] = new_value[better], new_gradient[better]
    left = np.vecdot(curvature.solve(gradient), gradient)
    return Refit(point, gradient, initial, ~sound | (left > max(_FAR_FROM_MODE, tolerance)))


def _pair(n_sets: int, rows: Array, step: Array, change: Array) -> list[Array]:
    """Record what a step showed of the curvature, with zero weight where it was not concave."""
    pair = [np.zeros((n_sets, step.shape[1])), np.zeros((n_sets, step.shape[1])), np.zeros(n_sets)]
    bend = np.vecdot(step, change)
    pair[0][rows], pair[1][rows], pair[2][rows] = (
        step,
        change,
        1 / np.where(bend > 1e-12, bend, np.inf),
    )
    return pair


def _direction(gradient: Array, curvature: Curvature, history: list[list[Array]]) -> Array:
    shares = []
    for step, change, weight in reversed(history):
        shares.append(weight * np.vecdot(step, gradient))
        gradient = gradient - shares[-1][:, None] * change
    direction = curvature.solve(gradient)
    for (step, change, weight), share in zip(history, reversed(shares), strict=True):
        direction += (share - weight * np.vecdot(change, direction))[:, None] * step
    return direction
