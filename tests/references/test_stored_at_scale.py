"""Stored replicates are read block by block, from every kind of store."""

import tracemalloc

import dask
import dask.array
import numpy as np
import pytest
import xarray as xr

import modelcheck as mc

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

SHAPE = (4, 500, 2000)
BYTES = 8 * np.prod(SHAPE)
DIMS = ("chain", "draw", "row")


def tree_of(replicates):
    observed = np.random.default_rng(0).normal(size=SHAPE[2])
    return xr.DataTree.from_dict(
        {
            "observed_data": xr.Dataset({"y": ("row", observed)}),
            "posterior_predictive": replicates.to_dataset(name="y"),
        }
    )


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fits")
    values = dask.array.random.default_rng(1).normal(size=SHAPE, chunks=(1, 50, -1))
    lazy = xr.DataArray(values, dims=DIMS)
    loaded = lazy.compute()
    tree_of(loaded).to_netcdf(folder / "fit.nc", engine="h5netcdf")
    tree_of(loaded.transpose("draw", "chain", "row")).to_netcdf(folder / "turned.nc")
    stacked = xr.DataArray(loaded.values.reshape(-1, SHAPE[2]), dims=DIMS[1:])
    tree_of(stacked).to_netcdf(folder / "chainless.nc")
    tree_of(lazy).to_zarr(folder / "fit.zarr")
    paths = {path.name: path for path in folder.iterdir()}
    return paths | {"dask": tree_of(lazy), "memory": tree_of(loaded)}


def with_peak(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["fit.nc", "turned.nc", "chainless.nc", "fit.zarr", "dask"])
def test_every_replicate_is_read_but_few_are_held(name, stores, monkeypatch):
    monkeypatch.setattr("modelcheck.runtime.blocks.local_cores", lambda: 1)
    options = {"n_replicates": 2000, "random_seed": 1}
    expected = mc.pvalue(stores["memory"], "std", **options)
    with dask.config.set(num_workers=1):
        found, peak = with_peak(lambda: mc.pvalue(stores[name], "std", **options))
    assert found == expected
    assert found.null_distribution.size == 2000
    assert peak < BYTES / 4


def test_a_check_holds_only_its_reference_draws(stores, monkeypatch):
    # The allowance of 160 MB for reference draws is scaled down with the store.
    monkeypatch.setattr("modelcheck.runtime.blocks.local_cores", lambda: 1)
    monkeypatch.setattr("modelcheck.references.kinds.stored.n_reference_draws", lambda *_: 50)
    options = {"n_replicates": 1000, "random_seed": 1}
    expected = mc.check(stores["memory"], **options)
    found, peak = with_peak(lambda: mc.check(stores["fit.nc"], **options))
    assert found == expected
    assert peak < BYTES / 2


@pytest.mark.parametrize("name", ["fit.nc", "fit.zarr", "dask"])
def test_workers_read_the_store_themselves(name, stores, client):
    options = {"n_replicates": 300, "random_seed": 1}
    expected = mc.pvalue(stores["memory"], "std", **options)
    assert mc.pvalue(stores[name], "std", executor=client, **options) == expected
