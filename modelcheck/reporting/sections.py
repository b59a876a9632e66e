"""Sort the pictures of a check into the parts of its report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from modelcheck.plots.findings import finding_panels
from modelcheck.plots.fit import usual_views
from modelcheck.plots.fit_panels import View
from modelcheck.plots.headings import namer
from modelcheck.reporting.figures import Picture, pictures
from modelcheck.results.check import CheckResult
from modelcheck.results.comparison import Comparison
from modelcheck.results.finding import Finding

_MOST_VARIABLES, _MOST_PANELS = 6, 6


@dataclass(frozen=True)
class Sections:
    """The data against the model, each cause with its pictures, and those of other findings.

    ``fit`` has the usual picture of each variable, and ``more`` any that complete its row.
    """

    fit: Sequence[Picture]
    more: Sequence[Picture]
    causes: Sequence[tuple[Finding, Sequence[Picture]]]
    others: Sequence[Picture]


def of_check(result: CheckResult) -> Sections:
    """Draw one check."""
    # Those that misfit come first, since only a few variables are shown.
    variables = list(dict.fromkeys([*(f.variable for f in result.flagged), *result.variables]))
    usual, more = usual_views(result, variables[:_MOST_VARIABLES]), []
    if len(usual) == 1:
        portrait, first = usual[0].portrait, usual[0].curves.about
        # The residuals of categories say little, and their shares along a covariate more.
        kind = "mean" if portrait.categories else "histogram" if result.priors else "qq"
        found = [x for x in portrait.curves if x.about.kind == kind and x.about != first]
        more = [replace(usual[0], curves=curves) for curves in found[:1]]
    return _sections(result, usual, more, result.findings)


def of_comparison(result: Comparison) -> list[Sections]:
    """Draw each model with its causes alone, and all in the same picture if they share one."""
    checks = list(result.checks.values())
    usual = [usual_views(check, check.variables[:1]) for check in checks]
    kept = [{x.about[:2]: x for v in views for x in v.portrait.curves} for views in usual]
    # The last model predicts worst, so its own first picture shows most.
    if shared := [key for key in kept[-1] if all(key in own for own in kept)]:
        usual = [[replace(v, curves=own[shared[0]])] for [v], own in zip(usual, kept, strict=True)]
    return [_sections(x, views, [], x.causes) for x, views in zip(checks, usual, strict=True)]


def _sections(
    result: CheckResult, usual: Sequence[View], more: Sequence[View], findings: Sequence[Finding]
) -> Sections:
    panels = finding_panels(result, findings, _MOST_PANELS, namer(None), [])
    drawn = list(zip(panels, pictures([panel for _, panel in panels]), strict=True))
    causes = result.causes
    return Sections(
        pictures([view.panel() for view in usual]),
        pictures([view.panel() for view in more]),
        [(cause, [x for (f, _), x in drawn if f is cause]) for cause in causes],
        [x for (f, _), x in drawn if not any(f is cause for cause in causes)],
    )
