"""A variable whose model is at hand."""

from dataclasses import dataclass

from modelcheck.model.inputs.posterior import Posterior
from modelcheck.model.inputs.subject import Subject
from modelcheck.model.likelihood import Likelihood


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelledSubject(Subject):
    """A variable with its likelihood.

    Attributes
    ----------
    posterior
        None where a kind needs no fit, and none was given.
    unseen
        For held-out rows, the free variables that the fit knows nothing of.
    """

    likelihood: Likelihood
    posterior: Posterior | None
    unseen: tuple[str, ...] = ()

    @property
    def fit(self) -> Posterior:
        """The posterior, for whatever cannot do without one."""
        if self.posterior is None:
            raise ValueError("This kind needs a fit or params=, but idata has no posterior.")
        return self.posterior
