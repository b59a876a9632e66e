"""A sum of log-densities as a function of one unconstrained vector."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError, grad
from pytensor.graph import FunctionGraph, Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import MergeOptimizer, dfs_rewriter
from pytensor.scalar.loop import ScalarLoop
from pytensor.tensor.rewriting.math import local_div_switch_sink, local_mul_switch_sink

from modelcheck.model.batched import Program
from modelcheck.model.graph.densities import logp_graph
from modelcheck.model.graph.nodes import ModelGraph, Node, copied, operations
from modelcheck.model.internals import rewrite_pregrad
from modelcheck.runtime.arguments import Array, Params

_MOST_DIFFERENCES = 32


class Objective:
    """The log-density of ``terms`` in the variables ``free``; all others keep their ``params``.

    ``jacobian`` lists the terms whose density is taken on the unconstrained scale. ``response`` is
    the variable whose values come with each call, and ``weights`` multiply its terms. The gradient
    in ``costly`` variables, and in all of them where PyTensor has none, comes from central
    differences at the size of ``scale``.
    """

    def __init__(
        self,
        graph: ModelGraph,
        data: Mapping[Variable, Array],
        free: Sequence[Node],
        terms: Sequence[Node],
        example: Params,
        *,
        response: Node | None = None,
        jacobian: Sequence[Node] = (),
        potentials: bool = False,
        costly: Sequence[Node] = (),
        weights: Array | None = None,
    ) -> None:
        self.free = free = [node for node in graph.free if node in free]
        key = ("objective", *map(tuple, (free, terms, jacobian, costly)), potentials)
        weighted = None if weights is None else response
        built = graph.once(
            (*key, weighted),
            lambda: _Graphs(graph, free, terms, jacobian, potentials, costly, weighted),
        )
        data = data if weights is None else {**data, built.weights: weights}
        own = [response.value] if response else []
        held = [n for n in graph.free if n not in free and n.value not in own]
        self._held, self._all = [n.name for n in held], [n.name for n in graph.free]
        inputs = [*built.unconstrained, *(n.value for n in held), *own]
        self._forward = Program([n.value for n in graph.free], built.forward, data)
        self._backward = Program(inputs, built.backward, data, own)
        self._value = Program(inputs, [built.total], data, own)
        self._both = Program(inputs, built.both, data, own)
        self._analytic = built.analytic
        self._shapes = [x.shape[1:] for x in self._forward(*(example[n][:1] for n in self._all))]
        ends = list(accumulate(int(np.prod(shape)) for shape in self._shapes))
        self.slices = {n: slice(*span) for n, span in zip(free, pairwise([0, *ends]), strict=False)}
        self.size = ends[-1] if ends else 0
        self.scale = np.ones(self.size)

    @property
    def has_gradient(self) -> bool:
        return (
            len(self.indices([n for n in self.free if n not in self._analytic]))
            <= _MOST_DIFFERENCES
        )

    def indices(self, nodes: Sequence[Node]) -> Array:
        """Return the coordinates of some of the free variables."""
        spans = [np.arange(self.slices[node].start, self.slices[node].stop) for node in nodes]
        return np.concatenate([np.empty(0, int), *spans])

    def pack(self, params: Params) -> Array:
        """Return the free variables as rows of one unconstrained vector."""
        return _side_by_side(self._forward(*(params[name] for name in self._all)))

    def unpack(self, point: Array, params: Params, *values: Array) -> Params:
        """Return ``params`` with the free variables at ``point``."""
        found = self._backward(*self._inputs(point, params, values))
        return params | {node.name: x for node, x in zip(self.free, found, strict=True)}

    def value(self, point: Array, params: Params, *values: Array) -> Array:
        return self._value(*self._inputs(point, params, values))[0]

    def __call__(self, point: Array, params: Params, *values: Array) -> tuple[Array, Array]:
        """Return the log-density and its gradient, one row for each set."""
        inputs = self._inputs(point, params, values)
        size = max(map(len, [point, *inputs]))
        value, *parts = self._both(*inputs)
        gradient, known = np.empty((size, self.size)), dict(zip(self._analytic, parts, strict=True))
        for node, span in self.slices.items():
            if node in known:
                gradient[:, span] = known[node].reshape(len(known[node]), -1)
                continue
            for i in range(span.start, span.stop):
                shift = 1e-3 * self.scale[i] * (np.arange(self.size) == i)
                up, down = (self.value(point + s, params, *values) for s in (shift, -shift))
                with np.errstate(invalid="ignore"):
                    gradient[:, i] = (up - down) / (2 * shift[i])
        return np.broadcast_to(value, size), gradient

    def _inputs(self, point: Array, params: Params, values: Sequence[Array]) -> list[Array]:
        spans = zip(self.slices.values(), self._shapes, strict=True)
        parts = [point[:, span].reshape(len(point), *shape) for span, shape in spans]
        # A variable that stays put is computed with once, not once for each set.
        parts = [
            x[:1] if len(x) > 1 and (x[0] == x[-1]).all() and (x == x[0]).all() else x
            for x in parts
        ]
        return [*parts, *(params[name] for name in self._held), *values]


class _Graphs:
    def __init__(
        self,
        graph: ModelGraph,
        free: Sequence[Node],
        terms: Sequence[Node],
        jacobian: Sequence[Node],
        potentials: bool,
        costly: Sequence[Node],
        weighted: Node | None,
    ) -> None:
        self.unconstrained = [n.bijection.free if n.bijection else n.value for n in free]
        self.forward = [n.bijection.forward if n.bijection else n.value for n in free]
        # A bound of one variable may be another, so substitute in the model's own order.
        constrained: dict[Variable, Variable] = {}
        for node in free:
            if node.bijection:
                backward = graph_replace(node.bijection.backward, constrained, strict=False)
                constrained[node.value] = node.value.type.filter_variable(backward)
        self.backward = [constrained.get(node.value, node.value) for node in free]
        parts: list[Variable] = [logp_graph(graph, node) for node in terms]
        self.weights = pt.dvector("weights")
        if weighted:
            parts[terms.index(weighted)] *= self.weights
        parts += [node.bijection.log_jacobian for node in jacobian if node.bijection]
        if potentials:
            parts += graph.potentials.values()
        total = pt.add(0.0, *(part.sum() for part in parts))
        total = graph_replace(total, constrained, strict=False)
        [self.total] = rewrite_pregrad(copied([total]))
        by_node = dict(zip(free, self.unconstrained, strict=True))
        cheap = [n for n in free if n not in costly]
        found = dict(zip(cheap, gradients(self.total, [by_node[n] for n in cheap]), strict=False))
        self.analytic = [node for node, gradient in found.items() if not _is_slow(gradient)]
        outputs = [self.total, *(found[node] for node in self.analytic)]
        both = FunctionGraph(outputs=outputs, copy_inputs=False, copy_orphans=False)
        # Without these, a branch that is not taken can still give zero times infinity.
        dfs_rewriter(local_mul_switch_sink, local_div_switch_sink).rewrite(both)
        MergeOptimizer().rewrite(both)
        self.both = both.outputs


def gradients(total: Variable, variables: list[Variable]) -> list[Variable]:
    """Return the gradient in each variable, or none at all if PyTensor cannot derive them."""
    try:
        return grad(total, variables, disconnected_inputs="ignore")
    except (NullTypeGradError, NotImplementedError):
        return []


def _is_slow(gradient: Variable) -> bool:
    """Spot a series that is summed one element at a time, far more slowly than differences."""
    scalar_ops = (getattr(op, "scalar_op", None) for op in operations(gradient))
    return any(isinstance(op, ScalarLoop) for op in scalar_ops)


def _side_by_side(parts: Sequence[Array]) -> Array:
    size = max(map(len, parts), default=1)
    flat = [np.broadcast_to(x.reshape(len(x), -1), (size, x[0].size)) for x in parts]
    return np.concatenate([np.empty((size, 0)), *flat], axis=1)
