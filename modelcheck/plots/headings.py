"""The words above the pictures of a check."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from arviz_base.labels import BaseLabeller

from modelcheck.plots.text import shortened
from modelcheck.results.check import CheckResult

type Namer = Callable[[str], str]

_LONGEST_NAME = 30
_KINDS = {"prior": "Prior check: ", "holdout": "Held-out data: "}


def require_check(result: object) -> None:
    """Refuse anything but what `check` returns."""
    if not isinstance(result, CheckResult):
        raise TypeError(
            f"result must come from check, but is a {type(result).__name__}. Other results have "
            "plot_pvalue, plot_witness and plot_compare."
        )


def namer(labeller: Any) -> Namer:
    """Return what writes a variable's or a covariate's name in a plot."""
    rename = (labeller or BaseLabeller()).var_name_to_str
    return lambda name: shortened(rename(name) or name, _LONGEST_NAME)


def heading(result: CheckResult, labeller: Any) -> str:
    """Return the verdict as a figure's title."""
    name = namer(labeller)
    verdict = replace(
        result,
        variables=tuple(map(name, result.variables)),
        findings=tuple(replace(f, variable=name(f.variable)) for f in result.findings),
        priors=tuple(replace(x, variable=name(x.variable)) for x in result.priors),
    ).verdict.removesuffix(".")
    return f"{_KINDS.get(result.kind, '')}{verdict} (p = {result.pvalue:.2g}, {result.calibration})"


def band_legend(result: CheckResult) -> str:
    """Say what the band holds."""
    return f"95% band of the {'prior' if result.kind == 'prior' else 'model'}"
