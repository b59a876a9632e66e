"""Sums of products of neighbouring values, by how far apart they lie in time or in space.

Both take time linear in the number of observations.
"""

from dataclasses import dataclass

import numpy as np
import scipy  # It loads scipy.spatial on first use, and most checks never need that.
from scipy.sparse import csr_array

from modelcheck.runtime.arguments import Array

# Two years of months, or a day of hours.
_MOST_LAGS = 24
# On a square grid these are the neighbours within two steps.
_NEAREST = 12
# Each coarser level has this many times fewer sites, and so reaches twice as far.
_THINNING = 4


def _summer(cells: Array, size: int) -> csr_array:
    return csr_array((np.ones(len(cells)), (cells, np.arange(len(cells)))), (size, len(cells)))


class Lagged:
    """Series laid end to end on a grid of their typical ``step``, with gaps left empty.

    ``lags`` counts steps. It starts at 0 if some times are tied, or closer than a step. ``pairs``
    is the number of pairs of observations at each lag.
    """

    def __init__(self, times: Array, series: Array) -> None:
        order = np.lexsort((times, series))
        times, same = times[order], np.diff(series[order]) == 0
        gaps = np.diff(times)[same]
        self.step = float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 1.0
        starts = np.flatnonzero(np.concatenate([[True], ~same]))
        lengths = np.diff(starts, append=len(times))
        # The margin keeps a time that lies exactly halfway from moving with the units.
        slots = np.floor((times - np.repeat(times[starts], lengths)) / self.step + 0.5 + 1e-9)
        span = np.median(np.maximum.reduceat(slots, starts)) + 1
        # A long lag has few pairs in one series, but many series make up for that.
        longest = int(
            np.clip(
                span // 4 if len(starts) < 4 else min(span - 1, max(5, span // 4)), 1, _MOST_LAGS
            )
        )
        moves = np.where(same, np.minimum(np.diff(slots), longest + 1), longest + 1)
        self._cells = np.empty(len(times), int)
        self._cells[order] = np.concatenate([[0], moves.cumsum()])
        self._size = int(self._cells.max()) + 1
        tied = bool((moves == 0).any())
        self._summer = _summer(self._cells, self._size) if tied else None
        self.lags = np.arange(0 if tied else 1, longest + 1)
        pairs = self(np.ones((1, len(times))))[0]
        # A stray tie or two would give a correlation that is all noise.
        kept = pairs > np.where(self.lags == 0, 0.05 * pairs.max(), 0)
        self.lags, self.pairs = self.lags[kept], pairs[kept]

    def __call__(self, values: Array, most: int | None = None) -> Array:
        """Sum ``values`` (sets, n) to (sets, lags), for the first ``most`` lags."""
        grid = self._on_grid(values)
        sums = [
            np.vecdot(grid[:, lag:], grid[:, :-lag])
            if lag
            else (np.vecdot(grid, grid) - np.vecdot(values, values)) / 2
            for lag in self.lags[:most]
        ]
        return np.stack(sums, axis=1)

    def earlier(self, values: Array, lag: int) -> Array:
        """Return for each of ``values`` (n,) the mean of those ``lag`` steps before it, or zero."""
        sums, counts = np.pad(
            self._on_grid(np.stack([values, np.ones(len(values))])), [(0, 0), (lag, 0)]
        )
        return (sums / np.maximum(counts, 1))[self._cells]

    def _on_grid(self, values: Array) -> Array:
        if self._summer is not None:
            return np.ascontiguousarray((self._summer @ values.T).T)
        grid = np.zeros((len(values), self._size))
        grid[:, self._cells] = values
        return grid


@dataclass(frozen=True)
class _Level:
    """Sums within cells, and for each class of distance the pairs of cells in it."""

    summer: csr_array
    classes: list[csr_array]


class Nearby:
    """Pairs of sites in classes of ``distances``, with the number of ``pairs`` of rows in each.

    The first classes pair each site with its nearest. Farther ones pair ever larger cells of sites,
    so no class has more pairs of cells than there are sites.
    """

    def __init__(self, sites: Array, points: Array | None, matrix: Array | None) -> None:
        self._points, self._matrix, self._levels = points, matrix, list[_Level]()
        counts = np.bincount(sites).astype(float)
        self._sites, self._tied = _summer(sites, len(counts)), len(counts) < len(sites)
        # Any order would do that does not follow the sites' own, so it is the same in every run.
        centres = np.argsort(np.arange(len(counts)) * (np.sqrt(5) - 1) / 2 % 1)
        cells, reach = np.argsort(centres), 0.0
        distances, pairs = [0.0] * self._tied, [counts @ (counts - 1) / 2] * self._tied
        while len(centres) > 3:
            sizes = np.bincount(cells, counts, len(centres))
            first, second, apart = self._pairs(centres, reach)
            n_classes, classes = (2 if self._levels else 4), []
            edges = np.quantile(apart, np.arange(1, n_classes) / n_classes) if apart.size else apart
            kinds = np.searchsorted(np.multiply(edges, 1 + 1e-9), apart)
            for kind in np.unique(kinds):
                a, b = first[kinds == kind], second[kinds == kind]
                classes.append(csr_array((np.ones(len(a)), (a, b)), (len(centres),) * 2))
                distances.append(
                    np.average(apart[kinds == kind], weights=sizes[a] * sizes[b] + 1e-9)
                )
                pairs.append(sizes[a] @ sizes[b] + 1e-9)
            self._levels.append(_Level(_summer(cells, len(centres)), classes))
            reach = max(reach, distances[-1]) if distances else reach
            centres = centres[: len(centres) // _THINNING]
            if len(centres) > 3:
                cells = self._nearest(np.arange(len(counts)), centres, 1)[1][:, 0]
        self.distances, self.pairs = np.array(distances), np.array(pairs)

    def __call__(self, values: Array) -> Array:
        """Sum ``values`` (sets, n) to (sets, classes)."""
        at_sites = self._sites @ values.T
        sums = [np.einsum("is,is->s", at_sites, at_sites) - np.vecdot(values, values)] * self._tied
        sums = [x / 2 for x in sums]
        for level in self._levels:
            cells = level.summer @ at_sites
            sums += [np.einsum("is,is->s", pairs @ cells, cells) for pairs in level.classes]
        return np.stack(sums, axis=1)

    def before(self, values: Array) -> Array:
        """Return for each of ``values`` (n,) means of its neighbours at each scale, (scales, n).

        Each pair is counted in one direction only, so a regression on them is a true likelihood.
        """
        at_sites, found = self._sites @ np.column_stack([values, np.ones(len(values))]), []
        for level in self._levels[:2]:
            cells = level.summer @ at_sites
            for pairs in (level.classes[:1], level.classes):
                sums, counts = (
                    self._sites.T @ (level.summer.T @ sum((x @ cells for x in pairs), 0 * cells))
                ).T
                found.append(sums / (counts + 1))
        return np.array(found)

    def _nearest(self, sites: Array, among: Array, count: int) -> tuple[Array, Array]:
        if self._points is not None:
            return scipy.spatial.KDTree(self._points[among]).query(
                self._points[sites], list(range(1, count + 1))
            )
        distances = np.asarray(self._matrix)[np.ix_(sites, among)]
        places = np.argsort(distances, axis=1, kind="stable")[:, :count]
        return np.take_along_axis(distances, places, axis=1), places

    def _pairs(self, centres: Array, beyond: float) -> tuple[Array, Array, Array]:
        """List each pair of near centres once, leaving out those that a finer level has covered."""
        apart, other = self._nearest(centres, centres, min(_NEAREST + 1, len(centres)))
        own = np.broadcast_to(np.arange(len(centres))[:, None], other.shape)
        kept = (other != own) & ((apart > beyond) | (beyond == 0))
        keys = np.minimum(own, other)[kept] * len(centres) + np.maximum(own, other)[kept]
        keys, first = np.unique(keys, return_index=True)
        return keys // len(centres), keys % len(centres), apart[kept][first]
