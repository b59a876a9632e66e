"""Split a likelihood that PyMC gives as one number into a term for each observation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from modelcheck.model.forms.series import NormalSteps
from modelcheck.model.graph.densities import derived
from modelcheck.model.graph.nodes import inlined
from modelcheck.model.internals import is_a
from modelcheck.model.likelihood import Likelihood
from modelcheck.runtime.arguments import Array, Params
from modelcheck.stats.elliptical import given_the_rest, given_those_before

# Maps a batch of parameters to the terms of a log-likelihood, (batch, terms).
type Terms = Callable[[Params], Array]

_CELLS_AT_ONCE = 2**21


def terms_of(likelihood: Likelihood) -> Terms:
    """Return the terms of the log-likelihood. In a series, each is a value given its past."""
    function = likelihood.function([_by_step(likelihood)])

    def terms(params: Params) -> Array:
        [found] = function(params, likelihood.observed(params))
        size, flat = max(map(len, params.values()), default=1), found.reshape(len(found), -1)
        return np.broadcast_to(flat.astype(float, copy=False), (size, flat.shape[1]))

    return terms


def _by_step(likelihood: Likelihood) -> Variable:
    node, form, whole = likelihood.node, likelihood.form, likelihood.logp_graph
    assert whole is not None
    if isinstance(form, NormalSteps):
        later = pm.logp(
            pm.Normal.dist(*form.next_step(node.value)), node.value[..., form.n_initial :]
        )
        # What is left of the whole belongs to the first values.
        return pt.set_subtensor(form.after_start(later, node.value)[..., 0], whole - later.sum(-1))
    if (terms := form.filtered_terms(node.value)) is not None:
        return terms
    if is_a(node.dist, pm.RandomWalk):
        return derived(pm.logp, inlined(node.dist), node.value)
    return whole


@dataclass(frozen=True)
class Vector:
    """One long normal or Student's t vector, such as a marginal Gaussian process."""

    likelihood: Likelihood
    function: Callable[..., list[Array]]

    @classmethod
    def of(cls, likelihood: Likelihood) -> "Vector | None":
        dist, template = likelihood.node.dist, likelihood.template
        family = is_a(dist, pm.MvNormal, pm.MvStudentT, pm.KroneckerNormal)
        if not family or template.size != template.shape[-1]:
            return None
        params = list(dist.owner.op.dist_params(dist.owner))
        nu = params.pop(0) if is_a(dist, pm.MvStudentT) else pt.constant(np.inf)
        mean, scale, *factors = params
        if factors:
            scale = pm.math.kronecker(*factors) + scale**2 * pt.eye(template.size)
        return cls(likelihood, likelihood.function([likelihood.node.value - mean, scale, nu]))

    def left_out(self, folds: Array) -> Terms:
        """Return each fold's density given all the other values, in closed form."""
        members = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
        sizes = np.array([len(x) for x in members])
        blocks = [np.array([x for x in members if len(x) == size]) for size in np.unique(sizes)]
        back = np.argsort(np.argsort(sizes, kind="stable"))
        return lambda params: np.array(
            [given_the_rest(*each, blocks)[back] for each in self._each(params)]
        )

    def in_sequence(self, times: Array) -> Terms:
        """Return each value's density given those with earlier ``times``."""
        order = np.argsort(times, kind="stable")
        back = np.argsort(order)

        def one(residuals: Array, scale: Array, nu: float) -> Array:
            try:
                return given_those_before(residuals[order], scale[order][:, order], nu)[back]
            except ValueError:
                # A proposed covariance need be neither finite nor positive definite.
                return np.full(len(order), -np.inf)

        return lambda params: np.array([one(*each) for each in self._each(params)])

    def _each(self, params: Params) -> Iterator[tuple[Array, Array, float]]:
        n, count = self.likelihood.template.size, max(map(len, params.values()), default=1)
        size = max(1, _CELLS_AT_ONCE // n**2)
        for start in range(0, count, size):
            block = {k: x[start : start + size] if len(x) > 1 else x for k, x in params.items()}
            found = self.function(block, self.likelihood.observed(block))
            for i in range(min(size, count - start)):
                residuals, scale, nu = (x[i % len(x)].astype(float) for x in found)
                yield residuals.ravel(), scale.reshape(n, n), nu.item()
