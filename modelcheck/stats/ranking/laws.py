"""Families of laws that move away from the standard normal, tabulated on the grid of scores.

Skew, heavy tails and two modes must be large before they can be found, so their power cannot be
read from the replicates alone.
"""

from functools import cache
from typing import Literal

import numpy as np
from scipy.special import gammainc, ndtr, stdtr

from modelcheck.runtime.arguments import Array
from modelcheck.stats.scores.normal import GRID, STEP

type Family = Literal["skew", "tails", "modes"]

_EDGES = GRID[:-1] + STEP / 2


@cache
def laws(family: Family) -> Array:
    """Return the masses (laws, points) of standardised laws, from the normal to a gross fault."""
    size = np.linspace(0.001, 1, 60)[:, None]
    if family == "skew":
        shape = 0.5 / size**2
        below = gammainc(shape, np.maximum(shape + _EDGES * np.sqrt(shape), 0))
    elif family == "tails":
        nu = 2.7 / size
        below = stdtr(nu, _EDGES * np.sqrt(nu / (nu - 2)))
    else:
        apart = 5 * size
        stretched = _EDGES * np.hypot(1, apart)
        below = (ndtr(stretched - apart) + ndtr(stretched + apart)) / 2
    return np.diff(below, prepend=0, append=1)


def moments(family: Family, function: Array) -> tuple[Array, Array]:
    """Return a function's mean under each law, and its sd in standardised samples."""
    masses = laws(family)
    # Standardising a sample takes this much out of each term, to first order.
    slope = np.gradient(function, STEP)
    terms = (
        function - np.outer(masses @ slope, GRID) - np.outer(masses @ (slope * GRID), GRID**2) / 2
    )
    spread = np.sqrt(np.vecdot(masses, terms**2) - np.vecdot(masses, terms) ** 2)
    return masses @ function, spread
