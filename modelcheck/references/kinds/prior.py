"""The prior predictive reference: θ from the prior, then y."""

from dataclasses import dataclass

import numpy as np

from modelcheck.model.graph.prior import Prior
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.likelihood import Likelihood
from modelcheck.model.priors.simulation import drawable, needed_nodes, take
from modelcheck.references.anchors import ShownAt, cannot_sample
from modelcheck.references.base import Anchor, NoJudge, Reference, Request, rows_of
from modelcheck.references.judges import RankJudge
from modelcheck.runtime.arguments import Array, Params
from modelcheck.runtime.streams import Stream, stream

# Enough for a prior of which one draw in fifty gives a data set.
_MOST_ROUNDS, _FEWEST_RETRIED = 100, 16
# So many draws show whether more than a few percent give none.
_PILOT, _PILOT_CELLS = 48, 5_000_000
# A value that overflowed keeps its rank at this size, where it can still be summed and squared.
_LARGEST = 1e150


@dataclass(frozen=True)
class _PriorSimulator:
    likelihood: Likelihood
    prior: Prior
    is_ranked: bool

    def __call__(self, rows: range, rng: np.random.Generator) -> tuple[Params, Array]:
        params, values = self._drawn(len(rows), rng)
        if self.is_ranked and values.dtype.kind == "f":
            largest = min(_LARGEST, float(np.finfo(values.dtype).max))
            values = np.clip(values, -largest, largest)
        return params, values

    def _drawn(self, size: int, rng: np.random.Generator) -> tuple[Params, Array]:
        """Draw given that a data set can be drawn at all. The data could, so it stays exact."""
        kept, sets = list[Params](), list[Array]()
        for _ in range(_MOST_ROUNDS):
            count = max(size, _FEWEST_RETRIED) if sets else size
            params = self.prior.draw_constrained(count, rng)
            drawn, values = drawable(self.likelihood, params, count, rng)
            if drawn.all() and not sets:
                return params, values
            kept.append(take(params, drawn))
            sets.append(values)
            if sum(map(len, sets)) >= size:
                joined = {name: np.concatenate([x[name] for x in kept]) for name in params}
                return take(joined, slice(size)), np.concatenate(sets)[:size]
        raise ValueError(
            f"{self.likelihood.outcome.name!r} overflows, is NaN or has invalid parameters at "
            f"almost every draw from the priors of {[node.name for node in self.prior.nodes]}. "
            "Narrow them to values that it can take, and check any random function of your own."
        )


def prior(request: Request[ModelledSubject]) -> Reference:
    likelihood, rng = request.subject.likelihood, stream(request.seed, Stream.ANCHORS)
    if request.subject.latent:
        raise ValueError(
            'A free variable has no data of its own for kind="prior". Use another kind.'
        )
    graph, paired = likelihood.graph, request.needs.paired
    law = Prior(graph, graph.free if paired else needed_nodes(likelihood), likelihood.data)
    shown = law.draw_constrained(request.n_replicates if paired else 1, rng)
    first = rows_of(shown, slice(1))
    pilot = stream(request.seed, Stream.PRIOR_PILOT)
    size = int(np.clip(_PILOT_CELLS // likelihood.template.size, 1, _PILOT))
    try:
        drawn, _ = drawable(likelihood, law.draw_constrained(size, pilot), size, pilot)
    except NotImplementedError:
        raise cannot_sample(likelihood) from None
    simulate = ShownAt(_PriorSimulator(likelihood, law, request.needs.scores), shown)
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
    if not drawn.all():
        notes.append("The p-value leaves out the prior draws at which no data can be drawn.")
    if paired:
        calibration = "conservative"
        notes.append("Data and replicates are both measured at an unrelated draw from the prior.")
    if any(parent.data is not None for parent in graph.parents(likelihood.node.dist)):
        calibration = "approximate"
        notes.append("Observed parents are held at their data, which do not update the prior.")
    return Reference(
        "prior", calibration, [anchor], tuple(notes), cells_per_set=likelihood.widest(first)
    )
