"""Ways to draw a bootstrap resample of one sample, or of several that are paired."""

from functools import cached_property

import numpy as np

from modelcheck.runtime.arguments import Array
from modelcheck.stats.resampling.permutations import random_bytes
from modelcheck.stats.resampling.statistics import CHUNK_VALUES, slices
from modelcheck.stats.resampling.units import Units, gather

# Values in one piece of `resampled_sums`: they stay in cache, and 16 bits index them.
PIECE = 2**15


class Scheme:
    """Draws units with replacement, filling each slot from its own stratum."""

    def __init__(self, units: Units, size: int | None = None) -> None:
        self.units, self.size, self.even = units, size or units.count, units.even
        self.plain = not (units.clustered or units.stratified)

    @property
    def identity(self) -> Array:
        """The choice that gives back the data."""
        return np.arange(self.units.count)[None]

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """Choose ``size`` resamples, one in each row."""
        return self.draw_slots(rng, size)

    def draw_slots(self, rng: np.random.Generator, size: int) -> Array:
        """Choose slots with replacement, which resamples the data or a resample of them."""
        if not self.units.stratified:
            return random_indices(rng, self.units.count, size * self.size).reshape(size, -1)
        order, starts, sizes = self._strata
        return order[starts + rng.integers(sizes, size=(size, self.size))]

    def rows(self, chosen: Array) -> Array:
        """Spell out a choice as rows."""
        return self.units.rows(chosen)

    def means(self, values: Array, chosen: Array) -> Array:
        """Return the mean of each resample without building it."""
        totals = gather(self.units.totals(values), chosen).sum(axis=-1)
        if self.even:
            return totals / (self.size * self.units.sizes[0])
        return totals / gather(self.units.sizes, chosen).sum(axis=-1)

    def weights(self, rng: np.random.Generator, size: int) -> Array:
        """Draw Dirichlet weights for the units of each stratum, and spread them over the rows."""
        units = self.units
        weights = rng.standard_exponential((size, units.count))
        if units.stratified:
            order, starts, _ = self._strata
            totals = np.add.reduceat((weights * units.sizes)[:, order], np.unique(starts), axis=1)
            weights *= (np.bincount(units.strata, units.sizes) / totals)[:, units.strata]
        weights = weights[:, units.of_row] if units.clustered else weights
        return weights / weights.sum(axis=1, keepdims=True)

    @cached_property
    def _strata(self) -> tuple[Array, Array, Array]:
        strata = self.units.strata
        sizes = np.bincount(strata)
        return np.argsort(strata, kind="stable"), (np.cumsum(sizes) - sizes)[strata], sizes[strata]


class CircularBlocks(Scheme):
    """Fills each slot with a run of rows from a random start, wrapping round the end."""

    def __init__(self, n: int, length: int) -> None:
        super().__init__(Units(n, np.arange(n) // length))
        self.length, self.even = length, True

    @property
    def identity(self) -> Array:
        return self.units.starts[None]

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return random_indices(rng, self.units.n_rows, size * self.size).reshape(size, -1)

    def rows(self, chosen: Array) -> Array:
        # `gather` wraps rows past the end round to the start.
        runs = chosen[:, :, None] + np.arange(self.length)
        return runs.reshape(len(chosen), -1)[:, : self.units.n_rows]

    def means(self, values: Array, chosen: Array) -> Array:
        running = np.concatenate([values[..., :1], values, values[..., : self.length]], axis=-1)
        running = running.cumsum(axis=-1)
        totals = gather(running, chosen + self.units.sizes) - gather(running, chosen)
        return totals.sum(axis=-1) / self.units.n_rows


def random_indices(rng: np.random.Generator, n: int, size: int) -> Array:
    """Draw ``size`` integers uniformly below ``n``, from 16 random bits each where n is small."""
    if not 1 < n <= 2**12:
        return rng.integers(n, size=size)
    short = random_bytes(rng, 2 * size).view(np.uint16) // np.uint16(2**16 // n)
    indices, excess = short.astype(np.intp), np.flatnonzero(short >= n)
    indices[excess] = rng.integers(n, size=len(excess))
    return indices


def resampled_sums(rng: np.random.Generator, values: Array, size: int, draws: int) -> Array:
    """Return ``size`` sums, each of ``draws`` values taken with replacement.

    The values are cut into pieces whose lengths are powers of two, and a multinomial count of the
    draws falls in each. Within a piece, masked random bits are exactly uniform indices. ``rng``
    must yield 64 bits at a time, as the streams of `modelcheck.runtime.blocks` do.
    """
    n = len(values)
    lengths = [PIECE] * (n // PIECE) + [2**k for k in range(15) if n >> k & 1]
    counts = rng.multinomial(draws, np.array(lengths) / n, size).T
    sums = np.zeros(size)
    for piece, hits in zip(np.split(values, np.cumsum(lengths)[:-1]), counts, strict=True):
        hit = np.flatnonzero(hits)
        for part in slices(len(hit), max(1, CHUNK_VALUES // max(1, hits.max()))):
            taken = hits[hit[part]]
            ends = taken.cumsum()
            rows = rng.bit_generator.random_raw(ends[-1] // 4 + 1).view(np.uint16)[: ends[-1]]
            rows &= len(piece) - 1
            sums[hit[part]] += np.add.reduceat(gather(piece, rows.astype(np.intp)), ends - taken)
    return sums
