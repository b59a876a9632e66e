"""What a plot shows, described without reference to a plotting library."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from modelcheck.runtime.arguments import Array
from modelcheck.stats.summaries import scattered

# ArviZ's aliases: C0 and C1 follow the style's cycle, and B1 to B3 contrast with its background.
DATA, MODEL, STRONG, MUTED = "C0", "C1", "B1", "B3"
# Red is kept for what leaves a band.
SERIES = ("C0", "C1", "C2", "C4", "C5")
DASHED = "C1"
OVER, UNDER = "#c4423a", "#3b78b5"

type Limits = tuple[float, float]
type Ticks = tuple[Sequence[float], Sequence[str]]


@dataclass(frozen=True)
class Mark:
    """One call of a backend's ``function``, which users restyle under the name ``visual``."""

    visual: str
    function: str
    arguments: tuple[Any, ...]
    style: dict[str, Any] = field(default_factory=dict)
    legend: str = ""


@dataclass(frozen=True)
class Panel:
    """One pair of axes. Each line of ``title`` is wrapped on its own. Without labels it is bare.

    ``key`` names its own curves, each in its colour. The figure's legend serves all panels alike.
    """

    title: str
    marks: Sequence[Mark]
    xlim: Limits
    ylim: Limits
    xlabel: str = ""
    ylabel: str = ""
    xticks: Ticks | None = None
    yticks: Ticks | None = None
    key: Sequence[tuple[str, str]] = ()


def line(visual: str, x: Any, y: Any, color: str, legend: str = "", **style: Any) -> Mark:
    """A line, broken wherever it holds NaN."""
    return Mark(visual, "line", _floats(x, y), {"color": color, "width": 2} | style, legend)


def points(visual: str, x: Any, y: Any, color: str, legend: str = "", **style: Any) -> Mark:
    """Dots, whose ``size`` is an area as in matplotlib."""
    style = {"color": color, "size": 36, "width": 0} | style
    return Mark(visual, "scatter", _floats(x, y), style, legend)


def area(
    visual: str, x: Any, low: Any, high: Any, color: str, legend: str = "", alpha: float = 0.3
) -> Mark:
    """The space between two curves."""
    return Mark(visual, "fill_between_y", _floats(x, low, high), _fill(color, alpha), legend)


def boxes(
    visual: str, corners: Sequence[Any], color: str, legend: str = "", alpha: float = 0.3
) -> Mark:
    """Rectangles, from their left, right, bottom and top edges."""
    return Mark(visual, "boxes", _floats(*corners), _fill(color, alpha), legend)


def segments(x0: Any, x1: Any, y0: Any, y1: Any) -> tuple[Array, Array]:
    """Join separate strokes into one broken `line`."""
    x0, x1, y0, y1 = _floats(x0, x1, y0, y1)
    gap = np.full(len(x0), np.nan)
    return np.column_stack([x0, x1, gap]).ravel(), np.column_stack([y0, y1, gap]).ravel()


def outline(mask: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """Trace the cell edges that part the marked cells from the rest."""
    i, j = np.nonzero(np.diff(mask, axis=0, prepend=False, append=False))
    upright = segments(x[i], x[i], y[j], y[j + 1])
    i, j = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    level = segments(x[i], x[i + 1], y[j], y[j])
    return np.append(upright[0], level[0]), np.append(upright[1], level[1])


def zero_line(x: Any, y: Any) -> Mark:
    """A thin guide where data and model agree."""
    return line("reference_line", x, y, "B2", width=1)


def limits(*values: Any, pad: float = 0.06) -> Limits:
    """Return a range that holds all finite ``values``, with room to spare."""
    flat = np.concatenate([np.ravel(x) for x in values]).astype(float)
    flat = flat[np.isfinite(flat)]
    low, high = (flat.min(), flat.max()) if flat.size else (0.0, 0.0)
    room = pad * (high - low) if high - low > 1e-12 * abs(high) else 0.1 * abs(high) or 1.0
    return float(low - room), float(high + room)


def cell_edges(centres: Array) -> Array:
    """Return the boundaries of the cells around ascending ``centres``."""
    if len(centres) == 1:
        return centres[0] + np.array([-0.5, 0.5])
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])


def whole_ticks(values: Array) -> Ticks | None:
    """Keep an axis of a few whole numbers from showing fractions."""
    if (values % 1).any() or np.ptp(values) > 24:
        return None
    step = 1 if np.ptp(values) <= 10 else 2 if np.ptp(values) <= 16 else 4
    places = range(int(values.min()), int(values.max()) + 1, step)
    return list(places), [str(place) for place in places]


def named_rows(labels: Sequence[str]) -> dict[str, Any]:
    """Return the ``ylim`` and ``yticks`` of rows at 0, -1, -2 and so on."""
    spare = 0.6 + max(0, 3 - len(labels)) / 2
    return {
        "ylim": (1 - len(labels) - spare, spare),
        "yticks": ([-i for i in range(len(labels))], list(labels)),
    }


def thinned(n: int, most: int = 1500) -> Array:
    """Pick at most ``most`` of ``n`` rows, by a rule that no period in their order can match."""
    return (
        np.sort(np.argpartition(scattered(np.arange(n)), most)[:most]) if n > most else np.arange(n)
    )


def _fill(color: str, alpha: float) -> dict[str, Any]:
    return {"color": color, "alpha": alpha}


def _floats(*values: Any) -> tuple[Array, ...]:
    return tuple(np.array(x, float) for x in np.broadcast_arrays(*map(np.atleast_1d, values)))
