"""The posterior's draws on the unconstrained scale, and the roles of its variables."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from modelcheck.model.graph.densities import logp_graph
from modelcheck.model.graph.nodes import Node, function_of, graph_of
from modelcheck.model.graph.objective import Objective
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.inputs.observed import likelihood_of, observed_values
from modelcheck.runtime.arguments import Array, Params

# The most central eighth of the draws still differ in every effect.
_CENTRAL = 8


class UnavailableError(ValueError):
    """The model allows no answer. The message is the reason, as a clause."""


class Neighbourhood:
    """The model as it was fitted, whatever a check has rewritten for its replicates."""

    def __init__(self, subject: ModelledSubject) -> None:
        self.model, self.posterior = subject.source.model, subject.fit
        self.graph = graph = graph_of(self.model)
        self.data, example = observed_values(graph), self.posterior.take(slice(1))
        self.smooth = [node for node in graph.free if not node.discrete]
        if any(node.is_trees for node in graph.free):
            raise UnavailableError("a sum of trees has no prior density")
        if not self.smooth:
            raise UnavailableError("the model has no continuous parameter")
        self.likelihoods = [
            likelihood_of(self.model, graph, node, self.data, example) for node in graph.observed
        ]
        for likelihood in self.likelihoods:
            if likelihood.logp_graph is None:
                raise UnavailableError(f"{likelihood.outcome.name} has no log-density")
        hierarchies = [likelihood.hierarchy(example) for likelihood in self.likelihoods]
        self.latent = {node for found in hierarchies for node in found.latent}
        self.latent |= {node for node in graph.free if node.name.endswith("_unobserved")}
        governing = {node for found in hierarchies for node in found.hyper} - self.latent
        # The scales of effects, as opposed to their means.
        self.scales = [node for node in self.smooth if node in governing and node.bijection]
        # A factorisation costs about as much as a pass over this many rows.
        self.matrix_cost = sum(found.matrix_cells for found in hierarchies) // 4
        self.space = self.prior_without(())
        self.points = np.nan_to_num(self.space.pack(self.posterior.draws), posinf=0, neginf=0)

    def prior_without(self, nodes: Sequence[Node], *, gradient: bool = False) -> Objective:
        """Return the log prior on the unconstrained scale, less the densities of ``nodes``."""
        graph = self.graph
        return Objective(
            graph,
            self.data,
            self.smooth,
            [n for n in graph.free if n not in nodes and logp_graph(graph, n) is not None],
            self.posterior.take(slice(1)),
            jacobian=self.smooth,
            potentials=True,
            costly=() if gradient else self.smooth,
        )

    def central(self, count: int) -> Array:
        """Pick up to ``count`` draws, from those whose effects have a typical scale.

        Effects that are not centred lie along a curve, which a straight direction follows only
        there.
        """
        chosen = np.arange(len(self.points))
        if self.scales:
            x = self.points[:, self.space.indices(self.scales)]
            far = np.square((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-300)).sum(axis=1)
            chosen = np.sort(np.argsort(far)[: max(min(count, 16), len(far) // _CENTRAL)])
        return chosen[np.linspace(0, len(chosen) - 1, min(count, len(chosen))).astype(int)]

    @cached_property
    def centre(self) -> Array:
        return self.points.mean(axis=0, keepdims=True)

    def at(self, points: Array) -> Params:
        """Return the variables at ``points``, with any discrete ones at their first draw."""
        return self.space.unpack(points, self.posterior.take(slice(1)))

    def top_level_log_prior(self) -> Array:
        """Return for each draw the log-density of the priors that have no free parent."""
        graph, total = self.graph, np.zeros(len(self.points))
        tops = [n for n in graph.free if n not in self.latent and not graph.parents(n.dist)]
        sums = [logp.sum() for node in tops if (logp := logp_graph(graph, node)) is not None]
        return sum(function_of(graph, sums, self.data)(self.posterior.draws), total)

    def log_likelihood(self) -> Array:
        """Return the log-likelihood of all the data for each draw."""
        total = np.zeros(len(self.points))
        for likelihood in self.likelihoods:
            step = max(1, 2**20 // likelihood.template.size)
            for start in range(0, len(total), step):
                params = self.posterior.take(slice(start, start + step))
                terms = likelihood.logp(params, likelihood.observed(params))
                total[start : start + step] += terms.reshape(len(terms), -1).sum(axis=1)
        return total
