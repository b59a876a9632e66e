"""Witnesses that are drawn as heat maps, and galleries of images."""

from collections.abc import Sequence

import numpy as np

from modelcheck.plots import panel as p
from modelcheck.results.witness import Witness
from modelcheck.runtime.arguments import Array

_MOST_GROUPS = 15
_GALLERY = (3, 4)
_CHANNELS = (1, 3, 4)


def map_panel(witness: Witness, is_place: bool = False) -> p.Panel:
    """Colour the witness, put the data on top, and outline where it leaves its band.

    Over places the witness is a mean residual, and elsewhere a difference of densities.
    """
    axes = [witness.grid[dim].values for dim in ("axis_0", "axis_1")]
    values, low, high = (witness.grid[name].values for name in ("witness", "lower", "upper"))
    places = witness.observations["position"].values[witness.observations["is_data"].values]
    # Against the band's width, so that noise stays pale.
    limit = float(max(np.abs(values).max(), high.max())) or 1.0
    labels, ticks = list(witness.axes), [p.whole_ticks(axis) for axis in axes]
    if groups := getattr(witness, "groups", ()):
        # Names are read across, so the groups become rows.
        reach = (np.abs(values) / np.maximum(high, 1e-300)).max(axis=1)
        worst = np.sort(np.argsort(-reach, kind="stable")[:_MOST_GROUPS])[::-1]
        values, low, high = (array[worst].T for array in (values, low, high))
        row, column = np.nonzero(places[:, :1] == worst)
        places, axes = np.column_stack([places[row, 1], column]), [axes[1], np.arange(len(worst))]
        some = f" (worst {len(worst)} of {len(groups)})" if len(worst) < len(groups) else ""
        labels = [labels[1], labels[0] + some]
        ticks = [ticks[1], (list(range(len(worst))), [groups[i] for i in worst])]
    x, y = (p.cell_edges(axis) for axis in axes)
    inside = (places >= (x[0], y[0])).all(axis=1) & (places <= (x[-1], y[-1])).all(axis=1)
    shown = _jittered(places[inside][p.thinned(inside.sum(), 1000)])
    size, alpha = (14, 0.6) if len(shown) <= 250 else (5, 0.4)
    marks = [
        p.Mark(
            "heatmap",
            "heatmap",
            (
                x,
                y,
                values,
                limit,
                "mean residual, in sd" if is_place else "witness, data minus model",
            ),
        ),
        p.points("points", shown[:, 0], shown[:, 1], "#222222", "data", size=size, alpha=alpha),
    ]
    outside = [mask for mask in (values > high, values < low) if mask.any()]
    legend = f"outside the {witness.band_prob:.0%} band"
    marks += [p.line("outline", *p.outline(m, x, y), "#222222", legend, width=1.5) for m in outside]
    subject = "The 2-D witness" if witness.projected else "The witness"
    colours = (
        "red: data above the model; blue: below" if is_place else "red: more data; blue: fewer"
    )
    title = f"{subject} {'leaves' if outside else 'stays within'} its band\n{colours}"
    if not inside.all():
        title += f"\n({np.count_nonzero(~inside)} beyond the axes)"
    return p.Panel(
        title, marks, (x[0], x[-1]), (y[0], y[-1]), labels[0], labels[1], ticks[0], ticks[1]
    )


def gallery_panels(witness: Witness, image_shape: Sequence[int] | None) -> list[p.Panel]:
    """Show the most over- and under-represented rows, if they are images."""
    images = witness.extremes["value"].values.astype(float)
    if image_shape is not None:
        if np.prod(image_shape) != np.prod(images.shape[1:]) or not _is_image(tuple(image_shape)):
            raise ValueError(
                f"image_shape={image_shape!r} does not suit rows of shape {images.shape[1:]}. Give "
                "(height, width), or (height, width, channels) with 1, 3 or 4 channels."
            )
        images = images.reshape(-1, *image_shape)
    if not len(images) or not _is_image(images.shape[1:]):
        return []
    if images.ndim == 4 and images.shape[3] not in _CHANNELS:
        images = np.moveaxis(images, 1, 3)
    images = images.reshape(*images.shape[:3], -1)[..., :3]
    images = 255 * (images - images.min()) / (np.ptp(images) or 1.0)
    panels = []
    for sign in ("over", "under"):
        chosen = witness.extremes["sign"].values == sign
        if chosen.any():
            source = "data" if witness.extremes["is_data"].values[chosen].all() else "model"
            pixels = _mosaic(images[chosen])
            title = f"Most {sign}-represented in the data\n(samples from the {source})"
            mark = p.Mark("image", "image", (pixels,))
            panels.append(p.Panel(title, [mark], (0, pixels.shape[1]), (0, pixels.shape[0])))
    return panels


def _is_image(shape: tuple[int, ...]) -> bool:
    coloured = len(shape) == 3 and (shape[0] in _CHANNELS or shape[2] in _CHANNELS)
    return coloured or (len(shape) == 2 and min(shape) > 1)


def _mosaic(images: Array) -> Array:
    """Tile (count, height, width, channels) in reading order, with clear gaps between."""
    (rows, cols), (height, width) = _GALLERY, images.shape[1:3]
    # Backends smooth small images, unless their pixels are enlarged first.
    zoom = max(1, 64 // max(height, width))
    images = images[: rows * cols].repeat(zoom, axis=1).repeat(zoom, axis=2)
    count, height, width = images.shape[:3]
    gap = max(height, width) // 16
    tiles = np.zeros((rows * cols, height + gap, width + gap, 4), np.uint8)
    tiles[:count, :height, :width, :3], tiles[:count, :height, :width, 3] = images, 255
    tiled = tiles.reshape(rows, cols, *tiles.shape[1:]).swapaxes(1, 2)
    return tiled.reshape(rows * (height + gap), -1, 4)


def _jittered(places: Array) -> Array:
    """Spread whole numbers within their cells, so that tied rows can be told apart."""
    offsets = np.arange(len(places))[:, None] * np.array([0.7548776662, 0.5698402910]) % 1 - 0.5
    return places + 0.55 * offsets * ~(places % 1).any(axis=0)
