"""An effect that changes from stage to stage: between thresholds, or over a lifetime.

Each row has a residual for each stage. A covariate's one slope fits their sum, and what is tested
is how the stages differ.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
from scipy.special import log_ndtr, logit

from modelcheck.diagnoses.base import (
    BAND_PROB,
    NEEDS_REPLICATES,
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
from modelcheck.diagnoses.repairs.writer import Writer
from modelcheck.diagnoses.residuals import residuals_of
from modelcheck.diagnoses.terms import Term, guess_among, is_alike, terms_of
from modelcheck.diagnoses.words import Words, worst_labels
from modelcheck.model.design.covariate import Covariate
from modelcheck.model.outcome import Support
from modelcheck.references.base import Sets
from modelcheck.results.finding import Profile
from modelcheck.results.text import describe_span
from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments import structure
from modelcheck.stats.amendments.working import Gain, Working
from modelcheck.stats.ranking.bands import band_of_curves
from modelcheck.stats.scores.normal import Scores

# The shares of the events before each stage ends. The first is short, since a change of shape
# shows most there, and each costs one more pass through the distribution function.
_ENDED = (0.08, 0.25, 0.5, 0.75)
_MOST_PERIODS = 6
# One life in 22,000 has a larger cumulative hazard. No single long life should decide.
_MOST_HAZARD = 10.0
# A category with a smaller chance than this would give one row an enormous score.
_LEAST_CHANCE = 0.003
# A direction with less of its variance left after the refit is in the model already.
_FITTED = 0.05
# An effect that changes by less than this ratio over all the stages seldom matters.
_SMALL_RATIO = 1.25


@dataclass(frozen=True)
class _Stages:
    """The residuals (sets, stages, n), and the stages' names and places on a line.

    ``stretch`` gives each row's score (sets, 1, n) for a wider scale behind the stages.
    """

    residuals: Callable[[Sets], Array]
    axis: str
    labels: tuple[str, ...]
    places: Array
    per_score: float = 1.0
    stretch: Callable[[Sets], Array] | None = None


class _Proportional(BaseDiagnosis):
    words: Words
    ratio: str
    # The weight of any pattern over the stages, beside that of a steady change.
    irregular: float

    @abstractmethod
    def stages(self, context: Context) -> _Stages | Skipped: ...

    @abstractmethod
    def repair(self, covariate: Covariate, write: Writer) -> str: ...

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        if isinstance(stages := self.stages(context), Skipped):
            yield stages
            return
        period = context.subject.period
        terms = [
            t
            for t in terms_of(context)
            if period is None or not is_alike(t.columns[0], period - period.mean(), 0.9)
        ]
        if not terms:
            yield Skipped("no covariate was found", "by=")
            return
        columns, count = np.concatenate([term.columns for term in terms]), len(stages.labels)
        sums = Feature(self.name, partial(_sums, stages.residuals, columns))
        stretch = stages.stretch and Feature("stretch", partial(_sums, stages.stretch, columns))
        ends = np.cumsum([0, *(len(term.columns) for term in terms)])
        for term, (start, end) in zip(terms, pairwise(ends), strict=True):
            own = sums[start * count : end * count]
            yield _Changing(self, stages, term, own, stretch and stretch[start:end], term.name)


def _sums(residuals: Callable[[Sets], Array], columns: Array, sets: Sets) -> Array:
    return (residuals(sets) @ columns.T).mT.reshape(len(sets.values), -1)


@dataclass(frozen=True)
class _Changing(Probe):
    diagnosis: _Proportional
    stages: _Stages
    term: Term
    feature: Feature
    stretch: Feature | None
    by: str = ""

    @property
    def features(self) -> list[Feature]:
        return [self.feature, self.stretch] if self.stretch else [self.feature]

    def _differences(self, measured: Measured) -> Array:
        """Return the scores (anchors, sets, columns, stages), less what one slope would fit."""
        sums = measured.adjusted(self.feature)
        sums = sums.reshape(*sums.shape[:2], len(self.term.columns), -1)
        total = sums.sum(axis=3, keepdims=True)
        slopes = (sums * total)[:, 1:].mean(axis=(0, 1)) / (
            np.square(total[:, 1:]).mean(axis=(0, 1)) + 1e-300
        )
        unfitted = (
            measured.unfitted(self.feature).reshape(-1, *sums.shape[2:]).sum(axis=2).var(axis=0)
        )
        # If the model has the slope, the total is rounding noise and must not be regressed on.
        is_open = total[:, 1:, :, 0].var(axis=(0, 1)) > _FITTED * unfitted
        return sums - total * slopes * is_open[:, None]

    def _whitener(self, measured: Measured, scores: Array) -> Array:
        null = scores[:, 1:].reshape(-1, scores[0, 0].size)
        whole = measured.unfitted(self.feature).std(axis=0)
        whole = np.maximum(whole, 0.1 * whole.max() + 1e-300)
        values, vectors = np.linalg.eigh((null / whole).T @ (null / whole) / len(null))
        return (vectors / np.sqrt(np.abs(values) + 1e-300))[:, values > _FITTED] / whole[:, None]

    def is_absorbed(self, measured: Measured) -> bool:
        return not self._whitener(measured, self._differences(measured)).size

    def statistics(self, measured: Measured) -> tuple[Array, Array]:
        scores = self._differences(measured)
        white = scores.reshape(*scores.shape[:2], -1) @ self._whitener(measured, scores)
        steady = scores @ (self.stages.places - self.stages.places.mean())
        steady /= steady[:, 1:].std(axis=(0, 1)) + 1e-300
        parts, weights = [steady, white], [1.0, self.diagnosis.irregular]
        if self.stretch:
            wider = measured.adjusted(self.stretch)
            parts.append(wider / (wider[:, 1:].std(axis=(0, 1)) + 1e-300))
            weights.append(1.0)
        return np.stack([np.vecdot(part, part) for part in parts], axis=2), np.array(weights)

    def describe(self, measured: Measured, strongest: int, levels: Array) -> Description:
        scores, term, stages = self._differences(measured), self.term, self.stages
        steady = scores @ (stages.places - stages.places.mean())
        column = int(
            np.abs(steady[:, 0].mean(axis=0) / (steady[:, 1:].std(axis=(0, 1)) + 1e-300)).argmax()
        )
        # One Newton step from the fit gives each stage's slope, less the common one.
        own = scores[:, :, column]
        null = own[:, 1:].reshape(-1, own.shape[2])
        to_slopes = (
            np.linalg.pinv(null.T @ null / len(null), rtol=0.003, hermitian=True) * stages.per_score
        )
        is_numeric = term.covariate.numbers is not None
        if not is_numeric:
            to_slopes *= np.ptp(term.columns[column])
        slopes = own[:, 0].mean(axis=0) @ to_slopes
        profile = Profile(
            axis=stages.axis,
            quantity=f"log {self.diagnosis.ratio}, less the common one",
            values=slopes,
            band=band_of_curves(null[:500] @ to_slopes, BAND_PROB),
            labels=stages.labels,
        )
        # The change over all the stages for each sd by which the steady score moves.
        spreads = steady[:, 1:].std(axis=(0, 1)) + 1e-300
        per_sd = np.ptp(stages.places) * stages.per_score / spreads[column]
        per_sd *= 1 if is_numeric else np.ptp(term.columns[column])
        change = abs(steady[:, 0, column].mean()) / spreads[column] * per_sd
        change = np.ptp(slopes) if strongest == 1 else change
        ratio = f"{self.diagnosis.ratio}{' per sd' * is_numeric}"
        explanation = Explanation(
            amendment=partial(_along_term, term),
            gain=float(self.statistics(measured)[0][:, 0, strongest].mean()) / 2,
            follows=frozenset({"mean", "interaction", "categories"}),
            repair=partial(self.diagnosis.repair, term.covariate),
        )
        words = replace(
            self.diagnosis.words,
            size=lambda x: f"its {ratio} changes {np.exp(min(x, 50)):.3g}-fold",
            small=np.log(_SMALL_RATIO),
        )
        return Description(
            self.by,
            float(change),
            profile,
            words,
            guess=guess_among(term.covariate),
            explanation=explanation,
            detectable=float(
                Lead.of_squares(steady[:, 1:] / spreads, levels[:2].sum()).shift * per_sd
            ),
        )


def _along_term(term: Term, working: Working) -> Gain:
    """Take out what a changing effect leaves in the scores: a curve, and a changing spread."""
    columns = (
        term.columns
        if term.covariate.numbers is None
        else np.vstack([term.columns, term.columns**2])
    )
    return structure.fixed_scale(term.columns, structure.fixed_shift(columns, working).left)


class ProportionalOdds(_Proportional):
    name, ratio, irregular = "proportional odds", "odds ratio", 0.7
    words = Words(
        headline="The effect of {by} differs between the thresholds",
        size="",
        advice="Let the thresholds, or the scale behind them, vary with {by}.",
        where=worst_labels,
    )

    def repair(self, covariate: Covariate, write: Writer) -> str:
        return write.thresholds(covariate)

    def stages(self, context: Context) -> _Stages | Skipped:
        chances = context.chances
        if context.support is not Support.ORDERED or chances is None or len(chances.labels) < 3:
            return Skipped("the variable has no ordered categories")
        below = chances(context.pilot.params, context.pilot.values).mean(axis=(0, 2)).cumsum()[:-1]
        labels = tuple(f"{a} | {b}" for a, b in pairwise(chances.labels))
        return _Stages(
            partial(_at_thresholds, chances),
            "threshold",
            labels,
            _log_odds(below),
            stretch=partial(_of_scale, chances),
        )


def _log_odds(chances: Array) -> Array:
    return logit(np.clip(chances, 0.005, 0.995))


def _of_scale(chances: Callable[..., Array], sets: Sets) -> Array:
    """Return the score for a wider latent scale, which draws every log odds towards zero."""
    log_odds = _log_odds(_chances_below(chances, sets))
    return (_at_thresholds(chances, sets) * log_odds).sum(axis=1, keepdims=True)


def _chances_below(chances: Callable[..., Array], sets: Sets) -> Array:
    expected = sets.once("chances", lambda sets: chances(sets.params, sets.values))
    # NumPy's cumsum is several times slower along a middle axis.
    sums = accumulate(expected.swapaxes(0, 1)[:-1])
    return sets.once("chances below", lambda _: np.stack(list(sums), axis=1))


def _at_thresholds(chances: Callable[..., Array], sets: Sets) -> Array:
    """Return the score for raising the log odds of lying above each threshold."""
    expected = sets.once("chances", lambda sets: chances(sets.params, sets.values))

    def scores(sets: Sets) -> Array:
        below, each = _chances_below(chances, sets), np.arange(expected.shape[1])[:, None]
        seen = (sets.y[:, None] == each) / np.maximum(expected, _LEAST_CHANCE)
        return below * (1 - below) * np.diff(seen, axis=1)

    return sets.once("at thresholds", scores)


class ProportionalHazards(_Proportional):
    name, ratio, irregular = "proportional hazards", "hazard ratio", 0.25
    words = Words(
        headline="The effect of {by} on the hazard changes with time",
        size="",
        advice="Let the effect of {by} vary with time, or the shape of the hazard with {by}.",
        where=worst_labels,
    )

    def repair(self, covariate: Covariate, write: Writer) -> str:
        return write.hazard_shape(covariate)

    def stages(self, context: Context) -> _Stages | Skipped:
        period = context.subject.period
        if period is None and not context.is_lifetime:
            return Skipped("the variable is not a lifetime")
        if context.reference.multiplied:
            return NEEDS_REPLICATES
        if period is None:
            return _of_lifetimes(context.pilot)
        edges = np.quantile(period, np.arange(1, _MOST_PERIODS) / _MOST_PERIODS, method="lower")
        codes = np.unique(np.searchsorted(edges, period), return_inverse=True)[1]
        if not codes.any():
            return Skipped("there is only one period")
        members = codes == np.arange(codes.max() + 1)[:, None]
        labels = tuple(describe_span(period[x].min(), period[x].max()) for x in members)
        residuals = residuals_of(context)
        return _Stages(
            lambda sets: residuals(sets) * members,
            "period",
            labels,
            np.arange(len(members), dtype=float),
            residuals.scales[0].per_sd,
        )


def _of_lifetimes(pilot: Sets) -> _Stages | Skipped:
    events = pilot.y[~pilot.scores.is_censored]
    if len(cuts := np.unique(np.quantile(events, _ENDED)) if events.size else events) < 2:
        return Skipped("the model expects hardly any event")
    stage = np.searchsorted(cuts, events)
    places = np.bincount(stage, np.log(np.maximum(events, 1e-300)), len(cuts) + 1) / np.maximum(
        np.bincount(stage, None, len(cuts) + 1), 1
    )
    labels = (
        f"up to {cuts[0]:.3g}",
        *(describe_span(*span) for span in pairwise(cuts)),
        f"after {cuts[-1]:.3g}",
    )
    return _Stages(partial(_martingales, cuts), "time", labels, places)


def _martingales(cuts: Array, sets: Sets) -> Array:
    """Return each row's events less its cumulative hazard, between each two cuts in time."""
    whole, before = np.minimum(_hazard(sets.scores), _MOST_HAZARD), np.zeros(1)
    stage = np.where(sets.scores.is_censored, -1, np.searchsorted(cuts, sets.y))
    found = np.empty((len(whole), len(cuts) + 1, whole.shape[1]))
    for i, cut in enumerate(cuts):
        # One row serves all the sets that share their parameters.
        at_cut = sets.judge.scores(sets.params, np.full(sets.values[:1].shape, cut))
        so_far = np.minimum(whole, _hazard(at_cut))
        found[:, i], before = (stage == i) - (so_far - before), so_far
    found[:, -1] = (stage == len(cuts)) - (whole - before)
    return found


def _hazard(scores: Scores) -> Array:
    """Return the cumulative hazard up to each value."""
    if scores.cdf is None:
        return -log_ndtr(-scores.upper)
    return -np.log1p(-np.where(scores.is_censored, *scores.cdf))
