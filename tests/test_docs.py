"""The manual builds, and its examples run."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import modelcheck as mc

ROOT = Path(__file__).parents[1]
# The gallery has a test of its own.
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs/gallery.md"})]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", filter(examples, PAGES), ids=lambda page: page.name)
def test_examples_run(page):
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), namespace)
    assert "mc" in namespace


@pytest.mark.parametrize("name", mc.__all__[1:])
def test_docstring_examples_run(name):
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(getattr(mc, name)):
        runner.run(example)
    assert not runner.failures


def test_the_architecture_quotes_the_source():
    source = "".join(file.read_text() for file in (ROOT / "modelcheck").rglob("*.py"))
    page = (ROOT / "docs" / "architecture.md").read_text()
    quotes = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert quotes
    assert [quote for quote in quotes if quote not in source] == []


def test_manual_builds_without_warnings(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "sphinx", "-W", "-q", ROOT / "docs", tmp_path], check=True
    )
    assert "modelcheck.check" in (tmp_path / "api.html").read_text()
