"""The log-densities and distribution functions that PyMC can derive from a graph."""

import warnings
from collections.abc import Callable

import pymc as pm
from pytensor.graph import Variable, rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.rewriting.basic import topo_constant_folding

from modelcheck.model.graph.nodes import ModelGraph, Node, copied, value_ancestors
from modelcheck.model.internals import HurdleRV, is_a, rewrite_pregrad

_POINT_MASSES = {
    pm.Censored: "Censored",
    HurdleRV: "a hurdle distribution",
    pm.DiracDelta: "DiracDelta",
}


def logp_graph(graph: ModelGraph, node: Node) -> Variable | None:
    """Return a variable's stabilised log-density given its parents, or None if it has none."""

    def build() -> Variable | None:
        found = derived(pm.logp, node.dist, node.value)
        return None if found is None else rewrite_pregrad(copied([found]))[0]

    return graph.once(("logp", node), build)


def derived(function: Callable[..., Variable], dist: Variable, value: Variable) -> Variable | None:
    """Apply ``pm.logp`` or ``pm.logcdf``; a Simulator's is random, and so of no use."""
    try:
        with warnings.catch_warnings(action="ignore"):
            found = function(_folded(dist), value)
    except (NotImplementedError, TypeError):
        return None
    return None if reads_noise(found) else found


def point_mass_family(dist: Variable) -> str | None:
    """Name the part of a continuous distribution that has a point mass, if there is one."""
    if not dist.dtype.startswith("float"):
        return None
    parts = list(ancestors([dist]))
    found = (name for kind, name in _POINT_MASSES.items() if any(is_a(x, kind) for x in parts))
    return next(found, None)


def _folded(dist: Variable) -> Variable:
    """Fold constants, by which PyMC recognises an infinite bound and leaves its term out."""
    return rewrite_graph(copied([dist])[0], include=(), custom_rewrite=topo_constant_folding)


def reads_noise(graph: Variable) -> bool:
    """Say whether a graph's value, and not only its shape, comes from a random draw."""
    read = (v.owner for v in value_ancestors([graph]) if v.owner)
    return any(isinstance(x.type, RandomType) for node in read for x in node.inputs)
