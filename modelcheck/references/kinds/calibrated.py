"""Replicates at a few posterior draws, each data set refitted.

If the model holds, the observed data are a draw from the likelihood at a posterior draw, and so are
exchangeable with replicates at that anchor. Any map applied to all sets alike keeps the observed
rank uniform. A refit makes the rank nearly the same at every anchor, so that their pool is uniform
too.
"""

import numpy as np

from modelcheck.model.graph.hierarchy import hierarchy_of
from modelcheck.model.inputs.convergence import require_mixed
from modelcheck.references.anchors import anchors_at, likelihood_of, posterior_of, redrawable
from modelcheck.references.base import Reference, Request
from modelcheck.references.refitting import refitting_for
from modelcheck.runtime.blocks import stream

N_ANCHORS = 4
# A latent variable's "data" change with the draw, so its check needs many more.
N_LATENT_ANCHORS = 20


def calibrated(request: Request) -> Reference:
    likelihood, posterior = likelihood_of(request), posterior_of(request, "calibrated")
    require_mixed(likelihood, posterior)
    rng, latent = stream(request.seed, 10), request.subject.latent
    count = min(N_LATENT_ANCHORS if latent else N_ANCHORS, max(1, request.n_replicates // 20))
    points = [posterior.take([i]) for i in posterior.spread(count, rng)]
    hierarchy = hierarchy_of(likelihood, points[0])
    draws = posterior.take(posterior.spread(64, rng))
    refitting = refitting_for(request, hierarchy, draws)
    redrawn = None
    if refitting and (likelihood.has_scores or request.uses != "scores"):
        redrawn = redrawable(likelihood, hierarchy, points, rng, posterior)
    anchors = anchors_at(request, points, redrawn)
    calibration, notes = "calibrated", []
    if latent:
        calibration = "conservative"
    elif not refitting and likelihood.graph.lineage(likelihood.node.dist):
        calibration = "conservative"
        notes.append("The likelihood has no gradient, so the data sets could not be refitted.")
    if posterior.doubt:
        calibration = "approximate"
        notes.append(posterior.doubt)
    if not refitting:
        return Reference("calibrated", calibration, anchors, tuple(notes))
    cells = max(likelihood.template.size, hierarchy.matrix_cells)
    some = posterior.take(posterior.spread(int(np.clip(200_000 // cells, 3, 64)), rng))
    return Reference(
        "calibrated",
        calibration,
        refitting.attach(anchors),
        tuple(notes),
        pull=refitting.scores_at(some) if refitting.names else None,
        pulled=refitting.names,
    )
