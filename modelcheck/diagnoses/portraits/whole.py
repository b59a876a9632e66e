"""The pictures of all rows, which are summed as each set goes by."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from modelcheck.diagnoses.axes import OWN_BINS, Axis, own_axes
from modelcheck.diagnoses.portraits.sitter import Sitter
from modelcheck.diagnoses.portraits.sketch import Sketch
from modelcheck.model.design.places import Places
from modelcheck.model.outcome import Support
from modelcheck.references.base import Sets
from modelcheck.results.portrait import Curves, Subplot
from modelcheck.runtime.arguments import Array
from modelcheck.stats.binning import Bins, BinSums, bin_shares
from modelcheck.stats.curves import smoother
from modelcheck.stats.scores.normal import LIMIT, STEP, sums_by_bin
from modelcheck.stats.summaries import round_step, score_quantiles

_MOST_LEVELS = 41
_MOST_BARS = 60
_ROWS_PER_TILE, _MOST_TILES = 6, 20


@dataclass(frozen=True)
class Tally:
    """``measure`` takes some numbers from a batch's first sets, and ``sketch`` draws on them."""

    name: str
    measure: Callable[[Sets, int], Array]
    sketch: Callable[[Array, int], Sketch]


def tallies(sitter: Sitter) -> Iterator[Tally]:
    """Yield those that suit the variable."""
    context = sitter.context
    if sitter.allows("shape") and sitter.support is not Support.NOMINAL:
        yield Tally("scores", _histogram, lambda counts, _: qq_sketch(context.n, counts))
    if sitter.allows("zeros"):
        yield _values(sitter)
    axes = [axis for axis in context.once("own axes", own_axes) if isinstance(axis, Axis)]
    restriction = context.subject.restriction
    if (
        sitter.support is Support.BINARY
        and all(axis.lag for axis in axes)
        and (restriction is None or restriction.fitted)
        and not context.design.leaked
        and sitter.has_mean
        and np.ptp(context.pilot.fitted[0])
    ):
        # The diagnoses leave these out where they repeat a covariate, but the picture is the usual.
        axes.append(Axis("fitted mean", np.empty(0), None, own=lambda sets: sets.fitted))
    if sitter.has_mean and not sitter.is_lifetime:
        for axis in axes:
            yield Tally(axis.name, partial(_own_sums, axis), partial(_own_sketch, sitter, axis))
    if isinstance(places := context.design.places, Places) and places.points is not None:
        yield _tiles(sitter, places, places.points)


def levels_for(n: int) -> Array:
    """Return the probabilities of a QQ plot: one for each observation, if they are few."""
    if n <= _MOST_LEVELS:
        return (np.arange(n) + 0.5) / n
    ranks = ndtr(np.linspace(-1, 1, _MOST_LEVELS) * ndtri(1 - 0.5 / n)) * n - 0.5
    return (np.unique(np.rint(ranks)) + 0.5) / n


def _histogram(sets: Sets, count: int) -> Array:
    return sets.scores.histogram[:count]


def qq_sketch(n: int, histograms: Array) -> Sketch:
    """Return the quantiles of the normal scores."""
    levels = levels_for(n)
    about = Subplot("qq", "", "normal score, expected", "normal score, observed", n)
    # The scores are known only to a step of their grid, which matters less as they fill it.
    floor = STEP / np.sqrt(12 + n * np.minimum(levels, 1 - levels)) / 4
    return Sketch(about, ndtri(levels), score_quantiles(histograms, levels), floor)


def uncapped(qq: Curves, residuals: Array) -> Curves:
    """Put the points that lie at the ends of the scores' grid back where they belong."""
    capped, data = np.abs(qq.data) > LIMIT - STEP / 2, qq.data.copy()
    if capped.any():
        ranks = (ndtr(qq.x[capped]) * len(residuals)).astype(int)
        own = np.partition(residuals, ranks)[ranks]
        data[capped] = np.where(np.abs(own) > LIMIT, own, data[capped])
    return qq._replace(data=data)


def _values(sitter: Sitter) -> Tally:
    """Count the values in even bins, of which the first and the last take all beyond them."""
    start, width, size = (0.0, 1.0, len(sitter.categories)) if sitter.categories else _bins(sitter)
    is_whole = sitter.support is not Support.CONTINUOUS
    kind = "bars" if sitter.categories else "rootogram" if is_whole else "histogram"
    about = Subplot(
        kind, "", sitter.name, "count", sitter.context.n, labels=sitter.categories, widths=(width,)
    )
    middles = start + width * np.arange(size) + (width - is_whole) / 2

    def sketch(counts: Array, n_observed: int) -> Sketch:
        # Far bins that the data leave empty, and most replicates too, are not worth their room.
        used = np.flatnonzero(counts[:n_observed].any(axis=0) | (np.mean(counts > 0, axis=0) > 0.1))
        first, last = (0, size - 1) if sitter.categories else (used[0], used[-1])
        counts = np.add.reduceat(counts, [0, *range(first + 1, last + 1)], axis=1)
        seen = sitter.context.subject.y, sitter.context.pilot.y[:, sitter.rows]
        is_open = any(y.min() < start or y.max() >= start + width * size for y in seen)
        own = about._replace(note="the end bins take all beyond them" * bool(is_open))
        return Sketch(own, middles[first : last + 1], counts, 0.5, limits=(0, counts[0].sum()))

    return Tally(kind, partial(_counts, start, width, size), sketch)


def _bins(sitter: Sitter) -> tuple[float, float, int]:
    """Return the start, width and number of bins that suit the model and reach the data."""
    y, n = sitter.y, sitter.context.n
    pilot = np.sort(sitter.context.pilot.y[:, sitter.rows].ravel().astype(float))
    pilot = np.clip(pilot, -1e150, 1e150)
    least, low, high, most = pilot[(np.array([0, 0.02, 0.98, 1]) * (len(pilot) - 1)).astype(int)]
    # The data set the width only if their bulk would otherwise be off the axis.
    bulk = np.sort(y)[[len(y) // 50, -1 - len(y) // 50]]
    whole = max(high, bulk[1]) - min(low, bulk[0])
    width = max(whole / (_MOST_BARS - 10), 1e-9 * max(abs(low), abs(high)), 1e-150)
    if sitter.support is Support.CONTINUOUS:
        width = round_step(max(width, (high - low) / np.clip(3 * n ** (1 / 3), 8, 40)))
    else:
        width = round_step(max(width, 1))
    data = sitter.context.subject.y
    ends = np.floor(np.array([min(least, data.min()), max(most, data.max())]) / width)
    inner = np.floor(np.array([min(low, bulk[0]), max(high, bulk[1])]) / width)
    spare = _MOST_BARS - (inner[1] - inner[0] + 1)
    below = min(inner[0] - ends[0], max(spare // 2, spare - (ends[1] - inner[1])))
    first = inner[0] - below
    return first * width, width, int(min(ends[1] - first + 1, _MOST_BARS))


def _counts(start: float, width: float, size: int, sets: Sets, count: int) -> Array:
    places = np.subtract(sets.y[:count], start, dtype=float)
    places /= width
    bins = np.clip(places, 0, size - 1, out=places).astype(np.intp)
    weights = sets.outcome.weights
    return sums_by_bin(
        bins, size, None if weights is None else np.broadcast_to(weights, bins.shape)
    )


def _own_sums(axis: Axis, sets: Sets, count: int) -> Array:
    """Sum the rows, the response and the fitted values in the bins of each set's own values."""
    codes, weights, y = axis.codes_in(sets)[:count], sets.outcome.weights, sets.y[:count]
    terms: list[Array | None] = [None, y, sets.fitted[:count]]
    if axis.lag and axis.own:
        terms.append(axis.own(sets)[:count])
    cells = (np.broadcast_to(codes, y.shape) + OWN_BINS * np.arange(len(y))[:, None]).ravel()
    sums = []
    for x in terms:
        x = x if weights is None else weights * (1 if x is None else x)
        each = None if x is None else np.broadcast_to(x, y.shape).ravel()
        sums.append(np.bincount(cells, each, len(y) * OWN_BINS).reshape(len(y), OWN_BINS))
    return np.stack(sums, axis=1).astype(float)


def _own_sketch(sitter: Sitter, axis: Axis, sums: Array, n_observed: int) -> Sketch:
    matrix = smoother(bin_shares(OWN_BINS))[1]
    smooth = sums @ matrix
    means = smooth[:, 1:] / np.maximum(smooth[:, :1], 1e-300)
    # Among tied values, a point may have no rows near it.
    kept = sums[:n_observed, 0].all(axis=0) if sums[:n_observed, 0].all(axis=0).any() else ...
    means, n = means[:, :, kept], sitter.context.n
    about = Subplot("mean", axis.name, axis.name, sitter.quantity, n)
    if sitter.support is Support.BINARY and not axis.lag:
        about = about._replace(kind="reliability", axis="predicted chance")
    floor = least_scale(sitter, np.full(means.shape[2], n / 6), sitter.context.pilot.fitted)
    x = means[:n_observed, -1].mean(axis=0)
    return Sketch(about, x, means[:, 0], floor, offset=means[:, 1], limits=sitter.limits)


def least_scale(sitter: Sitter, counts: Array, fitted: Array | None) -> Array:
    """Return the floor for means of so many rows: half a step, or a tenth of a standard error."""
    if sitter.support is not Support.CONTINUOUS:
        return 0.5 / counts
    errors = sitter.context.pilot.y[0, :500] - (0 if fitted is None else fitted[0, :500])
    errors = np.sort(errors)
    return 0.1 * (errors[-1 - len(errors) // 4] - errors[len(errors) // 4]) / np.sqrt(counts)


def _tiles(sitter: Sitter, places: Places, points: Array) -> Tally:
    """Average the scores in the tiles of a map."""
    n, has_depth, points = sitter.context.n, points.shape[1] > 2, points[:, :2]
    side = int(np.clip(np.sqrt(min(n / _ROWS_PER_TILE, len(points))), 2, _MOST_TILES))
    low, widths = points.min(axis=0), np.ptp(points, axis=0) / side * (1 + 1e-9) + 1e-100
    cells = (((points - low) / widths).astype(int) @ [side, 1])[places.sites]
    used = np.flatnonzero(np.bincount(cells))
    summer = BinSums([Bins(np.searchsorted(used, cells))], n)
    x, y = (low + widths * (np.column_stack(np.divmod(used, side)) + 0.5)).T
    about = Subplot("map", places.name, *coordinate_names(places), n, widths=tuple(widths))
    if has_depth:
        about = about._replace(note="seen along the third coordinate")
    return Tally(
        "map",
        lambda sets, count: summer(sets.scores.mean[:count]) / summer.counts,
        lambda means, n_observed: Sketch(about, x, means, 0.1 / np.sqrt(summer.counts), y),
    )


def coordinate_names(places: Places) -> tuple[str, str]:
    """Name the first two coordinates."""
    names = places.columns or (f"{places.name}[0]", f"{places.name}[1]")
    return names[0], names[1]
