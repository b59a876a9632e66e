"""Each model's MMD and KSD on a common kernel, and tests of which model is closer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from modelcheck.model.inputs.predictive.base import Pointwise
from modelcheck.runtime.arguments import Array
from modelcheck.stats.relative_fit import CommonKernel, Estimate, Factor, holm

_PAIR_COLUMNS = ("closer", "farther", "mmd_diff", "mmd_dse", "pvalue")


@dataclass(frozen=True)
class Entry:
    """One model at some posterior ``draws``, on the ``rows`` that all models share."""

    pointwise: Pointwise
    rows: Array
    draws: Array
    replicates: Array
    log_likelihood: Array

    @property
    def y(self) -> Array:
        """The observations."""
        return self.pointwise.subject.y[self.rows].astype(float)


def common_kernel(entries: Mapping[str, Entry], factors: Sequence[Factor]) -> CommonKernel:
    """Return a kernel on the response, and on the covariates behind ``factors``."""
    discrete = any(entry.pointwise.subject.outcome.discrete for entry in entries.values())
    y, replicates = next(iter(entries.values())).y, [e.replicates for e in entries.values()]
    return CommonKernel.choose(y, replicates, factors, discrete)


def distances(
    kernel: CommonKernel, units: Array, entry: Entry, _: np.random.Generator
) -> tuple[Estimate, Estimate | None]:
    """Return a model's squared MMD, and its squared KSD where that is defined."""
    mmd = Estimate.of(kernel.mmd_terms(entry.y, entry.replicates), units, entry.log_likelihood)
    if _has_atoms(entry):
        return mmd, None
    up, down = (entry.pointwise.log_ratio(entry.draws, x) for x in (kernel.step, -kernel.step))
    if up is None or down is None:
        return mmd, None
    terms = kernel.ksd_terms(entry.y, up[:, entry.rows], down[:, entry.rows], entry.replicates)
    return mmd, Estimate.of(terms, units, entry.log_likelihood)


def closeness(mmds: Mapping[str, Estimate]) -> pd.DataFrame:
    """Test every pair of models for lying equally far from the data."""
    rows = []
    for closer, farther in combinations(sorted(mmds, key=lambda name: mmds[name].value), 2):
        gap = mmds[farther] - mmds[closer]
        rows.append((closer, farther, gap.value, gap.standard_error, gap.pvalue))
    table = pd.DataFrame(rows, columns=list(_PAIR_COLUMNS))
    return table.assign(adjusted_pvalue=holm(table["pvalue"].to_numpy(float)))


def _has_atoms(entry: Entry) -> bool:
    """Censoring and hurdles give a continuous variable tied draws, and no Stein identity."""
    if entry.pointwise.subject.outcome.discrete:
        return False
    return bool((entry.replicates[1:] == entry.replicates[:-1]).any())
