"""Bokeh's side of the plots."""

import html
import re
from typing import Any

import numpy as np
import xarray as xr
from arviz_plots.backend.bokeh import core
from arviz_plots.backend.bokeh.core import expand_aesthetic_aliases
from bokeh.layouts import column
from bokeh.models.annotations.legends import ColorBar
from bokeh.models.mappers import LinearColorMapper
from bokeh.models.widgets.markups import Div
from bokeh.palettes import interp_palette

from modelcheck.plots.backends import DIVERGING, LEGEND_SIZE
from modelcheck.plots.drawing import Page
from modelcheck.runtime.arguments import Array

_WORD_JOINER = "\u2060"


def escape(text: str) -> str:
    """Split TeX's delimiters, for which Bokeh has no escape, with an invisible character."""
    return re.sub(r"(?<=\$)(?=\$)|(?<=\\)(?=[\[(])", _WORD_JOINER, text)


def heading(text: str) -> str:
    return f"<b>{html.escape(text).replace('\n', '<br>')}</b>"


def font_size(dots: float) -> float:
    return dots


def title_style(dots: float) -> dict[str, Any]:
    return {"size": dots, "disable_math": True, "align": "center"}


def figure_kwargs(frame: Page) -> dict[str, Any]:
    outside = 24 * (len(frame.title.splitlines()) + frame.legend_rows)
    return {"figsize": (frame.size[0], frame.size[1] - outside), "figsize_units": "dots"}


def scatter(x: Array, y: Array, target: Any, *, size: float, **style: Any) -> Any:
    """Bokeh alone sizes a dot by its diameter."""
    return core.scatter(x, y, target, size=1.2 * size**0.5, **style)


@expand_aesthetic_aliases
def boxes(left: Array, right: Array, low: Array, high: Array, target: Any, **style: Any) -> Any:
    return target.quad(left=left, right=right, bottom=low, top=high, **({"line_width": 0} | style))


def heatmap(
    x: Array, y: Array, values: Array, limit: float, label: str, target: Any, **style: Any
) -> Any:
    colours = LinearColorMapper(
        palette=interp_palette(DIVERGING, 255), low=-limit, high=limit, nan_color="#00000000"
    )
    i, j = (index.ravel() for index in np.indices(values.shape))
    source = {"left": x[i], "right": x[i + 1], "bottom": y[j], "top": y[j + 1]}
    looks = {"color": {"field": "value", "transform": colours}} | style
    target.add_layout(ColorBar(color_mapper=colours, title=label, width=12), "right")
    return target.quad(
        **{name: name for name in source}, source=source | {"value": values.ravel()}, **looks
    )


def image(pixels: Array, target: Any, **style: Any) -> Any:
    height, width = pixels.shape[:2]
    packed = np.ascontiguousarray(pixels[::-1]).view(np.uint32)[..., 0]
    target.frame_width = int(min(target.width - 40, (target.height - 80) * width / height))
    target.frame_height = int(target.frame_width * height / width)
    return target.image_rgba(image=[packed], x=0, y=0, dw=width, dh=height, **style)


def bare(target: Any) -> None:
    target.axis.visible = target.grid.visible = False
    target.outline_line_color = None


def finish(collection: Any, frame: Page, style: dict[str, Any]) -> None:
    if frame.legend:
        items = (
            f'<span style="white-space:nowrap">{_handle(function, **looks)} {label}</span>'
            for label, function, looks in frame.legend
        )
        looks = {"font-size": f"{LEGEND_SIZE}px", "text-align": "center"}
        options: dict[str, Any] = {
            "styles": looks,
            "max_width": int(frame.size[0]),
            "align": "center",
        }
        legend = Div(text=" &emsp; ".join(items), **(options | style))
        collection.viz["figure"] = xr.DataArray(column(collection.get_viz("figure"), legend))


@expand_aesthetic_aliases
def _handle(function: str, *, color: Any, alpha: float = 1.0, **style: Any) -> str:
    dashes = "╍╍" if "linestyle" in style else "━━"
    symbol = {"line": dashes, "scatter": "●"}.get(function, "██")
    return f'<span style="color:{html.escape(str(color))};opacity:{alpha}">{symbol}</span>'
