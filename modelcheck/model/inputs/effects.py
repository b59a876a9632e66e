"""Effects that are not centred, checked under the name that the user knows them by.

Bambi's ``1|g`` is a Deterministic, ``1|g_offset * 1|g_sigma``. Given its scale it has a law of its
own, which is the prior of the same effects when they are centred.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pytensor.graph.replace import graph_replace

from modelcheck.model.graph.nodes import Node, function_of, graph_of
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.inputs.observed import likelihood_of, public_name


def with_effects(
    read: Callable[[Any], list[ModelledSubject]], model: Any, var_names: Any
) -> list[ModelledSubject]:
    """Return ``read(var_names)``, where some of the names may be those of Deterministics."""
    graph = graph_of(model)
    several = isinstance(var_names, list | tuple | set)
    names = [getattr(name, "name", name) for name in (var_names if several else [var_names])]
    observed = {public_name(graph, node) for node in graph.observed}
    effects = [n for n in names if isinstance(n, str) and n in set(graph.deterministics) - observed]
    if not effects:
        return read(var_names)
    rest = [name for name in names if name not in effects]
    subjects = read(rest) if any(not str(name).startswith("~") for name in rest) else []
    for name in dict.fromkeys(effects):
        expression = graph.deterministics[name]
        parents = graph.parents(expression)
        widest = [n for n in parents if n.value.type.broadcastable == expression.broadcastable]
        if not expression.ndim or len(widest) != 1 or widest[0].data is not None:
            raise ValueError(
                f"{name!r} is a Deterministic, and not one free vector scaled and shifted, so it "
                f"has no distribution to check. Use one of {[node.name for node in parents]}."
            )
        subjects.append(_centred(read(widest[0].name)[0], name, model))
    return subjects


def _centred(standard: ModelledSubject, name: str, model: Any) -> ModelledSubject:
    graph, own, data = standard.likelihood.graph, standard.likelihood.node, standard.likelihood.data
    expression = graph.deterministics[name]
    [values] = function_of(graph, [expression], data)(standard.fit.draws)
    if values.shape != standard.fit.draws[own.name].shape:
        raise ValueError(
            f"{name!r} is a Deterministic with another shape than the free {own.name!r} behind it, "
            f"so it has no distribution to check. Use {own.name!r}."
        )
    dist = graph_replace(expression, {own.value: own.dist})
    node = Node(name, dist, expression.type(name=name))
    posterior = replace(standard.fit, draws=standard.fit.draws | {name: values})
    likelihood = likelihood_of(model, graph.with_nodes(node), node, data, posterior.take(slice(1)))
    [y] = likelihood.outcome.pick(values[:1])
    return replace(
        standard, outcome=likelihood.outcome, y=y, likelihood=likelihood, posterior=posterior
    )
