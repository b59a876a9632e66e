"""Join the parameters of several variables, as if they had been written for all rows at once."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from modelcheck.model.internals import Op, made_by
from modelcheck.model.likelihood import Likelihood
from modelcheck.model.rows.surgery import known, two_points
from modelcheck.runtime.arguments import Array


class _UnlikeError(Exception):
    """The graphs differ in more than their rows."""


class Stacking:
    """The rows of parts with these ``sizes``, one part after another.

    Where the parts were cut from arrays of all rows, as in ``mu[event]`` and ``mu[~event]``,
    ``order`` takes them back to the order of those arrays, so that their covariates still match.
    """

    def __init__(self, likelihood: Likelihood, sizes: Sequence[int]) -> None:
        self._likelihood, self._sizes = likelihood, sizes
        self.order: Array = np.arange(sum(sizes))

    def stacked(self, params: Sequence[Sequence[tuple[Variable, int]]]) -> list[Variable]:
        """Return each parameter for all rows, given each part's parameters."""
        each = [[x for x, _ in column] for column in zip(*params, strict=True)]
        # The first pass settles the order, which the second then follows throughout.
        return [[self._one(graphs) for graphs in each] for _ in range(2)][-1]

    def _one(self, graphs: Sequence[Variable]) -> Variable:
        likelihood, pairs = self._likelihood, zip(graphs, self._sizes, strict=True)
        plain = pt.concatenate([pt.broadcast_to(x, (n,)) for x, n in pairs])
        if (np.diff(self.order) != 1).any():
            plain = plain[self.order]
        try:
            merged = self._merged(graphs)
            # Stacking the data is wrong where they are not used row by row, as under a mean.
            found = likelihood.function([merged, plain])(
                two_points(likelihood), likelihood.template[None]
            )
            same = np.allclose(found[0].reshape(len(found[0]), -1), found[1], rtol=1e-5)
        except (_UnlikeError, ValueError, TypeError):
            return plain
        return merged if same else plain

    def _merged(self, graphs: Sequence[Variable]) -> Variable:
        first = graphs[0]
        if all(x is first for x in graphs):
            return first
        values = [known(self._likelihood, x) for x in graphs]
        if all(x is not None for x in values):
            return self._data(graphs, [np.asarray(x) for x in values])
        if any(x.owner is None or x.owner.op != first.owner.op for x in graphs):
            raise _UnlikeError
        inputs = [self._merged(x) for x in zip(*(x.owner.inputs for x in graphs), strict=True)]
        if made_by(first, Op.INDEX) and len(inputs) == 2 and self._is_whole(*inputs):
            return inputs[0]
        return first.owner.op.make_node(*inputs).outputs[first.index]

    def _data(self, graphs: Sequence[Variable], values: Sequence[Array]) -> Variable:
        counts = list(self._sizes)
        if all(x.dtype == bool and x.shape == (sum(counts),) for x in values):
            values = [np.flatnonzero(x) for x in values]
        axes = [
            axis
            for axis in range(values[0].ndim)
            if [x.shape[axis] for x in values if x.ndim > axis] == counts
        ]
        if not axes:
            if all(np.array_equal(x, values[0]) for x in values):
                return graphs[0]
            raise _UnlikeError
        name = next((v.name for v in ancestors(graphs[:1]) if v.name), None)
        return pt.constant(np.concatenate(values, axes[0]).take(self.order, axes[0]), name=name)

    def _is_whole(self, array: Variable, index: Variable) -> bool:
        """Say whether an index takes each row of an array once, and if so adopt its order."""
        likelihood, rows = self._likelihood, known(self._likelihood, index)
        if rows is None or not np.array_equal(np.sort(rows), np.arange(len(self.order))):
            return False
        [found] = likelihood.function([array])(likelihood.example, likelihood.template[None])
        if found.shape[1] != len(rows):
            return False
        self.order = self.order[np.argsort(rows)]
        return True
