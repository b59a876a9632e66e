"""The catch-all: a kernel on the scores and on one or two covariates.

Its features are a function of the score times functions of the covariates. Those that another
diagnosis tests are left out, so that its small share of the level goes to what nothing else sees.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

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
from modelcheck.diagnoses.pictures import cell_means, coarse_means
from modelcheck.diagnoses.residuals import Residuals, residuals_of
from modelcheck.diagnoses.terms import guess_among, terms_of
from modelcheck.diagnoses.words import Words, literal, worst_labels
from modelcheck.model.design.covariate import Covariate
from modelcheck.model.outcome import Support
from modelcheck.references.base import Sets
from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments import structure
from modelcheck.stats.amendments.working import Gain, Working
from modelcheck.stats.kernels.pairs import MOST_LEVELS, Leading, Products
from modelcheck.stats.score_functions import skew_function, tail_function
from modelcheck.stats.scores.normal import GRID, grid_index

# Beyond this many rows it reads evenly spaced ones, so that its columns stay under 30 MB.
_MOST_ROWS = 20_000
# Covariates beyond these are left out, as pairs of them are sooner.
_MOST_COVARIATES = 32
# A feature that the model has keeps less than this share of its variance after the refit.
_FITTED = 0.1
# Each degree beyond the lowest counts this much less.
_DECAY = 0.4
# Whatever else is wrong also bends these features, so this is a cause only if it leads by far.
_PREFERENCE = 0.7
_FOLLOWS = OF_THE_LIKELIHOOD | {"mean", "spread", "interaction", "varying slope", "categories"}
_FOLLOWS |= {"spatial dependence", "serial dependence", "clustered spread", "rounding"}
_FOLLOWS |= {"proportional hazards", "proportional odds", "prior conflict", "location"}
# For each function of the score: its name, what is wrong, and what to try.
_MOMENTS = (
    ("mean", "The mean bends with {a} and {b} together", "Try a smooth surface in {a} and {b}."),
    ("spread", "The spread depends on {a} and {b} together", "Let the scale vary with {a}:{b}."),
    ("skew", "The skew changes along {a}", "Try a skewed likelihood whose skew varies with {a}."),
    ("tails", "The tails change along {a}", "Try a mixture whose weights vary with {a}."),
)


class Kernel(BaseDiagnosis):
    name = "kernel"

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        units = {grouping.name for grouping in context.design.groupings}
        # The mean already follows each column of a joint likelihood apart.
        units |= set(context.subject.outcome.dims[-1:] if context.has_joint_rows else ())
        covariates = [
            c
            for c in (term.covariate for term in terms_of(context))
            if c.name not in units and (c.numbers is not None or len(c.labels) <= MOST_LEVELS)
        ]
        if context.reference.multiplied:
            yield NEEDS_REPLICATES
        elif context.support is Support.NOMINAL:
            yield Skipped("the categories have no order")
        elif len(covariates) < 2 - context.has_spread:
            yield Skipped("there are too few covariates", "by=" * (not covariates))
        else:
            yield from _probes(context, covariates)


def _probes(context: Context, covariates: list[Covariate]) -> Iterator[Probe | Skipped]:
    stride = -(-context.n // _MOST_ROWS)
    rows, leading = (
        slice(None, None, stride),
        [Leading.of(c.bins) for c in covariates[:_MOST_COVARIATES]],
    )
    products = Products.of(leading, rows)
    if products.n_paired < len(covariates):
        why = f"only the first {products.n_paired} are paired, and {len(leading)} taken singly"
        yield Skipped(why, by=f"{len(covariates) - products.n_paired} covariates")
    if stride > 1:
        yield Skipped(f"it reads one row in {stride}", by="the other rows")
    singles = np.concatenate([x.at(rows) for x in leading])
    owners = np.repeat(np.arange(len(leading)), [len(x.degrees) for x in leading])
    alone = singles, np.column_stack([owners, owners]), np.concatenate([x.degrees for x in leading])
    paired = products.columns, products.pairs, products.degrees
    # A plain product in the mean is an interaction, and higher moments are too noisy to pair.
    blocks = [_Block.of(0, *(x[products.degrees > 2] for x in paired))]
    if context.has_spread:
        blocks.append(_Block.of(1, *(x[products.degrees == 2] for x in paired)))
        blocks += [_Block.of(moment, *alone) for moment in (2, 3)]
    if blocks := [block for block in blocks if len(block.columns)]:
        yield _Kernels(residuals_of(context), covariates, rows, blocks)
    else:
        yield Skipped("the covariates have too few values")


@dataclass(frozen=True)
class _Block:
    """The features of one ``moment``, with a run of unit ``columns`` for each of the ``pairs``."""

    moment: int
    columns: Array
    weights: Array
    pairs: Array
    starts: Array

    @classmethod
    def of(cls, moment: int, columns: Array, pairs: Array, degrees: Array) -> "_Block":
        spreads = np.sqrt(np.vecdot(columns, columns) / max(columns.shape[1], 1))[:, None]
        unit = columns / np.where(spreads > 1e-3, spreads, np.inf)
        return cls(moment, unit, _DECAY**degrees, *np.unique(pairs, axis=0, return_index=True))


@cache
def _shape_functions() -> Array:
    functions, mass = np.array([skew_function(), tail_function()]), np.exp(-0.5 * GRID**2)
    return functions / np.sqrt(functions**2 @ mass / mass.sum())[:, None]


def _moments(residuals: Residuals, rows: slice, count: int, sets: Sets) -> Array:
    """Return the first functions of the scores (count, sets, rows), with at most unit variance."""
    found = np.empty((count, *sets.y[:, rows].shape), np.float32)
    found[0] = residuals(sets)[:, 0, rows]
    if count > 1:
        found[1] = sets.scores.square[:, rows] / np.sqrt(2)
        found[2:] = _shape_functions().take(grid_index(sets.scores.mean[:, rows]), axis=1)
    found -= found.mean(axis=2, keepdims=True)
    return found / np.sqrt(np.maximum(np.vecdot(found, found) / found.shape[2], 1))[..., None]


@dataclass(frozen=True, eq=False)
class _Kernels(Probe):
    residuals: Residuals
    covariates: Sequence[Covariate]
    rows: slice
    blocks: list[_Block]

    @property
    def features(self) -> list[Feature]:
        return [Feature("kernel", self._sums)]

    def _of_scores(self, sets: Sets, rows: slice) -> Array:
        return _moments(self.residuals, rows, 4 if self.blocks[-1].moment else 1, sets)

    def _sums(self, sets: Sets) -> Array:
        moments = self._of_scores(sets, self.rows)
        return np.hstack([moments[x.moment] @ x.columns.T for x in self.blocks])

    def _squares(self, measured: Measured) -> list[tuple[_Block, Array]]:
        return measured.once(self, partial(self._standardised, measured))

    def _standardised(self, measured: Measured) -> list[tuple[_Block, Array]]:
        """Give each block that the refit leaves open a mean square for each pair, near one."""
        ends, found = np.cumsum([len(x.columns) for x in self.blocks])[:-1], []
        [feature] = self.features
        parts = (
            np.split(x, ends, -1) for x in (measured.adjusted(feature), measured.unfitted(feature))
        )
        for block, sums, unfitted in zip(self.blocks, *parts, strict=True):
            variance = np.square(sums[:, 1:]).mean(axis=(0, 1))
            weights = block.weights * (variance > _FITTED * np.square(unfitted).mean() + 1e-6)
            if weights.any():
                squares = np.add.reduceat(sums**2 * (weights / (variance + 1e-6)), block.starts, 2)
                found.append((block, squares / (np.add.reduceat(weights, block.starts) + 1e-300)))
        return found

    def is_absorbed(self, measured: Measured) -> bool:
        return not self._squares(measured)

    def statistics(self, measured: Measured) -> tuple[Array, Array]:
        found = [squares.max(axis=2) for _, squares in self._squares(measured)]
        if not found:
            return measured.raw(self.features[0])[..., :1] * 0, np.ones(1)
        return np.stack(found, axis=2), np.ones(len(found))

    def describe(self, measured: Measured, strongest: int, levels: Array) -> Description:
        block, squares = self._squares(measured)[strongest]
        own = squares[:, 0].mean(axis=0)
        a, b = (self.covariates[i] for i in block.pairs[own.argmax()])
        observed = [self._of_scores(x.observed, slice(None)) for x in measured.run.samples]
        values = np.mean(observed, axis=0, dtype=float)[block.moment, 0]
        name, *templates = _MOMENTS[block.moment]
        quantity = f"score for the {name}, data minus model"
        profile = (
            coarse_means(values, quantity, a) if a is b else cell_means(values, quantity, a, b)
        )
        headline, advice = (literal(text.format(a=a.name, b=b.name)) for text in templates)
        words = Words(
            headline=headline,
            size="correlation {size:.2g}",
            advice=advice,
            small=0.05,
            where=worst_labels,
        )
        return Description(
            a.name if a is b else f"{a.name}:{b.name}",
            float(np.sqrt(min(own.max() / block.columns.shape[1], 1))),
            profile,
            words,
            guess=guess_among(a, b),
            explanation=Explanation(
                amendment=None if a is b else partial(_amendment, block.moment, a, b),
                gain=-np.inf if a is b else None,
                follows=_FOLLOWS,
                preference=_PREFERENCE,
            ),
        )


def _amendment(moment: int, a: Covariate, b: Covariate, working: Working) -> Gain:
    products = Products.of([Leading.of(a.bins), Leading.of(b.bins)])
    if moment:
        return structure.fixed_scale(products.columns[products.degrees == 2].astype(float), working)
    return structure.fixed_shift(products.columns[products.degrees > 2].astype(float), working)
