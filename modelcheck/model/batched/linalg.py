"""Batched matrix operations."""

from math import prod
from typing import Any

import numpy as np
from pytensor.graph import Apply, Op
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot
from scipy.linalg import solve_triangular

from modelcheck.model.batched.program import Batch, Step, row_by_row, rule
from modelcheck.runtime.arguments import Array

# From this many multiplications, a call to LAPACK for each set beats a loop over all sets' rows.
_WORTH_LAPACK = 20_000


def _product(a: Array, b: Array) -> Array:
    if not a.size or not b.size:
        return a @ b
    # With one side shared, the whole batch is a single call to BLAS.
    if b.size == b.shape[-2] * b.shape[-1]:
        return (a.reshape(-1, a.shape[-1]) @ b.reshape(b.shape[-2:])).reshape(*a.shape[:-1], -1)
    if a.size == a.shape[-2] * a.shape[-1] and b.shape[-1] == 1:
        return _product(b.mT, a.mT).mT
    return a @ b


def _solve(op: SolveTriangular, a: Array, b: Array) -> Array:
    options = {"lower": op.lower, "unit_diagonal": op.unit_diagonal, "check_finite": False}
    columns = b[..., None] if op.b_ndim == 1 else b
    size = a.shape[-1]
    is_regular = np.diagonal(a, 0, -2, -1).all()
    if is_regular and a.size == size * size:
        stacked = np.moveaxis(columns, -2, 0)
        solved = solve_triangular(a.reshape(size, size), stacked.reshape(size, -1), **options)
        solved = np.moveaxis(solved.reshape(stacked.shape), 0, -2)
    elif is_regular and len(a) * size * size == a.size and b[0].size * size >= _WORTH_LAPACK:
        pairs = zip(a, np.broadcast_to(b, (len(a), *b.shape[1:])), strict=True)
        return np.concatenate([_solve(op, x[None], y[None]) for x, y in pairs])
    else:
        solved = np.zeros((*np.broadcast_shapes(a.shape[:-2], b.shape[: -op.b_ndim]), size, 1))
        solved = solved + columns
        for i in range(size) if op.lower else reversed(range(size)):
            known = slice(0, i) if op.lower else slice(i + 1, size)
            solved[..., i, :] -= np.einsum("...k,...kj", a[..., i, known], solved[..., known, :])
            if not op.unit_diagonal:
                solved[..., i, :] /= a[..., i, i, None]
    return solved[..., 0] if op.b_ndim == 1 else solved


@rule.register
def _dot(op: Dot, node: Apply) -> Step:
    return lambda _, a, b: [_product(a, b)]


@rule.register
def _triangular(op: SolveTriangular, node: Apply) -> Step:
    return lambda _, a, b: [_solve(op, a, b)]


@rule.register
def _cholesky(op: Cholesky, node: Apply) -> Step:
    def step(batch: Batch, x: Array) -> Any:
        try:
            return [np.linalg.cholesky(x, upper=not op.lower)]
        except np.linalg.LinAlgError:
            return row_by_row(op, node)(batch, x)

    return step


@rule.register
def _blockwise(op: Blockwise, node: Apply) -> Step:
    core_op: Op = op.core_op
    core = rule(core_op, op._create_dummy_core_node(node.inputs))
    if isinstance(core_op, Dot | SolveTriangular):
        return core
    leading = 1 + op.batch_ndim(node)

    def step(batch: Batch, *inputs: Array) -> list[Array]:
        """Fold the operation's own batch axes into ours."""
        shape = np.broadcast_shapes(*(x.shape[:leading] for x in inputs))
        flat = []
        for x in inputs:
            own = x.shape[leading:]
            single = max(x.shape[:leading]) == 1
            x = x if single else np.broadcast_to(x, shape + own)
            flat.append(x.reshape(1 if single else prod(shape), *own))
        outputs = core(Batch(max(map(len, flat)), batch.rng), *flat)
        return [
            np.broadcast_to(y, (prod(shape), *y.shape[1:])).reshape(shape + y.shape[1:])
            for y in outputs
        ]

    return step
