"""What a witness shows, and that it survives being saved."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modelcheck as mc
from modelcheck.results.witness import Witness
from tests.arrays.kernel.cases import normal_score
from tests.bounds import assert_false_alarms


def with_two_clumps(d):
    """Return data with 10% of their rows near each of two far places, and a normal sample."""
    x, y = np.random.default_rng(0).normal(size=(2, 400, d))
    x[:80] *= 0.2
    x[:40, 0] += 5
    x[40:80, 0] -= 5
    return x, y


@pytest.mark.parametrize("method", ["exact", "approximate"])
@pytest.mark.parametrize("d", [1, 2, 5])
def test_separate_clumps_become_separate_regions(d, method):
    witness = mc.mmd_test(*with_two_clumps(d), bandwidth=1.0, method=method, random_seed=0).witness
    regions = witness.observations.region.values
    [right], [left] = set(regions[:40]), set(regions[40:80])
    assert right != left
    found = witness.regions.loc[[right, left]]
    assert list(found.sign) == ["over", "over"]
    np.testing.assert_allclose(found.data_share, 0.1, atol=0.01)
    assert found.model_share.max() < 0.01
    over = witness.extremes.where(witness.extremes.sign == "over", drop=True)
    assert set(over.region.values[:2]) == {left, right}


@pytest.mark.parametrize("method", ["exact", "approximate"])
def test_the_grid_holds_the_witness_and_densities_in_the_datas_units(method):
    x, y = (pd.DataFrame(z * [1, 100] + 50, columns=["a", "b"]) for z in with_two_clumps(2))
    witness = mc.mmd_test(x, y, method=method, random_seed=0).witness
    table = witness.grid.to_dataframe().reset_index().rename(columns={"axis_0": "a", "axis_1": "b"})
    assert witness.axes == ("a", "b")
    np.testing.assert_allclose(witness(table[["b", "a"]]), table.witness, atol=1e-4)
    np.testing.assert_allclose(witness(x), witness.observations.witness[:400], atol=1e-4)
    assert witness.grid.model_density.integrate(["axis_0", "axis_1"]) == pytest.approx(1, abs=0.02)


def test_the_band_holds_everywhere_at_once():
    rng = np.random.default_rng(0)
    tests = (
        mc.mmd_test(*rng.normal(size=(2, 30)), n_resamples=9, random_seed=rng) for _ in range(100)
    )
    left = [(abs(test.witness.grid.witness) > test.witness.grid.upper).any() for test in tests]
    assert_false_alarms(np.where(left, 0, 1))


def test_images_keep_their_shape():
    x, y = np.random.default_rng(0).random((2, 60, 4, 5))
    x[:15, :2] += 2
    witness = mc.mmd_test(x, y, pca=2, bandwidth="cv", random_seed=0).witness
    first = witness.extremes.isel(extreme=0)
    assert first.row < 15
    np.testing.assert_array_equal(first.value, x[int(first.row)])
    assert witness(x[int(first.row)]) == pytest.approx([float(first.witness)])
    with pytest.raises(ValueError, match="rows of 20"):
        witness(np.ones((3, 2)))


@pytest.mark.parametrize(
    "run",
    [
        lambda x, y: mc.mmd_test(x, y, kernel="laplace", pca=2),
        lambda x, y: mc.mmd_test(x, y, method="approximate"),
        lambda x, y: mc.mmd_test(x, x),
        lambda x, y: mc.ksd_test(y, normal_score, support=(-9, None)),
    ],
)
def test_a_saved_witness_can_still_be_evaluated(run, tmp_path):
    x, y = with_two_clumps(3)
    result = run(x[::4], y[::4])
    result.to_datatree().to_netcdf(tmp_path / "test.nc")
    with xr.open_datatree(tmp_path / "test.nc") as tree:
        loaded = mc.from_datatree(tree)
    assert loaded == result
    assert str(loaded) == str(result)
    np.testing.assert_allclose(loaded.witness(x), result.witness(x), atol=1e-12)


def test_a_users_kernel_is_not_saved():
    result = mc.mmd_test([1, 2, 3], [4, 5, 6], kernel=lambda a, b: a @ b.T)
    assert result.witness(2.0) == pytest.approx([-6])
    with pytest.raises(ValueError, match="not saved"):
        pickle.loads(pickle.dumps(result)).witness(2.0)


def test_a_witness_can_be_built_from_a_grid():
    t = np.linspace(0, 2 * np.pi, 201)
    grid = {"witness": np.sin(t), "lower": np.full(201, -2.0), "upper": np.full(201, 0.5)}
    witness = Witness.from_grid({"y": t}, grid, np.array([1.0, 2.0, np.pi, 5.0]))
    regions = witness.regions.set_index("sign")
    assert regions.significant.to_dict() == {"over": True, "under": False}
    assert regions.data_share.to_dict() == {"over": 0.5, "under": 0.25}
    np.testing.assert_allclose(witness([1, 4]), np.sin([1, 4]), atol=1e-3)
    assert "over-represented where y is 0.314 to 2.83" in str(witness)
