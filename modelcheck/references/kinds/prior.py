"""The prior predictive reference: θ from the prior, then y."""

from dataclasses import dataclass

import numpy as np

from modelcheck.model.graph.nodes import Node
from modelcheck.model.graph.prior import Prior
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.likelihood import Likelihood
from modelcheck.references.anchors import ShownAt, cannot_sample
from modelcheck.references.base import Anchor, NoJudge, Reference, Request, rows_of
from modelcheck.references.judges import RankJudge
from modelcheck.runtime.arguments import Array, Params
from modelcheck.runtime.streams import Stream, stream


@dataclass(frozen=True)
class _PriorSimulator:
    likelihood: Likelihood
    prior: Prior

    def __call__(self, rows: range, rng: np.random.Generator) -> tuple[Params, Array]:
        params = self.prior.draw_constrained(len(rows), rng)
        return params, self.likelihood.sample(params, len(rows), rng)


def prior(request: Request[ModelledSubject]) -> Reference:
    likelihood, rng = request.subject.likelihood, stream(request.seed, Stream.ANCHORS)
    if request.subject.latent:
        raise ValueError(
            'A free variable has no data of its own for kind="prior". Use another kind.'
        )
    graph, paired = likelihood.graph, request.needs.paired
    law = Prior(graph, graph.free if paired else _needed(likelihood), likelihood.data)
    shown = law.draw_constrained(request.n_replicates if paired else 1, rng)
    first = rows_of(shown, slice(1))
    if not likelihood.can_sample(first):
        raise cannot_sample(likelihood)
    simulate = ShownAt(_PriorSimulator(likelihood, law), shown)
    judge = (
        RankJudge.from_draws(likelihood.outcome, simulate, rng) if request.needs.scores else None
    )
    anchor = Anchor(
        request.n_replicates,
        shown,
        likelihood.observed({}),
        simulate,
        judge or NoJudge(),
        paired=paired,
    )
    calibration, notes = "exact", []
    if paired:
        calibration = "conservative"
        notes.append("Data and replicates are both measured at an unrelated draw from the prior.")
    if any(parent.data is not None for parent in graph.parents(likelihood.node.dist)):
        calibration = "approximate"
        notes.append("Observed parents are held at their data, which do not update the prior.")
    return Reference(
        "prior", calibration, [anchor], tuple(notes), cells_per_set=likelihood.widest(first)
    )


def _needed(likelihood: Likelihood) -> list[Node]:
    """List the variables behind the likelihood, and all that a constraint could tie to them."""
    graph = likelihood.graph
    constrained = graph.potentials or any(n.bijection and graph.parents(n.dist) for n in graph.free)
    return graph.free if constrained else graph.lineage(likelihood.node.dist)
