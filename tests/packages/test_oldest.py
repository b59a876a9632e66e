"""The declared bounds are true: this environment holds them, and the library works in it."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions, version
from pathlib import Path

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

import modelcheck as mc
from tests.fits import linear
from tests.zoo import as_fit

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIRED = [Requirement(line) for line in PROJECT["dependencies"]]
OPTIONAL = [
    Requirement(line)
    for extra in ("bambi", "dask", "zarr")
    for line in PROJECT["optional-dependencies"][extra]
]


@pytest.mark.parametrize("requirement", REQUIRED + OPTIONAL, ids=lambda x: x.name)
def test_the_oldest_release_is_the_one_installed(requirement):
    [bound] = [Version(x.version) for x in requirement.specifier if x.operator == ">="]
    assert Version(version(requirement.name)).release[: len(bound.release)] == bound.release


def test_whatever_is_imported_is_declared():
    imported = {
        name.partition(".")[0]
        for file in (ROOT / "modelcheck").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in ([node.module] if hasattr(node, "module") else [x.name for x in node.names])
    }
    # These are optional: each is imported only where the user has it.
    theirs = {"IPython", "bokeh", "nutpie", "plotly", "pymc_extras"}
    needed = imported - sys.stdlib_module_names - theirs - {"modelcheck"}
    providers, declared = packages_distributions(), {x.name for x in REQUIRED}
    assert {canonicalize_name(providers[name][0]) for name in needed} <= declared


@pytest.fixture(scope="module")
def curved():
    rng = np.random.default_rng(0)
    x = rng.normal(size=80)
    return x, x + x**2 + rng.normal(0, 0.5, 80)


def test_a_fit_is_checked_compared_and_reported(curved, tmp_path):
    x, y = curved
    (line, model), (curve, better) = linear({"x": x}, y), linear({"x": x, "xx": x**2}, y)
    result = mc.check(line, model=model, n_replicates=200, random_seed=0)
    assert (result.causes[0].diagnosis, result.causes[0].by) == ("mean", "x")
    ranking = mc.compare({"line": (line, model), "curve": (curve, better)}, random_seed=0)
    assert ranking.summary().index[0] == "curve"
    result.to_datatree().to_netcdf(tmp_path / "check.nc")
    assert mc.from_datatree(xr.load_datatree(tmp_path / "check.nc")) == result
    mc.report(result, tmp_path / "report.html")
    assert "data:image" in (tmp_path / "report.html").read_text()


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_either_zarr_format_is_read(curved, tmp_path, zarr_format):
    fit, model = linear({"x": curved[0]}, curved[1])
    fit.to_zarr(tmp_path / "fit.zarr", zarr_format=zarr_format)
    options = {"model": model, "n_replicates": 100, "random_seed": 0}
    assert mc.pvalue(tmp_path / "fit.zarr", "max", **options) == mc.pvalue(fit, "max", **options)


def test_a_bambi_model_is_read(curved):
    x, y = curved
    draws = linear({"x": x}, y)[0]["posterior"]
    values = {"Intercept": draws["a"], "x": draws["b_x"], "sigma": np.exp(draws["log_sigma"])}
    fit = as_fit({name: x.values.ravel() for name, x in values.items()})
    model = bmb.Model("y ~ x", pd.DataFrame({"x": x, "y": y}))
    result = mc.check(fit, model=model, n_replicates=200, random_seed=0)
    assert (result.causes[0].diagnosis, result.causes[0].by) == ("mean", "x")
