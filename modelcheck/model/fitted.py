"""Build the subjects of a check from a PyMC model and its fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pytensor.graph import Variable

from modelcheck.model import families
from modelcheck.model.batched import Program
from modelcheck.model.censoring import with_true_bounds
from modelcheck.model.graph import ModelGraph, Node, Params, function_of, graph_of
from modelcheck.model.hierarchy import operation_name
from modelcheck.model.labels import coords_of, dims_of
from modelcheck.model.likelihood import Likelihood
from modelcheck.model.outcome import Outcome
from modelcheck.model.posterior import Posterior, compare_deterministics, read_posterior, shape_of
from modelcheck.model.potentials import judge_potentials
from modelcheck.model.source import Source
from modelcheck.model.subject import Subject, choose
from modelcheck.stats.arguments import Array, require_finite
from modelcheck.stats.blocks import stream


def fitted_subjects(
    source: Source,
    var_names: Any,
    seed: int,
    need_fit: bool,
    holdout: Any,
    potentials_are_prior: bool,
) -> list[Subject]:
    """Return the chosen variables, after checking that the fit belongs to the model."""
    model, tree = source.model, source.tree
    graph = graph_of(model)
    if not graph.observed:
        raise ValueError(
            f"The model's only likelihood is the Potential {list(graph.potentials)}, from which no "
            "data can be replicated. Write it as pm.CustomDist(logp=..., observed=...)."
            if graph.potentials
            else "The model has no observed variable. Give one its data with observed=."
        )
    data = observed_values(graph)
    posterior = None
    if tree is not None and graph.free and (need_fit or "posterior" in tree.children):
        posterior = read_posterior(tree, model, graph, data)
        compare_deterministics(tree, model, graph, data, posterior)
    elif need_fit and graph.free:
        raise ValueError('idata is None. Pass the fit from pm.sample, or use kind="prior".')
    elif not graph.free:
        posterior = Posterior({}, n_chains=4, n_draws=1000)
    observed = {_public_name(graph, node): node for node in graph.observed}
    nodes = {node.name: node for node in graph.nodes.values()} | observed
    named = {v.name: v.get_value(borrow=True) for v in model.data_vars if hasattr(v, "get_value")}
    named |= {name: data[node.value] for name, node in observed.items()}
    subjects = []
    for name in choose(var_names, list(observed), [node.name for node in graph.free]):
        node = nodes[name]
        if node.data is None:
            likelihood = _latent_level(model, graph, node, data, posterior)
        else:
            likelihood = likelihood_of(model, graph, node, data)
        subject = subject_of(likelihood, source, posterior, {**source.columns, **named})
        subject = judge_potentials(subject, potentials_are_prior)
        if holdout is not None:
            from modelcheck.model.holdout import held_out

            subject = held_out(subject, holdout)
        subjects.append(with_true_bounds(subject, stream(seed, 90)))
    return subjects


def observed_values(
    graph: ModelGraph, replaced: Mapping[Variable, Any] | None = None
) -> dict[Variable, Any]:
    """Map each observed variable to its data, with any ``pm.Data`` in ``replaced`` swapped in."""
    data = dict(replaced or {})
    for node in graph.observed:
        [values] = Program([], [node.data], data)()
        require_finite(f"The observed {node.name!r}", values[0])
        if node.discrete and node.data.owner and operation_name(node.data.owner) == "Cast":
            [raw] = Program([], node.data.owner.inputs, data)()
            if (raw != values).any():
                raise ValueError(
                    f"The data of {node.name!r} hold fractions, which its integer likelihood cuts "
                    "off. Round the data, or use a continuous likelihood."
                )
        data[node.value] = values[0]
    return data


def subject_of(
    likelihood: Likelihood, source: Source, posterior: Posterior | None, named: Mapping[str, Any]
) -> Subject:
    outcome = likelihood.outcome
    if not outcome.size:
        raise ValueError(f"{outcome.name!r} has no observations to check. Give it data.")
    [y] = outcome.pick(likelihood.observed(posterior.take(slice(1)) if posterior else {}))
    notes = []
    if outcome.n_missing:
        notes.append(
            f"{outcome.n_missing} missing values of {outcome.name} are left out of the data and of "
            "every replicate."
        )
    latent = likelihood.node.data is None
    return Subject(
        outcome, y, source, likelihood, posterior, latent=latent, named=named, notes=tuple(notes)
    )


def likelihood_of(
    model: Any, graph: ModelGraph, node: Node, data: Mapping[Variable, Any]
) -> Likelihood:
    """Return an observed variable's likelihood, with any missing values put back in their places."""
    name, template = _public_name(graph, node), data[node.value]
    others = {variable: value for variable, value in data.items() if variable is not node.value}
    if name == node.name:
        return Likelihood(
            graph, node, _outcome(model, name, node, template.shape), others, template
        )
    missing = _missing_mask(model, graph, name, data)
    if not node.partly_observed:
        outcome = _outcome(model, name, node, missing.shape)
        outcome = replace(outcome, positions=np.flatnonzero(~missing), n_missing=int(missing.sum()))
        return Likelihood(graph, node, outcome, others, template)
    # The imputed values complete a draw from the whole distribution, so they may stand in it.
    dist = node.dist.owner.inputs[0]
    whole = graph.once(("whole", node), lambda: Node(node.name, dist, dist.type(), node.data))
    filled = np.zeros(missing.shape, whole.value.dtype)
    filled[~missing] = template.ravel()
    outcome = _outcome(model, name, whole, missing.shape, missing)
    return Likelihood(graph, whole, outcome, others, filled, (f"{name}_unobserved", missing))


def _latent_level(
    model: Any,
    graph: ModelGraph,
    node: Node,
    data: Mapping[Variable, Any],
    posterior: Posterior | None,
) -> Likelihood:
    if posterior is None:
        raise ValueError(f"{node.name!r} is a free variable, so its check needs a posterior.")
    template = posterior.draws[node.name][0]
    outcome = _outcome(model, node.name, node, template.shape)
    return Likelihood(
        graph, node, outcome, data, template, (node.name, np.ones(template.shape, bool))
    )


def _outcome(
    model: Any, name: str, node: Node, shape: tuple[int, ...], missing: Array | None = None
) -> Outcome:
    axis = families.time_axis(node.dist)
    present = np.ones(shape, bool) if missing is None else ~missing
    scored = present.copy()
    if axis is not None:
        np.moveaxis(scored, axis, 0)[: families.n_initial(node.dist)] = False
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
    )


def _public_name(graph: ModelGraph, node: Node) -> str:
    """Undo PyMC's split of a variable with missing values."""
    stem = node.name.removesuffix("_observed")
    return (
        stem if stem in graph.deterministics and f"{stem}_unobserved" in graph.nodes else node.name
    )


def _missing_mask(model: Any, graph: ModelGraph, name: str, data: Mapping[Variable, Any]) -> Array:
    """Mark the missing values, by joining ones for them with zeros for the rest."""
    seen, unseen = graph.nodes[f"{name}_observed"], graph.nodes[f"{name}_unobserved"]
    example: Params = {}
    for node in graph.lineage(seen.dist):
        example[node.name] = np.ones(
            (1, *shape_of(node, model, graph, example, data)), node.value.dtype
        )
    join = function_of(graph, [graph.deterministics[name]], data, seen.value, unseen.value)
    [joined] = join(
        example,
        np.zeros((1, *data[seen.value].shape)),
        np.ones((1, *[1] * unseen.value.ndim)),
        rng=stream(0),
    )
    return joined[0] == 1
