"""One HTML file that holds all there is to say about a check or a comparison."""

import os
import platform
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from modelcheck.plots import check as check_plot
from modelcheck.plots import compare as compare_plot
from modelcheck.reporting.figures import Picture, pictures
from modelcheck.reporting.files import require_writable, write_whole
from modelcheck.results.check import CheckResult
from modelcheck.results.comparison import Comparison
from modelcheck.runtime.settings import keeping_warnings

_LIBRARIES = ("pymc", "pytensor", "arviz", "numpy", "scipy", "numba", "xarray")


@keeping_warnings()
def report(
    result: CheckResult | Comparison, path: str | os.PathLike[str], *, title: str | None = None
) -> Path:
    """Write a self-contained HTML report, and return its path.

    It holds the verdict, the table of diagnoses, plots, what to try next, and the seed and versions
    that repeat the run. It has no script and needs no network.

    Parameters
    ----------
    result
        What `check` or `compare` returned.
    path
        The file to write. An existing file is replaced only if it is HTML, and stays as it was if
        writing fails.
    title
        The page's heading.

    Examples
    --------
    >>> mc.report(mc.check(idata, model=model), "check.html")  # doctest: +SKIP
    """
    if not isinstance(result, CheckResult | Comparison):
        raise TypeError(
            f"result must come from check or compare, but is a {type(result).__name__}. "
            "Other results have plot_pvalue and plot_witness."
        )
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a file's name, such as 'report.html', not {path!r}.")
    path = Path(path).expanduser()
    require_writable(path)
    environment = Environment(
        loader=PackageLoader("modelcheck.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["digits"] = lambda value, digits=2: f"{value:.{digits}g}"
    environment.globals |= {
        "check_pictures": _check_pictures,
        "compare_pictures": _compare_pictures,
    }
    template = "check.html" if isinstance(result, CheckResult) else "comparison.html"
    versions = {"Python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    page = environment.get_template(template).render(result=result, title=title, versions=versions)
    write_whole(path, page)
    return path


def _check_pictures(result: CheckResult) -> list[Picture]:
    return pictures(check_plot.check_panels(result), check_plot.VISUALS) if result.findings else []


def _compare_pictures(result: Comparison) -> list[Picture]:
    return pictures(compare_plot.compare_panels(result), compare_plot.VISUALS)
