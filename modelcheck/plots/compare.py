"""Several models side by side."""

from typing import Any

import numpy as np
import pandas as pd
from arviz_base.labels import BaseLabeller
from arviz_plots import PlotCollection
from matplotlib.ticker import MaxNLocator

from modelcheck.plots import panel as p
from modelcheck.plots.drawing import draw
from modelcheck.results.comparison import Comparison

VISUALS = ("region", "reference_line", "interval", "estimate", "warning")


def plot_compare(
    result: Comparison,
    *,
    plot_collection: PlotCollection | None = None,
    backend: str | None = None,
    labeller: Any = None,
    visuals: Any = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Draw how well each model predicts, whether it fits, and how far it lies from the data.

    Parameters
    ----------
    result
        What `compare` returned.
    visuals
        Takes ``region``, ``reference_line``, ``interval``, ``estimate`` and ``warning``, and the
        text visuals of `plot_check`.
    plot_collection, backend, labeller, **pc_kwargs
        As in `plot_check`. The labeller renames models.

    Examples
    --------
    >>> import arviz as az, modelcheck as mc, numpy as np, pymc as pm
    >>> y, rng = mc.load_newcomb(), np.random.default_rng(0)
    >>> def fitted(sigma):
    ...     with pm.Model() as model:
    ...         pm.Normal("y", pm.Flat("mu"), sigma, observed=y)
    ...     draws = rng.normal(y.mean(), sigma / 66**0.5, (4, 250))
    ...     return az.from_dict({"posterior": {"mu": draws}}), model
    >>> result = mc.compare({"wide": fitted(20), "wider": fitted(30)}, random_seed=0)
    >>> figure = mc.plot_compare(result, backend="none")
    """
    if not isinstance(result, Comparison):
        raise TypeError(
            f"result must come from modelcheck.compare, but is a {type(result).__name__}. For "
            "ArviZ's table, use arviz.plot_compare."
        )
    return draw(
        compare_panels(result, labeller),
        VISUALS,
        title=result.verdict,
        plot_collection=plot_collection,
        backend=backend,
        visuals=visuals,
        **pc_kwargs,
    )


def compare_panels(result: Comparison, labeller: Any = None) -> list[p.Panel]:
    """Describe the panels of `plot_compare`."""
    table, rename = result.summary(), (labeller or BaseLabeller()).var_name_to_str
    rows = p.named_rows([rename(name) or name for name in table.index])
    table["y"] = -np.arange(len(table))
    panels = [_pvalues(table, result.alpha, rows)]
    if result.ranked:
        title, axis = "Which predicts best?", f"{result.criterion} elpd, less the best model's"
        panels.insert(0, _estimates(title, axis, table, ("elpd_diff", "dse"), rows))
    for name, title in (
        ("mmd", "How far from the data?"),
        ("ksd", "How far, by Stein's operator?"),
    ):
        if table[name].notna().any():
            axis = f"{name.upper()}² on the common kernel"
            panels.append(_estimates(title, axis, table, (name, f"{name}_se"), rows))
    return panels


def _estimates(
    title: str, axis: str, table: pd.DataFrame, columns: tuple[str, str], rows: dict[str, Any]
) -> p.Panel:
    x, reach, y = table[columns[0]], 2 * table[columns[1]], table["y"]
    marks = [
        p.zero_line(0, rows["ylim"]),
        p.line("interval", *p.segments(x - reach, x + reach, y, y), p.DATA, "± 2 standard errors"),
        p.points("estimate", x, y, p.DATA, size=50),
    ]
    if columns[0] == "elpd_diff" and (doubtful := table["warning"]).any():
        marks.append(
            p.points("warning", x[doubtful], y[doubtful], p.MODEL, "elpd is unreliable", size=50)
        )
    if x.isna().any():
        title += "\n(not defined for every model)"
    xlim = p.limits(x - reach, x + reach, 0)
    # Discrepancies have many leading zeros, so the usual number of labels would run together.
    places = [at for at in MaxNLocator(4).tick_values(*xlim) if xlim[0] <= at <= xlim[1]]
    ticks = places, [f"{at:g}" for at in places]
    return p.Panel(title, marks, xlim, xlabel=axis, xticks=ticks, **rows)


def _pvalues(table: pd.DataFrame, alpha: float, rows: dict[str, Any]) -> p.Panel:
    x, level = np.log10(table["pvalue"]), np.log10(alpha)
    lowest = int(np.floor(min(x.min(), level - 0.5)))
    xlim, powers = (lowest - 0.2, 0.2), range(0, lowest - 1, lowest // 5)
    marks = [
        p.boxes("region", (xlim[0], level, *rows["ylim"]), p.OVER, f"misfit (p ≤ {alpha:g})", 0.15),
        p.points("estimate", x, table["y"], p.DATA, size=50),
    ]
    ticks = list(powers), [f"{10.0**power:g}" for power in powers]
    return p.Panel("Does it fit?", marks, xlim, xlabel="overall p-value", xticks=ticks, **rows)
