"""A fit's log-likelihood and replicates, observation by observation, with or without its model."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np

from modelcheck.model.inputs.labels import SAMPLE_DIMS, aligned
from modelcheck.model.inputs.stored import Draws, StoredSubject
from modelcheck.model.inputs.subject import Subject
from modelcheck.runtime.arguments import Array

if TYPE_CHECKING:
    from modelcheck.model.inputs.modelled import ModelledSubject


class Pointwise(ABC):
    """Reads or computes values at posterior draws, given by their ascending numbers.

    ``can_sample`` says whether there are replicates, and ``n_values`` is the size of one.
    """

    subject: Subject
    n_draws: int
    n_values: int
    can_sample: bool

    @abstractmethod
    def log_likelihood(self, draws: Array) -> Array:
        """Return the terms of the log-likelihood, (draws, terms)."""

    @abstractmethod
    def replicates(self, draws: Array, rng: np.random.Generator) -> Array:
        """Return one data set for each draw, (draws, scored observations)."""

    def log_ratio(self, draws: Array, shift: float) -> Array | None:
        """Return ``log p(y + shift) - log p(y)``, if each observation has a density of its own."""
        return None

    @cached_property
    def units(self) -> Array:
        """For each scored observation, the term of the log-likelihood that holds it."""
        [places] = self.subject.outcome.pick(np.arange(self.n_values)[None])
        return places // (self.n_values // self.log_likelihood(np.arange(1)).shape[1])

    def parameters(self) -> list[Array]:
        """Return some columns of each variable in the posterior, (chain, draw, columns)."""
        tree = self.subject.source.tree
        if tree is None or "posterior" not in tree.children:
            return []
        arrays = [
            array.transpose(*SAMPLE_DIMS, ...)
            for array in tree["posterior"].to_dataset().values()
            if array.dtype.kind in "iuf" and set(SAMPLE_DIMS) <= set(array.dims)
        ]
        corners = [x.isel(dict.fromkeys(x.dims[2:], slice(50))).values for x in arrays]
        return [x.reshape(*x.shape[:2], -1)[..., :50] for x in corners]


def pointwise_of(subject: Subject) -> Pointwise:
    """Return the reader that suits a subject, or say why it cannot be ranked."""
    if subject.latent:
        name = subject.outcome.name
        raise ValueError(f"{name!r} is a free variable. Set var_name to an observed one.")
    if isinstance(subject, StoredSubject):
        return _Read(subject)
    return _Computed(cast("ModelledSubject", subject))


class _Read(Pointwise):
    def __init__(self, subject: StoredSubject) -> None:
        terms, replicates = subject.log_likelihood, subject.replicates.get("posterior_predictive")
        if terms is None or replicates is None or len(replicates) != len(terms):
            raise ValueError(
                "Without its model, a fit needs the groups log_likelihood and "
                f"posterior_predictive, with a value of {subject.outcome.name!r} for each draw and "
                "observation. Pass the model too, or add them with "
                "pm.stats.compute_log_likelihood and pm.sample_posterior_predictive."
            )
        self.subject, self._terms, self._replicates = subject, terms, replicates
        self.n_draws, self.n_values, self.can_sample = len(terms), subject.outcome.size, True

    def log_likelihood(self, draws: Array) -> Array:
        return self._terms.take(draws).reshape(len(draws), -1).astype(float, copy=False)

    def replicates(self, draws: Array, rng: np.random.Generator) -> Array:
        return self.subject.outcome.pick(self._replicates.take(draws)).astype(float, copy=False)


class _Computed(Pointwise):
    def __init__(self, subject: "ModelledSubject") -> None:
        self.subject, self._likelihood, self._posterior = subject, subject.likelihood, subject.fit
        self._terms = _stored_terms(subject)
        if self._likelihood.logp_graph is None and self._terms is None:
            raise ValueError(
                f"{subject.outcome.name!r} has no log-density to rank by. Use check on its own."
            )
        self.n_draws, self.n_values = len(self._posterior), self._likelihood.template.size
        self.can_sample = self._likelihood.can_sample(self._posterior.take(slice(1)))

    def log_likelihood(self, draws: Array) -> Array:
        values = self._terms.take(draws) if self._terms else self._logp(draws, 0)
        return values.reshape(len(draws), -1).astype(float, copy=False)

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


def _stored_terms(subject: "ModelledSubject") -> Draws | None:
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
