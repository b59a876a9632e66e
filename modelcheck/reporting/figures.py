"""Panels as pictures that a page can hold."""

import base64
import io
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from matplotlib import pyplot

from modelcheck.plots.drawing import draw, drawing_alone
from modelcheck.plots.panel import Panel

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


@drawing_alone()
def pictures(panels: Sequence[Panel], visuals: Collection[str]) -> list[Picture]:
    """Draw each panel on its own, so that they can stack on a narrow screen."""
    with pyplot.style.context(["default", _STYLE]), pyplot.ioff(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        return [_picture(panel, visuals) for panel in panels]


def _picture(panel: Panel, visuals: Collection[str]) -> Picture:
    size = {"figsize": (4.5, 3.9)}
    figure = draw([panel], visuals, backend="matplotlib", figure_kwargs=size).get_viz("figure")
    svg = io.BytesIO()
    try:
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date"]))
    finally:
        pyplot.close(figure)
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Picture(source, panel.title.replace("\n", "; "))
