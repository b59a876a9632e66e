"""Replicates at one estimate of θ, with any latent effects drawn anew."""

from dataclasses import replace

import numpy as np

from modelcheck.model.estimate import point_estimate
from modelcheck.model.graph.hierarchy import hierarchy_of
from modelcheck.model.graph.nodes import function_of
from modelcheck.model.inputs.posterior import read_params
from modelcheck.references.anchors import anchors_at, likelihood_of, posterior_of, redrawable
from modelcheck.references.base import Params, Reference, Request
from modelcheck.runtime.blocks import stream


def plugin(request: Request) -> Reference:
    likelihood, rng = likelihood_of(request), stream(request.seed, 10)
    if request.params is None:
        posterior = posterior_of(request, "plugin")
        own = posterior.take(posterior.spread(1, rng))
        point, origin = point_estimate(likelihood, posterior, own)
    else:
        own = point = given_point(request, request.params, rng)
        origin = "params"
    hierarchy = hierarchy_of(likelihood, point)
    redrawn = redrawable(likelihood, hierarchy, [point], rng)
    if len(redrawn.nodes if redrawn else ()) < len(hierarchy.latent) and origin != "params":
        # Effects that must be kept make sense only beside the parameters they were drawn with.
        point, origin, redrawn = own, "posterior draw", None
    [anchor] = anchors_at(request, [point], redrawn)
    note = f"The plug-in point is {'the one in params' if origin == 'params' else f'the {origin}'}"
    if redrawn:
        note += (
            f", with {', '.join(node.name for node in redrawn.nodes)} drawn anew in each replicate"
        )
        # For the same reason the data are measured at the whole draw that their effects come from.
        anchor = replace(anchor, params=own)
    return Reference("plugin", "approximate", [anchor], (f"{note}.",), point=origin)


def given_point(
    request: Request, params: object, rng: np.random.Generator, *, redraw: bool = True
) -> Params:
    """Read a user's values. Only what replicates do not read, or draw anew, may be left out."""
    likelihood, subject = likelihood_of(request), request.subject
    graph = likelihood.graph
    given = read_params(params, subject.source.model, graph, likelihood.data)
    point = likelihood.example | given
    lacking = [node for node in graph.lineage(likelihood.node.dist) if node.name not in given]
    if lacking and redraw and request.uses == "values":
        redrawn = redrawable(likelihood, hierarchy_of(likelihood, point), [point], rng)
        lacking = [n for n in lacking if not (redrawn and n in redrawn.nodes)]
    if lacking:
        raise ValueError(
            f"params lacks {[n.name for n in lacking]}. Give a value for each free variable."
        )
    for node in graph.free:
        if node.bijection and node.name in given:
            [free] = function_of(graph, [node.bijection[1]], likelihood.data)(point)
            if np.isnan(free).any():
                raise ValueError(
                    f"params[{node.name!r}] is outside the variable's support. Give values on the "
                    "constrained scale, such as a positive standard deviation."
                )
    return point
