import base64
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from matplotlib import pyplot

import modelcheck as mc
from tests.examples import COVARIATE, HOSTILE, RESPONSE, hostile_check, hostile_comparison

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# The share of a picture's pixels that are neither white nor clear.
INK = """image => {
    const context = new OffscreenCanvas(225, 195).getContext("2d");
    context.drawImage(image, 0, 0, 225, 195);
    const data = context.getImageData(0, 0, 225, 195).data;
    return data.filter((x, i) => i % 4 == 0 && x < 245 && data[i + 3]).length / (225 * 195);
}"""


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("There is no chromium on PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture(scope="module", params=[hostile_check, hostile_comparison])
def written(request, tmp_path_factory):
    result, figures = request.param(), pyplot.get_fignums()
    path = mc.report(result, tmp_path_factory.mktemp("report") / "a report.html")
    assert pyplot.get_fignums() == figures
    return result, path


def test_report_in_a_browser(browser, written):
    (result, path), page = written, browser.new_page()
    problems, requests = [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert "random_seed=" not in page.inner_text("body")
    assert page.locator("h2").first.inner_text().startswith("The data against")
    page.evaluate("document.querySelectorAll('details').forEach(x => x.open = true)")
    text, pictures = page.inner_text("body"), page.locator("img").all()
    for expected in (
        result.verdict,
        COVARIATE,
        HOSTILE[1],
        "What to try next",
        "pymc 6",
        "sigma ~ LogNormal(0, 10)",
        "4 chains of 100 draws",
    ):
        assert expected in text
    assert f"random_seed={result.random_seed}" in text
    assert page.locator("script, b").count() == 0
    assert len(pictures) >= 3
    assert all(0.02 < picture.evaluate(INK) < 0.8 for picture in pictures)
    for width, media in ((320, "screen"), (1280, "screen"), (680, "print")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert all(picture.bounding_box()["width"] >= 280 for picture in pictures)
    assert page.pdf().startswith(b"%PDF")
    assert not problems
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


def test_names_are_text_in_the_pictures(written):
    parts = written[1].read_text(encoding="utf-8").split("image/svg+xml;base64,")[1:]
    trees = [ElementTree.fromstring(base64.b64decode(part.split('"')[0])) for part in parts]
    texts = {node.text or "" for tree in trees for node in tree.iter()}
    assert any(RESPONSE[:9] in text for text in texts)
    assert COVARIATE in texts or written[0] is hostile_comparison()


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(path, text, **options):
        path.write_bytes(text[:100].encode())
        raise OSError("No space left on device")

    (tmp_path / "old.html").write_text("old")
    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        mc.report(hostile_check(), tmp_path / "old.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_bad_input(tmp_path):
    with pytest.raises(ValueError, match="is a folder"):
        mc.report(hostile_check(), tmp_path)
    with pytest.raises(ValueError, match="no folder"):
        mc.report(hostile_check(), tmp_path / "missing" / "report.html")
    with pytest.raises(TypeError, match=r"must come from mc\.impact"):
        mc.report(hostile_check(), tmp_path / "report.html", impact=hostile_check())
    with pytest.raises(TypeError, match="check or compare"):
        mc.report(hostile_check().summary(), tmp_path / "report.html")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("fit.nc", b"\x89HDF\r\n\x1a\n\0\0"),
        ("fit.html", b"\x89HDF\r\n\x1a\n\0\0"),
        ("model.py", b"page = '<html>'\n"),
        ("__init__.py", b""),
        ("Makefile", b"all:\n"),
        ("picture.svg", b"<svg></svg>"),
    ],
)
def test_only_html_is_replaced(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    (tmp_path / "link.html").symlink_to(tmp_path / name)
    for path in (name, "link.html"):
        with pytest.raises(ValueError, match="not an HTML file"):
            mc.report(hostile_check(), tmp_path / path)
    assert (tmp_path / name).read_bytes() == content


@pytest.mark.parametrize(
    ("name", "content"), [("OLD.HTM", "text"), ("page.out", "\n<!DOCTYPE html>"), ("tmp1", "")]
)
def test_html_is_replaced_under_any_name(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    result = replace(hostile_check(), findings=hostile_check().findings[:1], portraits=())
    assert result.verdict[:10] in mc.report(result, tmp_path / name).read_text()


def test_reports_in_threads_leave_matplotlib_as_it_was(tmp_path):
    result = replace(hostile_check(), findings=hostile_check().findings[:1], portraits=())
    alone = mc.report(result, tmp_path / "alone.html").read_text()
    with pyplot.rc_context({"font.size": 22}), ThreadPoolExecutor(3) as pool:
        before = dict(pyplot.rcParams), list(warnings.filters)
        paths = list(pool.map(lambda i: mc.report(result, tmp_path / f"{i}.html"), range(3)))
        assert (dict(pyplot.rcParams), warnings.filters) == before
    assert all(path.read_text() == alone for path in paths)
