"""The terms of the log posterior, and their derivatives along the direction of a quantity."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modelcheck.model.design.effects import Effects
from modelcheck.model.graph.nodes import Function
from modelcheck.model.inputs.subject import Subject
from modelcheck.model.likelihood import Likelihood
from modelcheck.model.local.neighbourhood import Neighbourhood, UnavailableError
from modelcheck.model.local.steps import stepwise_logp
from modelcheck.results.text import label_text
from modelcheck.runtime.arguments import Array, Params
from modelcheck.stats.impact.sandwich import Derivatives

# In posterior sd: wide enough to span the kinks of a Laplace likelihood, and still local.
_STEP = 0.25
# With more draws than this for each coordinate, a direction's Monte Carlo error is negligible.
_DRAWS_PER_COORDINATE = 50
# With fewer terms, their spread says nothing.
_FEWEST_TERMS = 5
# So many whole series or vectors serve as clusters. Fewer are taken one value at a time.
_FEWEST_JOINT_TERMS = 20


@dataclass(frozen=True)
class Rows:
    """One observed variable's terms.

    Attributes
    ----------
    subject, rows
        The number of the subject that holds them, if any does, and each term's first row in it.
    logp, n_axes
        The log-density, and how many of the variable's axes it keeps.
    taken, shares
        Each term's place in the log-density, and its share of that: a frequency is several terms.
    """

    likelihood: Likelihood
    subject: int | None
    rows: Array
    logp: Function
    n_axes: int
    taken: Array
    shares: Array

    def __call__(self, params: Params) -> Array:
        [terms] = self.logp(params, self.likelihood.observed(params))
        return terms.reshape(len(terms), -1).take(self.taken, axis=1) * self.shares

    def label(self, term: int) -> str:
        """Name a term by its observation, or by what the observations in it share."""
        outcome = self.likelihood.outcome
        if self.n_axes == self.likelihood.template.ndim:
            cell, scored = self.taken[term], outcome.scored
            return outcome.label(int(cell if scored is None else np.searchsorted(scored, cell)))
        index = np.unravel_index(self.taken[term], outcome.shape[: self.n_axes])
        place = ", ".join(label_text(outcome.labels(axis)[i]) for axis, i in enumerate(index))
        return f"{outcome.name}[{place}]" if place else outcome.name


def rows_of(near: Neighbourhood, subjects: Sequence[Subject]) -> list[Rows]:
    """Match the terms of each observed variable with the rows that a check has for it."""
    found = []
    for likelihood in near.likelihoods:
        own, example = likelihood.outcome, likelihood.example
        logp = likelihood.function([likelihood.logp_graph])
        terms = logp(example, likelihood.observed(example))[0][0]
        is_joint = terms.size < min(_FEWEST_JOINT_TERMS, likelihood.template.size)
        if is_joint and (steps := stepwise_logp(likelihood)) is not None:
            logp, terms = likelihood.function([steps]), likelihood.template
        count = terms.size
        same = [(s.outcome.name, s.outcome.shape) == (own.name, own.shape) for s in subjects]
        number = same.index(True) if any(same) else None
        cells = own.pick(np.arange(likelihood.template.size)[None])[0]
        if number is not None:
            places = np.arange(int(np.prod(own.shape))).reshape(own.shape)
            theirs = subjects[number].outcome.per_observation(places)
            cells = cells[np.searchsorted(own.per_observation(places), theirs)]
        taken, rows = cells // (likelihood.template.size // count), np.arange(len(cells))
        if count < likelihood.template.size:
            taken, rows = np.unique(taken, return_index=True)
        shares = 1 / np.bincount(taken)[taken]
        found.append(Rows(likelihood, number, rows, logp, terms.ndim, taken, shares))
    if sum(len(x.rows) for x in found) < _FEWEST_TERMS:
        raise UnavailableError(
            f"the likelihood has fewer than {_FEWEST_TERMS} independent terms, as when it is one "
            "joint density"
        )
    return found


def has_own_terms(effects: Effects) -> bool:
    """Say whether the prior of some effects has a term for each group."""
    logp = effects.law.logp_graph
    return effects.is_exchangeable and logp is not None and logp.ndim > effects.axis


class Terms:
    """The terms of ``rows`` and then of the priors of ``effects``, at ``n_draws`` draws."""

    def __init__(
        self, near: Neighbourhood, rows: Sequence[Rows], effects: Sequence[Effects], n_draws: int
    ) -> None:
        self._near, self._rows, self._effects = near, rows, effects
        self._rest = near.prior_without([near.graph.nodes[x.name] for x in effects])
        chosen = near.central(n_draws)
        self._points, self._params = near.points[chosen], near.posterior.take(chosen)
        self._deviations = near.points - near.centre
        self._here = self._at(self._points)

    def along(self, draws: Array) -> tuple[Derivatives, Derivatives | None]:
        """Differentiate along a quantity's covariance with the parameters, and along its error."""
        weights = (draws - draws.mean()) / (draws.std() * len(draws))
        found = self._derivatives(weights @ self._deviations)
        if len(draws) > _DRAWS_PER_COORDINATE * self._points.shape[1]:
            return found, None
        # The two halves of the draws are nearly independent, so their difference is pure error.
        signs = np.where(np.arange(len(draws)) < len(draws) / 2, 1, -1)
        return found, self._derivatives((weights * signs) @ self._deviations)

    def _derivatives(self, direction: Array) -> Derivatives:
        up, down = (self._at(self._points + step * direction) for step in (_STEP, -_STEP))
        with np.errstate(invalid="ignore"):
            bends = (2 * self._here - up - down) / _STEP**2
            slopes = (up - down) / (2 * _STEP)
        # A step may cross a bound that no transform knows of.
        inside = np.isfinite(bends.sum(axis=1))
        if inside.sum() < 2:
            return Derivatives(np.full((2, up.shape[1] - 1), np.nan), np.nan * up[0, 1:], np.nan)
        kept = slice(None) if inside.all() else inside
        curvatures, whole = bends[kept].mean(axis=0), bends[kept].sum(axis=1, keepdims=True)
        precisions = np.clip(whole / (np.abs(whole.mean()) + 1e-300), 0.5, 2)
        return Derivatives(slopes[kept, :-1], curvatures[:-1], float(curvatures[-1]), precisions)

    def _at(self, points: Array) -> Array:
        """Return all the terms, with the rest of the log posterior as the last."""
        params = self._rest.unpack(points, self._params)
        parts = [rows(params) for rows in self._rows]
        for effects in self._effects:
            logp = effects.law.logp(params, params[effects.name])
            logp = np.moveaxis(logp, 1 + effects.axis, 1)
            parts.append(logp.reshape(*logp.shape[:2], -1).sum(axis=2))
        parts.append(self._rest.value(points, self._params)[:, None])
        return np.hstack(
            [np.broadcast_to(x, (len(points), x.shape[1])) for x in parts], dtype=float
        )
