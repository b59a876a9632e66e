"""Where data and model differ."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from arviz_base.labels import BaseLabeller
from arviz_plots import PlotCollection

from modelcheck.plots.drawing import draw
from modelcheck.plots.panel import Panel
from modelcheck.plots.text import printable
from modelcheck.plots.witness_curves import binary_panels, curve_panels
from modelcheck.plots.witness_maps import gallery_panels, map_panel
from modelcheck.results.kernel import KernelResult
from modelcheck.results.witness import Witness

VISUALS = (
    *("heatmap", "image", "region", "band", "reference_line"),
    *("data", "model", "rug", "curve", "points", "outline"),
)


def plot_witness(
    result: KernelResult | Witness,
    *,
    image_shape: Sequence[int] | None = None,
    plot_collection: PlotCollection | None = None,
    backend: str | None = None,
    labeller: Any = None,
    visuals: Any = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Draw a witness function: data minus model, positive where the model has too little mass.

    In one dimension the data and the model stand above the witness and its simultaneous band, as
    bars for counts. Two dimensions, or a response against a covariate, give a heat map with the
    data on top; a binary response gives rates along the covariate. Images get a gallery of the
    most over- and under-represented samples. Regions that leave the band are shaded or outlined.
    A check by two coordinates gives a map of where the data lie above or below the model.

    Parameters
    ----------
    result
        The result of `mmd_check`, `ksd_check`, `mmd_test` or `ksd_test`, or one of its witnesses.
        A check's ``score_witness`` is drawn too if it alone shows the misfit.
    image_shape
        ``(height, width)`` or ``(height, width, channels)``, for images that were passed flat.
    visuals
        Takes ``heatmap``, ``image``, ``region``, ``band``, ``reference_line``, ``data``, ``model``,
        ``rug``, ``curve``, ``points`` and ``outline``, and the text visuals of `plot_check`.
    plot_collection, backend, labeller, **pc_kwargs
        As in `plot_check`.

    Examples
    --------
    >>> import modelcheck as mc, numpy as np
    >>> model_sample = np.random.default_rng(0).normal(26, 11, 200)
    >>> result = mc.mmd_test(mc.load_newcomb(), model_sample, random_seed=0)
    >>> figure = mc.plot_witness(result, backend="none")
    """
    if not isinstance(result, KernelResult | Witness):
        raise TypeError(
            f"result is a {type(result).__name__}, which has no witness. Pass the result of "
            "mmd_check, ksd_check, mmd_test or ksd_test."
        )
    witness = result if isinstance(result, Witness) else result.witness
    panels, title = _panels(witness, labeller), ""
    columns = 1 if len(panels) == 2 else 3
    if isinstance(result, KernelResult):
        title = f"{printable(result.name)}\np = {result.pvalue:.2g} ({result.calibration})"
        scores = getattr(result, "score_witness", witness)
        is_news = not witness.findings() or scores.axes[:-1] != witness.axes[:-1]
        if result.pvalue <= 0.05 and scores.findings() and is_news:
            panels, columns = [*panels, _panels(scores, labeller)[-1]], 3
        if chart := getattr(result, "map_witness", None):
            # The response against one of two coordinates adds only what the map fails to show.
            rest = [] if chart.findings() or result.pvalue > 0.05 else panels
            panels, columns = [map_panel(_renamed(chart, labeller), is_place=True), *rest], 3
    if gallery := gallery_panels(witness, image_shape):
        panels, columns = [*gallery, *panels], 3
    pc_kwargs.setdefault("col_wrap", columns)
    return draw(
        panels,
        VISUALS,
        title=title,
        plot_collection=plot_collection,
        backend=backend,
        visuals=visuals,
        **pc_kwargs,
    )


def _renamed(witness: Witness, labeller: Any) -> Witness:
    rename = (labeller or BaseLabeller()).var_name_to_str
    return replace(witness, axes=tuple(printable(rename(x) or x) for x in witness.axes))


def _panels(witness: Witness, labeller: Any) -> list[Panel]:
    witness = _renamed(witness, labeller)
    if len(witness.axes) == 1:
        return curve_panels(witness)
    binary = witness.grid.sizes["axis_1"] == 2 and "model_density" in witness.grid
    return (
        binary_panels(witness)
        if binary and not hasattr(witness, "groups")
        else [map_panel(witness)]
    )
