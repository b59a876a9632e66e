"""Whole data sets from a model, and a copy of the model that can hold them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pytensor
import xarray as xr
from pytensor.graph import Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import toposort

from modelcheck.model.design.design import find_design
from modelcheck.model.forms.purchases import Customers
from modelcheck.model.graph.densities import logp_graph
from modelcheck.model.graph.nodes import (
    ModelGraph,
    graph_of,
    held_value,
    value_ancestors,
    with_dims,
)
from modelcheck.model.graph.prior import ImproperPriorError, Prior
from modelcheck.model.inputs.fitted import fitted_subjects
from modelcheck.model.inputs.labels import aligned, coords_of, dims_of
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.inputs.observed import likelihood_of, observed_values, public_name
from modelcheck.model.inputs.posterior import read_params
from modelcheck.model.inputs.source import read_source
from modelcheck.model.internals import CustomDistRV, Op, operation_name
from modelcheck.runtime.arguments import Array, Params, finite_floats
from modelcheck.runtime.digest import digest

# The values of each observed variable, by the name that the model gives it.
type Data = dict[str, Array]


@dataclass(frozen=True)
class Truth:
    """Where the parameters of a simulated data set come from.

    Each set takes one row of ``draws``, and draws any other free variable from its prior.
    """

    kind: str
    draws: Params


@dataclass(frozen=True)
class Blueprint:
    """A model, pickled, and what a study needs to know of it.

    ``held`` names the observed variables that keep their data. ``notes`` say why the simulated
    sets only approximate the model's own.
    """

    packed: bytes
    formula_data: tuple[Any, ...]
    held: tuple[str, ...]
    notes: tuple[str, ...]


def read_blueprint(model: Any, idata: Any, params: Any, potentials: str) -> tuple[Blueprint, Truth]:
    """Check that the model's data can be simulated, and say from what."""
    if idata is not None and params is not None:
        raise ValueError("idata and params both say where the data sets come from. Pass one.")
    source = read_source(idata, model)
    if source.model is None:
        raise ValueError("model is None, and no `with model:` block is open. Pass the model.")
    subjects = fitted_subjects(source, need_fit=idata is not None, potentials=potentials)
    source, posterior = subjects[0].source, subjects[0].posterior
    graph = graph_of(source.model)
    above = {up for node in graph.free for up in graph.parents(node.dist)}
    held = tuple(node.name for node in graph.observed if node in above)
    if len(held) == len(graph.observed):
        raise ValueError(
            f"Free variables depend on all of the observed {list(held)}, so none can be simulated "
            "given them. Remove the variables that only predict from the data."
        )
    notes = [f"{name} keeps its data, since free variables depend on it." for name in held]
    notes += [note for subject in subjects for note in _doubts(subject, graph)]
    formula_data = () if source.predictors is None else (source.columns, source.predictors)
    blueprint = Blueprint(cloudpickle.dumps(source.model), formula_data, held, tuple(notes))
    if params is not None:
        point = read_params(params, source.model, graph, observed_values(graph))
        return blueprint, Truth("params", point)
    if idata is not None and posterior is not None:
        return blueprint, Truth("posterior", posterior.draws)
    return blueprint, Truth("prior", {})


def _doubts(subject: ModelledSubject, graph: ModelGraph) -> tuple[str, ...]:
    if trees := subject.likelihood.trees:
        raise ValueError(
            f"The trees of {trees[0]!r} hold the real response, so a copy of the model cannot be "
            "fitted to other data. Build, fit and check a model for each simulated data set."
        )
    if subject.likelihood.graph is not graph and not isinstance(subject.likelihood.form, Customers):
        raise ValueError(
            f"The censoring bounds of {subject.outcome.name!r} were taken from its values, so they "
            "do not suit a simulated data set. Give every row the bound that it really had."
        )
    leaks = find_design(subject, None, unasked=False).notes
    return (*leaks, *(subject.notes if subject.calibration == "approximate" else ()))


class Twin:
    """A private copy of a blueprint's model, whose observed values can be replaced."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.model = model = cloudpickle.loads(blueprint.packed)
        model.formula_data = blueprint.formula_data
        graph = graph_of(model)
        values = observed_values(graph)
        self.observed: Data = {node.name: values[node.value].copy() for node in graph.observed}
        self.slots: dict[str, Variable] = {}
        self._held = blueprint.held
        self._mirrors: dict[str, Variable] = {}
        laws = [*(node.dist for node in graph.nodes.values()), *graph.potentials.values()]
        read = set(value_ancestors(laws))
        for node in graph.observed:
            self._open(node.name)
            sources = set(value_ancestors([node.data])) - read
            # Left in, the real response would be taken for a covariate of the simulated one.
            model.data_vars = [v for v in model.data_vars if v not in sources]
            bare: Any = node.data
            while bare.owner and operation_name(bare.owner) in (Op.CAST, Op.SPECIFY_SHAPE):
                bare = bare.owner.inputs[0]
            if bare in sources and hasattr(bare, "set_value"):
                self._mirrors[node.name] = bare
        self.graph = graph_of(model)

    def _open(self, name: str) -> None:
        model, values = self.model, self.observed[name]
        rv = model[name]
        self.slots[name] = pytensor.shared(values, name=f"{name}__simulated", shape=values.shape)
        value = with_dims(self.slots[name], model.rvs_to_values[rv])
        model.values_to_rvs.pop(model.rvs_to_values[rv], None)
        model.rvs_to_values[rv], model.values_to_rvs[value], rv.tag.observations = value, rv, value

    def hold(self, data: Data) -> None:
        """Make ``data`` the model's observed values."""
        for name, values in data.items():
            self.slots[name].set_value(values)
            if name in self._mirrors:
                self._mirrors[name].set_value(values.astype(self._mirrors[name].dtype))

    def labelled(self, data: Data) -> xr.Dataset:
        """Return ``data`` as the observed_data group of a fit."""
        arrays = {name: (dims_of(self.model, name, x.ndim), x) for name, x in data.items()}
        group, coords = xr.Dataset(arrays), coords_of(self.model)
        return group.assign_coords(
            {dim: (dim, np.asarray(x)) for dim, x in coords.items() if dim in group.dims}
        )

    def parameters(self, truth: Truth, rng: np.random.Generator) -> Params:
        """Draw a value of every free variable, as a batch of one."""
        row = rng.integers(max(map(len, truth.draws.values()), default=1))
        given = {name: x[[row]] for name, x in truth.draws.items()}
        rest = [node for node in self.graph.free if node.name not in given]
        if not rest:
            return given
        try:
            return Prior(self.graph, rest, self._leaves(self.observed)).draw_constrained(
                1, rng, given
            )
        except ImproperPriorError as error:
            problem = str(error).replace("use another kind", "pass idata= or its value in params=")
            raise ImproperPriorError(problem) from error

    def simulate(self, params: Params, rng: np.random.Generator) -> Data:
        """Draw every observed variable, parents first."""
        data = dict(self.observed)
        for node in self.graph.observed:
            if node.name not in self._held:
                law = likelihood_of(self.model, self.graph, node, self._leaves(data), params)
                try:
                    [drawn] = law.sample(params, 1, rng)
                except NotImplementedError as error:
                    raise TypeError(
                        f"{node.name!r} cannot be simulated. Give its CustomDist random= or dist=."
                    ) from error
                seen = drawn[~law.fill[1]] if law.fill else drawn
                data[node.name] = self._checked(node.name, seen, f"The simulated {node.name!r}")
        return data

    def read(self, generated: Any, params: Params) -> Data:
        """Check what a user's generator returned. Variables that it leaves out keep their data."""
        nodes = {public_name(self.graph, node): node for node in self.graph.observed}
        if not isinstance(generated, Mapping) and len(nodes) == 1:
            generated = dict.fromkeys(nodes, generated)
        if not isinstance(generated, Mapping) or not generated or set(generated) - set(nodes):
            found = list(generated) if isinstance(generated, Mapping) else type(generated).__name__
            raise ValueError(
                f"generator returned {found}. Return a mapping from the observed {list(nodes)} to "
                "new values."
            )
        data = dict(self.observed)
        for name, values in generated.items():
            node, what = nodes[str(name)], f"The generator's {name!r}"
            law = likelihood_of(self.model, self.graph, node, self._leaves(self.observed), params)
            outcome = law.outcome
            if isinstance(values, xr.DataArray):
                values = aligned(values, outcome.dims, outcome.coords, what)
            if np.shape(values) != outcome.shape:
                raise ValueError(
                    f"{what} has shape {np.shape(values)}. Give it the shape {outcome.shape}."
                )
            if outcome.n_missing:
                values = np.ravel(values)[outcome.present if law.fill else outcome.positions]
            data[node.name] = self._checked(node.name, values, what)
        return data

    def _checked(self, name: str, values: Any, what: str) -> Array:
        like, numbers = self.observed[name], finite_floats(what, values)
        if like.dtype.kind != "f" and (numbers % 1).any():
            raise ValueError(f"{what} holds fractions, but its likelihood is discrete. Round them.")
        return numbers.astype(like.dtype).reshape(like.shape)

    def _leaves(self, data: Data) -> dict[Variable, Array]:
        return {self.graph.nodes[name].value: values for name, values in data.items()}

    @cached_property
    def example(self) -> Params:
        """Placeholders in the shape of each free variable."""
        source = read_source(None, self.model)
        return fitted_subjects(source, need_fit=False, potentials="prior")[0].likelihood.example

    def fingerprint(self) -> str:
        """Hash the model's distributions and data, in the same way in every process."""
        graph, graphs = self.graph, list(self.graph.potentials.values())
        for node in graph.nodes.values():
            graphs += [node.dist, *(node.bijection or ())]
            if isinstance(node.dist.owner.op, CustomDistRV):
                graphs += filter(lambda found: found is not None, [logp_graph(graph, node)])
        return digest([list(graph.nodes), self.observed, list(_steps(graphs))])


def _steps(graphs: list[Variable]) -> Iterator[Any]:
    numbers: dict[Variable, int] = {}
    for node in toposort(graphs):
        op = node.op
        yield type(op).__name__, str(getattr(op, "scalar_op", ""))
        yield [str(getattr(op, name)) for name in getattr(op, "__props__", ())]
        yield [getattr(op, name, None) for name in ("_random_fn", "epsilon")]
        for variable in (*node.inputs, *node.outputs):
            if variable not in numbers:
                numbers[variable] = len(numbers)
                yield variable.name, held_value(variable)
            yield numbers[variable]
        if isinstance(op, HasInnerGraph):
            yield from _steps(list(op.inner_outputs))
