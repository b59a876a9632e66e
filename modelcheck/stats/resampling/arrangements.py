"""Rearrangements of items within cells: counted, listed in order, or drawn at random."""

from functools import cached_property

import numpy as np
from scipy.special import binom, gammaln

from modelcheck.runtime.arguments import Array
from modelcheck.stats.resampling.permutations import random_permutations


class Arrangements:
    """The ways to deal items out to slots, each item staying within its cell.

    Item i starts in slot i. Slots of one cell that share a ``group`` are alike, so the order within
    them is not counted. Groups must not decrease within a cell. An arrangement is a row that names
    the item in each slot.
    """

    def __init__(self, cells: Array, groups: Array) -> None:
        self.cells, self.groups = cells, groups
        self.cell_sizes = np.bincount(cells)
        alike = np.unique(cells * (groups.max() + 1) + groups, return_counts=True)[1]
        log_count = gammaln(self.cell_sizes + 1).sum() - gammaln(alike + 1).sum()
        # Past any number that could be listed, the exact count is of no use.
        self.count = np.inf if log_count > 25 else float(np.prod([n for *_, n in self._choices]))

    def random(self, rng: np.random.Generator, size: int) -> Array:
        """Draw ``size`` arrangements, each equally likely."""
        if len(self.cell_sizes) == 1:
            return random_permutations(rng, size, len(self.cells))
        tables, back = self._by_size
        parts = [rng.permuted(np.tile(table, (size, 1)), axis=1) for table in tables]
        return np.hstack([part.reshape(size, -1) for part in parts]).take(back, axis=1)

    def ranked(self, ranks: Array) -> Array:
        """Return the arrangements with these numbers, from 0 to ``count - 1``."""
        orders = np.tile(np.arange(len(self.cells)), (len(ranks), 1))
        for slots, size, count in self._choices:
            ranks, rank = np.divmod(ranks, count)
            items, taken = orders[:, slots], _subsets(rank, len(slots), size)
            orders[:, slots[:size]] = items[taken].reshape(len(orders), -1)
            orders[:, slots[size:]] = items[~taken].reshape(len(orders), -1)
        return orders

    @cached_property
    def _choices(self) -> list[tuple[Array, int, int]]:
        """List, group by group: the slots still open, how many it fills, and in how many ways."""
        lowest = np.full(len(self.cell_sizes), self.groups.max())
        np.minimum.at(lowest, self.cells, self.groups)
        choices = []
        for cell in np.unique(self.cells[self.groups != lowest[self.cells]]):
            slots = np.flatnonzero(self.cells == cell)
            for size in np.unique(self.groups[slots], return_counts=True)[1][:-1]:
                choices.append((slots, size, round(binom(len(slots), size))))
                slots = slots[size:]
        return choices

    @cached_property
    def _by_size(self) -> tuple[list[Array], Array]:
        """Stack cells of one size, so that they are shuffled in one call."""
        sizes = self.cell_sizes[self.cells]
        order = np.lexsort((self.cells, sizes))
        tables = [order[sizes[order] == size].reshape(-1, size) for size in np.unique(sizes)]
        return tables, np.argsort(order)


def _subsets(ranks: Array, n: int, size: int) -> Array:
    """Mark the subsets of ``range(n)`` with these ranks in the combinatorial number system."""
    if size > n - size:
        return ~_subsets(ranks, n, n - size)
    taken = np.zeros((len(ranks), n), dtype=bool)
    for k in range(size, 0, -1):
        earlier = np.r_[np.zeros(k), np.rint(binom(np.arange(k, n), k))]
        largest = np.searchsorted(earlier, ranks, side="right") - 1
        taken[np.arange(len(ranks)), largest] = True
        ranks = ranks - earlier[largest]
    return taken
