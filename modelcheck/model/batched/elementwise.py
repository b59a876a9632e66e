"""Batched arithmetic, reductions and checks."""

from collections.abc import Callable
from functools import reduce
from importlib import import_module
from typing import Any

import numpy as np
from pytensor.graph import Apply
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.extra_ops import CumOp
from scipy.special import gammaln, psi

from modelcheck.model.batched.program import Batch, Step, rule, shared
from modelcheck.model.internals import SUPPORT_SHAPE_ASSERTION, CheckParameterValue, IfElse
from modelcheck.runtime.arguments import Array


def _switch(condition: Array, yes: Array, no: Array) -> Array:
    # Most switches in a log-density guard a case that never arises.
    taken = np.count_nonzero(condition)
    if 0 < taken < condition.size:
        return np.where(condition, yes, no)
    return _like(yes if taken else no, condition, yes, no)


def _like(value: Array, *others: Array) -> Array:
    """Broadcast to the others' shape, but for the batch axis."""
    shape = np.broadcast(value, *others).shape[1:]
    return value if value.shape[1:] == shape else np.broadcast_to(value, (len(value), *shape))


def _power(base: Array, exponent: Array) -> Array:
    # Only a scalar exponent takes NumPy's short cuts for squares, roots and reciprocals.
    return base ** exponent.item() if exponent.size == 1 else np.power(base, exponent)


_LOG_GAMMAS = gammaln(np.arange(4096))
_WORTH_A_TABLE, _ROUNDING = 64, 1e-12


def _log_gamma_of_counts(x: Array) -> Array:
    listed = x.size and x.min() >= 0 and x.max() < len(_LOG_GAMMAS)
    return _LOG_GAMMAS.take(x) if listed else gammaln(x.astype(float))


def _by_table(function: np.ufunc) -> Callable[[Array], Array]:
    """Look a slow function up, where its argument is a count plus one number for each set."""

    def tabulated(x: Array) -> Array:
        rows = x.reshape(len(x), -1)
        if rows.shape[1] < _WORTH_A_TABLE or _fraction(rows[0, :8] - rows[0, 0]) > _ROUNDING:
            return function(x)
        least = rows.min(axis=1, keepdims=True)
        steps = rows - least
        if not (steps.max() < rows.shape[1] / 2 and _fraction(steps) <= _ROUNDING):
            return function(x)
        table = function(least + np.arange(round(steps.max()) + 1, dtype=x.dtype))
        starts = table.shape[1] * np.arange(len(x))[:, None]
        return table.take((steps + (starts + 0.5)).astype(np.intp)).reshape(x.shape)

    return tabulated


def _fraction(x: Array) -> float:
    return np.abs(x - np.rint(x)).max()


def _chain(ufunc: np.ufunc) -> Callable[..., Array]:
    return lambda *terms: reduce(ufunc, sorted(terms, key=np.size))


# Where PyTensor has no NumPy form, or a slow one.
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "Add": _chain(np.add),
    "Mul": _chain(np.multiply),
    "Cast": lambda x: x,
    "Identity": lambda x: x,
    "Second": lambda shape_of, x: _like(x, shape_of),
    "GammaLn": _by_table(gammaln),
    "Psi": _by_table(psi),
    "Switch": _switch,
    "Pow": _power,
    # Not np.clip: PyMC passes x itself for a missing bound, so the lower bound must win.
    "Clip": lambda x, low, high: np.where(x < low, low, np.minimum(x, high)),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "Log1mexp": lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}


@rule.register
def _elemwise(op: Elemwise, node: Apply) -> Step:
    dtypes = [np.dtype(output.dtype) for output in node.outputs]
    if len(dtypes) > 1:
        several = np.vectorize(lambda *x: tuple(op.scalar_op.impl(*x)), otypes=dtypes)
        return lambda _, *inputs: several(*inputs)
    name, dtype = type(op.scalar_op).__name__, dtypes[0]
    if name == "GammaLn" and node.inputs[0].dtype.startswith("int"):
        return lambda _, x: [_log_gamma_of_counts(x).astype(dtype, copy=False)]
    function = _FUNCTIONS.get(name) or _numpy_form(op, dtype)
    # NumPy would take the logarithm of a small integer type in half precision.
    widen = name not in ("Switch", "Second") and dtype.kind != "b"
    # One operand of the result's type widens the other, unless it is an exponent made a scalar.
    operands = node.inputs[:1] if name == "Pow" else node.inputs
    widen = widen and (len(operands) > 2 or all(v.dtype != dtype for v in operands))

    def step(_: Batch, *inputs: Array) -> list[Array]:
        if widen:
            inputs = tuple(x.astype(dtype, copy=False) for x in inputs)
        return [function(*inputs).astype(dtype, copy=False)]

    return step


def _numpy_form(op: Elemwise, dtype: Any) -> Callable[..., Array]:
    spec = getattr(op.scalar_op, "nfunc_spec", None)
    if spec is None:
        return np.vectorize(op.scalar_op.impl, otypes=[dtype])
    module, _, name = spec[0].rpartition(".")
    return getattr(import_module(module or "numpy"), name)


@rule.register
def _reduction(op: CAReduce, node: Apply) -> Step:
    axes = tuple(1 + axis for axis in (range(node.inputs[0].ndim) if op.axis is None else op.axis))
    ufunc, dtype = op.ufunc, node.outputs[0].dtype

    def step(_: Batch, x: Array) -> list[Array]:
        # NumPy is slow over a short last axis, as a mixture's components are.
        if axes == (x.ndim - 1,) and 1 < x.shape[-1] < 8 < x.size and x.dtype == dtype:
            return [reduce(ufunc, np.moveaxis(x, -1, 0))]
        return [ufunc.reduce(x, axis=axes, dtype=dtype)]

    return step


@rule.register
def _cumulative(op: CumOp, node: Apply) -> Step:
    function = np.cumsum if op.mode == "add" else np.cumprod
    return lambda _, x: [function(x, axis=1 + op.axis, dtype=node.outputs[0].dtype)]


@rule.register(IfElse)
def _branches(op: Any, node: Apply) -> Step:
    def choose(condition: Array, yes: Array, no: Array) -> Array:
        if yes.shape[1:] != no.shape[1:]:
            return yes if shared(condition) else no
        return _switch(condition.reshape(-1, *[1] * (yes.ndim - 1)), yes, no)

    def step(_: Batch, condition: Array, *values: Array) -> list[Array]:
        pairs = zip(values[: op.n_outs], values[op.n_outs :], strict=True)
        return [choose(condition != 0, yes, no) for yes, no in pairs]

    return step


@rule.register
def _assertion(op: CheckAndRaise, node: Apply) -> Step:
    if op.msg == SUPPORT_SHAPE_ASSERTION:
        return lambda _, x, *conditions: [x]

    def step(_: Batch, x: Array, *conditions: Array) -> list[Array]:
        if all(condition.all() for condition in conditions):
            return [x]
        if not isinstance(op, CheckParameterValue) or x.dtype.kind != "f":
            raise op.exc_type(op.msg)
        holds = reduce(np.logical_and, conditions)
        return [np.where(holds.reshape(-1, *[1] * (x.ndim - 1)), x, -np.inf)]

    return step
