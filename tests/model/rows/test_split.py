"""One censored variable written in parts, and censoring written by hand."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import modelcheck as mc
from tests.model.rows import cases
from tests.model.rows.cases import examined_along, prior, quick, subject_of
from tests.zoo import as_fit

POINT = {"a": np.array([0.1]), "b": np.array([0.4]), "log_sigma": np.array([0.0])}


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("imputed", [False, True])
@pytest.mark.parametrize("indexed", [False, True])
def test_the_parts_have_the_likelihood_of_the_whole(side, imputed, indexed):
    x, y, seen, _ = cases.censored_normal(np.random.default_rng(0), side=side)
    subject = subject_of(*cases.in_parts(np.random.default_rng(0), None, side, imputed, indexed))
    order = np.arange(len(y)) if indexed else np.argsort(~seen, kind="stable")
    z = y - 0.1 - 0.4 * x
    expected = np.where(seen, stats.norm.logpdf(z), stats.norm.logsf(side * z))
    np.testing.assert_allclose(subject.y, y[order])
    np.testing.assert_allclose(subject.likelihood.logp(POINT, subject.y[None])[0], expected[order])


@pytest.mark.parametrize("options", [{"indexed": True}, {"side": -1, "imputed": True}])
def test_a_correct_model_passes_and_a_curve_is_named(options, rng):
    result = quick(*cases.in_parts(rng, **options))
    assert (result.variables, result.n_observations) == (("y",), cases.N)
    assert result.pvalue > 0.005
    first = quick(*cases.in_parts(rng, "curve", **options)).flagged[0]
    assert (first.diagnosis, first.by) == ("mean", "x")


def test_weibull_lifetimes_with_group_effects_in_two_variables(rng):
    group, time = rng.integers(3, size=90), rng.weibull(1.5, 90)
    event, time = time < 1.2, np.minimum(time, 1.2)
    with pm.Model() as model:
        shape, scale = pm.HalfNormal("shape"), pm.HalfNormal("scale", shape=3)
        pm.Censored(
            "alive", pm.Weibull.dist(shape, scale[group[~event]]), upper=1.2, observed=time[~event]
        )
        pm.Weibull("died", shape, scale[pm.Data("arm", group[event])], observed=time[event])
    fit = as_fit({"shape": rng.normal(1.5, 0.1, 400), "scale": rng.normal(1, 0.1, (400, 3))})
    result = quick(fit, model, var_names="alive")
    assert (result.variables, result.n_observations) == (("died",), 90)
    assert "arm" in examined_along(result)
    assert mc.pvalue(fit, "max", model=model, n_replicates=50).statistic == 1.2


def bounded(name, mu, lower, upper, size):
    limits = pm.distributions.transforms.Interval(lower, upper)
    return pm.Normal(name, mu, default_transform=limits, shape=size)


def test_values_imputed_on_both_sides_are_replicated_at_their_bounds(rng):
    full = rng.normal(size=200)
    low, high = int((full < -1).sum()), int((full > 0.7).sum())
    with pm.Model() as model:
        mu = prior("mu")
        bounded("low", mu, None, -1, low)
        bounded("high", mu, 0.7, None, high)
        pm.Normal("future", mu)
        pm.Normal("y", mu, observed=full[(full > -1) & (full < 0.7)])
    draws = {"mu": rng.normal(full.mean(), 0.07, 400), "future": rng.normal(size=400)}
    fit = as_fit(draws | {"low": np.full((400, low), -2.0), "high": np.full((400, high), 2.0)})
    subject = subject_of(fit, model)
    np.testing.assert_allclose(np.sort(subject.y), np.sort(full.clip(-1, 0.7)))
    drawn = subject.likelihood.sample({"mu": np.zeros(1)}, 200, rng)
    assert np.mean(drawn == 0.7) == pytest.approx(stats.norm.sf(0.7), abs=0.02)
    assert np.mean(drawn == -1) == pytest.approx(stats.norm.cdf(-1), abs=0.02)
    assert quick(fit, model).pvalue > 0.005


def test_two_samples_with_one_parameter_stay_apart(rng):
    with pm.Model() as model:
        mu = prior("mu")
        pm.Normal("y", mu, observed=rng.normal(size=30))
        pm.Censored("z", pm.Normal.dist(mu), upper=1, observed=rng.normal(size=30).clip(max=1))
    assert quick(as_fit({"mu": rng.normal(0, 0.1, 400)}), model).variables == ("y", "z")


TIME = np.linspace(0.1, 2, 20)
EVENT = np.arange(20) % 3 > 0
REFUSED = {
    "one logp": lambda rate: pm.CustomDist(
        "y", rate, logp=lambda t, rate: EVENT * pm.math.log(rate) - rate * t, observed=TIME
    ),
    "a logp for the tail": lambda rate: (
        pm.Exponential("y", rate, observed=TIME),
        pm.CustomDist("alive", rate, logp=lambda t, rate: -rate * t, observed=TIME),
    ),
    "ones": lambda rate: (
        pm.Exponential("y", rate, observed=TIME),
        pm.Bernoulli("alive", pm.math.exp(-rate * TIME), observed=np.ones(20)),
    ),
    "no exact value": lambda rate: pm.Censored(
        "y", pm.Exponential.dist(rate), upper=TIME, observed=TIME
    ),
    "another family": lambda rate: (
        pm.Exponential("y", rate, observed=TIME),
        pm.Censored("alive", pm.Gamma.dist(1, rate), upper=TIME, observed=TIME),
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_censoring_that_cannot_be_replicated_is_refused_with_the_form_to_write(name, rng):
    with pm.Model() as model:
        REFUSED[name](pm.HalfNormal("rate"))
    with pytest.raises(ValueError, match=r"Write all cases as one pm\.Censored"):
        mc.check(as_fit({"rate": rng.gamma(20, 0.05, 400)}), model=model, var_names="y")


def test_values_imputed_in_intervals_are_refused(rng):
    with pm.Model() as model:
        mu = prior("mu")
        bounded("within", mu, 0, 1, 5)
        pm.Normal("y", mu, observed=TIME)
    fit = as_fit({"mu": rng.normal(size=400), "within": rng.random((400, 5))})
    with pytest.raises(ValueError, match="'within' imputes values that are known to lie in interv"):
        mc.check(fit, model=model)
