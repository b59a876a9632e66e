"""The kernels of a model check: on a standardised response, alone and times one on covariates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.special import ndtri

from modelcheck.runtime.arguments import Array
from modelcheck.stats.binning import Bins
from modelcheck.stats.kernels.features import choose_landmarks
from modelcheck.stats.kernels.pairs import BANDWIDTH, MOST_LEVELS, Products, centred_root
from modelcheck.stats.kernels.radial import (
    KERNELS,
    kernel_root,
    leading_eigenpairs,
    squared_distances,
)
from modelcheck.stats.scores.grid_terms import Terms
from modelcheck.stats.scores.normal import GRID

MARGINAL, _PAIRS = "marginal", "pairs"
# Bandwidths on a covariate's normal scores, each with its share of the level.
_ALONG = {2.0: 0.5, 0.7: 0.35, 0.2: 0.15}
_N_LANDMARKS = 96
_MOST_GROUPS = 2000
# The parts of the level: for the response alone, and for single covariates, pairs and all at once.
_ALONE, _SINGLES, _IN_PAIRS, _ACROSS = 0.35, 0.65, 0.5, 0.1


@dataclass(frozen=True)
class ResponseKernel:
    """A kernel on the response, with its bandwidths alone and beside a covariate.

    ``joint`` pairs each bandwidth with the number of features that are kept for it.
    """

    kernel: str
    stein: bool
    alone: tuple[float, ...]
    joint: tuple[tuple[float, int], ...]


MMD = ResponseKernel("gaussian", False, (0.15, 0.3, 0.6, 1.2), ((2.0, 4), (0.6, 8)))
KSD = ResponseKernel("imq", True, (0.4, 0.8, 1.6, 3.2), ((3.2, 4), (1.0, 8)))


@dataclass(frozen=True)
class Cells:
    """Observations sorted into cells by one covariate or several.

    ``roots`` holds a bandwidth, a share of the level, and a root of the centred kernel on the
    cells. A root of None stands for the groups' indicators. ``places`` are the cells' normal
    scores, and ``positions`` their mean values.
    """

    name: str
    codes: Array
    roots: tuple[tuple[float, float, Array | None], ...]
    places: Array | None = None
    positions: Array | None = None
    labels: tuple[str, ...] = ()
    is_across: bool = False

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.codes)

    @cached_property
    def order(self) -> Array:
        return np.argsort(self.codes, kind="stable")


def cells_along(name: str, bins: Bins) -> Cells:
    """Return the cells of one covariate, and the kernels on them."""
    bins = bins.at_most(_MOST_GROUPS)
    if bins.positions is None:
        return Cells(name, bins.codes, ((0.0, 1.0, None),), labels=bins.labels)
    places = ndtri(bins.ranks)
    roots = [(h, share, centred_root(places, bins.counts, h)) for h, share in _ALONG.items()]
    grouped = [(0.0, 0.7, None)] if bins.labels else []
    return Cells(name, bins.codes, (*roots, *grouped), places, bins.positions, bins.labels)


def cells_across(several: Sequence[Cells], rng: np.random.Generator) -> Cells | None:
    """Group the observations round landmarks in all covariates at once, to see interactions."""
    usable = [
        cells for cells in several if cells.places is not None or len(cells.counts) <= MOST_LEVELS
    ]
    if len(usable) < 2:
        return None
    points = np.hstack(
        [
            1.4 * np.eye(len(c.counts))[c.codes] if c.places is None else c.places[c.codes, None]
            for c in usable
        ]
    )
    landmarks = choose_landmarks(points, _N_LANDMARKS, rng)
    parts = np.array_split(points, -(-len(points) // 4096))
    codes = np.concatenate([squared_distances(x, landmarks).argmin(axis=1) for x in parts])
    counts, reach = np.bincount(codes), np.sqrt(len(usable))
    centres = np.column_stack([np.bincount(codes, x) for x in points.T]) / counts[:, None]
    roots = tuple((h, 0.5, centred_root(centres, counts, h)) for h in (reach, 0.5 * reach))
    return Cells(" and ".join(cells.name for cells in usable), codes, roots, is_across=True)


@dataclass(frozen=True)
class Component:
    """One kernel. Its squared discrepancy is the squared norm of `project`, over n²."""

    feature: str
    weight: float
    bandwidth: float
    response: Array
    by: str = ""
    covariate_bandwidth: float = np.nan
    covariate: Array | None = None

    def project(self, features: Array) -> Array:
        """Map summed features (..., f) to the kernel's own."""
        leading = features.shape[:-1]
        found = features.reshape(-1, len(self.response)) @ self.response
        if not self.by:
            return found.reshape(*leading, -1)
        found = found.reshape(*leading, -1, found.shape[-1])
        if self.covariate is None:
            return found.reshape(*leading, -1)
        return (self.covariate.T @ found).reshape(*leading, -1)


@dataclass(frozen=True)
class KernelSet:
    """The kernels of one check. None of them depends on the response's values.

    ``paired`` names the covariates in the ``products``.
    """

    response_kernel: ResponseKernel
    cells: tuple[Cells, ...]
    products: Products
    paired: tuple[str, ...]

    def table(self, cells: Cells) -> Array:
        """Return the response's features on `GRID` that are summed in ``cells``."""
        return np.hstack([_leading(self.response_kernel, *joint) for joint in self._joint(cells)])

    def features(self, terms: Terms) -> dict[str, Array]:
        """Sum the features of a batch of sets."""
        found = {MARGINAL: terms.total()}
        for i, cells in enumerate(self.cells):
            sums = terms.sums(self.table(cells), cells.order, cells.counts)
            found[f"joint {i}"] = sums.reshape(len(sums), -1)
        if len(self.products.columns):
            sums = self.products.columns @ terms.values(self._of_pairs)
            found[_PAIRS] = sums.reshape(len(sums), -1)
        return found

    @cached_property
    def components(self) -> list[Component]:
        response_kernel, alone = self.response_kernel, _ALONE
        n_singles = sum(not cells.is_across for cells in self.cells)
        found = [
            Component(
                MARGINAL, alone / len(response_kernel.alone), h, response_root(response_kernel, h)
            )
            for h in response_kernel.alone
        ]
        for i, cells in enumerate(self.cells):
            joint = self._joint(cells)
            ends = np.cumsum([size for _, size in joint])
            blocks = np.split(np.eye(ends[-1]), ends[:-1], axis=1)
            shares = (0.75, 0.25) if len(joint) > 1 else (1.0,)
            level = _ACROSS if cells.is_across else _SINGLES / n_singles
            level /= sum(share for _, share, _ in cells.roots)
            found += [
                Component(f"joint {i}", level * own * share, h, block, cells.name, along, root)
                for (h, _), block, own in zip(joint, blocks, shares, strict=True)
                for along, share, root in cells.roots
            ]
        return found + self._in_pairs()

    @property
    def _of_pairs(self) -> Array:
        return _leading(self.response_kernel, *self.response_kernel.joint[0])

    def _in_pairs(self) -> list[Component]:
        """Return a kernel for each pair of covariates and, if there are several, their sum."""
        pairs, owners = np.unique(self.products.pairs, axis=0, return_inverse=True)
        columns, bandwidth = np.eye(len(owners)), self.response_kernel.joint[0][0]
        roots = {
            f"{self.paired[a]}:{self.paired[b]}": (1 / len(pairs), columns[:, owners.ravel() == i])
            for i, (a, b) in enumerate(pairs)
        }
        if len(pairs) > 1:
            roots["all pairs"] = 0.2, columns
        response = np.eye(self._of_pairs.shape[1])
        return [
            Component(_PAIRS, _IN_PAIRS * share, bandwidth, response, name, BANDWIDTH, root)
            for name, (share, root) in roots.items()
        ]

    def _joint(self, cells: Cells) -> tuple[tuple[float, int], ...]:
        # Many small groups cannot each show a fine shape.
        return self.response_kernel.joint[: 1 if len(cells.counts) > 200 else None]


@cache
def response_root(response_kernel: ResponseKernel, bandwidth: float) -> Array:
    """Return R with ``R Rᵀ`` the kernel's matrix on `GRID`."""
    return kernel_root(KERNELS[response_kernel.kernel], GRID, bandwidth, tolerance=1e-6)


@cache
def _leading(response_kernel: ResponseKernel, bandwidth: float, size: int) -> Array:
    """Return the kernel's features that vary most under a standard normal."""
    root, mass = response_root(response_kernel, bandwidth), np.exp(-0.5 * GRID**2)
    seen = root - mass @ root / mass.sum()
    if response_kernel.stein:
        seen = np.gradient(root, GRID, axis=0) - GRID[:, None] * root
    return root @ leading_eigenpairs((seen.T * mass) @ seen, 0.0)[1][:, :size]
