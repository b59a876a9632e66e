"""Diagnoses of the normal scores' distribution, whatever the covariates."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import cast

import numpy as np
from scipy.special import ndtr

from modelcheck.diagnoses.base import (
    NEEDS_REPLICATES,
    NO_SPREAD,
    OF_THE_LIKELIHOOD,
    BaseDiagnosis,
    Context,
    Explanation,
    Feature,
    Measured,
    Probe,
    Skipped,
)
from modelcheck.diagnoses.detectable import Lead, as_law, as_scored
from modelcheck.diagnoses.linear import Contrast, LinearProbe, View, both_ways, by_sign, mean_effect
from modelcheck.diagnoses.repairs.writer import Writer
from modelcheck.diagnoses.words import Words, region
from modelcheck.model.outcome import Support
from modelcheck.references.base import Sets
from modelcheck.results.finding import Profile
from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments import marginal
from modelcheck.stats.amendments.working import Gain, Working
from modelcheck.stats.kernels.products import KSD, response_root
from modelcheck.stats.kernels.radial import KERNELS
from modelcheck.stats.ranking.sensitivity import MARGIN
from modelcheck.stats.score_functions import shape_roots, skew_function, tail_function
from modelcheck.stats.scores.grid_terms import STEIN_LOCATION, STEIN_SPREAD, SteinScores
from modelcheck.stats.scores.normal import GRID, STEP, standardised

HISTOGRAM = Feature("histogram", lambda sets: sets.scores.histogram)
# So that a wrong location or scale does not pass for a wrong shape.
_STANDARDISED = Feature("standardised", lambda sets: standardised(sets.scores.histogram))
# Narrow enough to show two modes, and wide enough to hide the noise of 100 rows.
_VIEW_BANDWIDTH = 0.35
# Sizes are measured on scores within this limit, so that one outlier is not a large kurtosis.
_CAPPED = np.clip(GRID, -4, 4)
_SKEWNESS, _KURTOSIS = _CAPPED**3 - 3 * _CAPPED, _CAPPED**4 - 6 * _CAPPED**2 + 3
# A parameter that nearly fits one of these leaves up to about a quarter of its variance. What it
# leaves is another moment's, and would be misnamed.
_NEARLY_FITTED, _LOOSELY_FITTED = 0.2, 0.3
_FAR = np.arange(2, 5.1, 0.5)
_BEYOND = np.clip((np.abs(GRID)[:, None] - _FAR) / STEP + 0.5, 0, 1)


def _far_out(profile: Profile) -> str:
    """Place heavy tails in the tails, although they also crowd the centre."""
    i = int(profile.reach.argmax())
    if (count := round(profile.values[i])) < 1:
        return ""
    return f"{count:,} more than expected {'lie' if count > 1 else 'lies'} beyond {_FAR[i]:g} sd"


class Location(BaseDiagnosis):
    name = "location"
    words = Words(
        headline="The data lie above the model",
        headline_if_less="The data lie below the model",
        size="by {size:.2g} sd",
        advice="Add an intercept, or check any fixed offset.",
        small=0.1,
    )

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        if context.chances:
            yield Skipped("the counts of the categories are examined instead")
            return
        function = STEIN_LOCATION if context.reference.multiplied else GRID
        yield LinearProbe(
            both_ways(HISTOGRAM, function),
            _view(context, HISTOGRAM),
            lambda measured: float(_excess(measured, HISTOGRAM) @ GRID),
            self.words,
            explanation=_explained(
                context, marginal.location, lambda write: write.intercept(), frozenset()
            ),
            absorbed_below=_LOOSELY_FITTED,
            detectable=as_scored(HISTOGRAM, GRID),
        )


class Dispersion(BaseDiagnosis):
    name, weight = "dispersion", 2.0
    words = Words(
        headline="The data vary more than the model allows",
        headline_if_less="The data vary less than the model expects",
        size="spread {effect:+.0%}",
        advice="Free the scale; for counts, try a negative binomial or a beta-binomial.",
        advice_if_less="Free the scale, or use a likelihood that allows underdispersion.",
        small=0.1,
    )

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        if not context.has_spread:
            yield NO_SPREAD
            return
        multiplied = context.reference.multiplied
        contrasts: tuple[Contrast, ...] = both_ways(
            HISTOGRAM, STEIN_SPREAD if multiplied else GRID**2 - 1, up=0.6
        )
        if context.support is Support.COUNTS and not multiplied:
            weighted = Feature("squares by mean", _squares_by_mean)
            contrasts += (Contrast(weighted, np.ones(1), "up", 1.5),)
        yield LinearProbe(
            contrasts,
            _view(context, HISTOGRAM),
            lambda m: float(np.sqrt(np.maximum(0, 1 + _excess(m, HISTOGRAM) @ (GRID**2 - 1)))) - 1,
            self.words,
            explanation=lambda measured: _explained(
                context,
                marginal.dispersion,
                by_sign(measured, HISTOGRAM, contrasts[0].matrix, "wider", None),
                frozenset(),
            ),
            absorbed_below=_LOOSELY_FITTED if multiplied else _NEARLY_FITTED,
            detectable=partial(_wider, context.n),
        )


class Skew(BaseDiagnosis):
    name, weight = "skew", 1.2
    words = Words(
        headline="The data are more right-skewed than the model",
        headline_if_less="The data are more left-skewed than the model",
        size="skewness {effect:+.2g}",
        advice="Try a skewed likelihood, or a transform of the response.",
        small=0.2,
    )

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        yield _lacks_moments(context) or LinearProbe(
            both_ways(_STANDARDISED, skew_function()),
            _view(context, _STANDARDISED),
            mean_effect(_STANDARDISED, _SKEWNESS / context.n),
            self.words,
            explanation=lambda measured: _explained(
                context,
                marginal.skew,
                by_sign(measured, _STANDARDISED, skew_function(), "right skew", "left skew"),
            ),
            absorbed_below=_NEARLY_FITTED,
            detectable=as_law("skew", skew_function(), lambda excess: excess @ GRID**3),
        )


class Tails(BaseDiagnosis):
    name, weight = "tails", 1.2
    words = Words(
        headline="The data have heavier tails than the model",
        size="excess kurtosis {effect:+.2g}",
        advice="Try a likelihood with heavier tails, such as Student's t.",
        small=0.3,
        where=_far_out,
    )

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        yield _lacks_moments(context) or LinearProbe(
            (Contrast(_STANDARDISED, tail_function(), "up"),),
            View(
                _STANDARDISED,
                _BEYOND,
                "sd from the centre",
                "observations beyond, data minus model",
                _FAR,
            ),
            mean_effect(_STANDARDISED, _KURTOSIS / context.n),
            self.words,
            explanation=_explained(
                context, marginal.tails, lambda write: write.likelihood("tails")
            ),
            absorbed_below=_LOOSELY_FITTED,
            detectable=as_law("tails", tail_function(), lambda excess: excess @ _KURTOSIS),
        )


class Shape(BaseDiagnosis):
    name, weight = "shape", 1.2
    words = Words(
        headline="The data's distribution has another shape than the model's",
        size="{size:.1%} of the mass misplaced",
        advice="Look for subgroups, rounding or bounds; try a mixture or another likelihood.",
        small=0.02,
        where=region("denser than", "sparser than"),
    )

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        if not context.has_spread:
            yield NO_SPREAD
            return
        feature = HISTOGRAM if context.reference.multiplied else _STANDARDISED
        if context.reference.multiplied:
            contrasts = [Contrast(feature, response_root(KSD, h)) for h in KSD.alone]
        else:
            # Light tails are the commonest other shape, and get as much as all the kernels.
            light = Contrast(feature, tail_function(), "down", len(shape_roots()))
            contrasts = [light, *(Contrast(feature, root) for root in shape_roots())]
        yield LinearProbe(
            tuple(contrasts),
            _view(context, feature),
            lambda measured: float(_largest_gap(_excess(measured, feature))),
            self.words,
            explanation=_explained(
                context,
                marginal.shape,
                lambda write: write.likelihood("modes"),
                OF_THE_LIKELIHOOD | {"rounding"},
            ),
            detectable=as_law("modes", -tail_function(), _largest_gap),
        )


def _explained(
    context: Context,
    amendment: Callable[[bool, Working], Gain],
    repair: Callable[[Writer], str],
    follows: frozenset[str] = OF_THE_LIKELIHOOD,
) -> Explanation:
    if context.has_spread and not context.reference.multiplied:
        return Explanation(of_distribution=amendment, follows=follows, repair=repair)
    return Explanation(follows=OF_THE_LIKELIHOOD, repair=repair)


def _largest_gap(excess: Array) -> Array:
    return np.abs(excess.cumsum(axis=-1)).max(axis=-1)


def _wider(n: int, measured: Measured, lead: Lead) -> float:
    """A wider spread scales the sum of squares, its noise included."""
    noise = lead.null.std() / n
    needed = max(1 + (lead.shift - MARGIN) * noise, 0)
    return float(np.sqrt(needed / max(1 - MARGIN * noise, 1e-9))) - 1


def _lacks_moments(context: Context) -> Skipped | None:
    if not context.has_spread:
        return NO_SPREAD
    return NEEDS_REPLICATES if context.reference.multiplied else None


def _squares_by_mean(sets: Sets) -> Array:
    """Weigh each count by its mean, as the score test for overdispersion does."""
    mean = sets.fitted if sets.judge.fitted_name == "fitted mean" else np.ones(sets.y[:1].shape)
    return (np.vecdot(sets.scores.square, mean) / np.maximum(mean.mean(axis=1), 1e-300))[:, None]


def _excess(measured: Measured, feature: Feature) -> Array:
    """Return the data's share of the scores at each point of the grid, less the model's."""
    run = measured.run
    n = run.request.subject.outcome.size
    if not run.reference.multiplied:
        return measured.observed(feature) / n
    scores = [cast(SteinScores, sample.observed.scores).tabulated for sample in run.samples]
    expected = np.diff(ndtr(GRID[:-1] + STEP / 2), prepend=0, append=1)
    return np.mean([x.histogram[0] for x in scores], axis=0) / n - expected


def _view(context: Context, feature: Feature) -> View:
    if context.reference.multiplied:
        root = response_root(KSD, KSD.alone[1])
        bumps = root @ np.gradient(root, GRID, axis=0)[::2].T / context.n
        return View(
            feature, bumps, "standardised value", "Stein witness, data minus model", GRID[::2]
        )
    return View(
        feature, _smoother() / context.n, "normal score", "density, data minus model", GRID[::2]
    )


@cache
def _smoother() -> Array:
    bumps = KERNELS["gaussian"](GRID[:, None], GRID[::2, None], _VIEW_BANDWIDTH)
    return bumps / (_VIEW_BANDWIDTH * np.sqrt(2 * np.pi))
