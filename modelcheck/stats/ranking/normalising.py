"""A monotone scale on which a statistic is roughly standard normal."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from modelcheck.runtime.arguments import Array

_KNOTS = np.linspace(-2, 2, 9)
_FARTHEST = 1e9


@dataclass(frozen=True)
class Normalising:
    """Piecewise linear through quantiles and logarithmic beyond, so no tail rules a regression."""

    values: Array
    scores: Array

    @classmethod
    def of(cls, sample: Array) -> "Normalising":
        finite = sample[np.isfinite(sample)]
        quantiles = np.quantile(finite, ndtr(_KNOTS)) if finite.size else 0 * _KNOTS
        values, knot = np.unique(quantiles, return_inverse=True)
        if len(values) == 1:
            return cls(values + max(abs(values[0]), 1) * np.array([-1, 1]), np.array([-1.0, 1.0]))
        return cls(values, np.bincount(knot, _KNOTS) / np.bincount(knot))

    def apply(self, x: Array) -> Array:
        beyond = x - np.clip(x, self.values[0], self.values[-1])
        steps = np.clip(beyond / self._width(beyond), -_FARTHEST, _FARTHEST)
        return np.interp(x, self.values, self.scores) + np.arcsinh(steps)

    def invert(self, z: Array) -> Array:
        beyond = z - np.clip(z, self.scores[0], self.scores[-1])
        return np.interp(z, self.scores, self.values) + np.sinh(beyond) * self._width(beyond)

    def _width(self, side: Array) -> Array:
        widths = np.diff(self.values) / np.diff(self.scores)
        return np.where(side < 0, widths[0], widths[-1])
