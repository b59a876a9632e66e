"""A fit's log-likelihood and replicates, observation by observation, with or without its model."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelcheck.model.inputs.labels import SAMPLE_DIMS, aligned
from modelcheck.model.inputs.stored import Draws
from modelcheck.model.subject import Subject
from modelcheck.runtime.arguments import Array


@dataclass(frozen=True)
class Pointwise:
    """Reads or computes values at posterior draws, given by their ascending numbers."""

    subject: Subject

    def __post_init__(self) -> None:
        subject, name = self.subject, self.subject.outcome.name
        if subject.latent:
            raise ValueError(f"{name!r} is a free variable. Set var_name to an observed one.")
        if subject.likelihood is not None:
            if subject.likelihood.logp_graph is None and self._stored is None:
                raise ValueError(f"{name!r} has no log-density to rank by. Use check on its own.")
            return
        assert subject.stored is not None
        replicates = subject.stored.replicates.get("posterior_predictive")
        if self._stored is None or replicates is None or len(replicates) != len(self._stored):
            raise ValueError(
                f"Without its model, a fit needs the groups log_likelihood and "
                f"posterior_predictive, with a value of {name!r} for each draw and observation. "
                "Pass the model too, or add them with pm.stats.compute_log_likelihood and "
                "pm.sample_posterior_predictive."
            )

    @property
    def n_draws(self) -> int:
        """The number of posterior draws."""
        return len(self.subject.posterior or self._stored or ())

    @cached_property
    def units(self) -> Array:
        """For each scored observation, the term of the log-likelihood that holds it."""
        subject, first = self.subject, np.arange(1)
        whole = subject.likelihood.template.size if subject.likelihood else subject.outcome.size
        [places] = subject.outcome.pick(np.arange(whole)[None])
        return places // (whole // self.log_likelihood(first).shape[1])

    @property
    def can_sample(self) -> bool:
        """Whether there are replicates, stored or to be drawn."""
        likelihood, posterior = self.subject.likelihood, self.subject.posterior
        if likelihood is None or posterior is None:
            return True
        return likelihood.can_sample(posterior.take(slice(1)))

    @property
    def can_shift(self) -> bool:
        """Whether each observation has a density of its own, which can be read at other values."""
        likelihood = self.subject.likelihood
        if likelihood is None or likelihood.logp_graph is None:
            return False
        return likelihood.logp_graph.ndim == likelihood.template.ndim

    def log_likelihood(self, draws: Array) -> Array:
        """Return the terms of the log-likelihood, (draws, terms)."""
        values = self._stored.take(draws) if self._stored else self._logp(draws, 0)
        return values.reshape(len(draws), -1).astype(float, copy=False)

    def log_ratio(self, draws: Array, shift: float) -> Array:
        """Return ``log p(y + shift) - log p(y)``, (draws, scored observations)."""
        with np.errstate(all="ignore"):
            ratio = self._logp(draws, shift) - self._logp(draws, 0)
        return self.subject.outcome.pick(np.where(np.isnan(ratio), -np.inf, ratio))

    def replicates(self, draws: Array, rng: np.random.Generator) -> Array:
        """Return one data set for each draw, (draws, scored observations)."""
        subject = self.subject
        if subject.stored is not None:
            values = subject.stored.replicates["posterior_predictive"].take(draws)
        else:
            assert subject.likelihood is not None
            assert subject.posterior is not None
            values = subject.likelihood.sample(subject.posterior.take(draws), len(draws), rng)
        return subject.outcome.pick(values).astype(float, copy=False)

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

    def _logp(self, draws: Array, shift: float) -> Array:
        likelihood, posterior = self.subject.likelihood, self.subject.posterior
        assert likelihood is not None
        assert posterior is not None
        params = posterior.take(draws)
        observed = likelihood.observed(params)
        values = likelihood.logp(params, (observed + shift).astype(observed.dtype))
        return np.broadcast_to(values, (len(draws), *values.shape[1:]))

    @cached_property
    def _stored(self) -> Draws | None:
        subject, outcome, tree = self.subject, self.subject.outcome, self.subject.source.tree
        if subject.stored is not None:
            return subject.stored.log_likelihood
        if tree is None or "log_likelihood" not in tree.children or outcome.n_missing:
            return None
        array, posterior = tree["log_likelihood"].to_dataset().get(outcome.name), subject.posterior
        if array is None or posterior is None or array.ndim != 2 + len(outcome.shape):
            return None
        what = f"The log_likelihood of {outcome.name!r}"
        array = aligned(array, list(outcome.dims), outcome.coords, what, SAMPLE_DIMS)
        fits = array.shape == (posterior.n_chains, posterior.n_draws, *outcome.shape)
        return Draws(array) if fits else None


def shared_rows(subjects: Mapping[str, Subject]) -> dict[str, Array]:
    """Match the models' scored observations by label, and refuse models of different data.

    Returns, for each model, the numbers of its observations that all models score.
    """
    (first_name, first), *_ = subjects.items()
    layouts = {name: _layout(subject, first) for name, subject in subjects.items()}
    remedy = "Models can be compared only on the same observations, in the same order and units."
    for name, subject in subjects.items():
        own, theirs = layouts[name], layouts[first_name]
        counts = [int(np.prod(s.outcome.shape)) - s.outcome.n_missing for s in (first, subject)]
        if own.size != theirs.size or counts[0] != counts[1]:
            raise ValueError(
                f"{first_name!r} was fitted to {counts[0]} observations of shape "
                f"{first.outcome.shape}, but {name!r} to {counts[1]} of shape "
                f"{subject.outcome.shape}. {remedy}"
            )
        both = (own >= 0) & (theirs >= 0)
        ours, others = first.y[theirs[both]].astype(float), subject.y[own[both]].astype(float)
        if both.sum() < min(first.outcome.size, subject.outcome.size):
            raise ValueError(f"{first_name!r} and {name!r} miss different values. {remedy}")
        # The tolerance admits a copy of the data in single precision.
        differs = ~np.isclose(ours, others, rtol=2e-7, atol=1e-9 * np.ptp(ours))
        if differs.any():
            i = differs.argmax()
            raise ValueError(
                f"{first_name!r} and {name!r} were fitted to different observations: "
                f"{first.outcome.label(int(theirs[both][i]))} is {ours[i]:.8g} in one and "
                f"{others[i]:.8g} in the other. {remedy}"
            )
    everywhere = np.all([layout >= 0 for layout in layouts.values()], axis=0)
    return {name: layout[everywhere] for name, layout in layouts.items()}


def _layout(subject: Subject, first: Subject) -> Array:
    """Put each scored observation's number in its place, with -1 elsewhere, in first's order."""
    outcome, target = subject.outcome, first.outcome
    layout = np.full(outcome.shape, -1)
    places = slice(None) if outcome.positions is None else outcome.positions
    layout.reshape(-1)[places] = np.arange(outcome.size)
    axes = list(range(layout.ndim))
    if set(outcome.dims) == set(target.dims):
        axes = [outcome.dims.index(dim) for dim in target.dims]
    layout = layout.transpose(axes)
    if layout.shape == target.shape:
        for axis, own_axis in enumerate(axes):
            own, wanted = outcome.labels(own_axis), target.labels(axis)
            if own.is_unique and wanted.is_unique and wanted.isin(own).all():
                layout = layout.take(own.get_indexer(wanted), axis=axis)
    return layout.ravel()
