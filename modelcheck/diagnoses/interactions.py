"""A product of two covariates that the model lacks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from modelcheck.diagnoses.base import (
    BaseDiagnosis,
    Context,
    Description,
    Explanation,
    Feature,
    Measured,
    Probe,
    Skipped,
)
from modelcheck.diagnoses.pictures import cell_means
from modelcheck.diagnoses.residuals import Residuals, residuals_of
from modelcheck.diagnoses.terms import Term, guess_among, is_alike, terms_of
from modelcheck.diagnoses.words import Words, literal, worst_labels
from modelcheck.references.base import Sets
from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments import structure
from modelcheck.stats.amendments.working import Gain, Working
from modelcheck.stats.ranking.sensitivity import beside_own_noise, bounds, shift_of_part

# The sums of every replicate are kept, and this many take 100 MB.
_MOST_SUMS = 25_000
# Multiplications for each data set. At 200 columns it allows 10,000 rows, in a few seconds.
_MOST_WORK = 4e8
# A product that the model has keeps less than this share of its variance after the refit. Small
# counts leave up to half of this, since their scores are not quite the likelihood's.
_FITTED = 0.1
# A pair that the user names counts as much as this many searches over all pairs.
_NAMED_WEIGHT = 4.0
_WORDS = Words(
    headline="",
    size="",
    advice="Add the interaction {by}.",
    where=worst_labels,
)


class Interaction(BaseDiagnosis):
    name = "interaction"

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        residuals, design = residuals_of(context), context.design
        known = {term.name: term for term in terms_of(context)}
        for names in design.pairs:
            if names[0] == names[1] or not set(names) <= set(known):
                yield Skipped("it needs two different covariates", by=":".join(names))
            else:
                yield _Pairs(
                    [known[name] for name in names], residuals, ":".join(names), _NAMED_WEIGHT
                )
        # A product with a grouping is a varying slope, and with the period a changing hazard.
        units, period = {grouping.name for grouping in design.groupings}, context.subject.period
        terms = [
            term
            for term in known.values()
            if term.name not in units
            and (period is None or not is_alike(term.columns[0], period - period.mean(), 0.9))
        ]
        widths = np.cumsum([len(term.columns) for term in terms])
        fitting = int(np.count_nonzero(len(residuals.scales) * widths**2 / 2 <= _MOST_SUMS))
        if fitting < len(terms):
            yield Skipped(
                f"only the first {fitting} covariates are paired",
                'by="a:b"',
                f"{len(terms) - fitting} covariates",
            )
        if fitting > 2 or (fitting == 2 and not design.pairs):
            screen = _Pairs(terms[:fitting], residuals, "", 1.0)
            if screen.stride > 1:
                yield Skipped(
                    f"so many pairs are screened on one row in {screen.stride}",
                    'by="a:b"',
                    "the other rows",
                )
            yield screen
        elif not design.pairs:
            yield Skipped("there are not two covariates")


class _Pairs(Probe):
    """The strongest of the products of some terms.

    Each sum of residual times product is divided by its spread among the refitted replicates, which
    allows for whatever the fitted terms explain of it.
    """

    def __init__(self, terms: Sequence[Term], residuals: Residuals, by: str, weight: float) -> None:
        self._terms, self._residuals, self.by, self.weight = terms, residuals, by, weight
        columns = np.concatenate([term.columns for term in terms], dtype=np.float32)
        owners = np.repeat(np.arange(len(terms)), [len(term.columns) for term in terms])
        self.stride = int(-(-len(residuals.scales) * len(columns) * columns.size // _MOST_WORK))
        self._columns = columns = np.ascontiguousarray(columns[:, :: self.stride])
        first, second = np.nonzero(owners[:, None] < owners)
        order = np.lexsort((owners[second], owners[first]))
        self._cells = first[order], second[order]
        pairs = np.column_stack([owners[x] for x in self._cells])
        self._pairs, self._starts = np.unique(pairs, axis=0, return_index=True)
        # The variance of each sum before any refit, for residuals of unit variance.
        plain = columns @ columns.T
        self._whole = ((columns**2 @ columns.T**2) - plain**2 / columns.shape[1])[self._cells]
        self._feature = Feature(
            f"products {by}", partial(_sums, residuals, columns, self.stride, self._cells)
        )

    @property
    def features(self) -> list[Feature]:
        return [self._feature]

    def statistics(self, measured: Measured) -> tuple[Array, Array]:
        return self._by_pair(measured).max(axis=2, keepdims=True), np.ones(1)

    def is_absorbed(self, measured: Measured) -> bool:
        return not np.isfinite(self._standard(measured)[1]).any()

    def describe(self, measured: Measured, strongest: int, levels: Array) -> Description:
        pair = int(self._by_pair(measured)[:, 0].mean(axis=0).argmax())
        a, b = (self._terms[i] for i in self._pairs[pair])
        sums, spreads = self._standard(measured)
        own = slice(self._starts[pair], np.append(self._starts, len(self._whole))[pair + 1])
        scores, spreads = sums[:, 0, :, own].mean(axis=0), spreads[:, own]
        channel, column = np.unravel_index(np.abs(scores).argmax(), scores.shape)
        # A score over its information is one Newton step for the missing coefficient.
        shift, scale = (
            scores[channel, column] / spreads[channel, column],
            self._residuals.scales[channel],
        )
        category = self._residuals.categories[channel]
        per = (
            " per sd of each"
            if a.covariate.numbers is not None or b.covariate.numbers is not None
            else ""
        )
        effect = float(shift * scale.per_sd)
        words = replace(
            _WORDS,
            headline=literal(
                f"The effect of {a.name}{category and f' on {category}'} depends on {b.name}"
            ),
            size=lambda x: f"by {scale.phrase(x)}{per}",
        )
        profile = cell_means(
            self._residuals.observed(measured)[channel],
            "mean residual, data minus model",
            a.covariate,
            b.covariate,
        )
        guess = guess_among(a.covariate, b.covariate)
        explanation = Explanation(
            amendment=partial(_product_of, a, b),
            repair=lambda write: write.product(a.covariate, b.covariate),
        )
        needed = self._needed(measured, sums[:, 1:, :, own], (channel, column), levels[0])
        detectable = beside_own_noise(needed, self._columns.shape[1]) / spreads[channel, column]
        return Description(
            f"{a.name}:{b.name}",
            effect,
            profile,
            words,
            scale.is_small(shift),
            guess,
            explanation,
            float(detectable * scale.per_sd),
        )

    def _needed(self, measured: Measured, null: Array, cell: tuple, level: float) -> float:
        """Return the shift, in sd, that one of a pair's sums needs to stand out among all pairs."""
        by_pair, squares = self._by_pair(measured)[:, 1:], np.square(null).sum(axis=(2, 3))
        critical = bounds(by_pair.max(axis=2), level)[1]
        if self._are_single(measured):
            return shift_of_part(null[..., *cell], squares, critical)
        roots = np.cbrt(squares)
        return shift_of_part(
            null[..., *cell], squares, (roots.mean() + critical * roots.std()) ** 3
        )

    def _are_single(self, measured: Measured) -> bool:
        """Say whether each pair has one sum, so that their squares are on one scale already."""
        return self._standard(measured)[1].size == len(self._starts)

    def _standard(self, measured: Measured) -> tuple[Array, Array]:
        return measured.once((self, "standard"), lambda: self._standardised(measured))

    def _standardised(self, measured: Measured) -> tuple[Array, Array]:
        """Return the sums in sd, (anchors, sets, channels, k), and their sd: infinite if fitted."""
        sums = measured.adjusted(self._feature)
        sums = sums.reshape(*sums.shape[:2], len(self._residuals.scales), -1)
        variance = np.einsum("asck,asck->ck", sums[:, 1:], sums[:, 1:]) / sums[:, 1:, 0, 0].size
        is_open = (variance > _FITTED * self._whole) & (self._whole > 1e-4 * self._columns.shape[1])
        spreads = np.where(is_open, np.sqrt(variance), np.inf)
        return sums / spreads, spreads

    def _by_pair(self, measured: Measured) -> Array:
        return measured.once((self, "pairs"), lambda: self._on_one_scale(measured))

    def _on_one_scale(self, measured: Measured) -> Array:
        """Put pairs of any number of columns on one normal scale, by the cube root of their χ²."""
        sums = self._standard(measured)[0]
        roots = np.einsum("asck,asck->ask", sums, sums)
        if self._are_single(measured):
            return roots
        roots = np.cbrt(np.add.reduceat(roots, self._starts, axis=2))
        null = roots[:, 1:]
        return (roots - null.mean(axis=(0, 1))) / np.maximum(null.std(axis=(0, 1)), 1e-9)


def _sums(
    residuals: Residuals, columns: Array, stride: int, cells: tuple[Array, Array], sets: Sets
) -> Array:
    values = residuals.flat(sets)[:, None, ::stride].astype(np.float32)
    products = (values * columns).reshape(-1, columns.shape[1]) @ columns.T
    return products.reshape(len(values), len(columns), -1)[:, *cells].reshape(len(sets.values), -1)


def _product_of(a: Term, b: Term, working: Working) -> Gain:
    products = a.columns[:, None] * b.columns
    return structure.fixed_shift(products.reshape(-1, products.shape[2]), working)
