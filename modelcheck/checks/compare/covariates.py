"""Let every model in a comparison be judged on the covariates of all of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from modelcheck.model.design.covariate import Covariate, Standing
from modelcheck.model.design.design import find_design
from modelcheck.model.inputs.subject import Subject
from modelcheck.runtime.arguments import Array
from modelcheck.stats.relative_fit import Factor


def own_covariates(subject: Subject, by: Any) -> tuple[Covariate, ...]:
    """Return the covariates that a check of this model alone would use."""
    # What was only guessed to be a grouping or a time must not reach a rival as if it were named.
    return tuple(c for c in find_design(subject, by).covariates if c.standing is Standing.SURE)


def factor_of(covariate: Covariate, rows: Array) -> Factor:
    """Return the kernel on a covariate, at some of its rows."""
    if covariate.codes is not None:
        return Factor.of_groups(covariate.codes[rows])
    assert covariate.numbers is not None
    return Factor.of_numbers(covariate.numbers[rows])


def with_rivals_covariates(
    name: str,
    subject: Subject,
    by: Any,
    covariates: Mapping[str, tuple[Covariate, ...]],
    rows: Mapping[str, Array],
) -> Any:
    """Extend a model's ``by`` with the covariates that only its rivals hold.

    Otherwise a model could pass its check merely by leaving out the covariate that would fail it.
    """
    own, extra = rows[name], {}
    if len(own) < subject.outcome.size:
        return by
    seen = {factor_of(covariate, own).codes.tobytes() for covariate in covariates[name]}
    taken = {covariate.name for covariate in covariates[name]}
    for rival, theirs in covariates.items():
        for covariate in theirs:
            if (key := factor_of(covariate, rows[rival]).codes.tobytes()) not in seen:
                label = covariate.name + (f" of {rival}" if covariate.name in taken else "")
                extra[label] = _values(covariate)[rows[rival]][np.argsort(own)]
                seen.add(key)
                taken.add(label)
    if not extra:
        return by
    asked = {c.name: _values(c) for c in find_design(subject, by, unasked=False).covariates}
    return {label: _in_place(subject, values) for label, values in (asked | extra).items()}


def _values(covariate: Covariate) -> Array:
    if covariate.numbers is not None:
        return covariate.numbers
    return np.array(covariate.labels)[covariate.codes]


def _in_place(subject: Subject, values: Array) -> Array:
    """Lay the scored observations' values out in the variable's shape."""
    outcome = subject.outcome
    whole = np.resize(values, outcome.shape)
    if outcome.positions is not None:
        whole.flat[outcome.positions] = values
    return whole
