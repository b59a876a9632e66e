"""Measure the pictures during a run, and finish them once its findings are known."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from scipy.special import ndtr

from modelcheck.diagnoses.base import Context
from modelcheck.diagnoses.portraits import rows
from modelcheck.diagnoses.portraits.along import Kept
from modelcheck.diagnoses.portraits.sitter import Sitter
from modelcheck.diagnoses.portraits.sketch import Sketch
from modelcheck.diagnoses.portraits.whole import qq_sketch, tallies, uncapped
from modelcheck.model.design.covariate import Covariate
from modelcheck.model.design.times import Timeline
from modelcheck.references.base import PICTURE, Measure, Sets
from modelcheck.references.engine import Run
from modelcheck.results.columns import StoredColumn
from modelcheck.results.finding import Finding
from modelcheck.results.portrait import Curves, Portrait
from modelcheck.runtime.arguments import Array
from modelcheck.runtime.streams import Stream, stream
from modelcheck.stats.envelopes import Forecast
from modelcheck.stats.scores.normal import GRID, STEP

# Ten of so many replicates leave a 95% band, which places its edge to within about 4%.
N_REPLICATES = 200
# Covariates and pairs of them beyond these get no picture, unless they are a cause of misfit.
MOST_COVARIATES, _MOST_PAIRS = 8, 2


class Painter:
    """Takes the pictures of one variable from the first replicates of each anchor."""

    def __init__(self, context: Context) -> None:
        self._sitter = sitter = Sitter(context)
        self._tallies = [] if context.reference.multiplied else list(tallies(sitter))
        measures = {f"of {tally.name}": tally.measure for tally in self._tallies}
        if not context.reference.multiplied:
            kept: dict[str, Callable[[Sets], Array]] = {"y": lambda sets: sets.y}
            if sitter.is_lifetime:
                kept["censored"] = lambda sets: sets.scores.is_censored
            if sitter.has_mean:
                kept["fitted"] = lambda sets: sets.fitted
            measures |= {name: partial(_kept, x, sitter.rows) for name, x in kept.items()}
        each = -(-N_REPLICATES // len(context.reference.anchors))
        self.measure: Measure = partial(_measure, measures, each)

    def painted(
        self, run: Run, findings: Sequence[Finding], n_flagged: int
    ) -> tuple[Portrait, tuple[Finding, ...]]:
        """Return the portrait, and the findings with their outliers named from it."""
        sitter = self._sitter
        with np.errstate(all="ignore"):
            if run.reference.multiplied:
                curves, count = self._unsampled(run), N_REPLICATES
            else:
                curves, count = self._sampled(run, findings, n_flagged)
            columns, fitted_name = rows.columns(sitter, run)
        curves = [
            uncapped(x, dict(columns)["residual"]) if x.about.kind == "qq" else x for x in curves
        ]
        # Replicates that overflow leave some curves without a value.
        curves = [x for x in curves if np.isfinite(x[1:]).all()]
        curves.sort(key=partial(self._preference, run.reference.kind))
        points = [np.column_stack([np.full(len(x.x), i), *x[1:]]) for i, x in enumerate(curves)]
        portrait = Portrait(
            variable=sitter.name,
            rows=tuple(StoredColumn.of(*column) for column in columns),
            fitted_name=fitted_name,
            categories=sitter.categories,
            naming=rows.naming(sitter),
            origins=rows.origins(sitter),
            subplots=tuple(x.about for x in curves),
            points=np.concatenate([np.empty((0, 7)), *points]),
            n_replicates=count,
        )
        named = [rows.with_names(f, portrait) if f.profile.rows else f for f in findings]
        return portrait, tuple(named)

    def _sampled(
        self, run: Run, findings: Sequence[Finding], n_flagged: int
    ) -> tuple[list[Curves], int]:
        samples, n_observed = run.samples, len(run.samples)
        size = min(len(sample.features[f"{PICTURE} y"]) for sample in samples)

        def stacked(name: str) -> Array | None:
            if (key := f"{PICTURE} {name}") not in samples[0].features:
                return None
            parts = [sample.features[key] for sample in samples]
            # Stored replicates have one anchor, and may be too large to copy.
            if len(parts) == 1:
                return parts[0][:size]
            return np.concatenate([x[:1] for x in parts] + [x[1:size] for x in parts])

        names = ("shift", "score", "gradient") if run.is_refitted else ()
        forecast = Forecast({x: np.array([s.fit[x][:size] for s in samples]) for x in names})
        y = np.asarray(stacked("y"), float)
        kept = Kept(self._sitter, y, stacked("fitted"), stacked("censored"))
        sketches = [
            *(x.sketch(np.asarray(stacked(f"of {x.name}")), n_observed) for x in self._tallies),
            *kept.overall(),
            *self._along(kept, findings, n_flagged),
        ]
        return [x.banded(forecast, n_observed) for x in sketches], len(y) - n_observed

    def _unsampled(self, run: Run) -> list[Curves]:
        """With no replicates, compare the scores with independent ones. A fit only narrows that."""
        n, rng = self._sitter.context.n, stream(run.request.seed, Stream.PORTRAIT)
        own = [rows.data_scores(sample.observed).histogram[0] for sample in run.samples]
        chances = np.diff(ndtr(GRID[:-1] + STEP / 2), prepend=0, append=1)
        sketch = qq_sketch(n, np.vstack([*own, rng.multinomial(n, chances, N_REPLICATES)]))
        curves = sketch.banded(Forecast({}), len(own))
        note = "the band allows for no fit, as the likelihood cannot be sampled"
        return [curves._replace(about=curves.about._replace(note=note))]

    def _along(self, kept: Kept, findings: Sequence[Finding], n_flagged: int) -> Iterator[Sketch]:
        """Sketch along the covariates of the causes, then the time, then the first few others."""
        design, covariates = self._sitter.context.design, self._sitter.covariates
        causes = [f.by for f in findings[:n_flagged] if not f.explained_by]
        time = design.timeline if isinstance(design.timeline, Timeline) else None
        names = [*causes, *([time.name] if time else []), *covariates]
        names = list(dict.fromkeys(name for name in names if name in covariates))
        for name in names[:MOST_COVARIATES]:
            yield from kept.along(covariates[name])
        if any((f.diagnosis, f.by) == ("spread", "fitted mean") for f in findings[:n_flagged]):
            yield from kept.against_fitted("fitted mean")
        needed = [x for x in dict.fromkeys(causes) if _pair(x, covariates)][:MOST_COVARIATES]
        asked = [f"{a}|{b}" for a, b in design.slopes] + [f"{a}:{b}" for a, b in design.pairs]
        numeric = [name for name in names if covariates[name].numbers is not None]
        usual = [f"{time.name}|{time.within}"] if time and time.within else []
        # Units come before other factors.
        groups = [g.name for g in design.groupings] + [x for x in names if x not in numeric]
        usual += [f"{x}|{group}" for group in groups for x in numeric[:1] if x != group]
        has_own = {by.rpartition("|")[2] for by in (*needed, *asked)}
        usual = [by for by in dict.fromkeys(usual) if by.rpartition("|")[2] not in has_own]
        for by in dict.fromkeys([*needed, *asked[:MOST_COVARIATES], *usual[:_MOST_PAIRS]]):
            if pair := _pair(by, covariates):
                yield from kept.crossed(by, *pair)

    def _preference(self, kind: str, curves: Curves) -> tuple[int, bool]:
        """Put first the picture that the field uses for such data, along numbers if it can be."""
        usual = ["survival", "reliability", "bars", "rootogram", "map", "quantiles", "histogram"]
        if kind == "prior":
            usual = ["bars", "percentiles"]
        about = curves.about
        rank = usual.index(about.kind) if about.kind in usual else len(usual)
        return rank, bool(about.labels and about.kind == "quantiles")


def _pair(by: str, covariates: Mapping[str, Covariate]) -> tuple[Covariate, Covariate] | None:
    """Read ``"x|group"`` or ``"a:b"``, whatever signs the names themselves hold."""
    for i, sign in enumerate(by):
        if sign in "|:" and by[:i] in covariates and by[i + 1 :] in covariates:
            a, b = covariates[by[:i]], covariates[by[i + 1 :]]
            return (b, a) if sign == ":" and a.numbers is None and b.numbers is not None else (a, b)
    return None


def _kept(values: Callable[[Sets], Array], rows: Array | slice, sets: Sets, count: int) -> Array:
    found = values(sets)[:count, rows]
    return np.broadcast_to(found, (count, found.shape[1]))


def _measure(
    measures: Mapping[str, Callable[[Sets, int], Array]], each: int, sets: Sets
) -> dict[str, Array]:
    numbers = sets.numbers
    count = sets.n_observed + len(range(numbers.start, min(numbers.stop, each)))
    return {f"{PICTURE} {name}": x(sets, count) for name, x in measures.items() if count}
