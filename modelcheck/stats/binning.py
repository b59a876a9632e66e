"""The one way in which a covariate is cut into bins."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csc_array
from scipy.special import ndtr

from modelcheck.runtime.arguments import Array

# Enough for a curve of degree 12, and few enough that a bin of 100 rows is seldom empty.
N_BINS = 32


@dataclass(frozen=True)
class Bins:
    """Rows sorted into bins, none of which is empty.

    ``positions`` holds the mean of each bin of numbers, and ``labels`` the names of groups.
    """

    codes: Array
    positions: Array | None = None
    labels: tuple[str, ...] = ()

    @classmethod
    def of_numbers(cls, x: Array, n_bins: int = N_BINS) -> "Bins":
        """Cut at quantiles, keeping tied values together."""
        [codes] = bin_codes(x[None], n_bins)
        # A rare value below all the rest would otherwise share their bin.
        codes = codes if codes.any() else (x == x.max()).astype(int)
        return cls.of_groups((np.bincount(codes) > 0).cumsum()[codes] - 1, (), x)

    @classmethod
    def of_groups(cls, codes: Array, labels: tuple[str, ...], x: Array | None = None) -> "Bins":
        """Take groups as they are, placed at their means of ``x`` if that is given."""
        return cls(codes, None if x is None else np.bincount(codes, x) / np.bincount(codes), labels)

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.codes)

    @cached_property
    def ranks(self) -> Array:
        """The share of the rows that lie below the middle of each bin."""
        return (self.counts.cumsum() - self.counts / 2) / len(self.codes)

    def at_most(self, count: int) -> "Bins":
        """Let groups share bins if there are more than ``count``, whatever they are called."""
        if len(self.counts) <= count:
            return self
        by_first_row = np.argsort(np.unique(self.codes, return_index=True)[1])
        labels = tuple(f"{self.labels[i]} and others" for i in by_first_row[:count] if self.labels)
        return Bins(np.argsort(by_first_row)[self.codes] % count, None, labels)


def bin_shares(n_bins: int) -> Array:
    """Return the share of the rows in each bin. Bins narrow towards the ends, where curves show."""
    reach = 2.4 if n_bins >= N_BINS else 2.0
    return np.diff(ndtr(np.linspace(-reach, reach, n_bins - 1)), prepend=0, append=1)


def bin_codes(x: Array, n_bins: int) -> Array:
    """Cut each row of ``x`` (sets, n) at its own quantiles. Ties may leave bins empty."""
    ordered = np.sort(np.nan_to_num(x), axis=1)
    edges = ordered[:, (bin_shares(n_bins).cumsum()[:-1] * x.shape[1]).astype(int)].astype(float)
    # The margin keeps rounding from splitting tied values by their position in the array.
    edges += 1e-11 * np.abs(edges).max(axis=1, keepdims=True)
    codes = np.zeros(x.shape, np.uint8)
    for edge in edges.T:
        codes += x > edge[:, None]
    return codes


class BinSums:
    """Sums over the bins of several covariates at once. ``spans`` says whose each column is."""

    def __init__(self, bins: Sequence[Bins], n: int) -> None:
        ends = np.cumsum([0, *(len(one.counts) for one in bins)])
        self.bins, self.spans = bins, [slice(*span) for span in pairwise(ends)]
        self.counts = np.concatenate([np.empty(0), *(one.counts for one in bins)])
        cells = np.array(
            [one.codes + start for one, start in zip(bins, ends, strict=False)], np.int32
        )
        starts = np.arange(n + 1) * len(bins)
        self._matrix = csc_array((np.ones(cells.size), cells.T.ravel(), starts), (ends[-1], n))

    def __call__(self, values: Array) -> Array:
        """Sum ``values`` (sets, n) to (sets, bins)."""
        return (self._matrix @ values.T).T
