"""Panels as pictures that a page can hold."""

import base64
import io
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from matplotlib import pyplot

from modelcheck.plots import check, compare, impact
from modelcheck.plots.drawing import draw, drawing_alone
from modelcheck.plots.panel import Panel
from modelcheck.results.comparison import Comparison
from modelcheck.results.impact import ImpactResult

_WIDTH, _HEIGHT = 450, 410
_STYLE = {
    # Text stays text, so the reader's browser supplies any glyph that matplotlib's font lacks.
    "svg.fonttype": "none",
    "svg.hashsalt": "modelcheck",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@dataclass(frozen=True)
class Picture:
    """An SVG as a data address, and what it shows in words."""

    source: str
    description: str
    width: int
    height: int


def of_comparison(result: Comparison) -> list[Picture]:
    """Draw the panels of `plot_compare`."""
    return pictures(compare.compare_panels(result), compare.VISUALS)


def of_impact(result: ImpactResult) -> list[Picture]:
    """Draw the panels of `plot_impact`."""
    return pictures(impact.impact_panels(result), impact.VISUALS)


@drawing_alone()
def pictures(panels: Sequence[Panel], visuals: Collection[str] = check.VISUALS) -> list[Picture]:
    """Draw each panel on its own, so that they can stack on a narrow screen."""
    with pyplot.style.context(["default", _STYLE]), pyplot.ioff(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        return [_picture(panel, visuals) for panel in panels]


def _picture(panel: Panel, visuals: Collection[str]) -> Picture:
    # Named rows run down from zero, and need only as much room as there are of them.
    rows = len(panel.yticks[0]) if panel.yticks and max(panel.yticks[0]) == 0 else 0
    height = (220 + 19 * rows if rows else _HEIGHT) + 18 * max(0, panel.title.count("\n") - 1)
    size = {"figsize": (_WIDTH / 100, height / 100)}
    figure = draw([panel], visuals, backend="matplotlib", figure_kwargs=size).get_viz("figure")
    svg = io.BytesIO()
    try:
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date"]))
    finally:
        pyplot.close(figure)
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Picture(source, panel.title.replace("\n", "; "), _WIDTH, height)
