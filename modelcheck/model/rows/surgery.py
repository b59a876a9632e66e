"""Rebuild a likelihood on other rows, without touching the model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from pytensor.graph import Variable
from pytensor.graph.traversal import walk
from pytensor.tensor import TensorType

from modelcheck.model.graph.nodes import ModelGraph, Node, is_random, known_value
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.likelihood import Likelihood
from modelcheck.model.outcome import Outcome
from modelcheck.runtime.arguments import Array, Params


def known(likelihood: Likelihood, part: Variable) -> Array | None:
    """Return the value of a graph of the data alone."""
    return None if is_random(part) else known_value(likelihood.graph, likelihood.data, part)


def values_of(likelihood: Likelihood, node: Node) -> Array:
    """Return the data of any observed variable."""
    return likelihood.template if node.name == likelihood.node.name else likelihood.data[node.value]


def observed_as(old: Node, dist: Variable, shape: tuple[int | None, ...]) -> Node:
    """Return an observed variable with another distribution, and a value that suits it."""
    return replace(old, dist=dist, value=TensorType(dist.dtype, shape)(old.name))


def data_parts(graph: ModelGraph, output: Variable) -> Iterator[Variable]:
    """Yield the largest arrays within ``output`` that read no parameter."""

    def inputs(variable: Variable) -> Sequence[Variable]:
        return variable.owner.inputs if variable.owner and graph.parents(variable) else []

    return (v for v in walk([output], inputs) if getattr(v, "ndim", 0) and not graph.parents(v))


def two_points(likelihood: Likelihood) -> Params:
    """Return a batch of two values of the parameters, to tell what depends on them."""

    def moved(x: Array) -> Array:
        # Towards the centre of a simplex, which keeps shares, scales and cut points valid.
        return x * 0.9 + 0.1 / max(x.shape[-1], 2) if x.dtype.kind == "f" else x

    return {name: np.concatenate([x, moved(x)]) for name, x in likelihood.example.items()}


def with_variable(
    subject: ModelledSubject,
    graph: ModelGraph,
    node: Node,
    outcome: Outcome,
    values: Array,
    data: Mapping[Variable, Array] | None = None,
) -> ModelledSubject:
    """Return ``subject`` as the variable ``node``, observed at ``values``."""
    old = subject.likelihood
    data = {**old.data, old.node.value: old.template, **(data or {})}
    data.pop(node.value, None)
    likelihood = Likelihood(graph, node, outcome, data, values, old.example)
    [y] = outcome.pick(values[None])
    return replace(subject, likelihood=likelihood, outcome=outcome, y=y)


def only_rows(subject: ModelledSubject, kept: Array) -> ModelledSubject:
    """Leave all but some of the scored observations out of every data set."""
    if kept.all():
        return subject
    old, rows = subject.outcome, np.flatnonzero(kept)
    positions, scored = (rows if x is None else x[rows] for x in (old.positions, old.scored))
    outcome = replace(old, positions=positions, scored=scored, present=scored)
    if restriction := subject.restriction:
        restriction = replace(restriction, barred=tuple(x[rows] for x in restriction.barred))
    return replace(
        subject,
        outcome=outcome,
        likelihood=replace(subject.likelihood, outcome=outcome),
        y=subject.y[rows],
        derived=tuple(x[rows] for x in subject.derived),
        restriction=restriction,
        period=None if subject.period is None else subject.period[rows],
    )
