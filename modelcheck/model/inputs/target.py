"""A PyMC distribution or model as the target of a Stein test."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from modelcheck.model.graph.densities import logp_graph, point_mass_family
from modelcheck.model.graph.nodes import ModelGraph, Node, graph_of
from modelcheck.model.graph.objective import Objective
from modelcheck.model.inputs.observed import observed_values
from modelcheck.model.inputs.posterior import read_posterior, shape_of
from modelcheck.model.inputs.source import read_source
from modelcheck.model.internals import CircularTransform, change_dist_size
from modelcheck.runtime.arguments import Array, Params, finite_floats
from modelcheck.stats.stein.target import Target, whole_space

VALUES_AT_ONCE = 2**20


@dataclass(frozen=True)
class TargetRows:
    """A target with the rows to judge, in the coordinates in which it is differentiated."""

    target: Target
    rows: Array
    labels: tuple[str, ...]
    n_chains: int | None = None
    transformed: bool = False


def distribution_target(dist: Any, values: Array) -> TargetRows:
    """Return the target for rows that are each a draw of ``dist``, or several independent ones."""
    if not hasattr(getattr(dist.owner, "op", None), "ndim_supp"):
        raise TypeError(
            "target is a tensor but not a distribution. Pass one such as pm.Gamma.dist(2, 1), and "
            "wrap a transformed one in pm.CustomDist.dist(dist=...)."
        )
    shape, row = dist.type.shape, values.shape[1:]
    if None in shape:
        shape = tuple(dist.shape.eval(mode="FAST_COMPILE").tolist())
    extra = () if np.prod(row) == np.prod(shape) else row[: max(0, len(row) - len(shape))]
    if np.prod(row) != np.prod(shape) and (*extra, *shape) != row:
        raise ValueError(
            f"Rows of x have shape {row}, but a draw of the target has shape {shape}. The target "
            "describes one row; for parameters that differ between rows, use ksd_check."
        )
    # Only constraints that tie the columns together, such as a simplex, need a transform.
    options = {} if dist.owner.op.ndim_supp else {"default_transform": None}
    model = pm.Model(model=None)
    model.register_rv(change_dist_size(dist, extra, expand=True), "x", **options)
    return _target(model, {"x": values.reshape(len(values), *extra, *shape)}, None)


def model_target(model: Any, x: Any) -> TargetRows:
    """Return the model's posterior as a target, with the draws ``x`` on the unconstrained scale."""
    if isinstance(x, xr.DataTree) and x.data_vars and "posterior" not in x.children:
        x = x.to_dataset()
    if isinstance(x, xr.DataArray) and "draw" in x.dims and x.name is not None:
        x = x.to_dataset()
    if isinstance(x, xr.Dataset):
        x = xr.DataTree.from_dict({"posterior": x.unstack()})
    source = read_source(x if isinstance(x, xr.DataTree) else None, model)
    graph = graph_of(source.model)
    if not graph.free:
        raise ValueError("target has no free variable, so it has no draws to judge. Use ksd_check.")
    if source.tree is None:
        return _target(source.model, *_read_arrays(x, source.model, graph))
    posterior = read_posterior(source.tree, source.model, graph, observed_values(graph))
    return _target(source.model, posterior.draws, posterior.n_chains)


def _read_arrays(x: Any, model: Any, graph: ModelGraph) -> tuple[Params, int | None]:
    names = [node.name for node in graph.free]
    if not isinstance(x, Mapping | pd.DataFrame) and len(names) == 1:
        x = {names[0]: x}
    if not isinstance(x, Mapping | pd.DataFrame) or any(name not in x for name in names):
        raise ValueError(
            f"x must hold draws of the model's free variables {names}. Pass an InferenceData, a "
            "Dataset, or a mapping from those names to arrays."
        )
    draws: Params = {}
    leading = set()
    for node in graph.free:
        values = finite_floats(f"x[{node.name!r}]", x[node.name])
        shape = shape_of(node, model, graph, draws, observed_values(graph))
        lead = values.shape[: max(0, values.ndim - len(shape))]
        leading.add(lead)
        if (*lead, *shape) != values.shape or len(lead) not in (1, 2) or len(leading) > 1:
            raise ValueError(
                f"x[{node.name!r}] has shape {values.shape}, and the variable has shape {shape}. "
                "Put the same number of draws, or of chains and draws, in front for every variable."
            )
        draws[node.name] = values.reshape(-1, *shape)
    return draws, lead[0] if len(lead) == 2 else None


def _target(model: Any, draws: Params, n_chains: int | None) -> TargetRows:
    graph = graph_of(model)
    for node in graph.nodes.values():
        _refuse_unsuitable(graph, node, draws.get(node.name))
    draws = {node.name: draws[node.name].astype(node.value.dtype) for node in graph.free}
    smooth = [node for node in graph.free if not node.discrete]
    counts = [node for node in graph.free if node.discrete]
    nodes = list(graph.nodes.values())
    data = observed_values(graph)
    objective = Objective(graph, data, smooth, nodes, draws, jacobian=smooth, potentials=True)
    objective.scale = np.full(objective.size, 1e-3)
    n = len(draws[graph.free[0].name])
    free = objective.pack(draws) if smooth else np.empty((n, 0))
    rows = np.hstack([free, *(draws[node.name].reshape(n, -1) for node in counts)], dtype=float)
    widths = [objective.slices[node].stop - objective.slices[node].start for node in smooth]
    widths += [draws[node.name][0].size for node in counts]
    spans = dict(
        zip(smooth + counts, np.split(np.arange(sum(widths)), np.cumsum(widths)), strict=False)
    )
    step = max(1, VALUES_AT_ONCE // (rows.shape[1] + sum(values.size for values in data.values())))

    def evaluate(points: Array, gradient: bool) -> Array:
        results = np.zeros(points.shape if gradient else len(points))
        for start in range(0, len(points), step):
            part, out = points[start : start + step], results[start : start + step]
            held = {
                node.name: part[:, spans[node]]
                .reshape(-1, *draws[node.name].shape[1:])
                .astype(node.value.dtype)
                for node in counts
            }
            if gradient:
                out[:, : objective.size] = objective(part[:, : objective.size], held)[1]
            else:
                out[:] = objective.value(part[:, : objective.size], held)
        return results

    labels: list[str] = []
    bounds, moved = whole_space(rows.shape[1]), False
    for node, span in spans.items():
        rv = model[node.name]
        name = model.rvs_to_values[rv].name
        labels += [name] if len(span) == 1 else [f"{name}[{i}]" for i in range(len(span))]
        moved |= node.bijection is not None
        if isinstance(model.rvs_to_transforms[rv], CircularTransform):
            bounds[:, span] = [[-np.pi], [np.pi]]
        if node.bijection is not None:
            _require_round_trip(objective, node, rows, draws)
    target = Target(
        score=lambda points: evaluate(points, True),
        logp=lambda points: evaluate(points, False),
        bounds=bounds,
        integer=np.arange(rows.shape[1]) >= objective.size,
    )
    return TargetRows(target, rows, tuple(labels), n_chains, moved)


def _require_round_trip(objective: Objective, node: Node, rows: Array, draws: Params) -> None:
    """Refuse draws that break a constraint, which the transform would quietly repair."""
    given = draws[node.name].reshape(len(rows), -1)
    back = objective.unpack(rows[:, : objective.size], draws)[node.name].reshape(given.shape)
    wrong = np.flatnonzero(~np.isclose(back, given, 1e-4, 1e-4 * np.abs(given).mean()).all(axis=1))
    if len(wrong):
        raise ValueError(
            f"{len(wrong)} draw(s) of {node.name!r} in x lie outside the target's support, the "
            f"first in row {wrong[0]}, so the target cannot have produced them. Check both."
        )


def _refuse_unsuitable(graph: ModelGraph, node: Node, values: Array | None) -> None:
    if values is not None and (family := point_mass_family(node.dist)):
        raise ValueError(
            f"The target's {node.name!r} uses {family}, which has a point mass, and a Stein test "
            "needs a density. Use mmd_test against draws from the target."
        )
    if values is not None and node.discrete and (values != np.rint(values)).any():
        row = np.argwhere(values != np.rint(values))[0]
        raise ValueError(
            f"The target's {node.name!r} is integer-valued, but x has {values[tuple(row)]} in row "
            f"{row[0]}. Pass whole numbers, or a continuous target."
        )
    if logp_graph(graph, node) is None:
        raise ValueError(
            f"The target's {node.name!r} has no fixed log-density: it has random parameters or can "
            "only be simulated. Fix the parameters, or use mmd_test against draws from it."
        )
