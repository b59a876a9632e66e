"""The diagnoses of a check."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from arviz_base.labels import BaseLabeller
from arviz_plots import PlotCollection

from modelcheck.plots import panel as p
from modelcheck.plots.drawing import draw
from modelcheck.plots.text import shortened
from modelcheck.results.check import CheckResult
from modelcheck.results.finding import Finding, Profile
from modelcheck.runtime.arguments import count

VISUALS = ("band", "reference_line", "curve", "points", "outside")
_BAND, _DATA, _OUTSIDE = "95% band if the model holds", "data minus model", "outside the band"
_FEWEST_PANELS = 3
_MOST_ROWS = 10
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
        Maps ``band``, ``reference_line``, ``curve``, ``points``, ``outside``, ``title``,
        ``xlabel``, ``ylabel``, ``ticklabels``, ``legend`` or ``figure_title`` to styles, or False.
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
    return [_panel(group, result, _namer(labeller)) for group in list(alike.values())[:shown]]


def _namer(labeller: Any) -> Callable[[str], str]:
    rename = (labeller or BaseLabeller()).var_name_to_str
    return lambda name: shortened(rename(name) or name, _LONGEST_NAME)


def _panel(group: Sequence[Finding], result: CheckResult, name: Callable[[str], str]) -> p.Panel:
    finding, profile = group[0], group[0].profile
    flagged = finding.adjusted_pvalue <= result.alpha
    evidence = f"p = {finding.adjusted_pvalue:.2g}"
    if flagged:
        head, by, tail = finding.headline.rpartition(f" {finding.by}" if finding.by else "\0")
        lines = [f"{head} {name(finding.by)}{tail}" if by else tail]
        lines.append(f"{finding.size}{' (small)' if finding.small else ''}; {evidence}")
        if also := [f.diagnosis for f in group[1:] if f.adjusted_pvalue <= result.alpha]:
            lines.append(f"also: {', '.join(also)}")
    else:
        subject = f"{finding.diagnosis} by {name(finding.by)}" if finding.by else finding.diagnosis
        lines = [f"No misfit found: {subject}", evidence]
    if len(result.variables) > 1:
        lines[0] = f"{name(finding.variable)}: {lines[0]}"
    layout = _rows if profile.positions is None else _curve
    return layout("\n".join(lines), profile, name(profile.axis), flagged)


def _curve(title: str, profile: Profile, axis: str, flagged: bool) -> p.Panel:
    assert profile.positions is not None
    x, values, band = profile.positions, profile.values, profile.band
    outside = flagged & (np.abs(profile.reach) > 1)
    if profile.axis == "normal score":
        # The scores' grid reaches far beyond most data, and is flat there.
        far = np.abs(x[np.abs(values) > 0.02 * np.abs(values).max()]).max(initial=3.0)
        x, values, band, outside = (a[np.abs(x) <= far + 0.5] for a in (x, values, band, outside))
    if profile.axis == "lag" or np.ptp(x) == 0:
        xlim = (x.min() - 0.7, x.max() + 0.7)
        marks = [
            p.boxes("band", (x - 0.5, x + 0.5, -band, band), p.MUTED, _BAND),
            p.line("curve", *p.segments(x, x, 0, values), p.DATA),
            p.points("points", x, values, p.DATA, _DATA, size=22),
        ]
    else:
        xlim = p.limits(x, pad=0.02)
        marks = [
            p.area("band", x, -band, band, p.MUTED, _BAND),
            p.line("curve", x, values, p.DATA, _DATA),
        ]
    marks.append(p.zero_line(xlim, 0))
    if outside.any():
        marks.append(p.points("outside", x[outside], values[outside], p.OVER, _OUTSIDE, size=22))
    ylim = p.limits(values, band, -band)
    quantity = profile.quantity.replace(", ", ",\n")
    return p.Panel(title, marks, xlim, ylim, axis, quantity, xticks=p.whole_ticks(x))


def _rows(title: str, profile: Profile, axis: str, flagged: bool) -> p.Panel:
    worst = np.argsort(-np.abs(profile.reach), kind="stable")[:_MOST_ROWS]
    worst = worst[np.argsort(-profile.values[worst], kind="stable")]
    values, band, y = profile.values[worst], profile.band[worst], -np.arange(len(worst))
    rows = p.named_rows([profile.labels[i] for i in worst])
    marks = [
        p.boxes("band", (-band, band, y - 0.4, y + 0.4), p.MUTED, _BAND),
        p.zero_line(0, rows["ylim"]),
        p.points("points", values, y, p.DATA, _DATA),
    ]
    if flagged and (outside := np.abs(values) > band).any():
        marks.append(p.points("outside", values[outside], y[outside], p.OVER, _OUTSIDE))
    if len(worst) < len(profile.labels):
        axis = f"{axis} (worst {len(worst)} of {len(profile.labels)})"
    elif profile.axis == "observation":
        axis = "most extreme observations"
    xlim = p.limits(values, band, -band)
    return p.Panel(title, marks, xlim, xlabel=profile.quantity, ylabel=axis, **rows)
