"""Follow the observations back through a likelihood's graph, to the entries that each one reads.

This is how an array is laid along the observations, whatever its length and however the model
transposes, slices or indexes it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import CAReduce, Elemwise

from modelcheck.model.graph.nodes import value_ancestors
from modelcheck.model.internals import Op, made_by, operation_name
from modelcheck.model.likelihood import Likelihood
from modelcheck.runtime.arguments import Array

# These pick entries of their first input, and are followed by picking from the entries' numbers.
_PICKS = {Op.INDEX, Op.SLICE, Op.RESHAPE, Op.ALLOC, Op.REPEAT}
_KEEP_AXES = {Op.SPECIFY_SHAPE, Op.VIEW, Op.CUMULATE, Op.SOFTMAX, Op.LOG_SOFTMAX, Op.ASSERT}
# A design matrix may be read a column at a time. More paths than this come from an unrolled loop.
_MOST_PATHS = 1000


class Along(NamedTuple):
    """The entry that each scored observation reads, on an axis of this ``length``."""

    entries: Array
    length: int


# An axis is None where an observation reads all of it, or nothing is known.
type Reading = tuple[Along | None, ...]
type Step = Iterator[tuple[Variable, Reading]]


def readings_of(likelihood: Likelihood) -> dict[Variable, list[Reading]]:
    """Return the ways in which the observations read each variable, through priors too."""
    shape, dist = likelihood.template.shape, likelihood.node.dist
    [flat] = likelihood.outcome.pick(np.arange(likelihood.template.size)[None])
    start = tuple(map(Along, np.unravel_index(flat, shape), shape)) if shape else ()
    lineage = likelihood.graph.lineage(dist)
    follower = _Follower(likelihood, [dist, *(node.dist for node in lineage)])
    follower.follow(dist, [start])
    for node in reversed(lineage):
        follower.follow(node.dist, list(follower.found[node.value].values()))
    return {variable: list(ways.values()) for variable, ways in follower.found.items()}


def fits(reading: Reading, shape: tuple[int, ...]) -> bool:
    """Say whether an array of this shape is the one that a reading describes."""
    return len(reading) == len(shape) and all(
        along is None or size in (1, along.length)
        for along, size in zip(reading, shape, strict=True)
    )


class _Follower:
    def __init__(self, likelihood: Likelihood, graphs: list[Variable]) -> None:
        self.found: dict[Variable, dict[tuple[int, ...], Reading]] = defaultdict(dict)
        graph = likelihood.graph
        self._steps = {x: graph.once(("order", x), lambda x=x: list(toposort([x]))) for x in graphs}  # type: ignore[misc]
        # What is read only for its shape holds no covariate, and need not even be computable.
        nodes = [
            x.owner
            for x in graph.once(("values", *graphs), lambda: list(value_ancestors(graphs)))
            if x.owner
        ]
        picks = [
            node
            for node in nodes
            if operation_name(node) in _PICKS
            and node.inputs[0].ndim
            and not made_by(node.inputs[0], Op.SHAPE, Op.MAKE_VECTOR)
            and not any(map(graph.parents, node.inputs[1:]))
        ]
        products = [node for node in nodes if operation_name(node) == Op.DOT]
        self._shapes = {
            node: graph.once(("shape of", node), lambda node=node: node.inputs[0].shape)  # type: ignore[misc]
            for node in picks
        }
        wanted = [*self._shapes.values(), *(x for node in picks for x in node.inputs[1:])]
        wanted += [node.inputs[0] for node in products if not graph.parents(node.inputs[0])]
        values = likelihood.function(wanted)(
            likelihood.example, likelihood.observed(likelihood.example)
        )
        self._values = {variable: x[0] for variable, x in zip(wanted, values, strict=True)}

    def follow(self, output: Variable, readings: Sequence[Reading]) -> None:
        for reading in readings:
            self._add(output, reading)
        for node in reversed(self._steps[output]):
            for reading in [way for x in node.outputs for way in self.found[x].values()]:
                for variable, own in self._step(node, reading):
                    self._add(variable, own)

    def _add(self, variable: Variable, reading: Reading) -> None:
        ways = self.found[variable]
        if (
            any(reading)
            and len(reading) == getattr(variable, "ndim", -1)
            and len(ways) < _MOST_PATHS
        ):
            ways.setdefault(tuple(map(id, reading)), reading)

    def _step(self, node: Apply, reading: Reading) -> Step:
        op, name = node.op, operation_name(node)
        if isinstance(op, Elemwise):
            for x in node.inputs:
                pairs = zip(reading, x.broadcastable, strict=True)
                yield x, tuple(None if single else along for along, single in pairs)
        elif name in _KEEP_AXES:
            yield node.inputs[0], reading
        elif name == Op.TRANSPOSE:
            places = dict(zip(op.new_order, reading, strict=True))
            yield node.inputs[0], tuple(map(places.get, range(node.inputs[0].ndim)))
        elif isinstance(op, CAReduce) and op.axis is not None:
            kept = iter(reading)
            ndim = node.inputs[0].ndim
            yield node.inputs[0], tuple(None if i in op.axis else next(kept) for i in range(ndim))
        elif name == Op.JOIN and reading[op.axis] is None:
            yield from ((x, reading) for x in node.inputs)
        elif name == Op.DOT and len(reading) > 1:
            yield from self._product(node, reading)
        elif node in self._shapes:
            yield from self._picked(node, reading)
            if name == Op.INDEX:
                yield from _indices(node, reading)
        elif hasattr(op, "ndim_supp"):
            yield from _parameters(node, reading)

    def _product(self, node: Apply, reading: Reading) -> Step:
        (left, right), (*batch, row, column), inner = node.inputs, reading, None
        matrix = self._values.get(left)
        if row and matrix is not None and matrix.shape[:-1] == (row.length,) and is_one_hot(matrix):
            inner = Along(matrix.argmax(axis=1)[row.entries], matrix.shape[1])
        yield left, (*batch, row, None)
        yield right, (*batch, inner, column)

    def _picked(self, node: Apply, reading: Reading) -> Step:
        shape, result = tuple(self._values[self._shapes[node]]), [[np.empty(0)]]
        numbers = np.arange(np.prod(shape)).reshape(shape)
        node.op.perform(node, [numbers, *(self._values[x] for x in node.inputs[1:])], result)
        [[picked]] = result
        if not picked.size or not fits(reading, picked.shape):
            return
        # An axis is known if it does not change with the axes that are read whole.
        sources = [
            np.unravel_index(picked[_at(reading, picked.shape, end)], shape) for end in (0, -1)
        ]
        n = len(next(along for along in reading if along).entries)
        pairs = zip(*sources, shape, strict=True)
        yield (
            node.inputs[0],
            tuple(
                Along(np.broadcast_to(a, n), int(size)) if (a == b).all() else None
                for a, b, size in pairs
            ),
        )


def is_one_hot(matrix: Array) -> bool:
    """Say whether each row of a matrix is the indicator of one of several columns."""
    if matrix.ndim != 2 or matrix.shape[1] < 2:
        return False
    return bool((np.count_nonzero(matrix, axis=1) == 1).all() and (matrix.sum(axis=1) == 1).all())


def _at(reading: Reading, shape: tuple[int, ...], elsewhere: int) -> tuple[Array | int, ...]:
    pairs = zip(reading, shape, strict=True)
    return tuple(along.entries if along and size > 1 else elsewhere for along, size in pairs)


def _indices(node: Apply, reading: Reading) -> Step:
    """Follow NumPy's rule for where the axes of index arrays go."""
    places = [(axis, i) for axis, i in enumerate(node.op.idx_list) if not isinstance(i, slice)]
    indices = [node.inputs[1 + i] for _, i in places]
    if all(index.dtype != "bool" for index in indices):
        adjacent = places[-1][0] - places[0][0] == len(places) - 1
        end = places[0][0] * adjacent + max(index.ndim for index in indices)
        yield from ((index, reading[end - index.ndim : end]) for index in indices)


def _parameters(node: Apply, reading: Reading) -> Step:
    """Line a distribution's parameters up with its draws, by its signature."""
    op = node.op
    if op.ndim_supp is None or getattr(op, "ndims_params", None) is None:
        return
    n_batch = len(reading) - op.ndim_supp
    for parameter, n_core in zip(op.dist_params(node), op.ndims_params, strict=False):
        if 0 <= (own := getattr(parameter, "ndim", -1) - n_core) <= n_batch:
            core = reading[n_batch:] if n_core == op.ndim_supp else (None,) * n_core
            yield parameter, (*reading[n_batch - own : n_batch], *core)
