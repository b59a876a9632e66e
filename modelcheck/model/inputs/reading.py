"""From what a user passes to the variables under check."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from modelcheck.model.inputs.source import read_source
from modelcheck.model.inputs.stored import stored_subjects
from modelcheck.model.inputs.subject import Subject
from modelcheck.runtime.arguments import one_of


def read_subjects(
    idata: Any,
    model: Any,
    var_names: Any,
    *,
    seed: int,
    need_fit: bool = True,
    holdout: Any = None,
    potentials: str = "auto",
) -> Sequence[Subject]:
    """Return a subject for each chosen variable: by default, each observed one."""
    one_of("potentials", potentials, ("auto", "prior"))
    source = read_source(idata, model)
    if source.model is None:
        return stored_subjects(source, var_names)
    # Imported here, so that stored replicates are checked without loading PyMC.
    from modelcheck.model.inputs.effects import with_effects
    from modelcheck.model.inputs.fitted import fitted_subjects
    from modelcheck.model.inputs.written.variables import with_potentials_observed

    # Which cases are censored is read from the training rows, and held-out rows would differ.
    source, notes = with_potentials_observed(
        source, var_names, potentials == "prior", holdout is None
    )
    options = {"seed": seed, "need_fit": need_fit, "holdout": holdout, "potentials": potentials}
    subjects = with_effects(partial(fitted_subjects, source, **options), source.model, var_names)
    return [replace(subject, notes=(*notes, *subject.notes)) for subject in subjects]
