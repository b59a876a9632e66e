"""A witness function: where data and model differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from modelcheck.results.base import Result
from modelcheck.runtime.arguments import Array, finite_floats
from modelcheck.runtime.tables import axis_labels, column_order
from modelcheck.stats.kernels.features import KernelRows, weighted_sums
from modelcheck.stats.kernels.radial import KERNELS, Kernel
from modelcheck.stats.kernels.regions import NOWHERE, grid_regions
from modelcheck.stats.kernels.scaling import Frame
from modelcheck.stats.kernels.witness_grid import BAND_PROB, grid_points, nearest_cells
from modelcheck.stats.stein.operators import SteinRows

GRID_DIMS = ("axis_0", "axis_1")
N_EXTREMES = 12


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class KernelExpansion(Result):
    """``factor Σ_i coefficients[i] bump(points[i], t)``, at ``t = ((x - centre) / scale) @ basis``.

    The bump is the kernel, or its image under the Stein operator if ``drift`` is set.
    """

    kernel: str
    bandwidth: float
    points: Array
    coefficients: Array
    centre: Array
    scale: Array
    basis: Array | None = None
    factor: float = 1.0
    drift: Array | None = None
    taper: Array | None = None
    step: Array | None = None
    up: Array | None = None
    down: Array | None = None

    @classmethod
    def of(
        cls, rows: Any, coefficients: Array, bandwidth: float, frame: Frame, factor: float = 1.0
    ) -> "KernelExpansion":
        """Return the expansion over `KernelRows` or `SteinRows`."""
        name = rows.kernel.name if rows.kernel in KERNELS.values() else "custom"
        parts = vars(rows) | vars(frame) | {"kernel": name}
        expansion = cls(**parts, coefficients=coefficients, bandwidth=bandwidth, factor=factor)
        # Code cannot be saved, so a user's kernel lives beside the fields.
        object.__setattr__(expansion, "_kernel", rows.kernel)
        return expansion

    def __call__(self, rows: Array) -> Array:
        return self.at(Frame(self.centre, self.scale, self.basis)(rows))

    def at(self, points: Array, dtype: Any = float) -> Array:
        """Evaluate at points that are in the kernel's coordinates already."""
        kernel: Kernel | None = vars(self).get("_kernel", KERNELS.get(self.kernel))
        if kernel is None:
            raise ValueError(
                "This witness was made with a user's kernel, which is not saved with it. "
                "Read its grid and observations, or run the test again."
            )
        source: KernelRows | SteinRows = KernelRows(self.points, kernel)
        if self.drift is not None:
            operator = self.drift, self.taper, self.step, self.up, self.down
            source = SteinRows(self.points, kernel, *operator)
        bandwidths = np.array([self.bandwidth])
        sums = weighted_sums(source, self.coefficients[None], points, bandwidths, dtype)
        return self.factor * sums[0, 0].astype(float)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Witness(Result):
    """Where the data differ from the model. It is positive where the model has too little mass.

    Call it with rows shaped like the data's to evaluate it there.

    Attributes
    ----------
    axes
        The label of each axis of the grid: one or two.
    grid
        Over ``axis_0`` (and ``axis_1``): ``witness``; ``lower`` and ``upper``, a band around zero
        that the whole witness stays within, with probability ``band_prob``, if nothing differs;
        ``data_density``; and ``model_density`` where the model has samples.
    projected
        The data have more dimensions than the grid, which shows the witness of their projection.
    regions
        One row for each region, strongest first: ``sign`` (``"over"`` if the data have more there),
        the ``peak`` of the witness, its place ``at_0`` and extent ``from_0`` to ``to_0`` on each
        axis, ``data_share`` and ``model_share`` of the rows, and, unless projected, whether it
        leaves the band (``significant``).
    observations
        For each row of the data, then of the model's sample: ``witness``, ``position`` on the
        grid's axes, ``region`` (-1 for none), ``is_data`` and ``row``, its place in its own sample.
    extremes
        The most over-represented rows, then the most under-represented, taken from the regions in
        turn. As ``observations``, plus ``sign`` and ``value``: the row itself, in its own shape.
    columns
        Names of the data's columns, if they had any.
    function
        The formula. Without one, calls interpolate on the grid.
    """

    axes: tuple[str, ...]
    grid: xr.Dataset
    regions: pd.DataFrame
    observations: xr.Dataset
    extremes: xr.Dataset
    band_prob: float = BAND_PROB
    projected: bool = False
    columns: tuple[str, ...] = ()
    function: KernelExpansion | None = None

    @classmethod
    def from_grid(
        cls,
        axes: Mapping[str, Array] | Sequence[tuple[str, Array]],
        grid: Mapping[str, Array],
        positions: Array,
        *,
        is_data: Array | None = None,
        values: Array | None = None,
        rows: Array | None = None,
        regions: Array | None = None,
        **fields: Any,
    ) -> "Witness":
        """Build a witness, with its regions and extremes, from values on a grid.

        Parameters
        ----------
        axes
            Label and ascending coordinates of one or two axes.
        grid
            ``witness``, ``lower``, ``upper`` and any densities, each shaped like the grid.
        positions
            Where the rows lie on the axes, (n,) or (n, 2). The data's come first.
        is_data
            False for rows of the model's sample. By default all are data.
        values
            The witness at the rows. By default it is interpolated.
        rows
            The rows in their own shape, if that is not ``positions``.
        regions
            A region number for each row, where the grid is only a projection.
        """
        labels, coords = zip(*(axes.items() if isinstance(axes, Mapping) else axes), strict=True)
        dims, shape = GRID_DIMS[: len(coords)], [len(axis) for axis in coords]
        grid = {name: np.reshape(array, shape).astype(float) for name, array in grid.items()}
        rows = positions if rows is None else rows
        positions = positions.reshape(len(positions), -1)
        is_data = np.ones(len(positions), dtype=bool) if is_data is None else is_data
        values = _interpolate(coords, grid["witness"], positions) if values is None else values
        projected = regions is not None
        if regions is None:
            cells = grid_regions(grid["witness"], grid["lower"], grid["upper"]).ravel()
            regions = np.append(cells, NOWHERE)[nearest_cells(coords, positions)]
            outside = (grid["witness"] > grid["upper"]) | (grid["witness"] < grid["lower"])
            table = _describe(cells, grid["witness"].ravel(), grid_points(coords), outside.ravel())
        else:
            table = _describe(regions, values, positions)
        order = np.argsort(-np.abs(table["peak"]), kind="stable")
        regions = np.append(np.argsort(order), NOWHERE)[regions]
        table = {name: column[order] for name, column in table.items()}
        for name, members in (("data_share", regions[is_data]), ("model_share", regions[~is_data])):
            if len(members):
                table[name] = np.bincount(members + 1, minlength=len(order) + 1)[1:] / len(members)
        n_data = int(is_data.sum())
        observations = {
            "witness": values,
            "position": positions,
            "region": regions,
            "is_data": is_data,
            "row": np.concatenate([np.arange(n_data), np.arange(len(values) - n_data)]),
        }
        over = _extremes(values, regions, is_data)
        under = _extremes(-values, regions, is_data if is_data.all() else ~is_data)
        picked = np.concatenate([over, under])
        extremes = {name: column[picked] for name, column in observations.items()}
        extremes["sign"] = np.repeat(["over", "under"], [len(over), len(under)])
        extremes["value"] = rows[picked]
        return cls(
            axes=labels,
            grid=xr.Dataset(
                {name: (dims, array) for name, array in grid.items()},
                coords=dict(zip(dims, coords, strict=True)),
            ),
            regions=pd.DataFrame(table),
            observations=_dataset("observation", observations),
            extremes=_dataset("extreme", extremes),
            projected=projected,
            **fields,
        )

    def __call__(self, points: Any) -> Array:
        """Return the witness at each row of ``points``."""
        names = axis_labels(points, 1) if len(getattr(points, "shape", ())) == 2 else None
        rows = np.atleast_1d(finite_floats("points", points))
        if names is not None and len(names) == len(self.columns):
            rows = rows[:, column_order("points", names, self.columns)]
        shape = self.extremes["value"].shape[1:] if self.function else (len(self.axes),)
        width = int(np.prod(shape))
        if np.prod(rows.shape[1:]) != width and rows.shape != shape:
            raise ValueError(
                f"points has shape {rows.shape}, but the witness takes rows of {width} value(s). "
                "Pass rows shaped like the data's."
            )
        rows = rows.reshape(-1, width)
        if self.function:
            return self.function(rows)
        coords = [self.grid[dim].values for dim in GRID_DIMS[:width]]
        return _interpolate(coords, self.grid["witness"].values, rows)

    def findings(self, limit: int = 3) -> list[str]:
        """Describe the strongest regions in words, leaving out those that stay within the band."""
        regions = self.regions if self.projected else self.regions[self.regions["significant"]]
        lines = []
        for number, region in regions.head(limit).iterrows():
            spans = (
                f"{label} is {_span(region[f'from_{i}'], region[f'to_{i}'])}"
                for i, label in enumerate(self.axes)
            )
            where = f"in region {number}" if self.projected else f"where {' and '.join(spans)}"
            shares = f"{region['data_share']:.1%} of the data"
            if "model_share" in region:
                shares += f", {region['model_share']:.1%} of the model"
            lines.append(f"The data are {region['sign']}-represented {where} ({shares}).")
        return lines

    def __str__(self) -> str:
        lines = self.findings() or ["It stays within its band."]
        return "\n".join([f"Witness over {' and '.join(self.axes)}, data minus model.", *lines])


def _span(low: float, high: float) -> str:
    digits = 3 + max(0, int(np.log10(max(abs(low), abs(high)) / (high - low)))) if high > low else 6
    return f"{low:.{digits}g} to {high:.{digits}g}"


def _interpolate(coords: Sequence[Array], values: Array, points: Array) -> Array:
    from scipy.interpolate import interpn

    inside = np.clip(points, [axis[0] for axis in coords], [axis[-1] for axis in coords])
    return interpn(coords, np.array(values), inside)


def _describe(
    regions: Array, values: Array, places: Array, outside: Array | None = None
) -> dict[str, Array]:
    members = [np.flatnonzero(regions == number) for number in range(regions.max() + 1)]
    peaks = np.array([part[np.abs(values[part]).argmax()] for part in members], dtype=int)
    table = {"sign": np.where(values[peaks] > 0, "over", "under"), "peak": values[peaks]}
    for i, column in enumerate(places.T):
        table[f"at_{i}"] = column[peaks]
        table[f"from_{i}"] = np.array([column[part].min() for part in members])
        table[f"to_{i}"] = np.array([column[part].max() for part in members])
    if outside is not None:
        table["significant"] = np.array([outside[part].any() for part in members], dtype=bool)
    return table


def _extremes(values: Array, regions: Array, eligible: Array) -> Array:
    """Pick the highest rows, the best of each region before the second best of any."""
    candidates = np.flatnonzero(eligible & (values > 0))
    numbers = regions[candidates]
    picks: list[tuple[bool, int, float, int]] = []
    for number in np.flatnonzero(np.bincount(numbers + 1)) - 1:
        part = candidates[numbers == number]
        best = part[np.argsort(-values[part])[:N_EXTREMES]]
        picks += [(number == NOWHERE, rank, -values[i], i) for rank, i in enumerate(best)]
    return np.array([pick[-1] for pick in sorted(picks)[:N_EXTREMES]], dtype=int)


def _dataset(dim: str, columns: dict[str, Array]) -> xr.Dataset:
    def dims(name: str, array: Array) -> list[str]:
        extra = [f"value_{i}" for i in range(array.ndim - 1)]
        return [dim, "axis"] if name == "position" else [dim, *extra]

    return xr.Dataset({name: (dims(name, array), array) for name, array in columns.items()})
