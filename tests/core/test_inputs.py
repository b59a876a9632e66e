"""Fits that do not belong to the model, and data as people hold them."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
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


def test_import_loads_nothing_heavy():
    code = "import sys, modelcheck; assert not {'pymc', 'matplotlib', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_seed_repeats_the_answer_on_any_executor(fitted):
    first = check(*fitted, random_seed=None)
    with ThreadPoolExecutor(3) as executor:
        assert check(*fitted, random_seed=first.random_seed, executor=executor) == first
    assert check(*fitted, random_seed=first.random_seed + 1) != first


@pytest.mark.parametrize("kind", ["calibrated", "posterior", "plugin", "frequentist"])
def test_model_and_fit_are_untouched(fitted, kind):
    idata, model = fitted
    generators = [rv.owner.inputs[0] for rv in model.basic_RVs]

    def state():
        graph = pm.pytensorf.pytensor.dprint(model.basic_RVs, file="str")
        states = [rng.get_value().bit_generator.state for rng in generators]
        legacy = np.random.get_state()[1].tolist()  # noqa: NPY002
        return (
            graph,
            states,
            legacy,
            model["response"].get_value().tolist(),
        )

    before, tree = state(), copy.deepcopy(idata)
    check(idata, model, kind=kind)
    mc.pvalue(idata, lambda y, params: y.sort() or y[0], model=model, kind=kind, n_replicates=50)
    assert state() == before
    assert idata.identical(tree)


def test_enclosing_model_and_saved_fit(fitted, tmp_path):
    idata, model = fitted
    idata.to_netcdf(tmp_path / "fit.nc")
    with model:
        assert check(tmp_path / "fit.nc", None) == check(idata, model)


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
    assert len(str(check(*linear({}, X))).splitlines()) <= 4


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


def test_covariates_in_any_container_agree(fitted):
    w = np.arange(60) * 7 % 60 + 0.5
    forms = [
        w,
        w.tolist(),
        pd.Series(w),
        xr.DataArray(w),
        w * 1e6 + 1e9,
        pd.Series(w, dtype="Float64"),
    ]
    forms.append(pd.Timestamp("2020") + pd.to_timedelta(w, "D"))
    pvalues = [check(*fitted, by={"w": form}).summary().pvalue.tolist() for form in forms]
    assert all(found == pvalues[0] for found in pvalues)
    names = np.array(SITES)[SITE]
    forms = [names, names.tolist(), pd.Series(names), pd.Categorical(names)]
    assert len({check(*fitted, by={"w": form}).summary().to_csv() for form in forms}) == 1


@pytest.mark.parametrize(("factor", "offset"), [(1e-8, 0), (1e8, 0), (1, 1e7)])
def test_units_do_not_matter(fitted, factor, offset):
    plain, scaled = (
        check(*case).summary() for case in (fitted, linear({"x": X * 1e3}, Y * factor + offset))
    )
    assert scaled.diagnosis.tolist()[:3] == plain.diagnosis.tolist()[:3]
    assert scaled.pvalue.tolist() == pytest.approx(plain.pvalue.tolist(), abs=0.02)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"kind": "bayes"}, ValueError, "kind='bayes' is not known"),
        ({"var_names": "z"}, ValueError, "no variable 'z'"),
        ({"var_names": "~y"}, ValueError, "nothing to check"),
        ({"by": "age"}, ValueError, "'age' is not in the model's data"),
        ({"by": X}, TypeError, "by must be"),
        ({"by": {"w": X[:9]}}, ValueError, "one value for each observation"),
        (
            {"by": {"w": np.where(X > 1.5, np.nan, X)}},
            ValueError,
            r"missing or infinite at y\[\d+\]",
        ),
        ({"by": "response"}, ValueError, "y itself"),
        ({"by": {"w": np.abs(Y)}}, ValueError, "y itself"),
        ({"by": {"w": np.ones(60)}}, ValueError, "constant"),
        ({"n_replicates": 10**9}, ValueError, "1,000,000"),
        ({"n_replicates": 2.5}, TypeError, "whole number"),
        ({"params": {"a": 0}}, ValueError, "no meaning"),
        ({"kind": "plugin", "params": {"a": 0}}, ValueError, "lacks"),
        ({"kind": "plugin", "params": {"q": 0}}, ValueError, "free variables are"),
        ({"kind": "holdout"}, ValueError, "go together"),
        ({"kind": "prior"}, ValueError, "flat"),
        ({"alpha": 5}, ValueError, "alpha"),
        ({"random_seed": "a"}, TypeError, "random_seed"),
        ({"executor": 4}, TypeError, "executor"),
    ],
)
def test_bad_options(fitted, options, error, message):
    with pytest.raises(error, match=message):
        check(*fitted, **options)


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
