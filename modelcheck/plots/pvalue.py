"""A statistic against its reference distribution."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from arviz_base.labels import BaseLabeller
from arviz_plots import PlotCollection

from modelcheck.plots import panel as p
from modelcheck.plots.drawing import draw
from modelcheck.plots.text import printable
from modelcheck.results.bootstrap import BootstrapResult
from modelcheck.results.pvalue import PValueResult
from modelcheck.results.text import describe_span
from modelcheck.runtime.arguments import Array

VISUALS = ("interval", "distribution", "reference_line", "points", "observed")
MOST_PANELS = 24
_MOST_BARS = 40

type Drawable = PValueResult | BootstrapResult


def plot_pvalue(
    result: Drawable | Sequence[Drawable] | Mapping[str, Drawable],
    *,
    coords: Mapping[str, Any] | None = None,
    plot_collection: PlotCollection | None = None,
    backend: str | None = None,
    labeller: Any = None,
    visuals: Any = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Draw a reference distribution with the observed value, or a bootstrap with its interval.

    A statistic ``f(y, params)`` whose observed value changes from draw to draw is shown as a
    scatter of replicated against realised values; the p-value is the share on one side of the
    diagonal. Where it changes by anchor, each anchor's value has a line.

    Parameters
    ----------
    result
        The result of `pvalue`, a kernel test, `permutation_test` or `bootstrap`. A list of them,
        or a mapping from titles to them, is drawn side by side.
    coords
        Selects components of a bootstrapped statistic that has several.
    visuals
        Takes ``interval``, ``distribution``, ``reference_line``, ``points`` and ``observed``, and
        the text visuals of `plot_check`.
    plot_collection, backend, labeller, **pc_kwargs
        As in `plot_check`.

    Examples
    --------
    >>> import modelcheck as mc
    >>> import modelcheck as mc
    >>> result = mc.bootstrap((mc.load_newcomb(),), "mean", random_seed=1)
    >>> figure = mc.plot_pvalue(result, backend="none")
    """
    labeller = labeller or BaseLabeller()
    several = result if isinstance(result, list | tuple) else [result]
    titled = result.items() if isinstance(result, Mapping) else [("", x) for x in several]
    panels = []
    for title, item in titled:
        heading = f"{printable(str(title))}\n" if title != "" else ""
        if isinstance(item, BootstrapResult):
            panels += _bootstrap(heading, item, coords or {}, labeller)
        elif isinstance(item, PValueResult):
            panels.append(_test(heading, item, labeller))
        else:
            raise TypeError(
                f"result holds a {type(item).__name__}, which has no reference distribution. Pass "
                "the result of pvalue, a test or bootstrap; that of check goes to plot_check."
            )
    if not 0 < len(panels) <= MOST_PANELS:
        raise ValueError(
            f"result needs {len(panels)} panels. Pass results for 1 to {MOST_PANELS}, or select "
            "components with coords=."
        )
    options = {"plot_collection": plot_collection, "backend": backend, "visuals": visuals}
    return draw(panels, VISUALS, **options, **pc_kwargs)


def _test(heading: str, result: PValueResult, labeller: Any) -> p.Panel:
    name, variable = result.name, getattr(result, "variable", "")
    if variable and name.endswith(variable):
        name = name.removesuffix(variable) + (labeller.var_name_to_str(variable) or variable)
    name, observed, null = printable(name), xr.DataArray(result.statistic), result.null_distribution
    label = "" if result.calibration == result.kind else f", {result.calibration}"
    title = (
        f"{heading}{result.kind.capitalize()} reference\n"
        f"p = {result.pvalue:.2g} ({result.alternative}{label})"
    )
    if getattr(result, "by_construction", False):
        title += "\nfitted by construction"
    if null.dims[-1] in observed.dims:
        return _scatter(title, name, *(x.values.ravel() for x in xr.broadcast(observed, null)))
    return _histogram(title, name, null.values.ravel(), np.unique(observed), "replicates")


def _bootstrap(
    heading: str, result: BootstrapResult, coords: Mapping[str, Any], labeller: Any
) -> list[p.Panel]:
    names = ("distribution", "estimate", "ci_low", "ci_high")
    data = xr.Dataset({name: getattr(result, name) for name in names})
    try:
        data = data.sel({dim: np.atleast_1d(labels) for dim, labels in coords.items()})
    except KeyError as error:
        raise ValueError(f"coords={coords!r} is not among {data['estimate'].coords}.") from error
    panels, dims = [], data["estimate"].dims
    for place in np.ndindex(data["estimate"].shape):
        index = dict(zip(dims, place, strict=True))
        part, labels = data.isel(index), {dim: data[dim].values[i] for dim, i in index.items()}
        name = printable(labeller.make_label_flat(result.name, labels, index))
        estimate, low, high = (float(part[name]) for name in names[1:])
        span = describe_span(low, high) if np.isfinite(high - low) else f"{low:.6g} to {high:.6g}"
        title = f"{heading}Bootstrap ({result.method})\n{100 * result.ci_prob:g}% interval {span}"
        draws = part["distribution"].values
        panels.append(
            _histogram(title, name, draws, np.array([estimate]), "resamples", (low, high))
        )
    return panels


def _scatter(title: str, name: str, realised: Array, replicated: Array) -> p.Panel:
    lim = p.limits(_bulk(realised), _bulk(replicated))
    kept = p.thinned(len(realised))
    marks = [
        p.line("reference_line", lim, lim, p.STRONG, "equal", width=1, linestyle=p.DASHED),
        p.points("points", realised[kept], replicated[kept], p.DATA, "draws", size=9, alpha=0.4),
    ]
    return p.Panel(title, marks, lim, lim, f"realised {name}", "replicated")


def _histogram(
    title: str, name: str, draws: Array, observed: Array, what: str, interval: Any = ()
) -> p.Panel:
    low, high = _bulk(draws)
    kept = draws[(draws >= low) & (draws <= high)]
    levels, counts = np.unique(kept, return_counts=True)
    tied = len(levels) <= _MOST_BARS and 2 * len(levels) <= len(kept)
    if tied or high - low <= 1e-9 * abs(high):
        # Values that differ only by rounding share a bar.
        span = np.ptp(p.limits(low, high, observed))
        first = np.flatnonzero(
            np.diff(levels, prepend=-np.inf) > max(1e-3 * span, 1e-9 * abs(high))
        )
        levels, counts = levels[first], np.add.reduceat(counts, first)
        half = 0.4 * np.diff(levels).min() if len(levels) > 1 else 0.03 * span
        left, right = levels - half, levels + half
    else:
        whole, step = not (kept % 1).any(), (high - low) / _MOST_BARS
        edges = low + step * np.arange(_MOST_BARS + 1)
        if whole:
            edges = np.arange(low - 0.5, high + np.ceil(step), np.ceil(step))
        counts, left, right = np.histogram(kept, edges)[0], edges[:-1], edges[1:]
    shares = counts / len(draws)
    xlim, top = p.limits(left, right, observed, interval), 1.08 * shares.max(initial=1e-3)
    at = np.clip(observed, *p.limits(xlim, pad=-0.005))
    legend = "observed" if len(at) == 1 else "observed, at each anchor"
    marks = [
        p.boxes("distribution", (left, right, 0, shares), p.DATA, what, 0.75),
        p.line("observed", *p.segments(at, at, 0, top), p.STRONG, legend),
    ]
    if interval:
        ends = np.clip(interval, *xlim)
        marks.append(p.boxes("interval", (*ends, 0, top), p.MUTED, "confidence interval"))
    if len(kept) < len(draws):
        name += f"\n({len(draws) - len(kept)} of {len(draws)} {what} are off the scale)"
    ticks = p.whole_ticks(np.append(levels, observed[np.isfinite(observed)])) if tied else None
    return p.Panel(title, marks, xlim, (0, top), name, f"share of {what}", xticks=ticks)


def _bulk(values: Array) -> p.Limits:
    """Return the range of the finite values, short of any tail that would squeeze out the rest."""
    values = values[np.isfinite(values)]
    if not values.size:
        return 0.0, 0.0
    low, high = np.quantile(values, [0.05, 0.95])
    reach = 2 * (high - low) or np.inf
    inside = values[(values >= low - reach) & (values <= high + reach)]
    return float(inside.min()), float(inside.max())
