"""Covariates and orderings: which are found, and which must be left out."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

import modelcheck as mc
from tests.bounds import assert_false_alarms, assert_power
from tests.fits import linear, linear_fit, repeated
from tests.helpers import quick
from tests.zoo import as_fit


def test_nothing_computed_from_the_response_is_a_covariate(rng):
    x, group = rng.normal(size=80), np.arange(80) % 10
    y = np.exp(x + rng.normal(size=80)) + 5
    _, model = linear({"x": x}, y)
    means = pd.Series(y).groupby(group).transform("mean")
    panel_lag = pd.Series(y).groupby(np.arange(80) // 10).shift(1).fillna(0)
    derived = [
        y,
        (y - y.mean()) / y.std(),
        np.log(y),
        y > 6,
        np.roll(y, 1),
        np.roll(y, 3) * 2,
        means,
    ]
    derived += [
        panel_lag,
        y - 2 * x,
        y / x,
        np.argsort(np.argsort(y)),
        np.tanh(y - 6),
        (y - 7) ** 2,
    ]
    with model:
        for i, values in enumerate(derived):
            pm.Data(f"derived {i}", values)
        pm.Data("omitted", rng.normal(size=80))
    result = quick(linear_fit({"x": x}, y, rng), model, rng)
    assert set(result.summary().query("diagnosis == 'mean'").by) == {"x"}
    assert {hint.by for hint in result.hints} == {"omitted"}
    assert "mean" not in set(
        quick(linear_fit({"x": x}, y, rng), model, rng, by=[]).summary().diagnosis
    )


def test_a_model_that_reads_a_lag_of_the_response_is_approximate(rng):
    y = np.convolve(rng.normal(size=101), 0.7 ** np.arange(101))[:101]
    result = quick(*linear({"lag": y[:-1]}, y[1:]), rng)
    assert result.calibration == "approximate"
    assert "reads lag" in str(result)


@pytest.mark.parametrize("spelling", ["shorter", "longer", "recoded", "another series"])
def test_a_scan_that_reads_the_past_responses_is_approximate(spelling, rng):
    y, other = rng.integers(2, size=(2, 100))
    read = {"shorter": y[:-1], "longer": y, "recoded": 2 * y - 1, "another series": other}
    with pm.Model() as model:
        memory = pytensor.scan(
            lambda last, kept, rate: kept + rate * (last - kept),
            sequences=[pm.Data("past", read[spelling])],
            outputs_info=[np.float64(0)],
            non_sequences=[pm.Beta("rate", 2, 2)],
            return_updates=False,
        )
        if spelling == "shorter":
            pm.Bernoulli("y", logit_p=pt.concatenate([[0.0], memory]), observed=y)
        else:
            pm.Bernoulli("y", logit_p=memory[:-1], observed=y[1:])
    result = quick(as_fit({"rate": rng.uniform(0.05, 0.1, 400)}), model, rng, diagnoses="location")
    assert (result.calibration == "approximate") == (spelling != "another series")
    assert ("reads past" in str(result)) == (spelling != "another series")


def test_time_is_a_covariate_of_a_steadily_growing_series(rng):
    time = np.arange(40.0)
    result = quick(*linear({"x": time}, (time + 9) ** 2 + rng.normal(size=40)), rng)
    assert ("mean", "x") in [(finding.diagnosis, finding.by) for finding in result.flagged]
    assert result.calibration == "calibrated"


def test_a_fault_that_all_groups_share_is_not_blamed_on_them(rng):
    with pm.Model() as model:
        pm.Normal("y", 0, 1, observed=rng.normal(0.5, 1.5, 400))
    result = quick(None, model, rng, by={"sex": np.arange(400) % 2 == 0})
    assert {"location", "dispersion"} <= {finding.diagnosis for finding in result.flagged}
    assert "sex" not in {finding.by for finding in result.flagged}


def test_a_known_covariance_is_no_covariate(rng):
    root = np.tril(rng.normal(size=(30, 30))) / 9 + np.eye(30)
    with pm.Model() as model:
        pm.MvNormal("y", np.zeros(30), chol=root, observed=root @ rng.normal(size=30))
    assert set(quick(None, model, rng).summary().by) == {""}


def test_rows_sorted_by_the_response_raise_no_alarm():
    def test(idata, model, rng):
        return quick(idata, model, rng).pvalue

    assert_false_alarms(repeated(test, lambda rng: np.sort(rng.normal(size=50)), 100))


def test_covariates_get_names_from_the_graph(rng):
    design, index = rng.normal(size=(60, 2)), np.arange(60) % 3
    with pm.Model(coords={"term": ["age", "dose"], "clinic": list("uvw")}) as model:
        mu = design @ pm.Normal("beta", dims="term") + pm.Normal("slope") * rng.normal(size=60)
        pm.Normal("y", mu + pm.Normal("effect", dims="clinic")[index], observed=rng.normal(size=60))
    result = mc.check(None, model=model, kind="prior")
    expected = {
        "predictor of beta[age]",
        "predictor of beta[dose]",
        "predictor of slope",
        "group of effect",
    }
    assert expected <= set(result.summary().by)
    assert set(result.worst_groups(6).label) == set("uvw")


@pytest.mark.parametrize("how", ["dates", "covariate", "rows", "times"])
def test_serial_dependence(rng, how):
    y, shuffle = np.convolve(rng.normal(size=121), [1, 0.8], "valid"), rng.permutation(120)
    if how == "dates":
        result = quick(
            *linear({}, y[shuffle], when=pd.date_range("2020", periods=120)[shuffle]), rng
        )
    elif how == "covariate":
        result = quick(*linear({"x": np.arange(120.0)}, y), rng)
    else:
        result = quick(
            *linear({}, y if how == "rows" else y[shuffle]),
            rng,
            order=True if how == "rows" else shuffle,
        )
    assert result.findings[0].diagnosis == "serial dependence"
    assert result.findings[0].effect == pytest.approx(0.49, abs=0.2)


def test_clustered_spread_and_the_level_of_serial_tests():
    def test(idata, model, rng):
        table = quick(idata, model, rng, order=True).summary()
        return table.set_index("diagnosis").pvalue

    null = pd.DataFrame(repeated(test, lambda rng: rng.normal(size=100), 150))
    for name in null.columns.drop("prior conflict"):
        assert_false_alarms(null[name], 0.1)
    bursts = np.tile(np.repeat([1, 4], 10), 5)
    assert_power(
        pd.DataFrame(repeated(test, lambda rng: rng.normal(0, bursts), 15))["clustered spread"], 0.9
    )
