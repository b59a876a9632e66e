"""Choose the panels of each finding, so that none contradicts its title."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from modelcheck.plots import panel as p
from modelcheck.plots import profiles
from modelcheck.plots.fit_panels import View
from modelcheck.plots.headings import Namer, band_legend
from modelcheck.results.check import CheckResult
from modelcheck.results.finding import Finding, Profile

_FEWEST_PANELS = 3
_MARGINS = ("survival", "bars", "rootogram", "percentiles", "histogram", "qq")
_MEANS = ("survival", "mean", "reliability")
# The kinds of `plot_fit` that can show each fault, the clearest first.
_SHOWN_BY = {
    **dict.fromkeys(("location", "dispersion", "skew", "tails"), _MARGINS),
    "shape": ("survival", "rootogram", "histogram", "percentiles", "qq"),
    "zeros": ("rootogram",),
    "categories": ("bars",),
    "mean": _MEANS,
    "spread": ("survival", "quantiles"),
    "interaction": ("groups",),
    "proportional hazards": ("survival",),
    "proportional odds": ("mean",),
}
# These faults show best in their own profile. A picture of the data follows it.
_FOLLOWED_BY = {
    "varying slope": ("groups",),
    "serial dependence": _MEANS,
    "clustered spread": ("quantiles",),
    "spatial dependence": ("map",),
    "outlying group": ("mean",),
}


@dataclass
class _Entry:
    """A finding with the picture that leads, if not its profile, and any others that share it."""

    finding: Finding
    lead: View | None
    beside: View | None
    also: list[str] = field(default_factory=list)


def finding_panels(
    result: CheckResult, findings: Sequence[Finding], most: int, name: Namer, shown: Sequence[View]
) -> list[tuple[Finding, p.Panel]]:
    """Give each cause its panels, then each symptom one, and fill a row with the closest others.

    The views that are ``shown`` already are not drawn again.
    """
    flagged = [f for f in findings if f.adjusted_pvalue <= result.alpha]
    entries: dict[Hashable, _Entry] = {}
    drawn: set[Hashable] = {(view.portrait.variable, view.curves.about) for view in shown}
    for finding in [
        *sorted(flagged, key=lambda f: bool(f.explained_by)),
        *findings[len(flagged) :],
    ]:
        is_flagged = finding.adjusted_pvalue <= result.alpha
        if not is_flagged and len(shown) + len(entries) + _n_beside(entries) >= _FEWEST_PANELS:
            break
        entry = _entry(finding, result, name, is_flagged, drawn)
        key = entry.lead.curves.about if entry.lead else finding.profile.values.tobytes()
        first = entries.setdefault((finding.variable, key), entry)
        if first is not entry and is_flagged:
            first.also.append(finding.diagnosis)
    drawn |= {(x.finding.variable, x.lead.curves.about) for x in entries.values() if x.lead}
    spare, panels = most - sum(not x.finding.explained_by for x in entries.values()), []
    for entry in list(entries.values())[:most]:
        panels.append((entry.finding, _lead(entry, result, name)))
        view = entry.beside
        if spare > 0 and view and (own := (entry.finding.variable, view.curves.about)) not in drawn:
            drawn.add(own)
            panels.append((entry.finding, view.panel(view.subject)))
            spare -= 1
    return panels[:most]


def _n_beside(entries: dict[Hashable, _Entry]) -> int:
    return sum(entry.beside is not None for entry in entries.values())


def _entry(
    finding: Finding, result: CheckResult, name: Namer, is_flagged: bool, drawn: set[Hashable]
) -> _Entry:
    def views(kinds: Sequence[str]) -> list[View]:
        return [
            View(portrait, curves, result, name, marks_outside=is_flagged)
            for portrait in result.portraits
            if portrait.variable == finding.variable
            for kind in kinds
            for curves in portrait.curves
            if (curves.about.kind, curves.about.by) == (kind, finding.by)
            and (finding.variable, curves.about) not in drawn
        ]

    own = views(_SHOWN_BY.get(finding.diagnosis, ()))
    lead = next((view for view in own if view.curves.outside.any() == is_flagged), None)
    if not is_flagged or finding.explained_by:
        return _Entry(finding, lead, None)
    beside = next(iter([*own, *views(_FOLLOWED_BY.get(finding.diagnosis, ()))]), None)
    is_on_scale = lead is not None and lead.curves.about.kind != "qq"
    return _Entry(finding, lead, None if is_on_scale or beside is lead else beside)


def _lead(entry: _Entry, result: CheckResult, name: Namer) -> p.Panel:
    finding, profile = entry.finding, entry.finding.profile
    is_flagged, leaves = finding.adjusted_pvalue <= result.alpha, profile.outside.any()
    title = _title(entry, result, name)
    if entry.lead:
        return entry.lead.panel(title)
    if is_flagged and profile.rows and result.portraits:
        [portrait] = result.portraits_of(finding.variable)
        return profiles.outliers(title, profile, portrait, name(finding.variable))
    if is_flagged and not leaves and finding.evidence:
        return profiles.evidence(title, finding.evidence)
    if is_flagged and not leaves:
        title += "\nno one point leaves the band, but together they lie too far out"
    elif leaves and not is_flagged:
        title += " among all diagnoses; the band is for this one alone"
    layout: Callable[[str, Profile, str, bool], p.Panel]
    if finding.diagnosis == "correlated outcomes" and len(profile.across) > 1:
        layout = profiles.matrix
    elif profile.positions is None:
        layout = partial(profiles.rows, in_order=finding.diagnosis.startswith("proportional"))
    else:
        layout = profiles.curves if profile.across else profiles.curve
    panel = layout(title, profile, name(profile.axis), is_flagged)
    band = band_legend(result)
    marks = [replace(x, legend=band) if x.visual == "band" else x for x in panel.marks]
    return replace(panel, marks=marks)


def _title(entry: _Entry, result: CheckResult, name: Namer) -> str:
    finding = entry.finding
    evidence = f"p = {finding.adjusted_pvalue:.2g}"
    if finding.adjusted_pvalue <= result.alpha:
        lines = [_renamed(finding, name)]
        lines.append(f"{finding.size}{' (small)' if finding.small else ''}; {evidence}")
        rest = [f"a symptom of {finding.explained_by.partition(' by ')[0]}"] * bool(
            finding.explained_by
        )
        rest += [f"also: {', '.join(entry.also)}"] * bool(entry.also)
        lines += ["; ".join(rest)] * bool(rest)
    else:
        subject = f"{finding.diagnosis} by {name(finding.by)}" if finding.by else finding.diagnosis
        lines = [f"No misfit found: {subject}", evidence]
    if len(result.variables) > 1:
        lines[0] = f"{name(finding.variable)}: {lines[0]}"
    return "\n".join(lines)


def _renamed(finding: Finding, name: Namer) -> str:
    """Return the headline, with the covariates in it under their labels."""
    headline, whole = finding.headline, f" {finding.by}" in finding.headline
    for part in [finding.by] if whole else re.split("[:|]", finding.by):
        head, found, tail = headline.rpartition(f" {part}" if part else "\0")
        headline = f"{head} {name(part)}{tail}" if found else headline
    return headline
