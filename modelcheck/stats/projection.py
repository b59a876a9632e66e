"""Remove from features whatever the fitted parameters explain."""

import numpy as np

from modelcheck.stats.arguments import Array


def whitener(sample: Array) -> Array:
    """Return W such that ``sample @ W`` has unit covariance, without its constant directions.

    With too many columns for the rows, each column is only scaled.
    """
    centred = sample - sample.mean(axis=0)
    spread = centred.std(axis=0)
    varies = spread > 1e-9 * np.abs(sample).max(axis=0, initial=0)
    scaling = np.eye(len(spread))[:, varies] / spread[varies]
    if not 0 < 4 * varies.sum() <= len(sample):
        return scaling
    scaled = centred @ scaling
    values, vectors = np.linalg.eigh(scaled.T @ scaled / len(sample))
    keep = values > 1e-9
    return scaling @ vectors[:, keep] / np.sqrt(values[keep])


def residuals(features: Array, regressors: Array, ridge: float = 1e-3) -> Array:
    """Regress ``features`` on whitened ``regressors`` across data sets (rows); keep the rest.

    Residuals are centred and corrected for leverage. All rows are treated alike, so exchangeable
    sets stay exchangeable. The ridge makes regressors that are far below unit size count for nothing.
    """
    features = features - features.mean(axis=0)
    n_sets, width = regressors.shape
    if not 0 < 4 * width <= n_sets:
        return features
    x = regressors - regressors.mean(axis=0)
    solved = np.linalg.solve(x.T @ x + ridge * n_sets * np.eye(width), x.T)
    leverage = np.vecdot(x, solved.T)
    return (features - x @ (solved @ features)) / np.sqrt(1 - leverage)[:, None]


def with_products(x: Array) -> Array:
    """Append the squares and products of the columns, if they are few."""
    if x.shape[1] > 4:
        return x
    first, second = np.triu_indices(x.shape[1])
    return np.hstack([x, x[:, first] * x[:, second]])
