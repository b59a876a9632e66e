"""The squared maximum mean discrepancy of two samples, under permutations of their rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from modelcheck.runtime.arguments import Array
from modelcheck.stats.kernels.features import KernelRows, group_sums, whitener
from modelcheck.stats.kernels.quadratic_forms import (
    Resampled,
    Work,
    quadratic_forms,
    tie_tolerance,
    weight_blocks,
)
from modelcheck.stats.kernels.radial import kernel_root
from modelcheck.stats.resampling.permutations import random_membership

BINS_A_SIDE = 96
MOST_BINS_A_SIDE = 1024
COLUMN_BANDWIDTH = 0.6
COLUMN_STEPS = 31
# Irrational, so that no tidy value lies where rounding could tip it either way.
COLUMN_STEP = 1 / (2 * np.pi)


@dataclass(frozen=True)
class Split:
    """Groups of pooled rows, and which sample each group is in.

    ``order`` sorts the rows by group, and ``groups`` numbers the sorted rows (None if each is on
    its own). The first ``n_free`` groups are equally large and trade places; any others stay put.
    """

    m: int
    n: int
    order: Array
    groups: Array | None
    in_x: Array
    n_free: int

    def weights(self, in_x: Array, dtype: DTypeLike = np.float32) -> Array:
        """Return ``m n`` times the weights 1/m and -1/n: whole numbers, so that none is rounded."""
        weights = np.multiply(in_x, self.m + self.n, dtype=dtype)
        weights -= self.m
        return weights

    def draw(self, rng: np.random.Generator, size: int, dtype: DTypeLike = np.float32) -> Array:
        """Return the weights of ``size`` random permutations."""
        first = int(self.in_x[: self.n_free].sum())
        free = random_membership(rng, size, first, self.n_free - first)
        if self.n_free == len(self.in_x):
            return self.weights(free, dtype)
        fixed = np.tile(self.in_x[self.n_free :], (size, 1))
        return self.weights(np.hstack([free, fixed]), dtype)

    def blocks(self, n_resamples: int, dtype: DTypeLike, work: Work) -> Iterator[Array]:
        """Yield the observed weights and those of the permutations, the same at every call."""
        draw = partial(self.draw, dtype=dtype)
        return weight_blocks(self.weights(self.in_x, dtype), draw, n_resamples, work)


def split_rows(m: int, n: int, rng: np.random.Generator) -> Split:
    """Let every row move on its own. Shuffling gives the observed split no special rounding."""
    order = rng.permutation(m + n)
    return Split(m, n, order, None, order < m, m + n)


def split_bins(m: int, n: int, rng: np.random.Generator) -> Split:
    """Deal each sample into equal random bins. Rows left over count, but never move."""
    size = max(1, min(m, n) // BINS_A_SIDE)
    bins_x, bins_y = (min(rows // size, MOST_BINS_A_SIDE) for rows in (m, n))
    x, y = rng.permutation(m), m + rng.permutation(n)
    order = np.concatenate(
        [x[: bins_x * size], y[: bins_y * size], x[bins_x * size :], y[bins_y * size :]]
    )
    sizes = np.array([size] * (bins_x + bins_y) + [m - bins_x * size, n - bins_y * size])
    in_x = np.array([True] * bins_x + [False] * bins_y + [True, False])[sizes > 0]
    groups = np.repeat(np.arange(len(in_x)), sizes[sizes > 0])
    return Split(m, n, order, groups, in_x, bins_x + bins_y)


def exact_mmd(
    rows: KernelRows,
    split: Split,
    bandwidths: Array,
    *,
    unbiased: bool,
    n_resamples: int,
    dtype: DTypeLike,
    work: Work,
) -> tuple[Resampled, Array]:
    """Return MMD² from every pair of rows, and the witness at each row for each bandwidth."""
    m, n, total = split.m, split.n, split.m + split.n
    observed = split.weights(split.in_x, dtype)
    estimates: list[Array] = []
    for weights in split.blocks(n_resamples, dtype, work):
        forms = quadratic_forms(
            lambda i, j: rows.take(i).bumps(rows.points[j], bandwidths, dtype),
            len(bandwidths),
            weights,
            work,
        )
        # A row is in x to the extent (w + m) / total, which gives the sums within each sample.
        whole, trace = forms.row_sums.sum(axis=1), forms.diagonal.sum(axis=1)
        linear, own = np.hsplit(_weighted(weights, np.vstack([forms.row_sums, forms.diagonal])), 2)
        pairs = forms.values.T
        within_x = (pairs + 2 * m * linear + m * m * whole) / total**2
        within_y = (pairs - 2 * n * linear + n * n * whole) / total**2
        trace_x = (own + m * trace) / total
        apart = pairs / (m * n) ** 2
        biased = apart + trace_x / m**2 + (trace - trace_x) / n**2
        fair = np.full_like(biased, np.nan)
        if min(m, n) > 1:
            fair = apart + within_x / (m * m * (m - 1)) + within_y / (n * n * (n - 1))
        if not estimates:
            witness = (forms.product + forms.diagonal * observed) / (m * n)
        estimates.append(np.stack([biased, fair]))
    biased, fair = np.concatenate(estimates, axis=1)
    statistics = fair if unbiased else biased
    tolerance = tie_tolerance(statistics, forms.rounding / (m * n) ** 2)
    return Resampled(statistics, tolerance, biased[0], fair[0]), witness


def approximate_mmd(
    rows: KernelRows,
    split: Split,
    landmarks: Array,
    bandwidths: Array,
    *,
    unbiased: bool,
    n_resamples: int,
    dtype: DTypeLike,
    work: Work,
) -> tuple[Resampled, Array]:
    """Return MMD² between mean Nyström features, and each bin's kernel sums at the landmarks."""
    assert split.groups is not None
    sums = group_sums(rows, split.groups, landmarks, bandwidths, dtype, work)
    features = [
        part @ whitener(rows.kernel, landmarks, h) for part, h in zip(sums, bandwidths, strict=True)
    ]
    return feature_mmd(lambda: features, split, unbiased, n_resamples, dtype, work), sums


def columnwise_mmd(
    rows: KernelRows,
    split: Split,
    *,
    unbiased: bool,
    n_resamples: int,
    dtype: DTypeLike,
    work: Work,
) -> Resampled:
    """Return MMD² for each standardised column on its own, with its values rounded to a grid."""
    steps = np.arange(-COLUMN_STEPS, COLUMN_STEPS + 1)
    root = kernel_root(rows.kernel, steps * COLUMN_STEP, COLUMN_BANDWIDTH, tolerance=0.01)

    def features() -> Iterator[Array]:
        for column in rows.points.T:
            cells = np.rint((column / COLUMN_STEP).clip(-COLUMN_STEPS, COLUMN_STEPS))
            cells = cells.astype(np.intp) + COLUMN_STEPS
            if split.groups is None:
                yield root[cells]
            else:
                size = len(split.in_x) * len(steps)
                counts = np.bincount(split.groups * len(steps) + cells, minlength=size)
                yield counts.reshape(-1, len(steps)) @ root

    return feature_mmd(features, split, unbiased, n_resamples, dtype, work)


def feature_mmd(
    features: Callable[[], Iterable[Array]],
    split: Split,
    unbiased: bool,
    n_resamples: int,
    dtype: DTypeLike,
    work: Work,
) -> Resampled:
    """Return the squared distance of mean features, for each (group, feature) array of sums."""
    m, n, observed = split.m, split.n, split.weights(split.in_x, float)
    sizes = np.ones(m + n) if split.groups is None else np.bincount(split.groups)
    free, eps = np.arange(len(sizes)) < split.n_free, np.finfo(dtype).eps
    blocks: list[Array] = []
    summaries = []
    for weights in split.blocks(n_resamples, dtype, work):
        columns = []
        for sums in features():
            centred = (sums - np.outer(sizes / (m + n), sums.sum(axis=0))) / (m * n)
            means = weights @ centred.astype(dtype)
            columns.append(np.vecdot(means, means).astype(float))
            if sizes[0] == 1 and m != n:
                # Features understate k(x, x) for an outlying row, so leave out what it adds.
                # A squared weight is (n - m) times the weight, plus a constant.
                own = np.vecdot(sums, sums) * free * (n - m) / (m * n) ** 2
                columns[-1] -= (weights - observed) @ own
            if not blocks:
                biased = np.square(observed @ centred).sum()
                noise = 256 * eps * np.median(np.vecdot(means, means))
                noise += np.square(eps * sums[free] / min(m, n)).sum()
                summaries.append((biased, _bias(sums[free], split, sizes[0]), noise))
        blocks.append(np.stack(columns, axis=1))
    biased, bias, noise = np.transpose(summaries)
    statistics = np.concatenate(blocks) - (bias if unbiased else np.zeros_like(bias))
    return Resampled(statistics, tie_tolerance(statistics, noise, 1e-4), biased, biased - bias)


def _bias(sums: Array, split: Split, size: int) -> float:
    """Estimate the variance of the two mean features from the spread between equal groups."""
    if min(split.m, split.n) == 1:
        return np.nan
    in_x = split.in_x[: split.n_free]
    sides = (sums[in_x], split.m), (sums[~in_x], split.n)
    return sum(side.var(axis=0, ddof=1).sum() / (size * count) for side, count in sides)


def _weighted(weights: Array, values: Array) -> Array:
    """Return ``weights @ values.T`` for weights that sum to zero, in their own precision."""
    centred = values - values.mean(axis=1, keepdims=True)
    return (weights @ centred.T.astype(weights.dtype)).astype(float)
