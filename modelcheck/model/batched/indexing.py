"""Batched indexing, and its gradient."""

from typing import Any

import numpy as np
from pytensor.graph import Apply, Op
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    IncSubtensor,
    Subtensor,
    unflatten_index_variables,
)

from modelcheck.model.batched.program import Batch, Step, row_by_row, rule
from modelcheck.model.batched.shapes import with_ndim, with_rows
from modelcheck.runtime.arguments import Array


def _gather(op: Op, x: Array, indices: tuple[Array, ...]) -> Array | None:
    """Index each row of ``x``, or return None where NumPy would move the batch axis."""
    arrays = [i for i, entry in enumerate(op.idx_list) if not isinstance(entry, slice)]
    if all(len(index) == 1 for index in indices):
        key: Any = unflatten_index_variables([index[0] for index in indices], op.idx_list)
        plain = all(entry == slice(None) for entry in op.idx_list if isinstance(entry, slice))
        if plain and len(arrays) == 1 and indices[0].dtype != bool:
            return np.take(x, indices[0][0], axis=1 + arrays[0])
        if isinstance(op, Subtensor | IncSubtensor) or arrays[-1] - arrays[0] < len(arrays):
            return x[:, *key]
    elif arrays == list(range(len(indices))) and all(index.dtype != bool for index in indices):
        ndim = max(index.ndim for index in indices)
        rows = with_ndim(np.arange(len(x)), ndim)
        return x[rows, *(with_ndim(index, ndim) for index in indices)]
    return None


@rule.register(Subtensor)
@rule.register(AdvancedSubtensor)
def _read(op: Op, node: Apply) -> Step:
    slowly = row_by_row(op, node)

    def step(batch: Batch, x: Array, *indices: Array) -> Any:
        found = _gather(op, x, indices)
        return slowly(batch, x, *indices) if found is None else [found]

    return step


@rule.register(IncSubtensor)
@rule.register(AdvancedIncSubtensor)
def _write(op: Op, node: Apply) -> Step:
    slowly = row_by_row(op, node)

    def step(batch: Batch, x: Array, y: Array, *indices: Array) -> Any:
        size, width = max(map(len, (x, y, *indices))), x[0].size
        cells = _gather(op, np.arange(width).reshape(1, *x.shape[1:]), indices)
        if cells is None:
            return slowly(batch, x, y, *indices)
        cells = cells + with_ndim(width * np.arange(size), cells.ndim)
        y = np.broadcast_to(with_ndim(y, cells.ndim), cells.shape)
        out = np.array(with_rows(x, size), order="C")
        flat = out.reshape(-1)
        if op.set_instead_of_inc:
            flat[cells] = y
        elif getattr(op, "ignore_duplicates", False):
            flat[cells] += y
        else:
            np.add.at(flat, cells.ravel(), y.ravel().astype(flat.dtype, copy=False))
        return [out]

    return step
