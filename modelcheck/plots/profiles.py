"""The panels that show one finding's profile."""

import numpy as np

from modelcheck.plots import panel as p
from modelcheck.plots.fit_panels import OUTSIDE
from modelcheck.results.finding import Profile
from modelcheck.results.portrait import Portrait

_DATA = "data"
_MOST_ROWS, _FEWEST_OUTLIERS = 10, 5
_MOST_CURVES = 4
_MOST_NAMED_ITEMS = 12


def curve(title: str, profile: Profile, axis: str, flagged: bool) -> p.Panel:
    """Draw a curve over numbers, or stems over lags."""
    x, values, low, band = (
        np.asarray(profile.positions),
        profile.values,
        profile.lower,
        profile.band,
    )
    outside = flagged & profile.outside
    if profile.axis == "normal score":
        # The scores' grid reaches far beyond most data, and is flat there.
        far = np.abs(x[np.abs(values) > 0.02 * np.abs(values).max()]).max(initial=3.0)
        near = np.abs(x) <= far + 0.5
        x, values, low, band, outside = (a[near] for a in (x, values, low, band, outside))
    if profile.axis == "lag" or np.ptp(x) == 0:
        step = np.diff(x).min() if np.ptp(x) else abs(x[0]) or 1.0
        xlim = (x.min() - 0.7 * step, x.max() + 0.7 * step)
        marks = [
            p.boxes("band", (x - step / 2, x + step / 2, low, band), p.MUTED),
            p.line("curve", *p.segments(x, x, 0, values), p.DATA),
            p.points("points", x, values, p.DATA, _DATA, size=22),
        ]
    else:
        xlim = p.limits(x, pad=0.02)
        marks = [
            p.area("band", x, low, band, p.MUTED),
            p.line("curve", x, values, p.DATA, _DATA),
        ]
    marks.append(p.zero_line(xlim, 0))
    if outside.any():
        marks.append(p.points("outside", x[outside], values[outside], p.OVER, OUTSIDE, size=22))
    ylim = p.limits(values, band, low)
    quantity = profile.quantity.replace(", ", ",\n")
    return p.Panel(title, marks, xlim, ylim, axis, quantity, xticks=p.whole_ticks(x))


def rows(title: str, profile: Profile, axis: str, flagged: bool, in_order: bool = False) -> p.Panel:
    """Draw a row for each of the worst groups, observations or parameters."""
    worst = np.argsort(-np.abs(profile.reach), kind="stable")[:_MOST_ROWS]
    worst = np.sort(worst) if in_order else worst[np.argsort(-profile.values[worst], kind="stable")]
    values, band, y = profile.values[worst], profile.band[worst], -np.arange(len(worst))
    low = profile.lower[worst]
    ticks = p.named_rows([profile.names[i] for i in worst])
    marks = [
        p.boxes("band", (low, band, y - 0.4, y + 0.4), p.MUTED),
        p.zero_line(0, ticks["ylim"]),
        p.points("points", values, y, p.DATA, _DATA),
    ]
    if flagged and (outside := profile.outside[worst]).any():
        marks.append(p.points("outside", values[outside], y[outside], p.OVER, OUTSIDE))
    if len(worst) < len(profile.labels):
        axis = f"{axis} (worst {len(worst)} of {len(profile.labels)})"
    elif profile.axis == "observation":
        axis = "most extreme observations"
    xlim = p.limits(values, band, low)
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
        p.boxes("band", (x[shown] - half, x[shown] + half, -band[shown], band[shown]), p.MUTED),
        p.zero_line(xlim, 0),
    ]
    key = list(zip((name for name in names if name in worst), p.SERIES, strict=False))
    for name, colour in key:
        own = across == name
        marks.append(p.line("curve", x[own], values[own], colour))
        marks.append(p.points("points", x[own], values[own], colour, size=22))
    if flagged and (outside := shown & profile.outside).any():
        marks.append(p.points("outside", x[outside], values[outside], p.OVER, OUTSIDE, size=22))
    ylim = p.limits(values[shown], band[shown], -band[shown])
    return p.Panel(title, marks, xlim, ylim, axis, profile.quantity.replace(", ", ",\n"), key=key)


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
    if flagged and (outside := profile.outside).any():
        x, y = (
            np.append(first[outside], second[outside]),
            np.append(second[outside], first[outside]),
        )
        marks.append(p.points("outside", x, y, "#222222", OUTSIDE, size=8))
    named = list(range(0, size, -(-size // _MOST_NAMED_ITEMS)))
    numbered = (named[:: -(-len(named) // 6)], [str(i + 1) for i in named[:: -(-len(named) // 6)]])
    labelled = (named, [f"{items[i]} ({i + 1})" for i in named])
    limits = (edges[0], edges[-1])
    return p.Panel(title, marks, limits, limits, f"{axis}, by number", axis, numbered, labelled)


def outliers(title: str, profile: Profile, portrait: Portrait, name: str) -> p.Panel:
    """Draw each of the most extreme observations beside the value that was expected of it."""
    rows = list(profile.rows[: max(_FEWEST_OUTLIERS, profile.outside.sum())])
    observed, expected = (portrait.columns[x][rows] for x in ("observed", "fitted"))
    y, far = -np.arange(len(rows)), profile.outside[: len(rows)] | (np.arange(len(rows)) == 0)
    marks = [
        p.line("curve", *p.segments(expected, observed, y, y), p.MUTED),
        p.points("model", expected, y, "B2", "expected"),
        p.points("points", observed, y, p.DATA, _DATA),
        p.points("outside", observed[far], y[far], p.OVER, "outlier"),
    ]
    names = p.named_rows([portrait.row_name(row) for row in rows])
    xlim, ticks = p.limits(observed, expected), None
    if 0 < len(portrait.categories) <= 4:
        ticks = range(len(portrait.categories)), portrait.categories
    return p.Panel(
        title, marks, xlim, xlabel=name, ylabel="the most extreme", xticks=ticks, **names
    )


def evidence(title: str, values: tuple[float, ...]) -> p.Panel:
    """Draw the statistic itself, for a misfit that is spread too thinly to leave a band."""
    observed, *null = values
    counts, edges = np.histogram(null, 20)
    top = 1.1 * counts.max()
    marks = [
        p.boxes("bars", (edges[:-1], edges[1:], 0, counts), p.MUTED, "replicates", 0.8),
        p.line("outside", observed, (0, top), p.OVER, "the data's statistic"),
    ]
    axis = "misfit over the whole curve, in sd"
    return p.Panel(title, marks, p.limits(edges, observed), (0, top), axis, "replicates")
