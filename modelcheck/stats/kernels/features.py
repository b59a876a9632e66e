"""Nyström features: kernel values at a few landmarks, summed over groups of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import linalg

from modelcheck.runtime.arguments import Array
from modelcheck.stats.kernels.quadratic_forms import Work
from modelcheck.stats.kernels.radial import Kernel
from modelcheck.stats.kernels.scaling import principal_axes, some_rows

RIDGE = 1e-5
BLOCK_VALUES = 2**16
TASK_ROWS = 2**14


class Bumps(Protocol):
    """Rows, each of which adds its own bump to a witness."""

    @property
    def points(self) -> Array: ...

    @property
    def kernel(self) -> Kernel: ...

    def take(self, rows: slice | Array) -> Self:
        """Return some of the rows."""

    def bumps(self, targets: Array, bandwidths: Array, dtype: DTypeLike = float) -> Iterator[Array]:
        """Yield each row's bump at ``targets``, (n, m), for each bandwidth."""

    def plane(self) -> tuple[Self, Array]:
        """Return the rows in two dimensions, and the two axes as orthonormal columns."""


@dataclass(frozen=True)
class KernelRows:
    """Rows whose bump is the kernel itself."""

    points: Array
    kernel: Kernel

    def take(self, rows: slice | Array) -> "KernelRows":
        return KernelRows(self.points[..., rows, :], self.kernel)

    def bumps(self, targets: Array, bandwidths: Array, dtype: DTypeLike = float) -> Iterator[Array]:
        return self.kernel.matrices(self.points, targets, bandwidths, dtype)

    def plane(self) -> tuple["KernelRows", Array]:
        axes = principal_axes(self.points[:: 1 + len(self.points) // 1024], 2)
        return KernelRows(self.points @ axes, self.kernel), axes


def choose_landmarks(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Return up to ``count`` distinct rows, drawn at random."""
    pool = np.ascontiguousarray(some_rows(points, 8 * count, rng))
    pool = pool[rng.permutation(len(pool))]
    keys = pool.view(f"V{pool[0].nbytes}").ravel()
    return pool[np.sort(np.unique(keys, return_index=True)[1])[:count]]


def whitener(kernel: Kernel, landmarks: Array, bandwidth: float) -> Array:
    """Return W such that the features ``k(x, landmarks) @ W`` have inner products close to k."""
    matrix = kernel(landmarks, landmarks, bandwidth)
    matrix[np.diag_indices_from(matrix)] += RIDGE * (np.abs(matrix.diagonal()).mean() or 1.0)
    try:
        root = linalg.cholesky(matrix, check_finite=False)
    except linalg.LinAlgError as error:
        raise ValueError(
            "kernel is not positive definite on these data. Use one that is, such as 'gaussian'."
        ) from error
    return linalg.lapack.dtrtri(root)[0]


def group_sums(
    source: Bumps, groups: Array, targets: Array, bandwidths: Array, dtype: DTypeLike, work: Work
) -> Array:
    """Sum the bumps at ``targets`` by group: (bandwidth, group, target). ``groups`` ascends."""
    pieces = [slice(i, i + TASK_ROWS) for i in range(0, len(groups), TASK_ROWS)]
    tasks = [(source.take(rows), groups[rows]) for rows in pieces]
    parts = work.run(partial(_group_sums, targets, bandwidths, dtype), tasks, "Summing features")
    sums = np.zeros((len(bandwidths), groups[-1] + 1, len(targets)))
    for (_, members), part in zip(tasks, parts, strict=True):
        sums[:, members[0] : members[-1] + 1] += part
    return sums


def weighted_sums(
    source: Bumps, weights: Array, targets: Array, bandwidths: Array, dtype: DTypeLike = float
) -> Array:
    """Sum the bumps at ``targets`` with each row of ``weights``: (bandwidth, set, target)."""
    sums = np.zeros((len(bandwidths), len(weights), len(targets)), dtype=dtype)
    weights = weights.astype(dtype, copy=False)
    for start in range(0, weights.shape[1], 512):
        rows = slice(start, start + 512)
        part = source.take(rows)
        step = max(1, max(BLOCK_VALUES, 1024 * len(weights)) // len(part.points))
        for first in range(0, len(targets), step):
            columns = slice(first, first + step)
            for k, bumps in enumerate(part.bumps(targets[columns], bandwidths, dtype)):
                sums[k, :, columns] += weights[:, rows] @ bumps
    return sums


def _group_sums(
    targets: Array, bandwidths: Array, dtype: DTypeLike, task: tuple[Bumps, Array]
) -> Array:
    source, groups = task[0], task[1] - task[1][0]
    sums = np.zeros((len(bandwidths), groups[-1] + 1, len(targets)))
    step = min(512, BLOCK_VALUES // len(targets))
    for start in range(0, len(groups), step):
        members = groups[start : start + step]
        present = slice(members[0], members[-1] + 1)
        indicator = (np.arange(present.start, present.stop)[:, None] == members).astype(dtype)
        part = source.take(slice(start, start + step))
        for k, bumps in enumerate(part.bumps(targets, bandwidths, dtype)):
            sums[k, present] += indicator @ bumps
    return sums
