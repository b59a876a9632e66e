"""A residual's trend along each axis. The spread is one such diagnosis, and the mean another."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from modelcheck.diagnoses.axes import OWN_BINS, Axis, own_axes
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
from modelcheck.diagnoses.detectable import Lead
from modelcheck.diagnoses.linear import Contrast, LinearProbe, View, project
from modelcheck.diagnoses.repairs.writer import Writer
from modelcheck.diagnoses.residuals import mean_residuals_of
from modelcheck.diagnoses.terms import guess_among, terms_of
from modelcheck.diagnoses.words import Words, region
from modelcheck.model.design.covariate import Covariate, Standing
from modelcheck.model.design.groupings import MOST_FACTOR_LEVELS
from modelcheck.references.base import Sets
from modelcheck.results.finding import Profile
from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments import structure
from modelcheck.stats.amendments.working import Gain, Working
from modelcheck.stats.binning import N_BINS, BinSums
from modelcheck.stats.curves import polynomials, smoother
from modelcheck.stats.ranking.sensitivity import beside_own_noise
from modelcheck.stats.scores.normal import sums_by_bin

# Sums for more groups than this, for every replicate, would fill the memory.
_MOST_GROUPS = 5000
# Most departures are simple curves, so each degree counts this much less than the last.
_DECAY = 0.3
# A plain square of a covariate keeps about this share of its size in the polynomials of the bins.
_CAPTURED = 0.94
# The fitted values mostly repeat what the covariates show, and name no term to add. So they get
# less of the level, and must gain more to be taken as a cause.
_FITTED_WEIGHT, _FITTED_PREFERENCE = 0.7, 0.8

# Gives each set's residuals, (sets, channels, n).
type Residual = Callable[[Sets], Array]


class Trend(BaseDiagnosis):
    """Sums of one residual in the bins of each axis.

    Attributes
    ----------
    unit
        The change of the ``quantity`` for a unit change of the residual.
    wiggly
        The weight of a free curve beside that of a simple one.
    inflation
        How much a fault adds to the residual's variance, over the square of its shift.
    follows
        The diagnoses of which it is a symptom.
    degree, fixed, varying
        The amendments: along a curve of up to this degree or a factor, and along many groups.
    """

    words: Words
    quantity: str
    unit: float
    wiggly: float
    inflation: float = 1.0
    follows: frozenset[str] = frozenset()
    degree: int
    fixed: Callable[..., Gain]
    varying: Callable[[Array, Working], Gain]

    @abstractmethod
    def residual(self, context: Context) -> Residual: ...

    @abstractmethod
    def repair(self, axis: Axis, write: Writer) -> str: ...

    def covers(self, covariate: Covariate, context: Context) -> bool:
        """Say whether a covariate is this diagnosis's to examine."""
        return True

    def joined(self, channels: list[LinearProbe], axis: Axis, context: Context) -> Probe:
        """Make one row of the probes of each channel."""
        return channels[0]

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        design, summer, residual = (
            context.design,
            context.once("bins", _bin_sums),
            self.residual(context),
        )
        sums = Feature(f"{self.name} by bin", partial(_sums, residual, summer))
        variance = Feature(f"variance of {self.name}", partial(_variance, residual))
        starts = len(summer.counts) * np.arange(residual(context.pilot).shape[1])
        for covariate, bins, span in zip(
            (*design.covariates, *design.hints), summer.bins, summer.spans, strict=True
        ):
            if self.covers(covariate, context):
                axis = Axis.of(covariate, bins)
                own = [sums[span.start + start : span.stop + start] for start in starts]
                yield self.joined(
                    [self._probe(x, variance, axis, context.n) for x in own], axis, context
                )
        others = context.once("own axes", own_axes)
        for other in others:
            if isinstance(other, Axis):
                by_own = Feature(
                    f"{self.name} by own {other.name}", partial(_own_sums, residual, other)
                )
                yield self.joined([self._probe(by_own, variance, other, context.n)], other, context)
            elif design.covariates:
                yield other
        if not design.covariates and not any(isinstance(other, Axis) for other in others):
            yield Skipped("no covariate was found", "by=")

    def _probe(self, sums: Feature, variance: Feature, axis: Axis, n: int) -> LinearProbe:
        contrasts, basis, counts = [], 1 / np.sqrt(axis.counts), axis.counts
        lead, decay = 0, np.ones(len(counts))
        if axis.labels:
            view = View(sums, self.unit / counts, axis.name, self.quantity, labels=axis.labels)
            weight = 1.0 if axis.positions is None else 0.5
            contrasts.append(Contrast(sums, basis, "norm", weight, view))
            if len(counts) > 4:
                contrasts.append(Contrast(sums, basis, "max", 0.3 * weight, view))
        if axis.positions is not None:
            shown, matrix = smoother(counts)
            view = View(sums, self.unit * matrix, axis.name, self.quantity)
            picture, curves = (
                partial(_in_place, view, axis, shown),
                polynomials(axis.positions, counts),
            )
            lead, decay = len(contrasts), np.sqrt(_DECAY) ** np.arange(curves.shape[1])
            contrasts.append(Contrast(sums, curves * decay, picture=picture))
            if not axis.labels:
                basis = curves
                if curves.shape[1] > 3:
                    contrasts.append(Contrast(sums, curves, "norm", self.wiggly, picture))
        words, is_fitted = self.words, axis.covariate is None and not axis.lag
        if is_fitted:
            headline, advice = (
                x.replace("{by}", "the {by}") for x in (words.headline, words.advice)
            )
            words = replace(words, headline=headline, advice=advice)
        return LinearProbe(
            tuple(contrasts),
            view,
            partial(self._effect, sums, basis, n),
            words,
            axis.name,
            _FITTED_WEIGHT if is_fitted else 1.0,
            studentised_by=variance,
            is_hint=axis.covariate is not None and axis.covariate.standing is Standing.HINT,
            guess=guess_among(axis.covariate) if axis.covariate else "",
            explanation=lambda measured: Explanation(
                amendment=partial(self._amendment, axis, measured),
                follows=self.follows,
                preference=_FITTED_PREFERENCE if is_fitted else 1.0,
                repair=partial(self.repair, axis),
            ),
            detectable=partial(self._detectable, variance, decay, n),
            lead=lead,
        )

    def _detectable(
        self, variance: Feature, decay: Array, n: int, measured: Measured, lead: Lead
    ) -> float:
        """Size the simplest curve that the model lacks, or differences between the groups."""
        spread = np.sqrt(measured.raw(variance)[:, 1:].mean())
        kept = lead.null.std() / decay[lead.column] + 1e-300
        shift = beside_own_noise(lead.shift, n / self.inflation)
        return float(self.unit * spread * shift / (_CAPTURED * kept * np.sqrt(n)))

    def _amendment(self, axis: Axis, measured: Measured, working: Working) -> Gain:
        codes = axis.codes_in(measured.run.samples[0].observed)[0]
        # Whole numbers that the model does not read may be codes, and in no useful order.
        is_coded = axis.labels and axis.covariate and axis.covariate.role == "unused"
        if axis.positions is not None and not is_coded:
            curves = polynomials(axis.positions, axis.counts)[codes, : self.degree].T
            return self.fixed(curves, working, nested=True)
        if len(axis.labels) > MOST_FACTOR_LEVELS:
            return self.varying(codes, working)
        return self.fixed(1.0 * (codes == np.arange(1, len(axis.labels))[:, None]), working)

    def _effect(self, sums: Feature, basis: Array, n: int, measured: Measured) -> float:
        """Estimate the typical shift of an observation, less what noise alone would give."""
        noise = np.square(project(measured.null(sums), basis)).sum(axis=1).mean()
        signal = np.square(project(measured.observed(sums), basis)).sum()
        return self.unit * float(np.sqrt(max(0.0, signal - noise) / n))


class Spread(Trend):
    name = "spread"
    # A change of spread by a fraction s changes z² by 2 s.
    quantity, unit, wiggly = "relative spread, data minus model", 0.5, 0.1
    # A changing spread makes the tails heavy.
    inflation = 4.3
    # Under overdispersion and under inflated zeros, the spread of counts grows with their mean.
    follows = frozenset({"dispersion", "zeros"})
    degree, fixed, varying = (
        3,
        staticmethod(structure.fixed_scale),
        staticmethod(structure.varying_scale),
    )
    words = Words(
        headline="The spread is off along {by}",
        size="typically by {size:.0%}",
        advice="Let the scale depend on {by}.",
        small=0.1,
        where=region("wider than", "narrower than"),
    )

    def residual(self, context: Context) -> Residual:
        return lambda sets: sets.scores.square[:, None]

    def joined(self, channels: list[LinearProbe], axis: Axis, context: Context) -> Probe:
        return _Spreads(**vars(channels[0]), is_centred=axis.own is None)

    def repair(self, axis: Axis, write: Writer) -> str:
        if axis.covariate:
            return write.scale(axis.covariate)
        return "" if axis.lag else write.likelihood("growing spread")

    def covers(self, covariate: Covariate, context: Context) -> bool:
        """A lifetime whose spread changes with a term has hazards that are not proportional."""
        return not context.is_lifetime or all(
            t.covariate is not covariate for t in terms_of(context)
        )

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        yield from super().probes(context) if context.has_spread else [NO_SPREAD]


@dataclass(frozen=True)
class _Spreads(LinearProbe):
    """Shows squared scores as a ratio of spreads, which cannot fall by more than all of it."""

    is_centred: bool = True

    def describe(self, measured: Measured, strongest: int, levels: Array) -> Description:
        seen, overall = super().describe(measured, strongest, levels), 1.0
        if self.is_centred and not measured.run.reference.multiplied:
            # These sums compare each bin with all the data, which may be overdispersed.
            squares = [sample.observed.scores.square.mean() for sample in measured.run.samples]
            overall = max(1.0, 1 + float(np.mean(squares)))
        values, band = (
            np.sqrt(np.maximum(1 + 2 * x / overall, 0)) - 1
            for x in (seen.profile.values, seen.profile.band)
        )
        profile = replace(seen.profile, values=values, band=band, is_ratio=True)
        return seen._replace(effect=seen.effect / overall, profile=profile)


def _bin_sums(context: Context) -> BinSums:
    design, n_channels = context.design, len(context.once("means", mean_residuals_of).scales)
    most = max(N_BINS, _MOST_GROUPS // n_channels)
    return BinSums([c.bins.at_most(most) for c in (*design.covariates, *design.hints)], context.n)


def _sums(residual: Residual, summer: BinSums, sets: Sets) -> Array:
    values = residual(sets)
    values = values.reshape(-1, values.shape[2])
    # A shift that all groups share says nothing about their covariate.
    sums = summer(values) - values.mean(axis=1, keepdims=True) * summer.counts
    return sums.reshape(len(sets.values), -1)


def _own_sums(residual: Residual, axis: Axis, sets: Sets) -> Array:
    return sums_by_bin(axis.codes_in(sets), OWN_BINS, residual(sets).mean(axis=1))


def _variance(residual: Residual, sets: Sets) -> Array:
    values = residual(sets)
    variances = np.vecdot(values, values) / values.shape[2] - values.mean(axis=2) ** 2
    return variances.mean(axis=1, keepdims=True)


def _in_place(view: View, axis: Axis, shown: slice, measured: Measured) -> Profile:
    return replace(view, positions=axis.positions_in(measured)[shown])(measured)
