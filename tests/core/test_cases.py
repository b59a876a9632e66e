"""Inputs that have tripped similar tools."""

import tracemalloc

import numpy as np
import pymc as pm
import pytest
from scipy import special

import modelcheck as mc
from tests.bounds import assert_false_alarms, assert_power
from tests.core.helpers import first, quick
from tests.fits import grid_fit, laplace_fit, linear
from tests.zoo import as_fit

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")


def poisson_model(y, **coords):
    with pm.Model(coords=coords) as model:
        pm.Poisson("y", pm.Exponential("rate", 0.1), observed=y, dims=next(iter(coords), None))
    return model


def test_missing_counts_are_masked_alike_and_reported(rng):
    y = rng.poisson(4, 40).astype(float)
    y[[3, 17, 30]], y[20] = np.nan, 25
    model = poisson_model(y, year=np.arange(1980, 2020))
    idata = as_fit(
        {"rate": rng.gamma(np.nansum(y), 1 / 37, 400), "y_unobserved": rng.poisson(4, (400, 3))}
    )
    result = quick(idata, model, rng, by={"w": rng.normal(size=40)})
    assert (result.variables, result.n_observations) == (("y",), 37)
    assert "3 missing values" in str(result)
    assert result.worst_observations().label[0] == "y[2000]"
    assert "serial dependence" in set(result.summary().diagnosis)
    assert (
        mc.pvalue(idata, len, model=model, kind="posterior", n_replicates=50).null_distribution
        == 37
    ).all()


@pytest.mark.parametrize("joint", ["rows", "series", "inflated"])
def test_missing_values_that_pymc_cannot_split_off(rng, joint):
    y = (
        rng.poisson(3, 60) * 1.0
        if joint == "inflated"
        else rng.normal(size=(30, 2) if joint == "rows" else 60)
    )
    y.ravel()[[5, 22]] = np.nan
    with pm.Model() as model:
        scale = pm.LogNormal("scale")
        if joint == "rows":
            pm.MvNormal("y", np.zeros(2), scale * np.eye(2), observed=y)
        elif joint == "series":
            pm.AR("y", [0.0], scale, init_dist=pm.Normal.dist(), observed=y)
        else:
            pm.ZeroInflatedPoisson("y", 0.999, 3 * scale, observed=y)
    imputed = rng.poisson(3, (400, 2)) if joint == "inflated" else rng.normal(size=(400, 2))
    idata = as_fit({"scale": np.exp(rng.normal(0, 0.05, 400)), "y_unobserved": imputed})
    result = quick(idata, model, rng)
    assert result.pvalue > 0.01
    assert result.n_observations == 58 - (joint == "series")
    mean = mc.pvalue(idata, "mean", model=model, kind="posterior", n_replicates=50)
    assert mean.statistic == pytest.approx(np.nanmean(y))


def test_sparse_counts_give_uniform_pvalues(rng):
    with pm.Model() as model:
        pm.Poisson(
            "y", pm.Exponential("rate", 0.1), observed=pm.Data("response", np.zeros(100, int))
        )
    pvalues = []
    for _ in range(200):
        pm.set_data({"response": (y := rng.poisson(0.7, 100))}, model=model)
        pvalues.append(
            quick(as_fit({"rate": rng.gamma(1 + y.sum(), 1 / 100.1, 400)}), model, rng).pvalue
        )
    assert_false_alarms(pvalues)
    assert_false_alarms(pvalues, 0.5)


@pytest.mark.parametrize("family", ["normal", "count", "simulated"])
def test_a_value_beyond_every_replicate_is_an_outlier(rng, family):
    y = np.append(rng.poisson(30, 99), 10**6)
    with pm.Model() as model:
        if family == "simulated":
            pm.CustomDist("y", 30.0, random=lambda mu, rng, size: rng.poisson(mu, size), observed=y)
        else:
            pm.Poisson("y", 30, observed=y) if family == "count" else pm.Normal(
                "y", 30, 5.5, observed=y
            )
    result = quick(None, model, rng)
    assert first(result) == ("outliers", "")
    assert "y[99]" in str(result)
    assert np.isfinite(result.summary().effect).all()


@pytest.mark.parametrize("bounds", ["known", "from the response"])
def test_censored_lifetimes_in_two_groups(rng, bounds):
    group, pvalues = np.arange(90) % 2, {1: [], 2.5: []}
    with pm.Model() as model:
        rate = pm.Gamma("rate", 1, 0.1, shape=2)[pm.Data("group", group)]
        upper = pm.Data("end", np.ones(90))
        pm.Censored(
            "y", pm.Exponential.dist(rate), upper=upper, observed=pm.Data("time", np.ones(90))
        )
    for shape in [1] * 100 + [2.5] * 10:
        y = np.minimum(rng.weibull(shape, 90) * (1 + group / 2), 1.35)
        end = np.full(90, 1.35) if bounds == "known" else np.where(y == 1.35, y, np.inf)
        pm.set_data({"time": y, "end": end}, model=model)
        rates = rng.gamma(
            1 + np.bincount(group, y < 1.35), 1 / (0.1 + np.bincount(group, y)), (400, 2)
        )
        result = quick(as_fit({"rate": rates}), model, rng)
        pvalues[shape].append(result.pvalue)
    assert result.n_observations == 90
    assert "end" not in set(result.summary().by)
    assert (result.calibration == "approximate") == (bounds != "known")
    assert_false_alarms(pvalues[1])
    assert_power(pvalues[2.5], 0.9)


def test_two_outcomes_of_different_lengths(rng):
    height, count = rng.normal(size=70), rng.negative_binomial(1, 0.2, 45)
    with pm.Model() as model:
        pm.Normal("height", pm.Flat("mu"), 1, observed=height)
        pm.Poisson("count", pm.HalfFlat("rate"), observed=count)
    idata = as_fit(
        {
            "mu": rng.normal(height.mean(), 70**-0.5, 400),
            "rate": rng.gamma(count.sum(), 1 / 45, 400),
        }
    )
    result = quick(idata, model, rng, by={"w": rng.normal(size=70)})
    assert set(result.summary().variable) == {"height", "count"}
    assert {finding.variable for finding in result.flagged} == {"count"}
    assert quick(idata, model, rng, var_names="~count").pvalue > 0.05
    with pytest.raises(ValueError, match="Set var_name"):
        mc.pvalue(idata, "max", model=model)


def test_large_data_run_in_bounded_memory(rng):
    x = {"x": rng.normal(size=100_000)}
    idata, model = linear(x, x["x"] + rng.normal(size=100_000), size=4000)
    tracemalloc.start()
    result = mc.check(idata, model=model, random_seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    assert result.pvalue > 0.01


def test_a_persistent_series_under_its_true_model(rng):
    with pm.Model() as model:
        response = pm.Data("response", np.zeros(300))
        pm.AR(
            "y",
            pm.Flat("rho", shape=1),
            pm.math.exp(pm.Flat("s")),
            init_dist=pm.Flat.dist(),
            observed=response,
        )
    pvalues = []
    for _ in range(120):
        y = np.convolve(rng.normal(size=400), 0.9 ** np.arange(400))[100:400]
        pm.set_data({"response": y}, model=model)
        rho = y[1:] @ y[:-1] / (y[:-1] @ y[:-1])
        variance = np.sum((y[1:] - rho * y[:-1]) ** 2) / rng.chisquare(298, 400)
        draws = {
            "rho": rng.normal(rho, np.sqrt(variance / (y[:-1] @ y[:-1])))[:, None],
            "s": np.log(variance) / 2,
        }
        pvalues.append(quick(as_fit(draws), model, rng).pvalue)
    assert_false_alarms(pvalues)
    assert_false_alarms(pvalues, 0.5)


def test_a_trivial_misfit_is_called_small(rng):
    y = rng.normal(0, 1.03, 50_000)
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), 1, observed=y)
    result = quick(as_fit({"mu": rng.normal(y.mean(), 50_000**-0.5, 400)}), model, rng)
    assert first(result) == ("dispersion", "")
    assert result.findings[0].effect == pytest.approx(0.03, abs=0.01)
    assert "only by a small amount" in result.verdict


@pytest.mark.parametrize("labels", [np.array(list("ABCDEFGH")), np.arange(8) + 11])
def test_a_missing_site_effect_names_the_site(rng, labels):
    x, site = rng.normal(size=600), rng.integers(8, size=600)
    with pm.Model() as model:
        logit = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x
        pm.Bernoulli(
            "y", logit_p=logit, observed=rng.random(600) < special.expit(x + 2 * (site == 5))
        )
    result = quick(laplace_fit(model, rng), model, rng, by={"site": labels[site]})
    assert first(result) == ("mean", "site")
    assert f"worst: {labels[5]} " in str(result)
    assert result.worst_groups().label[0] == str(labels[5])


def test_nan_in_the_data_is_located():
    with pm.Model() as model:
        pm.Normal("y", observed=pm.Data("response", np.zeros(5)))
    model["response"].set_value(np.array([0, 0, np.nan, 0, 0]))
    with pytest.raises(ValueError, match=r"NaN or infinite value.*position 2"):
        mc.check(None, model=model)


@pytest.mark.parametrize("y", [1.0, [0.0], [0.0, 1], [1.0, 1, 1], [0.0] * 30, [[0.0, 1], [2, 0]]])
@pytest.mark.parametrize("family", ["normal", "count", "binary"])
def test_tiny_and_constant_data_give_a_pvalue(rng, family, y):
    y = np.minimum(y, 1) if family == "binary" else np.array(y)
    with pm.Model() as model:
        level = pm.Normal("level")
        if family == "normal":
            pm.Normal("y", level, observed=y)
        else:
            pm.Poisson("y", pm.math.exp(level), observed=y) if family == "count" else pm.Bernoulli(
                "y", logit_p=level, observed=y
            )

    def log_density(level):
        return (
            -(level**2) / 2
            + {
                "normal": y.sum() * level - y.size * level**2 / 2,
                "count": y.sum() * level - y.size * np.exp(level),
                "binary": y.sum() * level - y.size * np.logaddexp(0, level),
            }[family]
        )

    idata = as_fit(grid_fit(log_density, {"level": np.linspace(-7, 5, 600)}, rng))
    result = quick(idata, model, rng)
    tied = family == "normal" and y.size > 2 and not np.ptp(y)
    assert (result.pvalue < 0.05) == tied
    assert 0 < mc.pvalue(idata, "max", model=model, n_replicates=100).pvalue <= 1
