"""Bands that hold whole curves."""

import numpy as np

from modelcheck.runtime.arguments import Array


def band_of_curves(curves: Array, prob: float) -> Array:
    """Return the half-width of a band round zero that holds ``prob`` of the whole curves."""
    spread = np.sqrt(np.mean(curves * curves, axis=0))
    # Where replicates hardly ever reach, a lone one would otherwise widen the band everywhere.
    spread = np.maximum(spread, max(0.25 * np.median(spread), 0.1 * spread.max(), 1e-300))
    return spread * float(np.quantile(np.abs(curves / spread).max(axis=1), prob))
