"""The data at the leaves of a likelihood's graph, with names that a user will recognise."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.graph import Apply, Variable

from modelcheck.model.batched import Program
from modelcheck.model.graph.nodes import ModelGraph, Node, clients_of, held_value, value_ancestors
from modelcheck.model.inputs.labels import coords_of, dims_of
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.internals import Op, operation_name
from modelcheck.model.outcome import label_text
from modelcheck.runtime.arguments import Array

type Leaf = tuple[str, Any, str, Sequence[Any] | None]


def leaves_of(subject: ModelledSubject) -> Iterator[Leaf]:
    """Yield the name, values, role and labels of each array that could be a covariate."""
    likelihood, model = subject.likelihood, subject.source.model
    graph, dist, coords = likelihood.graph, likelihood.node.dist, coords_of(model)
    inputs = likelihood.form.predictor_inputs
    graphs = [*inputs, *(node.dist for node in graph.lineage(dist))]
    used = [v for v in value_ancestors(graphs) if _is_data(v, likelihood.data)]
    # What another variable reads or holds may have been computed from this one.
    elsewhere = {
        *value_ancestors(g for n in graph.nodes.values() for g in (n.dist, n.data) if g is not None)
    }
    unused = [v for v in model.data_vars if v not in elsewhere and _is_data(v, {})]
    if subject.latent:
        unused = []
    clients = clients_of(graphs)
    for leaf, [values] in zip(
        used + unused, Program([], used + unused, likelihood.data)(), strict=True
    ):
        if values.size < 2:
            continue
        partner, reader = _partner(leaf, clients, graph)
        indexes = reader is not None and operation_name(reader) == Op.INDEX
        role = "index" if indexes else "predictor" if leaf in used else "unused"
        labels = None
        if partner is not None and partner[0].value.ndim:
            dims = dims_of(model, partner[0].name, partner[0].value.ndim)
            named = [coords[dim] for dim in dims if dim in coords]
            # An index runs along the shortest of the effects' dimensions that can hold it.
            fitting = [x for x in named if not indexes or len(x) > values.max()]
            labels = min(fitting, key=len, default=None) if indexes else coords.get(dims[0])
        if leaf.name and not indexes and leaf.type.ndim > 1:
            labels = coords.get(dims_of(model, leaf.name, leaf.type.ndim)[-1], labels)
        yield leaf.name or _describe(partner, indexes, labels), values, role, labels


def _is_data(variable: Variable, data: Mapping[Variable, Array]) -> bool:
    value = data[variable] if variable in data else held_value(variable)
    return value is not None and np.ndim(value) > 0


def _partner(
    leaf: Variable, clients: Mapping[Variable, list[Apply]], graph: ModelGraph
) -> tuple[tuple[Node, int | None] | None, Apply | None]:
    """Find the first parameter that the data meet, which entry of it, and at which node."""
    frontier = [leaf]
    for variable in frontier:
        for reader in clients[variable]:
            for other in reader.inputs:
                if parents := [n for n in graph.parents(other) if n.data is None]:
                    if operation_name(reader).endswith("RV"):
                        return None, reader
                    widest = max(parents, key=lambda node: node.value.ndim)
                    return (widest, _entry(other)), reader
            frontier.extend(reader.outputs)
    return None, None


def _entry(variable: Variable) -> int | None:
    while variable.owner and operation_name(variable.owner) == Op.TRANSPOSE:
        variable = variable.owner.inputs[0]
    if variable.owner and variable.ndim == 0 and operation_name(variable.owner) == Op.SLICE:
        index = getattr(variable.owner.inputs[1], "data", None)
        return None if index is None else int(index)
    return None


def _describe(partner: tuple[Node, int | None] | None, indexes: bool, labels: Any) -> str:
    if partner is None:
        return "known parameter"
    node, entry = partner
    if indexes:
        return f"group of {node.name}"
    place = "" if entry is None else f"[{entry if labels is None else label_text(labels[entry])}]"
    return f"predictor of {node.name}{place}"
