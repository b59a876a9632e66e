"""Name the priors of a model that are too wide, by letting one at a time vary."""

from collections.abc import Callable

import numpy as np

from modelcheck.model.graph.nodes import Node
from modelcheck.model.graph.prior import Prior
from modelcheck.model.likelihood import Likelihood
from modelcheck.model.priors.limits import Roles
from modelcheck.model.priors.simulation import PriorPredictive, take
from modelcheck.runtime.arguments import Params
from modelcheck.stats.prior_width import Implied, sprawls

# Widths that matter differ by factors, which this many draws tell apart.
_DRAWS = 200
# Priors share the blame down to this part of the limit, or of the widest if none reaches it alone.
_SHARE = 0.5
# A scale times this leaves its effects no spread.
_SWITCHED_OFF = 1e-12


def sprawling_priors(likelihood: Likelihood, draws: Params) -> list[str]:
    """Name the positive numbers whose own priors are too wide, whatever they do to the data."""
    graph = likelihood.graph
    own = [n for n in graph.lineage(likelihood.node.dist) if not graph.lineage(n.dist)]
    # The elements of a vector, such as the weights of a mixture, may be sparse by design.
    numbers = [n.name for n in own if n.bijection and draws[n.name][0].size == 1]
    return [name for name in numbers if sprawls(draws[name].ravel())]


def widest_priors(
    predictive: PriorPredictive,
    roles: Roles,
    draws: Params,
    fitted: Params | None,
    excess: Callable[[Implied], float],
    rng: np.random.Generator,
) -> list[str]:
    """Name those that are too wide with all others at rest, the widest first.

    The others rest at ``fitted``, since the middle of a wide prior may itself be far too large.
    """
    likelihood, draws = predictive.likelihood, take(draws, slice(_DRAWS))
    size = len(next(iter(draws.values())))
    effects = Prior(likelihood.graph, roles.effects, likelihood.data)

    def width(params: Params) -> float:
        return excess(predictive.implied(effects.draw(params, size, rng), size, rng)[0])

    def held(node: Node, at: Params) -> Params:
        return {node.name: np.repeat(at[node.name], size, axis=0)}

    middle = {name: np.quantile(x, [0.5], axis=0, method="lower") for name, x in draws.items()}
    rest = dict(draws)
    for node in roles.own:
        # Medians of the elements may break a constraint that ties them, such as a sum of one.
        tied = node.bijection and middle[node.name].size > 1
        unfitted = take(draws, slice(1)) if tied else middle
        rest |= held(node, unfitted if fitted is None or node in roles.scales else fitted)
    # Most scales widen their effects, but a precision or a concentration narrows them.
    off = {node.name: rest[node.name] * _SWITCHED_OFF for node in roles.scales}
    for name in off:
        quiet = rest | off
        off[name] = min(
            (off[name], rest[name], rest[name] / _SWITCHED_OFF),
            key=lambda x: _or_infinite(width, quiet | {name: x}),
        )
    rest |= off
    widths = {node.name: width(rest | {node.name: draws[node.name]}) for node in roles.own}
    least = max(_SHARE * min(1, max(widths.values(), default=0)), 1.5 * width(rest))
    return sorted((name for name, x in widths.items() if x > least), key=lambda n: -widths[n])


def _or_infinite(width: Callable[[Params], float], params: Params) -> float:
    """Measure a width, unless the effects have no distribution at such extreme scales."""
    try:
        return width(params)
    except ValueError:
        return np.inf
