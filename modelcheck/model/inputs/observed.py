"""The likelihood and the layout of one variable of a PyMC model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pytensor.graph import Variable

from modelcheck.model.batched import Program
from modelcheck.model.forms import form_of
from modelcheck.model.graph.nodes import ModelGraph, Node, function_of, known_value
from modelcheck.model.inputs.labels import coords_of, dims_of
from modelcheck.model.internals import Op, operation_name
from modelcheck.model.likelihood import Likelihood
from modelcheck.model.outcome import Outcome
from modelcheck.runtime.arguments import Array, Params, require_finite


def observed_values(
    graph: ModelGraph, replaced: Mapping[Variable, Array] | None = None, nodes: Sequence[Node] = ()
) -> dict[Variable, Array]:
    """Map the observed variables, or just ``nodes``, to their data, given ``replaced`` pm.Data."""
    data = dict(replaced or {})
    for node in nodes or graph.observed:
        [values] = Program([], [node.data], data)()
        require_finite(f"The observed {node.name!r}", values[0])
        cast = getattr(node.data, "owner", None)
        if node.discrete and cast and operation_name(cast) == Op.CAST:
            [raw] = Program([], cast.inputs, data)()
            if (raw != values).any():
                raise ValueError(
                    f"The data of {node.name!r} hold fractions, which its integer likelihood cuts "
                    "off. Round the data, or use a continuous likelihood."
                )
        data[node.value] = values[0]
    return data


def likelihood_of(
    model: Any, graph: ModelGraph, node: Node, data: Mapping[Variable, Array], example: Params
) -> Likelihood:
    """Return a variable's likelihood, with any missing values put back in their places."""
    name = public_name(graph, node)
    others = {variable: value for variable, value in data.items() if variable is not node.value}
    template = example[name][0] if node.data is None else data[node.value]
    # A free variable's "data" come with each draw.
    fill = (name, np.ones(template.shape, bool)) if node.data is None else None
    missing = None if name == node.name else _missing_mask(graph, name, data, example)
    if missing is None:
        gaps = form_of(node.dist).missing(template)
        outcome = _outcome(model, name, node, template.shape, gaps)
    elif not node.partly_observed:
        outcome = _outcome(model, name, node, missing.shape)
        outcome = replace(outcome, positions=np.flatnonzero(~missing), n_missing=int(missing.sum()))
    else:
        # The imputed values complete a draw from the whole distribution, so they may stand in it.
        dist, half = node.dist.owner.inputs[0], node
        node = graph.once(("whole", half), lambda: Node(half.name, dist, dist.type(), half.data))
        seen, template = template.ravel(), np.zeros(missing.shape, node.value.dtype)
        template[~missing] = seen
        outcome = _outcome(model, name, node, missing.shape, missing)
        fill = (f"{name}_unobserved", missing)
    support = form_of(node.dist).support(partial(known_value, graph, data))
    outcome = replace(outcome, support=support)
    return Likelihood(graph, node, outcome, others, template, example, fill)


def _outcome(
    model: Any, name: str, node: Node, shape: tuple[int, ...], missing: Array | None = None
) -> Outcome:
    form = form_of(node.dist)
    axis = form.time_axis
    present = np.ones(shape, bool) if missing is None else ~missing
    scored = present.copy()
    if axis is not None:
        np.moveaxis(scored, axis, 0)[: form.n_initial] = False
    positions = None if scored.all() else np.flatnonzero(scored)
    return Outcome(
        name,
        shape,
        dims_of(model, name, len(shape)),
        node.discrete,
        coords_of(model),
        positions=positions,
        scored=positions,
        present=None if missing is None else np.flatnonzero(present),
        n_missing=int((~present).sum()),
        time_axis=axis,
        advice=form.advice,
    )


def public_name(graph: ModelGraph, node: Node) -> str:
    """Undo PyMC's split of a variable with missing values."""
    stem = node.name.removesuffix("_observed")
    return (
        stem if stem in graph.deterministics and f"{stem}_unobserved" in graph.nodes else node.name
    )


def _missing_mask(
    graph: ModelGraph, name: str, data: Mapping[Variable, Array], example: Params
) -> Array:
    """Mark the missing values, by joining ones for them with zeros for the rest."""
    seen, unseen = graph.nodes[f"{name}_observed"], graph.nodes[f"{name}_unobserved"]
    join = function_of(graph, [graph.deterministics[name]], data, seen.value, unseen.value)
    zeros, ones = np.zeros((1, *data[seen.value].shape)), np.ones_like(example[unseen.name])
    return join(example, zeros, ones)[0][0] == 1
