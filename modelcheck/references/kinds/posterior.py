"""The textbook posterior predictive reference: θ from the posterior, then y."""

from modelcheck.model.inputs.convergence import doubts_about
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.references.anchors import (
    Simulator,
    anchors_at,
    cannot_sample,
)
from modelcheck.references.base import Anchor, Reference, Request
from modelcheck.runtime.streams import Stream, stream

# Several features are combined by their ranks at one draw, which takes this many replicates.
_REPLICATES_PER_DRAW = 50


def posterior(request: Request[ModelledSubject]) -> Reference:
    likelihood, fit = request.subject.likelihood, request.subject.fit
    rng, size = stream(request.seed, Stream.ANCHORS), request.n_replicates
    notes = doubts_about(likelihood, fit)
    calibration = "approximate" if notes else "conservative"
    if request.needs.summed:
        chosen = fit.spread(max(1, size // _REPLICATES_PER_DRAW), rng)
        anchors = anchors_at(request, [fit.take([i]) for i in chosen])
        return Reference("posterior", calibration, anchors, notes)
    first, draws = fit.take([0]), fit.take(fit.spread(size, rng))
    if not likelihood.can_sample(first):
        raise cannot_sample(likelihood)
    paired = request.needs.paired or request.subject.latent
    own = draws if paired else first
    anchor = Anchor(
        size, own, likelihood.observed(own), Simulator(likelihood, draws), paired=paired
    )
    return Reference(
        "posterior", calibration, [anchor], notes, cells_per_set=likelihood.widest(first)
    )
