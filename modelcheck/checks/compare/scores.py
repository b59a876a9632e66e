"""One model's predictive score under a plan, and how far it may be trusted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from arviz_stats.utils import ELPDData, ELPDDataLOO

from modelcheck.checks.compare.future import leave_future_out
from modelcheck.checks.compare.loo import leave_one_out, relative_efficiency, with_exact
from modelcheck.checks.compare.plan import Plan
from modelcheck.model.inputs.predictive.base import Pointwise
from modelcheck.runtime.arguments import Array, require_finite

_BLOCK_VALUES = 2**18
# A fold's integral is doubted if half its points give, on average, so different a value.
_WORST_ERROR = 0.2
_FEW_SWAYED, _MOST_REFITS = 0.1, 6


@dataclass(frozen=True)
class Score:
    """An elpd, with any reasons to doubt it, and how low or high they could make it."""

    estimate: ELPDData
    floor: float
    ceiling: float
    doubts: tuple[str, ...] = ()
    integrated: tuple[str, ...] = ()


def score_of(
    reader: Pointwise, rows: Array, plan: Plan, rng: np.random.Generator, work: dict[str, Any]
) -> Score:
    """Score a model on the ``rows`` that it shares with the others."""
    times = None if plan.times is None else reader.of_terms(rows, plan.times)
    if plan.method == "lfo" and times is not None:
        estimate = leave_future_out(reader.refits(times), plan.given, rng)
        doubt = "its refits to the past did not mix. Raise min_observations, or narrow the priors"
        if estimate.warning:
            return Score(estimate, -np.inf, np.inf, (doubt,))
        return Score(estimate, estimate.elpd, estimate.elpd)
    folds = reader.of_terms(rows, plan.folds)
    left_out, errors = reader.left_out(folds, times), []
    draws = spread(reader.n_draws, left_out.most_draws)

    def evaluated(block: Array) -> Array:
        values, error = left_out.function(block)
        require_finite("The log-likelihood", values, "Check that the model allows all the data.")
        errors.append(np.broadcast_to(error, values.shape).sum(axis=0) / len(draws))
        return values

    values = in_blocks(evaluated, draws, len(rows))
    efficiency = relative_efficiency(reader.parameters())
    if len(draws) < reader.n_draws:
        efficiency = min(1.0, efficiency * reader.n_draws / len(draws))
    estimate, doubts = leave_one_out(values, efficiency, **work), []
    swayed = estimate.pareto_k.values > estimate.good_k
    # With few groups, one often sways the fit. The table of plain LOO stays that of ArviZ.
    if plan.method == "logo" and swayed.sum() <= _MOST_REFITS:
        exact = {
            fold: reader.refitted(folds, fold, rng) for fold in np.flatnonzero(swayed).tolist()
        }
        estimate = with_exact(estimate, {k: x for k, x in exact.items() if x is not None})
        swayed = estimate.pareto_k.values > estimate.good_k
    floor, ceiling = _bounds(estimate, values, swayed)
    if swayed.any():
        what = "groups" if plan.method == "logo" else "observations"
        doubts.append(
            f"{swayed.sum()} k̂ > {estimate.good_k:.2f}. Some {what} sway the fit too much to be "
            "left out by reweighting"
        )
    if rough := int((np.sum(errors, axis=0) > _WORST_ERROR).sum()):
        doubts.append(f"{rough} of the integrals over its latent values are rough")
        floor, ceiling = -np.inf, np.inf
    if plan.method == "one-step" and not reader.stepwise:
        shared = [name for name in reader.latent_names() if name not in left_out.integrated]
        if shared:
            doubts.append(f"it sees the future through {shared[0]}, and a series does not")
            floor = -np.inf
    estimate = replace(estimate, warning=bool(doubts))
    return Score(estimate, floor, ceiling, tuple(doubts), left_out.integrated)


def _bounds(estimate: ELPDDataLOO, values: Array, swayed: Array) -> tuple[float, float]:
    """Return the least and the most that the ``swayed`` folds could make of the elpd."""
    # Leaving a fold out can only lower its density, so it is at most what the whole fit gives it.
    ceiling = estimate.elpd + estimate.p_loo_i.values[swayed].sum()
    # Weights with no mean, or trouble in many folds, could hide any loss.
    if (estimate.pareto_k.values >= 1).any() or swayed.mean() > _FEW_SWAYED:
        return -np.inf, ceiling
    worst = values[:, swayed].min(axis=0)
    return estimate.elpd + (worst - estimate.elpd_i.values[swayed]).sum(), ceiling


def in_blocks(function: Callable[[Array], Array], draws: Array, n: int) -> Array:
    """Apply a function to a few draws at a time, each of which has ``n`` values."""
    size = max(1, _BLOCK_VALUES // n)
    first = function(draws[:size])
    # Filled in place, since joining the blocks would take twice the memory.
    found = np.empty((len(draws), *first.shape[1:]), first.dtype)
    found[:size] = first
    for start in range(size, len(draws), size):
        found[start : start + size] = function(draws[start : start + size])
    return found


def spread(total: int, most: int) -> Array:
    """Pick up to ``most`` evenly spaced numbers below ``total``."""
    count = min(total, most)
    return np.arange(count) * total // count
