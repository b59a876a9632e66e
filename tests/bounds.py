"""Binomial bounds on simulated rates, wide enough that no test depends on its seed."""

import numpy as np
from scipy import stats

CHANCE = 0.001


def assert_false_alarms(pvalues, level=0.05, *, conservative=False):
    hits, n = int(np.sum(np.asarray(pvalues) <= level)), len(pvalues)
    low, high = stats.binom.interval(1 - CHANCE, n, level)
    assert (0 if conservative else low) <= hits <= high, f"{hits} of {n} at level {level}"


def assert_power(pvalues, at_least, level=0.05):
    """Require that share of rejections, among enough sets that half the power could not pass.

    Nothing is allowed for chance, so choose a fault whose true power is well above ``at_least``.
    """
    hits, n = int(np.sum(np.asarray(pvalues) <= level)), len(pvalues)
    needed = int(np.ceil(at_least * n - 1e-9))
    assert stats.binom.sf(needed - 1, n, at_least / 2) < 0.01, f"{n} data sets are too few"
    assert hits >= needed, f"{hits} of {n} rejected"
