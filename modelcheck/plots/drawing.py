"""Turn panels into an ArviZ ``PlotCollection``."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from threading import RLock
from types import ModuleType
from typing import Any

import numpy as np
import xarray as xr
from arviz_base import rcParams
from arviz_plots import PlotCollection

from modelcheck.plots.panel import Limits, Mark, Panel
from modelcheck.plots.text import shortened, width, wrapped
from modelcheck.runtime.arguments import count, one_of
from modelcheck.runtime.settings import keeping_warnings

BACKENDS = ("matplotlib", "plotly", "bokeh", "none")
TEXT_VISUALS = ("title", "xlabel", "ylabel", "ticklabels", "key", "legend", "figure_title")

# Sizes are in dots, at 100 to the inch.
PANEL_SIZE = (450, 270)
_NARROWEST = 680
_TITLE_SIZE, _LABEL_SIZE, _TICK_SIZE = 14, 13, 12
_CHARACTER = 0.6
_LONGEST_TICK, _LONGEST_KEY = 24, 22
_KEY_ROW = 0.075
_MAPPED_VISUALS = ("curve", "points", "distribution", "estimate")

_DRAWING = RLock()

type Visuals = Mapping[str, Mapping[str, Any] | bool]


@dataclass(frozen=True)
class Page:
    """What a backend needs to arrange a figure around its panels."""

    rows: int
    cols: int
    size: tuple[float, float]
    title: str
    title_lines: int
    tick_width: float
    colorbar: bool
    legend: Sequence[tuple[str, str, dict[str, Any]]]

    @property
    def legend_columns(self) -> int:
        """How many entries of the legend fit side by side."""
        widest = max((width(label) for label, *_ in self.legend), default=0)
        return max(1, int(self.size[0] // (55 + _CHARACTER * _TICK_SIZE * widest)))

    @property
    def legend_rows(self) -> int:
        """How many rows the legend takes."""
        return -(-len(self.legend) // self.legend_columns)


@contextmanager
def drawing_alone() -> Iterator[None]:
    """Wait for other threads to finish drawing: matplotlib's settings and figures are global."""
    with keeping_warnings(), _DRAWING:
        yield


@drawing_alone()
def draw(
    panels: Sequence[Panel],
    known_visuals: Collection[str],
    *,
    title: str = "",
    panel_size: tuple[float, float] = PANEL_SIZE,
    plot_collection: PlotCollection | None = None,
    backend: str | None = None,
    visuals: Visuals | None = None,
    aes_by_visuals: Mapping[str, Sequence[str]] | None = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Draw each panel on its own facet of the dimension ``panel``."""
    styles = _read_visuals(visuals, [*known_visuals, *TEXT_VISUALS])
    if backend is None:
        backend = rcParams["plot.backend"] if plot_collection is None else plot_collection.backend
    one_of("backend", backend, BACKENDS)
    extras = import_module(f"modelcheck.plots.backends.{backend}")
    core = import_module(f"arviz_plots.backend.{backend}")
    panels = [
        replace(panel, marks=[m for m in panel.marks if styles[m.visual] is not False])
        for panel in panels
    ]
    data = xr.Dataset({"result": ("panel", np.arange(len(panels)))}, {"panel": range(len(panels))})
    own = plot_collection is None
    figure_kwargs = dict(pc_kwargs.pop("figure_kwargs", None) or {})
    cols = pc_kwargs.pop("col_wrap", None) or (2 if len(panels) == 4 else 3)
    cols = min(len(panels), count("col_wrap", cols))
    panels, frame = _arranged(panels, title, cols, panel_size, figure_kwargs, styles)
    if plot_collection is None:
        plot_collection = PlotCollection.wrap(
            data,
            cols=["panel"],
            col_wrap=cols,
            backend=backend,
            figure_kwargs=extras.figure_kwargs(frame) | figure_kwargs,
            **pc_kwargs,
        )
    else:
        _require_facets(plot_collection, len(panels), backend)
    marks = [[*panel.marks, *_text_marks(panel, extras)] for panel in panels]
    for visual in (*known_visuals, *TEXT_VISUALS):
        if any(m.visual == visual for some in marks for m in some) and styles[visual] is not False:
            default = plot_collection.aes_set if visual in _MAPPED_VISUALS else ()
            mapped = (aes_by_visuals or {}).get(visual, default)
            plot_collection.map(
                partial(_draw_marks, marks, visual, styles[visual], (extras, core)),
                visual,
                data=data.reindex_like(plot_collection.viz["plot"]),
                ignore_aes=plot_collection.aes_set - set(mapped),
            )
    for i, panel in enumerate(panels):
        target = plot_collection.get_target("result", {"panel": i})
        core.xlim(panel.xlim, target)
        core.ylim(panel.ylim, target)
        if not panel.xlabel:
            extras.bare(target)
    if own:
        extras.finish(plot_collection, frame, styles["legend"] or {})
        if frame.title:
            style = extras.title_style(_TITLE_SIZE + 2) | (styles["figure_title"] or {})
            plot_collection.add_title(extras.heading(frame.title), **style)
    return plot_collection


def _read_visuals(visuals: Visuals | None, known: Sequence[str]) -> dict[str, Any]:
    styles: dict[str, Any] = {name: {} for name in known}
    for name, style in (visuals or {}).items():
        one_of("visuals", name, known)
        if not isinstance(style, Mapping | bool):
            raise TypeError(
                f"visuals[{name!r}] is {style!r}. Use a dictionary of styles, or False."
            )
        styles[name] = dict(style) if isinstance(style, Mapping) else style and {}
    return styles


def _require_facets(collection: PlotCollection, n_panels: int, backend: str) -> None:
    plots = collection.viz["plot"]
    found = plots.sizes.get("panel", 0) if collection.facet_dims else 1
    if found < n_panels or collection.facet_dims - {"panel"} or collection.backend != backend:
        raise ValueError(
            f"plot_collection must be a {backend} one with {n_panels} facet(s), numbered from 0 "
            f"along 'panel', but is a {collection.backend} one with {dict(plots.sizes)}."
        )


def _arranged(
    panels: Sequence[Panel],
    title: str,
    cols: int,
    wanted: tuple[float, float],
    figure_kwargs: dict[str, Any],
    styles: Any,
) -> tuple[list[Panel], Page]:
    """Fit all text to the figure's size, which is taken out of ``figure_kwargs`` or chosen."""
    rows, size = -(-len(panels) // cols), figure_kwargs.pop("figsize", None)
    dots = 100 if figure_kwargs.pop("figsize_units", "inches") == "inches" else 1
    colorbar = any(mark.function == "heatmap" for panel in panels for mark in panel.marks)
    ticks = [shortened(x, _LONGEST_TICK) for p in panels if p.yticks for x in p.yticks[1]]
    tick_width = _CHARACTER * _TICK_SIZE * max([6, *map(width, ticks)])
    tallest = 70 + 18 * max(len(p.yticks[0]) if p.yticks else 0 for p in panels)
    margins = tick_width + 45 + 75 * colorbar
    across = (
        size[0] * dots / cols
        if size
        else max(wanted[0], margins + 2 / 3 * wanted[0], _NARROWEST / cols)
    )
    down = size[1] * dots / rows - 100 if size else max(wanted[1] + 60 * colorbar, tallest)
    room = max(across - margins, 100) / _CHARACTER
    panels = [
        replace(
            panel,
            ylim=_with_room_for_key(panel),
            title=wrapped(panel.title, room / _TITLE_SIZE),
            xlabel=wrapped(panel.xlabel, room / _LABEL_SIZE, 2),
            ylabel=wrapped(panel.ylabel, max(down - 55, 100) / (_CHARACTER * _LABEL_SIZE), 2),
        )
        for panel in panels
    ]
    entries: dict[str, tuple[str, str, dict[str, Any]]] = {}
    for mark in (mark for panel in panels for mark in panel.marks):
        if mark.legend and styles["legend"] is not False:
            looks = mark.style | styles[mark.visual]
            entries.setdefault(mark.legend, (mark.legend, mark.function, looks))
    title = "" if styles["figure_title"] is False else title
    title = wrapped(title, (across * cols - 40) / (1.1 * _CHARACTER * (_TITLE_SIZE + 2)))
    lines = max(len(panel.title.splitlines()) for panel in panels)
    legend = list(entries.values())
    frame = Page(rows, cols, (across * cols, 0), title, lines, tick_width, colorbar, legend)
    height = rows * (down + 18 * lines) + 24 * (len(title.splitlines()) + frame.legend_rows)
    return panels, replace(frame, size=(across * cols, size[1] * dots if size else height))


def _with_room_for_key(panel: Panel) -> Limits:
    (low, high), share = panel.ylim, _KEY_ROW * -(-len(panel.key) // 2)
    return low, high + (high - low) * share / (1 - share)


def _text_marks(panel: Panel, extras: ModuleType) -> list[Mark]:
    marks = [
        Mark(name, name, (extras.escape(text),), {"size": extras.font_size(size)})
        for name, text, size in (
            ("title", panel.title, _TITLE_SIZE),
            ("xlabel", panel.xlabel, _LABEL_SIZE),
            ("ylabel", panel.ylabel, _LABEL_SIZE),
        )
        if text
    ]
    for name, ticks in (("xticks", panel.xticks), ("yticks", panel.yticks)):
        if ticks:
            labels = [extras.escape(shortened(label, _LONGEST_TICK)) for label in ticks[1]]
            marks.append(Mark("ticklabels", name, (list(ticks[0]), labels)))
    size = {"size": extras.font_size(_TICK_SIZE)}
    (left, right), (low, high) = panel.xlim, panel.ylim
    for i, (text, colour) in enumerate(panel.key):
        x, y = (
            left + (0.02 + 0.5 * (i % 2)) * (right - left),
            high - _KEY_ROW * (i // 2 + 0.3) * (high - low),
        )
        looks = size | {"color": colour, "horizontal_align": "left", "vertical_align": "top"}
        marks.append(
            Mark("key", "text", (x, y, extras.escape(shortened(text, _LONGEST_KEY))), looks)
        )
    return [*marks, Mark("ticklabels", "ticklabel_props", (), size)]


def _draw_marks(
    marks: Sequence[Sequence[Mark]],
    visual: str,
    style: Mapping[str, Any],
    modules: Sequence[ModuleType],
    panel: xr.DataArray,
    target: Any,
    **aes: Any,
) -> Any:
    """Draw one visual of one panel, and return its last artist."""
    artist = np.empty((), dtype=object)
    for mark in marks[int(panel.item())]:
        if mark.visual == visual:
            function = next(getattr(m, mark.function) for m in modules if hasattr(m, mark.function))
            artist[()] = function(*mark.arguments, target, **(mark.style | aes | dict(style)))
    return artist
