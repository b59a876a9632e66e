"""Build the subjects of a check from a PyMC model and its fit."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph import Variable

from modelcheck.model.graph.densities import derived
from modelcheck.model.graph.nodes import ModelGraph, graph_of, known_value
from modelcheck.model.graph.prior import Prior
from modelcheck.model.inputs.holdout import held_out
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.inputs.observed import likelihood_of, observed_values, public_name
from modelcheck.model.inputs.posterior import (
    Posterior,
    compare_deterministics,
    read_posterior,
    shape_of,
)
from modelcheck.model.inputs.potentials import judge_potentials
from modelcheck.model.inputs.recovered import with_recovered
from modelcheck.model.inputs.source import Source
from modelcheck.model.inputs.subject import choose
from modelcheck.model.likelihood import Likelihood
from modelcheck.runtime.arguments import Array, Params, one_of
from modelcheck.runtime.streams import Stream, stream


def fitted_subjects(
    source: Source,
    var_names: Any = None,
    *,
    seed: int = 0,
    need_fit: bool = True,
    holdout: Any = None,
    potentials: str = "auto",
) -> list[ModelledSubject]:
    """Return the chosen variables, after checking that the fit belongs to the model."""
    one_of("potentials", potentials, ("auto", "prior"))
    source = with_recovered(source, stream(seed, Stream.RECOVERED))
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
    example = posterior.take(slice(1)) if posterior else _placeholders(model, graph, data)
    observed = {public_name(graph, node): node for node in graph.observed}
    named = {v.name: v.get_value(borrow=True) for v in model.data_vars if hasattr(v, "get_value")}
    named = {**source.columns, **named, **{name: data[n.value] for name, n in observed.items()}}
    subjects = []
    for name in choose(var_names, list(observed), [node.name for node in graph.free]):
        node = observed.get(name) or graph.nodes[name]
        if node.data is None and posterior is None:
            raise ValueError(f"{name!r} is a free variable, so its check needs a posterior.")
        likelihood = likelihood_of(model, graph, node, data, example)
        if node.is_trees or (likelihood.trees and holdout is not None):
            raise ValueError(
                f"The trees of {(likelihood.trees or [name])[0]!r} are known only by their "
                "posterior draws at the fitted rows. Check the observed variable on those rows, "
                "with the default kind."
            )
        subject = _subject(likelihood, source, posterior, named)
        subject = judge_potentials(subject, potentials == "prior")
        if holdout is not None:
            subject = held_out(subject, holdout)
        subjects.append(as_really_drawn(subject, stream(seed, Stream.CENSORING)))
    return subjects


def _placeholders(model: Any, graph: ModelGraph, data: Mapping[Variable, Array]) -> Params:
    """Return ones in the shape of each free variable."""
    ones: Params = {}
    for node in graph.free:
        ones[node.name] = np.ones((1, *shape_of(node, model, graph, ones, data)), node.value.dtype)
    return ones


def _subject(
    likelihood: Likelihood, source: Source, posterior: Posterior | None, named: Mapping[str, Any]
) -> ModelledSubject:
    outcome, latent = likelihood.outcome, likelihood.node.data is None
    if not outcome.size:
        raise ValueError(f"{outcome.name!r} has no observations to check. Give it data.")
    if latent:
        _require_unconstrained(likelihood)
    elif likelihood.node.written is not None:
        _require_same_density(likelihood)
    [y] = outcome.pick(likelihood.observed(likelihood.example))
    note = (
        f"{outcome.n_missing} missing values of {outcome.name} are left out of the data and of "
        "every replicate."
    )
    notes = (*source.notes, note) if outcome.n_missing else source.notes
    return ModelledSubject(
        outcome=outcome,
        y=y,
        source=source,
        likelihood=likelihood,
        posterior=posterior,
        latent=latent,
        named=named,
        notes=notes,
    )


def as_really_drawn(subject: ModelledSubject, rng: np.random.Generator) -> ModelledSubject:
    """Let the likelihood's form replace any input that was written from the response."""
    likelihood, outcome = subject.likelihood, subject.outcome
    if subject.latent:
        return subject
    known = partial(known_value, likelihood.graph, likelihood.data)
    real = likelihood.form.replicable(known, likelihood.template, rng)
    subject = replace(subject, derived=tuple(outcome.pick(x[None])[0] for x in real.derived))
    if real.dist is not likelihood.node.dist:
        node = replace(likelihood.node, dist=real.dist)
        graph = likelihood.graph.with_nodes(node)
        subject = replace(subject, likelihood=replace(likelihood, node=node, graph=graph))
    if real.note:
        notes = (*subject.notes, real.note.format(name=outcome.name))
        subject = replace(subject, calibration="approximate", notes=notes)
    return subject


def _require_unconstrained(likelihood: Likelihood) -> None:
    node = likelihood.node
    prior = Prior(likelihood.graph, [node], likelihood.data)
    chances = prior.log_acceptance(
        prior.draw(likelihood.example, 64, stream(0, Stream.SHAPES_ONLY))
    )
    if np.any(chances.get(node.name, 0) < 0):
        raise ValueError(
            f"The transform of {node.name!r} constrains it, so its distribution is not its prior. "
            "Check the variables that it governs instead."
        )


def _require_same_density(likelihood: Likelihood) -> None:
    """Hold a restated distribution against the package's own density, at one draw."""
    node, point, y = likelihood.node, likelihood.example, likelihood.template[None]
    written = likelihood.graph.once(
        ("written", node), lambda: derived(pm.logp, node.written, node.value)
    )
    if written is None:
        return
    theirs, ours = (
        likelihood.function([written])(point, y)[0].sum(),
        likelihood.logp(point, y).sum(),
    )
    if np.isfinite(theirs) and not np.isclose(ours, theirs, rtol=1e-4, atol=0.05):
        raise ValueError(
            f"The model gives {node.name!r} a log-density of {theirs:.2f}, but the distribution "
            f"that its graph describes gives {ours:.2f}, so replicates would not come from the "
            'model. A state-space model needs filter_type="standard" if its errors are correlated. '
            "Otherwise write the likelihood as a pm.CustomDist with dist=."
        )
