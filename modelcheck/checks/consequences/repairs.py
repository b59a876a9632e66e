"""Fit the repair of a cause on the linearised model."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from modelcheck.checks.consequences.units import in_order
from modelcheck.diagnoses.base import Explanation
from modelcheck.model.design.covariate import Covariate
from modelcheck.model.design.design import Design
from modelcheck.model.design.groupings import MOST_FACTOR_LEVELS
from modelcheck.model.design.times import Timeline
from modelcheck.model.inputs.subject import Subject
from modelcheck.model.local.linearised import Linearised
from modelcheck.model.local.neighbourhood import UnavailableError
from modelcheck.results.finding import Finding
from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments.working import Gain, Working
from modelcheck.stats.impact import linear_fit

_CHANGES_MEANING = "its repair is another likelihood, whose parameters mean something else"


@dataclass(frozen=True)
class Cause:
    """A finding, with the variable's design and scores, and its amendment of those."""

    finding: Finding
    subject: Subject
    design: Design
    explanation: Explanation
    scores: Callable[[], Working]

    def amended(self) -> tuple[Working, Gain]:
        if self.explanation.amendment is None:
            raise UnavailableError("it proposes no term")
        working = self.scores()
        return working, self.explanation.amendment(working)

    def covariate(self) -> Covariate:
        for covariate in self.design.covariates:
            if covariate.name == self.finding.by:
                return covariate
        raise UnavailableError("it names no covariate")

    def pair(self, sign: str) -> tuple[Covariate, Covariate]:
        # The covariates' own names may hold the sign, so the finding's name is not split.
        design, time = self.design, self.design.timeline
        known = [*design.covariates, *(grouping.covariate for grouping in design.groupings)]
        known += [Covariate(time.name, time.times)] if isinstance(time, Timeline) else []
        for a, b in product(known, repeat=2):
            if f"{a.name}{sign}{b.name}" == self.finding.by:
                return a, b
        raise UnavailableError("it names no covariates")


def repaired_step(cause: Cause, linear: Linearised) -> Array:
    """Return how far the repair moves the parameters, on the unconstrained scale."""
    repair = _REPAIRS.get(cause.finding.diagnosis)
    if repair is None:
        raise UnavailableError("its repair cannot be fitted without sampling")
    step = repair(cause, linear)
    if not np.isfinite(step).all():
        raise UnavailableError("the fit of its repair did not converge")
    return linear.in_full(step)


def _columns(covariate: Covariate) -> Array:
    """Code a covariate as a formula does: numbers as they are, and levels against the first."""
    if covariate.numbers is not None:
        return covariate.numbers[None].astype(float)
    if covariate.levels is not None and len(covariate.labels) == 2 and not covariate.dated:
        return covariate.levels[covariate.codes][None]
    return np.eye(len(covariate.labels))[1:, covariate.bins.codes]


def _mean(cause: Cause, linear: Linearised) -> Array:
    covariate, fit = cause.covariate(), linear.fit
    is_read = covariate.role != "unused"
    if covariate.numbers is None and len(covariate.labels) > MOST_FACTOR_LEVELS:
        return linear_fit.with_varying(fit, covariate.bins.codes, np.ones(len(fit.z))) - fit.step()
    columns = _columns(covariate)
    if covariate.numbers is not None:
        powers = 1 + is_read + np.arange(min(cause.amended()[1].size, 3))
        columns = (columns / np.abs(columns).max()) ** powers[:, None]
    return linear_fit.with_terms(fit, columns) - fit.step()


def _interaction(cause: Cause, linear: Linearised) -> Array:
    pair, fit = cause.pair(":"), linear.fit
    a, b = map(_columns, pair)
    lacking = [_columns(covariate) for covariate in pair if covariate.role == "unused"]
    columns = np.vstack([(a[:, None] * b).reshape(-1, len(fit.z)), *lacking])
    return linear_fit.with_terms(fit, columns) - fit.step()


def _varying_slope(cause: Cause, linear: Linearised) -> Array:
    (x, group), fit = cause.pair("|"), linear.fit
    if len(columns := _columns(x)) > 1:
        raise UnavailableError("it is a slope for each of several levels")
    return linear_fit.with_varying(fit, group.bins.codes, columns[0]) - fit.step()


def _confounded_effects(cause: Cause, linear: Linearised) -> Array:
    (x, group), fit = cause.pair("|"), linear.fit
    codes, counts = group.bins.codes, group.bins.counts
    means = np.array([(np.bincount(codes, column) / counts)[codes] for column in _columns(x)])
    return linear_fit.with_terms(fit, means) - fit.step()


def _spread(cause: Cause, linear: Linearised) -> Array:
    if cause.subject.outcome.discrete:
        return _dispersion(cause, linear)
    before, gain = cause.amended()
    # The amendment rescales each score's interval, so its width shows the factor.
    factors = (gain.left.upper - gain.left.lower)[0] / (before.upper - before.lower)[0]
    weights = factors**2 / np.mean((factors * linear.fit.z) ** 2)
    return linear_fit.with_weights(linear.fit, weights) - linear.fit.step()


def _serial_dependence(cause: Cause, linear: Linearised) -> Array:
    timeline = cause.design.timeline
    assert isinstance(timeline, Timeline)
    series = tuple(in_order(timeline))
    return linear_fit.with_autoregression(linear.fit, series) - linear.fit.step()


def _tails(cause: Cause, linear: Linearised) -> Array:
    if cause.subject.outcome.discrete:
        return _dispersion(cause, linear)
    if cause.finding.diagnosis == "tails" and cause.finding.effect < 0:
        raise UnavailableError(_CHANGES_MEANING)
    return linear_fit.with_heavy_tails(linear.fit) - linear.fit.step()


def _dispersion(cause: Cause, linear: Linearised) -> Array:
    fit, mean = linear.of_poisson()
    if np.mean((cause.subject.y - mean) ** 2 - mean) <= 0:
        raise UnavailableError(_CHANGES_MEANING)
    return linear_fit.negative_binomial(fit, cause.subject.y, mean)


_REPAIRS: dict[str, Callable[[Cause, Linearised], Array]] = {
    "mean": _mean,
    "interaction": _interaction,
    "varying slope": _varying_slope,
    "confounded effects": _confounded_effects,
    "spread": _spread,
    "serial dependence": _serial_dependence,
    "tails": _tails,
    "outliers": _tails,
    "dispersion": _dispersion,
}
