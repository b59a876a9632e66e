"""Fits that do not belong to the model, or whose draws are in doubt."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import modelcheck as mc
from tests.fits import linear
from tests.zoo import as_fit

RNG = np.random.default_rng(0)


X = RNG.normal(size=60)


Y = X + X**2 + RNG.normal(size=60)


SITES = ["north", "south", "east"]


SITE = np.arange(60) % 3


@pytest.fixture
def fitted():
    return linear({"x": X}, Y)


@pytest.fixture
def grouped():
    y = SITE * 5 + X
    with pm.Model(coords={"site": SITES, "row": np.arange(60) + 100}) as model:
        effect = pm.Flat("effect", dims="site")
        mu = pm.Deterministic("mu", effect[pm.Data("which", SITE, dims="row")], dims="row")
        pm.Normal("y", mu, 1, observed=y, dims="row")
    draws = np.random.default_rng(1).normal(np.bincount(SITE, y) / 20, 20**-0.5, (4, 100, 3))
    posterior = xr.Dataset(
        {
            "effect": (("chain", "draw", "site"), draws),
            "mu": (("chain", "draw", "row"), draws[..., SITE]),
        },
        coords={"site": SITES, "row": np.arange(60) + 100},
    )
    groups = {
        "posterior": posterior,
        "observed_data": xr.Dataset({"y": ("row", y)}, {"row": posterior.row}),
        "constant_data": xr.Dataset({"which": ("row", SITE)}, {"row": posterior.row}),
    }
    return xr.DataTree.from_dict(groups), model


def check(idata, model, **options):
    return mc.check(idata, model=model, **{"n_replicates": 200, "random_seed": 1} | options)


def edited(idata, change):
    return xr.DataTree.from_dict(
        {**idata.to_dict(), "/posterior": change(idata["posterior"].to_dataset())}
    )


def test_reordered_labels_are_aligned(grouped):
    idata, model = grouped
    shuffled = edited(
        idata,
        lambda d: d.isel(site=[2, 0, 1], row=slice(None, None, -1)).transpose(
            "site", "row", "draw", "chain"
        ),
    )
    assert check(shuffled, model) == check(idata, model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.drop_vars("effect"), "lacks the model's free variables"),
        (lambda d: d.isel(site=[0, 1]), r"has shape \(2,\)"),
        (lambda d: d.assign_coords(site=list("abc")), "other labels on 'site'"),
        (lambda d: d.assign(effect=d.effect.where(d.draw != 7)), "NaN"),
        (lambda d: d.assign(mu=d.mu + 1), "not what the model computes"),
        (lambda d: d.isel(chain=[0], draw=[0]), "too few distinct draws"),
        (lambda d: d + (d.chain == 0), "R-hat"),
        (lambda d: d.assign_attrs(modeling_interface="bambi"), "Bambi model itself"),
    ],
)
def test_a_foreign_posterior_is_refused(grouped, change, message):
    idata, model = grouped
    with pytest.raises(ValueError, match=message):
        check(edited(idata, change), model)


def test_data_changed_since_the_fit_are_refused(grouped):
    idata, model = grouped
    pm.set_data({"which": SITE[::-1]}, model=model)
    with pytest.raises(ValueError, match=r"'which' differs.*set_data"):
        check(idata, model)


def test_chains_that_only_swap_labels_are_accepted():
    rng = np.random.default_rng(0)
    y = np.repeat([-3, 3], 50) + rng.normal(size=100)
    with pm.Model() as model:
        pm.NormalMixture("y", [0.5, 0.5], pm.Normal("means", 0, 10, shape=2), 1, observed=y)
    means = rng.normal(y.reshape(2, 50).mean(axis=1), 50**-0.5, (400, 2))
    means[200:] = means[200:, ::-1]
    assert check(as_fit({"means": means}), model).pvalue > 0.01


def test_doubtful_draws_are_labelled_approximate(fitted):
    idata, model = fitted
    assert check(idata, model, n_replicates=None).calibration == "calibrated"
    variational = edited(idata, lambda d: d.isel(chain=[0]).assign_attrs(inference_library="pymc"))
    idata["sample_stats"] = xr.Dataset(
        {"diverging": (("chain", "draw"), np.eye(4, 100, dtype=bool))}
    )
    for tree, word in ((idata, "4 divergences"), (variational, "variational")):
        result = check(tree, model)
        assert result.calibration == "approximate"
        assert word in str(result)


def test_bad_fit_or_model(fitted, tmp_path):
    idata, model = fitted
    (tmp_path / "cut.nc").write_bytes(b"\x89HDF")
    for arguments, error, message in [
        ((idata, None), ValueError, "Pass model="),
        ((None, model), ValueError, "idata is None"),
        (({"a": [1]}, model), TypeError, "InferenceData"),
        ((idata, "model"), TypeError, "PyMC or Bambi"),
        ((tmp_path / "cut.nc", model), ValueError, "not a whole"),
        ((tmp_path / "none.nc", model), ValueError, "no file"),
    ]:
        with pytest.raises(error, match=message):
            check(*arguments)
