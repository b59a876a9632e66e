"""A variable's likelihood on held-out rows. The model's own data are never replaced."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import Variable

from modelcheck.model.graph.nodes import held_value, value_ancestors
from modelcheck.model.inputs.labels import dims_of
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.inputs.observed import likelihood_of, observed_values
from modelcheck.model.inputs.unseen import with_unseen_effects
from modelcheck.model.likelihood import Likelihood
from modelcheck.runtime.arguments import Array, finite_floats


def held_out(subject: ModelledSubject, holdout: Any) -> ModelledSubject:
    """Return the subject for the new values of ``pm.Data`` in ``holdout``."""
    trained, model, name = subject.likelihood, subject.source.model, subject.outcome.name
    if subject.latent or trained.outcome.n_missing:
        raise ValueError(
            f"{name!r} is free or has missing values, so it has no pm.Data to replace. "
            'Use kind="holdout" on a variable that is observed through pm.Data.'
        )
    new = _read(holdout, model)
    _require_complete(trained, new)
    graph, node, n = trained.graph, trained.node, len(trained.template)
    if (kept := trained.form.training_rows_needed(n)) is None:
        raise ValueError(
            f"Held-out values of {name!r} cannot be conditioned on the training values under its "
            'joint likelihood. Fit all the data, and use kind="calibrated".'
        )
    values = observed_values(graph, new, [node])[node.value]
    if np.array_equal(values, trained.template):
        raise ValueError(
            f"holdout gives {name!r} its training values. Pass rows that the fit never saw."
        )
    # A dependent likelihood is evaluated on the training rows that matter, and then the new ones.
    along = trained.outcome.time_axis or 0
    if kept:
        new = {
            v: np.concatenate([v.get_value().take(range(-kept, 0), along), x], along)
            for v, x in new.items()
        }
    data = {**trained.data, **new, **_dim_lengths(model, new)}
    data = observed_values(
        graph, data, [o for o in graph.observed if o is node or o in graph.parents(node.dist)]
    )
    likelihood = likelihood_of(model, graph, node, data, trained.example)
    outcome = likelihood.outcome
    coords = {dim: labels for dim, labels in outcome.coords.items() if dim != outcome.dims[along]}
    coords[outcome.dims[along]] = pd.RangeIndex(-kept, values.shape[along])
    likelihood = replace(
        likelihood, outcome=replace(outcome, coords=coords, present=outcome.scored)
    )
    if kept and (given := likelihood.form.given_first(likelihood.template[:kept])) is not None:
        likelihood = _later_rows(likelihood, given, kept)
    likelihood, unseen = with_unseen_effects(likelihood, trained)
    named = {v.name: x for v, x in new.items()}
    [y] = likelihood.outcome.pick(likelihood.template[None])
    return replace(
        subject, outcome=likelihood.outcome, y=y, likelihood=likelihood, named=named, unseen=unseen
    )


def _read(holdout: Any, model: Any) -> dict[Variable, Array]:
    if not isinstance(holdout, Mapping | pd.DataFrame):
        raise TypeError(
            f"holdout must map pm.Data names to new values, not be {type(holdout).__name__}."
        )
    known, new = {v.name: v for v in model.data_vars if hasattr(v, "get_value")}, {}
    for name in holdout:
        if name not in known:
            raise ValueError(
                f"holdout names {name!r}, but the model's pm.Data are {list(known)}. Put the "
                "response and its covariates in pm.Data, and use those names."
            )
        values, old = holdout[name], known[name].get_value(borrow=True)
        dims = dims_of(model, name, old.ndim)
        if set(getattr(values, "dims", ())) == set(dims):
            values = values.transpose(*dims) if dims else values
        values = finite_floats(f"holdout[{name!r}]", values)
        if values.ndim != old.ndim:
            raise ValueError(
                f"holdout[{name!r}] has shape {values.shape}. Lay it out like the training "
                f"values, {old.shape}."
            )
        if old.dtype.kind != "f" and (values % 1).any():
            raise ValueError(
                f"holdout[{name!r}] has fractions, but the model holds it as {old.dtype}. Round "
                "them, or make the pm.Data a float."
            )
        new[known[name]] = values.astype(old.dtype)
    return new


def _require_complete(trained: Likelihood, new: Mapping[Variable, Array]) -> None:
    """Refuse to pair new responses with training covariates."""
    graph, node = trained.graph, trained.node
    axis = trained.outcome.time_axis or 0
    parents = [parent.data for parent in graph.parents(node.dist) if parent.data is not None]
    n, old_shapes = trained.template.shape[axis], {v: v.get_value(borrow=True).shape for v in new}
    lengths = {new[v].shape[shape.index(n)] for v, shape in old_shapes.items() if n in shape}
    if len(lengths) > 1:
        raise ValueError(
            f"The arrays in holdout have different numbers of rows, {sorted(lengths)}. Give each "
            "one value for each new row."
        )
    for leaf in value_ancestors([node.data, node.dist, *parents]):
        old = held_value(leaf)
        if leaf in new or old is None or n not in old.shape:
            continue
        if hasattr(leaf, "get_value"):
            raise ValueError(
                f"holdout lacks {leaf.name!r}, which has a value for each training row. Add it."
            )
        raise ValueError(
            f"The likelihood of {node.name!r} reads a NumPy array of shape {old.shape}, which "
            "holdout cannot replace. Put the response and its covariates in pm.Data."
        )


def _dim_lengths(model: Any, new: Mapping[Variable, Array]) -> dict[Variable, Array]:
    return {
        model.dim_lengths[dim]: np.asarray(length)
        for variable, values in new.items()
        for dim, length in zip(
            dims_of(model, variable.name, values.ndim), values.shape, strict=True
        )
        if dim in model.dim_lengths
    }


def _later_rows(likelihood: Likelihood, dist: Variable, n: int) -> Likelihood:
    """Return the likelihood of all but the first ``n`` rows, which follow ``dist``."""
    template = likelihood.template
    node = replace(likelihood.node, dist=dist, value=pt.vector())
    outcome = replace(likelihood.outcome, positions=np.arange(n, len(template)))
    graph = likelihood.graph.with_nodes(node)
    return replace(likelihood, graph=graph, node=node, outcome=outcome, template=template[n:])
