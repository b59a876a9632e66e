"""Reduce a joint likelihood to values that each have a univariate distribution.

A univariate distribution needs nothing here. A family that is absent is scored by its ranks among
replicates, which is valid too.
"""

from functools import singledispatch
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.multivariate import MvStudentTRV
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.timeseries import (
    GARCH11RV,
    AutoRegressiveRV,
    EulerMaruyamaRV,
    RandomWalkRV,
)
from pytensor import scan
from pytensor.graph import Variable, rewrite_graph
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.tensor.random.basic import DirichletRV, MultinomialRV, MvNormalRV
from pytensor.tensor.rewriting.subtensor_lift import local_subtensor_make_vector

from modelcheck.model.graph.nodes import copied

# The position of the initial values among each time series' inputs.
_START = {AutoRegressiveRV: 2, RandomWalkRV: 0, GARCH11RV: 4, EulerMaruyamaRV: 0}


def univariate(dist: Variable, value: Variable) -> tuple[Variable, Variable]:
    """Return a univariate distribution, and a function of ``value`` that follows it."""
    return _univariate(dist.owner.op, dist, value)


def time_axis(dist: Variable) -> int | None:
    """Return the axis along which a time-series likelihood runs."""
    op = dist.owner.op
    return dist.ndim - op.ndim_supp if type(op) in _START else None


def n_initial(dist: Variable) -> int:
    """Count the leading values of a time series that are conditioned on rather than checked."""
    return getattr(dist.owner.op, "ar_order", 1) if type(dist.owner.op) in _START else 0


def starting_from(dist: Variable, value: Variable) -> Variable:
    """Make a time series start where ``value`` does, in place of its vague initial distribution."""
    axis, op = time_axis(dist), dist.owner.op
    if axis is None:
        return dist
    inputs, at = list(dist.owner.inputs), _START[type(op)]
    first = value[(slice(None),) * axis + (slice(n_initial(dist)),)]
    if isinstance(op, RandomWalkRV):
        first = pt.moveaxis(first, axis, 0)
    elif not isinstance(op, AutoRegressiveRV):
        first = first[..., 0]
    inputs[at] = inputs[at].type.filter_variable(first)
    started = copied([dist.owner.clone_with_new_inputs(inputs).outputs[dist.index]])[0]
    # A multivariate walk carries a false assertion on an unused length, which compiling removes.
    return rewrite_graph(
        started, include=(), custom_rewrite=dfs_rewriter(local_subtensor_make_vector)
    )


def in_value_order(dist: Variable, scores: Variable) -> Variable:
    """Return values from `univariate` to the axis order of the variable itself."""
    walk = isinstance(dist.owner.op, RandomWalkRV)
    return pt.moveaxis(pt.atleast_Nd(scores, n=dist.ndim), 0, time_axis(dist)) if walk else scores


@singledispatch
def _univariate(op: Any, dist: Variable, value: Variable) -> tuple[Variable, Variable]:
    return dist, value


def _whitened(mean: Variable, cov: Variable, value: Variable) -> Variable:
    return pt.linalg.solve_triangular(pt.linalg.cholesky(cov), value - mean, lower=True, b_ndim=1)


def _after_start(innovations: Variable, value: Variable, start: int) -> Variable:
    return pt.concatenate([pt.zeros_like(value[..., :start]), innovations], axis=-1)


@_univariate.register
def _normal_rows(op: MvNormalRV, dist: Variable, value: Variable) -> tuple[Variable, Variable]:
    mean, cov = op.dist_params(dist.owner)
    return pm.Normal.dist(), _whitened(mean, cov, value)


@_univariate.register
def _student_rows(op: MvStudentTRV, dist: Variable, value: Variable) -> tuple[Variable, Variable]:
    nu, mean, scale = op.dist_params(dist.owner)
    return pm.StudentT.dist(nu[..., None]), _whitened(mean, scale, value)


@_univariate.register
def _counts(op: MultinomialRV, dist: Variable, value: Variable) -> tuple[Variable, Variable]:
    n, p = op.dist_params(dist.owner)
    return pm.Binomial.dist(n[..., None], p), value


@_univariate.register
def _shares(op: DirichletRV, dist: Variable, value: Variable) -> tuple[Variable, Variable]:
    [a] = op.dist_params(dist.owner)
    return pm.Beta.dist(a, a.sum(axis=-1, keepdims=True) - a), value


@_univariate.register
def _ar(op: AutoRegressiveRV, dist: Variable, value: Variable) -> tuple[Variable, Variable]:
    rho, sigma = dist.owner.inputs[:2]
    order, skip = op.ar_order, int(op.constant_term)
    expected = rho[..., :1] if skip else 0
    for lag in range(1, order + 1):
        expected += rho[..., skip + lag - 1, None] * value[..., order - lag : -lag]
    innovations = (value[..., order:] - expected) / sigma[..., None]
    return pm.Normal.dist(), _after_start(innovations, value, order)


@_univariate.register
def _sde(op: EulerMaruyamaRV, dist: Variable, value: Variable) -> tuple[Variable, Variable]:
    drift, noise = op.sde_fn(value[..., :-1], *(x[..., None] for x in dist.owner.inputs[2:-1]))
    innovations = (pt.diff(value) - op.dt * drift) / (pt.sqrt(op.dt) * noise)
    return pm.Normal.dist(), _after_start(innovations, value, 1)


@_univariate.register
def _garch(op: GARCH11RV, dist: Variable, value: Variable) -> tuple[Variable, Variable]:
    omega, alpha, beta, initial = dist.owner.inputs[:4]
    series = pt.moveaxis(value, -1, 0)
    first = initial**2 * pt.ones_like(series[0])
    variance = scan(
        lambda y, last, w, a, b: w + a * y**2 + b * last,
        sequences=[series[:-1]],
        outputs_info=[first],
        non_sequences=[omega, alpha, beta],
        return_updates=False,
    )
    return pm.Normal.dist(), _after_start(
        pt.moveaxis(series[1:] / pt.sqrt(variance), 0, -1), value, 1
    )


@_univariate.register
def _walk(op: RandomWalkRV, dist: Variable, value: Variable) -> tuple[Variable, Variable]:
    axis, innovation = time_axis(dist), dist.owner.inputs[1]
    # Innovations have time as their first axis, and their law is the same at every step.
    law = change_dist_size(innovation, (1, *tuple(value.shape)[:axis]))
    steps = pt.diff(pt.moveaxis(value, axis, 0), axis=0)
    return univariate(law, pt.concatenate([steps[:1], steps]))
