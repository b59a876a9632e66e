"""One censored variable that was written in parts.

The exact values are one observed variable. The censored ones are a ``pm.Censored`` observed at its
bounds, or a free variable that a transform keeps beyond them. Each part alone was selected by its
values, so only their union is a sample from the distribution.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph import Variable

from modelcheck.model.forms import form_of
from modelcheck.model.graph.densities import derived
from modelcheck.model.graph.families import parameters, rebuilt
from modelcheck.model.graph.nodes import ModelGraph, Node, function_of
from modelcheck.model.inputs.fitted import as_really_drawn
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.internals import is_a
from modelcheck.model.likelihood import Likelihood
from modelcheck.model.outcome import Outcome
from modelcheck.model.rows.stacking import Stacking
from modelcheck.model.rows.surgery import (
    known,
    observed_as,
    values_of,
    with_variable,
)
from modelcheck.runtime.arguments import Array

ONE_VARIABLE = (
    "Write all cases as one pm.Censored(name, dist, lower=..., upper=..., observed=values), with "
    "each bound equal to the value where that is censored, and infinite elsewhere."
)


@dataclass(frozen=True, eq=False)
class _Part:
    """Values of ``law``. ``side`` is -1 or 1 for those censored below or above, and else 0."""

    node: Node
    law: Variable
    values: Array
    side: Array


def joined(subject: ModelledSubject, kind: str, rng: np.random.Generator) -> ModelledSubject | None:
    """Return the whole of which ``subject`` is a part, or None if it is no part of one."""
    likelihood = subject.likelihood
    graph, own = likelihood.graph, likelihood.node
    shared = {node for node in graph.parents(own.dist) if node.data is None}
    if kind == "holdout":
        # The other variables keep their training rows, which the held-out data no longer describe.
        nodes = [own]
    else:
        nodes = [node for node in graph.nodes.values() if shared & set(graph.parents(node.dist))]
    parts = [part for node in nodes if (part := _part(likelihood, node))]
    mine = next((part for part in parts if part.node.name == own.name), None)
    if mine is None or not any(part.side.all() for part in parts):
        return None
    # A single variable that is all at one bound is merely an extreme sample.
    if len(parts) == 1 and np.ptp(mine.values) == 0:
        return None
    for part in parts:
        if all(other.side.all() for other in parts if _is_alike(graph, part, other)):
            raise ValueError(
                f"Every value of {part.node.name!r} is censored, and no variable with the same "
                f"distribution and parameters holds exact values. {ONE_VARIABLE} If no value is "
                "exact, write pm.Bernoulli with the distribution function as its chance."
            )
    alike = [part for part in parts if _is_alike(graph, part, mine)]
    exact = [part for part in alike if not part.side.all()]
    if len(exact) == len(alike):
        return None
    parts = [*exact, *(part for part in alike if part not in exact)]
    if (
        parameters(mine.law) is None
        or subject.outcome.n_missing
        or any(p.values.ndim != 1 for p in parts)
    ):
        names = [part.node.name for part in parts]
        raise ValueError(f"{names} are parts of one censored variable. {ONE_VARIABLE}")
    return as_really_drawn(_whole(subject, parts), rng)


def _is_alike(graph: ModelGraph, first: _Part, second: _Part) -> bool:
    same_family = type(first.law.owner.op) is type(second.law.owner.op)
    return same_family and graph.parents(first.law) == graph.parents(second.law)


def _part(likelihood: Likelihood, node: Node) -> _Part | None:
    if node.data is None:
        return _imputed(likelihood, node)
    values = values_of(likelihood, node)
    if not is_a(node.dist, pm.Censored):
        return _Part(node, node.dist, values, np.zeros(values.shape, int))
    law, *bounds = node.dist.owner.inputs
    lower, upper = (known(likelihood, bound) for bound in bounds)
    if lower is None or upper is None:
        return None
    return _Part(node, law, values, (values == upper).astype(int) - (values == lower))


def _imputed(likelihood: Likelihood, node: Node) -> _Part | None:
    """Read a free variable that nothing depends on, and whose transform cuts its distribution."""
    graph, example = likelihood.graph, likelihood.example
    readers = [*(other.dist for other in graph.nodes.values()), *graph.potentials.values()]
    if node.bijection is None or any(node in graph.parents(reader) for reader in readers):
        return None
    drawn, free = example[node.name], node.bijection.free
    if free.ndim != node.value.ndim or drawn[0].size == 0:
        return None
    if (logcdf := derived(pm.logcdf, node.dist, node.value)) is None:
        return None
    backward = function_of(graph, [node.bijection.backward], likelihood.data, free)
    [ends] = backward(example, np.stack([np.full_like(drawn[0], end) for end in (-np.inf, np.inf)]))
    lower, upper = ends = np.sort(ends, axis=0)
    below, through = function_of(graph, [logcdf], likelihood.data, node.value)(example, ends)[0]
    right, left = np.isfinite(lower) & (below > -np.inf), np.isfinite(upper) & (through < 0)
    if not (right | left).all():
        return None
    if (right & left).any():
        raise ValueError(
            f"The free variable {node.name!r} imputes values that are known to lie in intervals, "
            "and the check cannot replicate how those intervals arose. Write all cases as counts "
            "in fixed intervals, with pm.Categorical or pm.Multinomial."
        )
    values, side = np.where(right, lower, upper), np.where(right, 1, -1)
    return _Part(node, node.dist, np.atleast_1d(values), np.atleast_1d(side))


def _whole(subject: ModelledSubject, parts: Sequence[_Part]) -> ModelledSubject:
    likelihood, first = subject.likelihood, parts[0].node
    stacking = Stacking(likelihood, [len(part.values) for part in parts])
    params = stacking.stacked([parameters(part.law) or [] for part in parts])
    values = np.concatenate([part.values for part in parts])[stacking.order]
    side = np.concatenate([part.side for part in parts])[stacking.order]
    lower, upper = (np.where(side == sign, values, sign * np.inf) for sign in (-1, 1))
    dist = pm.Censored.dist(
        rebuilt(parts[0].law, params, len(values)),
        lower=lower if (side < 0).any() else None,
        upper=upper if (side > 0).any() else None,
    )
    values = values.astype(dist.dtype)
    node = observed_as(first, dist, values.shape)
    old, gone = likelihood.graph, [part.node for part in parts]
    nodes = {name: other for name, other in old.nodes.items() if other not in gone}
    graph = ModelGraph(nodes | {node.name: node}, old.potentials, old.deterministics)
    labels = [
        f"{i}" if part is parts[0] else f"{part.node.name} {i}"
        for part in parts
        for i in range(len(part.values))
    ]
    dim = f"{first.name}_case"
    outcome = Outcome(
        first.name,
        values.shape,
        (dim,),
        first.discrete,
        {dim: pd.Index(labels)[stacking.order]},
        support=form_of(dist).support(partial(known, likelihood)),
    )
    others = ", ".join(part.node.name for part in parts[1:])
    note = f"{first.name} and {others} are checked together, as one censored variable."
    whole = with_variable(subject, graph, node, outcome, values)
    return replace(whole, derived=(), notes=(*subject.notes, note))
