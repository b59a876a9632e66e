"""Curves over the bins of a covariate."""

import numpy as np

from modelcheck.runtime.arguments import Array

_DEGREES = 12
_MOST_SHOWN = 40
# As a share of the rows: each point of a picture averages about a sixth of them.
_SMOOTHING = 0.07


def polynomials(positions: Array, counts: Array) -> Array:
    """Return orthonormal polynomials without the constant, lowest degree first.

    Their variable lies between the covariate's ranks, which resist outliers, and its values, in
    which most departures are simple curves.
    """

    def standardised(x: Array) -> Array:
        centred = x - counts @ x / counts.sum()
        spread = np.sqrt(counts @ centred**2 / counts.sum())
        return centred / spread if spread > 0 else centred

    blend = standardised(_ranks(counts)) + np.clip(standardised(positions), -3.5, 3.5)
    blend = 2 * (blend - blend.min()) / np.ptp(blend) - 1
    root = np.sqrt(counts)[:, None]
    terms = np.polynomial.legendre.legvander(blend, min(_DEGREES, len(counts) - 1))
    return np.linalg.qr(terms * root)[0][:, 1:] / root


def smoother(counts: Array) -> tuple[slice, Array]:
    """Return some of the bins, and the matrix that takes the bins' sums to local means there."""
    ranks, shown = _ranks(counts), slice(None, None, -(-len(counts) // _MOST_SHOWN))
    weights = np.exp(-0.5 * np.square((ranks[:, None] - ranks[shown]) / _SMOOTHING))
    return shown, weights / (counts @ weights)


def _ranks(counts: Array) -> Array:
    return (counts.cumsum() - counts / 2) / counts.sum()
