"""Many small integrals at once, each by a rule that is fitted to its own peak."""

from collections.abc import Callable
from functools import cache
from itertools import combinations

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from modelcheck.runtime.arguments import Array

_MOST_STEPS, _LONGEST_STEP, _MOST_WIDENING = 12, 10.0, 4.0
# Stands for the fall to a point where the integrand is zero or undefined.
_CLIFF = 200.0
_N_POINTS = 128


def log_integrals(f: Callable[[Array], Array], start: Array, scale: Array) -> tuple[Array, Array]:
    """Return ``log ∫ exp f`` over the last axis, and how far half the points are from agreeing.

    ``f`` maps points (..., q) to values (...). Each peak is sought from ``start``, with ``scale``
    as a first guess of its width.
    """
    q = start.shape[-1]
    if not q:
        return f(start), np.zeros(start.shape[:-1])
    centre, root = _peaks(f, start, np.broadcast_to(scale, start.shape)[..., None] * np.eye(q))
    halves = np.full((2, *start.shape[:-1]), -np.inf)
    for point, log_weight, half in zip(*_rule(q), strict=True):
        value = np.nan_to_num(f(centre + root @ point), nan=-np.inf, neginf=-np.inf)
        halves[half] = np.logaddexp(halves[half], value + log_weight)
    volume = np.log(np.abs(root[..., 0, 0])) if q == 1 else np.linalg.slogdet(root)[1]
    total = logsumexp(halves, axis=0)
    with np.errstate(invalid="ignore"):
        return total + volume, np.abs(np.nan_to_num(2 * np.exp(halves[0] - total) - 1))


@cache
def _rule(q: int) -> tuple[Array, Array, Array]:
    """Return points and log weights for a peak of unit width, and the half that each is in."""
    if q == 1:
        # Even steps in arcsinh reach far into heavy tails, and are still fine at the peak.
        t = 0.2 * np.arange(-20, 21)
        return np.sinh(t)[:, None], np.log(0.2 * np.cosh(t)), np.arange(len(t)) % 2
    # Importance sampling from the normal, which is exact for a normal peak.
    points = stats.norm.ppf(stats.qmc.Sobol(q, rng=0).random(_N_POINTS // 2))
    points = np.concatenate([points, -points])
    log_weights = -stats.norm.logpdf(points).sum(axis=1) - np.log(_N_POINTS)
    return points, log_weights, 4 * np.arange(_N_POINTS) // _N_POINTS % 2


def _peaks(f: Callable[[Array], Array], centre: Array, root: Array) -> tuple[Array, Array]:
    """Take Newton steps on differences as wide as the peak, which a kink does not mislead."""
    height = np.nan_to_num(f(centre), nan=-np.inf, neginf=-np.inf)
    for _ in range(_MOST_STEPS):
        slope, curvature = _differences(f, centre, root, height)
        one = centre.shape[-1] == 1
        values, axes = (
            (curvature[..., 0], np.ones_like(curvature)) if one else np.linalg.eigh(curvature)
        )
        widths = np.maximum(values, _MOST_WIDENING**-2) ** -0.5
        step = np.einsum("...i,...ij->...j", slope, axes) * widths**2
        step = np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
        root = root @ axes
        moved = centre + np.einsum("...ij,...j->...i", root, step)
        reached = f(moved)
        fair = reached > height - 1
        centre, height = np.where(fair[..., None], moved, centre), np.where(fair, reached, height)
        root = root * np.where(fair[..., None], widths, np.minimum(widths, 0.5))[..., None, :]
        if np.mean((np.abs(step) < 0.3) & (np.abs(np.log(widths)) < 0.2)) > 0.999:
            break
    return centre, root


def _differences(
    f: Callable[[Array], Array], centre: Array, root: Array, height: Array
) -> tuple[Array, Array]:
    """Return the slope and minus the curvature, in units of the columns of ``root``."""

    def rise(direction: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(f(centre + root @ direction) - height, nan=-_CLIFF, neginf=-_CLIFF)

    unit = np.eye(centre.shape[-1])
    up, down = (np.stack([rise(sign * x) for x in unit], axis=-1) for sign in (1, -1))
    up, down = (np.clip(x, -1e12, 1e12) for x in (up, down))
    curvature = -(up + down)[..., None] * unit
    for i, j in combinations(range(len(unit)), 2):
        both = np.clip(rise(unit[i] + unit[j]) + rise(-unit[i] - unit[j]), -1e12, 1e12)
        cross = -(both + curvature[..., i, i] + curvature[..., j, j]) / 2
        curvature[..., i, j] = curvature[..., j, i] = cross
    return (up - down) / 2, curvature
