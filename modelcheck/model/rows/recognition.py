"""Recognise rows that depend on the response, which replicates would wrongly hold fixed.

Where it can be, the variable is rewritten as the process that really made the data. Otherwise the
check is restricted to what stays valid, or refused.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from modelcheck.model.inputs.stored import StoredSubject
from modelcheck.model.inputs.subject import Subject
from modelcheck.model.rows.stored import stored_rows

if TYPE_CHECKING:
    from modelcheck.model.inputs.modelled import ModelledSubject


def with_parts_joined(subjects: Sequence[Subject], rng: np.random.Generator) -> list[Subject]:
    """Make one variable of any that are the exact and the censored cases of one."""
    if isinstance(subjects[0], StoredSubject):
        return list(subjects)
    from modelcheck.model.rows.split import joined

    modelled = cast("Sequence[ModelledSubject]", subjects)
    wholes = [x if x.latent else joined(x, "calibrated", rng) or x for x in modelled]
    return list({subject.outcome.name: subject for subject in wholes}.values())


def as_generated(subjects: Sequence[Subject], kind: str, rng: np.random.Generator) -> list[Subject]:
    """Return the subjects to check. Several that are parts of one variable become one."""
    if isinstance(subjects[0], StoredSubject):
        return [stored_rows(cast(StoredSubject, subject)) for subject in subjects]
    # Imported here, so that stored replicates are checked without loading PyMC.
    from modelcheck.model.rows.at_risk import followed_in_time
    from modelcheck.model.rows.split import joined
    from modelcheck.model.rows.tails import refuse_written_tails
    from modelcheck.model.rows.weights import weighted

    found: dict[str, Subject] = {}
    for subject in cast("Sequence[ModelledSubject]", subjects):
        if not subject.latent:
            refuse_written_tails(subject)
            subject = (
                joined(subject, kind, rng)
                or weighted(subject, rng)
                or followed_in_time(subject, rng)
            )
        if kind == "plugin":
            # This kind refits nothing, and already judges the data at their own effects.
            subject = replace(subject, likelihood=replace(subject.likelihood, stopped_units=0))
        found.setdefault(subject.outcome.name, subject)
    return list(found.values())
