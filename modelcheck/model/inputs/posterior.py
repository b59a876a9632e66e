"""Read a model's draws from a fit, and refuse a fit that belongs to another model or other data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from pytensor.graph import Variable, rewrite_graph
from pytensor.tensor.type import DenseTensorType

from modelcheck.model.batched import Program
from modelcheck.model.graph.nodes import (
    ModelGraph,
    Node,
    copied,
    function_of,
    is_random,
    value_ancestors,
)
from modelcheck.model.inputs.labels import SAMPLE_DIMS, aligned, coords_of, dims_of
from modelcheck.model.inputs.source import divergence_note
from modelcheck.runtime.arguments import Array, Params, finite_floats, require_finite

_SAME_FIT = "Pass the model and the data that produced this fit, or fit again."


@dataclass(frozen=True)
class Posterior:
    """Draws of every free variable, chain after chain along the first axis.

    ``doubt`` says why the draws may not follow the posterior, if there is a reason.
    """

    draws: Params
    n_chains: int
    n_draws: int
    doubt: str | None = None

    def __len__(self) -> int:
        return self.n_chains * self.n_draws

    def take(self, indices: Any) -> Params:
        """Return the draws at ``indices`` as one batch."""
        return {name: values[indices] for name, values in self.draws.items()}

    def spread(self, count: int, rng: np.random.Generator) -> Array:
        """Pick ``count`` random draws, evenly over the chains and along them."""
        return ((np.arange(count) + rng.random(count)) * len(self) / count).astype(int)


def read_posterior(
    tree: xr.DataTree, model: Any, graph: ModelGraph, data: Mapping[Variable, Array]
) -> Posterior:
    """Return the draws in ``tree``, checked against the model and aligned with it."""
    if "posterior" not in tree.children:
        raise ValueError(
            f"idata has no posterior group, only {list(tree.children)}. Fit the model first, or "
            'use kind="prior".'
        )
    group, coords = tree["posterior"].to_dataset(), coords_of(model)
    for dim in SAMPLE_DIMS:
        if dim not in group.dims:
            group = group.drop_vars(dim, errors="ignore").expand_dims(dim)
    missing = [node.name for node in graph.free if node.name not in group]
    if missing:
        raise ValueError(
            f"The posterior lacks the model's free variables {missing}. {_SAME_FIT} "
            "pm.sample(var_names=...) must keep every free variable."
        )
    _compare_data(tree, model, graph, data, coords)

    def read(name: str, ndim: int) -> Array:
        what = f"The posterior of {name!r}"
        values = aligned(group[name], dims_of(model, name, ndim), coords, what, SAMPLE_DIMS).values
        return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])

    draws: Params = {}
    for node in graph.free:
        values = read(node.name, node.value.ndim)
        require_finite(f"The posterior of {node.name!r}", values, "Fit the model again.")
        expected = shape_of(node, model, graph, draws, data)
        if values.shape[1:] != expected:
            raise ValueError(
                f"The posterior of {node.name!r} has shape {values.shape[1:]}, but the model's "
                f"has shape {expected}. {_SAME_FIT}"
            )
        draws[node.name] = values.astype(node.value.dtype, copy=False)
    posterior = Posterior(draws, group.sizes["chain"], group.sizes["draw"], _doubt(tree))
    if not len(posterior):
        raise ValueError("The posterior has no draws. Fit the model again.")
    return posterior


def read_params(
    params: Any, model: Any, graph: ModelGraph, data: Mapping[Variable, Array]
) -> Params:
    """Return the values in a user's ``params`` as a batch of one."""
    if not isinstance(params, Mapping):
        raise TypeError(f"params must map variable names to values, not {type(params).__name__}.")
    names = [node.name for node in graph.free]
    point: Params = {}
    derived = {*graph.deterministics, *(value.name for value in model.value_vars)}
    unknown = [name for name in params if name not in names and name not in derived]
    if unknown:
        raise ValueError(f"params names {unknown}, but the model's free variables are {names}.")
    for node in graph.free:
        if node.name not in params:
            continue
        what, value = f"params[{node.name!r}]", params[node.name]
        if isinstance(value, xr.DataArray):
            value = aligned(
                value, dims_of(model, node.name, node.value.ndim), coords_of(model), what
            )
        value, shape = finite_floats(what, value), shape_of(node, model, graph, point, data)
        if value.shape not in ((), shape):
            raise ValueError(
                f"{what} has shape {value.shape}. Give it the variable's shape {shape}."
            )
        point[node.name] = np.broadcast_to(value, shape).astype(node.value.dtype)[None]
    return point


def shape_of(
    node: Node, model: Any, graph: ModelGraph, earlier: Params, data: Mapping[Variable, Array]
) -> tuple[int, ...]:
    """Work out a free variable's shape, given values of the variables before it."""
    if None not in node.value.type.shape:
        return node.value.type.shape
    dims = dims_of(model, node.name, node.value.ndim)
    if all(dim in model.dim_lengths for dim in dims):
        lengths = Program([], [model.dim_lengths[dim] for dim in dims])()
        return tuple(int(length[0]) for length in lengths)
    shape = graph.once(
        ("shape", node),
        lambda: rewrite_graph(copied([node.dist.shape]), include=("ShapeOpt", "canonicalize")),
    )
    first = {name: values[:1] for name, values in earlier.items()}
    [found] = function_of(graph, shape, data)(first)
    return tuple(found[0].tolist())


def _compare_data(
    tree: xr.DataTree, model: Any, graph: ModelGraph, data: Mapping[Variable, Array], coords: Any
) -> None:
    current = {
        "observed_data": {node.name: data[node.value] for node in graph.observed},
        "constant_data": {
            v.name: v.get_value(borrow=True) for v in model.data_vars if hasattr(v, "get_value")
        },
    }
    for group, variables in current.items():
        stored = tree[group].to_dataset() if group in tree.children else {}
        for name, values in variables.items():
            if name not in stored or stored[name].dtype.kind not in "biuf":
                continue
            what = f"idata.{group}[{name!r}]"
            kept = aligned(stored[name], dims_of(model, name, np.ndim(values)), coords, what).values
            if kept.size == np.size(values) and _agree(kept.ravel(), np.ravel(values), 1e-7):
                continue
            truncated = kept.shape == np.shape(values) and (np.trunc(kept) == values).all()
            raise ValueError(
                f"{what} holds fractions, which the model's integer likelihood cuts off. "
                "Round the data, or use a continuous likelihood."
                if truncated and group == "observed_data"
                else f"The model's {name!r} differs from {what}: the data have changed since the "
                f'fit, as by pm.set_data. {_SAME_FIT} To check new data, use kind="holdout".'
            )


def _agree(stored: Array, computed: Array, tolerance: float, slack: float = 0.0) -> bool:
    stored, computed = stored.astype(float), computed.astype(float)
    spread = np.ptp(stored[np.isfinite(stored)]) if np.isfinite(stored).any() else 0.0
    return np.allclose(
        stored, computed, rtol=tolerance, atol=tolerance * spread + slack, equal_nan=True
    )


def compare_deterministics(
    tree: xr.DataTree,
    model: Any,
    graph: ModelGraph,
    data: Mapping[Variable, Array],
    posterior: Posterior,
) -> None:
    """Recompute the stored Deterministics at one draw, which reveals changed NumPy covariates."""
    group, coords = tree["posterior"].to_dataset(), coords_of(model)
    first = group.isel({dim: 0 for dim in SAMPLE_DIMS if dim in group.dims})
    point = posterior.take(slice(1))
    for name, expression in graph.deterministics.items():
        if name not in group or is_random(expression):
            continue
        what = f"The posterior of {name!r}"
        stored = aligned(first[name], dims_of(model, name, expression.ndim), coords, what).values
        [computed] = function_of(graph, [expression], data)(point)
        if stored.shape != computed.shape[1:] or not (
            _agree(stored, computed[0], 1e-4)
            or _agree(stored, computed[0], 1e-4, _rounding(expression, graph, data, point, stored))
        ):
            raise ValueError(
                f"{what} is not what the model computes from the same draw, so the model or its "
                f"covariates have changed since the fit. {_SAME_FIT} If you edited the draws, "
                f"drop {name!r} from the posterior."
            )


def _rounding(
    expression: Variable,
    graph: ModelGraph,
    data: Mapping[Variable, Array],
    point: Params,
    stored: Array,
) -> float:
    """Bound the rounding error of a result that is far smaller than the terms that cancel in it."""
    terms = [
        v
        for v in value_ancestors([expression])
        if isinstance(v.type, DenseTensorType) and v.dtype.startswith("float")
    ]
    values = function_of(graph, terms, data)(point)
    types = [x.dtype for x in (stored, *values) if x.dtype.kind == "f" and x.size > 1]
    precision = max((np.finfo(dtype).eps for dtype in types), default=np.finfo(float).eps)
    sizes = (np.linalg.norm(x[np.isfinite(x)].astype(float)) for x in values)
    return float(16 * precision * max(sizes, default=0.0))


def _doubt(tree: xr.DataTree) -> str | None:
    if "sample_stats" in tree.children and tree["sample_stats"].data_vars:
        return divergence_note(tree)
    group = tree["posterior"]
    if (
        "inference_library" in group.attrs
        or group.sizes.get("chain", 1) == 1
        or "fit" in tree.children
    ):
        return "The fit has no sampler statistics, so it is taken for a variational approximation."
    return None
