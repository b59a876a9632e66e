"""A time series that is written with ``scan`` in a CustomDist."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.replace import clone_replace, graph_replace
from pytensor.graph.traversal import ancestors, walk
from pytensor.scan.op import Scan

from modelcheck.model.forms.base import Known, Scoring
from modelcheck.model.forms.series import Series
from modelcheck.model.graph.nodes import inlined, reads_noise, value_ancestors
from modelcheck.model.graph.recurrence import Recurrence
from modelcheck.model.internals import CustomSymbolicDistRV, Op, is_a, made_by
from modelcheck.model.outcome import Support
from modelcheck.stats.scores.normal import Scores

type _Map = Callable[[Variable], Variable]

_SAME_VALUES = (Op.SPECIFY_SHAPE, Op.IDENTITY, Op.VIEW, Op.CAST)


@dataclass(frozen=True)
class _Layout:
    """How the variable is made from the steps of its scan, which have time as their first axis.

    Attributes
    ----------
    trace, steps
        The scan's output, and that less the initial values.
    undo, redo
        The maps from the variable to ``steps``, and those from anything that has a value for each
        step to the variable's layout.
    starts
        Leading values that were joined to the steps, each with the maps from the variable to it.
    operands
        What the steps are shifted or scaled by.
    """

    trace: Variable
    steps: Variable
    time_axis: int = 0
    n_initial: int = 0
    undo: tuple[_Map, ...] = ()
    redo: tuple[_Map, ...] = ()
    starts: dict[Variable, tuple[_Map, ...]] = field(default_factory=dict)
    operands: tuple[Variable, ...] = ()

    def inside(self, undo: _Map, redo: _Map = lambda x: x) -> "_Layout":
        """Return the layout after one more operation, which ``undo`` reverses."""
        starts = {start: (undo, *maps) for start, maps in self.starts.items()}
        return replace(self, undo=(undo, *self.undo), redo=(*self.redo, redo), starts=starts)


class Scanned(Series):
    """Steps of any distribution, whose parameters are any function of the past.

    Where the observed values do not reveal the state, they are ranked among simulated paths.
    """

    @classmethod
    def matches(cls, dist: Variable) -> bool:
        if not is_a(dist, CustomSymbolicDistRV):
            return False
        graph = ancestors(dist.owner.op.inner_outputs[:1])
        return any(is_a(x, Scan) and any(map(reads_noise, x.owner.op.inner_outputs)) for x in graph)

    @cached_property
    def _graph(self) -> Variable:
        return inlined(self.dist)

    @cached_property
    def _layout(self) -> _Layout | None:
        return _layout_of(self._graph)

    @cached_property
    def _step(self) -> Recurrence | None:
        if self._layout is None:
            return None
        return Recurrence.of(self._layout.trace.owner, self._layout.trace.index)

    def support(self, known: Known) -> Support | None:
        if self._step is None or self._layout is None or self._layout.operands:
            return None
        # A parameter of one step, such as a number of trials, has no one value.
        return self.form_of(self._step.law).support(lambda _: None)

    @property
    def time_axis(self) -> int:
        return self._layout.time_axis if self._layout else 0

    @property
    def n_initial(self) -> int:
        return self._layout.n_initial if self._layout else 0

    @property
    def predictor_inputs(self) -> list[Variable]:
        """The steps' parameters at every time, less the initial values, which are responses."""
        if (step := self._step) is None or self._layout is None:
            return [self._graph]
        if step.own:
            step = replace(step, own=replace(step.own, initial=step.own.initial.type()))
        parameters = _parameters(step.law)
        return [*step.over_time(parameters, self._layout.steps.type()), *self._layout.operands]

    def training_rows_needed(self, n: int) -> None:
        return None

    def started_from(self, value: Variable) -> Variable:
        starts = self._starts(value)
        return graph_replace(self._graph, starts) if starts else self.dist

    def mean(self, value: Variable) -> Variable | None:
        if self._step is None or self._layout is None:
            return None
        law, now = self._step.law, self._step.now
        draw = _affine_source(law)
        expected = self.form_of(draw).mean(now)
        if (
            expected is None
            or _affine_source(self._graph, self._layout.steps) is not self._layout.steps
        ):
            return None
        [means] = self._over_time([_with(law, draw, expected)], value)
        return _with(self._graph, self._layout.steps, means, self._starts(value))

    def scoring(self, value: Variable) -> Scoring | None:
        if self._step is None or self._layout is None:
            return None
        if (found := self.form_of(self._step.law).scoring(self._step.now)) is None:
            return None
        arguments = self._over_time(found.arguments, value)
        if any(map(reads_noise, arguments)):
            return None
        return Scoring(found.convert, [_through(self._layout.redo, x) for x in arguments])

    def univariate(self, value: Variable) -> tuple[Variable, Variable]:
        found = self.scoring(value)
        if found is None or found.convert != Scores.from_normal:
            return self.dist, value
        return pm.Normal.dist(), found.arguments[0]

    def _starts(self, value: Variable) -> dict[Variable, Variable]:
        starts = self._layout.starts if self._layout else {}
        return {x: _like(x, _through(maps, value)) for x, maps in starts.items()}

    def _over_time(self, graphs: list[Variable], value: Variable) -> list[Variable]:
        assert self._step is not None
        assert self._layout is not None
        steps = _like(self._layout.steps, _through(self._layout.undo, value))
        # Each graph gets the time axis and the step's own axes, even if it reads neither.
        found = self._step.over_time([pt.second(self._step.now, x) for x in graphs], steps)
        return clone_replace(found, self._starts(value), copy_inputs_over=True)


def _layout_of(graph: Variable) -> _Layout | None:
    """Follow a variable back to its scan, through operations that can be undone."""
    node = graph.owner
    if is_a(graph, Scan):
        emitted = graph.index >= len(node.op.info.tap_array)
        return _Layout(graph, graph) if emitted else None
    if node is None or not (scanned := [x for x in node.inputs if _reads_scan(x)]):
        return None
    source = scanned[0]
    if made_by(graph, Op.SLICE) and is_a(source, Scan):
        # This is how scan itself drops the initial values.
        taps, [first, *_] = source.owner.op.info.tap_array, node.op.idx_list
        depth = -min(taps[source.index]) if source.index < len(taps) else 0
        plain = node.op.idx_list == (first,) and first == slice(0, None) and len(node.inputs) == 2
        return (
            _Layout(source, graph)
            if plain and getattr(node.inputs[1], "data", -1) == depth
            else None
        )
    if len(scanned) > 1 or (layout := _layout_of(source)) is None:
        return None
    others = [x for x in node.inputs if x is not source]
    if made_by(graph, *_SAME_VALUES):
        return layout
    if made_by(graph, Op.TRANSPOSE) and len(node.op.shuffle) == graph.ndim == source.ndim:
        order = list(node.op.shuffle)
        back = [order.index(axis) for axis in range(len(order))]
        layout = layout.inside(lambda x: x.transpose(back), lambda x: x.transpose(order))
        return replace(layout, time_axis=back[layout.time_axis])
    if made_by(graph, Op.JOIN) and source is node.inputs[-1] and node.op.axis == layout.time_axis:
        return _joined(layout, others)
    if any(map(reads_noise, others)) or graph.broadcastable != source.broadcastable:
        return None
    layout = replace(layout, operands=(*layout.operands, *others))
    if made_by(graph, Op.ADD):
        return layout.inside(lambda x: x - pt.add(*others))
    if made_by(graph, Op.MULTIPLY):
        return layout.inside(lambda x: x / pt.mul(*others))
    return layout.inside(pt.log) if made_by(graph, Op.EXP) else None


def _joined(layout: _Layout, firsts: list[Variable]) -> _Layout | None:
    """Put initial values before the steps, to be conditioned on as `Series` does."""
    axis, starts, end = layout.time_axis, {}, 0

    def part(span: slice, x: Variable) -> Variable:
        return x[(slice(None),) * axis + (span,)]

    for first in firsts:
        if (length := first.type.shape[axis]) is None:
            return None
        maps: tuple[_Map, ...] = (partial(part, slice(end, end + length)),)
        end += length
        # The scan reads the draw itself, before it was given an axis for time.
        while made_by(first, Op.TRANSPOSE, Op.MAKE_VECTOR) and len(first.owner.inputs) == 1:
            maps += (partial(_rearranged_back, first),)
            first = first.owner.inputs[0]
        if reads_noise(first):
            starts[first] = maps
    layout = layout.inside(
        partial(part, slice(end, None)),
        lambda x: pt.concatenate([pt.repeat(part(slice(1), x), end, axis), x], axis),
    )
    return replace(layout, n_initial=layout.n_initial + end, starts=layout.starts | starts)


def _rearranged_back(rearranged: Variable, x: Variable) -> Variable:
    if made_by(rearranged, Op.MAKE_VECTOR):
        return x[0]
    order = list(rearranged.owner.op.new_order)
    axes = range(rearranged.owner.inputs[0].ndim)
    x = pt.specify_broadcastable(x, *(i for i, axis in enumerate(order) if axis == "x"))
    return x.dimshuffle([order.index(axis) if axis in order else "x" for axis in axes])


def _reads_scan(graph: Variable) -> bool:
    return any(is_a(x, Scan) and reads_noise(x) for x in value_ancestors([graph]))


def _affine_source(graph: Variable, last: Variable | None = None) -> Variable:
    """Follow a variable back through shifts, scalings and rearrangements, as far as ``last``."""
    linear = (Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.TRANSPOSE, *_SAME_VALUES)
    while graph is not last and made_by(graph, Op.JOIN, *linear):
        noisy = [x for x in graph.owner.inputs if reads_noise(x)]
        if len(noisy) != 1 and not (last is not None and made_by(graph, Op.JOIN)):
            break
        graph = noisy[-1]
    return graph


def _parameters(law: Variable) -> list[Variable]:
    """List the largest parts of a step's law that have no noise."""
    parts = walk([law], lambda x: x.owner.inputs if reads_noise(x) else [])
    tensors = [x for x in parts if isinstance(x.type, pt.TensorType)]
    return [x for x in tensors if not reads_noise(x)]


def _with(
    graph: Variable, part: Variable, new: Variable, more: dict[Variable, Variable] | None = None
) -> Variable:
    """Put ``new`` in the place of ``part``, even if that makes floats of whole numbers."""
    return (
        new
        if graph is part
        else clone_replace(graph, {part: new, **(more or {})}, rebuild_strict=False)
    )


def _like(like: Variable, x: Variable) -> Variable:
    return like.type.filter_variable(x.astype(like.dtype))


def _through(maps: tuple[_Map, ...], x: Variable) -> Variable:
    for step in maps:
        x = step(x)
    return x
