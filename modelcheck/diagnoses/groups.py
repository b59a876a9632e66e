"""Diagnoses of the group effects themselves: an odd one, or a link with a covariate."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from modelcheck.diagnoses.base import (
    BAND_PROB,
    BaseDiagnosis,
    Context,
    Description,
    Explanation,
    Feature,
    Measured,
    Probe,
    Skipped,
)
from modelcheck.diagnoses.terms import Term, guess_among, terms_of
from modelcheck.diagnoses.words import Words, literal, region, worst_labels
from modelcheck.model.design.groupings import Grouping
from modelcheck.references.base import Sets
from modelcheck.results.finding import Profile
from modelcheck.runtime.arguments import Array, Params
from modelcheck.runtime.streams import Stream, stream
from modelcheck.stats.amendments import structure
from modelcheck.stats.binning import Bins
from modelcheck.stats.curves import smoother
from modelcheck.stats.ranking.bands import band_of_curves
from modelcheck.stats.ranking.sensitivity import MARGIN, beside_own_noise, bounds, of_correlation

if TYPE_CHECKING:
    from modelcheck.model.design.effects import Effects

# Fewer groups say nothing of the distribution that their effects come from.
_FEWEST_GROUPS = 5
# Every replicate's effects are kept, so only the largest groups are examined beyond this number.
_MOST_GROUPS = 5000
# A group mean that the model has keeps less than this share of its variance after the refit.
_FITTED = 0.05
# A covariate with less of its variance between the groups, or within them, is of one level only.
_ONE_LEVEL = 0.002
_N_WORST = 10


@dataclass(frozen=True, eq=False)
class _Population:
    """The effects of one grouping, for the ``groups`` that are examined."""

    grouping: Grouping
    effects: "tuple[Effects, ...]"
    groups: Array
    entries: tuple[Array, ...]
    is_redrawn: bool

    @property
    def feature(self) -> Feature:
        return Feature(
            f"effects of {self.grouping.name}", partial(_of_sets, self.effects, self.entries)
        )

    def values(self, measured: Measured) -> Array:
        """Return the effects in their own sd, (anchors, sets, effects, groups), data first."""
        return measured.once(self, lambda: self._values(measured))

    def _values(self, measured: Measured) -> Array:
        if self.is_redrawn:
            values = measured.adjusted(self.feature)
            return values.reshape(*values.shape[:2], -1, len(self.groups))
        # Replicates keep effects that the data pin down. An anchor's effects are then compared with
        # draws from their prior, of which they are one if the model holds.
        rng, found = stream(measured.run.request.seed, Stream.EFFECTS), []
        for anchor in measured.run.reference.anchors:
            drawn = anchor.params
            for effects in self.effects:
                drawn = effects.redrawn(drawn, anchor.size, rng)
            found.append(
                np.concatenate(
                    [_standard(self.effects, self.entries, x) for x in (anchor.params, drawn)]
                )
            )
        return np.array(found)


def _standard(effects: "tuple[Effects, ...]", entries: tuple[Array, ...], params: Params) -> Array:
    """Scale each set's effects by their own spread, and so forget the anchor's."""
    parts = [one.standardised(params)[..., at] for one, at in zip(effects, entries, strict=True)]
    size = max(map(len, parts))
    values = np.concatenate([np.broadcast_to(x, (size, *x.shape[1:])) for x in parts], axis=1)
    return _scaled(np.nan_to_num(values, posinf=0, neginf=0))


def _scaled(values: Array) -> Array:
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred / np.sqrt(np.vecdot(centred, centred)[..., None] / values.shape[-1] + 1e-300)


def _of_sets(effects: "tuple[Effects, ...]", entries: tuple[Array, ...], sets: Sets) -> Array:
    values = _standard(effects, entries, sets.params)
    return np.broadcast_to(values.reshape(len(values), -1), (len(sets.values), values[0].size))


def _populations(context: Context) -> list[_Population | Skipped]:
    found: list[_Population | Skipped] = []
    if context.reference.kind not in ("calibrated", "posterior") or context.reference.multiplied:
        return [Skipped("it needs replicates at posterior draws")]
    for grouping in context.design.groupings:
        effects = tuple(one for one in grouping.effects if one.is_exchangeable and one.can_redraw)
        if not effects:
            continue
        if grouping.size < _FEWEST_GROUPS:
            found.append(Skipped(f"there are fewer than {_FEWEST_GROUPS} groups", by=grouping.name))
            continue
        if grouping.size > _MOST_GROUPS:
            found.append(
                Skipped(
                    f"only the {_MOST_GROUPS} largest are examined",
                    by=f"small groups of {grouping.name}",
                )
            )
        groups = np.sort(np.argsort(-grouping.covariate.bins.counts, kind="stable")[:_MOST_GROUPS])
        rows = np.unique(grouping.codes, return_index=True)[1][groups]
        is_redrawn = all(len(context.pilot.params[one.name]) > 1 for one in effects)
        found.append(
            _Population(
                grouping, effects, groups, tuple(one.entries[rows] for one in effects), is_redrawn
            )
        )
    return found or [Skipped("the model has no exchangeable group effects")]


class _OfEffects(BaseDiagnosis):
    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        for population in context.once("populations", _populations):
            if isinstance(population, Skipped):
                yield population
            else:
                yield from self.of_population(population, context)

    @abstractmethod
    def of_population(
        self, population: _Population, context: Context
    ) -> Iterator[Probe | Skipped]: ...


@dataclass(frozen=True)
class _EffectsProbe(Probe):
    population: _Population
    by: str = ""

    @property
    def features(self) -> list[Feature]:
        return [self.population.feature] if self.population.is_redrawn else []


class OutlyingGroup(_OfEffects):
    name, weight = "outlying group", 1.5

    def of_population(self, population: _Population, context: Context) -> Iterator[Probe | Skipped]:
        yield _Farthest(population, population.grouping.name)


class _Farthest(_EffectsProbe):
    """The largest effect, and the tails and skew of them all."""

    def _values(self, measured: Measured) -> Array:
        def standardised() -> Array:
            # A small group's effect is shrunk more, and so counts in units of its own spread.
            values = self.population.values(measured)
            return _scaled(values / np.maximum(values[:, 1:].std(axis=(0, 1)), 0.05))

        return measured.once((self.population, "farthest"), standardised)

    def statistics(self, measured: Measured) -> tuple[Array, Array]:
        values = self._values(measured)
        skew = np.abs(np.vecdot(values, np.hypot(values, 1)))
        tails = -np.log1p(values * values / 3).sum(axis=3)
        found = [x.max(axis=2) for x in (np.abs(values).max(axis=3), tails, skew)]
        return np.stack(found, axis=2), np.array([0.7, 0.15, 0.15])

    def describe(self, measured: Measured, strongest: int, levels: Array) -> Description:
        values, group = self._values(measured), self.population.grouping.covariate
        farthest = np.abs(values[:, 1:]).max(axis=(2, 3))
        observed = values[:, 0].mean(axis=0)
        observed = observed[np.abs(observed).max(axis=1).argmax()]
        worst = np.argsort(-np.abs(observed))[:_N_WORST]
        profile = Profile(
            axis=group.name,
            quantity="effect, in sd of the effects",
            values=observed[worst],
            band=np.full(len(worst), np.quantile(farthest, BAND_PROB)),
            labels=tuple(group.labels[i] for i in self.population.groups[worst]),
        )
        what = (
            "One group of {by} stands apart",
            "The effects of {by} have heavy tails",
            "The effects of {by} are skewed",
        )
        gain = -len(observed) / 2 * np.log1p(
            -min(observed[worst[0]] ** 2 / len(observed), 0.999)
        ) - np.log(len(observed))
        words = Words(
            headline=what[strongest],
            size="the farthest is {size:.1f} sd out",
            advice="Check that group, or give the effects of {by} a prior with heavier tails.",
            where=worst_labels,
        )
        return Description(
            self.by,
            float(observed[worst[0]]),
            profile,
            words,
            guess=guess_among(group),
            explanation=Explanation(
                gain=gain,
                follows=frozenset({"confounded effects"}),
                repair=lambda write: write.heavy_effects(self.population.effects[0].name, group),
            ),
            detectable=beside_own_noise(bounds(farthest, levels.sum())[1] + MARGIN, len(observed)),
        )


class ConfoundedEffects(_OfEffects):
    name = "confounded effects"

    def of_population(self, population: _Population, context: Context) -> Iterator[Probe | Skipped]:
        grouping, found = population.grouping, False
        counts = grouping.covariate.bins.counts
        for term in terms_of(context):
            means = np.array([np.bincount(grouping.codes, x) / counts for x in term.columns])
            between = (means**2 @ counts).sum() / np.square(term.columns).sum()
            if (
                _ONE_LEVEL < between < 1 - _ONE_LEVEL
                and means[:, population.groups].std(axis=1).all()
            ):
                found = True
                yield _Confounding(
                    population, f"{term.name}|{grouping.name}", term, means[:, population.groups]
                )
        if not found:
            yield Skipped("no covariate varies both within and between them", by=grouping.name)


@dataclass(frozen=True, kw_only=False)
class _Confounding(_EffectsProbe):
    """The correlation of the effects with the groups' means of a covariate."""

    term: Term = None  # type: ignore[assignment]
    means: Array = None  # type: ignore[assignment]

    def _correlations(self, measured: Measured) -> Array:
        return self.population.values(measured) @ _scaled(self.means).T / self.means.shape[1]

    def statistics(self, measured: Measured) -> tuple[Array, Array]:
        return np.square(self._correlations(measured)).sum(axis=3).max(
            axis=2, keepdims=True
        ), np.ones(1)

    def is_absorbed(self, measured: Measured) -> bool:
        return bool(self._correlations(measured)[:, 1:].var() * self.means.shape[1] < _FITTED)

    def describe(self, measured: Measured, strongest: int, levels: Array) -> Description:
        term, group = self.term, self.population.grouping.covariate
        correlations = self._correlations(measured)[:, 0].mean(axis=0)
        effect, column = np.unravel_index(np.abs(correlations).argmax(), correlations.shape)
        values, x = self.population.values(measured)[:, :, effect], term.covariate.numbers
        means = (
            self.means[column]
            if x is None
            else (np.bincount(group.bins.codes, x) / group.bins.counts)[self.population.groups]
        )
        bins = Bins.of_numbers(means, 16)
        shown, matrix = smoother(bins.counts)
        curves = values[:, :200] @ matrix[bins.codes]
        profile = Profile(
            axis=f"mean of {term.name} in the group",
            quantity="effect, in sd of the effects",
            values=curves[:, 0].mean(axis=0),
            band=band_of_curves(curves[:, 1:].reshape(-1, curves.shape[2]), BAND_PROB),
            positions=np.asarray(bins.positions)[shown],
        )
        explanation = Explanation(
            amendment=lambda working: structure.varying_shift(group.bins.codes, None, working),
            gain=-len(means) / 2 * np.log1p(-min(correlations[effect, column] ** 2, 0.999)),
            follows=frozenset({"outlying group"}),
            repair=lambda write: write.group_means(term.covariate, group),
        )
        words = replace(
            _CONFOUNDED,
            headline=literal(f"The effects of {group.name} are linked to its means of {term.name}"),
            advice=literal(f"Add each {group.name}'s mean of {term.name} as a predictor."),
        )
        critical = np.sqrt(bounds(self.statistics(measured)[0][:, 1:], levels[0])[1])
        return Description(
            self.by,
            float(correlations[effect, column]),
            profile,
            words,
            guess=guess_among(term.covariate, group),
            explanation=explanation,
            detectable=of_correlation(critical, (len(means) - 3) ** -0.5),
        )


_CONFOUNDED = Words(
    headline="",
    size="correlation {effect:+.2g}",
    advice="",
    small=0.1,
    where=region("above", "below"),
)
