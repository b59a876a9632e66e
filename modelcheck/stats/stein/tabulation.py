"""Integrate each observation's density numerically, to learn its scale and where it may end."""

from dataclasses import dataclass

import numpy as np

from modelcheck.runtime.arguments import Array
from modelcheck.stats.stein.frame import Density

_STEPS = np.linspace(-1, 1, 113)[:, None]
# The support is cut at the data's edge if the density expects more values than this beyond it.
_CUT = 1.0
# That many are expected once in a thousand times where the support does go on.
_REMARKABLE = 7.0


@dataclass(frozen=True)
class Table:
    """Each observation's distribution function at ``edges`` (k, n), and the log of its integral."""

    edges: Array
    cdf: Array
    log_total: Array

    def at(self, y: Array) -> Array:
        """Return the distribution function at one point for each observation."""
        return _interpolated(y, self.edges, self.cdf)

    def quantiles(self, count: int) -> Array:
        """Return ``count`` evenly spaced quantiles of each observation."""
        shares = (np.arange(count) + 0.5) / count
        return np.array([_interpolated(share, self.cdf, self.edges) for share in shares])

    def centre_and_scale(self) -> tuple[Array, Array]:
        low, middle, high = self.quantiles(3)
        return middle, np.maximum((high - low) / 2, 1e-13 * np.abs(middle) + 1e-300)


@dataclass(frozen=True)
class Tabulated:
    """Bounds (2, n) within which the data are judged, and the law between them.

    ``remarkable`` says for each side that the density goes on well beyond the data. ``uneven`` is
    how far the densities' integrals differ, which they do if some have bounds of their own.
    """

    bounds: Array
    table: Table
    remarkable: tuple[bool, bool]
    uneven: float


def safe_support(
    density: Density, y: Array, declared: Array, integer: bool, width: int
) -> Tabulated:
    """Narrow the ``declared`` bounds to the data's edges wherever the support may end there.

    Given the smallest and the largest value, the others follow the density between the two,
    whatever it is beyond them. Edges are tried on the data's own scale, then on the standardised
    one. Each of ``width`` columns has its own.
    """
    bounds, half = declared.copy(), 0.5 * integer
    table = tabulate(density, y, bounds, integer)
    uneven, remarkable = [_unevenness(table)], [False, False]

    def cut_at(edges: Array) -> bool:
        """Cut the side with more mass beyond its edge, since an improper one hides the other."""
        beyond = np.stack([table.at(edges[0] - half), 1 - table.at(edges[1] + half)])
        expected = beyond.reshape(2, -1, width).sum(axis=1)
        side = int(expected.max(axis=1).argmax())
        wanted = np.resize(expected[side] > _CUT, len(y))
        tighter = (np.maximum, np.minimum)[side](bounds[side], edges[side])
        bounds[side] = np.where(wanted, tighter, bounds[side])
        remarkable[side] |= bool(expected[side].max() > _REMARKABLE)
        return bool(wanted.any())

    for _ in range(2):
        if cut_at(_edges(y, width)):
            table = tabulate(density, y, bounds, integer)
            uneven.append(_unevenness(table))
    centre, scale = tabulate(density, y, declared, integer).centre_and_scale()
    edges = centre + scale * _edges((y - centre) / scale, width)
    edges = np.where(np.abs(edges - y) <= 1e-9 * scale, y, edges)
    if integer:
        edges = np.stack([np.floor(edges[0]), np.ceil(edges[1])])
    # Most data have been cut on their own scale by now, so this takes plain evidence.
    beyond = np.stack([table.at(edges[0] - half), 1 - table.at(edges[1] + half)]).sum(axis=1)
    for side in np.flatnonzero(beyond > 3 * _CUT * width):
        bounds[side] = (np.maximum, np.minimum)[side](bounds[side], edges[side])
        remarkable[side] |= bool(beyond[side] > _REMARKABLE * width)
        table = tabulate(density, y, bounds, integer)
    return Tabulated(bounds, table, (remarkable[0], remarkable[1]), min(uneven))


def tabulate(density: Density, y: Array, bounds: Array, integer: bool) -> Table:
    """Integrate by the midpoint rule, on cells that close in on the bulk in three passes."""
    spread = y.std() or max(abs(y[0]), 1.0)
    table = _integrated(density, y + 1e-4 * spread * np.sinh(15 * _STEPS), bounds, integer)
    for _ in range(2):
        centre, scale = table.centre_and_scale()
        # Rounding makes the cells forget the observation that they started from.
        scale = spread * 2 ** np.rint(np.log2(scale / spread))
        centre = y[0] + scale / 2 * np.rint(2 * (centre - y[0]) / scale)
        table = _integrated(density, centre + scale * np.sinh(6.5 * _STEPS), bounds, integer)
    return table


def _integrated(density: Density, edges: Array, bounds: Array, integer: bool) -> Table:
    half = 0.5 * integer
    edges = np.floor(np.clip(edges, -1e15, 1e15)) + half if integer else edges
    edges[0] -= integer
    edges[-1] += integer
    edges = np.clip(edges, bounds[0] - half, bounds[1] + half)
    widths, middles = np.diff(edges, axis=0), (edges[1:] + edges[:-1]) / 2
    logp = np.where(widths > 0, density(np.rint(middles) if integer else middles), -np.inf)
    logp = np.clip(logp, -1e300, 1e300)
    peak = logp.max(axis=0)
    mass = np.vstack([np.zeros(len(peak)), (np.exp(logp - peak) * widths).cumsum(axis=0)])
    total = np.maximum(mass[-1], 1e-300)
    return Table(edges, mass / total, peak + np.log(total))


def _edges(y: Array, width: int) -> Array:
    columns = y.reshape(-1, width)
    return np.tile([columns.min(axis=0), columns.max(axis=0)], len(columns))


def _unevenness(table: Table) -> float:
    total = np.clip(table.log_total, -1e100, 1e100)
    # The integral of an improper density says nothing.
    proper = np.maximum(table.cdf[1], 1 - table.cdf[-2]).max() < 0.01
    return float(np.abs(total - np.median(total)).mean()) if proper else np.inf


def _interpolated(x: Array | float, known: Array, values: Array) -> Array:
    """Interpolate in each column of ascending ``known``."""
    right, columns = np.clip((known < x).sum(axis=0), 1, len(known) - 1), np.arange(known.shape[1])
    low, high = known[right - 1, columns], known[right, columns]
    share = np.clip(x - low, 0, high - low) / np.maximum(high - low, 1e-300)
    first = values[right - 1, columns]
    return first + share * (values[right, columns] - first)
