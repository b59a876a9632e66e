"""A slope, or a parameter of a nonlinear model, that differs between groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csc_array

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
from modelcheck.diagnoses.pictures import independent_band
from modelcheck.diagnoses.repairs.writer import Writer
from modelcheck.diagnoses.residuals import Residuals, residuals_of
from modelcheck.diagnoses.terms import Term, guess_among, is_alike, terms_of
from modelcheck.diagnoses.words import Words, literal, worst_labels
from modelcheck.model.design.covariate import Covariate
from modelcheck.model.design.groupings import Grouping
from modelcheck.references.base import Sets
from modelcheck.results.finding import Profile
from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments import structure
from modelcheck.stats.amendments.working import Gain, Working
from modelcheck.stats.ranking.sensitivity import bounds, first_reaching

# A covariate with less of its variance within the groups has no slope there.
_WITHIN = 0.02
# Slopes that are refitted leave less than this share of the sum of squares.
_FITTED = 0.6
# Entries of the sparse matrix for one grouping, which then takes 250 MB.
_MOST_ENTRIES = 20_000_000
_MOST_SHOWN = 200
# Slopes and an autoregression can fit short series nearly alike, and slopes are the simpler.
_PREFERENCE = 1.2
# Along a time with fewer rows than this, the preference would hide a third of real autoregressions.
_SHORT_SERIES = 8
_NAMED_WEIGHT = 4.0
_WORDS = Words(
    headline="", size="", advice="Let it vary by group, as in ({by}).", where=worst_labels
)


class VaryingSlope(BaseDiagnosis):
    name = "varying slope"

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        design, found = context.design, False
        if not design.groupings:
            could_name = design.covariates and not context.subject.restriction
            yield Skipped("no grouping was found", 'by="x|group"' if could_name else "")
            return
        terms = [*terms_of(context), *_nonlinear_terms(context)]
        for grouping in design.groupings:
            named = [x for x, group in design.slopes if group == grouping.name]
            within = {term: _within(term.columns, grouping) for term in terms}
            usable = [t for t in terms if np.mean(within[t] ** 2) > _WITHIN * np.mean(t.columns**2)]
            # With one observation for each level in each group, slopes cannot be told from noise.
            usable = [
                t for t in usable if context.n >= 1.2 * grouping.size * max(2, len(t.columns))
            ]
            for name in set(named) - {term.name for term in usable}:
                yield Skipped(
                    "it varies too little within the groups", by=f"{name}|{grouping.name}"
                )
            usable.sort(key=lambda term: term.name not in named)
            fitting = np.cumsum([term.columns.size for term in usable]) <= _MOST_ENTRIES
            for term in usable[fitting.sum() :]:
                yield Skipped(
                    "there are too many slopes", 'by="x|group"', f"{term.name}|{grouping.name}"
                )
            if usable := usable[: fitting.sum()]:
                sums = _GroupSums(
                    residuals_of(context),
                    grouping.codes,
                    [t.columns if t.is_parameter else within[t] for t in usable],
                )
                feature = Feature(f"slopes in {grouping.name}", sums.squares)
                for i, term in enumerate(usable):
                    weight = _NAMED_WEIGHT if term.name in named else 1.0
                    by, found = f"{term.name}|{grouping.name}", True
                    is_time = getattr(design.timeline, "name", None) == term.name
                    is_short = is_time and context.n < _SHORT_SERIES * grouping.size
                    preference = 1.0 if is_short else _PREFERENCE
                    yield _Slopes(
                        term, grouping, sums, i, feature[i : i + 1], preference, by, weight
                    )
        if not found:
            yield Skipped("no covariate varies within a grouping")


def _within(columns: Array, grouping: Grouping) -> Array:
    counts = grouping.covariate.bins.counts
    return np.array(
        [x - (np.bincount(grouping.codes, x) / counts)[grouping.codes] for x in columns]
    )


def _nonlinear_terms(context: Context) -> list[Term]:
    """Return the sensitivity to each parameter that is not simply the slope of a covariate."""
    if not context.design.unasked or context.has_joint_rows:
        return []
    # A parameter that moves under half of the rows is some group's own already.
    moves = {name: x for name, x in context.sensitivities.items() if np.mean(x != 0) > 0.6}
    if not moves:
        return []
    rows = slice(None, None, -(-context.n // 2000))
    known = [
        np.ones(context.n),
        *(c.numbers for c in context.design.covariates if c.numbers is not None),
    ]
    known += [
        x for term in terms_of(context) if term.covariate.numbers is None for x in term.columns
    ]
    basis = np.linalg.qr(np.array(known)[:, rows].T)[0]

    def is_linear(x: Array) -> bool:
        return bool(
            np.isfinite(x).all() and np.square(x - basis @ (x @ basis)).sum() <= 1e-4 * (x @ x)
        )

    # Behind a link function, each slope's sensitivity is its covariate times the intercept's.
    with np.errstate(all="ignore"):
        options = [
            [name for name, x in moves.items() if not is_linear((x / base)[rows])]
            for base in (np.ones(context.n), *moves.values())
        ]
    # Any sensitivity is linear in itself, so it is an intercept's only if it explains another.
    options = [options[0], *(names for names in options[1:] if len(names) < len(moves) - 1)]
    terms = [
        Term.of(Covariate(name, moves[name]))
        for name in min(options, key=len)
        if np.ptp(moves[name])
    ]
    plain = [term.columns[0] for term in terms_of(context)]
    return [
        replace(term, columns=moves[term.name][None] / term.unit, is_parameter=True)
        for term in terms
        if not any(is_alike(term.columns[0], x, 0.95) for x in plain)
    ]


class _GroupSums:
    """Each group's sum of residual times each column, less its part of the common slope."""

    def __init__(self, residuals: Residuals, codes: Array, terms: Sequence[Array]) -> None:
        columns, size = np.concatenate(terms), codes.max() + 1
        cells = (codes[:, None] + size * np.arange(len(columns))).astype(np.int32)
        starts = np.arange(len(codes) + 1) * len(columns)
        self._matrix = csc_array(
            (columns.T.ravel(), cells.ravel(), starts), (size * len(columns), len(codes))
        )
        self.residuals, self.starts = residuals, np.cumsum([0, *map(len, terms)])
        self.information = np.array([np.bincount(codes, x * x) for x in columns])

    def __call__(self, values: Array) -> Array:
        """Sum ``values`` (sets, n) to (columns, groups, sets)."""
        sums = (self._matrix @ values.T).reshape(*self.information.shape, -1)
        shares = self.information / np.maximum(self.information.sum(axis=1, keepdims=True), 1e-300)
        return sums - shares[..., None] * sums.sum(axis=1, keepdims=True)

    def squares(self, sets: Sets) -> Array:
        """Return the score for the variance of each term's slopes, (sets, terms)."""
        sums = self(self.residuals.flat(sets))
        return self.residuals.summed(
            np.add.reduceat(np.einsum("cgs,cgs->cs", sums, sums), self.starts[:-1]).T
        )


@dataclass(frozen=True)
class _Slopes(Probe):
    term: Term
    grouping: Grouping
    sums: _GroupSums
    number: int
    feature: Feature
    preference: float
    by: str = ""
    weight: float = 1.0

    @property
    def features(self) -> list[Feature]:
        return [self.feature]

    def statistics(self, measured: Measured) -> tuple[Array, Array]:
        return measured.adjusted(self.feature), np.ones(1)

    def is_absorbed(self, measured: Measured) -> bool:
        return bool(
            measured.raw(self.feature)[:, 1:].mean()
            < _FITTED * measured.unfitted(self.feature).mean()
        )

    def _repair(self, write: Writer) -> str:
        if self.term.is_parameter:
            return write.varying_parameter(self.term.name, self.grouping.covariate)
        return write.slopes(self.term.covariate, self.grouping.covariate)

    def _amendment(self, measured: Measured, working: Working) -> Gain:
        columns = (
            self.term.columns
            if self.term.is_parameter
            else _within(self.term.columns, self.grouping)
        )
        codes, observed = self.grouping.codes, measured.run.samples[0].observed
        alone = structure.varying_shift(codes, columns, working)
        if (
            observed.judge.fitted_name is None
            or not self.grouping.effects
            or self.term.is_parameter
        ):
            return alone
        # Slopes may also go with the groups' levels, as when all start alike and then fan out.
        levels = np.bincount(codes, observed.fitted[0]) / self.grouping.covariate.bins.counts
        fan = structure.fixed_shift(columns * (levels - levels.mean())[codes], working)
        both = structure.varying_shift(codes, columns, fan.left)
        return max(
            alone, both._replace(value=both.value + fan.value - 1), key=lambda gain: gain.value
        )

    def describe(self, measured: Measured, strongest: int, levels: Array) -> Description:
        term, residuals, group = self.term, self.sums.residuals, self.grouping.covariate
        own = slice(*self.sums.starts[self.number : self.number + 2])
        sums, information = self.sums(residuals.observed(measured))[own], self.sums.information[own]
        column, channel = np.unravel_index(np.square(sums).sum(axis=1).argmax(), sums[:, 0].shape)
        excess = float(measured.observed(self.feature)[0]) / np.square(information).sum()
        sums, information, scale = (
            sums[column, :, channel],
            information[column],
            residuals.scales[channel],
        )
        shown = np.flatnonzero(information > 1e-9)
        band = independent_band(information[shown])
        order = np.argsort(-np.abs(sums[shown] / information[shown] / band))[:_MOST_SHOWN]
        # The residuals were scaled to a variance of which these slopes are a part.
        spread = float(np.sqrt(max(excess, 0.0)))
        in_units = 1 / term.unit if term.is_parameter else scale.per_sd / term.unit
        in_units *= scale.per_sd if term.is_parameter and not scale.ratio else 1.0
        profile = Profile(
            axis=group.name,
            quantity="slope, less the common slope",
            values=(sums[shown] / information[shown])[order] * in_units,
            band=band[order] * in_units,
            labels=tuple(group.labels[i] for i in shown[order]),
        )
        what = term.name if term.is_parameter else f"The slope of {term.name}"
        units = f" on the log of {scale.ratio}" if scale.ratio and not term.is_parameter else ""
        words = replace(
            _WORDS,
            headline=literal(f"{what} varies between the groups of {group.name}"),
            size=f"with sd {{size:.2g}}{units}",
        )
        small = scale.is_small(spread * np.sqrt(information.sum() / len(group.bins.codes)))
        return Description(
            self.by,
            spread * in_units,
            profile,
            words,
            small,
            guess_among(term.covariate, group),
            Explanation(
                amendment=partial(self._amendment, measured),
                preference=self.preference,
                repair=self._repair,
            ),
            self._detectable(measured, self.sums.information[own], levels[0]) * in_units,
        )

    def _detectable(self, measured: Measured, information: Array, level: float) -> float:
        """Varying slopes scale the sum of squares, and the variance by which it is divided."""
        mean = measured.raw(self.feature)[:, 1:].mean()
        low, critical = bounds(measured.adjusted(self.feature)[:, 1:], level)
        first, second, third, fourth = (np.sum(information**k) for k in range(1, 5))
        variance = np.geomspace(0.01, 100, 80) * first / second
        expected = 1 + variance * second / first
        # The larger groups count for more and more, which makes the sum less steady.
        unsteady = np.sqrt(1 + (2 * third + variance * fourth) * variance / second) / expected
        rows = len(self.grouping.codes) - self.grouping.size * bool(self.grouping.effects)
        reached = (mean + low * unsteady) * expected / (1 + variance * first / rows)
        return first_reaching(np.sqrt(variance), reached, mean + critical)
