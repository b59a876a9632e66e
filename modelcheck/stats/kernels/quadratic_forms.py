"""Many quadratic forms of symmetric matrices that are never held whole."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from modelcheck.runtime.arguments import Array
from modelcheck.runtime.blocks import block_sizes, run_blocks
from modelcheck.runtime.streams import KernelStream, stream

STRIP_ROWS = 96
TILE_COLUMNS = 2048
MAX_TASKS = 16
WEIGHTS_AT_ONCE = 2**24

type Tiles = Callable[[slice, slice], Iterable[Array]]
type Draw = Callable[[np.random.Generator, int], Array]


@dataclass(frozen=True)
class Work:
    """The seed of a test, and where its blocks run."""

    seed: int
    executor: Any = None
    progressbar: bool = False

    def rng(self, *key: int) -> np.random.Generator:
        return stream(self.seed, *key)

    def run[T, R](self, job: Callable[[T], R], tasks: list[T], description: str) -> list[R]:
        return run_blocks(
            lambda task, _: job(task),
            tasks,
            seed=self.seed,
            executor=self.executor,
            progressbar=self.progressbar,
            description=description,
        )


@dataclass(frozen=True)
class Resampled:
    """A squared discrepancy at each bandwidth (last axis).

    ``statistics`` has the observed set in its first row and a resample in each other one. Two of
    them tie if they differ by less than ``tolerance``.
    """

    statistics: Array
    tolerance: Array
    biased: Array
    unbiased: Array


@dataclass(frozen=True)
class Forms:
    """Sums over matrices K (first axis), whose diagonals are kept apart.

    ``values`` is ``wᵀKw`` for each vector of weights w, ``row_sums`` is ``K1``, ``product`` is
    ``Kw`` for the first w, and ``rounding`` bounds the error of ``values``.
    """

    values: Array
    row_sums: Array
    product: Array
    diagonal: Array
    rounding: Array


def weight_blocks(observed: Array, draw: Draw, n_resamples: int, work: Work) -> Iterator[Array]:
    """Yield the observed weights and ``n_resamples`` drawn ones, as rows, in bounded blocks."""
    for i, size in enumerate(block_sizes(n_resamples + 1, WEIGHTS_AT_ONCE // len(observed))):
        weights = draw(work.rng(KernelStream.RESAMPLES, i), size)
        if i == 0:
            weights[0] = observed
        yield weights


def quadratic_forms(tiles: Tiles, count: int, weights: Array, work: Work, gap: int = 0) -> Forms:
    """Sum ``w_i K_ij w_j`` over pairs with ``|i - j| > gap``, for each row w of ``weights``.

    ``tiles(rows, columns)`` yields that part of each of ``count`` matrices, in the precision of
    ``weights``. Only the upper triangle is asked for.
    """
    n = weights.shape[1]
    starts = range(0, n, STRIP_ROWS)
    n_tasks = 1 if n <= 512 else min(MAX_TASKS, 2 * (1 + n // 2048))
    tasks = [starts[i::n_tasks] for i in range(n_tasks)]
    parts = work.run(partial(_strips, tiles, count, weights, gap), tasks, "Resampling")
    values, sums, diagonal, squares = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
    size = np.sqrt(2 * squares) * np.mean(np.square(weights[0], dtype=float))
    rounding = 32 * np.finfo(weights.dtype).eps * size
    return Forms(2 * values, sums[:, 0], sums[:, 1], diagonal, rounding)


def tie_tolerance(statistics: Array, rounding: Array | float, share: float = 1e-5) -> Array:
    """Widen a bound on rounding so that it also covers rounding in the data themselves."""
    return rounding + share * statistics.std(axis=0) + 1e-13 * np.abs(statistics).max(axis=0)


def _strips(
    tiles: Tiles, count: int, weights: Array, gap: int, starts: range
) -> tuple[Array, Array, Array, Array]:
    n = weights.shape[1]
    values, squares = np.zeros((count, len(weights))), np.zeros(count)
    sums, diagonal = np.zeros((count, 2, n)), np.zeros((count, n))
    probes = np.stack([np.ones_like(weights[0]), weights[0]])
    for start in starts:
        rows = slice(start, min(start + STRIP_ROWS, n))
        height = rows.stop - start
        near = np.tri(height, min(height + gap, n - start), gap, dtype=bool)
        for first in range(start, n, TILE_COLUMNS):
            columns = slice(first, min(first + TILE_COLUMNS, n))
            for k, tile in enumerate(tiles(rows, columns)):
                if first == start:
                    diagonal[k, rows] = tile.diagonal()
                    tile[:, : near.shape[1]][near] = 0
                values[k] += np.vecdot(weights[:, columns] @ tile.T, weights[:, rows])
                squares[k] += np.vdot(tile, tile)
                for total, probe in zip(sums[k], probes, strict=True):
                    total[rows] += tile @ probe[columns]
                    total[columns] += probe[rows] @ tile
    return values, sums, diagonal, squares
