"""Dependence between neighbours in time or in space."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from modelcheck.diagnoses.base import (
    NEEDS_REPLICATES,
    NO_SPREAD,
    BaseDiagnosis,
    Context,
    Explanation,
    Feature,
    Measured,
    Probe,
    Skipped,
)
from modelcheck.diagnoses.detectable import Lead, as_correlation
from modelcheck.diagnoses.linear import Contrast, LinearProbe, View, both_ways, mean_effect
from modelcheck.diagnoses.residuals import Residuals, residuals_of
from modelcheck.diagnoses.words import Words, literal
from modelcheck.model.design.covariate import Standing
from modelcheck.model.design.places import Places
from modelcheck.model.design.times import Timeline
from modelcheck.references.base import Sets
from modelcheck.results.finding import Profile
from modelcheck.results.omission import Omission
from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments import structure
from modelcheck.stats.amendments.working import Gain, Working
from modelcheck.stats.neighbours import Lagged, Nearby
from modelcheck.stats.ranking.sensitivity import first_reaching

# Volatility shows within a few steps.
_LAGS_OF_SIZE = 4


def _strongest_lag(profile: Profile) -> str:
    return f"strongest at lag {np.asarray(profile.positions)[np.abs(profile.reach).argmax()]:.3g}"


class SerialDependence(BaseDiagnosis):
    name = "serial dependence"
    words = Words(
        headline="Neighbours along {by} depend on each other",
        size="autocorrelation {effect:+.2g}",
        advice="Add an autoregressive, seasonal or smooth term along {by}.",
        small=0.1,
        where=_strongest_lag,
    )

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        if isinstance(found := context.once("lags", _lagged), Skipped):
            yield found
            return
        timeline, lagged = found
        lags, unit = lagged.lags, 1 / np.sqrt(lagged.pairs)
        products = Feature("lags", partial(_products, residuals_of(context), lagged))
        contrasts: tuple[Contrast, ...] = both_ways(
            products, np.exp(1.0 - np.maximum(lags, 1)), up=0.85
        )
        if lags.max() > 5:
            # Longer series may have a second lag, a slow drift or a season instead.
            contrasts += (
                Contrast(products, 0.7**lags, weight=0.4),
                Contrast(products, unit, weight=0.3),
                Contrast(products, unit, "max", 0.2),
            )
        elif lags.max() > 1:
            contrasts += (Contrast(products, 0.7**lags, weight=0.1),)
        view = View(
            products,
            1 / lagged.pairs,
            "lag",
            "autocorrelation, data minus model",
            lags * lagged.step,
        )
        words = self.words
        if timeline.within:
            words = replace(words, headline=words.headline + literal(f" within {timeline.within}"))
        yield LinearProbe(
            contrasts,
            view,
            partial(_peak, view, unit),
            words,
            timeline.name,
            guess=_guess(timeline),
            explanation=partial(_autoregression, lagged, view, unit),
            detectable=partial(_least_autoregression, products, lags),
        )


class ClusteredSpread(BaseDiagnosis):
    name, weight = "clustered spread", 0.15
    words = Words(
        headline="Large errors cluster along {by}",
        size="autocorrelation {effect:+.2g}",
        advice="Let the scale change along {by}, as in stochastic volatility.",
        small=0.1,
        where=_strongest_lag,
    )

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        if isinstance(
            found := context.once("lags", _lagged) if context.has_spread else NO_SPREAD, Skipped
        ):
            yield found
            return
        timeline, lagged = found
        lags, pairs = lagged.lags[:_LAGS_OF_SIZE], lagged.pairs[:_LAGS_OF_SIZE]
        products = Feature("lags of size", partial(_products_of_sizes, lagged))
        # The variance of |z| under the standard normal is 1 - 2 / π.
        quantity = "autocorrelation of |score|, data minus model"
        view = View(products, 1 / (pairs * (1 - 2 / np.pi)), "lag", quantity, lags * lagged.step)
        effect = partial(_peak, view, 1 / np.sqrt(pairs))
        yield LinearProbe(
            (Contrast(products, 0.7**lags, "up"),),
            view,
            effect,
            self.words,
            timeline.name,
            guess=_guess(timeline),
            explanation=Explanation(amendment=partial(_volatility, lagged)),
            detectable=as_correlation(products, view.matrix * (lags == lags.min())),
        )


class SpatialDependence(BaseDiagnosis):
    name = "spatial dependence"
    words = Words(
        headline="Neighbours in {by} depend on each other",
        size="correlation {effect:+.2g} between the nearest",
        advice="Add a spatial field over {by}, such as an HSGP, or a CAR for areas.",
        small=0.1,
        where=lambda profile: _range_of(profile),
    )

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        places = _no_neighbours(context) or context.design.places
        if not isinstance(places, Places):
            yield Skipped(places.why, places.remedy)
            return
        residuals, nearby = (
            residuals_of(context),
            Nearby(places.sites, places.points, places.distances),
        )
        products, apart = Feature("nearby", partial(_products, residuals, nearby)), nearby.distances
        # The score for a field whose correlation falls off exponentially, at three ranges.
        nearest = apart[apart > 0].min(initial=apart.max()) or 1.0
        ranges = np.geomspace(nearest, max(4 * nearest, apart.max() / 3), 3)
        contrasts = [
            Contrast(products, np.exp(-apart / x), "up", weight)
            for x, weight in zip(ranges, (1, 0.7, 0.5), strict=True)
        ]
        view = View(
            products, -1 / nearby.pairs, "distance", "semivariance, data minus model", apart
        )
        nearest_pairs = (np.arange(len(apart)) < 2) / nearby.pairs[:2].sum()
        yield LinearProbe(
            tuple(contrasts),
            view,
            mean_effect(products, nearest_pairs),
            self.words,
            places.name,
            guess=_guess(places),
            explanation=Explanation(
                amendment=partial(structure.on_other_scores, nearby.before),
                repair=lambda write: write.field(),
            ),
            detectable=as_correlation(products, nearest_pairs),
        )


def _no_neighbours(context: Context) -> Skipped | None:
    if context.reference.multiplied:
        return NEEDS_REPLICATES
    if not context.reference.tests_neighbours:
        return Skipped("the leave-one-out scores of a flexible fit depend on each other", "model=")
    return None


def _lagged(context: Context) -> tuple[Timeline, Lagged] | Skipped:
    timeline = _no_neighbours(context) or context.design.timeline
    if isinstance(timeline, Skipped | Omission):
        return Skipped(timeline.why, timeline.remedy)
    lagged = Lagged(timeline.times, timeline.series)
    return (timeline, lagged) if lagged.lags.size else Skipped("no series has two observations")


def _guess(structure: Timeline | Places) -> str:
    return structure.name if structure.standing is Standing.GUESSED else ""


def _products(residuals: Residuals, pairs: Lagged | Nearby, sets: Sets) -> Array:
    return residuals.summed(pairs(residuals.flat(sets)))


def _products_of_sizes(lagged: Lagged, sets: Sets) -> Array:
    # Roots of z², since products of squares are ruled by single pairs.
    size = np.sqrt(np.abs(sets.scores.square + 1))
    return lagged(size - size.mean(axis=1, keepdims=True), _LAGS_OF_SIZE)


def _peak(view: View, unit: Array, measured: Measured) -> float:
    sums = measured.observed(view.feature)
    return float((sums * view.matrix)[np.abs(sums * unit).argmax()])


def _autoregression(lagged: Lagged, view: View, unit: Array, measured: Measured) -> Explanation:
    strongest = max(1, lagged.lags[np.abs(measured.observed(view.feature) * unit).argmax()])
    lags, rho = list(dict.fromkeys([strongest, 1, 2])), _peak(view, unit, measured)
    return Explanation(
        amendment=partial(structure.autoregression, lagged.earlier, lags, rho),
        repair=lambda write: write.series(),
    )


def _least_autoregression(products: Feature, lags: Array, measured: Measured, lead: Lead) -> float:
    """A correlation at one lag moves the statistic by its covariance with that lag's products."""
    null, rhos = measured.adjusted(products)[:, 1:].reshape(len(lead.null), -1), np.linspace(0, 1)
    moves = (lead.null - lead.null.mean()) @ null / (len(null) * lead.null.std())
    return first_reaching(rhos, rhos[:, None] ** np.maximum(lags, 1) @ moves, lead.shift)


def _volatility(lagged: Lagged, working: Working) -> Gain:
    size = np.abs(working.z[0]) - np.abs(working.z[0]).mean()
    pasts = [lagged.earlier(size, lag) for lag in range(1, 1 + 2 * _LAGS_OF_SIZE)]
    return structure.fixed_scale(np.array([pasts[0], np.mean(pasts[1:], axis=0)]), working)


def _range_of(profile: Profile) -> str:
    within = np.flatnonzero(profile.values > 0.2 * profile.values[:2].mean())
    if not within.size or profile.values[:2].mean() >= 0:
        return ""
    return f"it fades by a distance of {np.asarray(profile.positions)[within[0]]:.3g}"
