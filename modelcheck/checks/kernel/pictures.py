"""The witnesses of a kernel check. Nothing here bears on its p-value."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from modelcheck.model.design.covariate import Covariate
from modelcheck.model.design.design import Design
from modelcheck.model.design.places import Places, find_places
from modelcheck.model.inputs.subject import Subject
from modelcheck.references.base import PICTURE, AtAnchor
from modelcheck.results.kernel_check import GroupedWitness
from modelcheck.results.witness import Witness
from modelcheck.runtime.arguments import Array
from modelcheck.stats.kernels.products import MARGINAL, Cells, KernelSet, response_root
from modelcheck.stats.kernels.radial import KERNELS
from modelcheck.stats.kernels.witness_grid import grid_axes, simultaneous_band
from modelcheck.stats.scores.normal import GRID, LIMIT, sums_by_bin

MAP = f"{PICTURE} map"
_SIDE = 24
_MOST_SETS = 600
_MOST_GROUPS = 120
_MOST_MODEL_ROWS = 5000


@dataclass(frozen=True)
class _Axis:
    """Even bins at ``places``. ``widths`` are the smoothing bandwidths to try, 0 for none."""

    name: str
    places: Array
    widths: tuple[float, ...]
    labels: tuple[str, ...] = ()

    @property
    def step(self) -> float:
        return float(self.places[1] - self.places[0])

    def bins(self, x: Array) -> Array:
        """Return each value's bin, or one past the last for a value off the axis."""
        place, size = (x - self.places[0]) / self.step + 0.5, len(self.places)
        return np.where((place >= 0) & (place < size), place, size).astype(np.intp)

    def smoother(self, level: int) -> Array:
        """Return the matrix that turns counts into a density, losing no mass at the ends."""
        width = max(self.widths[level], 1e-3 * self.step)
        matrix = _gaussian(self.places - self.places[0], self.places - self.places[0], width)
        return matrix / (self.step * matrix.sum(axis=1, keepdims=True))


class DataPicture:
    """Histograms of the response on its own scale, against a covariate if one is given."""

    def __init__(
        self, name: str, y: Array, pilot: Array, discrete: bool, covariate: Covariate | None
    ) -> None:
        self._y, self._pilot = y, pilot[: max(1, _MOST_MODEL_ROWS // len(y))]
        self._axes, self._x, size = [], None, 160
        if covariate is not None:
            axis, self._x = _covariate_axis(covariate)
            self._axes, size = [axis], int(np.clip(1200 // len(axis.places), 14, 40))
        self._axes.append(_even_axis(name, size, discrete, y, self._pilot.ravel()))

    def measure(self, y: Array) -> Array:
        """Count each set's values in the bins."""
        shape = [len(axis.places) + 1 for axis in self._axes]
        bins = self._axes[-1].bins(y)
        if self._x is not None:
            bins += shape[1] * self._axes[0].bins(self._x)
        counts = sums_by_bin(bins, int(np.prod(shape))).reshape(len(y), *shape)
        return counts[:, *[slice(-1)] * len(shape)].reshape(len(y), -1).astype(np.float32)

    def witness(self, samples: Sequence[AtAnchor]) -> Witness:
        """Subtract the replicates' density, after moving them to the data's fitted parameters."""
        n, axes = len(self._y), self._axes
        counts = _pooled([s.beyond_fit(s.features[PICTURE].astype(float)) for s in samples])
        own = np.mean([sample.features[PICTURE][0] for sample in samples], axis=0)
        counts = np.vstack([own, counts]).reshape(-1, *(len(axis.places) for axis in axes)) / n
        curves = []
        for level in range(len(axes[-1].widths)):
            smooth = counts @ axes[-1].smoother(level)
            smooth = axes[0].smoother(level).T @ smooth if len(axes) > 1 else smooth
            curves.append(smooth.reshape(len(smooth), -1))
        level, witness, band = _clearest(np.array(curves)[:, 1:])
        data = curves[level][0]
        model = np.maximum(data - witness, 0)
        grid = {"witness": data - model, "data_density": data, "model_density": model}
        rows = np.concatenate([self._y, self._pilot.ravel()]).astype(float)
        if self._x is not None:
            rows = np.column_stack([np.resize(self._x, len(rows)), rows])
        return _witness(axes, grid, band, rows, is_data=np.arange(len(rows)) < n)


class MapPicture:
    """The scores' local mean over two coordinates."""

    def __init__(self, first: Covariate, second: Covariate) -> None:
        self._places = np.column_stack([np.asarray(c.measure) for c in (first, second)])
        self._axes = []
        for covariate, x in zip((first, second), self._places.T, strict=True):
            widths = tuple(share * np.ptp(x) for share in (0.04, 0.08, 0.16))
            self._axes.append(_Axis(covariate.name, np.linspace(x.min(), x.max(), _SIDE), widths))
        self._cells = _SIDE * self._axes[0].bins(self._places[:, 0]) + self._axes[1].bins(
            self._places[:, 1]
        )

    @classmethod
    def of(cls, subject: Subject, design: Design) -> "MapPicture | None":
        """Map two numeric covariates, or among more of them a pair that is named as a place."""
        pair = [c for c in design.covariates if c.numbers is not None]
        if isinstance(places := find_places(subject, None, pair), Places):
            pair = [c for name in places.columns for c in pair if c.name == name]
        return cls(*pair) if len(pair) == 2 else None

    def measure(self, z: Array) -> Array:
        """Sum each set's scores in the cells."""
        return sums_by_bin(self._cells, _SIDE**2, np.clip(z, -LIMIT, LIMIT)).astype(np.float32)

    def witness(self, samples: Sequence[AtAnchor]) -> Witness:
        """Smooth the sums, less what the refit explains, into local means."""
        sums = _pooled([s.beyond_fit(s.features[MAP].astype(float)) for s in samples])
        cells = np.vstack([np.bincount(self._cells, minlength=_SIDE**2), sums])
        cells, curves = cells.reshape(-1, _SIDE, _SIDE), []
        for level in range(len(self._axes[0].widths)):
            across, up = (axis.smoother(level) for axis in self._axes)
            mass, *smooth = (across.T @ cells @ up).reshape(len(cells), -1)
            # Far from all observations the mean fades to zero.
            curves.append(smooth / (mass + 0.1 * mass.mean()))
        _, witness, band = _clearest(np.array(curves))
        return _witness(self._axes, {"witness": witness}, band, self._places)


def score_witness(
    kernels: KernelSet,
    features: dict[str, Array],
    feature: str,
    name: str,
    z: Array,
    units: tuple[float, float] = (0.0, 1.0),
) -> Witness:
    """Return the witness on the kernels' own scale, from one feature (anchors, sets, f).

    ``z`` places the observations, and ``units`` are a centre and a scale for the axis.
    """
    response_kernel, sums = kernels.response_kernel, _pooled(features[feature]) / len(z)
    shown = np.flatnonzero(np.abs(GRID) <= np.clip(np.abs(z).max() + 0.5, 3.5, GRID[-1]))

    def bumps(root: Array) -> Array:
        # The slope of a Stein witness is what is positive where the data have too much mass.
        return (np.gradient(root, GRID, axis=0) if response_kernel.stein else root)[shown].T

    axes, rows = [], units[0] + units[1] * np.clip(z, GRID[shown[0]], GRID[shown[-1]])
    if feature == MARGINAL:
        roots = [response_root(response_kernel, bandwidth) for bandwidth in response_kernel.alone]
        curves = [sums @ root @ bumps(root) for root in roots]
    else:
        cells, shown = kernels.cells[int(feature.split()[1])], shown[::3]
        table = kernels.table(cells)
        sums = sums.reshape(len(sums), len(cells.counts), -1)
        axis, x, smoothers = _cell_axis(cells, sums[0])
        blocks = {c.bandwidth: c.response for c in kernels.components if c.feature == feature}
        curves = [
            (smoother @ sums @ (block @ bumps(table @ block))).reshape(len(sums), -1)
            for block in blocks.values()
            for smoother in smoothers
        ]
        axes, rows = [axis], np.column_stack([x, rows])
    _, witness, band = _clearest(np.array(curves))
    axes.append(_Axis(name, units[0] + units[1] * GRID[shown], ()))
    return _witness(axes, {"witness": witness}, band, rows)


def _pooled(by_anchor: Any) -> Array:
    """Stack the observed features, averaged over anchors, on some of the replicates'."""
    stride = -(-len(by_anchor) * len(by_anchor[0]) // _MOST_SETS)
    observed = np.mean([x[0] for x in by_anchor], axis=0)
    return np.vstack([observed, *(x[1::stride] for x in by_anchor)])


def _clearest(curves: Array) -> tuple[int, Array, Array]:
    """Choose the smoothing at which the whole witness stands out most. The band holds for all."""
    # The data stay out of the band, which a gross misfit would otherwise widen where it lies.
    bands = simultaneous_band(curves[:, 1:]) + 1e-9 * (np.abs(curves).max() or 1.0)
    # By size and not by reach across the band, where one outlier would always choose the finest.
    sizes = np.cbrt(np.vecdot(curves, curves))
    excess = (sizes[:, 0] - sizes[:, 1:].mean(axis=1)) / (sizes[:, 1:].std(axis=1) + 1e-300)
    level = int(excess.argmax())
    return level, curves[level, 0], bands[level]


def _witness(
    axes: Sequence[_Axis], grid: dict[str, Array], band: Array, rows: Array, **fields: Any
) -> Witness:
    named, grid = [(a.name, a.places) for a in axes], grid | {"lower": -band, "upper": band}
    if axes[0].labels:
        return GroupedWitness.from_grid(named, grid, rows, groups=axes[0].labels, **fields)
    return Witness.from_grid(named, grid, rows, **fields)


def _even_axis(name: str, size: int, discrete: bool, *samples: Array) -> _Axis:
    """Cover each sample short of its far outliers, with whole numbers if they are counts."""
    samples = tuple(x[np.isfinite(x)].astype(float) for x in samples)
    least, most = min(x.min() for x in samples), max(x.max() for x in samples)
    limits = np.array([0.0 if least >= 0 else -np.inf]), np.array([np.inf])
    ends = [grid_axes(x[:, None], 2, *limits)[0] for x in samples]
    low, high = reduce(np.minimum, ends)[0], reduce(np.maximum, ends)[1]
    places = np.linspace(low, high, size)
    if discrete:
        low, high = max(np.floor(low), least), min(np.ceil(high), most)
        step = np.ceil((high - low + 1) / size)
        places = low + (step - 1) / 2 + step * np.arange(max(2, (high - low) // step + 1))
    spread = np.ptp(np.quantile(samples[0], [0.16, 0.84])) / 2 or samples[0].std()
    finest = 0.0 if discrete else 0.7 * (places[1] - places[0])
    return _Axis(name, places, tuple(max(finest, share * spread) for share in (0.1, 0.25, 0.5)))


def _covariate_axis(covariate: Covariate) -> tuple[_Axis, Array]:
    """Return the axis, and each observation's place on it."""
    if (x := covariate.numbers) is not None:
        whole = bool((x == np.rint(x)).all())
        return _even_axis(covariate.name, 28, whole, x), x
    assert covariate.codes is not None
    largest = np.argsort(-np.bincount(covariate.codes), kind="stable")
    return _group_axis(covariate.name, covariate.codes, covariate.labels, largest)


def _group_axis(name: str, codes: Array, labels: Sequence[str], best: Array) -> tuple[_Axis, Array]:
    kept, places = np.sort(best[:_MOST_GROUPS]), np.full(len(labels), -1.0)
    places[kept] = np.arange(len(kept))
    return _Axis(name, places[kept], (0.0,) * 3, tuple(labels[i] for i in kept)), places[codes]


def _cell_axis(cells: Cells, observed: Array) -> tuple[_Axis, Array, list[Array]]:
    """Return the axis, each observation's place, and maps from the cells to the axis."""
    if cells.places is None or cells.positions is None:
        worst = np.argsort(-np.square(observed).sum(axis=1) / cells.counts)
        axis, x = _group_axis(cells.name, cells.codes, cells.labels, worst)
        return axis, x, [np.eye(len(worst))[np.sort(worst[:_MOST_GROUPS])]]
    at = slice(None, None, -(-len(cells.places) // 40))
    smoothers = [_gaussian(cells.places[at], cells.places, width) for width in (0.25, 0.7)]
    return _Axis(cells.name, cells.positions[at], ()), cells.positions[cells.codes], smoothers


def _gaussian(a: Array, b: Array, bandwidth: float) -> Array:
    matrix = KERNELS["gaussian"](a[:, None], b[:, None], bandwidth)
    return np.where(matrix > 1e-12, matrix, 0.0)
