"""The interpreter, and the row-by-row rule that every operation starts with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Constant, Op, Variable
from pytensor.graph.traversal import toposort
from pytensor.scalar import ScalarType
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.type import DenseTensorType

from modelcheck.runtime.arguments import Array


@dataclass(frozen=True)
class Batch:
    """The number of rows under evaluation, and their source of randomness."""

    size: int
    rng: Any = None


# Takes the batch and a node's input values, and returns its output values.
type Step = Callable[..., Sequence[Any]]
# A step, with the slots that it reads and writes, and those that are not needed after it.
type _Planned = tuple[Step, list[int], list[int], list[int]]


class RaggedError(Exception):
    """Rows of one batch took different shapes or different paths."""


class Program:
    """A function from batched ``inputs`` to batched ``outputs``.

    Whatever depends on data alone is computed once, here, from the data's current values or from
    those in ``data``. Whatever depends on neither chance nor the ``fresh`` inputs is kept, while
    the other inputs have one row and stay the same. The graph's own random generators are never
    read or advanced.
    """

    def __init__(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        data: Mapping[Variable, Array] | None = None,
        fresh: Sequence[Variable] = (),
    ) -> None:
        slots = {variable: i for i, variable in enumerate(inputs)}
        values: list[Any] = [None] * len(inputs)

        def slot(variable: Variable) -> int:
            if variable not in slots:
                slots[variable] = len(values)
                values.append(None if variable.owner else _leaf(variable, data or {}))
            return slots[variable]

        early, late, changing = [], [], {slots[variable] for variable in fresh}
        for node in toposort(outputs, blockers=inputs):
            reads, writes = [slot(v) for v in node.inputs], [slot(v) for v in node.outputs]
            step = rule(node.op, node)
            random = any(isinstance(v.type, RandomType) for v in node.inputs)
            if random or changing.intersection(reads):
                changing.update(writes)
                late.append((step, reads, writes))
                continue
            if any(values[i] is None for i in reads):
                early.append((step, reads, writes))
                continue
            with np.errstate(all="ignore"):
                for i, value in zip(
                    writes, step(Batch(1), *(values[i] for i in reads)), strict=True
                ):
                    values[i] = value
        self._outputs, steps = [slot(variable) for variable in outputs], early + late
        last_read = {i: at for at, (_, reads, _) in enumerate(steps) for i in reads}
        spent = {i: at for i, at in last_read.items() if i not in self._outputs}
        planned = [
            (step, reads, writes, [i for i in reads if spent.get(i) == at])
            for at, (step, reads, writes) in enumerate(steps)
        ]
        self._early, self._late = planned[: len(early)], planned[len(early) :]
        self._steady = [i for i in range(len(inputs)) if i not in changing]
        self._kept: _Kept | None = None
        needed = {*last_read, *self._outputs}
        self._values = [value if i in needed else None for i, value in enumerate(values)]

    def __call__(self, *inputs: Array, size: int | None = None, rng: Any = None) -> list[Array]:
        """Evaluate ``size`` rows, by default as many as the longest input has."""
        size = size or max(map(len, inputs), default=1)
        # A graph that is not random may still draw a variable, to read its shape.
        rng = rng or np.random.default_rng(0)
        with np.errstate(all="ignore"):
            try:
                return self._finished(Batch(size, rng), self._started(Batch(size, rng), inputs))
            except RaggedError:
                rows = [
                    self.run(Batch(1, rng), *(x if len(x) == 1 else x[i : i + 1] for x in inputs))
                    for i in range(size)
                ]
        return [np.concatenate(parts) for parts in zip(*rows, strict=True)]

    def run(self, batch: Batch, *inputs: Any) -> list[Any]:
        """Evaluate as one step of an enclosing program."""
        values = [*inputs, *self._values[len(inputs) :]]
        return self._finished(batch, _after(self._early, batch, values))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": None}

    def _started(self, batch: Batch, inputs: Sequence[Array]) -> list[Any]:
        """Take the early steps, unless the last call took the same."""
        steady, kept = [inputs[i] for i in self._steady], self._kept
        if kept and all(map(np.array_equal, steady, kept.inputs)):
            return [*inputs, *kept.values]
        if any(len(x) > 1 for x in steady):
            return _after(self._early, batch, [*inputs, *self._values[len(inputs) :]])
        # What is kept may be a view of an input, which its owner is free to change.
        own = [x.copy() if i in self._steady else x for i, x in enumerate(inputs)]
        steady = [own[i] for i in self._steady]
        values = _after(self._early, batch, [*own, *self._values[len(inputs) :]])
        self._kept = _Kept(steady, values[len(inputs) :])
        return values

    def _finished(self, batch: Batch, values: list[Any]) -> list[Any]:
        values = _after(self._late, batch, values)
        return [values[i] for i in self._outputs]


class _Kept(NamedTuple):
    inputs: list[Array]
    values: list[Any]


def _after(steps: Sequence[_Planned], batch: Batch, values: list[Any]) -> list[Any]:
    for step, reads, writes, spent in steps:
        for i, value in zip(writes, step(batch, *[values[i] for i in reads]), strict=True):
            values[i] = value
        for i in spent:
            values[i] = None
    return values


@singledispatch
def rule(op: Op, node: Apply) -> Step:
    """Return the batched form of ``node``."""
    return row_by_row(op, node)


@rule.register
def _inner_graph(op: OpFromGraph, node: Apply) -> Step:
    return Program(op.inner_inputs, op.inner_outputs).run


def row_by_row(op: Op, node: Apply) -> Step:
    """Return a step that calls the operation's own ``perform`` on each row."""
    random = [isinstance(v.type, RandomType) for v in node.inputs]

    def one_row(batch: Batch, inputs: Sequence[Any], row: int) -> list[Any]:
        arguments = [value[row if len(value) > 1 else 0] for value in inputs]
        for i, variable in enumerate(node.inputs):
            if random[i]:
                arguments[i] = np.random.default_rng(batch.rng.integers(2**63))
            elif isinstance(variable.type, DenseTensorType):
                arguments[i] = np.asarray(arguments[i])
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        try:
            op.perform(node, arguments, storage)
        except NotImplementedError as error:
            # From a random variable this means that it cannot be sampled, which callers allow for.
            if any(random):
                raise
            raise TypeError(
                f"The model's operation {op} has no Python implementation. Give it a perform "
                "method."
            ) from error
        return [cell[0] for cell in storage]

    def step(batch: Batch, *inputs: Any) -> list[Any]:
        size = batch.size if any(random) else max(map(len, inputs), default=1)
        rows = [one_row(batch, inputs, row) for row in range(size)]
        columns = zip(*rows, strict=True)
        return [_stack(v, list(column)) for v, column in zip(node.outputs, columns, strict=True)]

    return step


def shared(value: Array) -> Any:
    """Return the one row of a value that must not differ between rows, such as a shape."""
    if len(value) > 1 and (value != value[0]).any():
        raise RaggedError
    return value[0]


def _stack(variable: Variable, rows: list[Any]) -> Any:
    if isinstance(variable.type, RandomType):
        return [None]
    if not isinstance(variable.type, DenseTensorType | ScalarType):
        return rows
    if len({np.shape(row) for row in rows}) > 1:
        raise RaggedError
    if len(rows) == 1:
        return np.asarray(rows[0], dtype=variable.type.dtype)[None]
    return np.array(rows, dtype=variable.type.dtype)


def _leaf(variable: Variable, data: Mapping[Variable, Array]) -> Any:
    if isinstance(variable.type, RandomType):
        return [None]
    if variable in data:
        return _stack(variable, [data[variable]])
    if isinstance(variable, Constant):
        return _stack(variable, [variable.data])
    if isinstance(variable, SharedVariable):
        return _stack(variable, [variable.get_value(borrow=True)])
    raise ValueError(
        f"The model depends on {variable}, which is neither its data nor one of its variables. "
        "Define it inside the model."
    )
