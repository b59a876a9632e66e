"""Variables whose hidden states ``pymc_extras.marginalize`` has summed out."""

from dataclasses import dataclass

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.op import RandomVariable

from modelcheck.model.batched import Program
from modelcheck.model.internals import Foreign, is_a, is_foreign, resolve_shapes

# Each state costs one more distribution function for every value.
_MOST_STATES = 20


@dataclass(frozen=True)
class Hidden:
    """The law of each value's hidden ``state``, and of the values at each of its ``levels``."""

    state: Variable
    levels: range
    emissions: list[Variable]


def hidden_in(dist: Variable) -> Hidden | None:
    """Take a marginalised variable apart, if each value has one of a few states to itself."""
    if not is_foreign(dist, Foreign.FINITE_MARGINAL, Foreign.CHAIN_MARGINAL):
        return None
    op = dist.owner.op
    if not dist.ndim or [*map(tuple, op.dims_connections)] != [tuple(range(dist.ndim))]:
        return None
    state, emission = op.fgraph.bind(dist.owner.inputs)[:2]
    univariate = is_a(emission, RandomVariable, pm.SymbolicRandomVariable)
    if not univariate or emission.owner.op.ndim_supp or getattr(state.owner.op, "n_lags", 1) > 1:
        return None
    if is_foreign(dist, Foreign.CHAIN_MARGINAL) and state.owner.inputs[2].owner.op.ndim_supp:
        return None
    if not 1 < len(levels := _levels(state)) <= _MOST_STATES:
        return None
    shape = resolve_shapes(tuple(state.shape))
    fixed = (pt.full(shape, level, state.dtype) for level in levels)
    fixed = (pt.specify_shape(x, state.type.shape) for x in fixed)
    return Hidden(state, levels, [graph_replace(emission, {state: x}) for x in fixed])


def as_mixture(dist: Variable, data: Variable | None) -> Variable:
    """Write independent hidden states as the mixture that they make."""
    if (hidden := hidden_in(dist)) is None:
        return dist
    return pm.Mixture.dist(chances(hidden.state, hidden.levels), hidden.emissions)


def chances(state: Variable, levels: range) -> Variable:
    """Return the chance of each level, along a last axis."""
    return pt.exp(pt.stack([pm.logp(state, level, warn_rvs=False) for level in levels], axis=-1))


def _levels(state: Variable) -> range:
    """List the values of a state. There are none if their number depends on a parameter."""
    first, *rest = state.owner.op.dist_params(state.owner)
    if is_a(state, pm.Bernoulli):
        return range(2)
    if is_a(state, pm.DiscreteUniform):
        ends = [first.min(), rest[0].max() + 1]
    else:
        ends = [pt.constant(0), *resolve_shapes([first.shape[-1]])]
    if not all(hasattr(x, "data") or hasattr(x, "get_value") for x in graph_inputs(ends)):
        return range(0)
    return range(*(int(x[0]) for x in Program([], ends)()))
