"""Functions of a normal score, tabulated on the grid, whose sums show one misfit each."""

from functools import cache

import numpy as np

from modelcheck.runtime.arguments import Array
from modelcheck.stats.kernels.radial import KERNELS, kernel_root, leading_eigenpairs
from modelcheck.stats.scores.normal import GRID, grid_index
from modelcheck.stats.stein.operators import SteinRows

# From rounding and narrow clumps up to two modes.
_MMD_BANDWIDTHS = (0.15, 0.4, 1.0)


@cache
def skew_function() -> Array:
    """Return an odd function that grows more slowly than z³, so one outlier is no skew."""
    return _beyond(np.vander(GRID, 3), GRID * np.hypot(GRID, 1.0))


@cache
def tail_function() -> Array:
    """Return an even function that grows more slowly than z⁴, so one outlier is no heavy tail."""
    return _beyond(np.vander(GRID, 3), -np.log1p(GRID**2 / 3))


@cache
def shape_roots() -> list[Array]:
    """Return features whose squared norm is the MMD at each bandwidth, and lastly the KSD.

    Location, scale, skew and tails are taken out, and so are the scores beyond ±2.5, so that a
    misfit is not reported twice.
    """
    roots = [kernel_root(KERNELS["gaussian"], GRID, bandwidth) for bandwidth in _MMD_BANDWIDTHS]
    rows = SteinRows(GRID[:, None], KERNELS["imq"], -GRID[:, None])
    values, vectors = leading_eigenpairs(next(rows.matrices(rows, np.ones(1))), 1e-4)
    named = np.column_stack([np.vander(GRID, 3), skew_function(), tail_function()])
    bulk = grid_index(np.clip(GRID, -2.5, 2.5))
    return [_beyond(named, root)[bulk] for root in (*roots, vectors * np.sqrt(values))]


def _beyond(basis: Array, values: Array) -> Array:
    """Make functions of the score orthogonal to those in ``basis``, under the standard normal."""
    weight = np.exp(-(GRID**2) / 4)
    return values - basis @ np.linalg.lstsq((basis.T * weight).T, (values.T * weight).T)[0]
