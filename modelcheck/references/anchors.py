"""Anchors at given parameter values, which most references are built from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modelcheck.model.graph.hierarchy import Hierarchy
from modelcheck.model.graph.nodes import Node
from modelcheck.model.graph.prior import ImproperPriorError, Prior
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.inputs.posterior import Posterior
from modelcheck.model.likelihood import Likelihood
from modelcheck.references.base import Anchor, Draw, Judge, Request, rows_of
from modelcheck.references.judges import RankJudge
from modelcheck.runtime.arguments import Array, Params
from modelcheck.runtime.streams import Stream, stream

# Effects are redrawn only if the posterior keeps this share of their prior variance. Otherwise the
# data pin them down, and a refit from far-flung new values would be slow for no gain.
_WEAKLY_INFORMED = 0.05


@dataclass(frozen=True)
class Simulator:
    """Draws data sets at ``params``, with new values of the variables in ``redrawn``."""

    likelihood: Likelihood
    params: Params
    redrawn: Prior | None = None

    def __call__(self, rows: range, rng: np.random.Generator) -> tuple[Params, Array]:
        params = rows_of(self.params, slice(rows.start, rows.stop))
        if self.redrawn:
            params = self.redrawn.draw(params, len(rows), rng)
        return params, self.likelihood.sample(params, len(rows), rng)


@dataclass(frozen=True)
class ShownAt:
    """Hands on sets with the parameters ``shown``, unrelated to those that they were drawn from.

    Where the data had no part in θ, a replicate at its own θ would beat them even if the model
    held.
    """

    draw: Draw
    shown: Params

    def __call__(self, rows: range, rng: np.random.Generator) -> tuple[Params, Array]:
        return rows_of(self.shown, slice(rows.start, rows.stop)), self.draw(rows, rng)[1]


def anchors_at(
    request: Request[ModelledSubject], points: Sequence[Params], redrawn: Prior | None = None
) -> list[Anchor]:
    """Share the replicates equally among ``points``."""
    likelihood, anchors = request.subject.likelihood, []
    if not likelihood.can_sample(points[0]):
        raise cannot_sample(likelihood)
    for i, point in enumerate(points):
        simulate = Simulator(likelihood, point, redrawn)
        judge: Judge = likelihood
        if request.needs.scores and not likelihood.has_scores:
            judge = RankJudge.from_draws(
                likelihood.outcome,
                simulate,
                stream(request.seed, Stream.REFERENCE_DRAWS, i),
                source=likelihood if redrawn is None else None,
            )
        size = -(-request.n_replicates // len(points))
        anchors.append(Anchor(size, point, likelihood.observed(point), simulate, judge))
    return anchors


def cannot_sample(likelihood: Likelihood) -> ValueError:
    return ValueError(
        f"The likelihood of {likelihood.outcome.name!r} has a logp but cannot be sampled, so it "
        "has no replicates. Give the CustomDist a random= or dist= function, or use mc.check or "
        "mc.ksd_check with their default kind."
    )


def redrawable(
    likelihood: Likelihood,
    hierarchy: Hierarchy,
    points: Sequence[Params],
    rng: np.random.Generator,
    posterior: Posterior | None = None,
) -> Prior | None:
    """Return the prior of the latent variables that replicates may draw anew, if there are any.

    With ``posterior``, only those that the data inform weakly.
    """
    graph = likelihood.graph
    lineage = graph.lineage(likelihood.node.dist)
    # The prior is not the law of a variable that other data or a Potential also bear on.
    others = [n.dist for n in graph.observed if n.name != likelihood.node.name]
    tied = {up for other in (*others, *graph.potentials.values()) for up in graph.lineage(other)}
    chosen: list[Node] = []
    for node in reversed(lineage):
        children = [child for child in lineage if node in graph.parents(child.dist)]
        if node not in hierarchy.latent or node in tied or not set(children) <= set(chosen):
            continue
        prior = Prior(graph, [node], likelihood.data)
        try:
            pilots = [prior.draw(point, 32, rng) for point in points]
        except ImproperPriorError:
            continue
        if any(np.any(x < 0) for pilot in pilots for x in prior.log_acceptance(pilot).values()):
            continue
        if posterior is not None:
            kept = posterior.draws[node.name][:: -(-len(posterior) // 200)].var(axis=0)
            widest = np.max([pilot[node.name].var(axis=0) for pilot in pilots], axis=0)
            if np.mean(kept < _WEAKLY_INFORMED * widest) > 0.1:
                continue
        chosen.append(node)
    return Prior(graph, chosen, likelihood.data) if chosen else None
