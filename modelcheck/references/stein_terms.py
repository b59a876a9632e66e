"""The Stein terms of the observed data, for a likelihood that has a logp but cannot be sampled."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from modelcheck.model.graph.nodes import Node
from modelcheck.model.graph.objective import Objective
from modelcheck.model.likelihood import Likelihood
from modelcheck.model.stein_law import SteinLaw
from modelcheck.references.base import (
    rows_of,
)
from modelcheck.runtime.arguments import Array, Params
from modelcheck.stats.scores.grid_terms import Terms
from modelcheck.stats.scores.normal import Scores
from modelcheck.stats.stein.frame import Density, SteinFrame, support_of
from modelcheck.stats.stein.support import refuse_jumps
from modelcheck.stats.stein.tabulation import Tabulated, safe_support
from modelcheck.stats.stein.target import Target, whole_space

# Random signs on fewer terms than this take too few values to give a p-value.
_FEWEST_ROWS = 10
# Each projected parameter costs two evaluations of the density.
_MOST_PROJECTED = 200
_REMEDY = "Give the CustomDist a random= or dist= function"


@dataclass(frozen=True)
class ObservedTerms:
    """The data's Stein terms at one posterior draw.

    ``gradients`` holds each independent row's score in θ, and ``scores`` the normal scores.
    """

    point: Params
    values: Array
    terms: Terms
    z: Array
    frame: SteinFrame
    scores: Scores
    gradients: Array
    support: Tabulated


class TermMaker:
    """Works out `ObservedTerms`. ``draws`` give the parameters their scales."""

    def __init__(self, likelihood: Likelihood, draws: Params) -> None:
        self._law, self._draws = SteinLaw(likelihood), draws
        self._nodes = _projected(self._law, draws)
        self._space = Objective(likelihood.graph, likelihood.data, self._nodes, [], draws)
        self.width = self._law.width
        self.names = tuple(n.name for n in self._space.free for _ in self._space.indices([n]))

    def pull(self, observed: ObservedTerms) -> Array | None:
        """Return the likelihood's score at each of the draws."""
        used = observed.gradients.any(axis=0)
        if not used.any():
            return None
        draws = (rows_of(self._draws, [i]) for i in range(max(map(len, self._draws.values()))))
        return used * np.array([self._gradients(draw).sum(axis=0) for draw in draws])

    def at(self, point: Params) -> ObservedTerms:
        """Return the terms at one draw, or refuse a density that they cannot describe."""
        law = self._law
        values = law.likelihood.observed(point)
        y, density = law.points(point, values)[0].astype(float), law.density(point, values)
        # A CustomDist is of floating type unless told otherwise, even for counts.
        integer, reach = bool((y == np.rint(y)).all()), 1e3 * (np.ptp(y) or max(abs(y[0]), 1.0))
        _require_independent(law, y, density, integer)
        declared = np.repeat([[-np.inf], [np.inf]], len(y), axis=1)
        declared = declared if integer else support_of(density, y, reach)
        support = safe_support(density, y, declared, integer, law.width)
        if law.width == 1 and support.uneven > 0.03 + 3 / len(y):
            raise ValueError(
                f"The logp of {law.name!r} does not integrate to the same total for every "
                "observation, so it has censored rows, bounds that it does not state, or a term "
                f"left out. {_REMEDY}, use pm.Censored or pm.Truncated, or return the whole "
                "log-density, with -inf outside the support."
            )
        table, zero, half = support.table, np.zeros((1, 1)), 0.5 * integer
        draws, bounds = table.quantiles(32), None if integer else support.bounds
        frame = SteinFrame.of(draws, zero, bounds, integer=integer, random=False)
        z = frame.place(y[None], zero)
        if integer:
            terms = frame.integer(y[None], z, partial(_within, density, support.bounds))
        else:
            _require_smooth(law, point, values, y, support)
            terms = frame.continuous(y[None], z, law.slope(point, values))
        scores = Scores.from_cdf(table.at(y + half)[None], table.at(y - half)[None])
        gradients = self._gradients(point) * self._is_regular(point, y, declared, integer)
        return ObservedTerms(point, values, terms, z[0], frame, scores, gradients, support)

    def _moved(self, point: Params, size: float) -> tuple[list[Params], Array]:
        """Move each coordinate of θ up, then each down, by ``size`` posterior deviations."""
        if not self._nodes:
            return [], np.empty(0)
        space, spread = self._space, np.nan_to_num(self._space.pack(self._draws).std(axis=0))
        steps = size * np.where(spread > 0, spread, 1e-3)
        moved = space.pack(point) + np.vstack([np.diag(steps), -np.diag(steps)])
        n_parts = min(len(moved), -(-len(moved) * self._law.likelihood.template.size // 2**20))
        return [space.unpack(part, point) for part in np.array_split(moved, n_parts)], steps

    def _logp(self, batches: list[Params], values: Array) -> Array:
        """Return the log-density of each row (2, p, rows) at the points of `_moved`."""
        law = self._law
        found = [
            np.broadcast_to(logp, (max(map(len, params.values())), logp.shape[1]))
            for params in batches
            for logp in [law.logp(params, values)[:, :: law.width]]
        ]
        return np.concatenate(found).reshape(2, self._space.size, -1)

    def _gradients(self, point: Params) -> Array:
        law, (batches, steps) = self._law, self._moved(point, 1e-3)
        if not batches:
            return np.empty((law.likelihood.outcome.size // law.width, 0))
        up, down = self._logp(batches, law.likelihood.observed(point))
        with np.errstate(invalid="ignore"):
            return np.nan_to_num((up - down).T / (2 * steps), posinf=0, neginf=0)

    def _is_regular(self, point: Params, y: Array, declared: Array, integer: bool) -> Array:
        """Mark the parameters that move no bound. The others' scores do not have mean zero."""
        regular, likelihood = np.ones(self._space.size, bool), self._law.likelihood
        if integer or not self._nodes or likelihood.outcome.scored is not None:
            return regular
        batches, _ = self._moved(point, 0.1)
        for bound in declared[np.isfinite(declared).any(axis=1)]:
            near = y + (1 - 1e-9) * np.where(np.isfinite(bound), bound - y, 0)
            values = near.reshape(1, *likelihood.template.shape)
            logp, here = self._logp(batches, values), self._law.logp(point, values)
            # A bound at which the density has already vanished does no harm.
            matters = (here > self._law.logp(point, likelihood.observed(point)) - 15)[0]
            regular &= ~(~np.isfinite(logp) & matters[:: self._law.width]).any(axis=(0, 2))
        return regular


def _projected(law: SteinLaw, draws: Params) -> list[Node]:
    """Choose the parameters whose score is taken out: the smallest variables, while rows last."""
    likelihood = law.likelihood
    parents = likelihood.graph.parents(likelihood.node.dist)
    nodes = [node for node in parents if node.data is None and not node.discrete]
    nodes.sort(key=lambda node: draws[node.name][0].size)
    sizes = np.cumsum([draws[node.name][0].size for node in nodes])
    most = min(_MOST_PROJECTED, likelihood.outcome.size // law.width // 3)
    return [node for node, size in zip(nodes, sizes, strict=True) if size <= most]


def _within(density: Density, bounds: Array, points: Array) -> Array:
    return np.where((bounds[0] <= points) & (points <= bounds[1]), density(points), -np.inf)


def _require_independent(law: SteinLaw, y: Array, density: Density, integer: bool) -> None:
    """Refuse what random signs cannot mimic: few rows, rows that read each other, tied columns."""
    rows = y.reshape(-1, law.width) if len(y) % law.width == 0 else y[None]
    if len(rows) < _FEWEST_ROWS:
        raise ValueError(
            f"The logp of {law.name!r} has {len(rows)} independent term(s), and without replicates "
            f"the check needs {_FEWEST_ROWS}. {_REMEDY}, or return one log-density for each row."
        )
    if law.width > 1:
        if np.linalg.matrix_rank(rows - rows.mean(axis=0), rtol=1e-6) < law.width:
            raise ValueError(
                f"The columns of {law.name!r} are tied by a constraint, such as a fixed sum, so "
                f"none has a density given the others. {_REMEDY}."
            )
        return
    moved = np.random.default_rng(0).random((4, len(y))) < 0.5
    here, there = density(y[None]), density(y + moved * (1.0 if integer else 1e-3 * y.std()))
    if not np.allclose(np.where(moved, here, there), here, rtol=1e-9, atol=1e-9):
        raise ValueError(
            f"The logp of one value of {law.name!r} reads other values, as in a time series. "
            f"{_REMEDY}, or pass the lagged values to it as a parameter."
        )


def _require_smooth(
    law: SteinLaw, point: Params, values: Array, y: Array, support: Tabulated
) -> None:
    """Refuse point masses and jumps inside the support, which a gradient does not show."""
    density, nudge = law.density(point, values), np.maximum(1e-14 * np.abs(y), 1e-300)
    around = density(np.stack([y - nudge, y, y + nudge]))
    inside = (support.bounds[0] < y - nudge) & (y + nudge < support.bounds[1])
    with np.errstate(invalid="ignore"):
        spikes = inside & (np.abs(np.diff(around, axis=0)).max(axis=0) > 0.01)
    if spikes.any():
        raise ValueError(
            f"The logp of {law.name!r} has a point mass at {y[spikes][0] + 0:.6g}, inside its "
            f"support, which the KSD cannot allow for. {_REMEDY}."
        )
    # A logp with no gradient is refused here in its own words, and not as one that jumps.
    law.slope(point, values)
    grid = support.table.quantiles(64)
    for i in np.unique(np.argsort(grid[32])[[0, len(y) // 2, -1]]):

        def along(function: Density, x: Array, i: int = i) -> Array:
            return function(np.where(np.arange(len(y)) == i, x, y))[:, i]

        slope = partial(along, partial(law.slope, point, values))
        target = Target(
            score=lambda x, slope=slope: slope(x)[:, None],  # type: ignore[misc]
            logp=partial(along, density),
            bounds=whole_space(1),
            integer=np.zeros(1, bool),
        )
        try:
            refuse_jumps(target, grid[:, i, None], [law.name])
        except ValueError as error:
            raise ValueError(
                f"The density of {law.name!r} jumps inside its support, as a piecewise one does, "
                f"and the KSD needs a continuous one. {_REMEDY}."
            ) from error


def notes_on(name: str, observed: list[ObservedTerms]) -> list[str]:
    """Say what stands in for replicates, and where the support was guessed."""
    notes = [
        f"{name} has a logp but cannot be sampled, so its Stein features are compared with "
        f"a multiplier bootstrap. {_REMEDY} for a calibrated p-value."
    ]
    found = np.any([one.support.remarkable for one in observed], axis=0)
    sides = zip(("below", "above"), found, strict=True)
    if beyond := " and ".join(side for side, remarkable in sides if remarkable):
        notes.append(
            f"The logp puts much mass {beyond} all the data, so the support was taken to end "
            "there. If it does not, that is a misfit too."
        )
    return notes
