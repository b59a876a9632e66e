"""Results of different functions live side by side in a fit."""

from pathlib import Path

import pytest
import xarray as xr

import modelcheck as mc
from modelcheck.results.base import store
from tests.examples import curved_data, regression

SAVED = Path(__file__).parent / "saved" / "v1"


def test_each_function_keeps_its_last_result(tmp_path):
    idata, model = regression(curved_data()[2][:30])
    options = {"model": model, "n_replicates": 100, "extend_inferencedata": True}
    mc.pvalue(idata, "min", **options)
    results = {
        name: getattr(mc, name)(idata, *["max"][: name == "pvalue"], **options)
        for name in ("check", "mmd_check", "pvalue", "ksd_check")
    }
    idata.to_netcdf(tmp_path / "fit.nc")
    saved = xr.load_datatree(tmp_path / "fit.nc")
    assert len(saved.children) == 1 + len(results)
    assert {name: mc.from_datatree(saved, name) for name in results} == results
    assert mc.from_datatree(saved) == mc.from_datatree(saved["model_check"]) == results["ksd_check"]


def test_a_check_that_an_earlier_release_stored_is_kept():
    idata = xr.load_datatree(SAVED / "fit_with_check.nc")
    old, new = mc.from_datatree(idata), mc.from_datatree(xr.load_datatree(SAVED / "pvalue.nc"))
    with pytest.raises(ValueError, match=r"function='pvalue'. Use one of \['check'\]"):
        mc.from_datatree(idata, "pvalue")
    store(idata, new)
    assert (mc.from_datatree(idata, "check"), mc.from_datatree(idata)) == (old, new)


def test_a_users_own_group_is_not_lost():
    idata = xr.DataTree.from_dict({"model_check": xr.Dataset({"mine": 1})})
    with pytest.raises(ValueError, match="Rename that group"):
        store(idata, mc.from_datatree(xr.load_datatree(SAVED / "pvalue.nc")))
    assert idata["model_check/mine"] == 1
