"""Data that ship with the library."""

import numpy as np

from modelcheck.runtime.arguments import Array

_NEWCOMB = """
28 -44 29 30 24 28 37 32 36 27 26 28 29 26 27 22 23 20 25 25 36 23 31 32 24 27 33 16 24 29 36 21 28
26 27 27 32 25 28 24 40 21 31 32 28 26 30 27 26 24 32 29 34 -2 25 19 36 29 30 22 28 33 39 25 16 23
"""


def load_newcomb() -> Array:
    """Return Simon Newcomb's 66 measurements of the passage time of light, made in 1882.

    Each is the time in nanoseconds, less 24,800. The data are in the public domain.

    Examples
    --------
    >>> import modelcheck as mc
    >>> times = mc.load_newcomb()
    >>> len(times), float(times.min())
    (66, -44.0)
    """
    return np.array(_NEWCOMB.split(), dtype=float)
