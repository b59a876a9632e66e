"""Find units whose rows stop because of their response: at an event, or by dropping out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from modelcheck.model.design.columns import Column
from modelcheck.model.inputs.subject import Restriction, Subject
from modelcheck.model.rows.restrictions import OF_SINGLE_ROWS, is_label, restricted, same_groups
from modelcheck.runtime.arguments import Array
from modelcheck.stats.stopping import (
    Panel,
    chance_of_ending,
    chance_of_no_second,
    exit_evidence,
    is_monotone,
)

# Rows at risk leave overwhelming evidence, so the chance of taking other data for them can be tiny.
_BY_CHANCE = 1e-4
# Four tests at this many standard errors take about 1% of other panels for dropout. Weaker
# dropout is too weak to disturb a check.
DROPOUT_EVIDENCE = 3.0
_FEWEST_UNITS = 8
# In units with more rows than this, the one last row does not disturb a check.
_MOST_VISITS = 30
# This many rows show whether a column repeats its values, as a unit's label must.
_GLANCE = 5000


class Stopped(NamedTuple):
    """A panel whose rows stop, and whether its order in time is known."""

    panel: Panel
    ordered: bool = True


def ending_at_events(y: Array, columns: Sequence[Column]) -> Stopped | None:
    """Find units that each have one value until their last row, where they may have another."""
    rows, unordered = np.arange(len(y)), None
    # A copy of the response would pass for a period that counts up to the event.
    columns = [column for column in columns if not same_groups(column.numbers, y)]
    for events in (y != y.min(), y != y.max()):
        if not 0 < events.mean() < 0.9:
            continue
        for units in _groupings(columns):
            if np.bincount(units, events).max() > 1:
                continue
            for time in (*_clocks(units, columns), rows):
                if chance_of_ending(panel := Panel(units, time), events) < _BY_CHANCE:
                    return Stopped(panel if time is not rows else Panel(units, panel.place))
            if chance_of_no_second(np.bincount(units), events.mean()) < _BY_CHANCE:
                unordered = Stopped(Panel(units, events), ordered=False)
        for panel in _runs(columns):
            if chance_of_ending(panel, events) < _BY_CHANCE:
                return Stopped(panel)
    return unordered


def dropping_out(
    y: Array, scores: Array | None, columns: Sequence[Column], evidence: float = DROPOUT_EVIDENCE
) -> Panel | None:
    """Find units whose last row is predicted by its value, or by its normal score."""
    amounts = [c.numbers for c in columns if c.role == "predictor" and c.typed.dtype.kind in "iuf"]
    for units in _groupings([column for column in columns if is_label(column)]):
        # Visits are counted from a common start, which other covariates do not have.
        starts = ((t, pd.Series(t).groupby(units).min()) for t in _clocks(units, columns))
        clock = next((t for t, first in starts if np.mean(first == t.min()) > 0.8), None)
        # A misfit along a covariate, or among large groups, would pass for dropout and be hidden.
        is_large = len(y) > _MOST_VISITS * (units.max() + 1)
        if clock is None and (is_large or any(same_groups(x, units) for x in amounts)):
            continue
        panel = Panel(units, np.arange(len(y)) if clock is None else clock)
        # Without a time, large groups may simply differ from small ones, and only scores can tell.
        signs = [x for x in (scores, None if clock is None else y) if x is not None]
        steps = panel.steps(y)
        if clock is None and ((steps >= 0).all() or (steps <= 0).all()):
            continue
        if any(exit_evidence(panel, x) > evidence for x in signs):
            return panel
    return None


def hindsight(
    panel: Panel, y: Array, columns: Sequence[Column], exposure: Array | None = None
) -> list[Column]:
    """List the columns that name the units, or say when or how each left."""
    spent = np.ones(len(y)) if exposure is None else exposure
    ends = [
        panel.total(x) for x in (np.ones(len(y)), spent, panel.last * y, panel.last * panel.time)
    ]
    ends.append(panel.last * 1.0)
    return [
        column
        for column in columns
        if (is_label(column) and same_groups(column.numbers, panel.units))
        or (column.role == "unused" and any(is_monotone(column.numbers, end) for end in ends))
    ]


def with_stopped_rows[S: Subject](
    subject: S, panel: Panel, columns: Sequence[Column], cause: str, period: Array | None = None
) -> S:
    """Restrict a subject whose units stop for some ``cause``."""
    barred = hindsight(panel, subject.y, columns)
    note = (
        f"The rows of {subject.outcome.name} stop {cause}. Replicates keep the rows and any group "
        "effects, and only sums over rows are examined."
    )
    restriction = Restriction(f"the rows stop {cause}", OF_SINGLE_ROWS, fitted=True)
    return restricted(replace(subject, period=period), restriction, note, barred)


def _groupings(columns: Sequence[Column]) -> Iterator[Array]:
    """Yield each way to split the rows into units of unequal size, those with labels first."""
    seen: list[Array] = []
    for column in sorted(columns, key=lambda column: column.role != "index"):
        glance = column.numbers[:_GLANCE]
        if len(pd.unique(glance)) == len(glance):
            continue
        units = pd.factorize(column.numbers)[0]
        sizes = np.bincount(units)
        uneven = len(sizes) >= _FEWEST_UNITS and np.ptp(sizes) and np.mean(sizes > 1) > 0.1
        if uneven and not any(np.array_equal(units, other) for other in seen):
            seen.append(units)
            yield units


def _clocks(units: Array, columns: Sequence[Column]) -> Iterator[Array]:
    """Yield the columns that have no ties within a unit, those with the fewest values first."""
    for column in sorted(columns, key=lambda column: len(pd.unique(column.numbers[:_GLANCE]))):
        if Panel(units, column.numbers).steps(column.numbers).all():
            yield column.numbers


def _runs(columns: Sequence[Column]) -> Iterator[Panel]:
    """Yield the units of a period that counts up from its first value, again and again."""
    for column in columns:
        if column.numbers[0] == column.numbers.min():
            codes = np.unique(column.numbers, return_inverse=True)[1]
            panel = Panel(np.cumsum(codes == 0) - 1, column.numbers)
            if ((codes[1:] == 0) | (np.diff(codes) == 1)).all() and np.ptp(panel.sizes):
                yield panel
