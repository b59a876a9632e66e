"""Decide what is left out: an observation, a group, or the future."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from modelcheck.model.design.design import find_design
from modelcheck.model.design.requested import one_column
from modelcheck.model.design.times import Timeline
from modelcheck.model.inputs.predictive.base import Pointwise
from modelcheck.model.inputs.stored import StoredSubject
from modelcheck.model.inputs.subject import Subject
from modelcheck.runtime.arguments import Array, count

if TYPE_CHECKING:
    from modelcheck.model.inputs.modelled import ModelledSubject

FEWEST_FOLDS = 5
# A shorter series leaves too few steps after a start that is long enough to learn from.
_SHORTEST_SERIES = 20
_SHARE_GIVEN, _FEWEST_GIVEN, _MOST_SCORED = 0.2, 10, 1000

type Readers = Mapping[str, Pointwise]
type Rows = Mapping[str, Array]


@dataclass(frozen=True)
class Plan:
    """How the models are scored, on the observations that they share.

    Attributes
    ----------
    method
        As in `Comparison`.
    folds, times
        For each observation, the part that it is left out with, and its step in time.
    given
        The number of steps that are never left out.
    text
        The method in a sentence, unless it is the usual one.
    """

    method: str
    folds: Array
    times: Array | None = None
    given: int = 0
    text: str = ""


def plan_of(readers: Readers, rows: Rows, leave_out: Any, given: Any, order: Any) -> Plan:
    """Read ``leave_out`` and ``min_observations``, or choose what suits the models."""
    each = [np.unique(readers[k].units[own], return_inverse=True)[1] for k, own in rows.items()]
    # The finest parts that every model's likelihood can leave out, such as rows.
    units = min(each, key=np.max)
    word = leave_out if isinstance(leave_out, str) else None
    if given is not None and leave_out is not None and word != "future":
        raise ValueError('min_observations has a meaning only for leave_out="future". Drop one.')
    if leave_out is not None and word not in ("future", "observation"):
        return _by_group(readers, rows, units, leave_out)
    asked = word == "future" or given is not None
    if not asked and not any(reader.stepwise for reader in readers.values()):
        return Plan("loo", units)
    times = _times(readers, rows, order)
    if _varies_within(units, times):
        if not asked:
            return Plan("loo", units)
        raise ValueError(
            "A model's likelihood has one term for several times, so their future cannot be left "
            "out. Drop leave_out and min_observations."
        )
    hindrances = [f"{k!r} {why}" for k, x in readers.items() if (why := x.why_not_refitted())]
    if asked and hindrances:
        raise ValueError(
            f"Leaving the future out needs refits to the past, but {hindrances[0]}. Pass each fit "
            'with a model of a few continuous parameters, or use leave_out="observation".'
        )
    if times.max() + 1 < _SHORTEST_SERIES:
        hindrances.append(f"there are fewer than {_SHORTEST_SERIES} steps")
    if asked or not (word or hindrances):
        return _of_the_future(times, given)
    text = "Each value is predicted from its past, with parameters fitted to all other steps"
    why = "." if word else f". The future is not left out, because {hindrances[0]}."
    return Plan("one-step", units, times, text=text + why)


def _of_the_future(times: Array, given: Any) -> Plan:
    first, length = int(times.min()), int(times.max()) + 1
    if length - max(1, first) < FEWEST_FOLDS:
        raise ValueError(
            f'There are only {length} steps in time. Use leave_out="observation", or a grouping.'
        )
    if given is None:
        start = max(np.ceil(_SHARE_GIVEN * length), min(first + _FEWEST_GIVEN, length // 2))
        given = int(np.clip(max(start, length - _MOST_SCORED), first, length - FEWEST_FOLDS))
    given = count("min_observations", given, least=max(1, first), most=length - FEWEST_FOLDS)
    text = (
        f"Each of the last {length - given} steps is predicted from the steps before it alone, "
        f"and the first {given} are given."
    )
    return Plan("lfo", times, times, given, text)


def _times(readers: Readers, rows: Rows, order: Any) -> Array:
    """Number each observation's step: a series' own, or else that of a time in the data."""
    for name, reader in readers.items():
        outcome = reader.subject.outcome
        if reader.stepwise and (axis := outcome.time_axis) is not None:
            return outcome.along(axis, np.arange(outcome.shape[axis]))[rows[name]]
    errors = []
    for name, reader in readers.items():
        try:
            timeline = find_design(reader.subject, None, order).timeline
        except ValueError as error:
            errors.append(error)
            continue
        if isinstance(timeline, Timeline):
            return np.unique(timeline.times[rows[name]], return_inverse=True)[1]
    raise next(iter(errors), None) or ValueError(
        "Leaving the future out needs an order in time, and none was found. Pass order= a time "
        "for each observation, or True for the order of the rows."
    )


def _by_group(readers: Readers, rows: Rows, units: Array, leave_out: Any) -> Plan:
    name, values = _groups(readers, rows, leave_out)
    folds, levels = pd.factorize(values)
    if len(levels) < FEWEST_FOLDS:
        raise ValueError(
            f"leave_out={name!r} has {len(levels)} groups, and a standard error needs at least "
            f"{FEWEST_FOLDS}. Name a finer grouping, or leave the argument out."
        )
    wholes = [units]
    for model, reader in readers.items():
        outcome = reader.subject.outcome
        if reader.stepwise:
            cells = np.arange(np.prod(outcome.shape)).reshape(outcome.shape)
            series = cells.min(axis=outcome.time_axis, keepdims=True)
            wholes.append(outcome.per_observation(series)[rows[model]])
    if any(_varies_within(whole, folds) for whole in wholes):
        raise ValueError(
            f"leave_out={name!r} cuts through a series, or through a row of a joint likelihood. "
            'Name a grouping that keeps each one whole, or use leave_out="future".'
        )
    text = f"Each of the {len(levels)} groups of {name} is predicted from all the others."
    return Plan("logo", folds, text=text)


def _groups(readers: Readers, rows: Rows, leave_out: Any) -> tuple[str, Array]:
    """Look a grouping up in each model in turn, since one that pools the groups may lack it."""
    for model, reader in readers.items():
        with suppress(ValueError):
            column = one_column(reader.subject, "leave_out", leave_out)
            return column.name, column.values[rows[model]]
        if (entries := _along_effects(reader.subject, leave_out)) is not None:
            return leave_out, entries[rows[model]]
    # No model has it, and the first says why.
    column = one_column(next(iter(readers.values())).subject, "leave_out", leave_out)
    return column.name, column.values


def _along_effects(subject: Subject, name: Any) -> Array | None:
    if isinstance(subject, StoredSubject) or not isinstance(name, str):
        return None
    # Imported here, so that stored fits are compared without loading PyMC.
    from modelcheck.model.design.named_groups import groups_along

    return groups_along(cast("ModelledSubject", subject), name)


def _varies_within(parts: Array, values: Array) -> bool:
    return bool(pd.Series(values).groupby(parts).nunique().max() > 1)
