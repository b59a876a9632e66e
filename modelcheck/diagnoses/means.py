"""A mean that is off along some axis, or for a nominal variable the chance of a category."""

from dataclasses import dataclass, replace

import numpy as np

from modelcheck.diagnoses.axes import Axis
from modelcheck.diagnoses.base import Context, Description, Feature, Measured, Probe
from modelcheck.diagnoses.linear import LinearProbe
from modelcheck.diagnoses.repairs.writer import Writer
from modelcheck.diagnoses.residuals import Residuals, mean_residuals_of, residuals_of
from modelcheck.diagnoses.trends import Residual, Trend
from modelcheck.diagnoses.words import Words, literal, region
from modelcheck.model.outcome import Support
from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments import structure

# Group effects that are refitted leave less than this share of the variance of the group means.
_GROUPS_FITTED = 0.6
# A coefficient for each level fits its mean only nearly, if the likelihood is not normal. What is
# left is a matter of shape, and would be misnamed.
_LEVELS_FITTED = 0.2
# A shift in some rows is small only if it is less than this many times a small typical shift.
_LOCAL = 2.5


class Mean(Trend):
    name, weight = "mean", 1.5
    quantity, unit, wiggly = "mean score, data minus model", 1.0, 0.4
    # Thresholds in the wrong places bend the scores along every covariate.
    follows = frozenset({"categories"})
    degree, fixed = 10, staticmethod(structure.fixed_shift)
    varying = staticmethod(lambda groups, working: structure.varying_shift(groups, None, working))
    words = Words(
        headline="The mean is off along {by}",
        size="typically by {size:.2g} sd",
        advice="Add {by} to the model, as a predictor or as group effects.",
        where=region("above", "below"),
    )

    def residual(self, context: Context) -> Residual:
        return context.once("means", mean_residuals_of).raw

    def repair(self, axis: Axis, write: Writer) -> str:
        return write.trend(axis.covariate) if axis.covariate and not axis.covariate.is_known else ""

    def joined(self, channels: list[LinearProbe], axis: Axis, context: Context) -> Probe:
        first, words = channels[0], replace(channels[0].words, advice=self._advice(axis))
        if axis.covariate and axis.covariate.role == "index" and len(axis.labels) > 4:
            channels = [replace(x, absorbed_below=_GROUPS_FITTED) for x in channels]
        elif len(axis.labels) == 2 or (axis.labels and axis.positions is None):
            channels = [replace(x, absorbed_below=_LEVELS_FITTED) for x in channels]
        residuals = (
            context.once("means", mean_residuals_of) if len(channels) > 1 else residuals_of(context)
        )
        return _Means(
            [replace(x, words=words) for x in channels],
            residuals,
            context.support,
            first.by,
            first.weight,
            first.is_hint,
        )

    def _advice(self, axis: Axis) -> str:
        """Suit the advice to the covariate, and to what the model already does with it."""
        covariate = axis.covariate
        if covariate is None and axis.lag:
            return "Make each step a nonlinear function of {by}, as with a threshold."
        if covariate is None:
            return "Try another link function, or nonlinear terms and interactions."
        if covariate.is_known:
            return "Add {by} to the predictor too, or try a likelihood with more spread."
        if covariate.role == "index":
            return "Try effects for {by}, or a wider or heavier-tailed prior on them."
        if covariate.role == "predictor" and covariate.numbers is None:
            return "Give each level of {by} a coefficient of its own."
        return (
            "Give {by} a transform, a spline or an interaction."
            if covariate.role == "predictor"
            else self.words.advice
        )


@dataclass(frozen=True, eq=False)
class _Means(Probe):
    """The trend of each channel as one row, sized in units that suit the variable."""

    channels: list[LinearProbe]
    residuals: Residuals
    support: Support
    by: str = ""
    weight: float = 1.0
    is_hint: bool = False

    @property
    def features(self) -> list[Feature]:
        return self.channels[0].features

    def is_absorbed(self, measured: Measured) -> bool:
        return all(probe.is_absorbed(measured) for probe in self.channels)

    def _each(self, measured: Measured) -> list[tuple[Array, Array]]:
        return measured.once(self, lambda: [probe.statistics(measured) for probe in self.channels])

    def statistics(self, measured: Measured) -> tuple[Array, Array]:
        if len(self.channels) == 1:
            return self.channels[0].statistics(measured)
        # One category may be off, or many a little.
        each, weights = np.array([x for x, _ in self._each(measured)]), self._each(measured)[0][1]
        return np.concatenate([each.max(axis=0), each.sum(axis=0)], axis=2), np.tile(weights, 2)

    def describe(self, measured: Measured, strongest: int, levels: Array) -> Description:
        channel, strongest = 0, strongest % len(self.channels[0].contrasts)
        if len(self.channels) > 1:
            channel = int(np.argmax([x[:, 0, strongest].mean() for x, _ in self._each(measured)]))
        probe = self.channels[channel]
        own_levels = levels.reshape(-1, len(probe.contrasts)).sum(axis=0) / len(self.channels)
        seen, scale = (
            probe.describe(measured, strongest, own_levels),
            self.residuals.scales[channel],
        )
        # Discrete and shrunken scores vary less than a standard normal does.
        variance = measured.raw(probe.features[-1])[:, 1:].mean()
        spread = max(float(np.sqrt(variance)), 1e-12)
        if len(self.channels) > 1 and self.support is not Support.NOMINAL:
            # One column's sums were scaled up to all the rows, and their variance with them.
            spread /= np.sqrt(len(self.channels))
        effect, profile = seen.effect / spread, seen.profile
        # A large shift in a few rows is not small, however many other rows there are.
        surely = float((np.abs(profile.values) - profile.band).max()) / spread
        words = self._worded(seen.words, self.residuals.categories[channel])
        if scale.ratio == "an odds ratio":
            words = replace(words, size=lambda x: f"typically by {scale.phrase(x * scale.per_sd)}")
        return seen._replace(
            effect=effect,
            detectable=seen.detectable / spread,
            words=words,
            small=scale.is_small(max(effect, surely / _LOCAL)),
        )

    def _worded(self, words: Words, category: str) -> Words:
        if category:
            quantity = "chance" if self.support is Support.NOMINAL else "mean"
            return replace(
                words,
                headline=words.headline.replace("mean", literal(f"{quantity} of {category}"), 1),
                advice=words.advice.removesuffix(".")
                + literal(f", in the predictor of {category}."),
            )
        if self.support is Support.ORDERED:
            return replace(
                words,
                headline=words.headline.replace(
                    "mean is off", "categories are too high or too low"
                ),
                where=region("in higher categories than", "in lower categories than"),
            )
        return words
