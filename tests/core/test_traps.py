"""What PyMC and Bambi would get wrong in silence."""

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import modelcheck as mc
from tests.core.helpers import first, quick
from tests.fits import nuts
from tests.zoo import as_fit


def test_an_observed_parent_stays_at_its_data(rng):
    parent = rng.normal(size=50)
    with pm.Model() as model:
        pm.Normal(
            "child",
            100 * pm.Normal("parent", observed=parent),
            observed=100 * parent + rng.normal(size=50),
        )
    result = mc.pvalue(None, lambda y: y[0], model=model, var_name="child", kind="posterior")
    assert float(result.null_distribution.mean()) == pytest.approx(100 * parent[0], abs=0.1)


@pytest.mark.parametrize(
    ("term", "outcome"),
    [
        (lambda mu, y: pm.math.switch(mu > -5, 0, -np.inf), "constraint"),
        (lambda mu, y: -(mu**2), "taken as part of the prior"),
        (lambda mu, y: 7 * pm.logccdf(pm.Normal.dist(mu), 2), None),
        (lambda mu, y: pm.logp(pm.Normal.dist(mu), np.arange(5.0)), None),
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


def minibatch():
    pm.Normal(
        "y", pm.Normal("mu"), observed=pm.Minibatch(np.zeros(50), batch_size=5), total_size=50
    )


def only_potential():
    pm.Potential("likelihood", -(pm.Normal("mu") ** 2))


def fractions():
    pm.Poisson("y", pm.Exponential("mu"), observed=pm.Data("counts", [1.7, 2.2]))


def wrong_size():
    pm.CustomDist(
        "y", pm.Normal("mu"), random=lambda mu, rng, size: rng.normal(mu), observed=np.ones(9)
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (minibatch, "Minibatch"),
        (only_potential, "only likelihood is the Potential"),
        (fractions, "fractions"),
        (wrong_size, "size"),
    ],
)
def test_refusals_name_the_construct(build, message):
    with pm.Model() as model:
        build()
    with pytest.raises(ValueError, match=message):
        mc.check(None, model=model, kind="prior")


def test_a_multivariate_walk_is_scored_on_its_whitened_steps(rng):
    cov = np.array([[1, 0.9], [0.9, 1]])
    pvalues = []
    for truth in (cov, np.eye(2)):
        with pm.Model() as model:
            y = rng.multivariate_normal([0, 0], truth, 80).cumsum(axis=0) + 100
            start = pm.MvNormal.dist(np.zeros(2), np.eye(2))
            pm.MvGaussianRandomWalk("y", np.zeros(2), cov=cov, init_dist=start, observed=y)
        pvalues.append(quick(None, model, rng).pvalue)
    assert pvalues[0] > 0.01 > pvalues[1]


def test_observe_do_and_initial_values(rng):
    y = rng.normal(3, 1, 50)
    with pm.Model() as model:
        pm.Deterministic(
            "double", 2 * pm.Normal("y", pm.Normal("mu", 0, 10), pm.HalfNormal("sigma"), shape=50)
        )
    idata = as_fit({"mu": rng.normal(y.mean(), 50**-0.5, 400)})
    assert quick(idata, pm.observe(pm.do(model, {"sigma": 1.0}), {"y": y}), rng).pvalue > 0.05
    assert (
        first(quick(idata, pm.observe(pm.do(model, {"sigma": 0.4}), {"y": y}), rng))[0]
        == "dispersion"
    )
    with pytest.raises(ValueError, match="observed Deterministic"):
        mc.check(None, model=pm.observe(model, {"double": y}), kind="prior")
    with pm.Model() as started:
        pm.Normal("y", pm.Normal("mu", 0, 10, initval=3), observed=y)
    assert quick(idata, started, rng).pvalue > 0.05


def test_checking_leaves_the_models_own_draws_unchanged(rng):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=np.zeros(9))
    draws = []
    for checked in (False, True):
        draw = pm.pytensorf.compile([], model["y"], random_seed=1, mode="FAST_COMPILE")
        if checked:
            mc.check(None, model=model, kind="prior")
        draws.append(draw().tolist())
    assert draws[0] == draws[1]


def test_bambi_is_passed_as_it_is(rng):
    table = pd.DataFrame(
        {
            "x": rng.normal(10, 1, 150),
            "g": rng.choice(list("abcdefghij"), 150),
            "z": rng.normal(size=150),
        }
    )
    table["y"] = 2 * table.x + pd.factorize(table.g)[0] / 3 + table.z + 0.5 * rng.normal(size=150)
    model = bambi.Model("y ~ x + (1|g)", table)
    idata = model.fit(chains=2, cores=1, draws=500, tune=500, random_seed=0, progressbar=False)
    before = idata.copy(deep=True)
    mean = mc.pvalue(idata, "mean", model=model, kind="posterior", random_seed=0)
    assert float(mean.null_distribution.mean()) == pytest.approx(table.y.mean(), abs=0.05)
    assert {"x", "g"} <= set(quick(idata, model, rng).summary().by)
    assert first(quick(idata, model, rng, by="z")) == ("mean", "z")
    assert idata.identical(before)


def test_a_real_variational_fit_and_a_real_mode():
    y = mc.load_newcomb() / 10
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 2.5, 1), observed=y)
        variational = pm.fit(3000, random_seed=0, progressbar=False).sample(400, random_seed=0)
        mode = pm.find_MAP(return_inferencedata=True, jitter=False, progressbar=False)
    assert mc.check(variational, model=model).calibration == "approximate"
    assert mc.check(nuts(model), model=model).calibration == "calibrated"
    with pytest.raises(ValueError, match='kind="plugin"'):
        mc.check(mode, model=model)
    assert mc.check(mode, model=model, kind="plugin").pvalue < 0.05
