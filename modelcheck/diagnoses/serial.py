"""Dependence between neighbours along an ordered dimension."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from modelcheck.diagnoses.base import Contrast, Diagnosis, View, both_ways
from modelcheck.model.design.ordering import Ordering
from modelcheck.references.base import Sets
from modelcheck.runtime.arguments import Array

_MOST_LAGS = 24


@dataclass(frozen=True)
class SerialProbe:
    """Lagged products of the scores and, with ``spread``, of their squares."""

    ordering: Ordering
    spread: bool

    @property
    def _lags(self) -> range:
        return range(1, 1 + int(np.clip(self.ordering.series.shape[1] // 4, 1, _MOST_LAGS)))

    def measure(self, sets: Sets) -> dict[str, Array]:
        features = {"lags": self._products(sets.scores.mean, self._lags)}
        if self.spread:
            # Roots of z², since products of squares are ruled by single pairs.
            size = np.sqrt(np.abs(sets.scores.square + 1))
            features["lags of size"] = self._products(
                size - size.mean(axis=1, keepdims=True), self._lags[:4]
            )
        return features

    def diagnoses(self, observed: Sets) -> list[Diagnosis]:
        n, lags = np.count_nonzero(self.ordering.series >= 0), np.array(self._lags, dtype=float)
        name, scale = self.ordering.name, np.full(len(lags), 1 / n)
        contrasts = (
            *both_ways(np.exp(1 - lags), 1.0, 0.75),
            Contrast(0.7**lags, 0.4),
            Contrast(np.ones(len(lags)), 0.3),
            Contrast(np.ones(len(lags)), 0.2, "max"),
        )
        view = View(scale, "lag", "autocorrelation, data minus model", lags)
        found = [Diagnosis("serial dependence", "lags", contrasts, view, _peak(1 / n), name)]
        if self.spread:
            # The variance of |z| under the standard normal.
            unit = 1 / (n * (1 - 2 / np.pi))
            view = View(
                np.full(len(lags[:4]), unit),
                "lag",
                "autocorrelation of |score|, data minus model",
                lags[:4],
            )
            contrast = Contrast(0.7 ** lags[:4], 0.5, "up")
            found.append(
                Diagnosis("clustered spread", "lags of size", (contrast,), view, _peak(unit), name)
            )
        return found

    def _products(self, values: Array, lags: range) -> Array:
        series = self.ordering.series
        laid_out = values.take(series, axis=1)
        laid_out[:, series < 0] = 0
        sums = [np.vecdot(laid_out[..., lag:], laid_out[..., :-lag]).sum(axis=1) for lag in lags]
        return np.stack(sums, axis=1)


def _peak(unit: float) -> Callable[[Array, Array], float]:
    return lambda observed, _: unit * observed[np.abs(observed).argmax()]
