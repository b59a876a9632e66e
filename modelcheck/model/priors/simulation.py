"""Data sets from a prior, including those at which the likelihood cannot be drawn."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from modelcheck.model.graph.nodes import Function, Node, reads_noise, value_ancestors
from modelcheck.model.graph.prior import Prior
from modelcheck.model.internals import is_a
from modelcheck.model.likelihood import Likelihood
from modelcheck.runtime.arguments import Array, Params
from modelcheck.runtime.blocks import block_sizes
from modelcheck.stats.prior_width import Implied

# NumPy's samplers of counts give up near 1e19, or sooner if overdispersed. A draw that fails with
# no number this large behind it had invalid parameters instead.
_HUGE = 1e12
_BLOCK_CELLS = 2**18


def needed_nodes(likelihood: Likelihood) -> list[Node]:
    """List the variables behind the likelihood, and all that a constraint could tie to them."""
    graph = likelihood.graph
    constrained = graph.potentials or any(n.bijection and graph.parents(n.dist) for n in graph.free)
    return graph.free if constrained else graph.lineage(likelihood.node.dist)


def take(params: Params, rows: slice | Array) -> Params:
    """Select from a batch of parameters, none of which is shared."""
    return {name: x[rows] for name, x in params.items()}


def drawable(
    likelihood: Likelihood, params: Params, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw a data set at each of ``params`` that allows it. Return which do, and their sets."""
    try:
        return np.ones(size, bool), likelihood.sample(params, size, rng)
    except ValueError as error:
        # Only a failure that depends on the parameters is the prior's doing.
        if not params or not (error.__cause__ or "NaN" in str(error)):
            raise
    drawn, sets = np.zeros(size, bool), [np.empty((0, *likelihood.template.shape), np.int8)]
    for i in range(size):
        try:
            sets.append(likelihood.sample(take(params, slice(i, i + 1)), 1, rng))
        except ValueError:
            continue
        drawn[i] = True
    return drawn, np.concatenate(sets)


@dataclass(frozen=True)
class PriorPredictive:
    """The prior of one likelihood, seen in the scored observations ``rows``."""

    likelihood: Likelihood
    rows: Array

    @cached_property
    def prior(self) -> Prior:
        return Prior(self.likelihood.graph, needed_nodes(self.likelihood), self.likelihood.data)

    def implied(self, params: Params, size: int, rng: np.random.Generator) -> tuple[Implied, Array]:
        """Return what a batch of parameters implies, and which of its sets are impossible."""
        ends = np.cumsum(block_sizes(size, _BLOCK_CELLS // self.likelihood.template.size)).tolist()
        starts = [0, *ends[:-1]]
        blocks = [(take(params, slice(a, b)), b - a) for a, b in zip(starts, ends, strict=True)]
        values, impossible = zip(*(self._sets(*block, rng) for block in blocks), strict=True)
        chances = None
        if self._chances is not None:
            chances = np.concatenate([self._chances_at(*block, self._chances) for block in blocks])
        return Implied(np.concatenate(values), chances), np.concatenate(impossible)

    def _sets(self, params: Params, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        likelihood = self.likelihood
        drawn, sets = drawable(likelihood, params, size, rng)
        values, impossible = np.full((size, len(self.rows)), np.nan), ~drawn
        if drawn.any():
            picked = likelihood.outcome.pick(sets)
            values[drawn] = picked[:, self.rows]
            impossible[drawn] = ~np.isfinite(picked).all(axis=1)
            if likelihood.logp_graph is not None:
                # Some samplers take a negative scale or a chance above one without complaint.
                logp = likelihood.logp(take(params, drawn), sets)
                impossible[drawn] |= ~np.isfinite(logp.reshape(len(logp), -1)).all(axis=1)
        if not drawn.all():
            failed, huge = take(params, ~drawn), np.zeros((~drawn).sum(), bool)
            for step in self._steps(failed, likelihood.observed(failed)):
                huge |= (np.abs(step) > _HUGE).reshape(len(step), -1).any(axis=1)
            values[np.flatnonzero(~drawn)[huge]] = np.inf
        return values, impossible

    def _chances_at(self, params: Params, size: int, function: Function) -> Array:
        likelihood = self.likelihood
        [p] = function(params, likelihood.observed(params))
        shape = likelihood.template.shape
        p = p.reshape(len(p), *[1] * (len(shape) + 2 - p.ndim), *p.shape[1:])
        p = np.broadcast_to(p, (size, *shape, p.shape[-1])).reshape(size, -1, p.shape[-1])
        scored = likelihood.outcome.scored
        return p[:, self.rows if scored is None else scored[self.rows]]

    @cached_property
    def _chances(self) -> Function | None:
        """Each category's chance along a last axis, if the likelihood has categories."""
        dist = self.likelihood.node.dist
        if not is_a(
            dist, pm.Bernoulli, pm.Binomial, pm.BetaBinomial, pm.Categorical, pm.Multinomial
        ):
            return None
        *rest, p = dist.owner.op.dist_params(dist.owner)
        if is_a(dist, pm.BetaBinomial):
            p = rest[-1] / (rest[-1] + p)
        if is_a(dist, pm.Multinomial):
            p = p[..., None, :]
        elif not is_a(dist, pm.Categorical):
            p = pt.stack([1 - p, p], axis=-1)
        return self.likelihood.function([p])

    @cached_property
    def _steps(self) -> Function:
        """Every number on the way from the parameters to the distribution."""
        likelihood = self.likelihood
        return likelihood.function(
            [
                step
                for step in value_ancestors([likelihood.node.dist])
                if getattr(step.type, "dtype", "").startswith("float")
                and likelihood.graph.parents(step)
                and not reads_noise(step)
            ]
        )
