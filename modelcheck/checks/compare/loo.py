"""Leave-one-out scores, a few observations at a time, and ArviZ's ranking of them."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import compare
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDData, ELPDDataLOO

from modelcheck.runtime.arguments import Array
from modelcheck.runtime.blocks import run_blocks
from modelcheck.stats.importance import leave_one_out_weights, log_sums

NUMBERS = ("elpd", "se", "p", "elpd_diff", "dse", "p_worse", "weight")
_BLOCK_VALUES = 2**19


def relative_efficiency(parameters: Sequence[Array]) -> float:
    """Return the parameters' mean effective sample size as a share of the draws, as ArviZ does."""
    if not parameters or len(parameters[0]) == 1:
        return 1.0
    draws = np.concatenate(parameters, axis=2).astype(float)
    sizes = array_stats.ess(draws, chain_axis=0, draw_axis=1, method="mean")
    sizes = sizes[np.isfinite(sizes)]
    return float(sizes.mean() / draws[..., 0].size) if sizes.size else 1.0


def leave_one_out(log_likelihood: Array, efficiency: float, **work: Any) -> ELPDDataLOO:
    """Return PSIS-LOO for a log-likelihood of shape (draws, observations)."""
    n_draws, n = log_likelihood.shape
    blocks = np.array_split(
        log_likelihood, min(n, -(-log_likelihood.size // _BLOCK_VALUES)), axis=1
    )
    tasks = [(block, efficiency) for block in blocks]
    parts = run_blocks(_smoothed, tasks, description="Leaving one out", **work)
    return _assembled(np.concatenate(parts, axis=1), n_draws)


def with_exact(estimate: ELPDDataLOO, exact: Mapping[Any, float]) -> ELPDDataLOO:
    """Put in the densities that refits gave to some folds. As in ``arviz.reloo``, their k is 0."""
    elpd = estimate.elpd_i.values
    parts = np.array([elpd, elpd + estimate.p_loo_i.values, estimate.pareto_k.values])
    for fold, value in exact.items():
        parts[[0, 2], fold] = value, 0
    return _assembled(parts, estimate.n_samples)


def _assembled(parts: Array, n_draws: int) -> ELPDDataLOO:
    (elpd, in_sample, shapes), n = parts, parts.shape[1]
    good_k = min(1 - 1 / np.log10(n_draws), 0.7)
    return ELPDDataLOO(
        elpd=elpd.sum(),
        se=np.sqrt(n * elpd.var(ddof=1)),
        p=(in_sample - elpd).sum(),
        n_samples=n_draws,
        n_data_points=n,
        scale="log",
        warning=bool((shapes > good_k).any()),
        good_k=good_k,
        elpd_i=xr.DataArray(elpd, dims="observation"),
        pareto_k=xr.DataArray(shapes, dims="observation"),
        p_loo_i=xr.DataArray(in_sample - elpd, dims="observation"),
    )


def ranking(estimates: Mapping[str, ELPDData]) -> tuple[pd.DataFrame, list[str]]:
    """Return ArviZ's table, best first, and its warnings."""
    # Only differences between models are read, and a whole group's density would round to zero.
    top = np.max([x.elpd_i.values for x in estimates.values()], axis=0)
    relative = {name: replace(x, elpd_i=x.elpd_i - top) for name, x in estimates.items()}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = compare(relative, round_to="none")
    notes = [" ".join(str(w.message).split()) for w in caught if w.category is UserWarning]
    table = table[["rank", *NUMBERS, "diag_diff", "diag_elpd"]]
    table = table.astype(dict.fromkeys(NUMBERS, float) | {"diag_diff": str, "diag_elpd": str})
    return table.assign(warning=[estimates[name].warning for name in table.index]), notes


def no_ranking(names: Sequence[str]) -> pd.DataFrame:
    """Return the table of `ranking` for models that LOO cannot rank, in the order given."""
    blank = dict.fromkeys(NUMBERS, np.nan) | {"diag_diff": "", "diag_elpd": "", "warning": True}
    return pd.DataFrame({"rank": range(len(names)), **blank}, index=list(names))


def _smoothed(task: tuple[Array, float], _: np.random.Generator) -> Array:
    values, efficiency = np.ascontiguousarray(task[0].T), task[1]
    log_weights, shapes = leave_one_out_weights(values, efficiency)
    in_sample = log_sums(values) - np.log(values.shape[1])
    return np.array([log_sums(log_weights + values), in_sample, shapes])
