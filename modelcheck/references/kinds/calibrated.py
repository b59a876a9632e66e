"""Replicates at a few posterior draws, each data set refitted.

If the model holds, the observed data are a draw from the likelihood at a posterior draw, and so are
exchangeable with replicates at that anchor. Any map applied to all sets alike keeps the observed
rank uniform. A refit makes the rank nearly the same at every anchor, so that their pool is uniform
too.
"""

from dataclasses import replace

import numpy as np

from modelcheck.model.inputs.convergence import doubts_about, require_mixed
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.local.tangent import Tangent
from modelcheck.references.anchors import anchors_at, redrawable
from modelcheck.references.base import Reference, Request
from modelcheck.references.kinds.multipliers import multipliers
from modelcheck.references.refitting import refitting_for
from modelcheck.results.omission import Omission
from modelcheck.runtime.streams import Stream, stream

# Enough to measure how far anchors disagree, and each still gets 125 replicates or more.
N_ANCHORS = 4
# A latent variable's "data" change with the draw, so its check needs many more.
N_LATENT_ANCHORS = 20


def calibrated(request: Request[ModelledSubject]) -> Reference:
    likelihood, posterior = request.subject.likelihood, request.subject.fit
    require_mixed(likelihood, posterior)
    if request.needs.takes_multipliers and not likelihood.can_sample(posterior.take([0])):
        return multipliers(request)
    rng, latent = stream(request.seed, Stream.ANCHORS), request.subject.latent
    count = min(N_LATENT_ANCHORS if latent else N_ANCHORS, max(1, request.n_replicates // 20))
    points = [posterior.take([i]) for i in posterior.spread(count, rng)]
    hierarchy = likelihood.hierarchy(points[0])
    draws = posterior.take(posterior.spread(64, rng))
    refitting = refitting_for(request, hierarchy, draws)
    redrawn = None
    if refitting and (likelihood.has_scores or not request.needs.scores):
        redrawn = redrawable(likelihood, hierarchy, points, rng, posterior)
    anchors = anchors_at(request, points, redrawn)
    if refitting and (tangent := Tangent.of(likelihood, hierarchy.latent)):
        anchors = [
            replace(x, judge=tangent.at(likelihood, x.params, draws))
            if x.judge is likelihood
            else x
            for x in anchors
        ]
    calibration, notes, omissions = "calibrated", [], []
    if request.needs.scores and not likelihood.has_scores:
        why = "the likelihood has no distribution function, so values are ranked among simulations"
        omissions.append(Omission("exact scores", why))
    if latent:
        calibration = "conservative"
    elif not refitting and len(likelihood.graph.lineage(likelihood.node.dist)) > len(
        likelihood.trees
    ):
        calibration = "conservative"
        notes.append("The likelihood has no gradient, so the data sets could not be refitted.")
        omissions.append(Omission("the refit", "the likelihood has no gradient"))
    if posterior.doubt or likelihood.trees:
        calibration = "approximate"
        notes += doubts_about(likelihood, posterior)
    omissions += [
        Omission(f"the refit of {name}", "trees have no gradient") for name in likelihood.trees
    ]
    if not refitting:
        return Reference(
            "calibrated",
            calibration,
            anchors,
            tuple(notes),
            omissions=tuple(omissions),
            can_stop=True,
        )
    cells = max(likelihood.template.size, hierarchy.matrix_cells)
    some = posterior.take(posterior.spread(int(np.clip(200_000 // cells, 3, 64)), rng))
    return Reference(
        "calibrated",
        calibration,
        refitting.attach(anchors),
        tuple(notes),
        pull=refitting.scores_at(some) if refitting.names else None,
        pulled=refitting.names,
        omissions=(*omissions, *refitting.omissions),
        can_stop=True,
    )
