"""Censoring bounds that were copied from the response.

A common way to write censored data sets the bound to the value where it is censored, and to
infinity elsewhere. The likelihood is right, but replicates would be censored only in the rows where
the data were. The other rows get bounds drawn from the Kaplan-Meier estimate of the censoring
distribution, given that the bound was not reached.
"""

from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV

from modelcheck.model.graph.nodes import function_of
from modelcheck.model.subject import Subject
from modelcheck.runtime.arguments import Array


def with_true_bounds(subject: Subject, rng: np.random.Generator) -> Subject:
    """Return the subject with bounds that do not reveal which of its values are censored."""
    likelihood = subject.likelihood
    assert likelihood is not None
    dist, y = likelihood.node.dist, likelihood.template
    if not isinstance(dist.owner.op, CensoredRV) or subject.latent:
        return subject
    inputs, derived = list(dist.owner.inputs), []
    for position, sign in ((1, -1.0), (2, 1.0)):
        if likelihood.graph.parents(inputs[position]):
            continue
        [[bound]] = function_of(likelihood.graph, [inputs[position]], likelihood.data)({})
        bound = np.broadcast_to(bound, y.shape)
        censored = bound == y
        derived.append(likelihood.outcome.pick(censored[None])[0])
        if _reveals(bound, y, censored):
            drawn = sign * _draw_bounds(sign * y.ravel(), censored.ravel(), rng).reshape(y.shape)
            inputs[position] = pt.as_tensor(drawn)
    subject = replace(subject, derived=tuple(derived))
    if inputs == dist.owner.inputs:
        return subject
    node = replace(likelihood.node, dist=CensoredRV.rv_op(*inputs))
    note = (
        f"The censoring bounds of {subject.outcome.name} were taken from its values, so replicates "
        "use bounds drawn from the estimated censoring distribution."
    )
    return replace(
        subject,
        likelihood=replace(likelihood, node=node, graph=likelihood.graph.with_nodes(node)),
        calibration="approximate",
        notes=(*subject.notes, note),
    )


def _reveals(bound: Array, y: Array, censored: Array) -> bool:
    if censored.all() or not censored.any():
        return False
    spare, seen = bound[~censored], y[~censored]
    if (spare == spare[0]).all():
        return spare[0] not in bound[censored]
    return bool(
        np.isfinite(spare).all() and len(seen) > 3 and np.corrcoef(spare, seen)[0, 1] > 1 - 1e-9
    )


def _draw_bounds(y: Array, censored: Array, rng: np.random.Generator) -> Array:
    times, counts = np.unique(y[censored], return_counts=True)
    exceeding = len(y) - np.searchsorted(np.sort(y), times, side="right")
    survival = np.concatenate([[1.0], np.cumprod(exceeding / (exceeding + counts))])
    level = survival[np.searchsorted(times, y, side="right")] * (1 - rng.random(len(y)))
    drawn = np.append(times, np.inf)[np.searchsorted(-survival[1:], -level, side="right")]
    return np.where(censored, y, drawn)
