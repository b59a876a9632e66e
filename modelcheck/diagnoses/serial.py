"""Dependence between neighbours along an ordered dimension."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from modelcheck.diagnoses.base import (
    NEEDS_REPLICATES,
    BaseDiagnosis,
    Context,
    Feature,
    Probe,
    Skipped,
)
from modelcheck.diagnoses.linear import Contrast, Effect, LinearProbe, View, both_ways
from modelcheck.diagnoses.words import Words
from modelcheck.model.design.ordering import Ordering
from modelcheck.model.outcome import Support
from modelcheck.references.base import Sets
from modelcheck.results.finding import Profile
from modelcheck.runtime.arguments import Array

# Two years of months, or a day of hours.
_MOST_LAGS = 24


def _strongest_lag(profile: Profile) -> str:
    return f"strongest at lag {np.abs(profile.reach).argmax() + 1}"


class SerialDependence(BaseDiagnosis):
    name, weight = "serial dependence", 4.0
    words = Words(
        headline="Neighbours along {by} depend on each other",
        size="autocorrelation {effect:+.2g}",
        advice="Add an autoregressive, seasonal or smooth term along {by}.",
        small=0.1,
        where=_strongest_lag,
    )

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        if isinstance(ordering := _ordering(context), Skipped):
            yield ordering
            return
        lags, unit = _lags(ordering), 1 / np.count_nonzero(ordering.series >= 0)
        products, each = Feature("lags", partial(_of_scores, ordering, lags)), np.ones(len(lags))
        contrasts = (
            *both_ways(products, np.exp(1.0 - lags), up=0.75),
            Contrast(products, 0.7**lags, weight=0.4),
            Contrast(products, each, weight=0.3),
            Contrast(products, each, "max", 0.2),
        )
        view = View(products, unit * each, "lag", "autocorrelation, data minus model", 1.0 * lags)
        yield LinearProbe(contrasts, view, _peak(products, unit), self.words, ordering.name)


class ClusteredSpread(BaseDiagnosis):
    name = "clustered spread"
    words = Words(
        headline="Large errors cluster along {by}",
        size="autocorrelation {effect:+.2g}",
        advice="Let the scale change along {by}, as in stochastic volatility.",
        small=0.1,
        where=_strongest_lag,
    )

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        if context.support is Support.BINARY:
            yield Skipped("a binary variable has no spread besides its mean")
            return
        if isinstance(ordering := _ordering(context), Skipped):
            yield ordering
            return
        lags = _lags(ordering)[:4]
        # The variance of |z| under the standard normal is 1 - 2 / π.
        unit = 1 / (np.count_nonzero(ordering.series >= 0) * (1 - 2 / np.pi))
        products = Feature("lags of size", partial(_of_sizes, ordering, lags))
        quantity = "autocorrelation of |score|, data minus model"
        view = View(products, np.full(len(lags), unit), "lag", quantity, 1.0 * lags)
        contrast = Contrast(products, 0.7**lags, "up")
        yield LinearProbe((contrast,), view, _peak(products, unit), self.words, ordering.name)


def _ordering(context: Context) -> Ordering | Skipped:
    if context.reference.multiplied:
        return NEEDS_REPLICATES
    if not context.reference.tests_neighbours:
        return Skipped("the leave-one-out scores of a flexible fit depend on each other", "model=")
    return context.design.ordering or Skipped("no order in time was found", "order=")


def _lags(ordering: Ordering) -> Array:
    return np.arange(1, 1 + int(np.clip(ordering.series.shape[1] // 4, 1, _MOST_LAGS)))


def _of_scores(ordering: Ordering, lags: Array, sets: Sets) -> Array:
    return _products(ordering, sets.scores.mean, lags)


def _of_sizes(ordering: Ordering, lags: Array, sets: Sets) -> Array:
    # Roots of z², since products of squares are ruled by single pairs.
    size = np.sqrt(np.abs(sets.scores.square + 1))
    return _products(ordering, size - size.mean(axis=1, keepdims=True), lags)


def _products(ordering: Ordering, values: Array, lags: Array) -> Array:
    laid_out = values.take(ordering.series, axis=1)
    laid_out[:, ordering.series < 0] = 0
    sums = [np.vecdot(laid_out[..., lag:], laid_out[..., :-lag]).sum(axis=1) for lag in lags]
    return np.stack(sums, axis=1)


def _peak(products: Feature, unit: float) -> Effect:
    return lambda measured: unit * float(max(measured.observed(products), key=abs))
