"""Matplotlib's side of the plots."""

from typing import Any

import numpy as np
from arviz_plots.backend.matplotlib.core import expand_aesthetic_aliases
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import AutoLocator

from modelcheck.plots.backends import DIVERGING, LEGEND_SIZE
from modelcheck.plots.drawing import Page
from modelcheck.runtime.arguments import Array


def escape(text: str) -> str:
    """Keep dollar signs from starting mathematics."""
    return text.replace("$", r"\$")


heading = escape


def font_size(dots: float) -> float:
    return 0.72 * dots


def title_style(dots: float) -> dict[str, Any]:
    return {"size": font_size(dots), "fontweight": "bold"}


def figure_kwargs(frame: Page) -> dict[str, Any]:
    return {"figsize": np.divide(frame.size, 100), "layout": "constrained"}


@expand_aesthetic_aliases
def boxes(left: Array, right: Array, low: Array, high: Array, target: Any, **style: Any) -> Any:
    corners = np.transpose([(left, low), (right, low), (right, high), (left, high)], (2, 0, 1))
    style = {"linewidth": 0} | style
    return target.add_collection(PolyCollection(list(corners), **style))


def heatmap(
    x: Array, y: Array, values: Array, limit: float, label: str, target: Any, **style: Any
) -> Any:
    colours = LinearSegmentedColormap.from_list("witness", DIVERGING)
    style = {"cmap": colours, "vmin": -limit, "vmax": limit, "rasterized": True} | style
    mesh = target.pcolormesh(x, y, values.T, **style)
    bar = target.figure.colorbar(mesh, ax=target, format="%.2g")
    bar.set_label(label, size=font_size(LEGEND_SIZE))
    bar.ax.tick_params(labelsize=font_size(LEGEND_SIZE))
    return mesh


def image(pixels: Array, target: Any, **style: Any) -> Any:
    extent = (0, pixels.shape[1], 0, pixels.shape[0])
    return target.imshow(pixels, **({"extent": extent, "interpolation": "nearest"} | style))


def bare(target: Any) -> None:
    target.set_axis_off()


def finish(collection: Any, frame: Page, style: dict[str, Any]) -> None:
    figure = collection.get_viz("figure")
    figure.get_layout_engine().set(w_pad=0.08, h_pad=0.06)
    for target in collection.viz["plot"].values:
        for axis in (target.xaxis, target.yaxis):
            axis.get_offset_text().set_fontsize(font_size(LEGEND_SIZE))
        # Numbers of many digits would run together.
        if isinstance(target.xaxis.get_major_locator(), AutoLocator):
            target.locator_params(axis="x", nbins=6)
    if frame.legend:
        options = {
            "loc": "outside lower center",
            "ncols": frame.legend_columns,
            "frameon": False,
            "fontsize": font_size(LEGEND_SIZE),
        }
        handles = [_handle(function, **looks) for _, function, looks in frame.legend]
        figure.legend(handles, [label for label, *_ in frame.legend], **(options | style))


@expand_aesthetic_aliases
def _handle(function: str, *, color: Any, alpha: float = 1.0, **style: Any) -> Any:
    if function == "line":
        return Line2D([], [], color=color, alpha=alpha, linestyle=style.get("linestyle", "-"))
    if function == "scatter":
        return Line2D([], [], color=color, marker="o", markersize=5, linestyle="none")
    return Patch(color=color, alpha=alpha, linewidth=0)
