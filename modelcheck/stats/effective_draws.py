"""How many independent draws some chains are worth."""

import numpy as np
from scipy.special import ndtri

from modelcheck.runtime.arguments import Array

_N_BATCHES = 8


def stickiness(draws: Array) -> Array:
    """Score each column of (chains, draws, columns) by the variance between stretches of draws.

    It is cheap, and is high for slow mixing and for chains that disagree alike.
    """
    n_chains, n_draws, n_columns = draws.shape
    batches = draws[:, : n_draws - n_draws % _N_BATCHES].reshape(
        n_chains * _N_BATCHES, -1, n_columns
    )
    some = draws.reshape(-1, n_columns)[:: 1 + n_chains * n_draws // 500]
    whole = np.where((some != some[0]).any(axis=0), some.var(axis=0), np.inf)
    return batches.mean(axis=1).var(axis=0) / whole


def bulk_ess(draws: Array) -> float:
    """Return the effective size of one parameter's draws (chains, draws), as ArviZ's bulk ESS."""
    half = draws.shape[1] // 2
    split = np.concatenate([draws[:, :half], draws[:, -half:]])
    _, places, counts = np.unique(split.ravel(), return_inverse=True, return_counts=True)
    ranks = counts.cumsum() - (counts - 1) / 2
    z = ndtri((ranks - 0.375) / (split.size + 0.25))[places].reshape(split.shape)
    means = z.mean(axis=1, keepdims=True)
    power = np.abs(np.fft.rfft(z - means, 2 * half)) ** 2
    covariances = np.fft.irfft(power.mean(axis=0), 2 * half)[:half] / half
    within, whole = covariances[0] * half / (half - 1), covariances[0] + means.var(ddof=1)
    correlations = np.append(1, 1 - (within - covariances[1:]) / max(whole, 1e-300))
    # Geyer's rule: sum pairs of lags while they stay positive, and never let them rise.
    pairs = np.minimum.accumulate(correlations[: half - half % 2].reshape(-1, 2).sum(axis=1))
    time = 2 * pairs[pairs > 0].sum() - 1
    return float(split.size / max(time, 1 / np.log10(split.size)))
