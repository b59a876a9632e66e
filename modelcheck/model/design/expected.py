"""What a fitted likelihood expects of each observation, on the data's own scale."""

import numpy as np
import pymc as pm

from modelcheck.model.forms import form_of
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.internals import is_a
from modelcheck.runtime.arguments import Array, Params


def uncensored_means(subject: ModelledSubject, params: Params, values: Array) -> Array | None:
    """Return the mean (sets, n) that a censored variable would have without its bounds."""
    likelihood, node = subject.likelihood, subject.likelihood.node
    if not is_a(node.dist, pm.Censored):
        return None
    mean = likelihood.graph.once(
        ("uncensored mean", node), lambda: form_of(node.dist.owner.inputs[0]).mean(node.value)
    )
    if mean is None:
        return None
    [found] = likelihood.function([mean])(params, values)
    found = found.reshape(len(found), *[1] * (values.ndim - found.ndim), *found.shape[1:])
    return subject.outcome.pick(np.broadcast_to(found, (len(found), *values.shape[1:])))
