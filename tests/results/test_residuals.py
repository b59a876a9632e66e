import pickle

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import modelcheck as mc
from tests import examples as ex
from tests.fits import linear
from tests.model.rows.cases import frequencies, poisson_rows, quick
from tests.zoo import as_fit

X = np.linspace(-1, 1, 40)


def at(model, params, **options):
    options |= {"kind": "plugin", "n_replicates": 100, "random_seed": 0}
    return mc.check(None, model=model, params=params, **options)


def test_a_regression_has_the_residuals_of_least_squares():
    y = X + np.random.default_rng(0).normal(size=40)
    fit, model = linear({"x": X}, y)
    table = mc.check(fit, model=model, **ex.FAST).residuals()
    fitted = np.polyval(np.polyfit(X, y, 1), X)
    assert list(table) == ["observed", "fitted", "residual", "pit", "x"]
    np.testing.assert_array_equal(table[["observed", "x"]].T, [y, X])
    np.testing.assert_allclose(table["fitted"], fitted, atol=0.03)
    np.testing.assert_allclose(table["residual"], (y - fitted) / (y - fitted).std(), atol=0.06)
    np.testing.assert_allclose(table["pit"], stats.norm.cdf(table["residual"]))


def test_counts_get_the_middle_of_their_interval():
    y = np.arange(40) % 7
    with pm.Model() as model:
        pm.Poisson("y", pm.Exponential("rate", 1), observed=y)
    table, law = at(model, {"rate": 3.0}).residuals(), stats.poisson(3)
    ends = stats.norm.ppf([law.cdf(y - 1), law.cdf(y)])
    np.testing.assert_allclose(table["pit"], law.cdf(y) - law.pmf(y) / 2)
    np.testing.assert_allclose(table["residual"], stats.truncnorm(*ends).mean(), atol=1e-6)


def test_censored_and_ordered_values_are_expected_on_their_own_scale():
    with pm.Model() as model:
        b = pm.Normal("b")
        law = pm.Weibull.dist(2, np.exp(b * X))
        pm.Censored("time", law, upper=1.2, observed=np.minimum(1.01 + X[::-1], 1.2))
        pm.OrderedLogistic("grade", b * X, np.array([-1.0, 1]), observed=np.arange(40) % 3)
    table = at(model, {"b": 0.5}).residuals()
    fitted = table.groupby("variable")["fitted"].agg(list)
    np.testing.assert_allclose(fitted["time"], stats.weibull_min(2, scale=np.exp(X / 2)).mean())
    expected = stats.logistic.sf(-1 - X / 2) + stats.logistic.sf(1 - X / 2)
    np.testing.assert_allclose(fitted["grade"], expected)


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning", "ignore:Consolidated")
@pytest.mark.parametrize(
    "days",
    [
        pd.date_range("2020-01-01", periods=10),
        pd.date_range("2020-03-25", periods=10, tz="Europe/London"),
        pd.period_range("2020-01", periods=10, freq="M"),
    ],
    ids=["dates", "zoned", "periods"],
)
def test_a_table_with_gaps_keeps_its_labels_when_saved(days, tmp_path):
    sites = ["a/b", "中", "pit"]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(10, 3)), days, sites)
    frame.iloc[2, 1], frame.iloc[4, 0] = np.nan, 9
    with pm.Model(coords={"day": days, "site": sites}) as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=frame.to_numpy(), dims=("day", "site"))
    result = at(model, {"mu": 0.0, "y_unobserved": [0.0]}, diagnoses="outliers")
    result.to_datatree().to_netcdf(tmp_path / "a.nc")
    again = mc.from_datatree(xr.load_datatree(tmp_path / "a.nc"))
    assert again == result == pickle.loads(pickle.dumps(result))
    found = again.residuals()["observed"]
    assert found.index.names == ["day", "site"]
    assert found.to_dict() == frame.stack().dropna().to_dict()
    assert ", a/b is 9, where 0 is expected" in str(again)


def test_outliers_are_named_by_covariates_and_bambis_own_index():
    rng = np.random.default_rng(0)
    when = pd.date_range("2021-05-01", periods=40)
    frame = pd.DataFrame({"x": X, "date": when, "y": rng.normal(size=40)}, 100 + 3 * np.arange(40))
    frame.loc[109, "y"], frame.loc[103, "x"] = 12.5, np.nan
    model = bambi.Model("y ~ x", frame, dropna=True)
    draws = {"Intercept": 0.3, "x": -0.7, "sigma": 2.2}
    fit = as_fit({name: rng.normal(x, 0.2, 400) for name, x in draws.items()})
    result = mc.check(fit, model=model, **ex.FAST)
    table, worst = result.residuals(), result.worst_observations().iloc[0]
    kept = frame.dropna()
    pd.testing.assert_series_equal(table["observed"], kept["y"], check_names=False)
    assert (table["date"] == kept["date"]).all()
    assert (worst["label"], worst["observed"], worst["x"]) == ("y[2]", 12.5, X[3])
    assert "date 2021-05-04, x -0.8462 (row 109) is 12.5, where " in str(result)
    assert result.model[0] == "y ~ x"


def test_a_frequency_table_has_its_own_rows_again():
    fit, model = frequencies(np.random.default_rng(0))
    result = quick(fit, model)
    table = result.residuals()
    assert table.index.is_unique
    assert table["count"].sum() == result.n_observations > len(table)


def test_events_with_a_time_at_risk_are_lifetimes():
    fit, model = poisson_rows(np.random.default_rng(0))
    result = quick(fit, model)
    np.testing.assert_allclose(result.residuals()["observed"], model["time"].get_value())
    assert result.portraits[0].subplots[0].kind == "survival"


def test_a_covariate_may_have_the_name_of_a_column():
    fit, model = linear({"fitted": X, "value": np.cos(9 * X)}, np.sin(20 * X))
    result = mc.check(fit, model=model, **ex.FAST)
    np.testing.assert_array_equal(result.residuals()["fitted (covariate)"], X)
    assert result.worst_observations().columns.is_unique
    with pytest.raises(ValueError, match=r"the check covers \['y'\]"):
        result.residuals("z")
