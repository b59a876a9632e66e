import json
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

import modelcheck as mc
from modelcheck.cli import main
from tests.examples import regression, with_replicates

MODELS = """
import numpy as np
from tests.examples import regression

print("Building the models")
x, y = np.load(__file__.replace("models.py", "data.npy"))
line = regression(y, {"x": x})[1]
number = 3

def curve():
    return regression(y, {"x": x, "square": x**2})[1]
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fits")
    x, noise = np.random.default_rng(3).normal(size=(2, 120))
    y = x + 0.8 * x**2 + noise
    np.save(folder / "data.npy", [x, y])
    (folder / "models.py").write_text(MODELS)
    (folder / "broken.py").write_text("\nimport sys\nsys.exit(1)\n")
    with_replicates(*regression(y, {"x": x})).to_netcdf(folder / "line.nc")
    regression(y, {"x": x, "square": x**2})[0].to_netcdf(folder / "curve.nc")
    whole = (folder / "line.nc").read_bytes()
    (folder / "cut.nc").write_bytes(whole[: len(whole) // 2])
    (folder / "empty.nc").touch()
    (folder / "table.csv").write_text("x,y\n1,2\n")
    (folder / "folder").mkdir()
    xr.Dataset({"rain": ("day", [1.0])}).to_netcdf(folder / "weather.nc", engine="h5netcdf")
    return folder


@pytest.fixture
def run(files, monkeypatch, capsys):
    monkeypatch.chdir(files)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "modelcheck", "check", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--fail-below" in done.stdout
    assert "numpy" not in done.stderr


def test_check_prints_the_verdict_and_nothing_else_in_a_pipe(run):
    status, out, err = run("check line.nc --seed 4")
    assert (status, out, err) == (0, f"{mc.check('line.nc', random_seed=4)}\n", "")


def test_a_terminal_gets_a_progress_bar(run, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    _, out, err = run("check curve.nc --model models.py:curve --json")
    assert "━" in err
    assert json.loads(out)["kind"] == "calibrated"


def test_json_report_and_exit_status(run, files):
    options = "--seed 1 --replicates 400 --fail-below 0.01"
    status, out, _ = run(f"check line.nc --model models.py:line --json --report a.html {options}")
    found = json.loads(out)
    assert (status, found["random_seed"], found["n_replicates"]) == (1, 1, 400)
    assert (found["findings"][0]["diagnosis"], found["findings"][0]["by"]) == ("mean", "x")
    assert found["verdict"] in (files / "a.html").read_text(encoding="utf-8")
    assert run(f"check curve.nc --model models.py:curve {options}")[0] == 0


def test_compare(run):
    options = "--json --seed 1 --fail-below 0.01"
    status, out, _ = run(f"compare line.nc curve.nc --model - --model models.py:curve {options}")
    found = json.loads(out, parse_constant=pytest.fail)
    assert status == 0
    assert [row["model"] for row in found["models"]] == ["curve", "line"]
    assert found["models"][1]["ksd"] is None
    assert found["checks"]["line"]["pvalue"] < 0.05 < found["pvalue"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "COMMAND"),
        ("check missing.nc", "no file 'missing.nc'"),
        ("check cut.nc", "'cut.nc' is not a whole"),
        ("check empty.nc", "'empty.nc' is not a whole"),
        ("check table.csv", "'table.csv' is not a whole"),
        ("check folder", "'folder' is not a whole"),
        ("check weather.nc", "'weather.nc' is not a fit"),
        ("check curve.nc", "--model"),
        ("check line.nc --model models.py", "FILE.py:NAME"),
        ("check line.nc --model gone.py:m", "no file 'gone.py'"),
        ("check line.nc --model models.py:lien", "Use one of ['line']"),
        ("check line.nc --model models.py:number", "type int"),
        ("check line.nc --model broken.py:m", "failed at line 3"),
        ("check line.nc --model line.nc:m", "Running 'line.nc:m' failed"),
        ("check line.nc --model models.py:curve", "has shape"),
        ("check line.nc --var z", "no variable 'z'"),
        ("check line.nc --seed -1", "--seed"),
        ("check line.nc --fail-below 5", "between 0 and 1"),
        ("check line.nc --fail-below 0.0001", "never fail"),
        ("check line.nc --report nowhere/a.html", "no folder"),
        ("check line.nc --report line.nc", "overwrite"),
        ("check line.nc --model models.py:line --report models.py", "not an HTML file"),
        ("compare line.nc curve.nc --report data.npy", "not an HTML file"),
        ("demo --report table.csv", "not an HTML file"),
        ("compare line.nc", "two or more"),
        ("compare line.nc curve.nc --model models.py:line", "2 fits but 1 --model"),
    ],
)
def test_bad_input_gives_one_line(run, line, message):
    status, out, err = run(line)
    [error] = err.replace("Building the models\n", "").splitlines()
    assert (status, out) == (2, "")
    assert error.startswith("modelcheck: error: ")
    assert message in error


def test_demo(run, files):
    status, out, _ = run("demo")
    assert status == 0
    assert "Student's t:\n  No misfit found" in out
    assert "normal:\n  The model does not fit" in out
    assert (files / "modelcheck-demo.html").read_text(encoding="utf-8").count("<img") >= 6


def test_a_low_level_gets_the_replicates_that_it_needs(run):
    line = "check line.nc --model models.py:line --seed 1 --fail-below 0.0002 --json"
    status, out, _ = run(line)
    assert status == 1
    assert json.loads(out)["pvalue"] < 0.0002
