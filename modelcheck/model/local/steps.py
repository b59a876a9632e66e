"""A joint density as a term for each value, given the values before it."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from modelcheck.model.forms.multivariate import NormalRows
from modelcheck.model.forms.series import NormalSteps, Series
from modelcheck.model.graph.densities import derived
from modelcheck.model.internals import change_dist_size
from modelcheck.model.likelihood import Likelihood


def stepwise_logp(likelihood: Likelihood) -> Variable | None:
    """Return the terms in the variable's shape, up to a constant, or None if they are unknown."""
    form, value = likelihood.form, likelihood.node.value
    if isinstance(form, NormalSteps):
        log_spread = form.after_start(
            pt.log(form.next_step(value)[1]) + pt.zeros_like(value[..., form.n_initial :]), value
        )
        return -(form.univariate(value)[1] ** 2) / 2 - log_spread
    if (terms := form.filtered_terms(value)) is not None:
        return terms
    if isinstance(form, NormalRows):
        root = pt.diagonal(pt.linalg.cholesky(form.parameters[1]), axis1=-2, axis2=-1)
        return -(form.univariate(value)[1] ** 2) / 2 - pt.log(root)
    if isinstance(form, Series) and form.time_axis == value.ndim - 1:
        law, steps = form.univariate(value)
        logp = derived(pm.logp, change_dist_size(law, steps.shape), steps)
        return None if logp is None else form.in_value_order(logp)
    return None
