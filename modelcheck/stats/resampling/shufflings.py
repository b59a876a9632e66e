"""What a permutation test rearranges, for independent samples, pairs and association."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from modelcheck.runtime.arguments import Array
from modelcheck.stats.ranking.tail import ROUNDING
from modelcheck.stats.resampling.arrangements import Arrangements
from modelcheck.stats.resampling.permutations import random_bits, random_membership
from modelcheck.stats.resampling.serial import autocorrelations, block_length, kept_share
from modelcheck.stats.resampling.statistics import CHUNK_VALUES, SampleStatistic, chunks, slices
from modelcheck.stats.resampling.units import Units, gather, ranks_within, row_batches


class Shuffling(ABC):
    """Samples, the units that move together, and the statistic to follow."""

    arrangements: Arrangements

    def __init__(self, samples: list[Array], units: Units, statistic: SampleStatistic) -> None:
        self.samples, self.units, self.statistic = samples, units, statistic
        self.width = sum(x.size for x in samples)

    @abstractmethod
    def rearranged(self, orders: Array) -> Iterator[list[Array]]:
        """Yield batches of the samples as these arrangements leave them."""

    def evaluate(self, orders: Array) -> Array:
        """Return the statistic of each arrangement."""
        return np.concatenate([self.statistic(batch)[0] for batch in self.rearranged(orders)])

    def random(self, size: int, rng: np.random.Generator) -> Array:
        """Return the statistic of ``size`` random arrangements."""
        draw = self.arrangements.random
        return np.concatenate([self.evaluate(draw(rng, b)) for b in chunks(size, self.width)])

    def listed(self, ranks: range, rng: np.random.Generator) -> Array:
        """Return the statistic of the arrangements with these numbers."""
        parts = np.array_split(np.asarray(ranks), len(chunks(len(ranks), self.width)))
        return np.concatenate([self.evaluate(self.arrangements.ranked(part)) for part in parts])


class Independent(Shuffling):
    """Units of the pooled samples change sample."""

    def __init__(self, samples: list[Array], units: Units, statistic: SampleStatistic) -> None:
        super().__init__(samples, units, statistic)
        self.pooled = np.concatenate(samples, axis=-1)
        groups = units.shared(
            np.repeat(np.arange(len(samples)), [x.shape[-1] for x in samples]),
            "samples (rows count on through the samples)",
            "Give different clusters different labels, or pass shared labels as strata.",
        )
        self.counts = np.bincount(groups)
        self.arrangements = Arrangements(units.strata, groups)

    def rearranged(self, orders: Array) -> Iterator[list[Array]]:
        chosen = np.split(orders, np.cumsum(self.counts)[:-1], axis=1)
        for rows in row_batches([self.units] * len(chosen), chosen):
            yield [gather(self.pooled, part) for part in rows]

    def random(self, size: int, rng: np.random.Generator) -> Array:
        if self.statistic.key not in ("mean_difference", "welch_t"):
            return super().random(size, rng)
        # Both need only sums over one sample, which a matrix product gives.
        values = self.pooled.ravel() - self.pooled.mean()
        welch = self.statistic.key == "welch_t"
        moments = self.units.totals(np.stack([np.ones_like(values), values, values**2]))
        members = self._membership(rng, size)
        n_x = _sums(members, moments[0]) if self.units.clustered else self.counts[0]
        n_y, sum_x = len(values) - n_x, _sums(members, moments[1])
        sum_y = values.sum() - sum_x
        difference = sum_x / n_x - sum_y / n_y
        if not welch:
            return difference
        total, square_x = moments[2].sum(), _sums(members, moments[2])
        within_x, within_y = square_x - sum_x**2 / n_x, total - square_x - sum_y**2 / n_y
        with np.errstate(divide="ignore", invalid="ignore"):
            variance = within_x / (n_x * (n_x - 1)) + within_y / (n_y * (n_y - 1))
            t = difference / np.sqrt(variance)
        # Sums of squares cancel where the samples are tight and far apart: redo those in full.
        unsafe = np.flatnonzero(~(variance * np.minimum(n_x, n_y) ** 2 > total / len(values)))
        unsafe = np.union1d(unsafe, np.flatnonzero(within_x + within_y < total / 10))
        for part in slices(len(unsafe), max(1, CHUNK_VALUES // self.width)):
            t[unsafe[part]] = self.evaluate(np.argsort(~members[unsafe[part]], kind="stable"))
        return t

    def _membership(self, rng: np.random.Generator, size: int) -> Array:
        if not self.units.stratified:
            return random_membership(rng, size, *self.counts)
        # An arrangement and its inverse are equally likely, so items may look up slots.
        draw = self.arrangements.random
        return np.vstack([draw(rng, b) < self.counts[0] for b in chunks(size, self.width)])


class Paired(Shuffling):
    """Within each unit, the samples change places. One sample changes places with its negative."""

    def __init__(self, samples: list[Array], units: Units, statistic: SampleStatistic) -> None:
        super().__init__(samples, units, statistic)
        sides = samples if len(samples) > 1 else [samples[0], -samples[0]]
        self.n_sides, self.pooled = len(sides), np.concatenate(sides, axis=-1)
        side, unit = np.divmod(np.arange(len(sides) * units.count), units.count)
        self.arrangements = Arrangements(unit, side)

    def rearranged(self, orders: Array) -> Iterator[list[Array]]:
        if self.units.clustered:
            n = self.units.n_rows
            sides = orders.reshape(len(orders), self.n_sides, -1) // self.units.count
            orders = sides[..., self.units.of_row] * n + np.arange(n)
        rows = orders.reshape(len(orders), self.n_sides, -1)
        yield [gather(self.pooled, rows[:, side]) for side in range(len(self.samples))]

    def random(self, size: int, rng: np.random.Generator) -> Array:
        if self.statistic.key not in ("mean_difference", "mean"):
            return super().random(size, rng)
        gaps = self.samples[0] - (self.samples[1] if len(self.samples) > 1 else 0)
        totals = self.units.totals(gaps.ravel())
        kept = _sums(random_bits(rng, size, len(totals)), totals)
        return (2 * kept - totals.sum()) / self.units.n_rows


class Association(Shuffling):
    """One sample stays, and each of the others has its units reordered."""

    def __init__(self, samples: list[Array], units: Units, statistic: SampleStatistic) -> None:
        super().__init__(samples, units, statistic)
        # A sample with one value for each cluster can move between clusters of any sizes.
        flat = [np.array_equal(x, x[..., units.first_rows[units.of_row]]) for x in samples]
        self.moving = list(range(len(samples)))
        if len(samples) > 1:
            self.moving.remove(flat.index(False) if False in flat else 0)
        cells, self.offsets = units.strata, np.zeros(units.n_rows, dtype=np.intp)
        if not all(flat[i] for i in self.moving):
            cells = np.unique(cells * (units.n_rows + 1) + units.sizes, return_inverse=True)[1]
            self.offsets = ranks_within(units.of_row, units.order)
        self.stuck_share = units.sizes[np.bincount(cells)[cells] == 1].sum() / units.n_rows
        cells = np.concatenate([cells + i * (cells.max() + 1) for i in range(len(self.moving))])
        self.arrangements = Arrangements(cells, np.arange(len(cells)))

    def rearranged(self, orders: Array) -> Iterator[list[Array]]:
        units, batch = self.units, []
        for i, sample in enumerate(self.samples):
            if i not in self.moving:
                batch.append(np.repeat(sample[..., None, :], len(orders), axis=-2))
                continue
            first = self.moving.index(i) * units.count
            rows = orders[:, first : first + units.count] - first
            if units.clustered:
                rows = units.order[units.starts[rows][:, units.of_row] + self.offsets]
            batch.append(gather(sample, rows))
        yield batch


SHUFFLINGS: dict[str, type[Shuffling]] = {
    "independent": Independent,
    "samples": Paired,
    "pairings": Association,
}


def serial_blocks(kind: str, samples: list[Array], length: int | None) -> tuple[int, float]:
    """Return a block length, and the factor by which cutting at it shrinks the null variance."""
    if kind == "samples" and len(samples) > 1:
        samples = [x - samples[0] for x in samples[1:]]
    series = [[autocorrelations(row) for row in x.reshape(-1, x.shape[-1])] for x in samples]
    followed = [row for rows in series for row in rows]
    if kind == "pairings" and len(samples) > 1:
        # Association rests on products, and independent series multiply their autocorrelations.
        slowest = [max(rows, key=np.sum) for rows in series]
        followed = [first * second for first, second in combinations(slowest, 2)]
    length = length or min(max(map(block_length, followed)), *map(len, followed))
    return length, max(1.0, *(1 / kept_share(row, length) for row in followed))


def rounding_error(samples: list[Array], observed: float, null: Array) -> float:
    """Bound how far rounding can move a statistic whose formula is unknown.

    Data far from zero lose digits that the statistic's own size does not show, and that would
    break ties. The caps keep the bound far below any difference that moves a p-value.
    """
    largest = max(np.abs(x).max() for x in samples)
    scale = max(np.ptp(x) for x in samples) or largest or 1.0
    some = null[:: max(1, len(null) // 64)]
    some = np.sort(some[np.isfinite(some)])
    spread = some[-1 - len(some) // 4] - some[len(some) // 4] if len(some) else 0.0
    relative = min(ROUNDING * largest / scale * np.sqrt(samples[0].shape[-1]), 1e-4)
    return float(max(relative * spread, min(ROUNDING * largest, 1e-6 * abs(observed))))


def _sums(members: Array, values: Array) -> Array:
    parts = slices(len(members), max(1, CHUNK_VALUES // len(values)))
    return np.concatenate([members[part].view(np.uint8).astype(float) @ values for part in parts])
