"""Each fold's likelihood, with the latent values that only it reads integrated out.

Given those values, a fold is predicted by draws that were fitted to it alone, and reweighting them
fails. Without them it is the likelihood of a new row or group.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from modelcheck.model.graph.nodes import Function, function_of
from modelcheck.model.inputs.posterior import Posterior
from modelcheck.model.inputs.predictive.joint import Terms
from modelcheck.model.inputs.predictive.private import Private
from modelcheck.model.likelihood import Likelihood
from modelcheck.runtime.arguments import Array, Params
from modelcheck.stats.importance import summed_by_fold
from modelcheck.stats.quadrature import log_integrals


class Integrated:
    """The folds' marginal log-likelihoods, as a function of posterior draws."""

    def __init__(
        self,
        likelihood: Likelihood,
        terms: Terms,
        folds: Array,
        privates: Sequence[Private],
        posterior: Posterior,
    ) -> None:
        self._terms, self._folds, self._n_folds = terms, folds, folds.max() + 1
        self._all = [_Slots.of(likelihood, private, self._n_folds) for private in privates]
        self._smooth = [x for x in self._all if not x.private.levels]
        self._discrete = [x for x in self._all if x.private.levels]
        some = posterior.take(slice(None, None, -(-len(posterior) // 100)))
        spread = self._coordinates(some, len(some[privates[0].node.name])).std(axis=0)
        self._scale = np.where(spread > 0, spread, 1)

    def __call__(self, params: Params) -> tuple[Array, Array]:
        """Return the log-likelihoods (draws, folds), and each one's likely error."""
        size = max(map(len, params.values()))
        params = {name: np.broadcast_to(x, (size, *x.shape[1:])) for name, x in params.items()}
        start = self._coordinates(params, size)
        choices = [range(x.private.levels) for x in self._discrete for _ in range(x.private.width)]
        values, errors = np.swapaxes(
            [
                log_integrals(partial(self._joint, params, levels), start, self._scale)
                for levels in product(*choices)
            ],
            0,
            1,
        )
        total = logsumexp(values, axis=0)
        return total, (np.exp(values - total) * errors).sum(axis=0)

    def _coordinates(self, params: Params, size: int) -> Array:
        parts = [x.gathered(x.forward(params)) for x in self._smooth]
        return np.concatenate([np.empty((size, self._n_folds, 0)), *parts], axis=-1)

    def _joint(self, params: Params, levels: Sequence[int], points: Array) -> Array:
        """Return the log-density of each fold and its own values, at ``levels`` and ``points``."""
        total, now = np.zeros(points.shape[:2]), dict(params)
        chosen = np.broadcast_to(np.array(levels, int), (*points.shape[:2], len(levels)))
        for slots in self._all:
            private, width = slots.private, slots.private.width
            if private.levels:
                own, chosen = chosen[..., :width], chosen[..., width:]
                spare = np.full(own.shape, -np.log(private.levels))
            else:
                own, points = points[..., :width], points[..., width:]
                spare = -(own**2 + np.log(2 * np.pi)) / 2
            free = slots.scattered(slots.forward(params), own)
            now[private.node.name], jacobian = slots.backward(now, free)
            # A fold with fewer values than others fills up with ones that integrate to one.
            total += np.where(slots.places < 0, spare, 0).sum(axis=-1)
            prior = private.prior(now)
            prior = prior + jacobian.reshape(*prior.shape, -1).sum(axis=-1)
            total += summed_by_fold(prior, private.prior_owners, self._n_folds)
        return total + summed_by_fold(self._terms(now), self._folds, self._n_folds)


@dataclass(frozen=True, eq=False)
class _Slots:
    """A private variable, and the ``places`` of each fold's entries: (folds, width), or -1."""

    private: Private
    places: Array
    maps: tuple[Function, Function] | None

    @classmethod
    def of(cls, likelihood: Likelihood, private: Private, n_folds: int) -> "_Slots":
        owned = np.flatnonzero(private.owners >= 0)
        owners = pd.Series(private.owners[owned])
        places = np.full((n_folds, private.width), -1)
        places[owners, owners.groupby(owners).cumcount()] = owned
        if not (to := private.node.bijection):
            return cls(private, places, None)
        graph, data = likelihood.graph, likelihood.data
        back = function_of(graph, [to.backward, to.log_jacobian], data, to.free)
        return cls(private, places, (function_of(graph, [to.forward], data), back))

    def forward(self, params: Params) -> Array:
        """Return the variable on the unconstrained scale."""
        return self.maps[0](params)[0] if self.maps else params[self.private.node.name]

    def backward(self, params: Params, free: Array) -> list[Array]:
        """Return the variable on its own scale, and the log-Jacobian."""
        return self.maps[1](params, free) if self.maps else [free, np.zeros(free.shape)]

    def gathered(self, values: Array) -> Array:
        found = values.reshape(len(values), -1)[:, self.places]
        return np.where(self.places < 0, 0.0, found)

    def scattered(self, values: Array, own: Array) -> Array:
        flat, used = values.reshape(len(values), -1).copy(), self.places >= 0
        flat[:, self.places[used]] = own[:, used]
        return flat.reshape(values.shape)
