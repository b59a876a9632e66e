"""All that a check knows of each observation besides its value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from modelcheck.model.design.columns import offered_by
from modelcheck.model.design.covariate import Covariate, Standing
from modelcheck.model.design.covariates import find_covariates
from modelcheck.model.design.groupings import (
    Crossing,
    Grouping,
    find_crossings,
    find_groupings,
    looks_like_units,
)
from modelcheck.model.design.places import Places, find_places
from modelcheck.model.design.requested import by_name, requested
from modelcheck.model.design.times import Timeline, find_timeline
from modelcheck.model.inputs.subject import Subject
from modelcheck.results.omission import Found, Omission


@dataclass(frozen=True)
class Design:
    """The structure of one variable's observations.

    Attributes
    ----------
    covariates, hints
        The columns that join the verdict, and those that stay out of it.
    timeline, places
        Each is an `Omission` if there is none.
    pairs, slopes
        The names in each ``"a:b"`` and ``"x|group"`` that the user asked for.
    unasked
        Whether anything is sought that the user did not name.
    leaked
        What the model reads although it was computed from the response. Replicates hold it fixed.
    """

    variable: str
    covariates: tuple[Covariate, ...]
    hints: tuple[Covariate, ...]
    groupings: tuple[Grouping, ...]
    crossings: tuple[Crossing, ...]
    timeline: Timeline | Omission
    places: Places | Omission
    pairs: tuple[tuple[str, str], ...]
    slopes: tuple[tuple[str, str], ...]
    unasked: bool
    leaked: tuple[str, ...]
    left_out: tuple[Omission, ...]

    @property
    def calibration(self) -> str:
        """The most that a p-value may claim when replicates keep this design."""
        return "approximate" if self.leaked else "exact"

    @property
    def notes(self) -> tuple[str, ...]:
        note = (
            f"The model reads {', '.join(self.leaked)}, computed from {self.variable} itself. "
            "Replicates hold it fixed, and it is not used as a covariate."
        )
        return (note,) if self.leaked else ()

    @property
    def found(self) -> list[Found]:
        """The structure, as it is put on the result."""
        units = {grouping.name for grouping in self.groupings}
        roles = [("grouping" if c.name in units else "covariate", c.name) for c in self.covariates]
        if isinstance(self.timeline, Timeline):
            roles += [("time", self.timeline.name), ("within", self.timeline.within)]
        if isinstance(self.places, Places):
            roles.append(("place", self.places.name))
        roles += [("hint", covariate.name) for covariate in self.hints]
        return [Found(role, name, self.variable) for role, name in roles if name]


def find_design(
    subject: Subject,
    by: Any,
    order: Any = False,
    within: Any = None,
    place: Any = False,
    *,
    unasked: bool = True,
) -> Design:
    """Read the user's arguments, and unless ``by=[]`` add what the model and its data show."""
    unasked = unasked and not (isinstance(by, list | tuple) and not by)
    asked = requested(subject, by)
    found = find_covariates(subject, asked.columns, unasked=unasked)
    columns = [
        replace(c, numbers=None, standing=Standing.GUESSED)
        if c.standing is Standing.HINT and looks_like_units(c, subject.y)
        else c
        for c in found.chosen
    ]
    places = find_places(subject, place, columns)
    spatial = places.columns if isinstance(places, Places) else ()
    # Unread coordinates serve as places alone, so that a field is not called a trend.
    columns = [c for c in columns if c.name not in spatial or c.standing is Standing.SURE]
    named = [group for _, group in asked.slopes]
    others = [c for c in columns if c.name not in spatial]
    timeline = find_timeline(subject, order, within, others, named)
    time = timeline.name if isinstance(timeline, Timeline) else None
    # The series of a time are units, and an unread time is a covariate like any other.
    series = [timeline.within] if isinstance(timeline, Timeline) else []
    originals = {c.name: c for c in found.chosen}
    columns = [
        replace(originals[c.name], standing=Standing.GUESSED)
        if c.name == time and c.standing is not Standing.SURE
        else c
        for c in columns
    ]
    covariates = [c for c in columns if c.standing is not Standing.HINT]
    hints = [c for c in columns if c.standing is Standing.HINT]
    counters = [c for c in hints if _numbers_the_rows(c)]
    covariates = [_as_groups(c) if c.name in named else c for c in covariates]
    groupings = find_groupings(
        [c for c in covariates if c.name != time or c.role == "index" or c.name in named],
        offered_by(subject).effects,
        [*named, *(name for name in series if len(originals.get(name, Covariate("")).labels) > 4)],
    )
    factors = {g.name: g.covariate for g in groupings} | {
        c.name: _as_groups(c) for c in covariates if c.name == time or c.role == "index"
    }
    return Design(
        subject.outcome.name,
        tuple(covariates),
        tuple(c for c in hints if c not in counters),
        tuple(groupings),
        tuple(find_crossings(list(factors.values()), time)),
        timeline,
        places,
        asked.pairs,
        asked.slopes,
        unasked,
        found.leaked,
        (*found.left_out, *(Omission(c.name, "it only numbers the rows") for c in counters)),
    )


def _numbers_the_rows(covariate: Covariate) -> bool:
    x = covariate.numbers
    return x is not None and bool((np.diff(x) >= 1).all() and (x % 1 == 0).all())


def _as_groups(covariate: Covariate) -> Covariate:
    if covariate.codes is not None:
        return covariate
    codes, levels = pd.factorize(np.asarray(covariate.numbers), sort=True)
    labels = tuple(f"{level:g}" for level in levels)
    return replace(covariate, numbers=None, codes=codes, labels=labels, levels=levels)


def share_out(by: Any, subjects: Sequence[Subject]) -> list[Any]:
    """Give each of several variables those of the covariates in ``by`` that suit it."""
    given = by_name(by)
    if len(subjects) == 1 or not given:
        return [by] * len(subjects)
    shares: list[dict[str, Any]] = [{} for _ in subjects]
    for name, values in given.items():
        errors = []
        for subject, share in zip(subjects, shares, strict=True):
            try:
                find_design(subject, share | {name: values}, unasked=False)
                share[name] = values
            except ValueError as error:
                errors.append(error)
        if len(errors) == len(subjects):
            raise errors[0]
    return [share or None for share in shares]


def find_designs(
    subjects: Sequence[Subject], by: Any, order: Any, within: Any, place: Any
) -> list[Design]:
    """Return each variable's design. An argument need only suit one of several variables."""
    arguments = {"order": order, "within": within, "place": place}
    suited: list[dict[str, Any]] = [dict(arguments) for _ in subjects]
    for names in (("order", "within"), ("place",)):
        given = {name: arguments[name] for name in names}
        if len(subjects) == 1 or all(value is None for value in given.values()):
            continue
        errors = []
        for subject, own in zip(subjects, suited, strict=True):
            try:
                find_design(subject, None, **given)
            except ValueError as error:
                errors.append(error)
                own |= dict.fromkeys(names)
        if len(errors) == len(subjects):
            raise errors[0]
    return [
        find_design(subject, own_by, **own)
        for subject, own_by, own in zip(subjects, share_out(by, subjects), suited, strict=True)
    ]
