"""A user's own diagnosis."""

from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
import xarray as xr

import modelcheck as mc
from tests.bounds import assert_false_alarms, assert_power
from tests.examples import regression, with_replicates
from tests.fits import linear, repeated
from tests.helpers import first, quick
from tests.zoo import as_fit, normal_logp

X, W = np.random.default_rng(3).normal(size=(2, 80))
PRODUCT = mc.Diagnosis(
    "x times w", lambda sets: np.abs(sets.residuals @ (X * W)), advice="Add x:w."
)
STATISTICS = {
    "of the scores": PRODUCT.statistic,
    "of y alone": lambda sets: sets.y.max(axis=1),
    "of the parameters": lambda sets: (
        (sets.y - sets.fitted).max(axis=1) / np.exp(sets.params["log_sigma"])
    ),
}


def planned(*diagnoses):
    return lambda idata, model, rng: quick(idata, model, rng, diagnoses=diagnoses)


@pytest.mark.parametrize("name", STATISTICS)
def test_any_statistic_is_calibrated(name):
    test = planned(mc.Diagnosis(name, STATISTICS[name]))
    results = repeated(test, lambda rng: 3 + X + 2 * rng.normal(size=80), 200, {"x": X})
    for level in (0.05, 0.5):
        assert_false_alarms([result.pvalue for result in results], level)
    assert np.mean([result.calibration == "calibrated" for result in results]) > 0.9


def test_it_joins_the_family_wise_pvalue():
    test, x = planned("default", PRODUCT), {"x": X, "w": W}
    null = repeated(test, lambda rng: X + rng.normal(size=80), 150, x)
    assert_false_alarms([result.pvalue for result in null], 0.1)
    wrong = repeated(test, lambda rng: X + 0.7 * X * W + rng.normal(size=80), 15, x)
    own = [next(f for f in r.findings if f.diagnosis == PRODUCT.name) for r in wrong]
    assert_power([finding.adjusted_pvalue for finding in own], 0.9)
    assert all(r.pvalue == min(f.adjusted_pvalue for f in r.findings) for r in null)


def test_sets_hold_each_sets_own_least_squares_fit(rng):
    seen = []

    def record(sets):
        seen.append((sets.y.copy(), sets.residuals, sets.fitted, sets.params["b_x"]))
        sets.y.sort(axis=1)  # Must harm nothing else.
        return sets.y[:, -1]

    y = X + rng.normal(size=80)
    quick(*linear({"x": X}, y), rng, diagnoses=mc.Diagnosis("recorded", record))
    values, residuals, fitted, slopes = next(x for x in seen if (x[0][0] == y).all())
    assert values.shape == residuals.shape == fitted.shape == (len(slopes), 80)
    np.testing.assert_allclose(slopes, np.polyfit(X, values.T, 1)[0], atol=0.01)
    errors = values - fitted
    np.testing.assert_allclose(residuals, errors / errors.std(axis=1, keepdims=True), atol=0.03)


def test_it_prints_plots_reports_and_saves(rng, tmp_path):
    own = mc.Diagnosis("<b>{odd} $x_{$", PRODUCT.statistic, advice="Add {x}:w.")
    result = quick(*linear({"x": X}, X + 2 * X * W + rng.normal(size=80)), rng, diagnoses=[own])
    assert first(result) == (own.name, "")
    assert own.name in str(result)
    assert "Next: Add {x}:w." in str(result)
    assert result.findings[0].profile.reach[0] > 1
    mc.plot_check(result, backend="matplotlib")
    plt.gcf().canvas.draw()
    plt.close("all")
    assert "&lt;b&gt;{odd}" in mc.report(result, tmp_path / "own.html").read_text()
    result.to_datatree().to_netcdf(tmp_path / "own.nc")
    assert mc.from_datatree(xr.load_datatree(tmp_path / "own.nc")) == result


def test_it_gives_one_answer_on_any_executor(rng, processes):
    fit, model = linear({"x": X}, X + rng.normal(size=80))
    own = mc.Diagnosis("largest", lambda sets: sets.residuals.max(axis=1))
    with ThreadPoolExecutor(2) as threads:
        found = [
            quick(fit, model, 1, diagnoses=own, executor=x) for x in (None, threads, processes)
        ]
    assert found[0] == found[1] == found[2]


def test_what_the_fit_reproduces_is_not_criticised(rng):
    own = mc.Diagnosis("average", lambda sets: sets.y.mean(axis=1))
    result = quick(*linear({}, rng.normal(size=80)), rng, diagnoses=["skew", own])
    assert result.by_construction == ("average",)


def test_stored_replicates_serve_it_without_parameters(rng):
    fit = with_replicates(*regression(X + 2 * X * W + rng.normal(size=80), {"x": X}))
    raw = mc.Diagnosis("raw", lambda sets: np.abs((sets.y - sets.fitted) @ (X * W)))
    assert len(mc.check(fit, diagnoses=[PRODUCT, raw], random_seed=0).flagged) == 2
    with pytest.raises(KeyError, match="given model="):
        mc.check(fit, diagnoses=mc.Diagnosis("scale", lambda sets: sets.params["sigma"]))


def test_a_likelihood_with_no_replicates_says_that_it_was_not_run(rng):
    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("mu"), 1.0, logp=normal_logp, observed=X)
    fit = as_fit({"mu": rng.normal(X.mean(), 80**-0.5, 400)})
    result = quick(fit, model, rng, diagnoses=["default", PRODUCT])
    assert any(x.what == PRODUCT.name and "sampled" in x.why for x in result.not_examined)


@pytest.mark.parametrize(
    ("statistic", "message"),
    [
        (lambda sets: sets.y.max(), "along axis=1"),
        (lambda sets: sets.y, "along axis=1"),
        (lambda sets: None, "one number for each"),
        (lambda sets: np.where(sets.y[:, 0] > 1, np.nan, 0.0), "is NaN"),
    ],
)
def test_a_faulty_statistic_is_named(rng, statistic, message):
    with pytest.raises(ValueError, match=f"'mine'.*{message}"):
        quick(*linear({}, X), rng, diagnoses=mc.Diagnosis("mine", statistic))


@pytest.mark.parametrize("arguments", [("", max), (max, "name"), ("name", "max")])
def test_bad_arguments(arguments):
    with pytest.raises(TypeError, match="must be"):
        mc.Diagnosis(*arguments)
