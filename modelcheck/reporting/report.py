"""One HTML file that holds all there is to say about a check or a comparison."""

import os
import platform
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from modelcheck.reporting import figures, sections
from modelcheck.reporting.files import require_writable, write_whole
from modelcheck.results.check import CheckResult
from modelcheck.results.comparison import Comparison
from modelcheck.results.impact import ImpactResult
from modelcheck.runtime.settings import keeping_warnings

_LIBRARIES = ("pymc", "pytensor", "arviz", "numpy", "scipy", "numba", "xarray")


@keeping_warnings()
def report(
    result: CheckResult | Comparison,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    impact: ImpactResult | None = None,
) -> Path:
    """Write a self-contained HTML report, and return its path.

    It opens with the verdict and the data against the model, and goes on to the causes, the repair
    and the impact. It states the model and the sampler's health, and folds the rest away. A
    comparison leads with each model's picture. The file has no script and needs no network.

    Parameters
    ----------
    result
        What `check` or `compare` returned.
    path
        The file to write. An existing file is replaced only if it is HTML, and stays as it was if
        writing fails.
    title
        The page's heading.
    impact
        What `impact` returned for the same fit. Its verdict and its pictures join those of a check.

    Examples
    --------
    >>> import modelcheck as mc, pymc as pm, tempfile
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Normal("mu", 25, 5), 5, observed=mc.load_newcomb())
    ...     result = mc.check(None, kind="plugin", params={"mu": 27}, diagnoses="outliers")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mc.report(result, f"{folder}/check.html").name
    'check.html'
    """
    if not isinstance(result, CheckResult | Comparison):
        raise TypeError(
            f"result must come from check or compare, but is a {type(result).__name__}. "
            "Other results have plot_pvalue and plot_witness."
        )
    if impact is not None and not (
        isinstance(impact, ImpactResult) and isinstance(result, CheckResult)
    ):
        raise TypeError(
            "impact must come from mc.impact, and goes with the result of mc.check. Got "
            f"{type(impact).__name__} with {type(result).__name__}; leave impact= out."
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
    environment.globals |= {"sections": sections, "figures": figures}
    template = "check.html" if isinstance(result, CheckResult) else "comparison.html"
    versions = {"Python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    page = environment.get_template(template).render(
        result=result, title=title, impact=impact, versions=versions
    )
    write_whole(path, page)
    return path
