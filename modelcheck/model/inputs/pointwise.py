"""A fit's log-likelihood and replicates, observation by observation, with or without its model."""

from typing import TYPE_CHECKING, cast

import numpy as np

from modelcheck.model.inputs.predictive.base import Pointwise
from modelcheck.model.inputs.stored import StoredSubject
from modelcheck.model.inputs.subject import Subject
from modelcheck.runtime.arguments import Array

if TYPE_CHECKING:
    from modelcheck.model.inputs.modelled import ModelledSubject


def pointwise_of(subject: Subject) -> Pointwise:
    """Return the reader that suits a subject, or say why it cannot be ranked."""
    if subject.latent:
        name = subject.outcome.name
        raise ValueError(f"{name!r} is a free variable. Set var_name to an observed one.")
    if isinstance(subject, StoredSubject):
        return _Read(subject)
    # Imported here, so that stored fits are compared without loading PyMC.
    from modelcheck.model.inputs.predictive.computed import Computed

    return Computed(cast("ModelledSubject", subject))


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
