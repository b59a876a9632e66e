"""One sound value of the parameters."""

from typing import Any

import numpy as np

from modelcheck.model.graph.densities import logp_graph
from modelcheck.model.graph.objective import Objective
from modelcheck.model.inputs.posterior import Posterior
from modelcheck.model.likelihood import Likelihood
from modelcheck.runtime.arguments import Params


def point_estimate(
    likelihood: Likelihood, posterior: Posterior, draw: Params
) -> tuple[Params, str]:
    """Return the posterior mode where it is sound, else the median, and say which it is.

    In a hierarchy the joint mode collapses or inflates the scale of the effects. There the
    top-level parameters take their medians, and the effects those of ``draw``.
    """
    graph = likelihood.graph
    if len(posterior) == 1:
        return draw, "posterior draw"
    draws = posterior.take(slice(None, None, -(-len(posterior) // 1000)))
    hierarchy = likelihood.hierarchy(draw)
    outer = [*hierarchy.top, *hierarchy.hyper]
    regular = not hierarchy.latent and not any(
        n.discrete for n in graph.lineage(likelihood.node.dist)
    )
    if regular and outer and (mode := _mode(likelihood, draws)) is not None:
        return mode, "posterior mode"
    return median(likelihood, outer, draws, draw), "posterior median"


def median(likelihood: Likelihood, nodes: Any, draws: Params, rest: Params) -> Params:
    """Return ``rest`` with ``nodes`` at their medians on the unconstrained scale."""
    if not nodes:
        return rest
    space = Objective(likelihood.graph, likelihood.data, nodes, [], draws)
    return space.unpack(np.median(space.pack(draws), axis=0, keepdims=True), rest)


def _mode(likelihood: Likelihood, draws: Params) -> Params | None:
    """Maximise the joint density, and return None unless that ends well inside the posterior."""
    from scipy.optimize import minimize

    graph = likelihood.graph
    # Missing values that nothing else reads integrate out.
    read = {up for node in graph.observed for up in graph.lineage(node.dist)}
    read.update(up for potential in graph.potentials.values() for up in graph.lineage(potential))
    free = [node for node in graph.free if node in read]
    terms = [*free, *graph.observed]
    if (
        likelihood.node.data is None
        or any(n.discrete for n in free)
        or any(n.partly_observed or logp_graph(graph, n) is None for n in terms)
    ):
        return None
    data = {**likelihood.data, likelihood.node.value: likelihood.template}
    objective = Objective(graph, data, free, terms, draws, potentials=True)
    points, rest = objective.pack(draws), {name: x[:1] for name, x in draws.items()}
    objective.scale = scale = points.std(axis=0)
    if not objective.has_gradient or not (scale > 0).all():
        return None
    some = points[:: -(-len(points) // 8)]
    start = max(some, key=lambda point: objective.value(point[None], rest)[0])

    def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective((start + scale * step)[None], rest)
        return -value[0], -gradient[0] * scale

    found = minimize(
        loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options={"ftol": 1e-14}
    )
    point = start + scale * found.x
    inside = (points.min(axis=0) <= point).all() and (point <= points.max(axis=0)).all()
    return objective.unpack(point[None], rest) if inside and np.isfinite(found.fun) else None
