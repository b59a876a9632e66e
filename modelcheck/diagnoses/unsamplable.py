"""The diagnoses of a likelihood that has a logp but cannot be sampled, from its Stein features."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr

from modelcheck.diagnoses.base import Contrast, Diagnosis, View, both_ways
from modelcheck.diagnoses.examination import Examination, concluded
from modelcheck.diagnoses.trends import TrendProbe
from modelcheck.model.design.covariates import Covariate, find_covariates
from modelcheck.references.base import Params, Request, Sets
from modelcheck.references.kinds.multipliers import Multipliers, Observed, weighted
from modelcheck.runtime.arguments import Array
from modelcheck.stats.kernels.products import KSD, MARGINAL, response_root
from modelcheck.stats.scores.normal import GRID, STEP, Scores

# For a normal law, the operator takes these to z and nearly z² - 1. The second is tempered, since
# random signs mimic a very skewed term poorly.
_MEAN, _SPREAD = -np.ones(len(GRID)), -GRID / np.hypot(1, GRID / 2)


def examine_unsamplable(request: Request, by: Any) -> Examination:
    """Look for misfit in the response's distribution, along covariates, and in the prior."""
    subject, off = request.subject, isinstance(by, list | tuple) and not by
    covariates = find_covariates(subject, by, unasked=not off)
    multipliers, n = Multipliers(request), subject.outcome.size
    first, binary = multipliers.observed[0], bool(np.isin(subject.y, (0, 1)).all())
    chosen = covariates.chosen
    # With many parameters, one draw's medians would carry the response's noise to the other draws.
    if len(chosen) > 1 and not covariates.leaky and multipliers.n_parameters**2 <= n:
        medians, scales = first.support.table.centre_and_scale()
        if np.ptp(medians) > 0.1 * scales.mean():
            chosen = (*chosen, Covariate("predictor", medians))
    trends = TrendProbe(chosen, n, fitted=False, spread=not binary)
    run, features, before = multipliers.run(partial(_features, trends))
    diagnoses = [*_distribution(multipliers.observed, binary), *trends.diagnoses(first.sets)]
    examination = concluded(run, diagnoses, features, before, covariates)
    note = "Without replicates, outliers and serial dependence are not examined."
    return replace(examination, n_replicates=request.n_replicates, notes=(*examination.notes, note))


@dataclass(frozen=True)
class _Moments(Scores):
    """Stein terms that stand in for z (``lower``) and for z² - 1 (``upper``)."""

    @property
    def mean(self) -> Array:
        return self.lower

    @property
    def square(self) -> Array:
        return self.upper

    def scores(self, params: Params, values: Array) -> Scores:
        return self


def _features(trends: TrendProbe, observed: Observed, weights: Array) -> dict[str, Array]:
    n = weights.shape[1]
    table = np.column_stack([_MEAN, _SPREAD])
    [each] = observed.terms.sums(table, np.arange(n), np.ones(n, int))
    mean, spread = (each / np.maximum(np.sqrt(np.mean(each**2, axis=0) / [1, 2]), 1e-300)).T
    sets = Sets(observed.sets.outcome, weights, {}, _Moments(weights * mean, weights * spread))
    return trends.measure(sets) | {MARGINAL: weighted(observed.terms, weights).total()}


def _distribution(observed: list[Observed], binary: bool) -> list[Diagnosis]:
    """Effects come from the numerically integrated density, which has no part in the p-values."""
    n = len(observed[0].z)
    shares = np.mean([one.scores.histogram[0] for one in observed], axis=0) / n
    shift, spread = shares @ GRID, np.sqrt(shares @ GRID**2) - 1
    misplaced = np.abs(shares.cumsum() - ndtr(GRID + STEP / 2)).max()
    root = response_root(KSD, KSD.alone[1])
    bumps = root @ np.gradient(root, GRID, axis=0)[::2].T / n
    view = View(bumps, "standardised value", "Stein witness, data minus model", GRID[::2])
    location, dispersion = both_ways(_MEAN, 0.6), both_ways(_SPREAD, 1.2, 0.7)
    shape = tuple(Contrast(response_root(KSD, bandwidth), 0.7) for bandwidth in KSD.alone)
    found = [
        Diagnosis("location", MARGINAL, location, view, lambda *_: shift, "", 0.3),
        Diagnosis("dispersion", MARGINAL, dispersion, view, lambda *_: spread, "", 0.3),
        Diagnosis("shape", MARGINAL, shape, view, lambda *_: misplaced),
    ]
    return found[:1] if binary else found
