from concurrent.futures import ThreadPoolExecutor

import arviz_stats as azs
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import modelcheck as mc
from modelcheck.results.comparison import ComparisonWarning
from modelcheck.stats.relative_fit import CommonKernel, Estimate, Factor, holm
from tests import zoo
from tests.bounds import assert_false_alarms, assert_power
from tests.examples import FAST, regression, with_replicates
from tests.studies import closeness as study
from tests.studies.real_rivals import fitted_rivals

pytestmark = pytest.mark.filterwarnings("ignore::modelcheck.results.comparison.ComparisonWarning")
X, NOISE = np.random.default_rng(3).normal(size=(2, 120))
Y = X + 0.8 * X**2 + NOISE


@pytest.fixture(scope="module")
def fits():
    return {
        "flat": regression(Y),
        "curve": regression(Y, {"x": X, "square": X**2}),
        "line": regression(Y, {"x": X}),
    }


@pytest.fixture(scope="module")
def stored(fits):
    return {name: with_replicates(*pair) for name, pair in fits.items()}


@pytest.fixture(scope="module")
def result(fits):
    return mc.compare(fits, **FAST)


@pytest.mark.filterwarnings("ignore:Estimated shape")
def test_ranking_is_arviz_own(result, stored):
    expected, found = azs.compare(stored, round_to="none"), result.summary()
    assert list(found.index) == list(expected.index) == ["curve", "line", "flat"]
    for column in ("rank", "elpd", "se", "p", "elpd_diff", "dse", "p_worse", "weight"):
        np.testing.assert_allclose(found[column], expected[column].astype(float), atol=1e-6)
    assert list(found["diag_elpd"]) == list(expected["diag_elpd"])


def test_summary_says_which_models_fit(result, fits):
    table = result.summary()
    assert table.loc["curve", "pvalue"] > 0.05 > table.loc["line", "pvalue"]
    assert table.loc["curve", "worst_finding"] == ""
    assert table.loc["line", "worst_finding"] in (
        "The mean is off along x",
        "The mean is off along square",
    )
    assert result.checks["curve"] == mc.check(fits["curve"][0], model=fits["curve"][1], **FAST)
    assert result.verdict == "curve predicts best. It is the only one that shows no misfit."
    assert set(result.covariates) == {"x", "square"}
    for name in ("mmd", "ksd"):
        ratio = table[name] / table[f"{name}_se"]
        assert abs(ratio["curve"]) < 2 < ratio["flat"]
    pair = result.closeness.set_index(["closer", "farther"]).loc["curve", "flat"]
    assert pair["pvalue"] < pair["adjusted_pvalue"] <= 3 * pair["pvalue"]
    assert pair["mmd_diff"] == pytest.approx(table.loc["flat", "mmd"] - table.loc["curve", "mmd"])


def test_the_closer_of_two_wrong_models_is_not_called_a_fit():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 300))
    y = 2 * a + b + noise
    models = {"weak": regression(y, {"b": b}), "strong": regression(y, {"a": a})}
    wrong = mc.compare(models, **FAST)
    # Each model is normal given its own covariate, so only its rival's can fault it.
    assert [check.findings[0].by for check in wrong.checks.values()] == ["b", "a"]
    assert wrong.verdict == "strong predicts best. None of the models fits."
    assert wrong.closest()[0].startswith("strong is closer to the data than weak")


def test_inputs_are_untouched_and_the_seed_repeats_the_run(fits, result):
    before = {name: fit.copy(deep=True) for name, (fit, _) in fits.items()}
    with ThreadPoolExecutor(2) as pool:
        assert mc.compare(fits, executor=pool, **FAST) == result
    assert all(fits[name][0].identical(fit) for name, fit in before.items())


def test_stored_fits_and_paths_need_no_model(stored, result, tmp_path):
    stored["line"].to_netcdf(tmp_path / "line.nc")
    found = mc.compare(stored | {"line": tmp_path / "line.nc"}, **FAST).summary()
    np.testing.assert_allclose(found["elpd"], result.summary()["elpd"])
    assert found["ksd"].isna().all()
    assert found["mmd"].idxmin() == "curve"


def test_result_survives_netcdf(fits, tmp_path):
    result = mc.compare({"a/b": fits["flat"], "<script>": fits["line"]}, by=[], **FAST)
    result.to_datatree().to_netcdf(tmp_path / "saved.nc")
    again = mc.from_datatree(xr.load_datatree(tmp_path / "saved.nc"))
    assert again == result
    pd.testing.assert_frame_equal(again.summary(), result.summary())
    assert "<script>" not in result._repr_html_()


def test_units_change_nothing_but_the_elpd(fits):
    plain = mc.compare({name: fits[name] for name in ("flat", "line")}, **FAST).summary()
    scaled = {"flat": regression(Y / 1e4), "line": regression(Y / 1e4, {"x": X})}
    found = mc.compare(scaled, **FAST).summary()
    columns = ["elpd_diff", "mmd", "mmd_se", "ksd", "ksd_se"]
    np.testing.assert_allclose(found[columns], plain[columns], rtol=1e-4)


def test_rivals_covariates_follow_the_labels():
    order, group = np.random.default_rng(0).permutation(120), (X > 0).astype(float)
    y = 2 * group + NOISE
    grouped = regression(y, {"g": group}, coords={"row": np.arange(120)}, dims="row")
    pooled = regression(y[order], coords={"row": order}, dims="row")
    found = mc.compare({"grouped": grouped, "pooled": pooled}, **FAST).checks["pooled"]
    assert ("mean", "g") in {(finding.diagnosis, finding.by) for finding in found.flagged}


def test_rows_are_matched_by_label():
    def line(order):
        return regression(Y[order], {"x": X[order]}, coords={"row": order}, dims="row")

    shuffled = np.random.default_rng(0).permutation(len(Y))
    table = mc.compare({"a": line(np.arange(len(Y))), "b": line(shuffled)}, **FAST).summary()
    assert table["dse"].max() < 1e-6


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Y[:-1], "120 observations .* 119"),
        (np.r_[Y[:5], 9.0, Y[6:]], r"different observations: y\[5\]"),
        (Y[::-1], "different observations"),
        (np.exp(Y), "different observations"),
    ],
)
def test_different_observations_are_refused(fits, other, message):
    with pytest.raises(ValueError, match=message):
        mc.compare({"a": fits["flat"], "b": regression(other)})


def test_bad_input_names_the_model_and_the_remedy(fits, stored):
    with pytest.raises(TypeError, match="models must be a mapping"):
        mc.compare(list(fits.values()))
    with pytest.raises(ValueError, match="two or more"):
        mc.compare({"a": fits["flat"]})
    with pytest.raises(TypeError, match="Model 'b': idata must be"):
        mc.compare({"a": fits["flat"], "b": fits["line"][::-1]})
    with pytest.raises(ValueError, match=r"Model 'b': .*log_likelihood"):
        mc.compare({"a": fits["flat"], "b": stored["line"].drop_nodes("log_likelihood")})


def test_an_enclosing_model_is_not_lent_to_fits_without_one(fits, stored):
    with fits["flat"][1]:
        assert mc.compare(stored, **FAST).best == "curve"


def test_unreliable_loo_warns():
    y = mc.load_newcomb()
    with pytest.warns(ComparisonWarning, match="LOO estimate of . is unreliable"):
        found = mc.compare({"a": regression(y), "b": regression(y, seed=1)}, **FAST)
    assert found.summary()["warning"].any()
    assert "not clearly better" in found.verdict


@pytest.mark.parametrize(
    ("name", "independent", "stein"),
    [
        ("gamma", True, True),
        ("bernoulli", True, True),
        ("censored", True, False),
        ("mvnormal", True, False),
        ("ar", False, False),
    ],
)
def test_other_likelihoods(name, independent, stein):
    model, truth = zoo.simulated(name, 0)
    wobble = 1 + 0.01 * np.random.default_rng(0).normal(size=200)
    fit = zoo.as_fit({key: np.multiply.outer(wobble, value) for key, value in truth.items()})
    found = mc.compare({"a": (fit, model), "b": (fit, model)}, n_replicates=100, random_seed=0)
    table = found.summary()
    assert found.ranked
    assert table["mmd"].notna().all() == independent
    assert table["ksd"].notna().all() == stein
    assert not (table["ksd"].abs() > 3 * table["ksd_se"]).any()
    assert not (found.closeness["pvalue"] < 0.001).any()


def test_a_likelihood_that_cannot_be_sampled_is_still_ranked(fits):
    fit, model = fits["flat"]
    with pm.Model() as custom:
        mu, sigma = pm.Normal("slopes", 0, 1000, shape=1), pm.LogNormal("sigma", 0, 10)
        pm.CustomDist("y", mu, sigma, logp=zoo.normal_logp, observed=Y)
    found = mc.compare({"custom": (fit, custom), "plain": (fit, model)}, **FAST)
    table = found.summary()
    assert table.loc["plain", "elpd_diff"] == pytest.approx(-len(Y) * np.log(2 * np.pi) / 2)
    assert table["mmd"].isna().tolist() == [True, False]
    assert found.closest() == []


def test_missing_values_are_left_out():
    with pytest.warns(UserWarning, match="missing values"), pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 2, observed=np.r_[np.nan, Y[1:]])
    mu, imputed = np.random.default_rng(0).normal(Y.mean(), 0.02, (2, 200))
    pair = zoo.as_fit({"mu": mu, "y_unobserved": imputed[:, None]}), model
    found = mc.compare({"a": pair, "b": pair}, **FAST)
    assert found.n_observations == 119
    expected = stats.norm.logpdf(Y[1:], Y.mean(), 2).sum()
    assert found.summary()["elpd"].iloc[0] == pytest.approx(expected, abs=0.1)
    with pytest.raises(ValueError, match="119 observations"):
        mc.compare({"a": pair, "b": regression(Y)})


@given(st.integers(0, 2**32), st.integers(5, 30))
def test_terms_equal_the_sum_over_pairs(seed, n):
    rng = np.random.default_rng(seed)
    y, replicates = rng.normal(size=n), rng.normal(size=(2, n))
    factors = [Factor.of_numbers(rng.normal(size=n)), Factor.of_groups(rng.integers(3, size=n))]
    kernel = CommonKernel.choose(y, [replicates], factors, discrete=False)

    def k(a, b):
        a, b = (kernel.grid[kernel.cells(x)] for x in (a, b))
        return np.exp(-0.5 * (np.subtract.outer(a, b) / kernel.bandwidth) ** 2)

    matrices = [f.matrix[np.ix_(f.codes, f.codes)] for f in kernel.factors]
    weights = np.mean([matrix / matrix.mean() for matrix in matrices], axis=0)
    for terms, r in zip(kernel.mmd_terms(y, replicates), replicates, strict=True):
        pairs = weights * (k(y, y) - k(y, r) - k(r, y) + k(r, r))
        np.testing.assert_allclose(terms, (pairs.sum(1) - pairs.diagonal()) / (n - 1), atol=1e-12)


def test_discrepancies_match_the_closed_forms_for_two_normals():
    rng, shift = np.random.default_rng(0), 0.8
    y, replicates = stats.norm.ppf((np.arange(4000) + 0.5) / 4000), rng.normal(shift, 1, (20, 4000))
    kernel = CommonKernel.choose(y, [replicates], [], discrete=False)
    width = kernel.bandwidth**2 + 2
    mean_kernel = kernel.bandwidth / np.sqrt(width)
    mmd = 2 * mean_kernel * (1 - np.exp(-(shift**2) / (2 * width)))
    assert kernel.mmd_terms(y, replicates).mean() == pytest.approx(mmd, rel=0.03)
    logp = stats.norm(shift).logpdf
    up, down = ((logp(y + step) - logp(y))[None] for step in (kernel.step, -kernel.step))
    # The difference operator falls a little short of the differential one.
    ksd = shift**2 * mean_kernel
    assert 0.8 * ksd < kernel.ksd_terms(y, up, down, replicates).mean() < ksd


@pytest.mark.parametrize("target", [stats.expon(), stats.uniform(), stats.poisson(0.7)])
def test_ksd_is_zero_under_the_target_whatever_its_support(target):
    y, discrete = target.ppf((np.arange(3000) + 0.5) / 3000), hasattr(target.dist, "pmf")
    kernel = CommonKernel.choose(y, [y[None, ::-1]], [], discrete)
    replicates = target.rvs(size=(50, len(y)), random_state=0)
    logp = target.logpmf if discrete else target.logpdf
    up, down = ((logp(y + step) - logp(y))[None] for step in (kernel.step, -kernel.step))
    assert abs(kernel.ksd_terms(y, up, down, replicates).mean()) < 2e-3


def test_both_discrepancies_see_that_subjects_differ(rng):
    result = mc.compare(fitted_rivals("nlme/Orthodont", rng), n_replicates=100, random_seed=rng)
    assert result.best == "normal age + (1|Subject)"
    assert result.table["mmd"].idxmin() == result.table["ksd"].idxmin() == result.best


def test_influence_through_the_fit_recovers_the_error_of_a_mean():
    rng = np.random.default_rng(0)
    y = rng.normal(0, 3, 100)
    mu = rng.normal(y.mean(), 0.1, (20_000, 1))
    # The model takes σ to be 1, so its posterior is three times too narrow.
    estimate = Estimate.of(mu + 0 * y, np.arange(100), stats.norm.logpdf(y, mu))
    assert estimate.standard_error == pytest.approx(y.std() / 10, rel=0.03)


@pytest.mark.parametrize(
    ("scenario", "conservative"),
    [(study.shifted, False), (study.omitted, False), (study.both_right, True)],
)
def test_equally_wrong_models_raise_few_false_alarms(scenario, conservative):
    pvalues = [gap.pvalue for gap in study.gaps(scenario, 60, 120)]
    assert_false_alarms(pvalues, conservative=conservative)
    assert_false_alarms(pvalues, 0.3, conservative=conservative)


def test_the_closer_model_is_found():
    gaps = study.gaps(study.UNEQUAL["omitted slopes 1 and 2"], 150, 30)
    assert_power([gap.pvalue if gap.value > 0 else 1.0 for gap in gaps], 0.9)


def test_holm():
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, 0.03, 0.6])), [0.09, 0.04, 0.09, 0.6])


def test_a_row_whose_log_likelihood_has_two_values_is_no_error(stored, rng):
    odd = stored["line"].copy(deep=True)
    terms = odd["log_likelihood"]["y"].values
    terms[..., 0] = -1.0 - 0.1 * (rng.random(terms.shape[:2]) < 0.3)
    assert mc.compare(stored | {"line": odd}, **FAST).summary()["elpd"].idxmax() == "curve"
