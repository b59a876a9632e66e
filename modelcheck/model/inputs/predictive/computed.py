"""A log-likelihood and replicates that are computed from the model."""

from functools import cached_property

import numpy as np

from modelcheck.model.inputs.labels import SAMPLE_DIMS, aligned
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.inputs.predictive.base import MOST_VALUES, LeftOut, Pointwise, Refits
from modelcheck.model.inputs.predictive.integrated import Integrated
from modelcheck.model.inputs.predictive.joint import Terms, Vector, terms_of
from modelcheck.model.inputs.predictive.past import Past, why_not_refitted
from modelcheck.model.inputs.predictive.private import private_values
from modelcheck.model.inputs.stored import Draws
from modelcheck.runtime.arguments import Array
from modelcheck.stats.importance import summed_by_fold

# An integral takes about sixty passes over the data for each draw, and a long vector a
# factorisation. Draws are thinned to keep that affordable, but to no fewer than PSIS needs.
_INTEGRATED_VALUES, _FACTORISED_VALUES, _FEWEST_DRAWS = 2_000_000, 10**10, 300
# A refit takes a few hundred passes.
_REFITTED_VALUES, _MOST_POINTS = 500_000, 4000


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
        return self._at(self._terms, draws)

    def left_out(self, folds: Array, times: Array | None = None) -> LeftOut:
        likelihood, posterior, n_folds = self._likelihood, self._posterior, folds.max() + 1
        if vector := self._vector:
            most = max(_FEWEST_DRAWS, _FACTORISED_VALUES // self.n_values**3)
            if times is None:
                whole = vector.left_out(folds)
                return LeftOut(lambda draws: (self._at(whole, draws), 0), most)
            each = vector.in_sequence(times)
            return LeftOut(lambda x: (summed_by_fold(self._at(each, x), folds, n_folds), 0), most)
        if likelihood.logp_graph is None:
            return super().left_out(folds)
        if not (privates := private_values(likelihood, self._terms, folds, posterior)):
            return super().left_out(folds)
        integrated = Integrated(likelihood, self._terms, folds, privates, posterior)
        most = max(_FEWEST_DRAWS, _INTEGRATED_VALUES // self.n_values)
        names = tuple(private.node.name for private in privates)
        most = min(most, MOST_VALUES // n_folds)
        return LeftOut(lambda draws: integrated(posterior.take(draws)), most, names)

    def latent_names(self) -> list[str]:
        return [node.name for node in self._likelihood.hierarchy(self._likelihood.example).latent]

    def why_not_refitted(self) -> str:
        return why_not_refitted(self._likelihood, self._posterior)

    def refits(self, times: Array) -> Refits:
        cost = self.n_values**2 // 4 if self._vector else self.n_values
        size = int(np.clip(_REFITTED_VALUES // cost, 500 if self._vector else 1000, _MOST_POINTS))
        terms = self._vector.in_sequence(times) if self._vector else self._terms
        draws = np.arange(size) * self.n_draws // size
        return Past(self._likelihood, terms, times, self._posterior, draws)

    @cached_property
    def _terms(self) -> Terms:
        if self._vector:
            return self._vector.in_sequence(np.arange(self.n_values))
        return terms_of(self._likelihood)

    def _at(self, terms: Terms, draws: Array) -> Array:
        values = terms(self._posterior.take(draws))
        return np.broadcast_to(values, (len(draws), values.shape[1]))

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
