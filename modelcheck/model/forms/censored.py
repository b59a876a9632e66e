"""Censored values, and censoring bounds that were copied from the response.

A common way to write censored data sets the bound to the value where it is censored, and to
infinity elsewhere. The likelihood is right, but replicates would be censored only in the rows where
the data were. The other rows get bounds drawn from the Kaplan-Meier estimate of the censoring
distribution, given that the bound was not reached.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from modelcheck.model.forms.base import Form, Known, Replicable
from modelcheck.model.outcome import Support
from modelcheck.runtime.arguments import Array


class Censored(Form):
    """A draw that is clipped to a lower and an upper bound."""

    distributions = (pm.Censored,)

    def support(self, known: Known) -> Support | None:
        return self.form_of(self.dist.owner.inputs[0]).support(known)

    @property
    def predictor_inputs(self) -> list[Variable]:
        return self.dist.owner.inputs[:1]

    def replicable(self, known: Known, y: Array, rng: np.random.Generator) -> Replicable:
        """Take bounds that do not reveal which of the values are censored."""
        inputs, derived = list(self.dist.owner.inputs), []
        for position, sign in ((1, -1.0), (2, 1.0)):
            if (bound := known(inputs[position])) is None:
                continue
            bound = np.broadcast_to(bound, y.shape)
            derived.append(censored := bound == y)
            if _reveals(bound, y, censored):
                drawn = sign * draw_bounds(sign * y.ravel(), censored.ravel(), rng)
                inputs[position] = pt.as_tensor(drawn.reshape(y.shape))
        if inputs == self.dist.owner.inputs:
            return Replicable(self.dist, tuple(derived))
        note = (
            "The censoring bounds of {name} were taken from its values, so replicates use bounds "
            "drawn from the estimated censoring distribution."
        )
        return Replicable(pm.Censored.rv_op(*inputs), tuple(derived), note)


def _reveals(bound: Array, y: Array, censored: Array) -> bool:
    if censored.all() or not censored.any():
        return False
    spare, seen = bound[~censored], y[~censored]
    if (spare == spare[0]).all():
        return spare[0] not in bound[censored]
    return bool(
        np.isfinite(spare).all() and len(seen) > 3 and np.corrcoef(spare, seen)[0, 1] > 1 - 1e-9
    )


def draw_bounds(y: Array, censored: Array, rng: np.random.Generator) -> Array:
    """Return an upper bound for each value: itself if it is censored, and else a draw beyond it."""
    times, counts = np.unique(y[censored], return_counts=True)
    exceeding = len(y) - np.searchsorted(np.sort(y), times, side="right")
    survival = np.concatenate([[1.0], np.cumprod(exceeding / (exceeding + counts))])
    level = survival[np.searchsorted(times, y, side="right")] * (1 - rng.random(len(y)))
    drawn = np.append(times, np.inf)[np.searchsorted(-survival[1:], -level, side="right")]
    return np.where(censored, y, drawn)
