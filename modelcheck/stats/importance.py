"""Importance weights that leave one observation out."""

import numpy as np

from modelcheck.runtime.arguments import Array

# A Pareto tail is fitted to no fewer draws, as in ArviZ.
_SHORTEST_TAIL = 5


def leave_one_out_weights(log_likelihood: Array, efficiency: float = 1.0) -> tuple[Array, Array]:
    """Return normalised log weights (observations, draws), and each observation's Pareto k.

    Weights whose largest values tie, as under a discrete parameter, are bounded. They have no tail
    to smooth, so they stay as they are, with k = 0.
    """
    values, size = log_likelihood.astype(float, copy=False), log_likelihood.shape[1]
    n_tail = int(3 * np.sqrt(size / efficiency) if size * efficiency > 225 else size / 5)
    log_weights = np.subtract(values.min(axis=1, keepdims=True), values, order="C")
    shapes = np.where(log_weights.min(axis=1) < -1e-9, np.nan, 0)
    if n_tail >= _SHORTEST_TAIL:
        top = np.argpartition(log_weights, -n_tail - 1, axis=1)[:, -n_tail - 1 :]
        top = np.take_along_axis(top, np.take_along_axis(log_weights, top, 1).argsort(axis=1), 1)
        largest = np.take_along_axis(log_weights, top, axis=1)
        smoothed, shapes = _smoothed_tails(np.exp(largest))
        shapes[is_tied := largest[:, 1] >= -1e-9] = 0
        usable = np.isfinite(shapes) & ~is_tied
        np.put_along_axis(
            log_weights, top[:, 1:], np.where(usable[:, None], smoothed, largest[:, 1:]), axis=1
        )
    return log_weights - log_sums(log_weights)[:, None], shapes


def log_sums(logs: Array) -> Array:
    """Return the log of each row's summed exponentials, in a fraction of SciPy's time."""
    top = logs.max(axis=1)
    return top + np.log(np.exp(logs - top[:, None]).sum(axis=1))


@np.errstate(all="ignore")
def _smoothed_tails(weights: Array) -> tuple[Array, Array]:
    """Fit a generalised Pareto law to each ascending row, less its first entry.

    Return the logs of its quantiles, and its shape. The estimate is Zhang and Stephens's (2009),
    with the prior of Vehtari et al. (2024). ArviZ has the same, for one row at a time.
    """
    excess = weights[:, 1:] - weights[:, :1]
    n, count = excess.shape[1], 30 + int(excess.shape[1] ** 0.5)
    quartile = excess[:, int(n / 4 - 0.5), None]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(count / (np.arange(count) + 0.5))) / (3 * quartile)

    def shape_at(rate: Array) -> Array:
        return np.log1p(-rate[:, None] * excess).mean(axis=1)

    on_grid = np.column_stack([shape_at(rate) for rate in grid.T])
    profile = n * (np.log(-grid / on_grid) - on_grid - 1)
    rate = np.vecdot(grid, np.exp(profile - log_sums(profile)[:, None]))
    found = shape_at(rate)
    scale, shapes = -found / rate, (n * found + 5) / (n + 10)
    above = -np.log1p(-(np.arange(n) + 0.5) / n)
    quantiles = weights[:, :1] + (scale / shapes)[:, None] * np.expm1(shapes[:, None] * above)
    # A tail whose first quarter is flat follows no such law.
    shapes = np.where(quartile[:, 0] > excess[:, 0], np.nan_to_num(shapes, nan=np.inf), np.nan)
    return np.minimum(np.log(quantiles), 0), shapes


def summed_by_fold(terms: Array, folds: Array, n_folds: int) -> Array:
    """Add up the columns of ``terms`` in each fold, leaving out those whose fold is -1."""
    from scipy.sparse import csr_array

    kept = np.flatnonzero(folds >= 0)
    summer = csr_array((np.ones(len(kept)), (folds[kept], kept)), shape=(n_folds, len(folds)))
    return (summer @ terms.T).T
