"""Effects of groups and rows that the fit never saw, which are drawn from their prior."""

from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import toposort

from modelcheck.model.graph.nodes import Node, held_value, value_ancestors
from modelcheck.model.graph.prior import Prior
from modelcheck.model.internals import Op, operation_name
from modelcheck.model.likelihood import Likelihood
from modelcheck.runtime.streams import Stream, stream

_MOST_COPIES = 100


def with_unseen_effects(new: Likelihood, trained: Likelihood) -> tuple[Likelihood, tuple[str, ...]]:
    """Return the held-out likelihood, and the names of its variables that have no posterior."""
    graph, unseen = new.graph, _per_row_effects(trained)
    copies: dict[tuple[Node, int], Node] = {}
    extended = {}
    for step in toposort([new.node.dist]):
        if (reach := _overreach(new, step)) is None:
            continue
        axis, size, count = reach
        table = step.inputs[0]
        effects = _group_effects(new, table, size)
        # Groups beyond the last take their effects from fresh copies of the whole vector.
        tables = [table]
        for k in range(1, count):
            for node in effects:
                stand_ins = {n.value: copies[n, k].value for n in effects if (n, k) in copies}
                dist = graph_replace(node.dist, stand_ins, strict=False)
                copies.setdefault(
                    (node, k), Node(f"{node.name} (new {k})", dist, node.value.type())
                )
            tables.append(
                graph_replace(table, {n.value: copies[n, k].value for n in effects}, strict=False)
            )
        longer = step.op.make_node(pt.concatenate(tables, axis), *step.inputs[1:]).outputs[0]
        extended[step.outputs[0]] = longer
    node = new.node
    if extended:
        node = replace(node, dist=graph_replace(node.dist, extended))
        graph = graph.with_nodes(node, *copies.values())
    unseen += copies.values()
    example = Prior(graph, unseen, new.data).draw(new.example, 1, stream(0, Stream.SHAPES_ONLY))
    return replace(new, graph=graph, node=node, example=example), tuple(n.name for n in unseen)


def _per_row_effects(trained: Likelihood) -> list[Node]:
    found = [
        node
        for node in trained.graph.lineage(trained.node.dist)
        if trained.example[node.name].shape[1:2] == trained.template.shape[:1]
    ]
    tied = any(operation_name(n) == Op.CHOLESKY for n in toposort([trained.node.dist]))
    for node in found:
        if tied or node.dist.owner.op.ndim_supp == node.value.ndim or node.value.type.shape[0]:
            raise ValueError(
                f"{node.name!r} has one value for each training row, and cannot be carried over to "
                "new rows. Give independent effects the rows' dims; write a GP as gp.Marginal or "
                "HSGP."
            )
    return found


def _overreach(likelihood: Likelihood, step: Apply) -> tuple[int, int, int] | None:
    """For an index past the end of some effects: its axis, their number, and the copies needed."""
    graph = likelihood.graph
    if operation_name(step) != Op.INDEX or not graph.parents(step.inputs[0]):
        return None
    for axis, entry in enumerate(step.op.idx_list):
        if isinstance(entry, slice) or graph.parents(index := step.inputs[1 + entry]):
            continue
        table, codes = likelihood.function([step.inputs[0], index])(
            likelihood.example, likelihood.template[None]
        )
        size = table.shape[1 + axis]
        if codes.ndim > 1 and (codes.min() < 0 or codes.max() >= _MOST_COPIES * size):
            raise ValueError(
                f"A held-out group index runs from {codes.min()} to {codes.max()}. Number the "
                f"{size} fitted groups as in the fit, and unseen groups from {size} up."
            )
        if codes.max() >= size:
            return axis, size, int(codes.max()) // size + 1
    return None


def _group_effects(likelihood: Likelihood, table: Variable, size: int) -> list[Node]:
    graph = likelihood.graph
    effects = [n for n in graph.lineage(table) if size in likelihood.example[n.name].shape[1:]]
    arrays = map(held_value, value_ancestors([table, *(node.dist for node in effects)]))
    if not effects or any(x is not None and x.shape[:1] == (size,) and np.ptp(x) for x in arrays):
        raise ValueError(
            "The effects depend on data for each fitted group, which unseen groups lack. Write "
            "those covariates with one value for each row, or hold out rows of fitted groups only."
        )
    return effects
