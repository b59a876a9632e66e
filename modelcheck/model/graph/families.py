"""Take a distribution apart into its parameters, and build another of its family."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor import shared
from pytensor.graph import Variable
from pytensor.tensor.random.op import RandomVariable


def parameters(dist: Variable) -> list[tuple[Variable, int]] | None:
    """List a distribution's parameters with their core dimensions, if it can be built anew."""
    op = dist.owner.op
    if getattr(op, "ndim_supp", None) != 0 or getattr(op, "ndims_params", None) is None:
        return None
    if not isinstance(op, RandomVariable) and not hasattr(op, "rv_op"):
        return None
    return list(zip(op.dist_params(dist.owner), op.ndims_params, strict=True))


def rebuilt(dist: Variable, params: Sequence[Variable], n: int) -> Variable:
    """Return ``n`` values from the family of ``dist``, with other parameters."""
    op = dist.owner.op
    return drawn(op if isinstance(op, RandomVariable) else op.rv_op, *params, size=(n,))


def drawn(rv_op: Any, *params: Variable, size: tuple[int, ...] | None = None) -> Variable:
    """Apply a distribution's ``rv_op``, which is an operation or a function that builds one."""
    if isinstance(rv_op, RandomVariable):
        return rv_op.make_node(shared(np.random.default_rng(0)), size, *params).outputs[1]
    return rv_op(*params, size=size)
