"""The pictures along covariates, which are drawn from the kept rows once the findings are known."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array
from scipy.special import ndtri

from modelcheck.diagnoses.portraits.sitter import Sitter
from modelcheck.diagnoses.portraits.sketch import ANY_VALUE, SHARES, Sketch
from modelcheck.diagnoses.portraits.whole import least_scale, levels_for
from modelcheck.model.design.covariate import Covariate
from modelcheck.model.outcome import Support
from modelcheck.results.portrait import Subplot
from modelcheck.results.text import describe_span
from modelcheck.runtime.arguments import Array
from modelcheck.stats.binning import Bins
from modelcheck.stats.curves import smoother
from modelcheck.stats.scores.normal import sums_by_bin
from modelcheck.stats.summaries import equal_bins, kaplan_meier, quantiles, scattered

_LEVELS = np.array([0.1, 0.5, 0.9])
_ROWS_PER_BIN, _MOST_BINS, _SMOOTHED_BINS = 20, 10, 24
# So many groups are measured, the largest, and the farthest out of them are kept.
_MOST_GROUPS, _MOST_CELLS = 500, 600
_FEWEST_FOR_QUANTILES = 10
_MOST_NAMED, _MOST_PANELS = 20, 12
_N_STEPS, _MOST_LIFE_CURVES = 60, 4


@dataclass(frozen=True)
class _Parts:
    """The kept rows in bins, with -1 for those left out. Groups have ``labels``.

    ``spans`` are the bins' least and greatest numbers, or for groups their levels or codes.
    """

    codes: Array
    x: Array
    spans: Array
    labels: tuple[str, ...] = ()
    note: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        return self.labels or tuple(describe_span(*span) for span in self.spans)


@dataclass(frozen=True)
class Kept:
    """The kept rows of each set, (sets, rows). One that all sets share may have one row."""

    sitter: Sitter
    y: Array
    fitted: Array | None
    censored: Array | None

    def overall(self) -> Iterator[Sketch]:
        """Yield the pictures that need no covariate."""
        sitter = self.sitter
        if self.censored is not None:
            yield self._survival(None)
        if not sitter.categories and sitter.weights is None and sitter.allows("zeros"):
            levels, y, name = levels_for(self.y.shape[1]), self.y, sitter.name
            if self.fitted is not None and np.ptp(self.fitted[0]):
                y, name = y - self.fitted, f"{name}, observed minus fitted"
            about = sitter.about("percentiles", "percentile", name)
            floor = self._floor(np.array(1.0)) / (1 if sitter.outcome.discrete else 10)
            n = y.shape[1]
            found = quantiles(
                y.copy() if y is self.y else y, np.clip((levels * n - 0.5) / max(n - 1, 1), 0, 1)
            )
            limits = sitter.limits if y is self.y else ANY_VALUE
            yield Sketch(about, ndtri(levels), found, floor, limits=limits)

    def along(self, covariate: Covariate) -> Iterator[Sketch]:
        """Yield the pictures along one covariate."""
        sitter = self.sitter
        if self.censored is not None:
            yield self._survival(covariate)
            return
        if not sitter.categories and sitter.weights is None and sitter.allows("spread"):
            yield from self._quantiles(covariate)
        yield self._means(covariate)

    def crossed(self, by: str, covariate: Covariate, group: Covariate) -> Iterator[Sketch]:
        """Yield the mean along a covariate, in each group or in each third of another covariate."""
        sitter = self.sitter
        if self.censored is not None or sitter.support is Support.NOMINAL:
            return
        groups = self._parts(group, 3, _MOST_CELLS // 3, as_groups=True)
        each = len(self.y[0]) // len(groups.x) // (4 if sitter.categories else 1)
        count = int(np.clip(min(each, _MOST_CELLS // len(groups.x)), 2, _MOST_BINS + 2))
        # Large groups need no point for every few rows.
        count = min(count, 6) if each > 2 * _MOST_BINS else count
        parts = self._parts(covariate, count, _MOST_BINS)
        inside = (groups.codes >= 0) & (parts.codes >= 0)
        cells = np.where(inside, groups.codes * len(parts.x) + parts.codes, -1)
        used = np.unique(cells[inside])
        if not len(used):
            return
        codes = np.where(inside, np.searchsorted(used, cells), -1)
        series, x = np.divmod(used, len(parts.x))
        average, counts = self._averager(codes, len(used))
        about = sitter.about("groups", covariate.name, sitter.quantity, by)._replace(
            series=groups.names,
            labels=parts.labels,
            note=groups.note or parts.note,
            across=group.name,
            spans=tuple(map(tuple, groups.spans.tolist())),
        )
        x = x if parts.labels else np.asarray(covariate.measure)[sitter.rows] @ average
        sketch = self._averaged(about, x, average, counts)
        yield replace(sketch, series=series, most=_MOST_PANELS)

    def _parts(
        self, covariate: Covariate, count: int, most: int, as_groups: bool = False
    ) -> _Parts:
        """Cut numbers into ``count`` bins, or take the ``most`` largest groups."""
        rows = self.sitter.rows
        is_numeric = covariate.numbers is not None or len(covariate.labels) > most
        is_numeric = is_numeric and covariate.measure is not None and covariate.role != "index"
        if covariate.codes is None or (is_numeric and not as_groups):
            x = np.asarray(covariate.measure)[rows]
            codes = equal_bins(x, count)
            sizes, ordered = np.bincount(codes), np.sort(x)
            spans = np.column_stack([ordered[sizes.cumsum() - sizes], ordered[sizes.cumsum() - 1]])
            return _Parts(codes, np.bincount(codes, x) / sizes, spans)
        sizes = np.bincount(covariate.codes[rows], minlength=len(covariate.labels))
        kept = np.sort(np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))])
        numbers = np.full(len(sizes), -1)
        numbers[kept] = np.arange(len(kept))
        return _Parts(
            numbers[covariate.codes[rows]],
            numbers[kept],
            np.column_stack([kept if covariate.levels is None else covariate.levels[kept]] * 2),
            tuple(covariate.labels[i] for i in kept),
            f"the {len(kept)} largest of {len(sizes):,}" * (len(kept) < len(sizes)),
        )

    def _averager(self, codes: Array, size: int) -> tuple[Array | csc_array, Array]:
        """Return the matrix (rows, bins) that averages each bin, and the bins' sizes."""
        rows = np.flatnonzero(codes >= 0)
        weights = np.ones(len(rows)) if self.sitter.weights is None else self.sitter.weights[rows]
        bins, shape = codes[rows], (len(codes), size)
        shares = weights / np.bincount(bins, weights)[bins]
        if size > _SMOOTHED_BINS:
            return csc_array((shares, (rows, bins)), shape), np.bincount(bins)
        # For a few bins a dense product is several times faster.
        matrix = np.zeros(shape)
        matrix[rows, bins] = shares
        return matrix, np.bincount(bins)

    @cached_property
    def _unit(self) -> float:
        fitted = self.sitter.context.pilot.fitted if self.sitter.has_mean else None
        return float(least_scale(self.sitter, np.array(1.0), fitted))

    def _floor(self, counts: Array) -> Array:
        is_amount = self.sitter.support is Support.CONTINUOUS
        return self._unit / (np.sqrt(counts) if is_amount else counts)

    def _averaged(
        self, about: Subplot, x: Array, average: Array | csc_array, counts: Array
    ) -> Sketch:
        offset = None if self.fitted is None else self.fitted @ average
        floor, limits = self._floor(counts), self.sitter.limits
        return Sketch(about, x, self.y @ average, floor, offset=offset, limits=limits)

    def _means(self, covariate: Covariate) -> Sketch:
        """Take local means of the response, or of each category's share."""
        sitter, parts = self.sitter, self._parts(covariate, 1, _MOST_GROUPS)
        about = sitter.about("mean", covariate.name, sitter.quantity, covariate.name)
        about = about._replace(labels=parts.labels, note=parts.note)
        codes, x, smooth = parts.codes, parts.x, None
        if not parts.labels:
            bins = Bins.of_numbers(np.asarray(covariate.measure)[sitter.rows], _SMOOTHED_BINS)
            codes, x = bins.codes, np.asarray(bins.positions)
            smooth = bins.counts[:, None] * smoother(bins.counts)[1]
        average, counts = self._averager(codes, len(x))
        if smooth is not None:
            x, counts = x @ smooth, 1 / ((1 / counts) @ smooth**2)
        if sitter.support in (Support.ORDERED, Support.NOMINAL):
            return self._shares(about, codes, x, counts, smooth)
        sketch = self._averaged(about, x, average, counts)
        if smooth is None:
            return replace(sketch, most=_MOST_NAMED)
        offset = None if sketch.offset is None else sketch.offset @ smooth
        return replace(sketch, values=sketch.values @ smooth, offset=offset)

    def _shares(
        self, about: Subplot, codes: Array, x: Array, counts: Array, smooth: Array | None
    ) -> Sketch:
        sitter, size = self.sitter, len(x) + 1
        names, weights = sitter.categories, sitter.weights
        cells = self.y.astype(np.intp) * size + codes % size
        each = None if weights is None else np.broadcast_to(weights, cells.shape)
        sums = sums_by_bin(cells, len(names) * size, each).reshape(len(cells), -1, size)[..., :-1]
        shares = sums / sums[:1].sum(axis=1)
        shares = shares if smooth is None else shares @ smooth
        return Sketch(
            about._replace(quantity=f"share of {sitter.name}", series=names),
            np.tile(x, len(names)),
            shares.reshape(len(cells), -1),
            np.tile(0.5 / counts, len(names)),
            np.repeat(np.arange(len(names)), len(x)),
            limits=SHARES,
            most=_MOST_PANELS,
        )

    @cached_property
    def _spread_out(self) -> Array:
        """Whole numbers are spread over their steps, alike in every set, to have quantiles."""
        if self.sitter.support is Support.CONTINUOUS:
            return self.y
        return self.y + scattered(np.arange(self.y.shape[1])) - 0.5

    def _quantiles(self, covariate: Covariate) -> Iterator[Sketch]:
        sitter = self.sitter
        count = int(np.clip(self.y.shape[1] // _ROWS_PER_BIN, 3, _MOST_BINS))
        parts = self._parts(covariate, count, _MOST_NAMED)
        if parts.labels and np.median(np.bincount(parts.codes + 1)[1:]) < _FEWEST_FOR_QUANTILES:
            return
        rows = [np.flatnonzero(parts.codes == i) for i in range(len(parts.x))]
        found = [quantiles(self._spread_out.take(own, axis=1), _LEVELS) for own in rows]
        average, counts = self._averager(parts.codes, len(rows))
        fitted = None if self.fitted is None else self.fitted @ average
        about = sitter.about("quantiles", covariate.name, sitter.name, covariate.name)
        about = about._replace(labels=parts.labels, note=parts.note)
        yield self._three(about, parts.x, found, counts, fitted)

    def against_fitted(self, name: str) -> Iterator[Sketch]:
        """Yield the quantiles along each set's own fitted values."""
        sitter, n = self.sitter, self.y.shape[1]
        if self.fitted is None or self.censored is not None or sitter.weights is not None:
            return
        order = np.argsort(self.fitted, axis=1, kind="stable")
        bins = np.array_split(
            order, int(np.clip(n // _ROWS_PER_BIN, min(3, n), _MOST_BINS)), axis=1
        )
        found = [quantiles(np.take_along_axis(self._spread_out, x, 1), _LEVELS) for x in bins]
        means = np.transpose([np.take_along_axis(self.fitted, x, 1).mean(axis=1) for x in bins])
        about = sitter.about("quantiles", name, sitter.name, name)
        yield self._three(about, means[0], found, np.full(len(bins), n / len(bins)), means)

    def _three(
        self, about: Subplot, x: Array, found: list[Array], counts: Array, fitted: Array | None
    ) -> Sketch:
        return Sketch(
            about._replace(series=("10%", "median", "90%")),
            np.tile(x, 3),
            np.stack(found, axis=2).reshape(len(self.y), -1),
            np.tile(self._floor(counts), 3),
            np.repeat(np.arange(3), len(x)),
            None if fitted is None else np.tile(fitted, 3),
            self.sitter.limits,
        )

    @cached_property
    def _steps(self) -> tuple[Array, Array]:
        """The ends of even steps of time, and the step in which each life ended."""
        pilot = np.sort(self.sitter.context.pilot.y[:, self.sitter.rows].ravel())
        start, end = min(0.0, pilot[0]), pilot[int(0.98 * len(pilot))]
        # Few are left near the end, and the model's own lives may be far too long or too short.
        end = np.clip(end, *np.quantile(self.sitter.y, [0.8, 1.0]))
        width = (end - start) / _N_STEPS or 1.0
        steps = np.clip(np.ceil((self.y - start) / width - 1e-9) - 1, 0, _N_STEPS).astype(np.intp)
        return start + width * np.arange(1, _N_STEPS + 1), steps

    def _survival(self, covariate: Covariate | None) -> Sketch:
        sitter, (ends, steps) = self.sitter, self._steps
        axis, subject = sitter.name, sitter.context.subject
        if subject.restriction:
            axis = "time at risk" if subject.period is None else "time at risk within a period"
        about = sitter.about("survival", axis, "share surviving")
        about = about._replace(widths=(ends[1] - ends[0],))
        codes = np.zeros(steps.shape[1], int)
        if covariate is not None:
            parts = self._parts(covariate, 3, _MOST_LIFE_CURVES, len(covariate.labels) <= 4)
            codes, name = parts.codes, covariate.name
            about = about._replace(by=name, series=parts.names, note=parts.note, across=name)
        count = codes.max() + 1
        curves = kaplan_meier(steps, np.asarray(self.censored), _N_STEPS, codes % (count + 1))
        return Sketch(
            about,
            np.tile(ends, count),
            curves[:, :count].reshape(len(steps), -1),
            np.repeat(0.5 / np.bincount(codes[codes >= 0]), _N_STEPS),
            np.repeat(np.arange(count), _N_STEPS),
            limits=SHARES,
        )
