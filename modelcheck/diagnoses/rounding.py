"""Values that were rounded, or that pile up at one number, on the data's own scale.

Every measurement is recorded to some unit, and a fine one is no misfit. So the replicates of a
continuous variable are rounded to the data's unit, which says nothing of where the values lie.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from modelcheck.diagnoses.base import (
    NEEDS_REPLICATES,
    OF_THE_LIKELIHOOD,
    BaseDiagnosis,
    Context,
    Description,
    Explanation,
    Feature,
    Measured,
    Probe,
    Skipped,
)
from modelcheck.diagnoses.linear import View
from modelcheck.diagnoses.words import Words, literal
from modelcheck.model.outcome import Support
from modelcheck.references.base import Sets
from modelcheck.runtime.arguments import Array
from modelcheck.stats.heaping import (
    MULTIPLES,
    count_spikes,
    excess_at_multiples,
    is_countable,
    piles,
    recording_unit,
)
from modelcheck.stats.ranking.sensitivity import MARGIN, bounds, with_own_chance

# Rounding to less than this share of the noise adds under 0.4% to its variance.
_HARMLESS = 0.2
# A unit of this share of the noise adds 5%, and is a misfit in itself.
_COARSE = 0.8
_COMMONEST = (5, 10)
_LARGEST_SPIKE = 200
# Continuous replicates never tie, so this floor stands for their spread.
_LEAST_SPREAD = 0.7
# A point mass has no gain on the scale of a density. This puts it after any strong fault.
_GAIN = 12.0
_WORDS = Words(
    headline="",
    size="{effect:.1%} of observations",
    advice="Treat those values as intervals, or give them a mass of their own in a mixture.",
    small=0.02,
)


class Rounding(BaseDiagnosis):
    name, weight = "rounding", 1.8

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        if context.reference.multiplied:
            yield NEEDS_REPLICATES
        elif context.support in (Support.COUNTS, Support.INTEGERS):
            yield _of_counts(context)
        elif context.support is Support.CONTINUOUS and not context.subject.latent:
            yield _of_measurements(context)
        else:
            yield Skipped("the variable is neither a count nor a measurement")


def _noise(context: Context) -> float:
    """Return the typical sd of one observation, from the pilot's own spread."""
    pilot = context.pilot
    errors = pilot.y - pilot.fitted if pilot.judge.fitted_name == "fitted mean" else pilot.y
    return float(
        np.median(np.subtract(*np.quantile(errors.astype(float), [0.84, 0.16], axis=0))) / 2
    )


def _of_counts(context: Context) -> Probe | Skipped:
    pilot = context.pilot.y
    high, noise = np.quantile(pilot, 0.98), _noise(context)
    multiples = [m for m in MULTIPLES if _HARMLESS * noise <= m <= high and high > 4]
    top = int(min(high, _LARGEST_SPIKE))
    if not multiples and top < 2:
        return Skipped("the counts are too small to be rounded")
    headlines = [f"The data pile up at multiples of {m}" for m in multiples]
    labels = [f"multiples of {m}" for m in multiples]
    spikes = range(1, top + 1)
    return _Heaps(
        Feature("heaps", partial(_heaps_of_counts, multiples, top)),
        (*labels, *map(str, spikes)),
        (*headlines, *(f"The data pile up at {value}" for value in spikes)),
        multiples,
        np.array(
            [
                *[1 / context.n] * len(multiples),
                *(np.sqrt(2 * np.mean(pilot == v) / context.n) for v in spikes),
            ]
        ),
    )


def _heaps_of_counts(multiples: list[int], top: int, sets: Sets) -> Array:
    y = np.clip(sets.y, -(2**60), 2**60).astype(np.int64)
    parts = [excess_at_multiples(y, multiples, is_countable(np.abs(y)), True)] if multiples else []
    return np.concatenate([*parts, count_spikes(y, top)], axis=1)


def _of_measurements(context: Context) -> Probe | Skipped:
    # Censoring bounds and a hurdle's zeros are point masses that the model has.
    y, noise = context.subject.y.astype(float), _noise(context)
    values, counts = np.unique(context.pilot.y[:, :20_000], return_counts=True)
    y, atoms = y[~np.isin(y, values[counts > 1])], values[counts > 1]
    unit, (piled, _) = recording_unit(y), piles(y) if y.size else (y, y)
    labels, headlines, measures = [], [], []
    multiples = [m for m in MULTIPLES if unit and _HARMLESS * noise <= m * unit <= np.ptp(y) / 2]
    if unit and multiples and unit < _COARSE * noise:
        aligned = abs(y[0] / unit - round(y[0] / unit)) < 0.02
        # A score by rank covers a small interval although its value is no point mass.
        widths = _widths(context.pilot)[~np.isin(context.pilot.y, atoms)]
        widest = 1e-6 + 1.5 * (np.quantile(widths, 0.9) if widths.size else 0)
        origin = 0.0 if aligned else y[0]
        measures.append(partial(_heaps_on_grid, multiples, unit, origin, aligned, widest))
        labels += [f"multiples of {m * unit:.6g}" for m in multiples]
        headlines += [f"The data pile up at {label}" for label in labels]
    multiples = multiples[: len(labels)]
    if unit and unit >= _COARSE * noise:
        measures.append(partial(_on_grid, unit, y[0]))
        labels.append(f"steps of {unit:.6g}")
        headlines.append(
            f"The data are rounded to steps of {unit:.6g}, which is coarse beside their noise"
        )
    elif piled.size:
        measures.append(partial(_in_piles, piled))
        labels.append(
            ", ".join(f"{value:.6g}" for value in piled[:4])
            + (" and others" if len(piled) > 4 else "")
        )
        headlines.append(f"The data pile up at {labels[-1]}")
    if not measures:
        return Skipped("the values are neither coarsely recorded nor piled up")
    feature = Feature(
        "heaps", lambda sets: np.concatenate([measure(sets) for measure in measures], axis=1)
    )
    return _Heaps(
        feature, tuple(labels), tuple(headlines), multiples, np.full(len(labels), 1 / context.n)
    )


def _widths(sets: Sets) -> Array:
    """Return the share of its distribution that each value's score covers."""
    cdf = sets.scores.cdf
    return np.zeros(sets.y.shape) if cdf is None else cdf[1] - cdf[0]


def _heaps_on_grid(
    multiples: list[int], unit: float, origin: float, aligned: bool, widest: float, sets: Sets
) -> Array:
    steps = np.rint(np.clip((sets.y - origin) / unit, -(2**60), 2**60)).astype(np.int64)
    return excess_at_multiples(steps, multiples, _widths(sets) < widest, aligned)


def _on_grid(unit: float, origin: float, sets: Sets) -> Array:
    steps = (sets.y - origin) / unit
    return np.count_nonzero(np.abs(steps - np.rint(steps)) < 0.02, axis=1, keepdims=True).astype(
        float
    )


def _in_piles(values: Array, sets: Sets) -> Array:
    return np.isin(sets.y, values).sum(axis=1, keepdims=True).astype(float)


@dataclass(frozen=True)
class _Heaps(Probe):
    """The excess at each of ``multiples``, which come first, and at any single values."""

    feature: Feature
    labels: tuple[str, ...]
    headlines: tuple[str, ...]
    multiples: list[int]
    to_shares: Array

    @property
    def features(self) -> list[Feature]:
        return [self.feature]

    def _parts(self) -> list[tuple[Array, float]]:
        """Return the columns of each statistic, and its weight."""
        columns, multiples = np.arange(len(self.labels)), np.array(self.multiples)
        usual = [(columns[: len(multiples)][multiples == m], 1.0) for m in _COMMONEST]
        others = columns[: len(multiples)][~np.isin(multiples, _COMMONEST)]
        return [
            part
            for part in (*usual, (others, 0.5), (columns[len(multiples) :], 0.5))
            if part[0].size
        ]

    def _standardised(self, measured: Measured) -> Array:
        values = measured.adjusted(self.feature)
        return values / np.maximum(values[:, 1:].std(axis=(0, 1)), _LEAST_SPREAD)

    def statistics(self, measured: Measured) -> tuple[Array, Array]:
        values, (columns, weights) = self._standardised(measured), zip(*self._parts(), strict=True)
        return np.stack([values[..., own].max(axis=2) for own in columns], axis=2), np.array(
            weights
        )

    def describe(self, measured: Measured, strongest: int, levels: Array) -> Description:
        own = self._parts()[strongest][0]
        worst = int(own[self._standardised(measured)[:, 0, own].mean(axis=0).argmax()])
        profile = View(
            self.feature,
            self.to_shares,
            "values",
            "excess share, data minus model",
            labels=self.labels,
        )(measured)
        words = replace(_WORDS, headline=literal(self.headlines[worst]))
        # A pile at one count is what a wrong law for counts leaves. Multiples have no other cause.
        is_spike = worst >= len(self.multiples) and measured.run.request.subject.outcome.discrete
        explanation = (
            Explanation(follows=OF_THE_LIKELIHOOD) if is_spike else Explanation(gain=_GAIN)
        )
        effect = max(0.0, float(profile.values[worst]))
        detectable = self._detectable(measured, levels[0])
        return Description(
            "", effect, profile, words, explanation=explanation, detectable=detectable
        )

    def _detectable(self, measured: Measured, level: float) -> float:
        """Size the commonest kind of heap, which is the first statistic's."""
        own, n = self._parts()[0][0], measured.run.request.subject.outcome.size
        critical = bounds(self._standardised(measured)[:, 1:, own].max(axis=2), level)[1]
        spreads = np.maximum(
            measured.adjusted(self.feature)[:, 1:, own].std(axis=(0, 1)), _LEAST_SPREAD
        )
        return with_own_chance(critical + MARGIN, n * (spreads * self.to_shares[own]).max()) / n
