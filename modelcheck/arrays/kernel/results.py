"""Turn resampled discrepancies into a p-value and a witness, for either kernel test."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from modelcheck.arrays.kernel.inputs import Sample
from modelcheck.results.witness import KernelExpansion, Witness
from modelcheck.runtime.arguments import Array
from modelcheck.runtime.streams import KernelStream
from modelcheck.stats.kernels.features import (
    Bumps,
    KernelRows,
    choose_landmarks,
    group_sums,
    weighted_sums,
    whitener,
)
from modelcheck.stats.kernels.quadratic_forms import Resampled, Work
from modelcheck.stats.kernels.radial import FunctionKernel, Gaussian
from modelcheck.stats.kernels.regions import point_regions
from modelcheck.stats.kernels.scaling import Frame
from modelcheck.stats.kernels.witness_grid import (
    grid_axes,
    grid_density,
    grid_points,
    nearest_cells,
    simultaneous_band,
)
from modelcheck.stats.ranking.combine import rank
from modelcheck.stats.ranking.tail import tail_probability

BAND_SETS = 200
PLANE_LANDMARKS = 48


@dataclass(frozen=True)
class Embedding:
    """The witnesses of the observed set (first row of ``weights``) and of resampled ones.

    Each is a weighted sum over the rows of ``source``, or over their ``groups``. The approximate
    method has each group's ``sums`` at its ``landmarks``, and interpolates between them. Under a
    wild bootstrap, ``lone_weight`` is the weight of one independent row.
    """

    source: Bumps
    weights: Array
    bandwidths: Array
    dtype: Any
    groups: Array | None = None
    landmarks: Array | None = None
    sums: Array | None = None
    lone_weight: float = 0.0

    def expansion(self, k: int, sets: slice) -> tuple[Bumps, Array]:
        """Return the rows and coefficients of the witnesses at bandwidth number ``k``."""
        if self.landmarks is None or self.sums is None:
            return self.source, self.weights[sets]
        root = whitener(self.source.kernel, self.landmarks, self.bandwidths[k])
        coefficients = self.weights[sets] @ self.sums[k] @ root @ root.T
        return KernelRows(self.landmarks, self.source.kernel), coefficients

    def on(self, targets: Array) -> Array:
        """Return all witnesses at ``targets``: (bandwidth, set, target)."""
        if self.landmarks is None:
            return weighted_sums(self.source, self.weights, targets, self.bandwidths, self.dtype)
        parts = (
            weighted_sums(*self.expansion(k, slice(None)), targets, np.array([h]), self.dtype)
            for k, h in enumerate(self.bandwidths)
        )
        return np.concatenate(list(parts))

    def plane(self, work: Work) -> tuple["Embedding", Array]:
        """Return the embedding of the rows' projection on two axes, and the axes."""
        source = self.source
        if isinstance(source.kernel, FunctionKernel):
            source = KernelRows(source.points, Gaussian())
        every = slice(None, None, 1 + len(source.points) // 1024)
        flat, axes = source.plane()
        radii = np.linalg.norm(flat.points[every] - np.median(flat.points[every], axis=0), axis=1)
        bandwidths = np.array([0.6 * np.median(radii) or 1.0])
        landmarks = choose_landmarks(flat.points, PLANE_LANDMARKS, work.rng(KernelStream.PLANE))
        if self.groups is None:
            sums = next(flat.bumps(landmarks, bandwidths, self.dtype))[None]
        else:
            sums = group_sums(flat, self.groups, landmarks, bandwidths, self.dtype, work)
        return replace(
            self, source=flat, bandwidths=bandwidths, landmarks=landmarks, sums=sums
        ), axes

    def band(self, witnesses: Array, n_columns: int) -> Array:
        """Return the half-width of the band around ``witnesses`` for each bandwidth."""
        if not self.lone_weight:
            return simultaneous_band(witnesses)
        # Allow everywhere for the bumps of three more rows than were seen there.
        few = self.source.take(slice(None, None, 1 + len(self.source.points) // 32))
        peaks = [np.abs(bumps.diagonal()).max() for bumps in few.bumps(few.points, self.bandwidths)]
        unseen = np.sqrt(3) * self.lone_weight * np.array(peaks)
        return simultaneous_band(witnesses, unseen=unseen, views=n_columns if n_columns > 2 else 1)


def rank_bandwidths(
    resampled: Resampled,
    bandwidths: Array,
    frame: Frame,
    name: str,
    power: int,
    others: Mapping[str, tuple[Resampled, float]],
) -> tuple[int, dict[str, Any]]:
    """Return the number of the most telling bandwidth, and the result's fields for the p-value.

    The discrepancy has the dimension ``length ** power``. ``others`` maps what a further kernel
    compares to its statistics and bandwidth; the mean of those statistics joins the rest as one.
    """
    unit = common_unit(frame)
    labels, lengths = ["rows"] * len(bandwidths), bandwidths
    for label, (found, bandwidth) in others.items():
        parts = zip(vars(resampled).values(), vars(found).values(), strict=True)
        resampled = Resampled(*(np.append(a, b.mean(axis=-1, keepdims=True), -1) for a, b in parts))
        labels, lengths = [*labels, label], np.append(lengths, bandwidth)
    statistics, tolerance = resampled.statistics, resampled.tolerance
    tails = [
        tail_probability(column[0], column[1:], tolerance=slack)
        for column, slack in zip(statistics.T, tolerance, strict=True)
    ]
    if len(labels) == 1:
        best, tail, values, name = 0, tails[0], statistics[:, 0] * unit**power, f"{name}²"
    else:
        ranking = rank(statistics[None], np.ones(len(labels)), tolerance=tolerance)
        [scores], [values] = ranking.by_statistic, ranking.overall
        name = f"{name} evidence over {len(labels)} kernels"
        best = len(bandwidths) - 1 - int(scores[0, len(bandwidths) - 1 :: -1].argmax())
        tail = ranking.adjusted(0)
    table = {
        "compares": labels,
        "bandwidth": lengths * unit,
        "biased": resampled.biased * unit**power,
        "unbiased": resampled.unbiased * unit**power,
        "pvalue": [single.pvalue for single in tails],
    }
    return best, {
        "name": name,
        "pvalue": tail.pvalue,
        "mcse": tail.mcse,
        "statistic": float(values[0]),
        "null_distribution": xr.DataArray(values[1:], dims="resample"),
        "bandwidth": float(bandwidths[best] * unit),
        "scale": frame.scale / unit,
        "by_bandwidth": pd.DataFrame(table),
    }


def common_unit(frame: Frame) -> np.float64:
    """Return the scale that all columns share, or 1 if they have their own."""
    return np.float64(frame.scale[0] if np.ptp(frame.scale) == 0 else 1.0)


def build_witness(
    embedding: Embedding,
    best: int,
    sample: Sample,
    points: Array,
    frame: Frame,
    work: Work,
    *,
    n_data: int,
    values: Array | None = None,
    factor: float = 1.0,
    bounds: Array | None = None,
) -> Witness:
    """Lay the witness out on a grid and at the rows of ``sample``, which ``frame`` maps to points.

    ``values`` is the witness at the rows, if known, and ``bounds`` the support in the data's units.
    """
    rows, coefficients = embedding.expansion(best, slice(1))
    bandwidth = float(embedding.bandwidths[best])
    function = KernelExpansion.of(rows, coefficients[0].astype(float), bandwidth, frame, factor)
    values = function.at(points, embedding.dtype) if values is None else values
    d, regions, basis = points.shape[1], None, np.eye(2)
    if d > 2:
        regions = point_regions(points, values, lambda at: function.at(at, embedding.dtype))
        (embedding, basis), best = embedding.plane(work), 0
        points = points @ basis

    # Axes that are columns of the data are shown in the data's units.
    columns = np.arange(d) if d <= 2 else basis.argmax(axis=0)
    plain = frame.basis is None and np.isin(basis, (0, 1)).all()
    limits = np.repeat([[-np.inf], [np.inf]], len(columns), axis=1)
    centre, scale = np.zeros(len(columns)), np.ones(len(columns))
    labels = [f"principal component {i + 1}" for i in range(len(columns))]
    if plain:
        centre, scale = frame.centre[columns], frame.scale[columns]
        labels = [sample.labels()[j] for j in columns]
        limits = limits if bounds is None else bounds[:, columns]
    positions = sample.rows[:, columns] if plain else points
    axes = grid_axes(positions, {1: 256, 2: 40}.get(d, 24), *limits)

    witnesses = embedding.on((grid_points(axes) - centre) / scale)
    band = factor * embedding.band(witnesses, d)[best].astype(float)
    cells = nearest_cells(axes, positions)
    grid = {
        "witness": factor * witnesses[best, 0].astype(float),
        "lower": -band,
        "upper": band,
        "data_density": grid_density(axes, cells[:n_data]),
    }
    if n_data < len(cells):
        grid["model_density"] = grid_density(axes, cells[n_data:])
    return Witness.from_grid(
        list(zip(labels, axes, strict=True)),
        grid,
        positions,
        is_data=np.arange(len(cells)) < n_data,
        values=values,
        rows=sample.rows.reshape(-1, *sample.shape),
        regions=regions,
        columns=sample.columns,
        function=function,
    )
