"""Importance weights that leave one observation out."""

import numpy as np

from modelcheck.runtime.arguments import Array

# ArviZ fits a Pareto tail to no fewer draws.
_SHORTEST_TAIL = 5


def leave_one_out_weights(log_likelihood: Array, efficiency: float = 1.0) -> tuple[Array, Array]:
    """Return normalised log weights (observations, draws), and each observation's Pareto k.

    Weights whose largest values tie, as under a discrete parameter, are bounded. They have no tail
    to smooth, and ArviZ refuses them, so they stay as they are, with k = 0.
    """
    from arviz_stats.base import array_stats
    from scipy.special import log_softmax

    values, size = log_likelihood.astype(float, copy=False), log_likelihood.shape[1]
    n_tail = int(3 * np.sqrt(size / efficiency) if size * efficiency > 225 else size / 5)
    log_weights, shapes = log_softmax(-values, axis=1), np.zeros(len(values))
    if n_tail < _SHORTEST_TAIL:
        return log_weights, np.where(np.ptp(values, axis=1) > 1e-9, np.nan, 0)
    tailed = np.partition(values, n_tail - 1, axis=1)[:, n_tail - 1] - values.min(axis=1) > 1e-9
    if tailed.any():
        smoothed = array_stats.psislw(values[tailed], r_eff=efficiency, axis=-1)
        log_weights[tailed], shapes[tailed] = smoothed
    return log_weights, shapes


def summed_by_fold(terms: Array, folds: Array, n_folds: int) -> Array:
    """Add up the columns of ``terms`` in each fold, leaving out those whose fold is -1."""
    from scipy.sparse import csr_array

    kept = np.flatnonzero(folds >= 0)
    summer = csr_array((np.ones(len(kept)), (folds[kept], kept)), shape=(n_folds, len(folds)))
    return (summer @ terms.T).T
