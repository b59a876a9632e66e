"""Each observation as a few weights on a grid, so that tabulated functions sum quickly."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from modelcheck.runtime.arguments import Array
from modelcheck.stats.scores.normal import GRID, LIMIT, STEP, Scores, grid_index, sums_by_bin

_EDGES = np.concatenate([[0.0], ndtr(GRID[:-1] + STEP / 2), [1.0]])
# Row k is grid point k alone, and row len(GRID) + k all the normal mass below that point's bin.
_POINTS_THEN_MASSES = np.vstack([np.eye(len(GRID)), np.tri(len(GRID), k=-1) * np.diff(_EDGES)])

# For a normal law, the Stein operator takes these functions to z and to nearly z² - 1. The second
# is tempered, since random signs mimic a very skewed term poorly.
STEIN_LOCATION, STEIN_SPREAD = -np.ones(len(GRID)), -GRID / np.hypot(1, GRID / 2)


@dataclass(frozen=True)
class Terms:
    """A linear functional for each observation: f goes to ``Σ_t weights[t] (basis @ f)[rows[t]]``.

    ``rows`` and ``weights`` have shape (terms, sets, observations), and f holds values on `GRID`.
    """

    rows: Array
    weights: Array
    basis: Array | None = None

    def total(self) -> Array:
        """Sum the weights on each grid point: (sets, points)."""
        width = len(GRID if self.basis is None else self.basis)
        pairs = zip(self.rows, self.weights, strict=True)
        sums = np.sum([sums_by_bin(rows, width, weights) for rows, weights in pairs], axis=0)
        return sums if self.basis is None else sums @ self.basis

    def sums(self, table: Array, order: Array, counts: Array) -> Array:
        """Apply to each column of ``table`` and sum within cells: (sets, cells, columns).

        ``order`` lists the observations cell by cell, and ``counts`` has the cells' sizes.
        """
        table = table if self.basis is None else self.basis @ table
        n_sets = self.rows.shape[1]
        starts = np.concatenate([[0], np.tile(counts, n_sets).cumsum()])
        shape = (len(starts) - 1, len(table))
        total = np.zeros((shape[0], table.shape[1]))
        for rows, weights in zip(self.rows, self.weights, strict=True):
            entries = weights.take(order, axis=1).ravel(), rows.take(order, axis=1).ravel()
            total += csr_array((*entries, starts), shape=shape) @ table
        return total.reshape(n_sets, len(counts), -1)

    def values(self, table: Array) -> Array:
        """Apply to each column of ``table``: (sets, observations, columns)."""
        table = (table if self.basis is None else self.basis @ table).astype(np.float32)
        pairs = zip(self.rows, self.weights.astype(np.float32), strict=True)
        return sum(table.take(rows, axis=0) * weights[..., None] for rows, weights in pairs)  # type: ignore[return-value]

    def times(self, multipliers: Array) -> "Terms":
        """Return the terms of one set under each row of ``multipliers``."""
        scaled = self.weights * multipliers
        return Terms(np.broadcast_to(self.rows, scaled.shape), scaled, self.basis)


@dataclass(frozen=True, kw_only=True)
class SteinScores(Scores):
    """Stein terms that stand in for scores: ``lower`` for z, and ``upper`` for z² - 1.

    ``tabulated`` holds the data's true scores, from numerical integration. They give the sizes of
    effects, and have no part in any p-value.
    """

    terms: Terms
    tabulated: Scores

    @cached_property
    def mean(self) -> Array:
        return self.lower

    @cached_property
    def square(self) -> Array:
        return self.upper

    @cached_property
    def histogram(self) -> Array:
        return self.terms.total()


def score_terms(scores: Scores) -> Terms:
    """Return f at each normal score, or its mean over the interval that a score covers."""
    stop = grid_index(scores.upper)
    if scores.cdf is None:
        return Terms(stop[None], scores.weighted(np.ones((1, *stop.shape))))
    start, (lower, upper) = grid_index(scores.lower), scores.cdf
    within = (start == stop) | (upper <= lower)
    slope = 1 / np.where(within, np.inf, upper - lower)
    weights = [within + slope * (upper - _EDGES[stop]), slope * (_EDGES[start] - lower)]
    return Terms(
        np.stack([stop, start, stop + len(GRID), start + len(GRID)]),
        scores.weighted(np.stack([*weights, slope, -slope])),
        _POINTS_THEN_MASSES,
    )


def langevin_terms(z: Array, drift: Array, taper: Array | float) -> Terms:
    """Return ``drift f(z) + taper f'(z)``.

    Here f is linear between grid points and constant beyond them. That is a test function in its
    own right, so the grid leaves the Stein identity exact.
    """
    left, share = _located(z)
    slope = taper * (np.abs(z) < LIMIT) / STEP
    weights = [drift * (1 - share) - slope, drift * share + slope]
    return Terms(np.stack([left, left + 1]), np.stack(weights))


def difference_terms(z: Array, step: Array, up: Array, down: Array) -> Terms:
    """Return ``(2 / step) (up f(z + step / 2) - down f(z - step / 2))``, with f as above."""
    rows, weights = [], []
    for place, weight in ((z + step / 2, 2 * up / step), (z - step / 2, -2 * down / step)):
        left, share = _located(place)
        rows += [left, left + 1]
        weights += [weight * (1 - share), weight * share]
    return Terms(np.stack(rows), np.stack(weights))


def _located(z: Array) -> tuple[Array, Array]:
    place = (np.clip(z, -LIMIT, LIMIT) + LIMIT) / STEP
    left = np.minimum(place.astype(np.intp), len(GRID) - 2)
    return left, place - left
