"""Constructs whose graphs PyMC's own forward sampling would misread."""

import numpy as np
import pymc as pm
import pytest

import modelcheck as mc
from tests.fits import nuts
from tests.helpers import first, quick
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
