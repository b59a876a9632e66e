"""Replicates and log-likelihoods that a converter left among the parameters.

Stan saves its generated quantities with the posterior, beside fitted means of the same shape.
"""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from modelcheck.model.inputs.labels import SAMPLE_DIMS
from modelcheck.runtime.arguments import Array

# Only replicates have these names. The others are as often given to fitted means.
PLAIN_NAMES = ("{}_rep", "{}rep", "{}_ppc", "{}_sim")
DOUBTFUL_NAMES = ("{}_hat", "{}_pred", "{}_tilde")
LIKELIHOOD_NAMES = ("log_lik_{}", "{}_log_lik", "log_lik", "log_likelihood")
_SOME_ROWS, _SOME_DRAWS = 15, 2000
# The parameters explain at most half of a replicate's variance, and all of a fitted mean's.
_MOST_EXPLAINED = 0.8


def sorted_out(groups: dict[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """Move generated quantities from the posterior to any of their own groups that is missing."""
    posterior, observed = groups.get("posterior"), groups.get("observed_data")
    if posterior is None or observed is None or not set(SAMPLE_DIMS) <= set(posterior.dims):
        return groups

    def named(patterns: Sequence[str], name: object) -> list[str]:
        names = (pattern.format(name) for pattern in patterns)
        size = observed[name].size * posterior.sizes["chain"] * posterior.sizes["draw"]
        return [x for x in names if x in posterior and posterior[x].size == size]

    terms = list(dict.fromkeys(x for name in observed for x in named(LIKELIHOOD_NAMES, name)))
    replicates = []
    for name in () if "posterior_predictive" in groups else observed:
        doubtful = named(DOUBTFUL_NAMES, name)
        others = posterior.drop_vars([*terms, *doubtful])
        replicates += named(PLAIN_NAMES, name) or [
            x for x in doubtful if _has_noise(posterior[x], others)
        ]
    moved = {"posterior_predictive": replicates, "log_likelihood": terms}
    moved = {group: names for group, names in moved.items() if names and group not in groups}
    rest = posterior.drop_vars([name for names in moved.values() for name in names])
    return (
        groups | {group: posterior[names] for group, names in moved.items()} | {"posterior": rest}
    )


def _has_noise(candidate: xr.DataArray, others: xr.Dataset) -> bool:
    """Say whether it is known that the other variables leave much of an array's variance."""
    values = _table(candidate)
    tables = [_table(x) for x in others.values() if set(SAMPLE_DIMS) <= set(x.dims)]
    if not (values % 1).any():
        return True
    n_draws, n = values.shape
    by_row = [x for x in tables if x.shape[1] == n]
    common = [x for x in tables if x.shape[1] != n]
    width = 1 + len(by_row) + sum(x.shape[1] for x in common)
    if not tables or 2 * width > n_draws:
        return False
    left = []
    for row in np.unique(np.arange(_SOME_ROWS) * n // _SOME_ROWS):
        design = np.column_stack([np.ones(n_draws), *common, *(x[:, row] for x in by_row)])
        own = values[:, row]
        residuals = own - design @ np.linalg.lstsq(design, own)[0]
        left.append(residuals @ residuals / (n_draws - width) / own.var() if np.ptp(own) else 0)
    return bool(np.median(left) > 1 - _MOST_EXPLAINED)


def _table(array: xr.DataArray) -> Array:
    """Return some draws as rows."""
    step = -(-array.sizes["chain"] * array.sizes["draw"] // _SOME_DRAWS)
    values = array.isel(draw=slice(None, None, step)).transpose(*SAMPLE_DIMS, ...).values
    return np.nan_to_num(values.reshape(values.shape[0] * values.shape[1], -1).astype(float))
