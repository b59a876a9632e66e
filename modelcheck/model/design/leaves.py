"""The data at the leaves of a likelihood's graph, with names that a user will recognise."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from pytensor.graph import Apply, Variable

from modelcheck.model.batched import Program
from modelcheck.model.design.axes import Reading, fits, is_one_hot
from modelcheck.model.design.column import Column, Echo, Role, laid_out
from modelcheck.model.graph.nodes import ModelGraph, Node, clients_of, held_value, value_ancestors
from modelcheck.model.inputs.labels import coords_of, dims_of
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.internals import Op, made_by, operation_name
from modelcheck.results.omission import Omission
from modelcheck.results.text import label_text
from modelcheck.runtime.arguments import Array
from modelcheck.stats.leaks import shares_a_stretch

# Fewer indicator columns than this are listed one by one, as their names may be meaningful.
_FEWEST_DUMMIES = 5


def leaves_of(
    subject: ModelledSubject, readings: Mapping[Variable, list[Reading]]
) -> Iterator[Column | Omission | Echo]:
    """Yield each array that could be a covariate, those that the likelihood reads first."""
    likelihood, model = subject.likelihood, subject.source.model
    graph, dist, coords = likelihood.graph, likelihood.node.dist, coords_of(model)
    graphs = [*likelihood.form.predictor_inputs, *(node.dist for node in graph.lineage(dist))]
    used = [v for v in value_ancestors(graphs) if _is_data(v, likelihood.data)]
    # What another variable reads or holds may have been computed from this one.
    elsewhere = {
        *value_ancestors(g for n in graph.nodes.values() for g in (n.dist, n.data) if g is not None)
    }
    unused = [v for v in model.data_vars if v not in elsewhere and _is_data(v, {})]
    leaves, clients = used if subject.latent else used + unused, clients_of(graphs)
    for leaf, [values] in zip(leaves, Program([], leaves, likelihood.data)(), strict=True):
        if values.size < 2:
            continue
        partner, reader = _partner(leaf, clients, graph)
        indexes = reader is not None and operation_name(reader) == Op.INDEX
        role: Role = "index" if indexes else "predictor" if leaf in used else "unused"
        labels = None
        if partner is not None and partner[0].value.ndim:
            dims = dims_of(model, partner[0].name, partner[0].value.ndim)
            named = [coords[dim] for dim in dims if dim in coords]
            # An index runs along the shortest of the effects' dimensions that can hold it.
            fitting = [x for x in named if not indexes or len(x) > values.max()]
            labels = min(fitting, key=len, default=None) if indexes else coords.get(dims[0])
        declared = model.named_vars_to_dims.get(leaf.name) or ()
        if declared and not indexes and values.ndim > 1:
            labels = coords.get(declared[-1], labels)
        name = leaf.name or _describe(partner, indexes, labels)
        ways = [way for way in readings.get(leaf, ()) if fits(way, values.shape)]
        found = [x for way in ways for x in _as_read(name, values, way, role, labels)]
        if not found and len(declared) == values.ndim and all(declared):
            values = xr.DataArray(values, dims=declared)
        is_known = partner is None and reader is not None
        placed = found or laid_out(name, values, subject.outcome, role, labels)
        for column in placed:
            yield replace(column, is_known=is_known) if isinstance(column, Column) else column
        is_loose = role != "unused" and not subject.latent and not found
        if is_loose and shares_a_stretch(np.asarray(values), likelihood.template):
            yield Echo(name)


def _as_read(
    name: str, values: Array, reading: Reading, role: Role, labels: Sequence[object] | None
) -> Iterator[Column]:
    """Yield the entries that each observation reads: one column, or one for each of an axis."""
    wide = [axis for axis, size in enumerate(values.shape) if size > 1]
    entries = {axis: along.entries for axis in wide if (along := reading[axis])}
    varying = {axis: x for axis, x in entries.items() if x.min() < x.max()}
    across = [axis for axis in wide if axis not in varying]
    if not varying or len(across) > 1:
        return
    at = [varying.get(axis, 0) for axis in range(values.ndim)]
    if not across:
        yield Column(name, values[tuple(at)], role, labels if role == "index" else None)
        return
    [axis] = across
    if values.shape[axis] > max(20, values.size // values.shape[axis] // 2):
        return  # So wide a matrix is a covariance or its root, and no table of covariates.
    matrix = np.moveaxis(values, axis, -1)[tuple(at[:axis] + at[axis + 1 :])]
    titles = labels if labels is not None and len(labels) == matrix.shape[1] else None
    if axis not in entries and matrix.shape[1] >= _FEWEST_DUMMIES and is_one_hot(matrix):
        yield Column(name, matrix.argmax(axis=1), "index", titles)
        return
    for i in [entries[axis][0]] if axis in entries else range(matrix.shape[1]):
        title = i if titles is None else label_text(titles[i])
        yield Column(f"{name}[{title}]", matrix[:, i], role, table=name)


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
                    if hasattr(reader.op, "ndim_supp"):
                        return None, reader
                    widest = max(parents, key=lambda node: node.value.ndim)
                    return (widest, _entry(other)), reader
            frontier.extend(reader.outputs)
    return None, None


def _entry(variable: Variable) -> int | None:
    while made_by(variable, Op.TRANSPOSE):
        variable = variable.owner.inputs[0]
    if variable.ndim == 0 and made_by(variable, Op.SLICE):
        index = getattr(variable.owner.inputs[1], "data", None)
        return None if index is None else int(index)
    return None


def _describe(
    partner: tuple[Node, int | None] | None, indexes: bool, labels: pd.Index | None
) -> str:
    if partner is None:
        return "known parameter"
    node, entry = partner
    if indexes:
        return f"group of {node.name}"
    known = entry is not None and labels is not None and entry < len(labels)
    place = "" if entry is None else f"[{label_text(labels[entry]) if known else entry}]"  # type: ignore[index]
    return f"predictor of {node.name}{place}"
