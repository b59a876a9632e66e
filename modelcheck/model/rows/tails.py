"""Refuse censored cases that were written by hand as a tail probability."""

import numpy as np
import pymc as pm

from modelcheck.model.graph.densities import logp_graph
from modelcheck.model.graph.nodes import Node, function_of
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.internals import CustomDistRV, CustomSymbolicDistRV, is_a
from modelcheck.model.likelihood import Likelihood
from modelcheck.model.rows.split import ONE_VARIABLE
from modelcheck.model.rows.surgery import two_points, values_of
from modelcheck.runtime.arguments import Array

# Far enough out that any tail holds all the mass, to rounding, on a positive or on a real scale.
_TINY, _HUGE = 1e-100, 1e100
# So many ones in a row, and no zero, are no accident.
_FEWEST_ONES = 5


def refuse_written_tails(subject: ModelledSubject) -> None:
    """Raise if the subject, or a variable with its parameters, holds only the chance of a tail."""
    likelihood = subject.likelihood
    graph, own = likelihood.graph, likelihood.node
    shared = set(graph.parents(own.dist))
    for node in graph.observed:
        if not shared or not shared <= set(graph.parents(node.dist)):
            continue
        values = values_of(likelihood, node)
        if is_a(node.dist, pm.Bernoulli):
            constant = values.size >= _FEWEST_ONES and np.ptp(values) == 0
            found = constant and not own.discrete and shared == set(graph.parents(node.dist))
        else:
            custom = is_a(node.dist, CustomDistRV, CustomSymbolicDistRV) and not node.discrete
            found = custom and _has_tail_terms(likelihood, node, values)
        if found:
            raise ValueError(
                f"The likelihood of {node.name!r} gives censored cases the chance of a tail, from "
                f"which they cannot be replicated. {ONE_VARIABLE}"
            )


def _has_tail_terms(likelihood: Likelihood, node: Node, values: Array) -> bool:
    """Spot a term that is negative at the data and rises to zero at an end, as no density does."""
    logp = logp_graph(likelihood.graph, node)
    if logp is None or logp.ndim != values.ndim:
        return False
    far = (_TINY if values.min() > 0 else -_HUGE, _HUGE)
    # Distinct values, lest a logp of their differences vanish.
    spread = np.linspace(1, 2, values.size).reshape(values.shape)
    points = np.stack([values, *(end * spread for end in far)])
    function = function_of(likelihood.graph, [logp], likelihood.data, node.value)
    # Not at a placeholder of one, where an exponential's log-density also ends at zero.
    [found] = function({name: x[1:] for name, x in two_points(likelihood).items()}, points)
    ends = np.abs(found[1:]) < 1e-12
    return bool(((found[0] < -1e-6) & ends.any(axis=0)).any())
