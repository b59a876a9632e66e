"""Witnesses that are drawn along one axis."""

from dataclasses import replace
from typing import Any

import numpy as np

from modelcheck.plots import panel as p
from modelcheck.results.witness import Witness
from modelcheck.runtime.arguments import Array

MORE, FEWER = "more data than expected", "fewer data than expected"
_MOST_BARS = 45
# Rates are left out where the data are this much thinner than at their thickest.
_THIN = 0.01
_RUG: dict[str, Any] = {"width": 1, "alpha": 0.5}


def curve_panels(witness: Witness) -> list[p.Panel]:
    """Show data and model above the witness, as densities or, for whole numbers, as bars."""
    x, rows = witness.grid["axis_0"].values, witness.observations["position"].values[:, 0]
    is_data = witness.observations["is_data"].values
    curves = {str(name): array.values for name, array in witness.grid.items()}
    shown = rows[(rows >= x[0]) & (rows <= x[-1])]
    bars = shown.size > 0 and not (rows % 1).any() and np.ptp(shown) <= _MOST_BARS
    if bars:
        whole = np.arange(shown.min(), shown.max() + 1)
        curves = {name: np.interp(whole, x, curve) for name, curve in curves.items()}
        shares = {
            name: np.histogram(sample, p.cell_edges(whole))[0] / sample.size
            for name, sample in (("data_density", rows[is_data]), ("model_density", rows[~is_data]))
            if sample.size and name in curves
        }
        # Bars show plain shares, so the samples stand in for densities that were smoothed.
        if shares and not np.allclose(shares["data_density"], curves["data_density"], atol=1e-3):
            curves |= shares
        x = whole
    lower = _witness_panel(witness, x, curves, bars)
    data, marks = rows[is_data], []
    heights = [curves[name] for name in ("data_density", "model_density") if name in curves]
    if not heights:
        return [replace(lower, marks=[*lower.marks, _rug(data, lower.ylim)])]
    top = 1.08 * np.max(heights) or 1.0
    names = (("data", p.DATA), ("model", p.MODEL))
    for i, (height, (name, colour)) in enumerate(zip(heights, names, strict=False)):
        left, step = x - 0.4 + 0.4 * i, 0.8 / len(heights)
        marks.append(
            p.boxes(name, (left, left + step, 0, height), colour, name, 0.9)
            if bars
            else p.line(name, x, height, colour, name)
        )
    ylim = (0 if bars else -0.07 * top, top)
    title = "Data and model" if len(heights) > 1 else "Data"
    if beyond := np.count_nonzero((data < lower.xlim[0]) | (data > lower.xlim[1])):
        title += f" ({beyond} beyond the axis)"
    marks += [] if bars else [_rug(data, ylim)]
    upper = replace(
        lower, title=title, marks=marks, ylim=ylim, ylabel="share" if bars else "density"
    )
    return [upper, lower]


def binary_panels(witness: Witness) -> list[p.Panel]:
    """Show the rate of a binary response's higher value along a covariate, and its witness."""
    grid, x = witness.grid, witness.grid["axis_0"].values
    event = f"{witness.axes[1]} = {grid['axis_1'].values[1]:g}"
    curves = {str(name): array.values[:, 1] for name, array in grid.items()}
    bars = len(x) <= 8
    lower, marks = _witness_panel(witness, x, curves, bars), []
    mass = grid["data_density"].values.sum(axis=1)
    for name, colour in (("data", p.DATA), ("model", p.MODEL)):
        total = np.where(
            mass > _THIN * mass.max(), grid[f"{name}_density"].values.sum(axis=1), np.nan
        )
        rate = curves[f"{name}_density"] / np.maximum(total, 1e-300)
        marks.append((p.points if bars else p.line)(name, x, rate, colour, name))
    places = witness.observations["position"].values[witness.observations["is_data"].values]
    places = places[p.thinned(len(places))]
    level = (places[:, 1] > grid["axis_1"].values.mean()).astype(float)
    marks.append(
        p.line(
            "rug", *p.segments(places[:, 0], places[:, 0], level - 0.02, level + 0.02), "B2", **_RUG
        )
    )
    upper = replace(
        lower, title="Data and model", marks=marks, ylim=(-0.05, 1.05), ylabel=f"share with {event}"
    )
    return [upper, replace(lower, ylabel=f"witness at {event}")]


def _rug(data: Array, ylim: p.Limits) -> p.Mark:
    places = np.concatenate([data[p.thinned(len(data))], [data.min(), data.max()]])
    low, high = ylim[0] + np.array([0.01, 0.05]) * (ylim[1] - ylim[0])
    return p.line("rug", *p.segments(places, places, low, high), "B2", **_RUG)


def _witness_panel(witness: Witness, x: Array, curves: dict[str, Array], bars: bool) -> p.Panel:
    values, low, high = (curves[name] for name in ("witness", "lower", "upper"))
    edges, ylim = p.cell_edges(x), p.limits(values, low, high, pad=0.1)
    xlim, band = (edges[0], edges[-1]), f"{witness.band_prob:.0%} simultaneous band"
    marks = [p.zero_line(xlim, 0)]
    if bars:
        marks.append(p.boxes("band", (edges[:-1], edges[1:], low, high), p.MUTED, band))
        marks.append(p.line("curve", *p.segments(x, x, 0, values), p.STRONG))
        marks.append(p.points("points", x, values, p.STRONG, "witness"))
    else:
        marks.append(p.area("band", x, low, high, p.MUTED, band))
        marks.append(p.line("curve", x, values, p.STRONG, "witness"))
    for outside, colour, legend in ((values > high, p.OVER, MORE), (values < low, p.UNDER, FEWER)):
        if outside.any():
            ends = edges[np.flatnonzero(np.diff(outside, prepend=False, append=False))]
            marks.append(p.boxes("region", (ends[::2], ends[1::2], *ylim), colour, legend, 0.2))
    leaves = ((values > high) | (values < low)).any()
    title = f"The witness {'leaves' if leaves else 'stays within'} its band"
    ticks = p.whole_ticks(x) if bars else None
    return p.Panel(title, marks, xlim, ylim, witness.axes[0], "witness, data minus model", ticks)
