"""Potentials, which PyMC's own forward sampling ignores."""

import numpy as np
import pymc as pm
import pytest

import modelcheck as mc
from tests.helpers import quick
from tests.zoo import as_fit


@pytest.mark.parametrize(
    ("term", "outcome"),
    [
        (lambda mu, y: pm.math.switch(mu > -5, 0, -np.inf), "constraint"),
        (lambda mu, y: -(mu**2), "taken as part of the prior"),
        (lambda mu, y: -40 * pm.logccdf(pm.Normal.dist(mu), -3), None),
        (lambda mu, y: -((np.arange(5.0) - mu) ** 2), None),
        (lambda mu, y: -(y**2), None),
    ],
)
def test_a_potential_is_never_ignored(rng, term, outcome):
    y = rng.normal(size=40)
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Potential("extra", term(mu, pm.Normal("y", mu, observed=y)))
    idata = as_fit({"mu": rng.normal(y.mean(), 0.15, 400)})
    if outcome is None:
        with pytest.raises(ValueError, match="Potential 'extra'"):
            quick(idata, model, rng)
    else:
        assert outcome in str(quick(idata, model, rng))
        assert quick(idata, model, rng, potentials="prior").calibration == "calibrated"


def test_a_likelihood_term_that_is_declared_a_prior_is_not_calibrated(rng):
    y = rng.normal(size=40)
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Normal("y", mu, observed=y)
        pm.Potential("extra", 7 * pm.logccdf(pm.Normal.dist(mu), 2))
    result = quick(as_fit({"mu": rng.normal(y.mean(), 0.15, 400)}), model, rng, potentials="prior")
    assert (result.calibration, result.n_observations) == ("approximate", 40)
    assert "looks like a likelihood" in str(result)


def test_prior_draws_obey_transforms_and_potentials():
    with pm.Model() as model:
        pair = pm.Normal("pair", shape=2, transform=pm.distributions.transforms.ordered)
        shift = pm.Normal("shift")
        pm.Potential("shrink", -(shift**2) / 2)
        pm.Normal("y", pm.math.stack([pair[1] - pair[0], shift]), 1e-6, observed=[0, 0])

    def null(i):
        return mc.pvalue(
            None, lambda y: y[i], model=model, kind="prior", random_seed=0
        ).null_distribution

    assert null(0).min() > -1e-5
    assert float(null(1).var()) == pytest.approx(0.5, abs=0.05)
