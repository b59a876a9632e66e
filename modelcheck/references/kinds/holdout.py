"""Posterior replicates of rows that the fit never saw."""

from dataclasses import dataclass

import numpy as np

from modelcheck.model.graph.prior import Prior
from modelcheck.model.inputs.convergence import doubts_about
from modelcheck.model.inputs.estimate import median
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.inputs.posterior import Posterior
from modelcheck.model.likelihood import Likelihood
from modelcheck.references.anchors import (
    ShownAt,
    cannot_sample,
)
from modelcheck.references.base import Anchor, Judge, Reference, Request, rows_of
from modelcheck.references.judges import FixedJudge, RankJudge
from modelcheck.runtime.arguments import Array, Params
from modelcheck.runtime.streams import Stream, stream


@dataclass(frozen=True)
class _Predictive:
    """Draws each set at a random posterior draw, with new effects for unseen groups."""

    likelihood: Likelihood
    posterior: Posterior
    unseen: Prior

    def params(self, size: int, rng: np.random.Generator) -> Params:
        drawn = self.posterior.take(rng.integers(len(self.posterior), size=size))
        return self.unseen.draw(drawn, size, rng)

    def __call__(self, rows: range, rng: np.random.Generator) -> tuple[Params, Array]:
        params = self.params(len(rows), rng)
        return params, self.likelihood.sample(params, len(rows), rng)


def holdout(request: Request[ModelledSubject]) -> Reference:
    likelihood, posterior = request.subject.likelihood, request.subject.fit
    rng, graph, paired = (
        stream(request.seed, Stream.ANCHORS),
        likelihood.graph,
        request.needs.paired,
    )
    unseen = Prior(graph, [graph.nodes[name] for name in request.subject.unseen], likelihood.data)
    simulate = _Predictive(likelihood, posterior, unseen)
    draws = simulate.params(request.n_replicates if paired else 200, rng)
    first = rows_of(draws, slice(1))
    if not likelihood.can_sample(first):
        raise cannot_sample(likelihood)
    # Scores at one central value are statistics of the held-out data alone.
    continuous = [node for node in graph.lineage(likelihood.node.dist) if not node.discrete]
    centre = median(likelihood, continuous, draws, first)
    judge: Judge = FixedJudge(likelihood, centre)
    # At the centre, an unseen effect would push scores off the scale, and ranks do not.
    if request.needs.scores and (unseen.nodes or not likelihood.has_scores):
        judge = RankJudge.from_draws(likelihood.outcome, simulate, rng, judge)
    shown = draws if paired else centre
    anchor = Anchor(
        request.n_replicates,
        shown,
        likelihood.observed({}),
        ShownAt(simulate, shown),
        judge,
        paired=paired,
    )
    notes = doubts_about(likelihood, posterior)
    return Reference(
        "holdout", "approximate", [anchor], notes, cells_per_set=likelihood.widest(first)
    )
