"""Batched operations that only rearrange values."""

from typing import Any

import numpy as np
from pytensor.compile.ops import ViewOp
from pytensor.graph import Apply, Op
from pytensor.tensor.basic import (
    Alloc,
    ExtractDiag,
    Join,
    MakeVector,
    ScalarFromTensor,
    Split,
    TensorFromScalar,
)
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from modelcheck.model.batched.program import Batch, Step, row_by_row, rule, shared
from modelcheck.runtime.arguments import Array


def with_rows(x: Array, size: int) -> Array:
    """Repeat a shared value over ``size`` rows, without copying."""
    return x if len(x) == size else np.broadcast_to(x, (size, *x.shape[1:]))


def with_ndim(x: Array, ndim: int) -> Array:
    """Pad a value's own axes on the left, as broadcasting would."""
    return x.reshape(len(x), *[1] * (ndim - x.ndim), *x.shape[1:])


@rule.register(ViewOp)
@rule.register(SpecifyShape)
@rule.register(ScalarFromTensor)
@rule.register(TensorFromScalar)
def _unchanged(op: Op, node: Apply) -> Step:
    return lambda _, x, *rest: [x]


@rule.register
def _shape(op: Shape, node: Apply) -> Step:
    return lambda _, x: [np.array([np.shape(x[0])], dtype="int64")]


@rule.register
def _length(op: Shape_i, node: Apply) -> Step:
    return lambda _, x: [np.array([np.shape(x[0])[op.i]], dtype="int64")]


@rule.register
def _dimshuffle(op: DimShuffle, node: Apply) -> Step:
    order = (0, *(1 + axis for axis in (*op.shuffle, *op.drop)))
    index: Any = (slice(None), *(None if a == "x" else slice(None) for a in op.new_order))
    index += (0,) * len(op.drop)
    return lambda _, x: [x.transpose(order)[index]]


@rule.register
def _reshape(op: Reshape, node: Apply) -> Step:
    return lambda _, x, shape: [x.reshape(len(x), *shared(shape))]


@rule.register
def _alloc(op: Alloc, node: Apply) -> Step:
    def step(_: Batch, x: Array, *shape: Array) -> list[Array]:
        return [np.broadcast_to(with_ndim(x, 1 + len(shape)), (len(x), *map(shared, shape)))]

    return step


@rule.register(Join)
@rule.register(MakeVector)
def _join(op: Op, node: Apply) -> Step:
    if not node.inputs:
        return row_by_row(op, node)
    combine, axis = (np.concatenate, 1 + op.axis) if isinstance(op, Join) else (np.stack, 1)

    def step(_: Batch, *parts: Array) -> list[Array]:
        size = max(map(len, parts))
        return [combine([with_rows(x, size) for x in parts], axis, dtype=node.outputs[0].dtype)]

    return step


@rule.register
def _split(op: Split, node: Apply) -> Step:
    return lambda _, x, sizes: np.split(x, np.cumsum(shared(sizes))[:-1], axis=1 + op.axis)


@rule.register
def _diagonal(op: ExtractDiag, node: Apply) -> Step:
    return lambda _, x: [x.diagonal(op.offset, 1 + op.axis1, 1 + op.axis2)]
