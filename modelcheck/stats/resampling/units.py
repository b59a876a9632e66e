"""The units that a resampling scheme moves whole: rows, clusters or runs of rows."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from modelcheck.runtime.arguments import Array


class Layout(Protocol):
    """Something whose chosen units can be spelt out as rows."""

    @property
    def even(self) -> bool:
        """Whether every choice of units has the same number of rows."""

    def rows(self, chosen: Array) -> Array:
        """Map ``(b, slots)`` units to ``(b, n)`` rows; b is 1 unless ``even``."""


class Units:
    """A partition of ``n`` rows into units, each of which lies in one stratum.

    ``clusters`` and ``strata`` give each row a code from 0 up, with none skipped.
    """

    def __init__(self, n: int, clusters: Array | None = None, strata: Array | None = None) -> None:
        self.n_rows = n
        self.of_row = np.arange(n) if clusters is None else clusters
        self.sizes = np.bincount(self.of_row)
        self.count = len(self.sizes)
        self.clustered, self.stratified = clusters is not None, strata is not None
        self.even = bool(self.sizes.min() == self.sizes.max())
        self.strata = np.zeros(self.count, dtype=np.intp)
        if strata is not None:
            self.strata = self.shared(strata, "strata", "Give each cluster a single stratum.")

    @cached_property
    def order(self) -> Array:
        """Rows, unit by unit."""
        return np.argsort(self.of_row, kind="stable")

    @cached_property
    def starts(self) -> Array:
        """Where each unit begins in ``order``."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def first_rows(self) -> Array:
        """The first row of each unit."""
        return self.order[self.starts]

    def shared(self, codes: Array, name: str, remedy: str) -> Array:
        """Return the code that all rows of each unit share."""
        shared = codes[self.first_rows]
        astray = np.flatnonzero(shared[self.of_row] != codes)
        if astray.size:
            raise ValueError(
                f"clusters puts rows {self.first_rows[self.of_row[astray[0]]]} and {astray[0]} "
                f"in one cluster, but they are in different {name}. {remedy}"
            )
        return shared

    def totals(self, values: Array) -> Array:
        """Sum ``values`` over each unit, along the last axis."""
        if not self.clustered:
            return values
        return np.add.reduceat(values[..., self.order], self.starts, axis=-1)

    def rows(self, chosen: Array) -> Array:
        """Map ``(b, slots)`` units to ``(b, n)`` rows; b is 1 unless ``even``."""
        if not self.clustered:
            return chosen
        if self.even:
            return self.order.reshape(self.count, -1)[chosen].reshape(len(chosen), -1)
        sizes = self.sizes[chosen[0]]
        ends = np.cumsum(sizes)
        places = np.repeat(self.starts[chosen[0]] - ends + sizes, sizes) + np.arange(ends[-1])
        return self.order[places][None]


def row_batches(sources: Sequence[Layout], chosen: Sequence[Array]) -> Iterator[list[Array]]:
    """Spell out choices of units as rows, one resample at a time where their lengths differ."""
    even = all(source.even for source in sources)
    for part in [slice(None)] if even else (slice(i, i + 1) for i in range(len(chosen[0]))):
        yield [source.rows(units[part]) for source, units in zip(sources, chosen, strict=True)]


def gather(values: Array, rows: Array) -> Array:
    """Pick observations that are known to be in range; this mode of ``take`` is the fastest."""
    return values.take(rows, axis=-1, mode="wrap")


def ranks_within(codes: Array, order: Array) -> Array:
    """Number the items of each code from 0, given an ``order`` that sorts the codes."""
    sizes = np.bincount(codes)
    ranks = np.empty_like(codes)
    ranks[order] = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks
