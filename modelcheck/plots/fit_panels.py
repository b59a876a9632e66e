"""The panels that show a variable's curves against the model's."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from modelcheck.plots import panel as p
from modelcheck.plots.headings import Namer, band_legend
from modelcheck.plots.text import shortened, width
from modelcheck.results.check import CheckResult
from modelcheck.results.portrait import COVARIATE, Curves, Portrait
from modelcheck.runtime.arguments import Array
from modelcheck.stats.summaries import scattered

VISUALS = (
    *("heatmap", "observations", "bars", "band", "reference_line"),
    *("model", "curve", "points", "outside"),
)
OUTSIDE = "outside the band"
_TITLES = {
    "qq": "The residuals of {y}",
    "percentiles": "The percentiles of {y}",
    "histogram": "The distribution of {y}",
    "rootogram": "The counts of {y}",
    "bars": "The categories of {y}",
    "reliability": "Observed against predicted chances of {y}",
    "survival": "Kaplan-Meier curves of {y}",
    "quantiles": "Quantiles of {y}",
    "mean": "The mean of {y}",
    "groups": "{y}",
    "map": "The residuals of {y}",
}
_PERCENTS = (0.1, 1, 10, 50, 90, 99, 99.9)
# Names wider than this in all are read across, as rows.
_WIDEST_TICKS = 36


@dataclass(frozen=True)
class View:
    """One picture of a portrait. ``marks_outside`` is off under a title that finds no misfit."""

    portrait: Portrait
    curves: Curves
    result: CheckResult
    name: Namer
    is_worm: bool = False
    marks_outside: bool = True

    @property
    def has_facets(self) -> bool:
        """Whether its curves are better seen in a panel each."""
        about = self.curves.about
        return about.kind in ("groups", "mean") and len(about.series) > 1

    @property
    def subject(self) -> str:
        """What it shows."""
        about = self.curves.about
        kind = "bars" if about.kind == "mean" and about.series else about.kind
        text = _TITLES[kind].format(y=self.name(self.portrait.variable))
        if about.kind == "groups":
            return f"{text} along {self.name(about.axis)}, by {self.name(about.across)}"
        is_along = about.by and about.kind not in ("reliability", "map")
        return f"{text}, by {self.name(about.by)}" if is_along else text

    @property
    def notes(self) -> list[str]:
        """What it leaves out."""
        about, n = self.curves.about, len(self.portrait.rows[0].values)
        some = [f"from {about.n_rows:,} of {n:,} rows"] * (about.n_rows < n)
        if about.kind == "bars" and "categories" in self.result.by_construction:
            nearly = "nearly " * bool(self.curves.outside.any())
            some.append(f"the model {nearly}fits these by construction")
        return [about.note] * bool(about.note) + some

    @property
    def title(self) -> str:
        """What it shows, and whether the data leave the band."""
        outcome = "the data stay within the band"
        if self.curves.outside.any():
            outcome = "the data leave the band"
            outcome += "" if self.result.flagged else ", as 1 in 20 do by chance"
        return f"{self.subject}\n{'; '.join([outcome, *self.notes])}"

    def panel(self, title: str | None = None) -> p.Panel:
        """Draw it in one panel, with the curves that lie farthest out if there are many."""
        curves, kind = self.curves, self.curves.about.kind
        title = self.title if title is None else "\n".join([title, "; ".join(self.notes)]).strip()
        if kind == "map":
            return self._map(title)
        if kind in ("histogram", "rootogram", "bars"):
            return self._bars(title)
        if kind in ("qq", "percentiles"):
            return self._ordered(title)
        series, most = np.unique(curves.series), 3 if kind == "groups" else len(p.SERIES)
        if len(series) > most:
            curves = curves.only(np.isin(curves.series, curves.farthest(curves.series, most)))
            title = title.replace(curves.about.note or "\0", "").rstrip("; \n")
            title += f"\nonly the {most} farthest out are drawn"
        return self._along(title, curves)

    def facets(self) -> list[p.Panel]:
        """Draw each curve in a panel of its own, all on the same axes."""
        curves, panels = self.curves, []
        prefix = self.name(curves.about.across or self.portrait.variable)
        for i, label in enumerate(curves.about.series):
            own = curves.only(curves.series == i)
            panels.append(self._along(f"{prefix} {shortened(label, 24)}", own, is_facet=True))
        xlim, ylim = (p.limits(*(getattr(x, n) for x in panels), pad=0) for n in ("xlim", "ylim"))
        return [replace(panel, xlim=xlim, ylim=ylim) for panel in panels]

    def _outside(self, x: Array, y: Array, outside: Array) -> list[p.Mark]:
        if not (self.marks_outside and outside.any()):
            return []
        return [p.points("outside", x[outside], y[outside], p.OVER, OUTSIDE, size=24)]

    def _ordered(self, title: str) -> p.Panel:
        """Draw sorted values against those that the model expects."""
        about, _, x, data, model, lower, upper = self.curves
        labels, ticks = (about.axis, self.name(about.quantity)), None
        if about.kind == "qq":
            x, labels = model, (about.axis, about.quantity)
        else:
            shown = [at for at in _PERCENTS if abs(ndtri(at / 100)) < x.max() + 0.2]
            ticks = [float(ndtri(at / 100)) for at in shown], [f"{at:g}" for at in shown]
            if about.quantity != self.portrait.variable:
                labels = about.axis, f"{self.name(self.portrait.variable)},\nobserved minus fitted"
        if self.is_worm:
            data, model, lower, upper = (y - model for y in (data, model, lower, upper))
            labels = about.axis, "observed minus expected"
        marks = [
            p.area("band", x, lower, upper, p.MUTED, band_legend(self.result)),
            p.line("model", x, model, "B2", "model", width=1),
            p.points("points", x, data, p.DATA, "data", size=16),
            *self._outside(x, data, self.curves.outside),
        ]
        return p.Panel(title, marks, p.limits(x), p.limits(data, lower, upper), *labels, ticks)

    def _bars(self, title: str) -> p.Panel:
        """Draw the data's counts as bars, with the model's range on each."""
        about, _, x, *counts = self.curves
        is_root, [step] = about.kind == "rootogram", about.widths
        data, model, lower, upper = np.sqrt(counts) if is_root else counts
        half = step * (0.35 if about.labels else 0.45)
        marks = [
            p.boxes("bars", (x - half, x + half, 0, data), p.DATA, "data", 0.45),
            p.boxes(
                "band",
                (x - half / 2, x + half / 2, lower, upper),
                "B2",
                band_legend(self.result),
                0.4,
            ),
            p.line(
                "model",
                *p.segments(x - half / 2, x + half / 2, model, model),
                p.STRONG,
                "model",
                width=1,
            ),
            *self._outside(x, data, self.curves.outside),
        ]
        top = 1.06 * max(data.max(), upper.max())
        xlim, axis = (x[0] - 0.7 * step, x[-1] + 0.7 * step), self.name(about.axis)
        panel = p.Panel(title, marks, xlim, (0, top), axis, "count", p.whole_ticks(x))
        if is_root:
            places = np.unique([float(f"{v:.1g}") for v in np.rint(np.linspace(0, top, 6) ** 2)])
            places = places[places <= top**2]
            ticks = list(np.sqrt(places)), [f"{v:,.0f}" for v in places]
            return replace(panel, yticks=ticks, ylabel="count, on a root scale")
        return _labelled(panel, about.labels)

    def _along(self, title: str, curves: Curves, is_facet: bool = False) -> p.Panel:
        """Draw curves along numbers, or points by name, over the observations."""
        about, series = curves.about, np.unique(curves.series).astype(int)
        is_coloured = len(series) > 1 and about.kind != "quantiles"
        marks, key, seen = [], [], [np.empty((2, 0))]
        for i, number in enumerate(series):
            own, colour = curves.only(curves.series == number), p.SERIES[i * is_coloured]
            if is_coloured:
                label, whose = (
                    about.series[number],
                    self.name(about.across or self.portrait.variable),
                )
                key.append((label if label[:1].isalpha() else f"{whose} {label}", colour))
            if about.labels:
                own = own._replace(x=own.x + 0.8 * ((i + 0.5) / len(series) - 0.5) * is_coloured)
            marks += self._curve(own, colour, len(series) if is_coloured else 0)
            if about.kind == "groups" or i == 0:
                x, y = self._observations(about.spans[number] if about.spans else None)
                seen.append(np.array([x, y]))
                size, alpha = (12, 0.45) if len(x) <= 300 else (5, 0.3)
                shade = colour if is_coloured else "B2"
                if len(x):
                    marks.append(p.points("observations", x, y, shade, size=size, alpha=alpha))
        x, y = np.hstack(seen)
        xlim, ylim = _near(curves.x, x, 0.3), _near(np.ravel(curves[3:]), y, 0.6)
        beyond = (x < xlim[0]) | (x > xlim[1]) | (y < ylim[0]) | (y > ylim[1])
        if beyond.any():
            title += f"\n({max(beyond.mean(), 0.01):.0%} lie beyond the axes)"
        if about.kind == "survival":
            xlim, ylim = (curves.x.min() - about.widths[0], curves.x.max()), (-0.02, 1.03)
        elif about.kind == "reliability":
            xlim = ylim = p.limits(curves.x, *curves[3:])
        quantity = about.quantity.replace(self.portrait.variable, self.name(self.portrait.variable))
        quantity = "share" if is_facet and about.kind == "mean" else quantity
        quantity += ": 10%, median, 90%" * (about.kind == "quantiles")
        ticks = self._dates(xlim) or p.whole_ticks(x if x.size else curves.x)
        panel = p.Panel(title, marks, xlim, ylim, self.name(about.axis), quantity, ticks)
        if about.kind == "survival":
            panel = replace(panel, yticks=((0, 0.5, 1), ("0", "0.5", "1")))
        return replace(_labelled(panel, about.labels), key=key)

    def _curve(self, own: Curves, colour: str, n_coloured: int) -> list[p.Mark]:
        about, _, x, data, model, lower, upper = own
        shade, alpha = (colour, 0.18) if n_coloured else (p.MUTED, 0.35)
        band, legend = band_legend(self.result), "data"
        outside = self._outside(x, data, own.outside)
        if about.labels or len(x) == 1:
            half = (
                0.35 / max(n_coloured, 1) if about.labels else 0.02 * (np.ptp(self.curves.x) or 1)
            )
            return [
                p.boxes("band", (x - half, x + half, lower, upper), shade, band, alpha),
                p.line(
                    "model", *p.segments(x - half, x + half, model, model), "B2", "model", width=1
                ),
                p.points("points", x, data, colour, legend, size=24),
                *outside,
            ]
        outer: dict[str, Any] = {}
        thin: dict[str, Any] = {"width": 1, "linestyle": p.DASHED} if n_coloured else {"width": 1}
        if about.kind == "quantiles" and own.series[0] != 1:
            outer, legend = {"width": 1.5, "linestyle": p.DASHED}, "data, 10% and 90%"
        if about.kind == "survival":
            x = np.repeat(np.append(x[0] - about.widths[0], x), 2)[1:]
            data, model, lower, upper = (np.repeat(np.append(1, y), 2)[:-1] for y in own[3:])
        return [
            p.area("band", x, lower, upper, shade, band, alpha),
            p.line(
                "model",
                x,
                model,
                colour if n_coloured else "B2",
                "model",
                **thin,
            ),
            p.line("curve", x, data, colour, legend, **outer),
            *outside,
        ]

    def _column(self, name: str) -> Array:
        values = self.portrait.columns[COVARIATE + name]
        return np.asarray(getattr(values, "codes", values), float)

    def _observations(self, span: tuple[float, float] | None) -> Array:
        """Return the two coordinates of some observations, or of none where they would not help."""
        about, columns = self.curves.about, self.portrait.columns
        is_amount = about.kind != "survival" and not self.portrait.categories
        if about.labels or not is_amount:
            return np.empty((2, 0))
        if COVARIATE + about.axis in columns:
            x = self._column(about.axis)
        elif about.axis == "fitted mean":
            x = columns["fitted"]
        else:
            return np.empty((2, 0))
        rows = np.arange(len(x))
        if span:
            across = self._column(about.across)
            rows = np.flatnonzero((across >= span[0]) & (across <= span[1]))
        rows = rows[p.thinned(len(rows), 400 if span else 1500)]
        y = columns["observed"][rows]
        return np.array([x[rows], y + 0.6 * (scattered(rows) - 0.5) * (y.dtype.kind in "iu")])

    def _dates(self, xlim: p.Limits) -> p.Ticks | None:
        axis = self.curves.about.axis
        if axis not in dict(self.portrait.origins):
            return None
        places, is_long = np.linspace(*xlim, 7)[1::2], np.ptp(xlim) > 6
        places = np.rint(places) if is_long else places
        dates = self.portrait.dated(axis, places)
        return list(places), list(dates.strftime("%Y-%m-%d" if is_long else "%m-%d %H:%M"))

    def _map(self, title: str) -> p.Panel:
        """Colour each tile's mean residual, and outline the tiles that leave the band."""
        curves = self.curves
        about, places = curves.about, (curves.x, curves.series)
        at = tuple(
            np.rint((x - x.min()) / w).astype(int)
            for x, w in zip(places, about.widths, strict=True)
        )
        x, y = (
            v.min() + w * (np.arange(i.max() + 2) - 0.5)
            for v, w, i in zip(places, about.widths, at, strict=True)
        )
        values, outside = (
            np.full((len(x) - 1, len(y) - 1), np.nan),
            np.zeros((len(x) - 1, len(y) - 1), bool),
        )
        values[at], outside[at] = curves.data - curves.model, curves.outside
        limit = float(max(np.nanmax(np.abs(values)), np.median(curves.upper - curves.model)))
        sites = np.array([self._column(about.axis), self._column(about.quantity)])
        sites = sites[:, p.thinned(sites.shape[1], 1000)]
        marks = [
            p.Mark("heatmap", "heatmap", (x, y, values, limit, "mean residual, in sd")),
            p.points(
                "observations", sites[0], sites[1], "#222222", "observations", size=4, alpha=0.5
            ),
        ]
        if self.marks_outside and outside.any():
            marks.append(
                p.line("outside", *p.outline(outside, x, y), "#222222", "tiles outside the band")
            )
        names = self.name(about.axis), self.name(about.quantity)
        return p.Panel(title, marks, p.limits(x, pad=0.02), p.limits(y, pad=0.02), *names)


def _near(curves: Array, dots: Array, spare: float) -> p.Limits:
    """Hold the curves and most of the dots. A few far ones must not flatten the curves."""
    if not dots.size:
        return p.limits(curves)
    low, high = p.limits(curves, np.quantile(dots, [0.1, 0.9]), pad=spare)
    return p.limits(curves, dots[(dots >= low) & (dots <= high)], pad=0.04)


def _labelled(panel: p.Panel, labels: tuple[str, ...]) -> p.Panel:
    """Name the places 0, 1, ... of the first axis. If the names need room, they become rows."""
    if not labels:
        return panel
    if len(labels) * max(width(label) + 1 for label in labels) <= _WIDEST_TICKS:
        ticks = list(range(len(labels))), list(labels)
        return replace(panel, xlim=(-0.6, len(labels) - 0.4), xticks=ticks)
    marks = []
    for mark in panel.marks:
        half = len(mark.arguments) // 2
        turned = (*mark.arguments[half:], *(-x for x in mark.arguments[:half]))
        marks.append(replace(mark, arguments=turned))
    rows = p.named_rows(labels)
    return p.Panel(panel.title, marks, panel.ylim, xlabel=panel.ylabel, ylabel=panel.xlabel, **rows)
