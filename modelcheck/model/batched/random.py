"""Batched draws. Every row gets its own noise, whatever its parameters share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pytensor.graph import Apply
from pytensor.tensor.random.op import RandomVariable

from modelcheck.model.batched.program import Batch, Program, Step, row_by_row, rule, shared
from modelcheck.model.batched.shapes import with_ndim
from modelcheck.model.internals import CustomDistRV, SimulatorRV, TruncatedRV
from modelcheck.runtime.arguments import Array


def _categorical(rng: Any, p: Array, size: Any) -> Array:
    uniform, bounds = rng.random(size), np.moveaxis(p.cumsum(axis=-1), -1, 0)
    return sum((uniform >= bound for bound in bounds[:-1]), np.zeros(size, int))


def _multivariate_normal(rng: Any, mean: Array, cov: Array, size: Any) -> Array:
    noise = rng.standard_normal((*size, mean.shape[-1]))
    return mean + np.einsum("...ij,...j->...i", np.linalg.cholesky(cov), noise, optimize=True)


# Where the operation's own sampler loops in Python or goes through scipy.stats.
_SAMPLERS: dict[str, Callable[..., Array]] = {
    "NormalRV": lambda rng, mu, sigma, size: rng.standard_normal(size) * sigma + mu,
    "StudentTRV": lambda rng, nu, mu, sigma, size: rng.standard_t(nu, size) * sigma + mu,
    "GammaRV": lambda rng, shape, scale, size: rng.standard_gamma(shape, size) * scale,
    "BernoulliRV": lambda rng, p, size: rng.random(size) < p,
    "NegBinomialRV": lambda rng, n, p, size: rng.negative_binomial(n, p, size),
    "MultinomialRV": lambda rng, n, p, size: rng.multinomial(n, p, size),
    "CategoricalRV": _categorical,
    "MvNormalRV": _multivariate_normal,
}


def _sampler(op: Any) -> Callable[..., Array] | None:
    """Return a sampler that honours ``size``, which one that a user wrote may not."""
    ours = type(op).__module__.startswith(("pymc.", "pytensor."))
    if not ours or not isinstance(op, RandomVariable) or isinstance(op, CustomDistRV | SimulatorRV):
        return None
    name = type(op).__name__
    if name in _SAMPLERS and getattr(op, "method", "cholesky") == "cholesky":
        return _SAMPLERS[name]
    return op.rng_fn if op.ndim_supp == 0 or name == "DirichletRV" else None


@rule.register
def _random_variable(op: RandomVariable, node: Apply) -> Step:
    sample = _sampler(op)
    if sample is None:
        return row_by_row(op, node)

    def step(batch: Batch, _: Any, size: Any, *params: Array) -> list[Any]:
        if size[0] is None:
            own = zip(params, op.ndims_params, strict=True)
            shape = np.broadcast_shapes(*(x.shape[1 : x.ndim - core] for x, core in own))
        else:
            shape = tuple(shared(size))
        params = tuple(
            with_ndim(x, 1 + len(shape) + core)
            for x, core in zip(params, op.ndims_params, strict=True)
        )
        return [[None], np.asarray(sample(batch.rng, *params, (batch.size, *shape)), op.dtype)]

    return step


@rule.register
def _truncated(op: TruncatedRV, node: Apply) -> Step:
    """Redraw only the values that fall outside, where PyMC's loop would redraw them all."""
    sample = _sampler(op.base_rv_op)
    if sample is None or not any(type(n.op).__name__ == "Scan" for n in op.fgraph.apply_nodes):
        return Program(op.inner_inputs, op.inner_outputs).run

    def step(batch: Batch, _: Any, size: Any, *inputs: Array) -> list[Any]:
        shapes = [x.shape[1:] for x in inputs] if size[0] is None else [tuple(shared(size))]
        shape = (batch.size, *np.broadcast_shapes(*shapes))
        *params, lower, upper = (
            np.broadcast_to(with_ndim(x, len(shape)), shape).ravel() for x in inputs
        )
        out, waiting = np.empty(len(lower), node.outputs[0].dtype), np.arange(len(lower))
        for _ in range(100 * op.max_n_steps):
            out[waiting] = drawn = sample(batch.rng, *(x[waiting] for x in params), waiting.shape)
            waiting = waiting[(drawn < lower[waiting]) | (drawn > upper[waiting])]
            if not waiting.size:
                return [out.reshape(shape), [None]]
        raise ValueError("A truncated distribution has almost no mass between its bounds.")

    return step
