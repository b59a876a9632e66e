"""The textbook posterior predictive reference: θ from the posterior, then y."""

from modelcheck.references.anchors import (
    Simulator,
    anchors_at,
    cannot_sample,
    likelihood_of,
    posterior_of,
)
from modelcheck.references.base import Anchor, Reference, Request
from modelcheck.runtime.blocks import stream

# Several features are combined by their ranks at one draw, which takes this many replicates.
_REPLICATES_PER_DRAW = 50


def posterior(request: Request) -> Reference:
    likelihood, fit = likelihood_of(request), posterior_of(request, "posterior")
    rng, size = stream(request.seed, 10), request.n_replicates
    calibration, notes = ("approximate", (fit.doubt,)) if fit.doubt else ("conservative", ())
    if request.uses in ("scores", "smooth"):
        chosen = fit.spread(max(1, size // _REPLICATES_PER_DRAW), rng)
        anchors = anchors_at(request, [fit.take([i]) for i in chosen])
        return Reference("posterior", calibration, anchors, notes)
    first, draws = fit.take([0]), fit.take(fit.spread(size, rng))
    if not likelihood.can_sample(first):
        raise cannot_sample(likelihood)
    paired = request.uses == "params" or request.subject.latent
    own = draws if paired else first
    anchor = Anchor(
        size, own, likelihood.observed(own), Simulator(likelihood, draws), paired=paired
    )
    return Reference(
        "posterior", calibration, [anchor], notes, cells_per_set=likelihood.widest(first)
    )
