"""Where the data's curve would lie if the model held, and a band for the whole of it."""

from typing import NamedTuple

import numpy as np

from modelcheck.runtime.arguments import Array
from modelcheck.stats.ranking.projection import whitener, with_products

# A refit that ran away must have no say in the regression.
_FARTHEST = 6.0
# Each regressor needs about this many replicates, or it adds more noise than it removes.
_SETS_PER_TERM = 8
# Gradients far below this share of their first variance are a finished refit's rounding.
_RIDGE = 0.01


class Envelope(NamedTuple):
    """The model's curve, and the band round it."""

    centre: Array
    lower: Array
    upper: Array


class Forecast:
    """Carries the replicates' curves to the parameters that the data were fitted to.

    A replicate's curve depends on its own refit, as a histogram follows its own mean. So curves are
    regressed on the refits, and the data's is forecast as a new point. The data have no part in the
    regression, where a gross misfit would bend the model's curve and widen its band.

    ``fit`` holds the ``shift``, ``score`` and ``gradient`` of each refit as (anchors, sets, k),
    with the data first. It is empty if nothing was refitted.
    """

    def __init__(self, fit: dict[str, Array]) -> None:
        self._is_refitted = bool(fit)
        if not fit:
            return
        n_anchors, n_sets, _ = fit["shift"].shape
        count = n_anchors * (n_sets - 1)
        width = count // _SETS_PER_TERM
        shift = _whitened(fit["shift"][..., :width], fit["shift"][..., :width])
        gradient = _whitened(fit["gradient"][..., : width // 2], fit["score"][..., : width // 2])
        shift = with_products(shift) if count >= 100 else shift
        anchors = np.repeat(np.eye(n_anchors), n_sets, axis=0)
        terms = np.hstack([anchors, shift, gradient]).reshape(n_anchors, n_sets, -1)
        own, self._terms = terms[:, 0].mean(axis=0), terms[:, 1:].reshape(count, -1)
        ridge = np.repeat([0, 1e-6, _RIDGE], [n_anchors, shift.shape[1], gradient.shape[1]])
        inverse = np.linalg.inv(self._terms.T @ self._terms + np.diag(count * ridge))
        self._own, self._solved = own, inverse @ self._terms.T
        leverage = np.minimum(np.vecdot(self._terms, self._solved.T), 0.99)
        self._widening = np.sqrt((1 + own @ inverse @ own) / (1 - leverage))[:, None]

    def __call__(self, replicated: Array) -> tuple[Array, Array]:
        """Return the forecast (k,) from the replicates' curves (sets, k), and their errors."""
        if not self._is_refitted:
            # The mean of a prior's replicates may lie beyond nearly all of them.
            centre = np.sort(replicated, axis=0)[len(replicated) // 2]
            return centre, replicated - centre
        slopes = self._solved @ replicated
        errors = replicated - self._terms @ slopes
        errors *= self._widening
        return self._own @ slopes, errors


def _whitened(values: Array, like: Array) -> Array:
    """Return (anchors × sets, k), in the units in which the replicates of ``like`` vary."""

    def centred(x: Array) -> Array:
        x = np.nan_to_num(x, posinf=0, neginf=0)
        return x - x[:, 1:].mean(axis=1, keepdims=True)

    n_anchors, n_sets, width = values.shape
    whiten = whitener(centred(like)[:, 1:].reshape(n_anchors * (n_sets - 1), width))
    flat = centred(values).reshape(n_anchors * n_sets, width)
    return np.clip(flat @ whiten, -_FARTHEST, _FARTHEST)


def envelope(centre: Array, errors: Array, floor: Array | float, prob: float) -> Envelope:
    """Return the band that holds the whole of a new curve with the chance ``prob``.

    Each side of each point has its own scale, of at least ``floor``. A replicate is judged on the
    scales that the others give, as the data are.
    """
    count, least = len(errors), np.square(floor) + 1e-300
    scales, farthest = [], np.zeros(count)
    for side in (np.minimum(errors, 0), np.maximum(errors, 0)):
        squares = np.square(side, out=side)
        total = squares.sum(axis=0)
        # About half of the replicates lie on each side.
        scales.append(np.sqrt(np.maximum(total * (2 / count), least)))
        others = np.maximum(total - squares, least * ((count - 1) / 2))
        farthest = np.maximum(farthest, np.divide(squares, others, out=others).max(axis=1))
    beyond = max(1, int((1 - prob) * (count + 1) + 1e-9))
    reach = np.sqrt(np.sort(farthest)[-beyond] * (count - 1) / 2)
    return Envelope(centre, centre - reach * scales[0], centre + reach * scales[1])
