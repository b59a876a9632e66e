"""Plotly's side of the plots."""

import html
from typing import Any

import numpy as np
import plotly.graph_objects as go
from arviz_plots.backend.plotly.core import expand_aesthetic_aliases

from modelcheck.plots.backends import DIVERGING, LEGEND_SIZE
from modelcheck.plots.drawing import Page
from modelcheck.runtime.arguments import Array

_AXIS_ROOM = 62


def escape(text: str) -> str:
    """Keep text from being read as HTML or, in a notebook, as TeX."""
    return html.escape(text, quote=False).replace("$", "&#36;").replace("\n", "<br>")


def heading(text: str) -> str:
    return f"<b>{escape(text)}</b>"


def font_size(dots: float) -> float:
    return dots


def title_style(dots: float) -> dict[str, Any]:
    return {"size": dots, "y": 1, "yanchor": "top", "pad": {"t": 24}}


def figure_kwargs(frame: Page) -> dict[str, Any]:
    margin = _margin(frame)
    across = frame.size[0] - margin["l"] - margin["r"]
    down = frame.size[1] - margin["t"] - margin["b"]
    between = _AXIS_ROOM + 18 * frame.title_lines + 8
    return {
        "figsize": frame.size,
        "figsize_units": "dots",
        "plot_hspace": min((margin["l"] + margin["r"]) / across, 0.6 / frame.cols),
        "vertical_spacing": min(between / max(down, 1), 0.7 / frame.rows),
    }


@expand_aesthetic_aliases
def boxes(left: Array, right: Array, low: Array, high: Array, target: Any, **style: Any) -> Any:
    gap = np.full(len(left), np.nan)
    looks = {"fillcolor": style.pop("color"), "opacity": style.pop("alpha"), "showlegend": False}
    trace = go.Scatter(
        x=np.column_stack([left, right, right, left, left, gap]).ravel(),
        y=np.column_stack([low, low, high, high, low, gap]).ravel(),
        **({"fill": "toself", "mode": "none", "hoverinfo": "skip"} | looks | style),
    )
    target.add_trace(trace)
    return trace


def heatmap(
    x: Array, y: Array, values: Array, limit: float, label: str, target: Any, **style: Any
) -> Any:
    axes = target.figure.get_subplot(target.row, target.col)
    low, high = axes.yaxis.domain
    bar = {
        "title": {"text": label, "side": "right", "font_size": LEGEND_SIZE},
        "x": axes.xaxis.domain[1],
        "y": (low + high) / 2,
        "len": high - low,
        "thickness": 12,
        "tickformat": ".2~g",
    }
    looks = {"colorscale": DIVERGING, "zmin": -limit, "zmax": limit, "colorbar": bar}
    trace = go.Heatmap(x=x, y=y, z=values.T, **(looks | style))
    target.add_trace(trace)
    return trace


def image(pixels: Array, target: Any, **style: Any) -> Any:
    trace = go.Image(z=pixels[::-1], colormodel="rgba", x0=0.5, y0=0.5, **style)
    target.add_trace(trace)
    return trace


def bare(target: Any) -> None:
    target.update_xaxes(visible=False)
    target.update_yaxes(visible=False)


def finish(collection: Any, frame: Page, style: dict[str, Any]) -> None:
    figure = collection.get_viz("figure")
    for label, function, looks in frame.legend:
        figure.add_scatter(x=[None], y=[None], name=label, **_handle(function, **looks))
    place = {"x": 0.5, "xanchor": "center", "y": 0, "yanchor": "bottom", "yref": "container"}
    clicks = {"itemclick": False, "itemdoubleclick": False}
    legend = {"orientation": "h", "font_size": LEGEND_SIZE, "traceorder": "normal"} | place | clicks
    figure.update_layout(
        margin=_margin(frame), legend=legend | style, showlegend=bool(frame.legend)
    )
    for update in (figure.update_xaxes, figure.update_yaxes):
        update(title_standoff=6, zeroline=False, exponentformat="e", minexponent=6)


def _margin(frame: Page) -> dict[str, float]:
    return {
        "l": frame.tick_width + 45,
        "r": 20 + 80 * frame.colorbar,
        "t": 26 + 18 * frame.title_lines + 24 * len(frame.title.splitlines()),
        "b": _AXIS_ROOM + 22 * frame.legend_rows,
    }


@expand_aesthetic_aliases
def _handle(function: str, *, color: Any, alpha: float = 1.0, **style: Any) -> dict[str, Any]:
    if function == "line":
        return {"mode": "lines", "line": {"color": color, "dash": style.get("linestyle")}}
    square = {} if function == "scatter" else {"symbol": "square", "size": 14, "opacity": alpha}
    return {"mode": "markers", "marker": {"color": color} | square}
