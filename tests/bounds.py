"""Binomial bounds on simulated rates, wide enough that no test depends on its seed."""

import numpy as np
from scipy import stats

CHANCE = 0.001


def assert_false_alarms(pvalues, level=0.05, *, conservative=False):
    hits, n = int(np.sum(np.asarray(pvalues) <= level)), len(pvalues)
    low, high = stats.binom.interval(1 - CHANCE, n, level)
    assert (0 if conservative else low) <= hits <= high, f"{hits} of {n} at level {level}"


def assert_power(pvalues, at_least, level=0.05):
    hits, n = int(np.sum(np.asarray(pvalues) <= level)), len(pvalues)
    assert hits >= stats.binom.ppf(CHANCE, n, at_least), f"{hits} of {n} rejected"
