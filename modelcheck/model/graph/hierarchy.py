"""Tell a model's latent variables from its top-level parameters.

A mistake here costs power but never validity: whatever is called latent is drawn from its true
prior, and every data set is refitted alike.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import pymc as pm
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort

from modelcheck.model.graph.densities import logp_graph
from modelcheck.model.graph.nodes import ModelGraph, Node, clients_of, function_of
from modelcheck.model.internals import (
    FACTORISATIONS,
    PRODUCTS,
    REARRANGEMENTS,
    Op,
    is_a,
    operation_name,
)
from modelcheck.model.restated.state_space import Gains
from modelcheck.runtime.arguments import Array, Params

# One or two numbers with a learnt prior are parameters, not a population of effects.
_FEWEST = 3
# Up to this side, differentiating a factorisation costs no more than the rest of the density.
_SMALL_MATRIX = 16


@dataclass(frozen=True)
class Hierarchy:
    """The continuous free variables behind one likelihood.

    Attributes
    ----------
    latent
        Vectors of exchangeable or smooth effects, centred or not.
    hyper
        What governs them. A joint mode in these is degenerate.
    top
        All the rest.
    costly, matrix_cells
        Those of any level that a large matrix factorisation depends on, and the matrix's size.
    """

    latent: tuple[Node, ...]
    hyper: tuple[Node, ...]
    top: tuple[Node, ...]
    costly: tuple[Node, ...]
    matrix_cells: int


def hierarchy_of(
    graph: ModelGraph, response: Node, data: Mapping[Variable, Array], example: Params, n: int
) -> Hierarchy:
    """Sort the variables behind ``response``, which has ``n`` observations, all in ``data``."""
    dist = response.dist
    lineage = [
        n for n in graph.lineage(dist) if not (n.discrete or n.partly_observed or n.is_trees)
    ]
    direct = graph.parents(dist)
    latent, hyper = [], set()
    for node in lineage:
        size, parents = example[node.name][0].size, graph.lineage(node.dist)
        if size < _FEWEST or logp_graph(graph, node) is None:
            continue
        governors = [up for up in parents if up not in direct]
        if not parents and _is_centred_on_zero(node):
            governors = graph.once(("scales", node, dist), partial(_scales, graph, node, dist))
        if governors or size >= max(10, n / 3):
            latent.append(node)
            hyper.update(governors)
    # A vector of scales, as in a horseshoe, governs rather than is governed.
    latent = [node for node in latent if not (node in hyper and node.bijection)]
    # What reaches the likelihood only through a prior has no score in it.
    hyper.update(node for node in lineage if node not in direct)
    rest = [node for node in lineage if node not in latent]
    return Hierarchy(
        tuple(latent),
        tuple(node for node in rest if node in hyper),
        tuple(node for node in rest if node not in hyper),
        *_costly(graph, [response, *latent], data, example),
    )


def _costly(
    graph: ModelGraph, nodes: list[Node], data: Mapping[Variable, Array], example: Params
) -> tuple[tuple[Node, ...], int]:
    found, cells = set(), 0
    densities = [logp for node in nodes if (logp := logp_graph(graph, node)) is not None]
    steps = graph.once(
        ("steps", *nodes),
        lambda: [
            n
            for n in toposort(densities)
            if operation_name(n) in FACTORISATIONS or isinstance(n.op, Gains)
        ],
    )
    for step in steps:
        # A filter factorises the covariance of a whole series, one step at a time.
        whole = isinstance(step.op, Gains)
        source = step.outputs[1] if whole else step.inputs[0]
        [matrix] = function_of(graph, [source], data)(example)
        if whole or matrix.shape[-1] > _SMALL_MATRIX:
            found.update(graph.parents(source))
            cells = max(cells, matrix[0].size)
    return tuple(node for node in graph.free if node in found), cells


def _is_centred_on_zero(node: Node) -> bool:
    return node.bijection is None or is_a(node.dist, pm.ZeroSumNormal)


def _scales(graph: ModelGraph, node: Node, dist: Variable) -> list[Node]:
    """Find the free variables by which a standardised vector is multiplied."""
    clients = clients_of([dist, *(other.dist for other in graph.lineage(dist))])
    found, frontier = set[Node](), [node.value]
    while frontier:
        variable = frontier.pop()
        for client in clients[variable]:
            name = operation_name(client)
            if name in PRODUCTS:
                factors = [graph.parents(x) for x in client.inputs if x is not variable]
                found.update(up for factor in factors if node not in factor for up in factor)
            # After a product with a matrix of data the vector is a linear predictor.
            if name in REARRANGEMENTS or name == Op.MULTIPLY or (name in PRODUCTS and found):
                frontier.extend(client.outputs)
    return [up for up in graph.free if up in found and not up.discrete]
