"""The arguments of `check`, and data as people hold them."""

import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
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
