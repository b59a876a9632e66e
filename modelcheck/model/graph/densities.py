"""The log-densities and distribution functions that PyMC can derive from a graph."""

from collections.abc import Callable

import numpy as np
import pymc as pm
from pytensor.graph import Variable, rewrite_graph
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.graph.traversal import ancestors
from pytensor.tensor.rewriting.basic import topo_constant_folding
from pytensor.tensor.rewriting.linalg.solvers import batched_vector_b_solve_to_matrix_b_solve

from modelcheck.model.graph.nodes import ModelGraph, Node, copied, reads_noise
from modelcheck.model.graph.recurrence import all_steps_at_once
from modelcheck.model.internals import SCALAR_ONLY, HurdleRV, is_a, rewrite_pregrad

_POINT_MASSES = {
    pm.Censored: "Censored",
    HurdleRV: "a hurdle distribution",
    pm.DiracDelta: "DiracDelta",
}


def logp_graph(graph: ModelGraph, node: Node) -> Variable | None:
    """Return a variable's stabilised log-density given its parents, or None if it has none."""

    def build() -> Variable | None:
        found = derived(pm.logp, node.dist, node.value)
        if found is None:
            return None
        # The gradient would otherwise have a matrix for each row, or a loop over a series.
        together = dfs_rewriter(batched_vector_b_solve_to_matrix_b_solve, all_steps_at_once)
        return rewrite_graph(rewrite_pregrad(copied([found]))[0], (), together)

    return graph.once(("logp", node), build)


def derived(function: Callable[..., Variable], dist: Variable, value: Variable) -> Variable | None:
    """Apply ``pm.logp`` or ``pm.logcdf``; a Simulator's is random, and so of no use."""
    if getattr(dist.owner and dist.owner.op, "n_dependent_rvs", 1) > 1:
        # Variables that share a marginalised parent have only a joint density.
        return None
    try:
        with np.errstate(all="ignore"):
            found = function(_folded(dist), value, warn_rvs=False)
    except NotImplementedError:
        return None
    except TypeError as error:
        if SCALAR_ONLY in str(error):
            return None
        error.add_note(
            f"This came from the {function.__name__} of {dist.name or 'a distribution'}. If that "
            "function is your own, it must take the value and each parameter as tensors."
        )
        raise
    [found] = found if isinstance(found, tuple) else [found]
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
