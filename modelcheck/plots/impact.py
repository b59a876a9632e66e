"""Each parameter's interval as fitted, as it should be, and after the repair."""

from typing import Any

import numpy as np
from arviz_base import rcParams
from arviz_base.labels import BaseLabeller
from arviz_plots import PlotCollection
from scipy.special import ndtri

from modelcheck.plots import panel as p
from modelcheck.plots.drawing import draw
from modelcheck.results.impact import ImpactResult
from modelcheck.runtime.arguments import level

VISUALS = ("reference_line", "interval", "robust_interval", "shift", "influence")
_MOST_ROWS = 10
# The two intervals of a parameter lie this far above and below its row.
_APART = 0.14


def plot_impact(
    result: ImpactResult,
    *,
    ci_prob: float | None = None,
    plot_collection: PlotCollection | None = None,
    backend: str | None = None,
    labeller: Any = None,
    visuals: Any = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Draw the posterior and the robust intervals side by side, and what sways them most.

    All parameters share one axis, in posterior sd from their means. The ten most affected are
    drawn; choose others with ``var_names`` in `impact`.

    Parameters
    ----------
    result
        What `impact` returned.
    ci_prob
        The probability of the normal intervals; by default ``rcParams["stats.ci_prob"]``.
    visuals
        Takes ``reference_line``, ``interval``, ``robust_interval``, ``shift`` and ``influence``,
        and the text visuals of `plot_check`.
    plot_collection, backend, labeller, **pc_kwargs
        As in `plot_check`.

    Examples
    --------
    >>> import arviz as az, modelcheck as mc, numpy as np, pymc as pm
    >>> y, rng = mc.load_newcomb(), np.random.default_rng(0)
    >>> with pm.Model() as model:
    ...     _ = pm.Normal("y", pm.Flat("mu"), 5, observed=y)
    >>> idata = az.from_dict({"posterior": {"mu": rng.normal(y.mean(), 5 / 66**0.5, (4, 100))}})
    >>> figure = mc.plot_impact(mc.impact(idata, model=model, random_seed=0), backend="none")
    """
    if not isinstance(result, ImpactResult):
        raise TypeError(
            f"result must come from modelcheck.impact, but is a {type(result).__name__}."
        )
    return draw(
        impact_panels(result, ci_prob, labeller),
        VISUALS,
        title=result.verdict,
        plot_collection=plot_collection,
        backend=backend,
        visuals=visuals,
        **pc_kwargs,
    )


def impact_panels(
    result: ImpactResult, ci_prob: float | None = None, labeller: Any = None
) -> list[p.Panel]:
    """Describe the panels of `plot_impact`."""
    ci_prob = level("ci_prob", rcParams["stats.ci_prob"] if ci_prob is None else ci_prob)
    panels = [_intervals(result, ci_prob, labeller or BaseLabeller())]
    return [*panels, _influences(result)] if len(result.influence()) else panels


def _intervals(result: ImpactResult, ci_prob: float, labeller: Any) -> p.Panel:
    table = result.most_affected(_MOST_ROWS)
    names = [label.partition("[") for label in table.index]
    rows = p.named_rows([(labeller.var_name_to_str(a) or a) + b + c for a, b, c in names])
    y, reach = -np.arange(len(table)), ndtri((1 + ci_prob) / 2)
    robust, above, below = reach * table["ratio"], y + _APART, y - _APART
    marks = [
        p.zero_line(0, rows["ylim"]),
        p.line("interval", *p.segments(-reach, reach, above, above), p.MODEL, "posterior", width=3),
        p.line(
            "robust_interval", *p.segments(-robust, robust, below, below), p.DATA, "robust", width=3
        ),
    ]
    if (known := table["shift"].notna().to_numpy()).any():
        marks.append(
            p.points("shift", table["shift"][known], y[known], p.STRONG, "mean after the repair")
        )
    xlim = p.limits(-robust, robust, -reach, reach, table["shift"])
    title = f"{ci_prob:.0%} intervals"
    return p.Panel(title, marks, xlim, xlabel="posterior sd from the mean", **rows)


def _influences(result: ImpactResult) -> p.Panel:
    top = result.influence(1)["parameter"][0]
    table = result.influence(_MOST_ROWS, parameter=top)
    rows, x, y = p.named_rows(list(table["label"])), table["change"], -np.arange(len(table))
    marks = [
        p.zero_line(0, rows["ylim"]),
        p.boxes(
            "influence", (np.minimum(x, 0), np.maximum(x, 0), y - 0.3, y + 0.3), "B2", alpha=0.8
        ),
    ]
    title, axis = f"What sways {top} most", "change if left out, in posterior sd"
    return p.Panel(title, marks, p.limits(x, 0), xlabel=axis, **rows)
