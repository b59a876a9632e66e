"""A log-likelihood and replicates that are computed from the model."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from modelcheck.model.inputs.labels import SAMPLE_DIMS, aligned
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.inputs.predictive.base import MOST_VALUES, LeftOut, Pointwise
from modelcheck.model.inputs.predictive.integrated import Integrated
from modelcheck.model.inputs.predictive.joint import Terms, Vector, terms_of
from modelcheck.model.inputs.predictive.past import Past, why_not_refitted
from modelcheck.model.inputs.predictive.private import Private, private_values
from modelcheck.model.inputs.stored import Draws
from modelcheck.runtime.arguments import Array, Params
from modelcheck.stats.importance import summed_by_fold

# An integral takes about sixty passes over the data for each draw, and a long vector a
# factorisation. Draws are thinned to keep that affordable, but to no fewer than PSIS needs.
_INTEGRATED_VALUES, _FACTORISED_VALUES, _FEWEST_DRAWS = 2_000_000, 10**10, 300
# A refit takes a few hundred passes.
_REFITTED_VALUES, _FEWEST_POINTS, _MOST_POINTS = 500_000, 500, 2000
# With more observations than this, a group is not refitted.
_MOST_REFITTED = 2000

type _Density = Callable[[Params], tuple[Array, Array | float]]


class Computed(Pointwise):
    def __init__(self, subject: ModelledSubject) -> None:
        self.subject, self._likelihood, self._posterior = subject, subject.likelihood, subject.fit
        self._stored, self._vector = _stored_terms(subject), Vector.of(self._likelihood)
        if self._likelihood.logp_graph is None and self._stored is None:
            raise ValueError(
                f"{subject.outcome.name!r} has no log-density to rank by. Use check on its own."
            )
        self.n_draws, self.n_values = len(self._posterior), self._likelihood.template.size
        axis, shape = subject.outcome.time_axis, subject.outcome.shape
        self.stepwise = axis is not None and bool(self.n_terms >= np.prod(shape[: axis + 1]))
        independent = not (self.stepwise or self._vector)
        self.can_sample = independent and self._likelihood.can_sample(self._likelihood.example)

    def log_likelihood(self, draws: Array) -> Array:
        if self._stored:
            return self._stored.take(draws).reshape(len(draws), -1).astype(float, copy=False)
        values = self._terms(self._posterior.take(draws))
        return np.broadcast_to(values, (len(draws), values.shape[1]))

    def left_out(self, folds: Array, times: Array | None = None) -> LeftOut:
        posterior, density, names = self._posterior, None, tuple[str, ...]()
        if self._vector:
            density, most = self._conditionals(folds, times), _FACTORISED_VALUES // self.n_values**3
        elif privates := self._privates(folds):
            density = Integrated(self._likelihood, self._terms, folds, privates, posterior)
            most, names = _INTEGRATED_VALUES // self.n_values, tuple(x.node.name for x in privates)
        if density is None:
            return super().left_out(folds)

        def function(draws: Array) -> tuple[Array, Array | float]:
            values, errors = density(posterior.take(draws))
            return np.broadcast_to(values, (len(draws), values.shape[1])), errors

        return LeftOut(function, min(max(most, _FEWEST_DRAWS), MOST_VALUES // len(folds)), names)

    def refitted(self, folds: Array, fold: int, rng: np.random.Generator) -> float | None:
        likelihood, posterior, privates = self._likelihood, self._posterior, self._privates(folds)
        # Without the folds' own values, few parameters are left to move.
        whole = folds.min() >= 0 and all(x.owners.min() >= 0 for x in privates)
        gone = [x.node for x in privates] if whole else []
        if why_not_refitted(likelihood, posterior, gone) or self.n_values > _MOST_REFITTED:
            return None
        # The fold is the future of all the others.
        if gone:
            marginal = Integrated(likelihood, self._terms, folds, privates, posterior)
            last = (np.arange(folds.max() + 1) == fold).astype(int)
            rest = Past(likelihood, lambda x: marginal(x)[0], last, posterior, _FEWEST_POINTS, gone)
        else:
            rest = self.refits((folds == fold).astype(int))
        loss = rest.move_to(1, rng)
        return -loss if rest.mixed else None

    def _privates(self, folds: Array) -> list[Private]:
        if self._vector or self._likelihood.logp_graph is None:
            return []
        return private_values(self._likelihood, self._terms, folds, self._posterior)

    def _conditionals(self, folds: Array, times: Array | None) -> _Density:
        assert self._vector is not None
        if times is None:
            whole = self._vector.left_out(folds)
            return lambda params: (whole(params), 0)
        terms = self._vector.in_sequence(times)
        return lambda params: (summed_by_fold(terms(params), folds, folds.max() + 1), 0)

    def latent_names(self) -> list[str]:
        return [node.name for node in self._likelihood.hierarchy(self._likelihood.example).latent]

    def why_not_refitted(self) -> str:
        return why_not_refitted(self._likelihood, self._posterior)

    def refits(self, times: Array) -> Past:
        cost = self.n_values**2 // 4 if self._vector else self.n_values
        fewest = _FEWEST_POINTS if self._vector else _MOST_POINTS // 2
        size = int(np.clip(_REFITTED_VALUES // cost, fewest, _MOST_POINTS))
        terms = self._vector.in_sequence(times) if self._vector else self._terms
        return Past(self._likelihood, terms, times, self._posterior, size)

    @cached_property
    def _terms(self) -> Terms:
        if self._vector:
            return self._vector.in_sequence(np.arange(self.n_values))
        return terms_of(self._likelihood)

    def replicates(self, draws: Array, rng: np.random.Generator) -> Array:
        values = self._likelihood.sample(self._posterior.take(draws), len(draws), rng)
        return self.subject.outcome.pick(values).astype(float, copy=False)

    def log_ratio(self, draws: Array, shift: float) -> Array | None:
        graph = self._likelihood.logp_graph
        if graph is None or graph.ndim != self._likelihood.template.ndim:
            return None
        with np.errstate(all="ignore"):
            ratio = self._logp(draws, shift) - self._logp(draws, 0)
        return self.subject.outcome.pick(np.where(np.isnan(ratio), -np.inf, ratio))

    def _logp(self, draws: Array, shift: float) -> Array:
        params = self._posterior.take(draws)
        observed = self._likelihood.observed(params)
        values = self._likelihood.logp(params, (observed + shift).astype(observed.dtype))
        return np.broadcast_to(values, (len(draws), *values.shape[1:]))


def _stored_terms(subject: ModelledSubject) -> Draws | None:
    """Return the fit's own log-likelihood, if it has a term for each draw and observation."""
    outcome, tree, posterior = subject.outcome, subject.source.tree, subject.fit
    if tree is None or "log_likelihood" not in tree.children or outcome.n_missing:
        return None
    array = tree["log_likelihood"].to_dataset().get(outcome.name)
    if array is None or array.ndim != 2 + len(outcome.shape):
        return None
    what = f"The log_likelihood of {outcome.name!r}"
    array = aligned(array, list(outcome.dims), outcome.coords, what, SAMPLE_DIMS)
    fits = array.shape == (posterior.n_chains, posterior.n_draws, *outcome.shape)
    return Draws(array) if fits else None
