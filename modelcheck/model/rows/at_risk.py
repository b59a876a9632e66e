"""Survival as events with a time at risk, or as a row for each period; and dropout.

A Poisson likelihood of events with their time at risk equals that of censored exponential
lifetimes. Those are what the data really are, so they are what is replicated.
"""

from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.replace import graph_replace

from modelcheck.model.design.columns import Column
from modelcheck.model.forms.censored import draw_bounds
from modelcheck.model.graph.nodes import ModelGraph, Node, function_of
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.inputs.subject import Restriction
from modelcheck.model.internals import is_a
from modelcheck.model.likelihood import Likelihood
from modelcheck.model.outcome import Support
from modelcheck.model.rows.life_tables import is_used_up, tables_by_period
from modelcheck.model.rows.panels import (
    Stopped,
    dropping_out,
    ending_at_events,
    hindsight,
    with_stopped_rows,
)
from modelcheck.model.rows.restrictions import (
    SUMS_OF_RESIDUALS,
    SUMS_OF_SCORES,
    candidates,
    restricted,
    same_groups,
)
from modelcheck.model.rows.surgery import data_parts, known, only_rows, two_points, with_variable
from modelcheck.runtime.arguments import Array, Params
from modelcheck.stats.scores.normal import Scores
from modelcheck.stats.stopping import Panel, chance_of_so_short, is_monotone, lateness

# Rare counts with a fixed exposure pass this bound less than once in a thousand data sets.
_BY_CHANCE = 0.01
# Events this many standard errors late in their rows fit neither reading, and stay plain counts.
_TOO_LATE = 3.0
# Below this share of the largest, an exposure or a chance stands for zero, plus a user's jitter.
_NEGLIGIBLE = 1e-7
# A censoring distribution is estimated for each period only if they have this many rows on average.
_ROWS_PER_PERIOD = 10

# With this many events expected in a typical cell, a stopped count is nearly Poisson.
_MANY_EVENTS = 5

_WHY = "the time at risk depends on the events"
_AS_CENSORED = (
    f"{_WHY}, so replicates of the events alone are not like the data. Use mc.check, or write the "
    "lifetimes as pm.Censored(name, dist, upper=..., observed=times)."
)
_ADVICE = dict.fromkeys(
    ("dispersion", "skew", "tails", "shape", "outliers"),
    "Let the hazard change with time, by more periods or a Weibull lifetime, or add a frailty.",
)


class _Events(Likelihood):
    """Poisson events, scored by observed minus expected.

    No other function of a row has mean zero when the event itself ends the time at risk.
    """

    @classmethod
    def of(cls, likelihood: Likelihood) -> "_Events":
        return cls(*(getattr(likelihood, field.name) for field in fields(likelihood)))

    def scores(self, params: Params, values: Array) -> Scores:
        return Scores.from_normal(self.outcome.pick(values) - self.fitted(params, values))


def followed_in_time(subject: ModelledSubject, rng: np.random.Generator) -> ModelledSubject:
    """Return the subject rewritten or restricted, if the response decided which rows it has."""
    likelihood, y = subject.likelihood, subject.y
    binary = set(np.unique(y)) in ({0, 1}, {1})
    if binary and is_a(likelihood.node.dist, pm.Poisson):
        return _poisson_events(subject, rng) or subject
    if is_a(likelihood.node.dist, pm.Poisson) and (table := _life_table(subject)):
        return table
    live = _at_risk(subject) if binary else subject
    columns = candidates(live)
    if subject.outcome.discrete and (stopped := ending_at_events(live.y, columns)):
        period = stopped.panel.time if stopped.ordered else None
        live = _held(live, stopped.panel)
        return with_stopped_rows(live, stopped.panel, columns, "at an event", period)
    scores = None
    if columns and subject.posterior is not None and likelihood.has_scores:
        point = likelihood.example
        [scores] = live.likelihood.scores(point, likelihood.observed(point)).mean
    if panel := dropping_out(live.y, scores, columns):
        cause = "after some values more than others"
        return with_stopped_rows(_held(live, panel), panel, columns, cause)
    return subject


def _held(subject: ModelledSubject, panel: Panel) -> ModelledSubject:
    return replace(subject, likelihood=replace(subject.likelihood, stopped_units=len(panel.sizes)))


def _means(subject: ModelledSubject) -> Array:
    likelihood = subject.likelihood
    return likelihood.fitted(likelihood.example, likelihood.observed(likelihood.example))[0]


def _at_risk(subject: ModelledSubject) -> ModelledSubject:
    """Leave out the cells of a table that a mask or a zero exposure has switched off."""
    if subject.likelihood.fitted_name != "fitted mean":
        return subject
    means = _means(subject)
    return only_rows(subject, (means > _NEGLIGIBLE * min(1.0, means.max())) | (subject.y != 0))


def _poisson_events(subject: ModelledSubject, rng: np.random.Generator) -> ModelledSubject | None:
    units, whole = _exposure(subject.likelihood)
    [exposure] = subject.outcome.pick(whole[None])
    kept = (exposure > _NEGLIGIBLE * exposure.max()) | (subject.y == 1)
    subject, exposure = only_rows(subject, kept), exposure[kept]
    if exposure.min() <= 0:
        return None
    events, columns = subject.y == 1, candidates(subject)
    rate = np.ones(len(events)) if subject.posterior is None else _means(subject) / exposure
    stopped = ending_at_events(subject.y, columns)
    cut_short = chance_of_so_short(events, rate * exposure, exposure) < _BY_CHANCE
    # Rounding shows in a distribution function once a tie exceeds the root of the count.
    ties = np.unique(exposure[events].astype("float32"), return_counts=True)[1].max()
    exact = cut_short and ties <= np.sqrt(events.sum())
    if not (stopped or exact or (cut_short and lateness(events, rate, exposure) < _TOO_LATE)):
        return None
    period = _starts(stopped.panel, exposure, columns) if stopped and stopped.ordered else None
    barred = _known_afterwards(subject.y, exposure, columns, stopped, period)
    name = subject.outcome.name
    if exact:
        subject = _lifetimes(subject, units, whole, period, rng)
        restriction = Restriction(
            _WHY, SUMS_OF_SCORES | {"outliers"}, fitted=True, refused={"pvalue": _AS_CENSORED}
        )
        note = (
            f"{name} marks events that end a time at risk, so it is checked as censored lifetimes: "
            "data above the model lasted longer."
        )
    else:
        subject, restriction = _as_sums_of_events(subject, f"{_WHY}, whose times are tied")
        note = (
            f"{name} marks events that end a time at risk. Their times are tied, so only sums of "
            "observed minus expected events are examined."
        )
    subject = restricted(replace(subject, period=period), restriction, note, barred)
    return _held(subject, stopped.panel) if stopped else subject


def _life_table(subject: ModelledSubject) -> ModelledSubject | None:
    """Restrict events that were added up over people, whose exposure they cut short."""
    if subject.posterior is None or not any(tables_by_period(candidates(subject))):
        return None
    [exposure] = subject.outcome.pick(_exposure(subject.likelihood)[1][None])
    kept = (exposure > _NEGLIGIBLE * exposure.max()) | (subject.y > 0)
    subject, exposure = only_rows(subject, kept), exposure[kept]
    columns, means = candidates(subject), _means(subject)
    panels = tables_by_period(columns) if np.ptp(exposure) else ()
    if not any(is_used_up(panel, exposure, subject.y, means) for panel in panels):
        return None
    barred = [
        c for c in columns if same_groups(c.numbers, exposure) and is_monotone(c.numbers, exposure)
    ]
    note = f"{subject.outcome.name} is taken as a life table, whose events shorten its exposure."
    if np.median(means) >= _MANY_EVENTS:
        return restricted(subject, Restriction(_WHY, SUMS_OF_SCORES | {"outliers"}), note, barred)
    return restricted(*_as_sums_of_events(subject, _WHY), note, barred)


def _as_sums_of_events(subject: ModelledSubject, why: str) -> tuple[ModelledSubject, Restriction]:
    refused = dict.fromkeys(("pvalue", "mmd_check", "ksd_check"), _AS_CENSORED)
    scored = replace(subject, likelihood=_Events.of(subject.likelihood))
    return scored, Restriction(why, SUMS_OF_RESIDUALS, refused=refused)


def _exposure(likelihood: Likelihood) -> tuple[dict[Variable, int], Array]:
    """Find the data to which the mean is proportional whatever the parameters.

    Returns the value of each such part at unit exposure, one for a factor and zero for a log
    offset, and the exposure that they make together.
    """
    graph, dist, points = likelihood.graph, likelihood.node.dist, two_points(likelihood)
    [mean] = dist.owner.op.dist_params(dist.owner)
    shape = (2, *likelihood.template.shape)

    def means(values: dict[Variable, Array]) -> Array:
        [found] = function_of(graph, [mean], likelihood.data, *values)(points, *values.values())
        return np.broadcast_to(found, shape)

    actual, exposure = means({}), np.ones(shape[1:])
    units: dict[Variable, int] = {}
    values: dict[Variable, Array] = {}
    for part in data_parts(graph, mean) if graph.parents(mean) else ():
        value = known(likelihood, part)
        if value is None or value.size < 2 or (value == value.flat[0]).all():
            continue
        sides = zip(value.shape[::-1], exposure.shape[::-1], strict=False)
        if value.ndim > exposure.ndim or any(own not in (1, whole) for own, whole in sides):
            continue
        for unit in (1, 0):
            trial = values | {part: np.full_like(value, unit)[None]}
            with np.errstate(all="ignore"):
                first, second = actual / means(trial)
                own = (value if unit else np.exp(value)) * exposure
            if all(
                np.allclose(x, own, rtol=1e-4, atol=_NEGLIGIBLE * own.max())
                for x in (first, second)
            ):
                units[part], values, exposure = unit, trial, own
                break
    return units, exposure


def _starts(panel: Panel, exposure: Array, columns: Sequence[Column]) -> Array:
    """Return each row's period as the model reads it, or else its unit's time at risk so far.

    Any other column that orders the rows may be the time of exit.
    """
    read = (column.numbers for column in columns if column.role != "unused")
    if np.ptp(exposure) == 0 or any(np.array_equal(x, panel.time) for x in read):
        return panel.time
    # To six digits, so that equal starts stay equal after rounding errors.
    return np.round(panel.so_far(exposure), 6 - int(np.log10(exposure.max())))


def _known_afterwards(
    events: Array,
    exposure: Array,
    columns: Sequence[Column],
    stopped: Stopped | None,
    period: Array | None,
) -> list[Column]:
    """List the columns that were not known when their row began."""
    found = hindsight(stopped.panel, events, columns, exposure) if stopped else []
    period = np.zeros(len(events)) if period is None else period
    n_times = len(np.unique(exposure.astype("float32")))
    # An exposure that is the same throughout each period was fixed beforehand.
    pairs = np.unique(np.column_stack([period, exposure]), axis=0)
    planned = len(pairs) == len(np.unique(period)) <= len(period) / _ROWS_PER_PERIOD
    for column in columns:
        x = column.numbers
        is_exposure = same_groups(x, exposure) and is_monotone(x, exposure)
        starts = np.unique(np.round((x - exposure) / exposure.max(), 6))
        # A time of exit is a start, of which there are few, plus the exposure.
        is_exit = column.role == "unused" and len(starts) < min(n_times, len(np.unique(x)))
        if column not in found and not planned and (is_exposure or is_exit):
            found.append(column)
    return found


def _lifetimes(
    subject: ModelledSubject,
    units: dict[Variable, int],
    exposure: Array,
    period: Array | None,
    rng: np.random.Generator,
) -> ModelledSubject:
    """Return each row's time at risk as an exponential lifetime, censored where it has no event."""
    old, events = subject.likelihood, subject.y == 1
    graph, node, bound = old.graph.once(
        ("lifetimes", old.node, *units.items()), lambda: _censored_exponential(old, units)
    )
    # Cells that were never at risk are censored at once, and add nothing to the likelihood.
    times = np.maximum(exposure, 1e-12 * exposure.max()).astype(float)
    [cells] = subject.outcome.pick(np.arange(times.size)[None])
    seen = _unrounded(times.flat[cells], events)
    times.flat[cells] = seen
    bounds = times.copy()
    if period is None or len(period) < _ROWS_PER_PERIOD * len(np.unique(period)):
        period = np.zeros(len(seen))
    for start in np.unique(period):
        rows = period == start
        bounds.flat[cells[rows]] = draw_bounds(seen[rows], ~events[rows], rng)
    outcome = replace(subject.outcome, discrete=False, support=Support.CONTINUOUS, advice=_ADVICE)
    subject = with_variable(subject, graph, node, outcome, times, {bound: bounds})
    return replace(subject, derived=(*subject.derived, events))


def _unrounded(times: Array, events: Array) -> Array:
    """Spread tied events evenly over the step of the clock that ended at their time."""
    levels = np.unique(times.astype("float32"))
    if len(np.unique(times[events].astype("float32"))) == events.sum():
        return times
    gaps = np.diff(levels, prepend=0)
    # Smaller gaps are what subtracting the start of a period leaves of equal times.
    step = min(gaps[gaps > 1e-5 * levels[-1]].min(), times[events].min())
    ties = pd.Series(times).groupby([times.astype("float32"), events])
    return times - events * step * ((ties.cumcount() + 0.5) / ties.transform("size")).to_numpy()


def _censored_exponential(
    old: Likelihood, units: dict[Variable, int]
) -> tuple[ModelGraph, Node, Variable]:
    [mean] = old.node.dist.owner.op.dist_params(old.node.dist.owner)
    flat = {part: pt.full(part.shape, unit, part.dtype) for part, unit in units.items()}
    rate = graph_replace(mean, {part: part.type.filter_variable(x) for part, x in flat.items()})
    kind = pt.TensorType("float64", old.node.value.type.shape)
    value, bound = kind(old.node.name), kind()
    dist = pm.Censored.dist(pm.Exponential.dist(rate.astype("float64")), upper=bound)
    node = replace(old.node, dist=dist, value=value)
    return old.graph.with_nodes(node), node, bound
