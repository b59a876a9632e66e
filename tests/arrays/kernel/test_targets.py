"""PyMC distributions and models as targets of the Stein test."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import stats

import modelcheck as mc
from modelcheck.arrays.kernel.targets import read_target
from tests.arrays.kernel.cases import DISCRETE_NULLS
from tests.bounds import assert_false_alarms, assert_power

INF = np.inf
NORMAL = pm.Normal.dist()


def half_line_logp(value):
    return pt.switch(value > 3, 3 - value, -INF)


@pytest.mark.parametrize(
    ("dist", "law", "bounds"),
    [
        (pm.StudentT.dist(nu=3), stats.t(3), (-INF, INF)),
        (pm.Gamma.dist(2, 1), stats.gamma(2), (0, INF)),
        (pm.Beta.dist(0.5, 2), stats.beta(0.5, 2), (0, 1)),
        (pm.Uniform.dist(2, 5), stats.uniform(2, 3), (2, 5)),
        (pm.Truncated.dist(NORMAL, -0.5, 1), stats.truncnorm(-0.5, 1), (-0.5, 1)),
        (pm.Wald.dist(1, 1, alpha=2), stats.wald(2), (2, INF)),
        (pm.VonMises.dist(0, 0.5), stats.vonmises(0.5), (-np.pi, np.pi)),
        (pm.CustomDist.dist(logp=half_line_logp), stats.expon(3), (3, INF)),
    ],
)
def test_scores_and_supports_match_scipy(dist, law, bounds):
    x = law.rvs(size=(100, 1), random_state=0)
    _, target, _ = read_target(x, dist, None, "auto", 99)
    np.testing.assert_allclose(target.bounds[:, 0], bounds, atol=1e-12)
    expected = (law.logpdf(x + 1e-9) - law.logpdf(x - 1e-9)) / 2e-9
    np.testing.assert_allclose(target.score(x), expected, rtol=1e-3, atol=1e-4)


def test_a_distribution_and_its_score_give_the_same_test():
    x = np.random.default_rng(0).gamma(2, size=(100, 3))
    by_score = mc.ksd_test(x, lambda v: 1 / v - 1, support=(0, None), random_seed=0)
    by_name = mc.ksd_test(x, pm.Gamma.dist(2, 1), random_seed=0)
    np.testing.assert_allclose(by_name.null_distribution, by_score.null_distribution)


@pytest.mark.parametrize("name", ["Poisson(0.7)", "Bernoulli(0.02)", "three Poisson columns"])
def test_false_alarms_for_integers(name):
    draw, family, arguments = DISCRETE_NULLS[name]
    rng, dist = np.random.default_rng(1), getattr(pm, family).dist(*arguments)
    results = [mc.ksd_test(draw(rng), dist, n_resamples=49, random_seed=rng) for _ in range(30)]
    assert_false_alarms([result.pvalue for result in results], 0.3, conservative="Bern" in name)


@pytest.mark.parametrize(
    ("draw", "dist"),
    [
        (lambda rng: rng.negative_binomial(3, 0.5, 200), pm.Poisson.dist(3)),
        (lambda rng: rng.poisson([3, 4], (200, 2)), pm.Poisson.dist(3)),
        (lambda rng: np.zeros(200), pm.Bernoulli.dist(0.2)),
        (lambda rng: rng.dirichlet([2, 2, 3], 200), pm.Dirichlet.dist([1, 2, 3])),
    ],
)
def test_power(draw, dist):
    rng = np.random.default_rng(2)
    assert_power([mc.ksd_test(draw(rng), dist, random_seed=rng).pvalue for _ in range(7)], 0.95)


def test_extra_zeros_show_in_the_witness():
    rng = np.random.default_rng(0)
    result = mc.ksd_test(rng.poisson(3, 500) * (rng.random(500) < 0.8), pm.Poisson.dist(3))
    assert result.calibration == "exact"
    assert result.witness(np.arange(8)).argmax() == 0


@pytest.fixture(scope="module")
def fit():
    """A model with a real, a positive and an integer variable, and exact posterior draws."""
    rng = np.random.default_rng(0)
    y, counts = rng.normal(size=10), rng.poisson(2, 5)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=y)
        pm.Poisson("counts", pm.Gamma("rate", 2, 1), observed=counts)
        pm.Binomial("k", 6, 0.3)

    def draw(rng):
        return {
            "mu": rng.normal(y.sum() / 11, 11**-0.5, (2, 100)),
            "rate": rng.gamma(2 + counts.sum(), 1 / 6, (2, 100)),
            "k": rng.binomial(6, 0.3, (2, 100)),
        }

    return model, draw


def test_exact_posterior_draws_pass_and_wrong_ones_fail(fit):
    (model, draw), rng = fit, np.random.default_rng(1)
    results = [mc.ksd_test(draw(rng), model, n_resamples=49, random_seed=rng) for _ in range(20)]
    assert_false_alarms([result.pvalue for result in results], 0.3)
    draws = draw(rng)
    result = mc.ksd_test(draws | {"rate": 1.3 * draws["rate"]}, model, random_seed=0)
    assert result.pvalue < 0.01
    assert "rate_log__" in result.witness.axes


def test_draws_may_come_in_any_container(fit):
    model, draw = fit
    draws = draw(np.random.default_rng(0))
    dataset = xr.Dataset({name: (("chain", "draw"), values) for name, values in draws.items()})
    tree = xr.DataTree.from_dict({"posterior": dataset})
    forms = draws, tree, tree["posterior"], dataset.transpose(), dataset.stack(s=["chain", "draw"])
    assert len({mc.ksd_test(x, model, random_seed=0).statistic for x in forms}) == 1
    with pytest.raises(ValueError, match="free variables"):
        mc.ksd_test({"mu": draws["mu"]}, model)
    with pytest.raises(ValueError, match="outside the target's support"):
        mc.ksd_test(draws | {"rate": draws["rate"] - 2}, model)


def test_a_constraint_between_variables_is_refused():
    with pm.Model() as model:
        a, b = pm.Normal("a"), pm.Normal("b")
        pm.Potential("order", pt.switch(a < b, 0, -INF))
    low, high = np.sort(np.random.default_rng(0).normal(size=(2, 100)), axis=0)
    with pytest.raises(ValueError, match="depends on the other variables"):
        mc.ksd_test({"a": low, "b": high}, model)


X = np.random.default_rng(0).normal(size=100)


@pytest.mark.parametrize(
    ("x", "dist", "message"),
    [
        (X.clip(0), pm.Censored.dist(NORMAL, 0, None), "Censored, which has a point mass"),
        (X.clip(0), pm.HurdleGamma.dist(0.5, 2, 1), "hurdle distribution, which has a point mass"),
        (X, pm.Mixture.dist([0.5, 0.5], [NORMAL, pm.Exponential.dist(1)]), "density jumps"),
        (X, pm.Gamma.dist(2, 1), "outside the target's support"),
        (abs(X), pm.Poisson.dist(1), "integer-valued"),
        (X, pm.Normal.dist(X), "use ksd_check"),
        (X, pm.Normal.dist(NORMAL), "random parameters"),
        (X, 2 * NORMAL, "not a distribution"),
        (abs(X.reshape(50, 2)), pm.Dirichlet.dist([1, 1]), "outside the target's support"),
        (np.eye(2)[(X > 0) * 1], pm.Multinomial.dist(1, [0.5, 0.5]), "Multinomial"),
        (X.reshape(50, 2) > 1.9, pm.Bernoulli.dist(0.03), "almost constant"),
    ],
)
def test_unsuitable_targets_are_refused_by_name(x, dist, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mc.ksd_test(x, dist)
