"""A row for each observation, and the words that name one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from scipy.special import ndtr

from modelcheck.diagnoses.portraits.sitter import Sitter
from modelcheck.diagnoses.portraits.whole import coordinate_names
from modelcheck.model.design.columns import columns_of
from modelcheck.model.design.covariate import Covariate
from modelcheck.model.design.places import Places
from modelcheck.model.design.times import Timeline
from modelcheck.model.inputs.stored import StoredSubject
from modelcheck.model.outcome import Support
from modelcheck.references.base import BLOCK_CELLS, Sets
from modelcheck.references.engine import Run
from modelcheck.results.finding import Finding
from modelcheck.results.portrait import COVARIATE, INDEX, POSITION, Portrait
from modelcheck.runtime.arguments import Array
from modelcheck.runtime.blocks import block_sizes
from modelcheck.runtime.streams import Stream, stream
from modelcheck.stats.scores.grid_terms import SteinScores
from modelcheck.stats.scores.normal import LIMIT, Scores, sums_by_bin

if TYPE_CHECKING:
    from modelcheck.model.inputs.modelled import ModelledSubject
    from modelcheck.references.kinds.multipliers import Multipliers

_MOST_NAMED, _MOST_COVARIATES = 2, 3
# Where no mean is known, so many values are drawn in all, in 10 to 200 sets.
_DRAWN_CELLS = 200_000


def columns(sitter: Sitter, run: Run) -> tuple[list[tuple[str, Any]], str]:
    """Return the columns to store, and what the fitted values are."""
    observed = [sample.observed for sample in run.samples]
    fitted_name, fitted = _fitted(sitter, run, observed)
    y = observed[0].y[0].copy()
    if sitter.context.subject.latent:
        y = np.mean([sets.y[0] for sets in observed], axis=0)
    found = [*_labels(sitter), ("observed", y), ("fitted", fitted)]
    found += zip(("residual", "pit"), _residuals(sitter, observed), strict=True)
    positions = sitter.outcome.positions
    if positions is not None and (np.diff(positions) == 0).any():
        found.append((POSITION, positions))
    named = {name: _values(covariate) for name, covariate in sitter.covariates.items()}
    if isinstance(places := sitter.context.design.places, Places) and places.points is not None:
        named |= zip(coordinate_names(places), places.points[places.sites].T, strict=False)
    return found + [(COVARIATE + name, values) for name, values in named.items()], fitted_name


def data_scores(sets: Sets) -> Scores:
    """Return the data's scores. A likelihood that cannot be sampled has them by integration."""
    if not isinstance(sets.scores, SteinScores):
        return sets.scores
    known, y = cast("Multipliers", sets.judge).observed, sets.y
    if sets.outcome.discrete or known.scores.cdf is None:
        return known.scores
    # The integral may stop at the data's least or greatest value, which is then no outlier.
    (low, high), end = known.support.bounds, 0.5 / y.size
    return Scores.from_cdf(np.select([y <= low, y >= high], [end, 1 - end], known.scores.cdf[1]))


def _residuals(sitter: Sitter, observed: Sequence[Sets]) -> tuple[Array, Array]:
    """Return the normal score and the PIT, both of the middle of any interval."""
    residual, pit = np.zeros((2, sitter.context.n))
    for scores in map(data_scores, observed):
        if scores.cdf is None:
            residual += scores.upper[0]
        else:
            mean = scores.mean[0] / (1 if scores.weights is None else scores.weights)
            residual += np.where(np.abs(mean) < LIMIT - 1e-9, mean, scores.surprise[0])
            pit += (scores.cdf[0][0] + scores.cdf[1][0]) / 2
    residual /= len(observed)
    if not sitter.allows("shape"):
        # These are events less their expected number, and have no place in a distribution.
        return residual, np.full(len(pit), np.nan) if scores.cdf is None else pit / len(observed)
    return residual, ndtr(residual) if scores.cdf is None else pit / len(observed)


def _fitted(sitter: Sitter, run: Run, observed: Sequence[Sets]) -> tuple[str, Array]:
    context, subject = sitter.context, sitter.context.subject
    is_fitted = run.reference.kind != "prior"
    if sitter.has_mean and not context.chances:
        return "mean", np.mean([sets.fitted[0] for sets in observed], axis=0)
    if context.reference.multiplied:
        if observed[0].judge.fitted_name:
            return "median", observed[0].fitted[0]
        return "not known", np.full(context.n, np.nan)
    if context.chances and is_fitted:
        chances = np.mean([context.chances(x.params, x.values)[0] for x in observed], axis=0)
        if context.support is Support.NOMINAL:
            return "likeliest category", chances.argmax(axis=0)
        return "mean", np.arange(len(chances)) @ chances
    draw, rng = run.reference.anchors[0].draw, stream(run.request.seed, Stream.PORTRAIT)
    if is_fitted and not isinstance(subject, StoredSubject):
        # Imported here, so that stored replicates are checked without loading PyMC.
        from modelcheck.model.design.expected import uncensored_means
        from modelcheck.references.anchors import Simulator

        modelled = cast("ModelledSubject", subject)
        means = [uncensored_means(modelled, sets.params, sets.values) for sets in observed]
        if means[0] is not None:
            return "mean without censoring", np.mean(cast(list[Array], means), axis=(0, 1))
        # The anchor's own replicates may have other group effects than the data.
        draw = Simulator(modelled.likelihood, observed[0].params)
    count = min(run.reference.anchors[0].size, int(np.clip(_DRAWN_CELLS // context.n, 10, 200)))
    ends = np.cumsum([0, *block_sizes(count, max(1, BLOCK_CELLS // context.n))])
    drawn = np.concatenate([sitter.outcome.pick(draw(range(*x), rng)[1]) for x in pairwise(ends)])
    if context.support is Support.NOMINAL:
        return "likeliest category", sums_by_bin(drawn.T, len(sitter.categories)).argmax(axis=1)
    if sitter.categories or (is_fitted and context.support is not Support.CONTINUOUS):
        return "simulated mean", drawn.mean(axis=0)
    return "simulated median", np.sort(drawn, axis=0)[count // 2]


def _labels(sitter: Sitter) -> list[tuple[str, Any]]:
    """Return the labels along each axis. A formula model's rows have those of its data frame."""
    outcome, subject = sitter.outcome, sitter.context.subject
    flat = np.arange(outcome.size) if outcome.positions is None else outcome.positions
    if not outcome.shape:
        return [(f"{INDEX}0:", flat)]
    frame = next(iter(subject.source.columns.values()), None)
    levels: list[tuple[Any, Any]] = []
    places = np.unravel_index(flat, outcome.shape) if len(outcome.shape) > 1 else (flat,)
    for axis, place in enumerate(places):
        labels, name = outcome.labels(axis), outcome.dims[axis]
        if axis == 0 and not subject.latent and frame is not None and len(frame) == len(labels):
            labels, name = frame.index, frame.index.name
        if isinstance(labels, pd.MultiIndex):
            levels += [(x, labels.get_level_values(i)[place]) for i, x in enumerate(labels.names)]
        else:
            levels.append((name, labels[place]))
    return [(f"{INDEX}{i}:{'' if name is None else name}", x) for i, (name, x) in enumerate(levels)]


def _values(covariate: Covariate) -> Any:
    if (numbers := covariate.measure) is None:
        codes, labels = pd.factorize(np.array(covariate.labels, object))
        return pd.Categorical.from_codes(codes[covariate.codes], labels, validate=False)
    is_whole = covariate.is_whole and np.abs(numbers).max() < 2**53 and not (numbers % 1).any()
    return numbers.astype(int) if is_whole else numbers


def origins(sitter: Sitter) -> tuple[tuple[str, str], ...]:
    """Return the first date of each covariate that counts days from one."""
    time, labels, found = sitter.context.design.timeline, sitter.time_labels, {}
    for column in columns_of(sitter.context.subject):
        covariate = sitter.covariates.get(column.name)
        is_dated = covariate and covariate.dated and column.typed.dtype.kind == "M"
        if covariate and is_dated and np.array_equal(np.asarray(covariate.measure), column.numbers):
            found[column.name] = str(column.typed.min())
    if isinstance(time, Timeline) and labels is not None and labels.dtype.kind == "M":
        found[time.name] = str(labels.min())
    return tuple(found.items())


def naming(sitter: Sitter) -> tuple[str, ...]:
    """Return the few covariates that tell most about an observation, its unit and time first."""
    design = sitter.context.design
    names = [grouping.name for grouping in design.groupings[:1]]
    names += [design.timeline.name] if isinstance(design.timeline, Timeline) else []
    names += [covariate.name for covariate in design.covariates]
    return tuple(x for x in dict.fromkeys(names) if x not in sitter.outcome.dims)[:_MOST_COVARIATES]


def with_names(finding: Finding, portrait: Portrait) -> Finding:
    """Say which observations are the outliers, what they were, and what was expected."""
    profile, lines = finding.profile, []
    count = max(1, int(profile.outside.sum()))
    for row in profile.rows[: min(count, _MOST_NAMED)]:
        y, fitted = (portrait.value_text(portrait.columns[x][row]) for x in ("observed", "fitted"))
        lines.append(f"{portrait.row_name(row, in_full=True)} is {y}, where {fitted} is expected")
    if more := count - len(lines):
        lines.append(f"and {'at least ' * (count == len(profile.rows))}{more} more")
    return replace(finding, where=f"worst: {'; '.join(lines)}")
