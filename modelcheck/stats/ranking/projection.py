"""Remove from features whatever the fitted parameters explain."""

from collections.abc import Callable

import numpy as np

from modelcheck.runtime.arguments import Array


def can_regress(n_sets: int, width: int) -> bool:
    """Say whether there are enough sets for a regression to remove more noise than it adds."""
    return 0 < 4 * width <= n_sets


def is_absorbed(before: Array, after: Array, share: float) -> bool:
    """Say whether a refit leaves under ``share`` of the variance of features (sets, k).

    The model then fits them by construction, and what is left of them is rounding noise.
    """
    left, whole = (x.var(axis=0, ddof=1).sum() for x in (after, before))
    return bool(left < share * whole)


def whitener(sample: Array) -> Array:
    """Return a square W such that ``sample @ W`` has unit covariance, or zero where it is constant.

    The root is symmetric, so columns keep their meaning from one sample to the next. With too many
    columns for the rows, each is only scaled.
    """
    centred = sample - sample.mean(axis=0)
    spread = centred.std(axis=0)
    varies = spread > 1e-9 * np.abs(sample).max(axis=0, initial=0)
    scaling = 1 / np.where(varies, spread, np.inf)
    if not can_regress(len(sample), varies.sum()):
        return np.diag(scaling)
    scaled = centred * scaling
    values, vectors = np.linalg.eigh(scaled.T @ scaled / len(sample))
    return (
        scaling[:, None] * (vectors / np.sqrt(np.where(values > 1e-9, values, np.inf))) @ vectors.T
    )


def left_out_distances(sample: Array) -> Array:
    """Return each row's squared distance from the others, as their `whitener` would measure it.

    A row that helped to set the scale looks nearer than a new one would, and far nearer if the
    tails are heavy.
    """
    n, whiten = len(sample), whitener(sample)
    squares = np.square((sample - sample.mean(axis=0)) @ whiten)
    if can_regress(n, int(whiten.any(axis=1).sum())):
        squares = squares.sum(axis=1, keepdims=True)
    return (n * squares / np.maximum(n - 1 - squares, 1e-9)).sum(axis=1)


def residuals(features: Array, regressors: Array, ridge: float = 1e-6) -> Array:
    """Regress ``features`` on whitened ``regressors`` across data sets (rows); keep the rest.

    Residuals are centred and corrected for leverage. All rows are treated alike, so exchangeable
    sets stay exchangeable. The ridge makes regressors that are far below unit size count for
    nothing.
    """
    return regression_on(regressors, ridge)(features - features.mean(axis=0))


def regression_on(regressors: Array, ridge: float) -> Callable[[Array], Array]:
    """Return `residuals` as a function of centred features, which it overwrites."""
    n_sets, width = regressors.shape
    if not can_regress(n_sets, width):
        return lambda features: features
    x = regressors - regressors.mean(axis=0)
    # One far above unit size, as from a parameter that had no say at first, would swamp the ridge.
    x = x / np.maximum(np.abs(x).max(axis=0) / np.sqrt(n_sets), 1)
    solved = np.linalg.solve(x.T @ x + ridge * n_sets * np.eye(width), x.T)
    scale = 1 / np.sqrt(1 - np.vecdot(x, solved.T))[:, None]

    def left(features: Array) -> Array:
        features -= x @ (solved @ features)
        features *= scale
        return features

    return left


def with_products(x: Array) -> Array:
    """Append the squares and products of the columns, if they are few for the rows."""
    if x.shape[1] > 4 or 10 * x.shape[1] ** 2 > len(x):
        return x
    first, second = np.triu_indices(x.shape[1])
    return np.hstack([x, x[:, first] * x[:, second]])
