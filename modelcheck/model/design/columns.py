"""All the arrays in a model or a stored fit that have one value for each observation."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast
from weakref import WeakKeyDictionary

import numpy as np

from modelcheck.model.design.column import Column, Echo, Role, laid_out
from modelcheck.model.inputs.stored import StoredSubject
from modelcheck.model.inputs.subject import Subject
from modelcheck.results.omission import Omission

if TYPE_CHECKING:
    from modelcheck.model.design.effects import Effects
    from modelcheck.model.inputs.modelled import ModelledSubject


@dataclass(frozen=True)
class Offered:
    """The candidate columns, those that could not be laid out, and the model's group effects.

    ``echoes`` names the arrays that repeat the response.
    """

    columns: tuple[Column, ...]
    unplaced: tuple[Omission, ...]
    effects: "tuple[Effects, ...]"
    echoes: tuple[str, ...]


_OFFERED: WeakKeyDictionary[Subject, Offered] = WeakKeyDictionary()


def offered_by(subject: Subject) -> Offered:
    """Read what a subject's model or fit holds, the first time that it is asked for."""
    if subject not in _OFFERED:
        _OFFERED[subject] = _read(subject)
    return _OFFERED[subject]


def columns_of(subject: Subject) -> list[Column]:
    """List the candidates, those that the likelihood reads first."""
    return list(offered_by(subject).columns)


def _read(subject: Subject) -> Offered:
    outcome, source, effects = subject.outcome, subject.source, []
    found: list[Column | Omission | Echo]
    if isinstance(subject, StoredSubject):
        found = [
            c for name, x in subject.named.items() for c in laid_out(name, x, outcome, "unused")
        ]
    else:
        # Imported here, so that stored replicates are checked without loading PyMC.
        from modelcheck.model.design.axes import readings_of
        from modelcheck.model.design.effects import effects_of
        from modelcheck.model.design.leaves import leaves_of

        modelled = cast("ModelledSubject", subject)
        readings = readings_of(modelled.likelihood)
        effects = list(effects_of(modelled, readings))
        if source.predictors is None or subject.latent:
            found = list(leaves_of(modelled, readings))
        else:
            roles: dict[str, Role] = dict.fromkeys(source.predictors, "predictor")
            roles |= {name: "unused" for name in source.columns if name not in roles}
            found = [
                replace(c, role="index")
                if isinstance(c, Column)
                and c.role == "predictor"
                and any(e.is_indexed_by(c.values) for e in effects)
                else c
                for name, role in roles.items()
                for c in laid_out(name, source.columns[name], outcome, role)
            ]
    columns = [column for column in found if isinstance(column, Column)]
    if len(outcome.shape) > 1:
        for axis, dim in enumerate(outcome.dims):
            if axis != outcome.time_axis:
                codes = outcome.along(axis, np.arange(outcome.shape[axis]))
                columns.append(Column(dim, codes, "index", outcome.labels(axis)))
    unplaced = tuple(omission for omission in found if isinstance(omission, Omission))
    echoes = tuple(echo.name for echo in found if isinstance(echo, Echo))
    return Offered(tuple(_distinct(columns)), unplaced, tuple(effects), echoes)


def _distinct(columns: list[Column]) -> list[Column]:
    """Drop an array that is read twice in the same way, and number any others of one name."""
    by_name: dict[str, list[Column]] = {}
    kept, uses = [], Counter[str]()
    for column in columns:
        namesakes = by_name.setdefault(column.name, [])
        if not any(np.array_equal(column.values, other.values) for other in namesakes):
            namesakes.append(column)
            uses[column.name] += 1
            count = uses[column.name]
            kept.append(replace(column, name=f"{column.name} ({count})") if count > 1 else column)
    return kept
