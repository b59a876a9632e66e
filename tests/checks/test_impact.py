import arviz as az
import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import xarray as xr
from scipy import signal

import modelcheck as mc
from tests import impact_cases, real_data
from tests.fits import linear, normal_approximation
from tests.studies import impact as study
from tests.zoo import as_fit

QUICK = {"n_replicates": 200, "random_seed": 0, "progressbar": False}


def impact(fit, model, **options):
    return mc.impact(fit, model=model, **QUICK | options)


def check(fit, model, **options):
    return mc.check(fit, model=model, **QUICK | options)


@pytest.fixture(scope="module")
def sleep():
    return impact(*real_data.sleepstudy())


@pytest.fixture(scope="module")
def clustered():
    """A regression whose covariate and errors are both shared within 40 groups."""
    rng, group = np.random.default_rng(0), np.arange(400) % 40
    x = rng.normal(size=40)[group] + rng.normal(size=400)
    y = x + rng.normal(size=40)[group] + rng.normal(size=400)
    return *linear({"x": x}, y, size=4000), group, sm.OLS(y, sm.add_constant(x))


def test_recreation_demand_has_the_published_sandwich_and_negative_binomial():
    table = impact(*impact_cases.recreation()).summary()
    published = [0.432, 0.049, 0.194, 0.050, 0.247, 0.015, 0.012, 0.009]
    np.testing.assert_allclose(table["robust_sd"], published, rtol=0.15)
    table = impact(*impact_cases.recreation(), diagnoses=["dispersion"]).summary()
    refitted = impact_cases.recreation_refit()
    np.testing.assert_allclose(table["shift"], (refitted - table["mean"]) / table["sd"], atol=0.5)


def test_journals_are_heteroscedastic_but_keep_their_interval():
    result = impact(*impact_cases.journals())
    assert result.summary().loc["b_price", "robust_sd"] == pytest.approx(0.0338, rel=0.15)
    assert "narrow" not in result.verdict


def test_sleepstudy_has_the_clustered_error_of_days(sleep):
    assert sleep.summary().loc["Days", "robust_sd"] == pytest.approx(1.55, rel=0.15)
    assert sleep.summed_within == "18 groups of Subject"
    # Subject 335 alone reacts faster with less sleep.
    assert sleep.influence()["label"][0] == "Subject[335]"
    assert sleep.influence()["change"][0] > 0


def test_minister_and_conductor_sway_the_slope_of_income():
    result = impact(*impact_cases.duncan())
    assert list(result.influence(2)["label"]) == ["y[minister]", "y[conductor]"]
    income = result.summary().loc["b_income"]
    moved = result.influence(2, parameter="b_income")["change"].sum() * income["sd"]
    assert income["mean"] + moved == pytest.approx(0.87, abs=0.05)


def test_alaska_sways_public_schools():
    top = impact(*impact_cases.public_schools()).influence(2)
    assert top["label"][0] == "y[Alaska]"
    assert abs(top["change"][0]) > 2 * abs(top["change"][1])


def test_bambi_is_reported_as_arviz_shows_it(sleep):
    theirs = az.summary(real_data.sleepstudy()[0], kind="stats", round_to="none")
    table = sleep.summary()
    assert list(table.columns) == ["mean", "sd", "robust_sd", "ratio", "shift"]
    assert set(table.index) == set(theirs.index)
    np.testing.assert_allclose(table[["mean", "sd"]], theirs.loc[table.index, ["mean", "sd"]])
    # That of lme4's model with slopes, at day 0. At the mean day it would be 9.05.
    assert table.loc["Intercept", "robust_sd"] == pytest.approx(6.82, rel=0.15)


def test_the_shift_of_bambis_intercept_is_that_of_uncentred_predictors(rng):
    table = pd.DataFrame({"x": rng.normal(5, 1, 300)})
    table["z"] = table.x + rng.normal(size=300)
    table["y"] = table.x + table.z + rng.normal(size=300)
    short, long = (sm.OLS(table.y, sm.add_constant(table[x])).fit() for x in (["x"], ["x", "z"]))
    a, b = rng.multivariate_normal(short.params, short.cov_params(), 1000).T
    sigma = np.sqrt(short.ssr / rng.chisquare(298, 1000))
    fit = as_fit({"Intercept": a, "x": b, "sigma": sigma})
    found = impact(fit, bambi.Model("y ~ x", table), by="z").summary()[:2]
    real = (long.params.to_numpy()[:2] - short.params.to_numpy()) / found["sd"]
    np.testing.assert_allclose(found["shift"], real, atol=0.2)


def test_a_rejection_ends_with_its_consequence(sleep, tmp_path):
    result = check(*real_data.sleepstudy())
    assert str(result).splitlines()[-1] == result.consequence == sleep.verdict
    assert result.consequence.startswith("The interval of Days is about")
    assert mc.from_datatree(result.to_datatree()).consequence == result.consequence
    mc.report(result, tmp_path / "report.html")
    assert result.consequence in (tmp_path / "report.html").read_text()


def test_a_harmless_misfit_is_said_to_be_so(rng):
    # Errors in opposite pairs give every symmetric likelihood the same line.
    x, errors = np.tile(rng.normal(size=300), 2), rng.laplace(size=300)
    result = check(*linear({"x": x}, x + np.append(errors, -errors), size=4000))
    assert result.consequence == "No coefficient changes by more than 0.1 sd."


def test_a_pass_has_no_consequence_and_no_shift():
    case = impact_cases.duncan()
    result = impact(*case)
    assert check(*case).consequence == ""
    assert result.summary()["shift"].isna().all()
    assert "no misfit was found" in str(result)


def test_a_repair_that_cannot_be_fitted_gives_no_shift_and_no_promise(rng):
    case = linear({"x": study.X}, study.X + rng.exponential(size=study.N))
    result = impact(*case, diagnoses=["skew"])
    assert result.summary()["shift"].isna().all()
    assert "skew" in str(result.not_examined[0])
    assert "may still move" in check(*case, diagnoses=["skew"]).consequence


def test_a_check_survives_a_consequence_that_fails(clustered, monkeypatch):
    def fail(*arguments):
        raise np.linalg.LinAlgError("singular")

    monkeypatch.setattr("modelcheck.checks.consequences.assessment.sandwich", fail)
    result = check(*clustered[:2], by={"group": clustered[2]})
    assert result.flagged
    assert result.consequence == ""
    assert ("the consequence", "singular") in [x[:2] for x in result.not_examined]


def test_clusters_in_any_spelling_give_the_classical_sandwich(clustered):
    fit, model, group, classical = clustered
    table = impact(fit, model, cluster=group).summary()
    expected = classical.fit(cov_type="cluster", cov_kwds={"groups": group}).bse
    np.testing.assert_allclose(table["robust_sd"][:2], expected, rtol=0.07)
    for spelling in (list(group), pd.Series([f"g{i}" for i in group], name="school")):
        pd.testing.assert_frame_equal(impact(fit, model, cluster=spelling).summary(), table)
    rows = impact(fit, model, cluster=False, by={"group": group}).summary()
    np.testing.assert_allclose(rows["robust_sd"][:2], classical.fit(cov_type="HC1").bse, rtol=0.07)


def test_a_finding_on_a_grouping_brings_its_clusters(clustered):
    result = impact(*clustered[:2], by={"group": [f"g{i}" for i in clustered[2]]})
    assert result.summed_within == "40 groups of group"


def test_dependence_in_space_is_summed_within_neighbourhoods(rng):
    points = rng.uniform(size=(400, 2))
    covariance = np.exp(-np.linalg.norm(points[:, None] - points, axis=2) / 0.05)
    y = np.linalg.cholesky(covariance) @ rng.normal(size=400)
    result = impact(*linear({}, y), place=points)
    assert "neighbours" in result.summed_within
    # Twelve neighbourhoods give a spread to within about a fifth.
    assert result.summary().loc["a", "robust_sd"] == pytest.approx(
        covariance.mean() ** 0.5, rel=0.5
    )


def test_slopes_in_too_few_groups_are_said_not_to_be_allowed_for(rng):
    x, group = rng.normal(size=200), np.arange(200) % 7
    case = linear({"x": x}, x * (group - 2) + rng.normal(size=200))
    result = check(
        *case, by={"g": np.array(list("abcdefg"))[group], "x|g": None}, diagnoses=["varying slope"]
    )
    assert "do not allow for the varying slope by x|g" in result.consequence


def test_deterministics_and_added_contrasts_follow_the_parameters(rng):
    case = study.interaction(rng)
    model, fit = case.model.copy(), case.fit.copy()
    with model:
        pm.Deterministic("sum", model["b_x"] + model["b_w"])
        pm.Deterministic("twice", 2 * model["b_x"] + np.zeros((2, 1)))
    fit["posterior"]["added"] = fit["posterior"]["b_x"] + fit["posterior"]["b_w"]
    table = impact(fit, model, var_names=["b_x", "b_w", "sum", "added", "twice"]).summary()
    moved = table["shift"] * table["sd"]
    assert moved["sum"] == pytest.approx(moved["b_x"] + moved["b_w"])
    np.testing.assert_allclose(table.loc["added"], table.loc["sum"])
    np.testing.assert_allclose(table.loc["twice[1, 0]"], table.loc["b_x"] * [2, 2, 2, 1, 1])


@pytest.mark.parametrize("scenario", study.CORRECT)
def test_a_correct_model_keeps_its_spread(scenario, rng):
    assert 0.9 < study.measured(scenario, 5, rng)["ratio"].median() < 1.1


@pytest.mark.parametrize("centred", [False, True])
def test_effects_and_their_scale_keep_their_spread(centred, rng):
    case = study.intercepts(rng, centred)
    result = impact(*case[:2], var_names=["level", "tau"])
    ratios = result.summary()["ratio"]
    assert 0.9 < ratios.median() < 1.1
    assert " is about" not in result.verdict
    # A group's own level rests on the scatter of its own rows.
    errors = pd.Series(case.model["response"].get_value() - 0.5 * study.WITHIN)
    assert np.corrcoef(ratios[:-1], errors.groupby(study.GROUP).std())[0, 1] > 0.9


def test_an_informative_prior_keeps_its_share_and_is_noticed(rng):
    y = rng.normal(0, 3, 100)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0.3, 0.1), 1, observed=y)
    result = impact(as_fit({"mu": rng.normal((y.sum() + 30) / 200, 200**-0.5, 4000)}), model)
    assert result.summary().loc["mu", "ratio"] == pytest.approx(np.sqrt((y.var() + 1) / 2), 0.05)
    assert result.prior_sensitivity().loc["mu", "prior"] > 0.05
    assert "Sensitive to the priors: mu." in str(result)


def test_prior_sensitivity_is_that_of_arviz(rng):
    with pm.Model() as model:
        mu, sigma = pm.Normal("mu", 1, 0.3), pm.HalfNormal("sigma")
        pm.Normal("y", mu, sigma, observed=rng.normal(size=30))
    fit = normal_approximation(model, rng)
    table, options = impact(fit, model).prior_sensitivity(), {"progressbar": False}
    options["compile_kwargs"] = {"mode": "FAST_COMPILE"}
    pm.stats.compute_log_prior(fit, model=model, **options)
    pm.stats.compute_log_likelihood(fit, model=model, **options)
    for group in table:
        expected = az.psense(fit, group=group)
        np.testing.assert_allclose(table[group], [expected[x] for x in table.index], rtol=1e-4)


@pytest.mark.parametrize("scenario", study.REPAIRED)
def test_shifts_agree_with_refits(scenario, rng):
    table = study.measured(scenario, 3, rng, refit=True).dropna()
    assert len(table) >= 4
    errors = (table["shift"] - table["real"]).abs() / (1 + table["real"].abs())
    assert errors.median() < 0.2


def test_a_series_in_one_density_is_taken_step_by_step(rng):
    y = signal.lfilter([1], [1, -0.5], rng.normal(size=400) * np.repeat([1, 3], [300, 100]))
    with pm.Model() as model:
        rho, sigma = pm.Normal("rho", shape=1), pm.HalfNormal("sigma", 5)
        pm.AR("y", rho, sigma, init_dist=pm.Normal.dist(0, 10), observed=y)
    table = impact(normal_approximation(model, rng, 2000), model).summary()
    expected = sm.OLS(y[1:], y[:-1]).fit(cov_type="HC1").bse[0]
    assert table.loc["rho[0]", "robust_sd"] == pytest.approx(expected, rel=0.1)


def test_a_random_walk_is_taken_step_by_step(rng):
    steps = rng.normal(0.2, 3, 300)
    with pm.Model() as model:
        start = pm.Normal.dist(0, 10)
        pm.GaussianRandomWalk("y", pm.Flat("drift"), 1, init_dist=start, observed=steps.cumsum())
    result = impact(as_fit({"drift": rng.normal(steps[1:].mean(), 299**-0.5, 2000)}), model)
    assert result.summary().loc["drift", "ratio"] == pytest.approx(steps.std(), rel=0.05)


def test_the_result_is_frozen_saved_and_stored(sleep, clustered, tmp_path):
    sleep.summary().loc["Days", "sd"] = 0
    assert sleep.summary().loc["Days", "sd"] > 0
    sleep.to_datatree().to_netcdf(tmp_path / "impact.nc")
    again = mc.from_datatree(xr.open_datatree(tmp_path / "impact.nc"))
    assert again == sleep
    assert str(again) == str(sleep)
    fit = clustered[0].copy()
    result = impact(fit, clustered[1], extend_inferencedata=True, var_names="~a")
    assert mc.from_datatree(fit, "impact") == result
    assert list(result.summary().index) == ["b_x", "log_sigma"]


@pytest.mark.parametrize("backend", ["matplotlib", "plotly", "bokeh"])
def test_the_plot_draws_both_intervals(sleep, backend):
    drawn = mc.plot_impact(sleep, backend=backend).viz
    assert {"interval", "robust_interval", "shift", "influence"} <= {*drawn.children, *drawn}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": "school"}, "cluster='school' is not in the model's data"),
        ({"cluster": np.arange(7)}, "one value for each observation"),
        ({"cluster": np.arange(400) % 2}, "2 group"),
        ({"var_names": "slope"}, "no variable 'slope'"),
    ],
)
def test_bad_arguments_are_named(clustered, options, message):
    with pytest.raises(ValueError, match=message):
        impact(*clustered[:2], **options)


def test_what_is_missing_is_named(sleep, clustered):
    with pytest.raises(ValueError, match="Pass the fit"):
        impact(None, clustered[1])
    with pytest.raises(ValueError, match="model="):
        impact(clustered[0], None)
    with pytest.raises(ValueError, match="parameter='days'"):
        sleep.influence(parameter="days")
    with pytest.raises(TypeError, match=r"modelcheck\.impact"):
        mc.plot_impact(sleep.summary())
