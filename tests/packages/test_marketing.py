"""pymc-marketing's models, against its densities and against customers followed one by one."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc_marketing import clv
from scipy import stats

import modelcheck as mc
from modelcheck.stats.purchases import unit_of
from tests.packages import cases
from tests.packages.checking import likelihood_at, packages_logp, quick
from tests.packages.spellings import around

GEOMETRIC = {"a": 1.5, "b": 6, "r": 1.5, "alpha": 6}
PURCHASES = {
    "BetaGeoModel": ("after a repeat purchase", GEOMETRIC),
    "ModifiedBetaGeoModel": ("after any purchase", GEOMETRIC),
    "ParetoNBDModel": ("at any time", {"r": 1.5, "alpha": 6, "s": 1.5, "beta": 30}),
    "BetaGeoBetaBinomModel": ("", {"alpha": 1.5, "beta": 1.5, "gamma": 1, "delta": 6}),
}


def purchases(name, rng, n, **options):
    leaving, truth = PURCHASES[name]
    table = cases.customers(rng, leaving, n, **options) if leaving else cases.donors(rng, n)
    return cases.customer_model(name, table, truth), truth


def assert_independent_and_uniform(scores, rng):
    u = rng.uniform(*scores.cdf).reshape(-1, 2)
    assert stats.kstest(u, "uniform").pvalue.min() > 0.0005
    assert stats.pearsonr(*u.T).pvalue > 0.0005


@pytest.mark.parametrize("name", PURCHASES)
def test_real_customers_and_replicates_have_uniform_scores(name, rng):
    likelihood, params = likelihood_at(*purchases(name, rng, 4000))
    for values in (likelihood.template[None], likelihood.sample(params, 5, rng)):
        assert_independent_and_uniform(likelihood.scores(params, values), rng)


@pytest.mark.parametrize("name", PURCHASES)
def test_scores_rise_as_the_packages_density_says(name, rng):
    """A recency of t after x purchases leaves the x - 1 earlier ones anywhere before it."""
    wrapper, truth = purchases(name, rng, 40)
    likelihood, params = likelihood_at(wrapper, truth)
    y, step, density = likelihood.template, 1e-5, np.exp(packages_logp(likelihood, params))
    np.testing.assert_allclose(np.exp(likelihood.logp(params, y[None])[0]), density)
    lower, upper = (x.reshape(-1, 2) for x in likelihood.scores(params, y[None]).cdf)
    (t, x), some = y.T, y[:, 1] > 0
    if name == "BetaGeoBetaBinomModel":
        rise, ways = (upper - lower)[:, 0], stats.binom.pmf(x - 1, t - 1, 0.5) * 2 ** (t - 1)
    else:
        earlier = likelihood.scores(params, (y - np.outer(some, [step, 0]))[None]).cdf[1]
        rise = (upper - earlier.reshape(-1, 2))[:, 0] / step
        ways = stats.poisson.pmf(x - 1, t) * np.exp(t)
    chance = (upper - lower)[:, 1]
    np.testing.assert_allclose((chance * rise)[some], (density * ways)[some], rtol=1e-3)
    np.testing.assert_allclose(chance[~some], density[~some], rtol=1e-5)


def test_times_in_whole_days_are_replicated_and_scored_as_such(rng):
    wrapper, truth = purchases("BetaGeoModel", rng, 1000, unit=1 / 7)
    likelihood, params = likelihood_at(wrapper, truth)
    drawn = likelihood.sample(params, 10, rng)
    np.testing.assert_allclose(7 * drawn[..., 0], np.rint(7 * drawn[..., 0]), atol=1e-6)
    assert_independent_and_uniform(likelihood.scores(params, drawn), rng)
    assert (wrapper.data["recency"] == wrapper.data["T"]).any()
    result = quick(around(truth), wrapper, diagnoses="outliers")
    assert (result.calibration, result.flagged) == ("approximate", ())
    assert "steps of 0.143" in result.notes[0]


def test_a_grid_of_times_is_told_from_continuous_ones(rng):
    days = rng.integers(270, size=500)
    assert unit_of((days / 7).round(2)) == pytest.approx(1 / 7, rel=0.01)
    assert unit_of(days) == 1
    assert unit_of(rng.uniform(0, 40, 500)) == 0
    assert unit_of(np.append(rng.uniform(0, 40, 500), np.full(500, 40))) == 0


def test_a_column_of_the_table_can_be_named(rng):
    table = cases.customers(rng, "after a repeat purchase")
    keen = table["frequency"] + rng.normal(0, 6, 400) > 3
    wrapper = cases.customer_model("BetaGeoModel", table.assign(app=keen), GEOMETRIC)
    assert "app" in quick(around(GEOMETRIC), wrapper, by="app").causes[0].by


def test_mean_spend_has_the_density_of_the_potential(rng):
    _, wrapper = cases.gamma_gamma(rng)
    truth = {"p": 6, "q": 4, "v": 15}
    likelihood, params = likelihood_at(wrapper, truth)
    theirs = wrapper.model.compile_logp(wrapper.model.potentials, mode="FAST_COMPILE")
    expected = theirs({f"{key}_log__": np.log(x) for key, x in truth.items()})
    assert likelihood.logp(params, likelihood.template[None]).sum() == pytest.approx(expected)
    z = likelihood.scores(params, likelihood.sample(params, 10, rng)).upper
    assert stats.kstest(z.ravel(), "norm").pvalue > 0.001


def test_stored_replicates_that_disagree_with_the_density_are_refused(rng):
    wrapper, _ = purchases("BetaGeoBetaBinomModel", rng, 30)
    fit = wrapper.fit(method="map", progressbar=False)
    pm.sample_posterior_predictive(
        fit, wrapper.model, extend_inferencedata=True, random_seed=0, progressbar=False
    )
    with pytest.raises(ValueError, match="Pass the BetaGeoBetaBinomModel as model="):
        mc.check(fit)


def test_a_media_model_of_several_regions_finds_the_season(rng):
    table = pd.concat(
        [cases.SPEND.assign(date=cases.WEEKS, geo=x) for x in "ab"], ignore_index=True
    )
    y = np.stack([cases.sales(rng, "a season") for _ in "ab"])
    wrapper, top = cases.media_model(y.ravel(), table, dims=("geo",)), y.max()
    point = {"adstock_alpha": np.full((2, 2), 0.5), "saturation_lam": np.full((2, 2), 4.0)}
    point |= {"saturation_beta": np.tile([300, 200], (2, 1)) / top, "y_sigma": [32 / top] * 2}
    point |= {"intercept_contribution": [300 / top] * 2}
    result = quick(around(point), wrapper, diagnoses="~prior conflict")
    assert result.causes[0].title == "serial dependence by date"


def test_a_wrapper_with_no_model_is_refused():
    with pytest.raises(ValueError, match="Call its fit or build_model first"):
        mc.check(None, model=clv.BetaGeoModel(), kind="prior")
