"""Put each observation on a standard scale, and apply its own Stein operator there.

The Stein identity holds for any test function that does not depend on the observation itself, so
the choice of scale bears on power alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from modelcheck.runtime.arguments import Array
from modelcheck.stats.scores.grid_terms import Terms, difference_terms, langevin_terms
from modelcheck.stats.stein.operators import step_weights, taper_scores

# Maps points (m, n) to the log-density of each of the n observations there.
type Density = Callable[[Array], Array]

_NEAREST = 0.02
_LARGEST_DRIFT = 1e4
# The square of the mean of sqrt|z| for a standard normal z.
_ROOT_MEAN = 0.676


@dataclass(frozen=True)
class SteinFrame:
    """``z = (w(y) - w(reference) - centre) / scale``, with one value of each field per observation.

    w is ``y / unit``, plus the log of the distance from each finite bound, which spreads out values
    that pile up there.
    """

    unit: Array
    centre: Array
    scale: Array
    bounds: Array | None = None

    @classmethod
    def of(
        cls, draws: Array, reference: Array, bounds: Array | None, *, integer: bool, random: bool
    ) -> "SteinFrame":
        """Fit to ``draws`` (m, n): ``random`` ones, or evenly spaced quantiles."""
        bounds = bounds if bounds is not None and np.isfinite(bounds).any() else None
        centre, unit = _centre_and_scale(draws - reference, random, 0.5 if integer else 0.0)
        frame = cls(unit, centre / unit, np.ones_like(unit), bounds)
        if bounds is None:
            return frame
        centre, scale = _centre_and_scale(frame._line(draws) - frame._line(reference), random, 0.1)
        return replace(frame, centre=centre, scale=scale)

    def place(self, y: Array, reference: Array) -> Array:
        """Return z."""
        return np.nan_to_num((self._line(y) - self._line(reference) - self.centre) / self.scale)

    def spread(self, z: Array) -> Array | float:
        """Return each set's own spread of z, robustly. With bounds, z keeps its scale."""
        if self.bounds is not None:
            return 1.0
        return np.maximum(np.sqrt(np.abs(z)).mean(axis=1, keepdims=True) ** 2 / _ROOT_MEAN, 1e-3)

    def continuous(self, y: Array, z: Array, slope: Array, factor: Array | float = 1.0) -> Terms:
        """Apply the Langevin operator to functions of ``z / factor``."""
        slope = np.where(np.isfinite(slope), slope, 0.0)
        drift = slope * self.unit
        taper: Array | float = 1.0
        if self.bounds is not None:
            lower, upper = self.bounds
            drift, taper = taper_scores(np.clip(y, lower, upper), slope, lower, upper, self.unit)
            taper = taper * (1 + sum(1 / gap for gap in self._gaps(y)))
            # The identity holds on the open support, which leaves out a point mass at its end.
            drift = np.where((y == lower) | (y == upper), 0.0, drift)
        drift = np.clip(drift * (self.scale * factor), -_LARGEST_DRIFT, _LARGEST_DRIFT)
        return langevin_terms(z / factor, drift, taper)

    def integer(self, y: Array, z: Array, density: Density) -> Terms:
        """Apply the difference operator."""
        here = density(y)
        with np.errstate(invalid="ignore"):
            up, down = (step_weights(np.nan_to_num(density(y + s) - here)) for s in (1, -1))
        return difference_terms(z, 1 / self.unit, up, down)

    def _gaps(self, y: Array) -> list[Array]:
        assert self.bounds is not None
        gaps = (y - self.bounds[0], self.bounds[1] - y)
        return [np.clip(gap / self.unit, 0, 1e100) + _NEAREST for gap in gaps]

    def _line(self, y: Array) -> Array:
        if self.bounds is None:
            return y / self.unit
        below, above = self._gaps(y)
        return y / self.unit + np.log(below / above)


def support_of(density: Density, inside: Array, reach: Array | float) -> Array:
    """Bisect for the last points (2, n) within ``reach`` at which the density is positive."""
    sign = np.array([[-1.0], [1.0]])
    inside, outside = np.stack([inside, inside]).astype(float), inside + sign * reach
    ends = np.isneginf(density(outside))
    if not ends.any():
        return np.broadcast_to(sign * np.inf, ends.shape).copy()
    # Zero comes first, as the commonest bound, and one that halving would never reach.
    for point in (0.0, -np.finfo(float).tiny, np.finfo(float).tiny):
        between = (np.minimum(inside, outside) <= point) & (point <= np.maximum(inside, outside))
        middle = np.where(between, point, inside)
        positive = ~np.isneginf(density(middle))
        inside, outside = np.where(positive, middle, inside), np.where(positive, outside, middle)
    for _ in range(120):
        middle = (inside + outside) / 2
        if not (ends & (middle != inside) & (middle != outside) & (np.abs(middle) > 1e-300)).any():
            break
        positive = ~np.isneginf(density(middle))
        inside, outside = np.where(positive, middle, inside), np.where(positive, outside, middle)
    return np.where(ends, np.where(np.abs(inside) < 1e-300, 0.0, inside), sign * np.inf)


def _centre_and_scale(draws: Array, random: bool, least: float) -> tuple[Array, Array]:
    def estimate(part: Array) -> tuple[Array, Array]:
        cut = len(part) // 16
        ordered = np.sort(part, axis=0)
        tamed = np.clip(ordered, ordered[cut], ordered[-1 - cut])
        scale = np.maximum(tamed.std(axis=0) / 0.9, least)
        # A value that hardly ever leaves a point mass borrows the others' scale.
        usable = scale > 1e-14 * np.abs(ordered[-1 - cut])
        scale = np.where(usable, scale, np.median(scale[usable]) if usable.any() else 1.0)
        return tamed.mean(axis=0), np.log(scale)

    draws = np.clip(draws, -1e150, 1e150)
    if not random:
        centre, log_scale = estimate(draws)
    else:
        centre, log_scale = map(_shrunk, estimate(draws[::2]), estimate(draws[1::2]))
    return centre, np.exp(log_scale)


def _shrunk(first: Array, second: Array) -> Array:
    """Average two independent estimates, and pool them as far as they differ by noise alone."""
    both, noise = (first + second) / 2, np.mean(np.square(first - second)) / 4
    share = max(0.0, 1 - 1.3 * noise / both.var()) if both.var() > 0 else 0.0
    return both.mean() + share * (both - both.mean())
