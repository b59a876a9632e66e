"""The per-row residual that every diagnosis of structure crosses with the design.

A missing term makes a parameter of the likelihood vary along something that the model ignores. Its
score test is a linear or a quadratic form in that parameter's residual.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from modelcheck.diagnoses.base import Context, Measured
from modelcheck.model.outcome import Support
from modelcheck.references.base import Sets
from modelcheck.results.text import label_text
from modelcheck.runtime.arguments import Array

# A shift of a tenth of the noise seldom changes a conclusion.
_SMALL_SHIFT = 0.1
# For even odds that is an odds ratio of 1.22. For a rare outcome, it is a far larger one.
_SMALL_ODDS_RATIO = 1.25
# Keeps a category that is hardly ever seen from counting as much as the others.
_RARE_CATEGORY = 2.0
# Keeping columns apart multiplies the work by their number.
_MOST_COLUMNS = 12


@dataclass(frozen=True)
class Scale:
    """The units in which a user knows a shift: the response's own, or the log of a ``ratio``.

    ``per_sd`` converts a shift of the residual, in its standard deviations.
    """

    per_sd: float
    ratio: str = ""

    def phrase(self, shift: float) -> str:
        """Write a shift that is already on this scale."""
        return f"{self.ratio} of {np.exp(min(shift, 50)):.3g}" if self.ratio else f"{shift:.3g}"

    def is_small(self, in_sd: float) -> bool:
        """Judge a typical shift, given in standard deviations."""
        if self.ratio == "an odds ratio":
            return bool(abs(in_sd) * self.per_sd < np.log(_SMALL_ODDS_RATIO))
        return bool(abs(in_sd) < _SMALL_SHIFT)


@dataclass(frozen=True)
class Residuals:
    """The residual of the likelihood's predictor, or for a nominal variable of each category's.

    Attributes
    ----------
    categories, scales
        The name and the units of each channel. A single channel has no name.
    variance
        The usual variance of ``raw``.
    """

    raw: Callable[[Sets], Array]
    categories: tuple[str, ...]
    scales: tuple[Scale, ...]
    variance: float

    def __call__(self, sets: Sets) -> Array:
        """Return (sets, channels, n), centred and with at most unit variance in each set.

        A wrong location, heavy tails or overdispersion then do not pass for structure.
        """
        return sets.once("residuals", self._standardised)

    def flat(self, sets: Sets) -> Array:
        """Return the same with each channel as a set of its own, (sets × channels, n)."""
        values = self(sets)
        return values.reshape(-1, values.shape[2])

    def summed(self, sums: Array) -> Array:
        """Average quadratic forms of `flat` over each set's channels."""
        return sums.reshape(-1, len(self.scales), *sums.shape[1:]).mean(axis=1)

    def observed(self, measured: Measured) -> Array:
        """Return the data's own, (channels, n)."""
        return np.mean([self(sample.observed)[0] for sample in measured.run.samples], axis=0)

    def _standardised(self, sets: Sets) -> Array:
        values = self.raw(sets)
        values = values - values.mean(axis=2, keepdims=True)
        own = np.vecdot(values, values).mean(axis=1) / values.shape[2]
        values /= np.sqrt(np.maximum(own, self.variance))[:, None, None]
        return values


def residuals_of(context: Context) -> Residuals:
    """Return the residual that suits the variable."""
    return context.once("residuals", _residuals)


def mean_residuals_of(context: Context) -> Residuals:
    """Return the plain scores, apart for each category or each column of a joint likelihood.

    A curve in one column would otherwise be diluted by the rest, or cancel against them.
    """
    usual, outcome = residuals_of(context), context.subject.outcome
    if context.support is Support.NOMINAL:
        return usual
    if not context.has_joint_rows or outcome.shape[-1] > _MOST_COLUMNS:
        return replace(usual, raw=_scores)
    axis, count = len(outcome.shape) - 1, outcome.shape[-1]
    members = outcome.along(axis, np.arange(count)) == np.arange(count)[:, None]
    labels = tuple(f"{outcome.dims[axis]} {label_text(label)}" for label in outcome.labels(axis))
    return Residuals(
        lambda sets: _scores(sets) * members * count,
        labels,
        usual.scales * count,
        usual.variance * count,
    )


def _residuals(context: Context) -> Residuals:
    pilot, support = context.pilot, context.support
    raw: Callable[[Sets], Array] = _scores
    categories, has_mean = ("",), pilot.judge.fitted_name == "fitted mean"
    if support is Support.NOMINAL and context.chances:
        shares = context.chances(pilot.params, pilot.values).mean(axis=(0, 2))
        spreads = np.sqrt(shares * (1 - shares) + _RARE_CATEGORY / context.n)
        raw = partial(_of_categories, context.chances, spreads)
        scales = [Scale(1 / spread, "an odds ratio") for spread in spreads]
        return Residuals(raw, context.chances.labels, tuple(scales), _variance(raw(pilot)))
    errors = np.square(pilot.y - pilot.fitted) if has_mean else np.ones(1)
    scale = Scale(1.0)
    if support is Support.COUNTS and has_mean:
        # The variance of a count is taken as μ + κ μ², which a negative binomial's is exactly.
        mean = np.broadcast_to(pilot.fitted, errors.shape)
        extra = max(
            0.0,
            float(
                np.mean((errors - mean) / (mean + 1) ** 2)
                / np.mean((mean / (mean + 1)) ** 2 + 1e-300)
            ),
        )
        raw = partial(_of_counts, extra)
        scale = Scale(float(np.mean(mean / (1 + extra * mean)) + 1e-12) ** -0.5, "a rate ratio")
    elif support is Support.BINARY:
        information = errors.mean() if has_mean else pilot.y.var()
        scale = Scale(float(information + 1 / context.n) ** -0.5, "an odds ratio")
    elif support is Support.ORDERED:
        # A logistic shift has information 1/3, less what the cutting into categories loses.
        scale = Scale(float(np.sqrt(3 / _variance(raw(pilot)))), "an odds ratio")
    elif has_mean and np.isfinite(errors).all():
        scale = Scale(float(np.sqrt(np.median(errors.mean(axis=1)))))
    return Residuals(raw, categories, (scale,), _variance(raw(pilot)))


def _variance(values: Array) -> float:
    return float(np.median(values.var(axis=2).mean(axis=1))) or 1.0


def _scores(sets: Sets) -> Array:
    return sets.scores.mean[:, None]


def _of_counts(extra: float, sets: Sets) -> Array:
    """Weigh each score by the root of its information on the log of the rate."""
    information = sets.fitted / (1 + extra * sets.fitted) + 1e-300
    return (sets.scores.mean * np.sqrt(information / information.mean(axis=1, keepdims=True)))[
        :, None
    ]


def _of_categories(chances: Callable[..., Array], spreads: Array, sets: Sets) -> Array:
    return category_errors(chances, sets) / spreads[:, None]


def category_errors(chances: Callable[..., Array], sets: Sets) -> Array:
    """Return each category's indicator less its chance, (sets, categories, n)."""
    expected = sets.once("chances", lambda sets: chances(sets.params, sets.values))
    return (sets.y[:, None] == np.arange(expected.shape[1])[:, None]) - expected
