"""A NumPy function of whole batches, as a step of a graph."""

from collections.abc import Callable, Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Apply, Op, Variable

from modelcheck.model.batched.program import Step, rule
from modelcheck.runtime.arguments import Array


class OnBatches(Op):
    """For loops that would be slow one operation at a time. It has no gradient.

    ``function`` takes and returns arrays with a batch axis, and ``ndims`` counts the other axes of
    each result.
    """

    __props__ = ("function", "ndims")

    def __init__(self, function: Callable[..., Sequence[Array]], ndims: tuple[int, ...]) -> None:
        self.function, self.ndims = function, ndims

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(
            self, inputs, [pt.tensor(dtype="float64", shape=[None] * n) for n in self.ndims]
        )

    def perform(self, node: Apply, inputs: Sequence[Array], outputs: list[list[Any]]) -> None:
        for cell, found in zip(outputs, self.function(*(x[None] for x in inputs)), strict=True):
            cell[0] = found[0]


@rule.register
def _whole_batch(op: OnBatches, node: Apply) -> Step:
    return lambda _, *inputs: op.function(*inputs)
