"""Results saved by released versions open whole, and print, plot and report.

Each folder of ``saved`` holds a small result of every type, written by the release that had that
format version. The files are never rewritten.
"""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import modelcheck as mc
from modelcheck.results.storage import to_node

FILES = sorted((Path(__file__).parent / "saved").glob("v*/*.nc"))
PLOTS = {
    "CheckResult": ["plot_check"],
    "Comparison": ["plot_compare"],
    "KernelResult": ["plot_witness", "plot_pvalue"],
    "KernelCheckResult": ["plot_witness", "plot_pvalue"],
    "ModelPValueResult": ["plot_pvalue"],
    "PValueResult": ["plot_pvalue"],
    "BootstrapResult": ["plot_pvalue"],
    "ClassPriorsResult": [],
    "CalibrationStudy": [],
}
each_file = pytest.mark.parametrize("path", FILES, ids=lambda p: f"{p.parent.name}/{p.stem}")


def stored_tree(path):
    tree = xr.load_datatree(path)
    return tree["model_check"] if "posterior" in tree.children else tree


def test_every_type_of_result_is_kept():
    assert {stored_tree(path).attrs["result_type"] for path in FILES} == set(PLOTS)


def assert_holds(value, node):
    """Walk a saved tree beside what was read from it."""
    if "layout" in node.attrs:
        again = to_node(value)
        for name, values in node.variables.items():
            np.testing.assert_array_equal(again[name], values, err_msg=f"{node.path}/{name}")
    elif "keys" in node.attrs:
        keys = json.loads(node.attrs["keys"]) or range(len(node.children))
        assert len(value) == len(keys)
        for i, key in enumerate(keys):
            assert_holds(value[key], node[f"item_{i}"])
    else:
        assert type(value).__name__ == node.attrs["result_type"]
        for name, saved in json.loads(node.attrs["fields"]).items():
            assert json.loads(json.dumps(getattr(value, name))) == saved, f"{node.path}/{name}"
        for name, saved in node.data_vars.items():
            np.testing.assert_equal(getattr(value, name), saved.item(), f"{node.path}/{name}")
        for name, child in node.children.items():
            assert_holds(getattr(value, name), child)


@each_file
def test_every_saved_value_is_read_back(path):
    assert_holds(mc.from_datatree(xr.load_datatree(path)), stored_tree(path))


@each_file
def test_an_old_result_is_saved_anew_unchanged(path, tmp_path):
    result = mc.from_datatree(xr.load_datatree(path))
    result.to_datatree().to_netcdf(tmp_path / "again.nc")
    assert mc.from_datatree(xr.load_datatree(tmp_path / "again.nc")) == result


@each_file
def test_an_old_result_prints_plots_and_reports(path, tmp_path):
    result = mc.from_datatree(xr.load_datatree(path))
    kind = type(result).__name__
    assert len(str(result).splitlines()) > 1
    assert result._repr_html_().startswith("<")
    for plot in PLOTS[kind]:
        getattr(mc, plot)(result, backend="matplotlib")
        assert any(axes.has_data() for axes in plt.gcf().axes)
        plt.close("all")
    if kind in ("CheckResult", "Comparison"):
        page = mc.report(result, tmp_path / "report.html").read_text()
        assert result.verdict in page
        assert "<img" in page


def test_a_version_1_check_does_not_claim_to_have_examined_everything():
    result = mc.from_datatree(xr.load_datatree(FILES[0].parents[1] / "v1" / "check.nc"))
    assert [omission.what for omission in result.not_examined] == ["unknown"]
    assert result.to_datatree().attrs["format_version"] == 2


def test_a_version_1_check_says_how_to_get_residuals_and_pictures():
    result = mc.from_datatree(xr.load_datatree(FILES[0].parents[1] / "v1" / "check.nc"))
    for ask in (result.residuals, lambda: mc.plot_fit(result)):
        with pytest.raises(ValueError, match=f"check again, with random_seed={result.random_seed}"):
            ask()
    assert list(result.worst_observations())[-1] == "outside_band"
