"""Whether chains agree."""

import numpy as np
from scipy.special import ndtri

from modelcheck.runtime.arguments import Array

# The classical limit. Chains within it overlap enough for their draws to serve in a check.
WORST_RHAT = 1.1
# Each half of a split chain needs a few draws for its variance.
FEWEST_DRAWS = 8


def rhat(draws: Array) -> Array:
    """Return the rank-normalised split R-hat of each column of ``draws`` (chains, draws, columns).

    This is ArviZ's ``rhat(method="z_scale")``, for all columns at once and without its slow import.
    """
    n_chains, n_draws, n_columns = draws.shape
    half = n_draws // 2
    split = np.concatenate([draws[:, :half], draws[:, -half:]]).reshape(-1, n_columns).T.copy()
    size, order = split.shape[1], np.argsort(split, axis=1)
    ordered, position = np.take_along_axis(split, order, axis=1), np.arange(size)
    new = np.diff(ordered, axis=1, prepend=-np.inf, append=np.inf) != 0
    first = np.maximum.accumulate(position * new[:, :-1], axis=1)
    last = np.minimum.accumulate(np.where(new[:, 1:], position, size)[:, ::-1], axis=1)[:, ::-1]
    by_twice_rank = ndtri((np.arange(2 * size) / 2 + 0.625) / (size + 0.25))
    z: Array = np.empty(split.shape)
    np.put_along_axis(z, order, by_twice_rank[first + last], axis=1)
    z = z.reshape(n_columns, 2 * n_chains, half)
    within, between = z.var(axis=2, ddof=1).mean(axis=1), z.mean(axis=2).var(axis=1, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.where(ordered[:, 0] == ordered[:, -1], 0, between / within)
    return np.sqrt((half - 1) / half + ratio)


def disagreement_note(worst: float, on: str) -> str:
    """Say that draws cannot be trusted, given their R-hat and what it was computed ``on``."""
    return (
        f"The chains disagree: R-hat is {worst:.2f} on {on}, and the limit is {WORST_RHAT}. "
        "Such draws can hide a misfit, or reject a correct model. Sample for longer, or "
        "reparametrise."
    )
