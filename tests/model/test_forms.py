"""A likelihood's form comes from its distribution, never from the values that were observed."""

import numpy as np
import pymc as pm
import pytest

from modelcheck.model.inputs.reading import read_subjects
from modelcheck.model.outcome import Support
from tests.helpers import quick

ZEROS_AND_ONES = np.arange(200) % 2


@pytest.mark.parametrize(
    ("make", "support"),
    [
        (lambda **k: pm.Poisson("y", 1e-4, **k), Support.COUNTS),
        (lambda **k: pm.ZeroInflatedPoisson("y", 0.5, 1e-4, **k), Support.COUNTS),
        (lambda **k: pm.Censored("y", pm.Poisson.dist(1.0), upper=5, **k), Support.COUNTS),
        (lambda **k: pm.Binomial("y", 2, 0.5, **k), Support.COUNTS),
        (lambda **k: pm.Binomial("y", np.ones(200, int), 0.5, **k), Support.BINARY),
        (lambda **k: pm.Bernoulli("y", 0.5, **k), Support.BINARY),
        (lambda **k: pm.Normal("y", **k), Support.CONTINUOUS),
    ],
)
def test_support(make, support):
    with pm.Model() as model:
        make(observed=ZEROS_AND_ONES)
    assert read_subjects(None, model, None, seed=0)[0].outcome.support is support


def test_counts_are_never_advised_a_continuous_likelihood(rng):
    with pm.Model() as model:
        pm.Poisson("y", 3.0, observed=np.append(rng.poisson(3, 99), 40))
    assert not any("Student" in finding.advice for finding in quick(None, model, rng).findings)
