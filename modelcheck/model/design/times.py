"""Find the time, and the series within which it runs.

Row order alone is no time: rows are often sorted by the response, or by something that the model is
not meant to describe.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from modelcheck.model.design.column import as_numbers, with_own_type
from modelcheck.model.design.covariate import Covariate, Standing, words_of
from modelcheck.model.design.covariates import vetted
from modelcheck.model.design.requested import one_column
from modelcheck.model.inputs.subject import Subject
from modelcheck.results.omission import Omission
from modelcheck.runtime.arguments import Array

_TIME_WORDS = {
    *("t", "time", "timestamp", "date", "datetime", "step", "period", "epoch"),
    *("year", "yr", "quarter", "month", "week", "day", "hour", "minute"),
    *("visit", "wave", "session", "occasion", "trial", "age"),
}
# With fewer times in a series, dependence cannot be told from a shared effect.
_SHORTEST = 3
# A few tied times, as from a repeated reading, do not stop a column from being a time.
_MOSTLY = 0.8
# So many times make a series even if each has several rows.
_MANY_TIMES = 20


@dataclass(frozen=True)
class Timeline:
    """Each observation's time, and the number of its series. ``within`` names the series."""

    name: str
    times: Array
    series: Array
    within: str = ""
    standing: Standing = Standing.SURE


def find_timeline(
    subject: Subject, order: Any, within: Any, covariates: Sequence[Covariate], units: Sequence[str]
) -> Timeline | Omission:
    """Return the timeline that ``order`` and ``within`` give, or else any that the data show.

    ``units`` were named as groupings. Their numbers may rise evenly without being a time.
    """
    given = None if within is None else _read_within(subject, within)
    if order is False:
        return Omission("", "it was turned off", "order=")
    groups = [given] if given else [c for c in covariates if c.codes is not None]
    if order is not None:
        return _requested(subject, order, given, groups)
    doubtful = None
    for axis in _time_axes(subject):
        found = _along(subject, axis, given)
        if found.standing is Standing.SURE or not _is_sorted(subject.y, found):
            return found
        doubtful = Omission("", f"the rows are sorted by {subject.outcome.name}", "order=")
    # A column that is called a time comes before one that only behaves like one.
    for covariate in sorted(covariates, key=lambda c: (not is_called_time(c), c.standing.value)):
        if covariate.name in units and not is_called_time(covariate):
            continue
        if timeline := _of_covariate(covariate, groups, given is not None):
            return timeline
    if given:
        raise ValueError(
            f"within={given.name!r} was given, but no time was found. Pass order= a time for each "
            "observation, or True for the order of the rows."
        )
    return doubtful or Omission("", "no order in time was found", "order=")


def is_called_time(covariate: Covariate) -> bool:
    """Say whether a covariate's type or name is that of a time."""
    return covariate.dated or _has_time_word(covariate.words)


def _has_time_word(words: Sequence[str]) -> bool:
    return any(word.removesuffix("s") in _TIME_WORDS for word in words)


def _read_within(subject: Subject, within: Any) -> Covariate:
    column = one_column(subject, "within", within)
    codes, levels = pd.factorize(column.typed)
    if len(levels) == len(codes):
        raise ValueError(
            f"within={column.name!r} has a new value in every row. Name the grouping whose members "
            "form a series, such as the subject."
        )
    return Covariate(column.name, None, codes, tuple(map(str, levels)))


def _requested(
    subject: Subject, order: Any, within: Covariate | None, groups: Sequence[Covariate]
) -> Timeline:
    outcome = subject.outcome
    if order is True or (isinstance(order, str) and order in outcome.dims):
        found = _along(subject, 0 if order is True else outcome.dims.index(order), within)
        steps = _steps(subject.y, found)
        if steps.size > 1 and (steps.min() >= 0 or steps.max() <= 0):
            raise ValueError(
                f"The rows are sorted by {outcome.name}, so their order says nothing of "
                "dependence. Pass order= the times of the observations."
            )
        return Timeline(found.name, found.times, found.series, found.within)
    covariate = vetted(one_column(subject, "order", order), subject, "order")
    if (times := covariate.measure) is None:
        raise ValueError(
            f"order={covariate.name!r} holds labels, which have no order. Give a dimension's name, "
            "True for the order of the rows, or a number or date for each observation."
        )
    series, name = (
        (within.bins.codes, within.name) if within else _series(covariate, times, groups)[:2]
    )
    return Timeline(covariate.name, times, series, name)


def _time_axes(subject: Subject) -> Iterator[int]:
    outcome = subject.outcome
    if outcome.time_axis is not None:
        yield outcome.time_axis
    for axis, dim in enumerate(outcome.dims):
        labels = _labels(subject, axis)
        named = _has_time_word(words_of(dim)) and "_dim_" not in dim
        if outcome.shape[axis] >= _SHORTEST and (named or labels.dtype.kind in "mM"):
            yield axis


def _labels(subject: Subject, axis: int) -> Array:
    labels = subject.outcome.labels(axis)
    return with_own_type(labels.to_numpy()) if len(labels) else np.empty(0)


def _along(subject: Subject, axis: int, within: Covariate | None) -> Timeline:
    """Take the time along one axis, with a series for each place on the others."""
    outcome, labels = subject.outcome, _labels(subject, axis)
    modelled, dated = axis == outcome.time_axis, labels.dtype.kind in "mM"
    timed = dated or (labels.dtype.kind in "iuf" and _has_time_word(words_of(outcome.dims[axis])))
    times = as_numbers(labels) if timed and not modelled else np.arange(len(labels), dtype=float)
    others = tuple(1 if i == axis else size for i, size in enumerate(outcome.shape))
    series = outcome.per_observation(np.arange(np.prod(others)).reshape(others))
    name = ", ".join(dim for i, dim in enumerate(outcome.dims) if i != axis)
    times = outcome.along(axis, times)
    if within:
        series, name = series * len(within.labels) + within.bins.codes, within.name
    elif len(outcome.shape) == 1 and (runs := _runs(times)) is not None:
        series = runs
    standing = Standing.SURE if modelled or dated else Standing.GUESSED
    return Timeline(outcome.dims[axis], times, series, name, standing)


def _steps(y: Array, timeline: Timeline) -> Array:
    order = np.lexsort((timeline.times, timeline.series))
    return np.diff(y[order].astype(float))[np.diff(timeline.series[order]) == 0]


def _is_sorted(y: Array, timeline: Timeline) -> bool:
    """Say whether the response nearly always moves one way, as when sorted within some groups."""
    steps = _steps(y, timeline)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(min(rises, falls) <= (1 - _MOSTLY) * (rises + falls))


def _of_covariate(covariate: Covariate, groups: Sequence[Covariate], told: bool) -> Timeline | None:
    """Return a covariate's timeline, if its name or its layout is that of a time."""
    times, called, read = (
        covariate.measure,
        is_called_time(covariate),
        covariate.standing is Standing.SURE,
    )
    if times is None or len(times) < 8 or len(levels := np.unique(times)) < _SHORTEST:
        return None
    if not called and (not read or covariate.numbers is None):
        return None
    series, name, distinct = _series(covariate, times, groups)
    if told:
        series, name = groups[0].bins.codes, groups[0].name
    by_series = np.argsort(series, kind="stable")
    steps = np.diff(times[by_series])[np.diff(series[by_series]) == 0]
    rises = steps.size > 0 and steps.min() >= 0 and np.mean(steps > 0) >= _MOSTLY
    # A schedule that all series share, or even steps, show a time however the rows are ordered.
    gaps = np.diff(levels)
    even = np.mean(np.abs(gaps - np.median(gaps)) < 1e-6 * np.median(gaps)) >= _MOSTLY
    shared = len(levels) ** 2 <= 4 * len(times) or (called and 2 * len(levels) <= len(times))
    regular = distinct and (even or shared)
    years = (levels % 1 == 0).all() and levels[0] > 1500 and levels[-1] < 2200
    # Ages that differ between people are no time, but those at which one person is seen are.
    passes = (distinct or len(levels) >= _MANY_TIMES) and (name or covariate.words != ["age"])
    if not (rises or regular or covariate.dated or (called and (years or (read and passes)))):
        return None
    return Timeline(
        covariate.name, times, series, name, Standing.SURE if read else Standing.GUESSED
    )


def _series(
    covariate: Covariate, times: Array, groups: Sequence[Covariate]
) -> tuple[Array, str, bool]:
    """Return the series, their name, and whether the times within them are mostly distinct."""
    n, (stamps, levels) = len(times), pd.factorize(times, sort=True)
    gaps = np.diff(levels)
    alone = len(levels) >= _MOSTLY * n
    # Distinct times in even steps, or in the order of the rows, are one series whatever the groups.
    if alone and ((np.diff(times) >= 0).all() or np.ptp(gaps) < 1e-6 * gaps.min()):
        return np.zeros(n, int), "", True
    options = []
    for group in groups:
        size = len(group.labels)
        if group is not covariate and _SHORTEST * size <= n and not (alone and size < 5):
            share = len(pd.unique(group.bins.codes * len(levels) + stamps)) / n
            options.append((min(share, _MOSTLY), group.role == "index", share, -size, group))
    best = max(options, key=lambda option: option[:4], default=None)
    if best and best[0] >= _MOSTLY:
        return best[-1].bins.codes, best[-1].name, True
    if (runs := _runs(times)) is not None:
        return runs, "", True
    return np.zeros(n, int), "", alone


def _runs(times: Array) -> Array | None:
    """Number the stretches of rows over which the time rises, if it starts again and again."""
    steps = np.diff(times)
    starts = np.concatenate([[True], steps < 0])
    # In random order half of the steps fall, and among few distinct values a third are ties.
    if starts.sum() < 2 or np.mean(steps <= 0) > 1.02 / _SHORTEST or len(times) < 30:
        return None
    return starts.cumsum() - 1
