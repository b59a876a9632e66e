"""The squared kernel Stein discrepancy, and its null distribution."""

from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from modelcheck.runtime.arguments import Array
from modelcheck.stats.kernels.features import whitener
from modelcheck.stats.kernels.quadratic_forms import (
    Draw,
    Forms,
    Resampled,
    Tiles,
    Work,
    quadratic_forms,
    tie_tolerance,
    weight_blocks,
)
from modelcheck.stats.stein.dependence import Plan
from modelcheck.stats.stein.operators import SteinRows

MOST_BINS = 256
FEATURES_AT_ONCE = 2**25
ROWS_AT_ONCE = 256
COLUMN_BANDWIDTH = 1.5
COLUMN_KNOTS = np.linspace(-4, 4, 9)


def exact_ksd(
    rows: SteinRows, plan: Plan, bandwidths: Array, n_resamples: int, dtype: DTypeLike, work: Work
) -> Resampled:
    """Average the Stein kernel over pairs of rows, with and without wild-bootstrap multipliers."""
    sizes = np.ones(len(rows.points))
    tiles = partial(_stein_tiles, rows, bandwidths, dtype)
    return _bootstrap(tiles, len(bandwidths), sizes, plan, n_resamples, dtype, work)


def columnwise_ksd(
    rows: SteinRows, plan: Plan, groups: Array, n_resamples: int, dtype: DTypeLike, work: Work
) -> Resampled:
    """Do the same with kernels on single standardised columns, for pairs of ``groups``."""
    n, d = rows.points.shape
    root = whitener(rows.kernel, COLUMN_KNOTS[:, None], COLUMN_BANDWIDTH) / np.sqrt(d)
    features = np.zeros((groups[-1] + 1, d * len(root)), dtype=dtype)
    step = max(1, 2**13 // d)
    for start in range(0, n, step):
        part = slice(start, start + step)
        members, firsts = np.unique(groups[part], return_index=True)
        field = np.add.reduceat(
            rows.take(part).column_field(COLUMN_KNOTS, COLUMN_BANDWIDTH), firsts
        )
        features[members] += (field @ root).reshape(len(members), -1)

    def tiles(i: slice, j: slice) -> list[Array]:
        return [features[i] @ features[j].T]

    return _bootstrap(tiles, 1, np.bincount(groups), plan, n_resamples, dtype, work)


def bin_rows(n: int, n_features: int) -> Array:
    """Number runs of consecutive rows, as many as there is room to hold features for."""
    n_bins = min(n, MOST_BINS, max(32, FEATURES_AT_ONCE // n_features))
    return np.arange(n) * n_bins // n


def approximate_ksd(
    rows: SteinRows,
    plan: Plan,
    groups: Array,
    landmarks: Array,
    bandwidths: Array,
    n_resamples: int,
    work: Work,
) -> Resampled:
    """Do the same for pairs of bins, through the Stein operator's image of Nyström features."""
    sizes = np.bincount(groups)
    starts = np.cumsum(sizes) - sizes
    bins = [rows.take(slice(a, a + size)) for a, size in zip(starts, sizes, strict=True)]
    roots = np.stack([whitener(rows.kernel, landmarks, h) for h in bandwidths])
    tasks = [bins[i : i + 16] for i in range(0, len(bins), 16)]
    parts = work.run(
        partial(_bin_features, landmarks, bandwidths, roots), tasks, "Summing features"
    )
    grams = []
    for k in range(len(bandwidths)):
        features = np.concatenate([part[k] for part in parts])
        grams.append(features @ features.T)

    def tiles(i: slice, j: slice) -> list[Array]:
        return [gram[i, j].copy() for gram in grams]

    return _bootstrap(tiles, len(bandwidths), sizes, plan, n_resamples, float, work)


def counted_ksd(
    states: SteinRows, counts: Array, draw: Draw, bandwidths: Array, n_resamples: int, work: Work
) -> Resampled:
    """Compute the discrepancy from counts of integer states, observed and from ``draw``."""
    n, tiles, sums = counts.sum(), partial(_stein_tiles, states, bandwidths, float), []
    for weights in weight_blocks(counts, draw, n_resamples, work):
        forms = quadratic_forms(tiles, len(bandwidths), weights, work)
        sums.append(forms.values.T + (weights * (weights - 1)) @ forms.diagonal.T)
    return _averaged(np.concatenate(sums), n * (n - 1), forms.diagonal @ counts, n, forms)


def _bootstrap(
    tiles: Tiles,
    count: int,
    sizes: Array,
    plan: Plan,
    n_resamples: int,
    dtype: DTypeLike,
    work: Work,
) -> Resampled:
    n, sums = len(sizes), []
    draw = partial(plan.multipliers, n=n, dtype=dtype)
    for weights in weight_blocks(np.ones(n), draw, n_resamples, work):
        forms = quadratic_forms(tiles, count, weights, work, plan.gap)
        sums.append(forms.values.T)
    pairs = 2 * float(sizes[plan.gap + 1 :] @ np.cumsum(sizes)[: n - plan.gap - 1])
    return _averaged(
        np.concatenate(sums), pairs, forms.diagonal.sum(axis=1), float(sizes @ sizes), forms
    )


def _averaged(sums: Array, pairs: float, own: Array, own_pairs: float, forms: Forms) -> Resampled:
    statistics = sums / pairs
    tolerance = tie_tolerance(statistics, forms.rounding / pairs)
    return Resampled(statistics, tolerance, (sums[0] + own) / (pairs + own_pairs), statistics[0])


def _stein_tiles(rows: SteinRows, bandwidths: Array, dtype: DTypeLike, i: slice, j: slice) -> Array:
    left, right = rows.take(i), rows.take(j)
    tiles = np.empty((len(bandwidths), len(left.points), len(right.points)), dtype=dtype)
    # Narrow pieces keep the many intermediate arrays in the cache.
    for start in range(0, len(right.points), ROWS_AT_ONCE):
        columns = slice(start, start + ROWS_AT_ONCE)
        for k, piece in enumerate(left.matrices(right.take(columns), bandwidths, dtype)):
            tiles[k, :, columns] = piece
    return tiles


def _bin_features(
    landmarks: Array, bandwidths: Array, roots: Array, bins: list[SteinRows]
) -> Array:
    sums = np.zeros((len(bandwidths), len(bins), *landmarks.shape))
    for i, rows in enumerate(bins):
        for start in range(0, len(rows.points), ROWS_AT_ONCE):
            piece = rows.take(slice(start, start + ROWS_AT_ONCE))
            for k, field in enumerate(piece.field(landmarks, bandwidths)):
                sums[k, i] += field
    return (roots.mT[:, None] @ sums).reshape(len(bandwidths), len(bins), -1)
