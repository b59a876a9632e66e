"""Diagnoses of the scores' mean and spread along a covariate."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from modelcheck.diagnoses.base import (
    NO_SPREAD,
    BaseDiagnosis,
    Context,
    Description,
    Explanation,
    Feature,
    Measured,
    Probe,
    Skipped,
)
from modelcheck.diagnoses.linear import Contrast, LinearProbe, View, project
from modelcheck.diagnoses.residuals import Residuals, mean_residuals_of, residuals_of
from modelcheck.diagnoses.terms import guess_among, terms_of
from modelcheck.diagnoses.words import Words, literal, region
from modelcheck.model.design.covariate import Covariate, Standing
from modelcheck.model.design.groupings import MOST_FACTOR_LEVELS
from modelcheck.model.outcome import Support
from modelcheck.references.base import Sets
from modelcheck.results.finding import Profile
from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments import structure
from modelcheck.stats.amendments.working import Gain, Working
from modelcheck.stats.binning import N_BINS, Bins, BinSums, bin_codes, bin_shares
from modelcheck.stats.curves import polynomials, smoother
from modelcheck.stats.scores.normal import sums_by_bin

# Each set's fitted values are sorted anew, so they get fewer bins than a covariate.
_FITTED_BINS = 16
# Sums for more groups than this, for every replicate, would fill the memory.
_MOST_GROUPS = 5000
# Most departures are simple curves, so each degree counts this much less than the last.
_DECAY = 0.3
# Group effects that are refitted leave less than this share of the variance of the group means.
_GROUPS_FITTED = 0.6
# A coefficient for each level fits its mean only nearly, if the likelihood is not normal. What is
# left is a matter of shape, and would be misnamed.
_LEVELS_FITTED = 0.2
# A shift in some rows is small only if it is less than this many times a small typical shift.
_LOCAL = 2.5

# Gives each set's residuals, (sets, channels, n).
type Residual = Callable[[Sets], Array]


@dataclass(frozen=True)
class _Axis:
    """Something to sum along: its bins' sizes, and their positions or labels or both."""

    name: str
    counts: Array
    positions: Array | None
    labels: tuple[str, ...] = ()
    role: str = "fitted"
    codes: Array | None = None


class _Trend(BaseDiagnosis):
    """Sums of one residual in the bins of each covariate, and of each set's own fitted values.

    The posterior's fitted values would not do: they are computed from the observed response, and
    so set it apart from the replicates.
    """

    words: Words
    quantity: str
    # The change of the quantity for a unit change of the residual.
    unit: float
    # The weight of a free curve beside that of a simple one.
    wiggly: float
    # The amendments along a curve of up to this degree or a factor, and along many groups.
    degree: int
    fixed: Callable[..., Gain]
    varying: Callable[[Array, Working], Gain]

    @abstractmethod
    def residual(self, context: Context) -> Residual: ...

    def covers(self, covariate: Covariate, context: Context) -> bool:
        """Say whether a covariate is this diagnosis's to examine."""
        return True

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        design, summer, residual = (
            context.design,
            context.once("bins", _bin_sums),
            self.residual(context),
        )
        sums = Feature(f"{self.name} by bin", partial(_sums, residual, summer))
        variance = Feature(f"variance of {self.name}", partial(_variance, residual))
        n_channels = residual(context.pilot).shape[1]
        covariates = (*design.covariates, *design.hints)
        for covariate, bins, span in zip(covariates, summer.bins, summer.spans, strict=True):
            if not self.covers(covariate, context):
                continue
            axis = _Axis(
                covariate.name, bins.counts, bins.positions, bins.labels, covariate.role, bins.codes
            )
            starts = len(summer.counts) * np.arange(n_channels)
            probes = [
                self._probe(sums[span.start + i : span.stop + i], variance, axis, context.n)
                for i in starts
            ]
            yield self._finished(
                probes, context, 1.0, covariate.standing is Standing.HINT, guess_among(covariate)
            )
        fitted = context.once("fitted", _fitted_axis)
        if isinstance(fitted, _Axis):
            by_fit = Feature(f"{self.name} by fit", partial(_by_fit, residual))
            # The fitted values mostly repeat what the covariates show.
            yield self._finished(
                [self._probe(by_fit, variance, fitted, context.n)], context, 0.7, False, ""
            )
        elif not design.covariates:
            yield Skipped("no covariate was found", "by=")
        elif fitted:
            yield fitted

    def _finished(
        self, probes: list[LinearProbe], context: Context, weight: float, is_hint: bool, guess: str
    ) -> Probe:
        return replace(probes[0], weight=weight, is_hint=is_hint, guess=guess)

    def _probe(self, sums: Feature, variance: Feature, axis: _Axis, n: int) -> LinearProbe:
        contrasts, basis, counts = [], 1 / np.sqrt(axis.counts), axis.counts
        if axis.labels:
            view = View(sums, self.unit / counts, axis.name, self.quantity, labels=axis.labels)
            weight = 1.0 if axis.positions is None else 0.5
            contrasts.append(Contrast(sums, basis, "norm", weight, view))
            if len(counts) > 4:
                contrasts.append(Contrast(sums, basis, "max", 0.3 * weight, view))
        if axis.positions is not None:
            shown, matrix = smoother(counts)
            view = View(sums, self.unit * matrix, axis.name, self.quantity, axis.positions[shown])
            picture = partial(_at_own_fit, view, shown) if axis.role == "fitted" else view
            curves = polynomials(axis.positions, counts)
            simple = curves * np.sqrt(_DECAY) ** np.arange(curves.shape[1])
            contrasts.append(Contrast(sums, simple, picture=picture))
            if not axis.labels:
                basis = curves
                if curves.shape[1] > 3:
                    contrasts.append(Contrast(sums, curves, "norm", self.wiggly, picture))
        return LinearProbe(
            tuple(contrasts),
            view,
            partial(self._effect, sums, basis, variance, n),
            self._words(axis),
            axis.name,
            studentised_by=variance,
            explanation=partial(self._explanation, axis),
        )

    def _explanation(self, axis: _Axis, measured: Measured) -> Explanation:
        def amendment(working: Working) -> Gain:
            codes = axis.codes
            if codes is None:
                [codes] = bin_codes(measured.run.samples[0].observed.fitted[:1], _FITTED_BINS)
            if axis.positions is not None and not (axis.labels and axis.role == "unused"):
                curves = polynomials(axis.positions, axis.counts)[codes, : self.degree].T
                return self.fixed(curves, working, nested=True)
            if len(axis.labels) > MOST_FACTOR_LEVELS:
                return self.varying(codes, working)
            return self.fixed(1.0 * (codes == np.arange(1, len(axis.labels))[:, None]), working)

        # A trend along the fitted values names no term, so any covariate that can is preferred.
        return Explanation(amendment=amendment, preference=0.8 if axis.codes is None else 1.0)

    def _words(self, axis: _Axis) -> Words:
        if axis.role != "fitted":
            return self.words
        headline, advice = (
            x.replace("{by}", "the {by}") for x in (self.words.headline, self.words.advice)
        )
        return replace(self.words, headline=headline, advice=advice)

    def _effect(
        self, sums: Feature, basis: Array, variance: Feature, n: int, measured: Measured
    ) -> float:
        """Estimate the typical shift of an observation, less what noise alone would give."""
        noise = np.square(project(measured.null(sums), basis)).sum(axis=1).mean()
        signal = np.square(project(measured.observed(sums), basis)).sum()
        return self.unit * float(np.sqrt(max(0.0, signal - noise) / n))


class Mean(_Trend):
    name, weight = "mean", 1.4
    quantity, unit, wiggly = "mean score, data minus model", 1.0, 0.4
    degree, fixed = 10, staticmethod(structure.fixed_shift)
    varying = staticmethod(lambda groups, working: structure.varying_shift(groups, None, working))
    words = Words(
        headline="The mean is off along {by}",
        size="typically by {size:.2g} sd",
        advice="Add {by} to the model, as a predictor or as group effects.",
        small=0.1,
        where=region("above", "below"),
    )

    def residual(self, context: Context) -> Residual:
        return context.once("means", mean_residuals_of).raw

    def _finished(
        self, probes: list[LinearProbe], context: Context, weight: float, is_hint: bool, guess: str
    ) -> Probe:
        residuals = (
            context.once("means", mean_residuals_of) if len(probes) > 1 else residuals_of(context)
        )
        return _Means(probes, residuals, context.support, guess, probes[0].by, weight, is_hint)

    def _probe(self, sums: Feature, variance: Feature, axis: _Axis, n: int) -> LinearProbe:
        probe = super()._probe(sums, variance, axis, n)
        if axis.role == "index" and len(axis.labels) > 4:
            return replace(probe, absorbed_below=_GROUPS_FITTED)
        has_levels = len(axis.labels) == 2 or (axis.labels and axis.positions is None)
        return replace(probe, absorbed_below=_LEVELS_FITTED) if has_levels else probe

    def _words(self, axis: _Axis) -> Words:
        """Suit the advice to what the model already does with the covariate."""
        advice = {
            "fitted": "Try another link function, or nonlinear terms and interactions.",
            "predictor": "Give {by} a transform, a spline or an interaction.",
            "index": "Try effects for {by}, or a wider or heavier-tailed prior on them.",
        }
        return replace(super()._words(axis), advice=advice.get(axis.role, self.words.advice))

    def _effect(
        self, sums: Feature, basis: Array, variance: Feature, n: int, measured: Measured
    ) -> float:
        # Discrete and shrunken scores vary less than a standard normal does.
        usual = np.sqrt(measured.raw(variance)[:, 1:].mean())
        return super()._effect(sums, basis, variance, n, measured) / max(float(usual), 1e-12)


class Spread(_Trend):
    name = "spread"
    # A change of spread by a fraction s changes z² by 2 s.
    quantity, unit, wiggly = "relative spread, data minus model", 0.5, 0.1
    degree, fixed = 3, staticmethod(structure.fixed_scale)
    varying = staticmethod(structure.varying_scale)
    words = Words(
        headline="The spread is off along {by}",
        size="typically by {size:.0%}",
        advice="Let the scale depend on {by}.",
        small=0.1,
        where=region("wider than", "narrower than"),
    )

    def residual(self, context: Context) -> Residual:
        return lambda sets: sets.scores.square[:, None]

    def covers(self, covariate: Covariate, context: Context) -> bool:
        """A lifetime whose spread changes with a term has hazards that are not proportional."""
        return not context.is_lifetime or all(
            t.covariate is not covariate for t in terms_of(context)
        )

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        if not context.has_spread:
            yield NO_SPREAD
        else:
            yield from super().probes(context)


@dataclass(frozen=True)
class _Means(Probe):
    """The trend of the mean, or of each category's chance, in units that suit the variable."""

    channels: list[LinearProbe]
    residuals: Residuals
    support: Support
    guess: str
    by: str = ""
    weight: float = 1.0
    is_hint: bool = False

    @property
    def features(self) -> list[Feature]:
        return self.channels[0].features

    def is_absorbed(self, measured: Measured) -> bool:
        return all(probe.is_absorbed(measured) for probe in self.channels)

    def _each(self, measured: Measured) -> list[tuple[Array, Array]]:
        return measured.once(
            id(self), lambda: [probe.statistics(measured) for probe in self.channels]
        )

    def statistics(self, measured: Measured) -> tuple[Array, Array]:
        if len(self.channels) == 1:
            return self.channels[0].statistics(measured)
        # One category may be off, or many a little.
        each, weights = np.array([x for x, _ in self._each(measured)]), self._each(measured)[0][1]
        return np.concatenate([each.max(axis=0), each.sum(axis=0)], axis=2), np.tile(weights, 2)

    def describe(self, measured: Measured, strongest: int) -> Description:
        channel, strongest = 0, strongest % len(self.channels[0].contrasts)
        if len(self.channels) > 1:
            channel = int(np.argmax([x[:, 0, strongest].mean() for x, _ in self._each(measured)]))
        by, effect, profile, words, *_, explanation = self.channels[channel].describe(
            measured, strongest
        )
        scale, category = self.residuals.scales[channel], self.residuals.categories[channel]
        # A large shift in a few rows is not small, however many other rows there are.
        surely = float(
            (np.abs(profile.values) - profile.band).max() / np.sqrt(self.residuals.variance)
        )
        if category and self.support is not Support.NOMINAL:
            # The sums of one column were scaled up to all the rows, and their variance with them.
            effect *= np.sqrt(len(self.channels))
        if scale.ratio == "an odds ratio":
            words = replace(words, size=f"typically by {scale.phrase(effect * scale.per_sd)}")
        if category:
            words = replace(
                words,
                headline=literal(
                    f"The {'chance' if self.support is Support.NOMINAL else 'mean'} of {category}"
                )
                + words.headline.removeprefix("The mean"),
                advice=words.advice.removesuffix(".")
                + literal(f", in the predictor of {category}."),
            )
            profile = replace(profile, quantity=f"excess of {category}, in sd")
        elif self.support is Support.ORDERED:
            words = replace(
                words,
                headline=words.headline.replace(
                    "The mean is off", "The categories are too high or too low"
                ),
                where=region("in higher categories than", "in lower categories than"),
            )
        small = scale.is_small(max(effect, surely / _LOCAL))
        return Description(by, effect, profile, words, small, self.guess, explanation)


def _sums(residual: Residual, summer: BinSums, sets: Sets) -> Array:
    values = residual(sets)
    values = values.reshape(-1, values.shape[2])
    # A shift that all groups share says nothing about their covariate.
    sums = summer(values) - values.mean(axis=1, keepdims=True) * summer.counts
    return sums.reshape(len(sets.values), -1)


def _by_fit(residual: Residual, sets: Sets) -> Array:
    own = sets.once("fitted bins", lambda sets: bin_codes(sets.fitted, _FITTED_BINS))
    return sums_by_bin(own, _FITTED_BINS, residual(sets).mean(axis=1))


def _variance(residual: Residual, sets: Sets) -> Array:
    values = residual(sets)
    return (np.vecdot(values, values) / values.shape[2] - values.mean(axis=2) ** 2).mean(
        axis=1, keepdims=True
    )


def _bin_sums(context: Context) -> BinSums:
    design, most = (
        context.design,
        max(N_BINS, _MOST_GROUPS // len(context.once("means", mean_residuals_of).scales)),
    )
    return BinSums([c.bins.at_most(most) for c in (*design.covariates, *design.hints)], context.n)


def _fitted_axis(context: Context) -> _Axis | Skipped | None:
    """Return the fitted values as an axis, or why not. None means that they would add nothing."""
    design, name = context.design, context.pilot.judge.fitted_name
    if context.support is Support.NOMINAL:
        return None
    if name is None:
        return Skipped("the likelihood gives none", by="fitted values")
    if (restriction := context.subject.restriction) and not restriction.fitted:
        return Skipped(restriction.why, by="fitted values")
    if design.leaked or not design.unasked:
        why = (
            "they are computed from the response" if design.leaked else "covariates are turned off"
        )
        return Skipped(why, by="fitted values")
    [codes] = bin_codes(context.pilot.fitted[:1], _FITTED_BINS)
    if np.ptp(codes) == 0 or any(_same_order(codes, c.bins) for c in design.covariates):
        return None
    # Every set fills the bins alike, but for ties, so the nominal counts serve them all.
    counts = context.n * bin_shares(_FITTED_BINS)
    return _Axis(name, counts, _middles(context.pilot.fitted[0]))


def _middles(fitted: Array) -> Array:
    shares = bin_shares(_FITTED_BINS)
    return np.quantile(fitted, shares.cumsum() - shares / 2)


def _at_own_fit(view: View, shown: slice, measured: Measured) -> Profile:
    """Draw the curve over the data's own fitted values."""
    positions = _middles(measured.run.samples[0].observed.fitted[0])
    return replace(view, positions=positions[shown])(measured)


def _same_order(codes: Array, bins: Bins) -> bool:
    """Say whether the fitted values merely repeat a covariate."""
    if bins.positions is None:
        within = np.bincount(bins.codes, codes) / bins.counts
        return len(bins.counts) < 5 and bool((within[bins.codes] == codes).all())
    codes, others = codes[:2000].astype(int), bins.codes[:2000]
    return any((np.diff(codes[np.lexsort((codes, x))]) >= 0).all() for x in (others, -others))
