"""The MMD and KSD checks through their public interface."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import modelcheck as mc
from tests.bounds import assert_false_alarms, assert_power
from tests.checks.kernel.cases import fitted, pvalues, simulate
from tests.zoo import ZOO, X, as_fit, simulated

CHECKS = ("mmd_check", "ksd_check")
QUICK = {"n_replicates": 79, "by": "x"}
REFUSED = {
    ("mmd_check", "custom_logp"): "cannot be sampled",
    ("ksd_check", "custom_logp"): "cannot be sampled",
    ("ksd_check", "custom_random"): "can only be simulated",
    ("ksd_check", "simulator"): "can only be simulated",
}
each_check = pytest.mark.parametrize("check", CHECKS)


@each_check
def test_false_alarms_of_the_default_kind(check):
    laws = ("normal", "poisson", "gamma", "censored")
    found = np.concatenate([pvalues(check, name, 15, n=60, **QUICK) for name in laws])
    assert_false_alarms(found)
    assert_false_alarms(found, 0.4)


@each_check
@pytest.mark.parametrize("kind", ["prior", "posterior", "plugin", "frequentist", "holdout"])
def test_other_kinds_pass_a_correct_model_and_reject_a_wrong_one(check, kind):
    assert_false_alarms(pvalues(check, "normal", 6, kind=kind, **QUICK), conservative=True)
    # Among prior replicates, only data that the prior cannot reach stand out.
    fault = "far" if kind == "prior" else "curve"
    assert_power(pvalues(check, "normal", 6, n=400, kind=kind, fault=fault, **QUICK), 0.9)


@each_check
@pytest.mark.parametrize(
    ("name", "fault"), [("normal", "two modes"), ("poisson", "zeros"), ("gamma", "lognormal")]
)
def test_power_without_covariates(check, name, fault):
    assert_power(pvalues(check, name, 6, n=300, fault=fault, n_replicates=79), 0.9)


@pytest.mark.parametrize("name", ZOO)
def test_every_construct_is_checked_or_refused_by_name(name):
    model, truth = simulated(name, 3)
    options = {"kind": "plugin", "params": truth, "by": {"x": X}, "n_replicates": 19}
    for check in CHECKS:
        if (check, name) in REFUSED:
            with pytest.raises(ValueError, match=REFUSED[check, name]):
                getattr(mc, check)(None, model=model, var_name="y", **options)
            continue
        result = getattr(mc, check)(None, model=model, var_name="y", random_seed=0, **options)
        # The data come from these very parameters, so a sound statistic is near its replicates'.
        ratios = result.by_bandwidth.eval("biased / (biased - unbiased)")
        assert 0.1 < ratios.median() < 6


def newcomb(y):
    rng, n = np.random.default_rng(0), len(y)
    sigma = y.std(ddof=1) * np.sqrt((n - 1) / rng.chisquare(n - 1, 400))
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=y)
    return model, as_fit({"mu": rng.normal(y.mean(), sigma / np.sqrt(n)), "sigma": sigma})


@each_check
def test_newcomb_has_too_little_mass_at_the_centre_in_any_units(check):
    y = np.asarray(mc.load_newcomb(), float)
    results = [
        getattr(mc, check)(fit, model=model, random_seed=0)
        for model, fit in (newcomb(y), newcomb(1e3 * y + 1e8))
    ]
    assert results[0].pvalue < 0.002
    np.testing.assert_allclose(*(r.by_bandwidth["biased"] for r in results), rtol=0.01)
    assert list(np.sign(results[0].witness([12, 27, 42]))) == [-1, 1, -1]
    peak = results[0].score_witness.regions.iloc[0]
    assert (peak["sign"], abs(peak["at_0"]) < 1) == ("over", True)
    assert "over-represented where y is 2" in str(results[0])


def test_model_density_is_the_law_and_the_band_is_simultaneous():
    rng, law, outside = np.random.default_rng(0), stats.poisson(1.5), []
    with pm.Model() as model:
        pm.Poisson("y", 1.5, observed=pm.Data("counts", np.zeros(80, int)))
    for seed in range(40):
        pm.set_data({"counts": law.rvs(80, random_state=rng)}, model=model)
        result = mc.mmd_check(None, model=model, kind="prior", n_replicates=300, random_seed=seed)
        grid = result.witness.grid
        outside.append(0.0 if (abs(grid["witness"]) > grid["upper"]).any() else 1.0)
    assert_false_alarms(outside)
    np.testing.assert_allclose(grid["model_density"], law.pmf(grid["axis_0"]), atol=0.04)


@each_check
def test_a_missing_site_effect_is_named_and_the_result_survives_saving(check, tmp_path):
    rng = np.random.default_rng(0)
    site = rng.choice(["north", "south", "east", "west"], 500)
    y = rng.binomial(1, np.where(site == "east", 0.85, 0.45))
    model, fit = fitted("bernoulli", rng.normal(size=500), y, rng)
    options = {"model": model, "by": {"site": site}, "n_replicates": 400, "random_seed": 1}
    result = getattr(mc, check)(fit, extend_inferencedata=True, **options)
    assert result.pvalue < 0.01
    assert "over-represented where site is east and y is near 1" in str(result)
    fit.to_netcdf(tmp_path / "fit.nc")
    assert mc.from_datatree(xr.open_datatree(tmp_path / "fit.nc")) == result
    with ThreadPoolExecutor(2) as executor:
        assert getattr(mc, check)(fit, executor=executor, **options) == result


@each_check
def test_an_interaction_shows_only_with_both_covariates(check):
    rng = np.random.default_rng(0)
    x, w = rng.choice([-1.0, 1.0], (2, 300))
    model, fit = fitted("normal", x, 0.5 * x * w + rng.normal(size=300), rng)
    result = getattr(mc, check)(fit, model=model, by={"x": x, "w": w}, random_seed=0)
    assert result.pvalue < 0.01
    assert result.by in ("x:w", "x and w")


@each_check
def test_a_single_rate_is_fitted_by_construction(check):
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=np.arange(200) % 4 == 0)
    result = getattr(mc, check)(as_fit({"p": rng.beta(51, 151, 400)}), model=model, random_seed=0)
    assert (result.pvalue, result.by_construction) == (1, True)


def test_stored_replicates_serve_the_mmd_but_not_the_ksd():
    rng = np.random.default_rng(0)

    def stored(fault):
        x, y = simulate("normal", 400, rng, fault)
        fit = fitted("normal", x, y, rng)[1]
        a, b, s = (fit["posterior"][name].values[..., None] for name in "abs")
        replicates = rng.normal(a + b * x, s)
        fit["posterior_predictive"] = xr.Dataset({"y": (("chain", "draw", "row"), replicates)})
        fit["observed_data"] = xr.Dataset({"y": ("row", y)})
        fit["constant_data"] = xr.Dataset({"x": ("row", x)})
        return fit

    null = [mc.mmd_check(stored(None), by="x", random_seed=i) for i in range(15)]
    assert {result.calibration for result in null} == {"conservative"}
    assert_false_alarms([result.pvalue for result in null], conservative=True)
    assert_power(
        [mc.mmd_check(stored("curve"), by="x", random_seed=i).pvalue for i in range(20)], 0.9
    )
    with pytest.raises(ValueError, match="needs the model's log-density"):
        mc.ksd_check(stored(None))
