"""Find the priors that keep the likelihood from the data.

Each top-level prior is replaced by its central range, and the model is fitted within those. A prior
is too narrow if lifting its limits gains more log-likelihood than chance would. The best is lifted
first, since a noise scale can always grow to cover for a misplaced mean, but gains less by it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from modelcheck.model.graph.densities import logp_graph
from modelcheck.model.graph.nodes import Node
from modelcheck.model.graph.objective import Objective
from modelcheck.model.likelihood import Likelihood
from modelcheck.results.prior_summary import OUTSIDE, Shortfall
from modelcheck.runtime.arguments import Array, Params
from modelcheck.stats.bounded_fit import maximise, natural_steps
from modelcheck.stats.prior_width import quantiles

# A short vector holds coefficients, each in its own units. A long one holds effects, which share.
_MOST_OWN_STEPS = 30
# So many prior draws are tried as a start.
_STARTS = 200
# Centred effects that have collapsed hold their scale down, so it is also forced up by these logs.
_RISES = (0.0, 2.0, 5.0)
# On a log or logit scale: the longest step, the farthest start, and where floats end.
_LONGEST_STEP, _FARTHEST_START, _FARTHEST = 2.0, 30.0, 300.0


@dataclass(frozen=True)
class Roles:
    """The free variables behind a likelihood.

    ``own`` have priors of their own, and ``scales`` are those of them that set the spread of
    ``effects``, which are all the rest.
    """

    own: list[Node]
    scales: list[Node]
    effects: list[Node]


class Limited(NamedTuple):
    """Parameters that suit the data, and the priors whose limits had to be lifted for that."""

    params: Params
    shortfalls: list[Shortfall]


def roles_of(likelihood: Likelihood, draws: Params) -> Roles:
    """Sort the variables, given draws from their prior."""
    graph, dist = likelihood.graph, likelihood.node.dist
    found = likelihood.hierarchy(likelihood.example)
    lineage = graph.lineage(dist)
    effects = [node for node in lineage if graph.lineage(node.dist)]
    if found.hyper:
        effects += [n for n in found.latent if n not in effects and _is_standard(draws[n.name])]
    own = [node for node in lineage if node not in effects]
    return Roles(own, [node for node in own if node in found.hyper and node.bijection], effects)


def _is_standard(draws: Array) -> bool:
    """Tell the offsets of non-centred effects from effects with a fixed prior."""
    low, high = np.quantile(draws, [0.16, 0.84])
    return bool(-2 < low < -0.5 and 0.5 < high < 2)


def fit_within_limits(likelihood: Likelihood, roles: Roles, draws: Params) -> Limited | None:
    """Fit the data, or return None if the model has no smooth density to climb."""
    graph, nodes = likelihood.graph, [*roles.own, *roles.effects]
    terms = [likelihood.node, *roles.effects]
    if any(n.discrete for n in nodes) or any(logp_graph(graph, n) is None for n in terms):
        return None
    objective = Objective(
        graph,
        likelihood.data,
        nodes,
        terms,
        likelihood.example | draws,
        response=likelihood.node,
        jacobian=roles.effects,
        costly=likelihood.hierarchy(likelihood.example).costly,
        weights=likelihood.weights,
    )
    if not objective.has_gradient:
        return None
    search = _Search(objective, likelihood, roles, draws)
    point, value = search.fit([], search.start)
    if not np.isfinite(value):
        return None
    lifted: list[Node] = []
    while pressed := [n for n in roles.own if n not in lifted and search.presses(n, point)]:
        fits = {node: search.lift(node, lifted, point) for node in pressed}
        gains = {node: fits[node][1] - value - search.by_chance(node) for node in pressed}
        best = max(pressed, key=gains.__getitem__)
        if gains[best] <= 0:
            break
        lifted.append(best)
        point, value = fits[best]
    # One that only stood in for those lifted later is needed no more.
    for node in lifted[:-1]:
        rest = [other for other in lifted if other is not node]
        without = search.fit(rest, point)
        if value - without[1] <= search.by_chance(node):
            lifted, (point, value) = rest, without
    params = objective.unpack(point[None], likelihood.example, search.y)
    return Limited(params, [_shortfall(n, draws, params, n in roles.scales) for n in lifted])


def _central(draws: Array) -> Array:
    """Return the lower limits, medians and upper limits of a variable's elements."""
    flat = draws.reshape(len(draws), -1)
    tail = OUTSIDE / 2 / flat.shape[1]
    return quantiles(flat, [tail, 0.5, 1 - tail])


def _shortfall(node: Node, draws: Params, params: Params, is_scale: bool) -> Shortfall:
    (low, _, high), needed = _central(draws[node.name]), params[node.name][0]
    with np.errstate(all="ignore"):
        beyond = np.maximum(low - needed.ravel(), needed.ravel() - high) / (high - low)
    i = int(np.nan_to_num(beyond, nan=-np.inf).argmax())
    index = ", ".join(map(str, np.unravel_index(i, needed.shape))) if needed.size > 1 else ""
    # The joint mode of a scale and its effects is no estimate of the scale.
    estimate = None if is_scale else float(needed.flat[i])
    return Shortfall(node.name, index, float(low[i]), float(high[i]), estimate)


class _Search:
    """Fits on the unconstrained scale, with some limits lifted."""

    def __init__(
        self, objective: Objective, likelihood: Likelihood, roles: Roles, draws: Params
    ) -> None:
        self.objective, self.roles, self.example = objective, roles, likelihood.example
        self.y = likelihood.observed({})
        self.offsets = [n for n in roles.effects if not likelihood.graph.lineage(n.dist)]
        with np.errstate(all="ignore"):
            points = objective.pack(self.example | draws)
        self.lower, self.start, self.upper = np.hstack(
            [_central(points[:, span]) for span in objective.slices.values()]
        )
        mapped = objective.indices([node for node in objective.free if node.bijection])
        for x, most in (
            (self.lower, _FARTHEST),
            (self.start, _FARTHEST_START),
            (self.upper, _FARTHEST),
        ):
            x[mapped] = np.clip(x[mapped], -most, most)
        self.longest = np.full(objective.size, np.inf)
        self.longest[mapped] = _LONGEST_STEP
        widths = np.nan_to_num(self.upper - self.lower, nan=1, posinf=1)
        objective.scale = np.minimum(np.where(widths > 0, widths / 100, 1), self.longest)
        # A scale is held at its upper limit, or above it: a joint mode would shrink it to nothing.
        held = objective.indices(roles.scales)
        self.lower[held] = self.upper[held]
        effects = objective.indices(roles.effects)
        self.lower[effects], self.upper[effects] = -np.inf, np.inf
        blocks = np.arange(objective.size)
        for span in objective.slices.values():
            if span.stop - span.start > _MOST_OWN_STEPS:
                blocks[span] = span.start
        self.blocks = np.unique(blocks, return_inverse=True)[1]
        # The medians may be impossible, as under an inverse link, where some draws are not.
        starts = np.clip(np.vstack([self.start, points[:_STARTS]]), self.lower, self.upper)
        self.start = next(
            (x for x in starts if np.isfinite(self._evaluated(objective.value, x[None])[0])),
            self.start,
        )

    def presses(self, node: Node, point: Array) -> bool:
        """Say whether a variable is at one of its limits."""
        span = self.objective.slices[node]
        room = np.minimum(point - self.lower, self.upper - point)[span]
        return bool((room <= 0.01 * (self.upper - self.lower)[span]).any())

    def by_chance(self, node: Node) -> float:
        """Return the gain that lifting a sound prior's limits seldom exceeds."""
        # A scale that grows frees the offsets of non-centred effects from their prior at no cost.
        freed = self.offsets if node in self.roles.scales else []
        return float(chdtri(len(self.objective.indices([node, *freed])), OUTSIDE)) / 2

    def lift(self, node: Node, lifted: list[Node], start: Array) -> tuple[Array, float]:
        """Fit with one more variable set free."""
        own = np.isin(np.arange(len(start)), self.objective.indices([node]))
        rises = _RISES if node in self.roles.scales else (0.0,)
        fits = [self.fit([*lifted, node], start, rise * own) for rise in rises]
        return max(fits, key=lambda fit: fit[1])

    def fit(self, lifted: list[Node], start: Array, rise: Array | int = 0) -> tuple[Array, float]:
        lower, upper = self.lower + rise, self.upper.copy()
        lower[self.objective.indices([n for n in lifted if n not in self.roles.scales])] = -np.inf
        upper[self.objective.indices(lifted)] = np.inf
        density = partial(self._evaluated, self.objective)
        return maximise(density, self._steps_at, start, lower, upper)

    def _steps_at(self, point: Array) -> Array:
        objective = self.objective
        value = partial(self._evaluated, objective.value)
        objective.scale = natural_steps(value, point, objective.scale, self.longest, self.blocks)
        return objective.scale

    def _evaluated[T](self, function: Callable[..., T], points: Array) -> T:
        return function(points, self.example, self.y)
