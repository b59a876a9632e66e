"""The posterior given only the start of a series, reached from the fit without a new sampler."""

from collections.abc import Collection

import numpy as np

from modelcheck.model.graph.densities import logp_graph
from modelcheck.model.graph.nodes import Node
from modelcheck.model.graph.objective import Objective
from modelcheck.model.inputs.posterior import Posterior
from modelcheck.model.inputs.predictive.joint import Terms
from modelcheck.model.likelihood import Likelihood
from modelcheck.runtime.arguments import Array
from modelcheck.stats.importance import summed_by_fold
from modelcheck.stats.particles import carried

# The moves need many more points than the posterior has dimensions.
MOST_PARAMETERS = 50
_CELLS_AT_ONCE = 2**20


def why_not_refitted(
    likelihood: Likelihood, posterior: Posterior, integrated: Collection[Node] = ()
) -> str:
    """Say what stops a model from being refitted to its past, or return "" if nothing does."""
    free, terms = _relevant(likelihood, integrated)
    size = sum(likelihood.example[node.name].size for node in free)
    if any(node.discrete for node in free):
        return "has discrete parameters"
    if likelihood.logp_graph is None or any(logp_graph(likelihood.graph, n) is None for n in terms):
        return "has a variable with no log-density"
    if size > MOST_PARAMETERS:
        return f"has more than {MOST_PARAMETERS} parameters"
    return "has too few draws" if len(posterior) < 4 * size else ""


class Past:
    """Points that follow the posterior given the steps before a cutoff.

    ``times`` holds the step of each of the ``terms``, with -1 for those that always count.
    The terms have already summed over any ``integrated`` variables, which are then no parameters.
    ``mixed`` says whether every move so far has left the points well mixed.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        terms: Terms,
        times: Array,
        posterior: Posterior,
        size: int,
        integrated: Collection[Node] = (),
    ) -> None:
        free, others = _relevant(likelihood, integrated)
        draws = np.arange(size) * len(posterior) // size
        self._terms, self._times, self._held = terms, times, posterior.take(slice(1))
        self._rest = Objective(
            likelihood.graph,
            {**likelihood.data, likelihood.node.value: likelihood.template},
            free,
            others,
            self._held,
            jacobian=free,
            potentials=True,
            costly=free,
        )
        self._points = self._rest.pack(posterior.take(draws)) if free else np.empty((len(draws), 0))
        self._cutoff, self.mixed = times.max() + 1, True

    def move_to(self, cutoff: int, rng: np.random.Generator) -> float:
        """Condition on the steps before ``cutoff`` alone, and return the gain in log evidence."""

        def ends(points: Array) -> Array:
            terms, rest = self._evaluated(points), self._rest.value(points, self._held)
            with np.errstate(all="ignore"):
                sums = [terms[:, self._times < at].sum(axis=1) for at in (self._cutoff, cutoff)]
                return rest + np.array(sums)

        if self._rest.size:
            self._points, gain, mixed = carried(self._points, ends, rng)
        else:
            gain, mixed = np.diff(ends(self._points[:1])[:, 0]).item(), True
        self._cutoff, self.mixed = cutoff, self.mixed and mixed
        return gain

    def steps(self) -> Array:
        """Return the log-likelihood of every step at each point, (points, steps)."""
        return summed_by_fold(self._evaluated(self._points), self._times, self._times.max() + 1)

    def _evaluated(self, points: Array) -> Array:
        blocks = np.array_split(points, -(-len(points) * len(self._times) // _CELLS_AT_ONCE))
        found = ((self._terms(self._rest.unpack(x, self._held)), len(x)) for x in blocks)
        return np.concatenate([np.broadcast_to(x, (n, x.shape[1])) for x, n in found])


def _relevant(
    likelihood: Likelihood, integrated: Collection[Node]
) -> tuple[list[Node], list[Node]]:
    """List the free variables that any data bear on, and the densities besides the likelihood."""
    graph = likelihood.graph
    observed = [node for node in graph.observed if node.name != likelihood.node.name]
    readers = [likelihood.node.dist, *(n.dist for n in observed), *graph.potentials.values()]
    read = {up for reader in readers for up in graph.lineage(reader)}
    # Missing values that stand among the observed ones have their density in the likelihood.
    filled = [node for node in graph.free if likelihood.fill and node.name == likelihood.fill[0]]
    priors = [node for node in graph.free if node in read.difference(filled, integrated)]
    return priors + filled, priors + observed
