"""Replicates at one estimate of θ, with any latent effects drawn anew."""

from dataclasses import replace

import numpy as np

from modelcheck.model.graph.nodes import function_of
from modelcheck.model.inputs.convergence import doubts_about
from modelcheck.model.inputs.estimate import point_estimate
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.inputs.posterior import read_params
from modelcheck.references.anchors import anchors_at, redrawable
from modelcheck.references.base import Reference, Request
from modelcheck.runtime.arguments import Params
from modelcheck.runtime.streams import Stream, stream


def plugin(request: Request[ModelledSubject]) -> Reference:
    likelihood, rng = request.subject.likelihood, stream(request.seed, Stream.ANCHORS)
    if request.params is None:
        posterior = request.subject.fit
        own = posterior.take(posterior.spread(1, rng))
        point, origin = point_estimate(likelihood, posterior, own)
        doubts = doubts_about(likelihood, posterior)
    else:
        own = point = given_point(request, request.params, rng)
        origin, doubts = "params", ()
    hierarchy = likelihood.hierarchy(point)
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
        # The data's own effects suit only the draw that they came with, so they are measured there.
        anchor = replace(anchor, params=own)
    return Reference("plugin", "approximate", [anchor], (f"{note}.", *doubts), point=origin)


def given_point(
    request: Request[ModelledSubject],
    params: object,
    rng: np.random.Generator,
    *,
    redraw: bool = True,
) -> Params:
    """Read a user's values. Only what replicates do not read, or draw anew, may be left out."""
    likelihood, subject = request.subject.likelihood, request.subject
    graph = likelihood.graph
    given = read_params(params, subject.source.model, graph, likelihood.data)
    point = likelihood.example | given
    lacking = [node for node in graph.lineage(likelihood.node.dist) if node.name not in given]
    if lacking and redraw and not request.needs.params:
        redrawn = redrawable(likelihood, likelihood.hierarchy(point), [point], rng)
        lacking = [n for n in lacking if not (redrawn and n in redrawn.nodes)]
    if lacking:
        raise ValueError(
            f"params lacks {[n.name for n in lacking]}. Give a value for each free variable."
        )
    for node in graph.free:
        if node.bijection and node.name in given:
            [free] = function_of(graph, [node.bijection.forward], likelihood.data)(point)
            if np.isnan(free).any():
                raise ValueError(
                    f"params[{node.name!r}] is outside the variable's support. Give values on the "
                    "constrained scale, such as a positive standard deviation."
                )
    return point
