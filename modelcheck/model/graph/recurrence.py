"""A ``scan``, read as the law of each step given the values before it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pytensor.tensor as pt
from pytensor import scan
from pytensor.graph import Apply, FunctionGraph, Variable, node_rewriter
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan

from modelcheck.model.graph.nodes import reads_noise


@dataclass(frozen=True)
class _State:
    """An output that later steps read: ``past`` stands for its values at ``taps``."""

    past: list[Variable]
    taps: Sequence[int]
    initial: Variable
    update: Variable


@dataclass(frozen=True)
class Recurrence:
    """One step of a scan, in terms of placeholders for what changes from step to step.

    Attributes
    ----------
    law, now
        The distribution of the step's observed output, and a placeholder for its value.
    sequences
        For the placeholder of each sequence, its values with time first.
    own, hidden
        The observed output, if later steps read it, and states that follow from the observed
        values, such as the errors of a moving average or a conditional variance.
    """

    law: Variable
    now: Variable
    sequences: dict[Variable, Variable]
    own: _State | None
    hidden: list[_State]

    @classmethod
    def of(cls, node: Apply, index: int) -> "Recurrence | None":
        """Read a scan's output, or return None if its values do not determine the whole state."""
        if node.op.info.as_while or node.op.info.n_mit_mot:
            return None
        outputs, states, sequences = _opened(node)
        law = outputs[index]
        now = law.type()
        states = [replace(x, update=clone_replace(x.update, {law: now})) for x in states]
        own = states.pop(index) if index < len(states) else None
        hidden = _needed(law, states)
        if any(reads_noise(state.update) for state in hidden):
            return None
        return cls(law, now, sequences, own, hidden)

    def over_time(self, graphs: Sequence[Variable], values: Variable) -> list[Variable]:
        """Evaluate graphs of one step at every step, given the observed ``values``, time first."""
        n = values.shape[0]
        known = {self.now: values, **{x: series[:n] for x, series in self.sequences.items()}}
        if self.own:
            known |= _lagged(self.own, values)
        for state, trace in zip(self.hidden, self._traces(known), strict=True):
            known |= _lagged(state, trace)
        return vectorize_graph(graphs, known)

    def _traces(self, known: dict[Variable, Variable]) -> list[Variable]:
        if not self.hidden:
            return []
        placeholders = [*known, *(x for state in self.hidden for x in state.past)]

        def step(*values: Variable) -> list[Variable]:
            pairs = zip(placeholders, values, strict=True)
            replaced = {x: x.type.filter_variable(value) for x, value in pairs}
            return clone_replace([state.update for state in self.hidden], replaced)

        starts = [
            state.initial[0]
            if tuple(state.taps) == (-1,)
            else {"initial": state.initial, "taps": list(state.taps)}
            for state in self.hidden
        ]
        found = scan(step, list(known.values()), starts, return_updates=False)
        return found if isinstance(found, list) else [found]


@node_rewriter([Scan])
def all_steps_at_once(_: FunctionGraph, node: Apply) -> dict[Variable, Variable] | None:
    """Vectorise a scan whose states are all given, as they are in the log-density of a series."""
    op: Scan = node.op
    if op.info.as_while or op.info.n_mit_mot or not op.info.n_seqs:
        return None
    (outputs, states, sequences), n = _opened(node), node.inputs[0]
    emitted = outputs[len(states) : len(states) + op.info.n_nit_sot]
    updates, pasts = [x.update for x in states], {x for state in states for x in state.past}
    if (
        op.info.n_untraced_sit_sot
        or any(map(reads_noise, outputs))
        or pasts.intersection(ancestors(updates))
    ):
        return None
    known = {x: series[:n] for x, series in sequences.items()}

    def over_time(step: Variable) -> Variable:
        found = vectorize_graph(step, known)
        return found if found.ndim > step.ndim else pt.broadcast_to(found, (n, *found.shape))

    traces = []
    for state, values in zip(states, [over_time(x) for x in updates], strict=True):
        known |= _lagged(state, values)
        traces.append(pt.concatenate([state.initial, values]))
    pairs = zip(node.outputs, [*traces, *map(over_time, emitted)], strict=True)
    return {old: old.type.filter_variable(new) for old, new in pairs}


def _opened(node: Apply) -> tuple[list[Variable], list[_State], dict[Variable, Variable]]:
    """Return one step's outputs, the states, and the sequence behind each placeholder."""
    op: Scan = node.op
    inputs = [x.type() for x in op.inner_inputs]
    given = dict(zip(op.inner_non_seqs(inputs), op.outer_non_seqs(node.inputs), strict=True))
    outputs = op.fgraph.bind([given.get(x, x) for x in inputs])
    pasts = [*op.inner_mitsot_grouped(inputs), *([x] for x in op.inner_sitsot(inputs))]
    buffers = [*op.outer_mitsot(node.inputs), *op.outer_sitsot(node.inputs)]
    states = [
        _State(list(past), taps, buffer[: -min(taps)], update)
        for past, taps, buffer, update in zip(
            pasts, op.info.tap_array, buffers, outputs, strict=False
        )
    ]
    return (
        outputs,
        states,
        dict(zip(op.inner_seqs(inputs), op.outer_seqs(node.inputs), strict=True)),
    )


def _needed(law: Variable, states: list[_State]) -> list[_State]:
    """List the states that the law reads, and those that they read in turn."""
    graphs, found = [law], list[_State]()
    for graph in graphs:
        read = set(ancestors([graph]))
        for state in states:
            if read.intersection(state.past) and not any(state is other for other in found):
                found.append(state)
                graphs.append(state.update)
    return found


def _lagged(state: _State, values: Variable) -> dict[Variable, Variable]:
    whole, depth = pt.concatenate([state.initial, values]), -min(state.taps)
    return {x: whole[depth + tap : tap] for x, tap in zip(state.past, state.taps, strict=True)}
