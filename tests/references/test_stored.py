"""Checks of stored replicates, with no model."""

import numpy as np
import pytest
import xarray as xr

import modelcheck as mc
from tests.bounds import assert_false_alarms, assert_power
from tests.fits import linear_fit
from tests.helpers import first, grouped_fit


def stored(x, y, rng, *, loo, name="y"):
    draws = linear_fit({"x": x}, y, rng, 1000)["posterior"].to_dataset()
    mu, sigma = draws.a + draws.b_x * xr.DataArray(x, dims="row"), np.exp(draws.log_sigma)
    observed = xr.DataArray(y, dims="row")
    groups = {
        "posterior": draws,
        "posterior_predictive": (mu + sigma * mu.copy(data=rng.normal(size=mu.shape))).to_dataset(
            name=name
        ),
        "observed_data": observed.to_dataset(name="y"),
        "constant_data": xr.Dataset({"x": ("row", x), "copy": observed, "N": len(x)}),
    }
    if loo:
        groups["log_likelihood"] = (
            -0.5 * ((observed - mu) / sigma) ** 2 - np.log(sigma)
        ).to_dataset(name="log_lik")
    return xr.DataTree.from_dict(groups)


@pytest.mark.parametrize("loo", [False, True])
def test_stored_replicates_need_no_model(rng, loo):
    x = rng.normal(size=60)
    null = [
        mc.check(stored(x, x + rng.normal(size=60), rng, loo=loo), random_seed=rng)
        for _ in range(60)
    ]
    assert_false_alarms([result.pvalue for result in null], conservative=True)
    assert {(result.kind, result.calibration) for result in null} == {("posterior", "conservative")}
    assert ("leave-one-out" in str(null[0])) == loo
    trees = (
        stored(x, 2 * x**2 + rng.normal(size=60), rng, loo=loo, name="y_rep") for _ in range(10)
    )
    curved = [mc.check(tree, random_seed=rng) for tree in trees]
    assert_power([result.pvalue for result in curved], 0.9)
    assert ("mean", "x") in map(first, curved)


def test_stored_replicates_of_a_flexible_fit_raise_no_alarm(rng):
    group, pvalues = np.arange(100) // 2, []
    for i in range(60):
        y = rng.normal(size=50)[group] + rng.normal(size=100)
        tree = grouped_fit(y, group, rng)
        mu = tree["posterior"].effect.values[..., group]
        tree["observed_data"] = xr.Dataset({"y": ("row", y)})
        tree["posterior_predictive"] = xr.Dataset({"y": (("chain", "draw", "row"), rng.normal(mu))})
        if i % 2:
            tree["log_likelihood"] = xr.Dataset(
                {"y": (("chain", "draw", "row"), -0.5 * (y - mu) ** 2)}
            )
        pvalues.append(mc.check(tree, random_seed=rng).pvalue)
    assert_false_alarms(pvalues, conservative=True)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_stored_replicates_from_files_and_in_any_order(rng, tmp_path):
    x = rng.normal(size=40)
    tree = stored(x, x + rng.normal(size=40), rng, loo=True).map_over_datasets(
        lambda d: d.assign_coords(row=np.arange(40) + 5) if "row" in d.dims else d
    )
    expected = mc.check(tree, random_seed=0)
    tree.to_netcdf(tmp_path / "fit.nc")
    tree.to_zarr(tmp_path / "fit.zarr")
    assert (
        mc.check(tmp_path / "fit.nc", random_seed=0)
        == mc.check(str(tmp_path / "fit.zarr"), random_seed=0)
        == expected
    )
    replicates = tree["posterior_predictive"].y
    tree["posterior_predictive"] = (
        replicates.isel(row=rng.permutation(40)).transpose("row", "draw", "chain").to_dataset()
    )
    assert mc.check(tree, random_seed=0) == expected
    maximum = mc.pvalue(tree, "max", alternative="greater")
    assert (
        maximum.pvalue
        == (1 + int((replicates.max("row") >= tree["observed_data"].y.max()).sum())) / 1001
    )
    with pytest.raises(ValueError, match="Pass model="):
        mc.check(tree, kind="plugin")
