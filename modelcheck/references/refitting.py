"""Refit every data set on the model's own log-density, so that its features forget the anchor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from modelcheck.model.graph.hierarchy import Hierarchy
from modelcheck.model.graph.objective import Objective
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.likelihood import Likelihood
from modelcheck.references.base import BLOCK_CELLS, Anchor, Request, rows_of
from modelcheck.results.omission import Omission
from modelcheck.runtime.arguments import Array, Params
from modelcheck.runtime.blocks import run_blocks
from modelcheck.runtime.streams import Stream
from modelcheck.stats.refit import Curvature, estimate_curvature, refit

# A set is refitted until one more step would move its normal scores by about the root of this.
# With many observations for each parameter that holds from the start, and no step is taken.
_TOLERANCE = 4e-4
# A statistic that is not linear in the gradient left over needs that gradient to be small.
_CLOSE_TOLERANCE, _LOOSEST_CLOSE_TOLERANCE = 1e-5, 0.02
# Each dense coordinate of the curvature costs one more gradient.
_MOST_DENSE = 64
# Features are regressed on this many coordinates at most, which 800 replicates can bear.
_MOST_REPORTED = 200


@dataclass(frozen=True)
class Refitter:
    """The map from a batch of sets to their refitted parameters, at one anchor."""

    objective: Objective
    curvature: Curvature
    reported: Array
    moving: Array
    tolerance: float
    max_steps: int

    def __call__(self, params: Params, values: Array) -> tuple[Params, dict[str, Array]]:
        def log_density(point: Array, rows: Array) -> tuple[Array, Array]:
            chosen = slice(None) if len(rows) == len(values) else rows
            return self.objective(point, rows_of(params, chosen), values[chosen])

        start = self.objective.pack(params)
        end = refit(
            log_density,
            start,
            len(values),
            self.curvature,
            tolerance=self.tolerance,
            max_steps=self.max_steps,
        )
        if end.point is not start:
            params = self.objective.unpack(end.point, params, values)
        with np.errstate(invalid="ignore"):
            moved = np.nan_to_num(end.point - start) + self.curvature.solve(end.gradient)
        return params, {
            "score": end.initial_gradient[:, self.reported],
            "gradient": end.gradient[:, self.reported],
            "shift": np.where(self.moving, moved, end.gradient)[:, self.reported],
            "failed": end.failed,
        }


class Refitting:
    """What is refitted in one model, and how.

    Top-level parameters are refitted without their prior, so that a truth in its tail does no harm.
    Latent effects keep theirs, which stops them interpolating the data. What governs them stays at
    the anchor, and is allowed for to first order through its score.
    """

    def __init__(
        self, request: Request[ModelledSubject], hierarchy: Hierarchy, draws: Params
    ) -> None:
        self._request, likelihood = request, request.subject.likelihood
        self._objective_of = partial(_objective_of, hierarchy, draws)
        self._objective = objective = self._objective_of(likelihood)
        points = np.nan_to_num(objective.pack(draws), posinf=0, neginf=0)
        spread = points.std(axis=0)
        objective.scale = np.where(spread > 0, spread, 0.1 * np.maximum(np.abs(points[0]), 1))
        top = hierarchy.top
        if 3 * len(objective.indices(hierarchy.latent)) > likelihood.outcome.size:
            # With so many effects the joint mode would also shrink the noise to nothing.
            top = tuple(node for node in top if node.bijection is None)
        moving = [node for node in (*top, *hierarchy.latent) if node not in hierarchy.costly]
        if request.needs.scores and not likelihood.has_scores:
            moving = []
        self._groups = sorted((objective.indices([node]) for node in moving), key=len)
        self._has_latent = bool(hierarchy.latent)
        outer = sorted(
            (*hierarchy.top, *hierarchy.hyper), key=lambda n: len(objective.indices([n]))
        )
        self._reported = objective.indices(outer)[:_MOST_REPORTED]
        self.names = tuple(n.name for n in outer for _ in objective.indices([n]))[:_MOST_REPORTED]
        self.omissions: tuple[Omission, ...] = ()
        if beyond := len(objective.indices(outer)) - len(self.names):
            why = f"only {_MOST_REPORTED} parameters are tested and allowed for to first order"
            self.omissions = (Omission(f"the pull of {beyond} parameters", why),)

    @property
    def possible(self) -> bool:
        return self._objective.has_gradient

    def attach(self, anchors: Sequence[Anchor], *, tight: bool = False) -> list[Anchor]:
        """Give each anchor its own refit; ``tight`` takes every set all the way to its mode."""
        n = self._request.subject.outcome.size
        tolerance = 1e-8 if tight else _TOLERANCE * n
        if self._request.needs.close_fit:
            tolerance = min(tolerance, _CLOSE_TOLERANCE * n, _LOOSEST_CLOSE_TOLERANCE)
        moving = np.zeros(self._objective.size, bool)
        moving[np.concatenate([np.empty(0, int), *self._groups])] = True
        max_steps = 10 if self._has_latent and not tight else 40

        def attached(task: tuple[Anchor, Objective], rng: np.random.Generator) -> Anchor:
            anchor, objective = task
            curvature = self._curvature(objective, anchor, rng)
            refitter = Refitter(objective, curvature, self._reported, moving, tolerance, max_steps)
            return replace(anchor, refitter=refitter)

        seed, key = self._request.seed, (Stream.CURVATURE,)
        tasks = [(anchor, self._objective_at(anchor)) for anchor in anchors]
        return run_blocks(attached, tasks, seed=seed, key=key, threads=n >= BLOCK_CELLS)

    def _objective_at(self, anchor: Anchor) -> Objective:
        """A likelihood of the anchor's own both scores its sets and refits them."""
        judge = anchor.judge
        if not isinstance(judge, Likelihood) or judge is self._request.subject.likelihood:
            return self._objective
        objective = self._objective_of(judge)
        objective.scale = self._objective.scale
        return objective

    def scores_at(self, draws: Params) -> Array:
        """Return the likelihood's score for the observed data at each of ``draws``."""
        likelihood, objective = self._request.subject.likelihood, self._objective
        size, step = max(map(len, draws.values())), max(1, BLOCK_CELLS // likelihood.template.size)
        parts = [rows_of(draws, slice(i, i + step)) for i in range(0, size, step)]
        scores = [objective(objective.pack(x), x, likelihood.observed(x))[1] for x in parts]
        return np.nan_to_num(np.concatenate(scores)[:, self._reported])

    def _curvature(
        self, objective: Objective, anchor: Anchor, rng: np.random.Generator
    ) -> Curvature:
        cells = anchor.values[0].size
        size = min(anchor.size, int(np.clip(2000 // cells, 1, 16)))
        params, values = anchor.draw(range(size), rng)
        start = np.broadcast_to(objective.pack(params), (size, objective.size))

        def gradient_at(shifts: Array) -> Array:
            found = []
            for part in np.array_split(
                shifts, -(-len(shifts) // max(1, BLOCK_CELLS // (size * cells)))
            ):
                rows = np.tile(np.arange(size), len(part))
                points = start[rows] + np.repeat(part, size, axis=0)
                gradient = objective(points, rows_of(params, rows), values[rows])[1]
                found.append(gradient.reshape(len(part), size, -1).mean(axis=1))
            return np.concatenate(found)

        n_dense = int(np.sum(np.cumsum([len(group) for group in self._groups]) <= _MOST_DENSE))
        dense = np.concatenate([np.empty(0, int), *self._groups[:n_dense]])
        return estimate_curvature(gradient_at, objective.scale, dense, self._groups[n_dense:], rng)


def _objective_of(hierarchy: Hierarchy, draws: Params, likelihood: Likelihood) -> Objective:
    return Objective(
        likelihood.graph,
        likelihood.data,
        [*hierarchy.top, *hierarchy.hyper, *hierarchy.latent],
        [likelihood.node, *hierarchy.latent],
        draws,
        response=likelihood.node,
        jacobian=hierarchy.latent,
        costly=hierarchy.costly,
        weights=likelihood.weights,
    )


def refitting_for(
    request: Request[ModelledSubject], hierarchy: Hierarchy, draws: Params
) -> Refitting | None:
    """Return the model's refit, or None where it has no parameter or no gradient."""
    variables = (*hierarchy.top, *hierarchy.hyper, *hierarchy.latent)
    if not variables or request.subject.likelihood.logp_graph is None:
        return None
    refitting = Refitting(request, hierarchy, draws)
    return refitting if refitting.possible else None
