"""The diagnoses of a check."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from arviz_base.labels import BaseLabeller
from arviz_plots import PlotCollection

from modelcheck.plots import panel as p
from modelcheck.plots import profiles
from modelcheck.plots.drawing import draw
from modelcheck.plots.text import shortened
from modelcheck.results.check import CheckResult
from modelcheck.results.finding import Finding
from modelcheck.runtime.arguments import count

VISUALS = ("band", "reference_line", "curve", "points", "outside", "heatmap")
_FEWEST_PANELS = 3
_LONGEST_NAME = 30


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
    """Draw the diagnoses that matter, worst first, each titled with its finding.

    Each panel shows data minus model, with a band that holds the whole curve of 95% of replicates.
    Diagnoses that rest on one curve share a panel. Where fewer than three panels show a misfit,
    the diagnoses that came closest fill the row.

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
        Maps ``band``, ``reference_line``, ``curve``, ``points``, ``outside``, ``heatmap``,
        ``title``, ``xlabel``, ``ylabel``, ``ticklabels``, ``legend`` or ``figure_title`` to styles,
        or False.
    **pc_kwargs
        ``aes_by_visuals``, and arguments of ``PlotCollection.wrap`` such as ``col_wrap``.

    Examples
    --------
    >>> mc.plot_check(mc.check(idata, model=model)).savefig("check.png")  # doctest: +SKIP
    """
    if not isinstance(result, CheckResult):
        raise TypeError(
            f"result must come from check, but is a {type(result).__name__}. Other results have "
            "plot_pvalue, plot_witness and plot_compare."
        )
    panels = check_panels(result, var_names, max_panels, labeller)
    renamed = tuple(map(_namer(labeller), result.variables))
    verdict = replace(result, variables=renamed).verdict.removesuffix(".")
    return draw(
        panels,
        VISUALS,
        title=f"{verdict} (p = {result.pvalue:.2g}, {result.calibration})",
        plot_collection=plot_collection,
        backend=backend,
        visuals=visuals,
        **pc_kwargs,
    )


def check_panels(
    result: CheckResult, var_names: Any = None, max_panels: int = 6, labeller: Any = None
) -> list[p.Panel]:
    """Describe the panels of `plot_check`."""
    wanted = [var_names] if isinstance(var_names, str) else list(var_names or result.variables)
    if unknown := [name for name in wanted if name not in result.variables]:
        raise ValueError(f"var_names has {unknown}, but the check covers {list(result.variables)}.")
    alike: dict[tuple[Any, ...], list[Finding]] = {}
    for finding in result.findings:
        if finding.variable in wanted:
            key = finding.variable, finding.profile.axis, finding.profile.values.tobytes()
            alike.setdefault(key, []).append(finding)
    if not alike:
        raise ValueError("The check has no diagnoses to draw. Name covariates in by=.")
    flagged = sum(group[0].adjusted_pvalue <= result.alpha for group in alike.values())
    shown = min(count("max_panels", max_panels), max(flagged, _FEWEST_PANELS))
    name = _namer(labeller)
    panels = [
        panel for group in list(alike.values())[:shown] for panel in _panels(group, result, name)
    ]
    return panels[:max_panels]


def _namer(labeller: Any) -> Callable[[str], str]:
    rename = (labeller or BaseLabeller()).var_name_to_str
    return lambda name: shortened(rename(name) or name, _LONGEST_NAME)


def _panels(
    group: Sequence[Finding], result: CheckResult, name: Callable[[str], str]
) -> list[p.Panel]:
    finding, profile = group[0], group[0].profile
    flagged = finding.adjusted_pvalue <= result.alpha
    evidence = f"p = {finding.adjusted_pvalue:.2g}"
    if flagged:
        lines = [_renamed(finding, name)]
        lines.append(f"{finding.size}{' (small)' if finding.small else ''}; {evidence}")
        if also := [f.diagnosis for f in group[1:] if f.adjusted_pvalue <= result.alpha]:
            lines.append(f"also: {', '.join(also)}")
    else:
        subject = f"{finding.diagnosis} by {name(finding.by)}" if finding.by else finding.diagnosis
        lines = [f"No misfit found: {subject}", evidence]
    if len(result.variables) > 1:
        lines[0] = f"{name(finding.variable)}: {lines[0]}"
    if finding.diagnosis == "correlated outcomes" and len(profile.across) > 1:
        layout = profiles.matrix
    elif profile.positions is None:
        layout = profiles.rows
    else:
        layout = profiles.curves if profile.across else profiles.curve
    panel = layout("\n".join(lines), profile, name(profile.axis), flagged)
    if flagged and profile.sites is not None:
        return [panel, profiles.site_map(profile.sites, name(finding.by))]
    return [panel]


def _renamed(finding: Finding, name: Callable[[str], str]) -> str:
    """Return the headline, with the covariates in it under their labels."""
    headline, whole = finding.headline, f" {finding.by}" in finding.headline
    for part in [finding.by] if whole else re.split("[:|]", finding.by):
        head, found, tail = headline.rpartition(f" {part}" if part else "\0")
        headline = f"{head} {name(part)}{tail}" if found else headline
    return headline
