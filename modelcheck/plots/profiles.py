"""The panels that show one finding's profile."""

import numpy as np

from modelcheck.plots import panel as p
from modelcheck.plots.text import shortened
from modelcheck.results.finding import Profile
from modelcheck.runtime.arguments import Array

_BAND, _DATA, _OUTSIDE = "95% band if the model holds", "data minus model", "outside the band"
_MOST_ROWS = 10
_MOST_CURVES = 4
_MOST_NAMED_ITEMS = 12
_LONGEST_LEGEND = 24


def curve(title: str, profile: Profile, axis: str, flagged: bool) -> p.Panel:
    """Draw a curve over numbers, or stems over lags."""
    x, values, band = np.asarray(profile.positions), profile.values, profile.band
    outside = flagged & (np.abs(profile.reach) > 1)
    if profile.axis == "normal score":
        # The scores' grid reaches far beyond most data, and is flat there.
        far = np.abs(x[np.abs(values) > 0.02 * np.abs(values).max()]).max(initial=3.0)
        x, values, band, outside = (a[np.abs(x) <= far + 0.5] for a in (x, values, band, outside))
    if profile.axis == "lag" or np.ptp(x) == 0:
        step = np.diff(x).min() if np.ptp(x) else abs(x[0]) or 1.0
        xlim = (x.min() - 0.7 * step, x.max() + 0.7 * step)
        marks = [
            p.boxes("band", (x - step / 2, x + step / 2, -band, band), p.MUTED, _BAND),
            p.line("curve", *p.segments(x, x, 0, values), p.DATA),
            p.points("points", x, values, p.DATA, _DATA, size=22),
        ]
    else:
        xlim = p.limits(x, pad=0.02)
        marks = [
            p.area("band", x, -band, band, p.MUTED, _BAND),
            p.line("curve", x, values, p.DATA, _DATA),
        ]
    marks.append(p.zero_line(xlim, 0))
    if outside.any():
        marks.append(p.points("outside", x[outside], values[outside], p.OVER, _OUTSIDE, size=22))
    ylim = p.limits(values, band, -band)
    quantity = profile.quantity.replace(", ", ",\n")
    return p.Panel(title, marks, xlim, ylim, axis, quantity, xticks=p.whole_ticks(x))


def rows(title: str, profile: Profile, axis: str, flagged: bool) -> p.Panel:
    """Draw a row for each of the worst groups, observations or parameters."""
    worst = np.argsort(-np.abs(profile.reach), kind="stable")[:_MOST_ROWS]
    worst = worst[np.argsort(-profile.values[worst], kind="stable")]
    values, band, y = profile.values[worst], profile.band[worst], -np.arange(len(worst))
    ticks = p.named_rows([profile.names[i] for i in worst])
    marks = [
        p.boxes("band", (-band, band, y - 0.4, y + 0.4), p.MUTED, _BAND),
        p.zero_line(0, ticks["ylim"]),
        p.points("points", values, y, p.DATA, _DATA),
    ]
    if flagged and (outside := np.abs(values) > band).any():
        marks.append(p.points("outside", values[outside], y[outside], p.OVER, _OUTSIDE))
    if len(worst) < len(profile.labels):
        axis = f"{axis} (worst {len(worst)} of {len(profile.labels)})"
    elif profile.axis == "observation":
        axis = "most extreme observations"
    xlim = p.limits(values, band, -band)
    return p.Panel(title, marks, xlim, xlabel=profile.quantity, ylabel=axis, **ticks)


def curves(title: str, profile: Profile, axis: str, flagged: bool) -> p.Panel:
    """Draw an interaction: a curve along one covariate for each part of the other."""
    x, values, band, across = (
        np.asarray(profile.positions),
        profile.values,
        profile.band,
        np.array(profile.across),
    )
    names = list(dict.fromkeys(profile.across))
    worst = sorted(names, key=lambda name: -np.abs(profile.reach[across == name]).max())[
        :_MOST_CURVES
    ]
    shown, xlim = np.isin(across, worst), p.limits(x, pad=0.1)
    half = (xlim[1] - xlim[0]) / 60
    marks = [
        p.boxes(
            "band", (x[shown] - half, x[shown] + half, -band[shown], band[shown]), p.MUTED, _BAND
        ),
        p.zero_line(xlim, 0),
    ]
    for i, name in enumerate(name for name in names if name in worst):
        own = across == name
        marks.append(
            p.line("curve", x[own], values[own], f"C{i}", shortened(name, _LONGEST_LEGEND))
        )
        marks.append(p.points("points", x[own], values[own], f"C{i}", size=22))
    ylim = p.limits(values[shown], band[shown], -band[shown])
    return p.Panel(title, marks, xlim, ylim, axis, profile.quantity.replace(", ", ",\n"))


def matrix(title: str, profile: Profile, axis: str, flagged: bool) -> p.Panel:
    """Colour the correlation of each pair of items, and mark those that leave the band."""
    # The pairs are those above the diagonal, row by row.
    size = int(np.sqrt(2 * len(profile.values))) + 1
    items, (first, second) = (
        [profile.labels[0], *profile.across[: size - 1]],
        np.triu_indices(size, 1),
    )
    cells, edges = np.zeros((size, size)), np.arange(size + 1) - 0.5
    cells[first, second] = cells[second, first] = profile.values
    limit = float(max(np.abs(profile.values).max(), np.median(profile.band)))
    marks = [p.Mark("heatmap", "heatmap", (edges, edges, cells, limit, profile.quantity))]
    if flagged and (outside := np.abs(profile.reach) > 1).any():
        x, y = (
            np.append(first[outside], second[outside]),
            np.append(second[outside], first[outside]),
        )
        marks.append(p.points("outside", x, y, "#222222", _OUTSIDE, size=8))
    named = list(range(0, size, -(-size // _MOST_NAMED_ITEMS)))
    numbered = (named[:: -(-len(named) // 6)], [str(i + 1) for i in named[:: -(-len(named) // 6)]])
    labelled = (named, [f"{items[i]} ({i + 1})" for i in named])
    limits = (edges[0], edges[-1])
    return p.Panel(title, marks, limits, limits, f"{axis}, by number", axis, numbered, labelled)


def site_map(sites: Array, name: str) -> p.Panel:
    """Draw each site's mean residual as a dot, by its sign and size."""
    x, y, values = sites.T
    largest, marks = float(np.clip(6000 / len(x), 8, 70)), []
    for sign, color, side in ((1, p.OVER, "above"), (-1, p.UNDER, "below")):
        far = sign * values > values.std()
        near = (sign * values > 0) & ~far
        for own, size, legend in ((near, largest / 3, ""), (far, largest, f"{side} the model")):
            if own.any():
                marks.append(
                    p.points("points", x[own], y[own], color, legend, size=size, alpha=0.8)
                )
    names = name.split(", ") if name.count(", ") == 1 else (f"{name}, first", f"{name}, second")
    return p.Panel(
        "The residuals at each place\nlarge dots: beyond one sd",
        marks,
        p.limits(x),
        p.limits(y),
        *names,
    )
