"""The diagnoses of a check."""

from collections.abc import Sequence
from typing import Any

from arviz_plots import PlotCollection

from modelcheck.plots import panel as p
from modelcheck.plots.drawing import draw
from modelcheck.plots.findings import finding_panels
from modelcheck.plots.fit import usual_views
from modelcheck.plots.fit_panels import VISUALS
from modelcheck.plots.headings import heading, namer, require_check
from modelcheck.results.check import CheckResult
from modelcheck.runtime.arguments import count


def plot_check(
    result: CheckResult,
    *,
    var_names: str | Sequence[str] | None = None,
    max_panels: int = 6,
    plot_collection: PlotCollection | None = None,
    backend: str | None = None,
    labeller: Any = None,
    visuals: Any = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Draw the causes of misfit and then their symptoms, each titled with its finding.

    A panel shows the data against the model on their own scale, in a band that holds the whole
    curve of 95% of replicates. A fault that this picture cannot show is drawn as the check measured
    it. Where fewer than three panels show a misfit, the diagnoses that came closest fill the row.

    Parameters
    ----------
    result
        What `check` returned.
    var_names
        The variables to show; by default all that were checked.
    max_panels
        The most panels to draw.
    plot_collection
        A collection to draw on, with facets numbered from 0 along ``panel``.
    backend
        ``"matplotlib"``, ``"plotly"`` or ``"bokeh"``; by default ArviZ's ``plot.backend``.
    labeller
        An ArviZ labeller, which renames variables and covariates.
    visuals
        Maps those of `plot_fit`, or ``title``, ``xlabel``, ``ylabel``, ``ticklabels``, ``legend``
        or ``figure_title``, to styles or False.
    **pc_kwargs
        ``aes_by_visuals``, and arguments of ``PlotCollection.wrap`` such as ``col_wrap``.

    Examples
    --------
    >>> import modelcheck as mc, pymc as pm
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Normal("mu", 25, 5), 5, observed=mc.load_newcomb())
    ...     result = mc.check(None, kind="plugin", params={"mu": 27}, random_seed=0)
    >>> figure = mc.plot_check(result, max_panels=2, backend="none")
    """
    require_check(result)
    return draw(
        check_panels(result, var_names, max_panels, labeller),
        VISUALS,
        title=heading(result, labeller),
        panel_size=(450, 300),
        plot_collection=plot_collection,
        backend=backend,
        visuals=visuals,
        **pc_kwargs,
    )


def check_panels(
    result: CheckResult, var_names: Any = None, max_panels: int = 6, labeller: Any = None
) -> list[p.Panel]:
    """Describe the panels of `plot_check`."""
    wanted, most = result.chosen(var_names), count("max_panels", max_panels)
    findings = [finding for finding in result.findings if finding.variable in wanted]
    if not findings:
        raise ValueError("The check has no diagnoses to draw. Name covariates in by=.")
    # A prior is judged first by the values that it allows.
    first = usual_views(result, wanted, labeller) if result.priors else []
    rest = finding_panels(result, findings, most, namer(labeller), first)
    return [*(view.panel() for view in first), *(panel for _, panel in rest)][:most]
