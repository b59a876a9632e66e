"""Find the dimension along which neighbouring observations may depend on each other.

Row order alone is no such dimension: rows are often sorted by the response, or by something that
the model is not meant to describe.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from modelcheck.model.design.covariates import Covariate, find_covariates
from modelcheck.model.inputs.subject import Subject
from modelcheck.model.outcome import Outcome
from modelcheck.runtime.arguments import Array

_TIME_WORDS = {
    *("t", "time", "timestamp", "date", "datetime", "step", "period"),
    *("year", "quarter", "month", "week", "day", "hour", "minute"),
}
_SHORTEST = 4


@dataclass(frozen=True)
class Ordering:
    """Each row of ``series`` lists the observations of one series in order, with -1 for a gap."""

    name: str
    series: Array


def find_ordering(subject: Subject, order: Any, covariates: Sequence[Covariate]) -> Ordering | None:
    """Return the ordering that ``order`` asks for or, if it is None, any that the model shows."""
    outcome = subject.outcome
    if order is False:
        return None
    if order is not None:
        return _requested(subject, order)
    for axis in range(len(outcome.shape)):
        if outcome.shape[axis] >= _SHORTEST and (
            axis == outcome.time_axis or _is_time(outcome, axis)
        ):
            return _along(outcome, axis)
    if len(outcome.shape) != 1 or outcome.size < 2 * _SHORTEST:
        return None
    for covariate in covariates:
        x = covariate.numbers
        if x is not None and (
            (np.diff(x) > 0).all()
            or (_is_time_word(covariate.name) and len(np.unique(x)) == len(x))
        ):
            return Ordering(covariate.name, np.argsort(x)[None])
    return None


def _requested(subject: Subject, order: Any) -> Ordering:
    outcome = subject.outcome
    if order is True or (isinstance(order, str) and order in outcome.dims):
        if (steps := np.diff(subject.y.astype(float))).min() >= 0 or steps.max() <= 0:
            raise ValueError(
                f"The rows are sorted by {outcome.name}, so their order says nothing of "
                "dependence. Pass order= the times of the observations."
            )
        return _along(outcome, 0 if order is True else outcome.dims.index(order))
    by = order if isinstance(order, str) else {"order": order}
    covariate = find_covariates(subject, by, unasked=False).chosen[0]
    if covariate.numbers is None or len(np.unique(covariate.numbers)) < outcome.size:
        raise ValueError(
            "order must be a dimension's name, True for the order of the rows, or a distinct "
            "time for each observation. For several series in one column, sort by series and "
            "time and pass True."
        )
    return Ordering(covariate.name, np.argsort(covariate.numbers)[None])


def _is_time_word(name: str) -> bool:
    return any(
        word.removesuffix("s") in _TIME_WORDS for word in name.lower().replace("_", " ").split()[:1]
    )


def _is_time(outcome: Outcome, axis: int) -> bool:
    labels = outcome.coords.get(outcome.dims[axis])
    if labels is None or len(labels) != outcome.shape[axis]:
        return _is_time_word(outcome.dims[axis]) and "_dim_" not in outcome.dims[axis]
    dated = isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex)
    return labels.is_unique and (dated or _is_time_word(outcome.dims[axis]))


def _along(outcome: Outcome, axis: int) -> Ordering:
    places = np.full(outcome.shape, -1)
    places.ravel()[slice(None) if outcome.positions is None else outcome.positions] = np.arange(
        outcome.size
    )
    labels = outcome.labels(axis)
    if axis != outcome.time_axis and _is_time(outcome, axis) and labels.dtype.kind in "iufmM":
        places = places.take(labels.argsort(), axis=axis)
    return Ordering(
        outcome.dims[axis], np.moveaxis(places, axis, -1).reshape(-1, outcome.shape[axis])
    )
