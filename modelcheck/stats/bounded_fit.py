"""Maximise a log-density within bounds, whatever the units of its coordinates."""

from collections.abc import Callable

import numpy as np
import scipy  # It loads scipy.optimize on first use, and most checks never need that.

from modelcheck.runtime.arguments import Array

# The callers compare gains with thresholds of three and more.
_ENOUGH = 0.05
_MOST_ROUNDS, _STEPS_A_ROUND, _MOST_RESCALINGS = 15, 40, 8


def natural_steps(
    value: Callable[[Array], Array], point: Array, steps: Array, longest: Array, blocks: Array
) -> Array:
    """Rescale ``steps`` until each bends the log-density by about one.

    Coordinates with the same number in ``blocks`` are rescaled together.
    """
    members = blocks == np.arange(blocks.max() + 1)[:, None]
    # Alternate signs keep a block of effects from acting as one intercept.
    signs = members * (-1.0) ** np.arange(len(point))
    here = value(point[None])[0]
    for _ in range(_MOST_RESCALINGS):
        with np.errstate(all="ignore"):
            ends = value(point + signs * steps) + value(point - signs * steps)
            bend = np.nan_to_num(np.abs(ends - 2 * here) / members.sum(axis=1), nan=np.inf)
            factors = np.clip(bend**-0.5, 1 / 30, 30)[blocks]
        steps, before = np.minimum(steps * factors, longest), steps
        if np.abs(np.log(steps / before)).max() < 1:
            break
    return steps


def maximise(
    density: Callable[[Array], tuple[Array, Array]],
    steps_at: Callable[[Array], Array],
    start: Array,
    lower: Array,
    upper: Array,
) -> tuple[Array, float]:
    """Return the best point and its value. The scales change on the way, so it starts often."""
    point = np.clip(start, lower, upper)
    best = float(density(point[None])[0][0])
    if not np.isfinite(best):
        return point, -np.inf

    def loss(move: Array, origin: Array, steps: Array, level: float) -> tuple[float, Array]:
        [value], [gradient] = density((origin + move * steps)[None])
        if not np.isfinite(value) or not np.isfinite(gradient).all():
            # The line search cannot step back from an infinity.
            return 1 + abs(level), np.zeros_like(move)
        return level - value, -gradient * steps

    for _ in range(_MOST_ROUNDS):
        steps = steps_at(point)
        with np.errstate(all="ignore"):
            found = scipy.optimize.minimize(
                loss,
                np.zeros_like(point),
                (point, steps, best),
                method="L-BFGS-B",
                jac=True,
                bounds=scipy.optimize.Bounds((lower - point) / steps, (upper - point) / steps),
                options={"maxiter": _STEPS_A_ROUND, "gtol": 1e-2, "ftol": 1e-6},
            )
        if found.fun < 0:
            point, best = np.clip(point + found.x * steps, lower, upper), best - found.fun
        if not found.fun < -_ENOUGH:
            break
    return point, best
