"""The result of a check: its table, its verdict and its saved form."""

import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
import xarray as xr

import modelcheck as mc
from tests.fits import linear

RNG = np.random.default_rng(0)


X = RNG.normal(size=60)


Y = X + X**2 + RNG.normal(size=60)


SITES = ["north", "south", "east"]


SITE = np.arange(60) % 3


@pytest.fixture
def fitted():
    return linear({"x": X}, Y)


def check(idata, model, **options):
    return mc.check(idata, model=model, **{"n_replicates": 200, "random_seed": 1} | options)


def test_results_are_frozen_and_survive_saving(fitted, tmp_path):
    idata, model = fitted
    by = {"a/b <i>": np.array(SITES)[SITE]}
    for result in (
        check(idata, model, by=by),
        mc.pvalue(idata, lambda y, params: y.max() - params["a"], model=model),
    ):
        result.to_datatree().to_netcdf(tmp_path / "result.nc")
        back = mc.from_datatree(xr.load_datatree(tmp_path / "result.nc"))
        assert back == result == pickle.loads(pickle.dumps(result))
        assert (str(back), back.created_at) == (str(result), result.created_at)
        with pytest.raises(FrozenInstanceError):
            result.pvalue = 1
    with pytest.raises(ValueError, match=r"read-only|is a view"):
        result.null_distribution[0] = 0
    assert "<i>" not in check(idata, model, by=by)._repr_html_()


def test_extending_the_fit(fitted, tmp_path):
    idata, model = fitted
    result = check(idata, model, extend_inferencedata=True)
    idata.to_netcdf(tmp_path / "fit.nc")
    assert mc.from_datatree(xr.load_datatree(tmp_path / "fit.nc")) == result
    idata["model_check"].attrs["format_version"] = 99
    with pytest.raises(ValueError, match="Upgrade"):
        mc.from_datatree(idata)


def test_summary_and_verdict(fitted):
    result = check(*fitted, n_replicates=None)
    table = result.summary()
    assert list(table) == ["variable", "diagnosis", "by", "effect", "pvalue", "adjusted_pvalue"]
    assert table.adjusted_pvalue.is_monotonic_increasing
    assert (table.adjusted_pvalue >= table.pvalue).all()
    assert result.pvalue == table.adjusted_pvalue[0]
    assert "The mean is off along x" in str(result)
    assert len(str(check(*linear({}, X))).splitlines()) <= 5
