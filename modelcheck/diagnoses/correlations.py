"""Residuals that go together: between columns, items or variables observed on the same units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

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
from modelcheck.diagnoses.linear import LinearProbe, View, both_ways, mean_effect
from modelcheck.diagnoses.residuals import Residuals, residuals_of
from modelcheck.diagnoses.terms import guess_among
from modelcheck.diagnoses.words import Words, literal, worst_labels
from modelcheck.model.design.groupings import Crossing
from modelcheck.references.base import Sets
from modelcheck.results.finding import Profile
from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments import structure
from modelcheck.stats.amendments.working import Gain, Working
from modelcheck.stats.ranking.bands import band_of_curves
from modelcheck.stats.ranking.projection import is_absorbed
from modelcheck.stats.ranking.sensitivity import bounds, of_correlation

if TYPE_CHECKING:
    from modelcheck.model.likelihood import Likelihood

# Every replicate's correlations are kept, and this many items have 3160.
_MOST_ITEMS = 80
# Each other variable is scored again for every block of replicates.
_MOST_PARTNERS = 12
# A free covariance matrix leaves less than this share of the correlations' variance.
_FITTED = 0.1
_WORDS = Words(
    headline="",
    size="correlation {effect:+.2g}",
    advice="Let them share a latent factor, or give their errors a joint distribution.",
    small=0.1,
)


class CorrelatedOutcomes(BaseDiagnosis):
    name = "correlated outcomes"

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        crossings, partners = context.design.crossings, context.partners
        if context.reference.kind == "prior" and partners:
            yield Skipped("variables are paired only given the parameters", by="other variables")
            partners = []
        if not crossings and not partners:
            yield Skipped("no two outcomes were found on the same units")
            return
        if context.reference.multiplied or not context.reference.tests_neighbours:
            yield (
                NEEDS_REPLICATES
                if context.reference.multiplied
                else Skipped("the fit is flexible", "model=")
            )
            return
        residuals, name = residuals_of(context), context.subject.outcome.name
        for i, crossing in enumerate(crossings):
            if crossing.cells.shape[1] > _MOST_ITEMS:
                yield Skipped(f"it has more than {_MOST_ITEMS} levels", by=crossing.items.name)
            else:
                feature = Feature(
                    f"correlations {i}", partial(_among_items, residuals, crossing.cells)
                )
                yield _Items(crossing, feature, crossing.items.name)
        for i, partner in enumerate(reversed(partners)):
            other = partner.subject.outcome.name
            by, one = f"{other}, {name}", np.ones(1)
            if i >= _MOST_PARTNERS:
                yield Skipped(f"only {_MOST_PARTNERS} other variables are paired with each", by=by)
                continue
            feature = Feature(
                f"with {other}", partial(_with_variable, residuals, partner.subject.likelihood)
            )
            yield LinearProbe(
                both_ways(feature, one),
                View(feature, one, "pair", "correlation, data minus model", labels=(by,)),
                mean_effect(feature, one),
                replace(_WORDS, headline=literal(f"The errors of {other} and {name} go together")),
                by,
                explanation=partial(_of_pair, feature, context.n),
                guess=f"the pairing of {other} with {name}" if partner.guessed else "",
                detectable=lambda _, lead: of_correlation(lead.critical, lead.null.std()),
            )


def _of_pair(correlation: Feature, n: int, measured: Measured) -> Explanation:
    return Explanation(gain=-n / 2 * np.log1p(-min(measured.observed(correlation)[0] ** 2, 0.999)))


def _with_variable(residuals: Residuals, other: "Likelihood", sets: Sets) -> Array:
    """Correlate with the other variable's own data, scored at each set's parameters."""
    theirs = other.scores(sets.params, other.observed(sets.params)).mean
    theirs = theirs - theirs.mean(axis=1, keepdims=True)
    theirs /= np.sqrt(np.vecdot(theirs, theirs) * theirs.shape[1] + 1e-300)[:, None]
    found = np.vecdot(residuals(sets), theirs[:, None])
    return np.take_along_axis(found, np.abs(found).argmax(axis=1, keepdims=True), axis=1)


def _among_items(residuals: Residuals, cells: Array, sets: Sets) -> Array:
    present = (cells >= 0).astype(float)
    table = residuals.flat(sets)[:, cells] * present
    products = residuals.summed(table.mT @ table) / np.maximum(present.T @ present, 1)
    # An item with large errors must not pass for one that is correlated, nor one with none.
    spread = np.sqrt(np.maximum(np.diagonal(products, axis1=1, axis2=2), 0.1))
    first, second = np.triu_indices(cells.shape[1], 1)
    return products[:, first, second] / (spread[:, first] * spread[:, second])


@dataclass(frozen=True)
class _Items(Probe):
    """The largest correlation, their mean, and the top eigenvalue of their matrix."""

    crossing: Crossing
    feature: Feature
    by: str = ""

    @property
    def features(self) -> list[Feature]:
        return [self.feature]

    def is_absorbed(self, measured: Measured) -> bool:
        return is_absorbed(
            measured.unfitted(self.feature), measured.adjusted(self.feature)[0, 1:], _FITTED
        )

    def statistics(self, measured: Measured) -> tuple[Array, Array]:
        return measured.once(self.feature, lambda: self._statistics(measured))

    def _statistics(self, measured: Measured) -> tuple[Array, Array]:
        values, size = measured.adjusted(self.feature), self.crossing.cells.shape[1]
        spread = values[:, 1:].std(axis=(0, 1))
        values = values / np.maximum(spread, 0.3 * np.median(spread) + 1e-300)
        found = [np.abs(values).max(axis=2)]
        if size > 2:
            found += [values.sum(axis=2), _top_eigenvalue(values, size)]
        return np.stack(found, axis=2), np.array([0.35, 0.25, 0.4][: len(found)])

    def describe(self, measured: Measured, strongest: int, levels: Array) -> Description:
        items, values = self.crossing.items, measured.observed(self.feature)
        first, second = np.triu_indices(len(items.labels), 1)
        profile = Profile(
            axis=items.name,
            quantity="correlation, data minus model",
            values=values,
            band=band_of_curves(measured.null(self.feature), BAND_PROB),
            labels=tuple(items.labels[i] for i in first),
            across=tuple(items.labels[i] for i in second),
        )
        shared = (
            values.mean()
            if strongest == 1
            else np.sqrt(max(0, np.mean(values**2) - measured.null(self.feature).var()))
        )
        words = replace(
            _WORDS,
            headline="The errors go together between the levels of {by}",
            size=(
                "correlation {effect:+.2g}",
                "correlation {effect:+.2g} on average",
                "correlation typically {size:.2g}",
            )[strongest],
            where=worst_labels,
        )
        spread = float(np.median(measured.null(self.feature).std(axis=0)))
        critical = bounds(self.statistics(measured)[0][:, 1:, 0], levels[0])[1] * spread
        effect = shared if strongest else values[np.abs(profile.reach).argmax()]
        return Description(
            self.by,
            float(effect),
            profile,
            words,
            guess=guess_among(items),
            explanation=Explanation(amendment=partial(_shared_factor, self.crossing.cells, values)),
            detectable=of_correlation(critical, spread),
        )


def _shared_factor(cells: Array, correlations: Array, working: Working) -> Gain:
    """Predict each item from the items before it, through the first factor of the correlations."""
    size = cells.shape[1]
    matrix = np.zeros((size, size))
    matrix[np.triu_indices(size, 1)] = correlations
    loadings, present = np.linalg.eigh(matrix + matrix.T)[1][:, -1], cells >= 0

    def earlier_items(z: Array) -> Array:
        table, found = z[cells] * present * loadings, np.zeros((1, len(z)))
        known = np.cumsum(loadings**2) - loadings**2
        found[0, cells[present]] = ((table.cumsum(axis=1) - table) * loadings / (known + 0.3))[
            present
        ]
        return found

    return structure.on_other_scores(earlier_items, working)._replace(size=size)


def _top_eigenvalue(upper: Array, size: int) -> Array:
    """Approach it by a few power iterations, which treat every set alike however far they get."""
    matrix, places = np.zeros((*upper.shape[:2], size, size), np.float32), np.triu_indices(size, 1)
    matrix[..., *places] = matrix[..., *places[::-1]] = upper
    start = np.vecdot(matrix, matrix).argmax(axis=-1)
    vector = np.take_along_axis(matrix, start[..., None, None], axis=2)[:, :, 0]
    for _ in range(6):
        # The shift keeps the most negative eigenvalue from winning.
        vector = (matrix @ vector[..., None])[..., 0] + np.float32(np.sqrt(size)) * vector
        vector /= np.sqrt(np.vecdot(vector, vector))[..., None] + np.float32(1e-30)
    return np.vecdot(vector, (matrix @ vector[..., None])[..., 0]).astype(float)
