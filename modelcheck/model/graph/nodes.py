"""A PyMC model as plain conditional distributions, copied so that the model is never touched."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pytensor.tensor as pt
from pymc import Censored, Model
from pytensor.graph import Apply, FunctionGraph, Variable, rewrite_graph
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors, toposort, walk
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

from modelcheck.model.batched import Program
from modelcheck.model.graph.pickling import make_portable
from modelcheck.model.internals import (
    CustomSymbolicDistRV,
    MinibatchOp,
    MinibatchRandomVariable,
    PartialObservedRV,
    TruncatedRV,
    censored_with_dims,
    is_a,
)
from modelcheck.model.restated import restated
from modelcheck.model.restated.dims import as_distribution
from modelcheck.model.restated.trees import Trees
from modelcheck.runtime.arguments import Array

# Evaluates graphs on a batch of parameters, and on a batch of each further input.
type Function = Callable[..., list[Array]]


class Bijection(NamedTuple):
    """The graphs of a transform.

    ``free`` stands for the unconstrained value. ``forward`` gives that from the variable's own
    value, and ``backward`` and ``log_jacobian`` are functions of ``free``.
    """

    free: Variable
    forward: Variable
    backward: Variable
    log_jacobian: Variable


@dataclass(frozen=True, eq=False)
class Node:
    """One random variable of a model.

    Attributes
    ----------
    dist
        Its distribution given its parents, which stand in the graph as their ``value``.
    value
        A plain tensor for its value, on the constrained scale.
    data
        The graph of its observed values, or None if it is free.
    bijection
        The map of a transformed variable to the unconstrained scale.
    written
        An observed variable's distribution as it was written, if ``dist`` restates that.
    """

    name: str
    dist: Variable
    value: Variable
    data: Variable | None = None
    bijection: Bijection | None = None
    written: Variable | None = None

    @cached_property
    def discrete(self) -> bool:
        return not self.value.dtype.startswith("float") or is_discrete(self.dist)

    @property
    def is_trees(self) -> bool:
        """Whether it is a sum of trees, which can be neither refitted nor drawn anew."""
        return is_a(self.dist, Trees)

    @property
    def partly_observed(self) -> bool:
        """Whether it is one half of a variable whose missing values PyMC could not split off."""
        return isinstance(self.dist.owner.op, PartialObservedRV)


@dataclass(frozen=True, eq=False)
class ModelGraph:
    """The graphs of a model, which outlive changes to its data."""

    nodes: dict[str, Node]
    potentials: dict[str, Variable]
    deterministics: dict[str, Variable]
    _built: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def free(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.data is None]

    @property
    def observed(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.data is not None]

    def parents(self, graph: Variable) -> list[Node]:
        """List the variables whose values ``graph`` reads."""
        read = self.once(("read", graph), lambda: set(value_ancestors([graph])))
        return [node for node in self.nodes.values() if node.value in read]

    def lineage(self, graph: Variable) -> list[Node]:
        """List the free variables behind ``graph``, through priors too but not through data."""
        free = {node: None for node in self.parents(graph) if node.data is None}
        found = {up for node in free for up in (node, *self.lineage(node.dist))}
        return [node for node in self.free if node in found]

    def with_nodes(self, *nodes: Node) -> "ModelGraph":
        """Return a graph in which ``nodes`` are added, or replace their namesakes."""
        changed = self.nodes | {node.name: node for node in nodes}
        return ModelGraph(changed, self.potentials, self.deterministics)

    def once[T](self, key: Hashable, build: Callable[[], T]) -> T:
        """Build a derived graph only the first time that it is asked for."""
        if key not in self._built:
            self._built[key] = build()
        return self._built[key]


_GRAPHS: WeakKeyDictionary[Any, tuple[list[Any], ModelGraph]] = WeakKeyDictionary()


def graph_of(model: Model) -> ModelGraph:
    """Return the model's graph, built anew only if its variables have changed."""
    parts = [
        *model.named_vars.values(),
        *model.rvs_to_values.values(),
        *model.rvs_to_transforms.values(),
    ]
    known, graph = _GRAPHS.get(model, ([], None))
    if graph is None or list(map(id, known)) != list(map(id, parts)):
        graph = _build(model)
        _GRAPHS[model] = parts, graph
    return graph


def function_of(
    graph: ModelGraph, outputs: Sequence[Variable], data: Mapping[Variable, Array], *extra: Variable
) -> Function:
    """Return ``outputs`` as a function of ``params`` and of a value for each of ``extra``."""
    read = set(ancestors(outputs))
    read -= {*extra, *data}
    nodes = [node for node in graph.free if node.value in read]
    program = Program([*extra, *(node.value for node in nodes)], outputs, data, extra)
    names = [node.name for node in nodes]
    return lambda params, *more, **options: program(*more, *(params[n] for n in names), **options)


def known_value(graph: ModelGraph, data: Mapping[Variable, Array], part: Variable) -> Array | None:
    """Evaluate a graph of the data alone, or return None if it reads a random variable."""
    if graph.parents(part):
        return None
    # A parameter may still be read for its shape, which no batch of values is at hand to give.
    unknown = {node.value for node in graph.free}.intersection(ancestors([part]))
    return None if unknown else Program([], [part], data)()[0][0]


def copied(outputs: Sequence[Variable]) -> list[Variable]:
    """Copy graphs, since PyTensor's rewrites work in place."""
    return FunctionGraph(outputs=outputs, copy_inputs=False, copy_orphans=False).outputs


def value_ancestors(outputs: Iterable[Variable]) -> Iterator[Variable]:
    """Walk up from ``outputs``, but not to what is read only for its shape."""

    def inputs(variable: Variable) -> Sequence[Variable]:
        if variable.owner is None or isinstance(variable.owner.op, Shape | Shape_i):
            return []
        return variable.owner.inputs[2 * isinstance(variable.owner.op, RandomVariable) :]

    return walk(outputs, inputs)


def clients_of(outputs: list[Variable]) -> dict[Variable, list[Apply]]:
    """Map each variable of a graph to the nodes that read it."""
    clients = defaultdict(list)
    for node in toposort(outputs):
        for variable in node.inputs:
            clients[variable].append(node)
    return clients


def operations(graph: Variable) -> list[Any]:
    """List the operations in a graph."""
    return [variable.owner.op for variable in ancestors([graph]) if variable.owner]


def held_value(leaf: Variable) -> Array | None:
    """Return the array in a constant or a ``pm.Data``, and None for any other variable."""
    value = (
        leaf.get_value(borrow=True) if hasattr(leaf, "get_value") else getattr(leaf, "data", None)
    )
    return value if isinstance(value, np.ndarray) else None


def is_random(graph: Variable) -> bool:
    """Say whether a graph has noise of its own."""
    return any(isinstance(variable.type, RandomType) for variable in ancestors([graph]))


def is_discrete(dist: Variable) -> bool:
    """Say whether all of a variable's noise is in whole numbers, whatever type holds them.

    A floating bound, for one, makes a float of a censored or a truncated count.
    """
    return not dist.dtype.startswith("float") or set(_noise_types(dist)) == {"whole"}


def _noise_types(graph: Variable) -> Iterator[str]:
    def sources(variable: Variable) -> Sequence[Variable]:
        node = variable.owner
        if node is None or isinstance(node.op, RandomVariable | TruncatedRV | Shape | Shape_i):
            return []
        if not getattr(variable.type, "dtype", "").startswith("float"):
            return []
        return [
            *node.inputs,
            *(node.op.inner_outputs if isinstance(node.op, HasInnerGraph) else ()),
        ]

    for variable in walk([graph], sources):
        if variable.owner is None or not hasattr(variable.type, "dtype"):
            continue
        op = variable.owner.op
        if isinstance(op, TruncatedRV):
            yield "real" if getattr(op.base_rv_op, "dtype", variable.dtype)[0] == "f" else "whole"
        elif not variable.dtype.startswith("float"):
            yield from ["whole"] if reads_noise(variable) else []
        elif isinstance(op, RandomVariable):
            yield "real"


def reads_noise(graph: Variable) -> bool:
    """Say whether a graph's value, and not only its shape, comes from a random draw."""
    read = (v.owner for v in value_ancestors([graph]) if v.owner)
    return any(isinstance(x.type, RandomType) for node in read for x in node.inputs)


def inlined(dist: Variable) -> Variable:
    """Write a variable out as the graph inside its operation."""
    return dist.owner.op.fgraph.bind(dist.owner.inputs)[dist.index]


def _build(model: Model) -> ModelGraph:
    make_portable()
    values = {rv: _stand_in(rv) for rv in model.basic_RVs}
    stand_ins = {rv: with_dims(value, rv) for rv, value in values.items()}

    def given_parents(graph: Variable, own: Sequence[Variable] = ()) -> Variable:
        others = [rv for rv in values if rv not in own]
        found = {
            v: stand_ins[v] for v in ancestors([graph], others) if v in values and v not in own
        }
        return stand_ins[graph] if graph in found else graph_replace(graph, found, strict=False)

    nodes = {}
    for rv, value in values.items():
        dist, data, bijection = given_parents(rv, rv.owner.outputs), None, None
        if rv in model.observed_RVs:
            _refuse_unfit(rv.name, dist)
            data = _plain(model.rvs_to_values[rv])
        elif (transform := model.rvs_to_transforms[rv]) is not None:
            free = _stand_in(model.rvs_to_values[rv])
            named, inputs = with_dims(free, model.rvs_to_values[rv]), dist.owner.inputs
            bijection = Bijection(
                free,
                _plain(transform.forward(stand_ins[rv], *inputs), model.rvs_to_values[rv]),
                _plain(transform.backward(named, *inputs), rv),
                _plain(transform.log_jac_det(named, *inputs)),
            )
        written = _unwrapped(_plain(dist))
        dist = restated(written, data)
        original = None if dist is written or data is None else written
        nodes[rv.name] = Node(rv.name, dist, value, data, bijection, original)
    return ModelGraph(
        nodes,
        {v.name: _plain(given_parents(v)) for v in model.potentials},
        {v.name: _plain(given_parents(v)) for v in model.deterministics},
    )


def _unwrapped(dist: Variable) -> Variable:
    """See through a CustomDist that only wraps a joint or a censored distribution."""
    if not is_a(dist, CustomSymbolicDistRV) or not dist.owner.op.inline_logprob:
        return dist
    inner = inlined(dist)
    joint = inner.owner and getattr(inner.owner.op, "ndim_supp", 0)
    return inner if joint or is_a(inner, Censored) else dist


def _refuse_unfit(name: str, dist: Variable) -> None:
    if any(isinstance(op, MinibatchOp | MinibatchRandomVariable) for op in operations(dist)):
        raise ValueError(
            f"{name!r} uses Minibatch or total_size, so the model describes no whole data set. "
            "Build the same model on the full data, and pass that with the same fit."
        )
    if not is_random(dist):
        raise ValueError(
            f"{name!r} is an observed Deterministic (from pm.observe), so it has no noise of its "
            "own to replicate. Observe the random variable that it is computed from, or write it "
            "as a CustomDist with dist=."
        )


def _has_dims(variable: Variable) -> bool:
    return hasattr(variable.type, "dims")


def _stand_in(variable: Variable) -> Variable:
    return pt.TensorType(variable.type.dtype, variable.type.shape)(name=variable.name)


def with_dims(tensor: Variable, like: Variable) -> Variable:
    """Give ``tensor`` the named dimensions of ``like``, if that is from ``pymc.dims``."""
    if not _has_dims(like):
        return tensor
    from pytensor.xtensor import as_xtensor

    return as_xtensor(tensor, dims=like.type.dims)


def _plain(graph: Variable, like: Variable | None = None) -> Variable:
    """Lower a graph written with ``pymc.dims`` to ordinary tensors."""
    if (censored := censored_with_dims(graph)) is not None:
        # PyMC has no lowering for it. A bound lacks the dimensions along which it is constant.
        dims = graph.type.dims
        parts = (
            x.expand_dims([d for d in dims if d not in x.type.dims]) if x.type.dims else x
            for x in censored.inputs[:3]
        )
        law, *bounds = (_plain(x, graph if x.type.dims else None) for x in parts)
        return Censored.rv_op(as_distribution(law), *bounds)
    if _has_dims(graph):
        graph = (graph if like is None else graph.transpose(*like.type.dims)).values
    if not any(map(_has_dims, ancestors([graph]))):
        return graph
    return rewrite_graph(copied([graph])[0], include=("lower_xtensor", "canonicalize"))
