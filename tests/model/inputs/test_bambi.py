"""Bambi's models and fits."""

from functools import partial

import bambi
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modelcheck as mc
from tests.fits import linear_fit
from tests.helpers import first, quick
from tests.zoo import as_fit


def test_bambi_is_passed_as_it_is(rng):
    table = pd.DataFrame(
        {
            "x": rng.normal(10, 1, 150),
            "g": rng.choice(list("abcdefghij"), 150),
            "z": rng.normal(size=150),
        }
    )
    table["y"] = 2 * table.x + pd.factorize(table.g)[0] / 3 + table.z + 0.5 * rng.normal(size=150)
    model = bambi.Model("y ~ x + (1|g)", table)
    idata = model.fit(chains=2, cores=1, draws=500, tune=500, random_seed=0, progressbar=False)
    before = idata.copy(deep=True)
    mean = mc.pvalue(idata, "mean", model=model, kind="posterior", random_seed=0)
    assert float(mean.null_distribution.mean()) == pytest.approx(table.y.mean(), abs=0.05)
    assert {"x", "g"} <= set(quick(idata, model, rng).summary().by)
    assert first(quick(idata, model, rng, by="z")) == ("mean", "z")
    assert idata.identical(before)


def regression(table, rng, formula="y ~ x + z", **options):
    """Return Bambi's model, and the flat-prior posterior under its names."""
    rows = table.dropna(subset=["x", "z", "y"])
    draws = linear_fit({"x": rows.x, "z": rows.z}, rows.y.to_numpy(), rng)["posterior"].to_dataset()
    draws = draws.rename(a="Intercept", b_x="x", b_z="z").assign(sigma=np.exp(draws.log_sigma))
    draws = draws.drop_vars("log_sigma").assign_coords(chain=range(4), draw=range(100))
    fit = xr.DataTree.from_dict({"posterior": draws.assign_attrs(modeling_interface="bambi")})
    model = bambi.Model(formula, table, **options)
    model.build()
    return fit, model


@pytest.fixture
def curved(rng):
    table = pd.DataFrame(
        rng.normal(size=(150, 3)), columns=["x", "z", "y"], index=np.arange(150) % 7
    )
    return table.assign(y=table.y + table.x + table.z**2)


def test_dropped_rows_leave_the_covariates(curved, rng):
    curved["unread"] = np.where(np.arange(150) == 9, np.nan, 1)
    curved.iloc[3, 0] = curved.iloc[20, 2] = np.nan
    dropped = quick(*regression(curved, np.random.default_rng(1), dropna=True), 0)
    by_hand = quick(*regression(curved.dropna(subset=["x", "y"]), np.random.default_rng(1)), 0)
    assert first(dropped) == ("mean", "z")
    pd.testing.assert_frame_equal(dropped.summary(), by_hand.summary())


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x + z"])
def test_what_bambi_computes_later_changes_nothing(formula, curved, rng):
    fit, model = regression(curved, rng, formula)
    before = quick(fit, model, 0).summary()
    for change in (model.compute_log_likelihood, partial(model.predict, data=curved[:20])):
        change(fit)
        kept = fit.copy(deep=True)
        pd.testing.assert_frame_equal(quick(fit, model, 0).summary(), before)
        assert fit.identical(kept)


def test_an_ordinal_fit_after_predict(curved, rng):
    curved["grade"] = pd.qcut(curved.y, 3, labels=list("abc"))
    model = bambi.Model("grade ~ x", curved, family="cumulative")
    model.build()
    fit = as_fit({"x": rng.normal(1, 0.1, 400), "threshold": rng.normal([-1, 1], 0.1, (400, 2))})
    [dim] = model.backend.model.named_vars_to_dims["threshold"]
    draws = fit["posterior"].to_dataset().rename(threshold_dim_0=dim)
    fit["posterior"] = draws.assign_coords(chain=range(4), draw=range(100), **{dim: [0, 1]})
    before = quick(fit, model, 0).pvalue
    model.predict(fit)
    assert quick(fit, model, 0).pvalue == before


@pytest.mark.parametrize("response", ["censored(y, status)", "truncated(y, lb=-9)"])
def test_stored_replicates_that_ignore_the_bounds_are_refused(response, curved, rng):
    curved["status"] = np.where(curved.y > 2, "right", "none")
    fit, model = regression(curved, rng, f"{response} ~ x + z")
    model.predict(fit, kind="response")
    [name] = fit["posterior_predictive"].data_vars
    fit["observed_data"] = xr.Dataset({name: ("__obs__", curved.y.to_numpy())})
    with pytest.raises(ValueError, match="Pass the Bambi model as model="):
        mc.check(fit)


def test_group_effects_are_checked_under_their_own_name(rng):
    table = pd.DataFrame({"Subject": np.arange(120) // 3, "y": rng.normal(size=120)})
    model = bambi.Model("y ~ (1|Subject)", table)
    effects = rng.normal(np.append(rng.normal(size=38), [9, 10]), 0.05, (400, 40))
    scale = np.sqrt((effects**2).sum(axis=1) / rng.chisquare(40, 400))
    draws = {"Intercept": rng.normal(size=400), "sigma": scale, "1|Subject_sigma": scale}
    fit = as_fit({**draws, "1|Subject": effects})
    model.build()
    [dim] = model.backend.model.named_vars_to_dims["1|Subject"]
    fit["posterior"] = fit["posterior"].to_dataset().rename({"1|Subject_dim_0": dim})
    result = quick(fit, model, rng, var_names="1|Subject")
    assert result.verdict == "The model does not fit 1|Subject."
    largest = mc.pvalue(fit, "max", model=model, var_name="1|Subject", kind="posterior")
    assert np.mean(largest.statistic) == pytest.approx(10, abs=0.1)
    assert quick(fit, model, rng, var_names=["y", "1|Subject"]).variables == ("y", "1|Subject")
    with pytest.raises(ValueError, match="no distribution to check"):
        quick(fit, model, rng, var_names="mu")
