"""Diagnoses of the scores' mean and spread along a covariate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from modelcheck.diagnoses.base import BaseDiagnosis, Context, Feature, Measured, Probe, Skipped
from modelcheck.diagnoses.linear import Contrast, LinearProbe, View, project
from modelcheck.diagnoses.words import Words, region
from modelcheck.model.outcome import Support
from modelcheck.references.base import Sets
from modelcheck.results.finding import Profile
from modelcheck.runtime.arguments import Array
from modelcheck.stats.binning import Bins, BinSums, bin_codes, bin_shares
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


@dataclass(frozen=True)
class _Axis:
    """Something to sum along: its bins' sizes, and their positions or labels or both."""

    name: str
    counts: Array
    positions: Array | None
    labels: tuple[str, ...] = ()
    role: str = "fitted"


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

    def residual(self, sets: Sets) -> Array:
        raise NotImplementedError

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        covariates, summer = context.design.covariates, context.once("bins", _bin_sums)
        sums = Feature(f"{self.name} by bin", partial(self._sums, summer))
        for covariate, bins, span in zip(covariates, summer.bins, summer.spans, strict=True):
            axis = _Axis(covariate.name, bins.counts, bins.positions, bins.labels, covariate.role)
            yield self._probe(sums[span], axis, context.n)
        fitted = context.once("fitted", _fitted_axis)
        if isinstance(fitted, _Axis):
            probe = self._probe(Feature(f"{self.name} by fit", self._by_fit), fitted, context.n)
            # The fitted values mostly repeat what the covariates show.
            yield replace(probe, weight=0.7)
        elif not covariates:
            yield Skipped("no covariate was found", "by=")
        elif fitted:
            yield fitted

    def _sums(self, summer: BinSums, sets: Sets) -> Array:
        values = self.residual(sets)
        # A shift that all groups share says nothing about their covariate.
        return summer(values) - values.mean(axis=1, keepdims=True) * summer.counts

    def _by_fit(self, sets: Sets) -> Array:
        own = sets.once("fitted bins", lambda sets: bin_codes(sets.fitted, _FITTED_BINS))
        return sums_by_bin(own, _FITTED_BINS, self.residual(sets))

    def _variance(self, sets: Sets) -> Array:
        values = self.residual(sets)
        return (np.vecdot(values, values) / values.shape[1] - values.mean(axis=1) ** 2)[:, None]

    def _probe(self, sums: Feature, axis: _Axis, n: int) -> LinearProbe:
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
        variance = Feature(f"variance of {self.name}", self._variance)
        return LinearProbe(
            tuple(contrasts),
            view,
            partial(self._effect, sums, basis, variance, n),
            self._words(axis),
            axis.name,
            studentised_by=variance,
        )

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
    words = Words(
        headline="The mean is off along {by}",
        size="typically by {size:.2g} sd",
        advice="Add {by} to the model, as a predictor or as group effects.",
        small=0.1,
        where=region("above", "below"),
    )

    def residual(self, sets: Sets) -> Array:
        return sets.scores.mean

    def _probe(self, sums: Feature, axis: _Axis, n: int) -> LinearProbe:
        probe = super()._probe(sums, axis, n)
        modelled = axis.role == "index" and len(axis.labels) > 4
        return replace(probe, absorbed_below=_GROUPS_FITTED) if modelled else probe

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
    words = Words(
        headline="The spread is off along {by}",
        size="typically by {size:.0%}",
        advice="Let the scale depend on {by}.",
        small=0.1,
        where=region("wider than", "narrower than"),
    )

    def residual(self, sets: Sets) -> Array:
        return sets.scores.square

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        if context.support is Support.BINARY:
            yield Skipped("a binary variable has no spread besides its mean")
        else:
            yield from super().probes(context)


def _bin_sums(context: Context) -> BinSums:
    return BinSums([c.bins.at_most(_MOST_GROUPS) for c in context.design.covariates], context.n)


def _fitted_axis(context: Context) -> _Axis | Skipped | None:
    """Return the fitted values as an axis, or why not. None means that they would add nothing."""
    design, name = context.design, context.pilot.judge.fitted_name
    if name is None:
        return Skipped("the likelihood gives none", by="fitted values")
    if (restriction := context.subject.restriction) and not restriction.fitted:
        return Skipped(restriction.why, by="fitted values")
    if design.leaky or not design.unasked:
        why = "they are computed from the response" if design.leaky else "covariates are turned off"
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
