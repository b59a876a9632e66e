"""Stein operators for continuous, bounded and integer columns, applied to radial kernels.

For each column j the operator maps a function f to one whose mean under the target p is zero:

- continuous: ``a f' + m f`` with ``m = a (log p)' + a'``. The taper a is 1 on the real line and
  falls to 0 at a bound, which removes the boundary term whatever the density does there.
- integer: ``(2 / δ) (u f(x + δ/2) - v f(x - δ/2))`` with ``u = p(x + δ) / (p(x) + p(x + δ))``,
  v likewise downwards, and δ one step. Both lie in [0, 1] and vanish at the support's ends.

Arrays have shape ``(..., n, d)``. Leading axes are batches, and broadcast.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from modelcheck.runtime.arguments import Array
from modelcheck.stats.kernels.radial import Kernel, squared_distances

ROW_FIELDS = ("points", "drift", "taper", "up", "down")


@dataclass(frozen=True)
class SteinRows:
    """Points with the coefficients of their Stein operator.

    ``drift`` is m and ``taper`` is a (None for all ones); both are zero in an integer column.
    ``step`` is δ for each column, zero in a continuous one, and ``up`` and ``down`` are u and v.
    """

    points: Array
    kernel: Kernel
    drift: Array
    taper: Array | None = None
    step: Array | None = None
    up: Array | None = None
    down: Array | None = None

    def take(self, rows: slice | Array) -> "SteinRows":
        """Return some of the rows."""
        taken: dict[str, Any] = {name: value[..., rows, :] for name, value in self._arrays()}
        return replace(self, **taken)

    def plane(self) -> tuple["SteinRows", Array]:
        """Return the two columns that fit worst for f(x) = 1 and f(x) = x, and their axes."""
        x, misfit = self.points, 0
        constant, linear = self.drift.copy(), self.drift * x + self._taper()
        for j, step, u, v in self._steps():
            constant[:, [j]] = u - v
            linear[:, [j]] = (u - v) * x[:, [j]] + (u + v) * step / 2
        for values in (constant, linear):
            misfit += values.sum(axis=0) ** 2 / np.maximum(np.square(values).sum(axis=0), 1e-300)
        columns = np.sort(np.argsort(misfit)[-2:])
        kept: dict[str, Any] = {name: value[:, columns] for name, value in self._arrays()}
        steps = None if self.step is None else self.step[columns]
        return replace(self, step=steps, **kept), 1.0 * (np.arange(x.shape[1])[:, None] == columns)

    def matrices(
        self, other: "SteinRows", bandwidths: Array, dtype: DTypeLike = float
    ) -> Iterator[Array]:
        """Yield the Stein kernel ``Σ_j T_j T'_j k(x, x')``, (..., n, m), for each bandwidth."""
        x, m, a = self.points, self.drift, self._taper()
        y, n, b = other.points, other.drift, other._taper()
        # Differences across one step cancel most digits, so they need double precision.
        inner = dtype if self.step is None else float
        squared = squared_distances(x, y, inner)
        if self._smooth():
            both = _products([m], [n], inner)
            if self.taper is None:
                ones = a[..., :1], b[..., :1]
                left = [x, m, _dot(m, x) + x.shape[-1], ones[0]]
                mixed, bent = _products(left, [n, y, -ones[1], -_dot(n, y)], inner), squared
            else:
                mixed = _products([a * x, a, m * x + a, m], [n, -n * y, -b, b * y], inner)
                bent = _products([a * x * x, -2 * a * x, a], [b, b * y, b * y * y], inner)
        for bandwidth in bandwidths:
            rate = float(bandwidth) ** -2
            if self._smooth():
                value, slope, curve = self.kernel.derivatives(squared * rate)
                total = value * both
                total += (2 * rate) * (slope * mixed - (2 * rate) * (curve * bent))
            else:
                value, total = self.kernel.profile(squared * rate), np.zeros_like(squared)
            for (j, step, u, v), (_, _, up, down) in zip(
                self._steps(), other._steps(), strict=True
            ):
                above, below = self._shifted(squared, y, j, step, rate)
                terms = u * (up.mT * value - down.mT * above)
                total += (2 / step) ** 2 * (terms + v * (down.mT * value - up.mT * below))
            yield total.astype(dtype, copy=False)

    def field(self, targets: Array, bandwidths: Array) -> Iterator[Array]:
        """Yield ``Σ_i T_j k(x_i, t)``, (..., m, d), for each bandwidth: the vector witness."""
        x, a = self.points, self._taper()
        squared = squared_distances(x, targets)
        for bandwidth in bandwidths:
            rate = float(bandwidth) ** -2
            if self._smooth():
                value, slope, _ = self.kernel.derivatives(squared * rate)
                pull = slope.mT @ (a * x) - targets * (slope.mT @ a)
                total = value.mT @ self.drift + 2 * rate * pull
            else:
                total = np.zeros((*squared.shape[:-2], *targets.shape[-2:]))
            for j, step, u, v in self._steps():
                above, below = self._shifted(squared, targets, j, step / 2, rate)
                total[..., j] = (2 / step) * (u.mT @ above - v.mT @ below)[..., 0, :]
            yield total

    def column_field(self, knots: Array, bandwidth: float) -> Array:
        """Return ``T_j k(x_ij, knot)`` for a kernel on each column alone: (..., n, d, knots)."""
        offsets, rate = self.points[..., None] - knots, bandwidth**-2
        if self._smooth():
            value, slope, _ = self.kernel.derivatives(offsets * offsets * rate)
            pull = 2 * rate * self._taper()[..., None] * slope * offsets
            total = self.drift[..., None] * value + pull
        else:
            total = np.zeros_like(offsets)
        for j, step, u, v in self._steps():
            moved = (offsets[..., j, :] + shift for shift in (step / 2, -step / 2))
            above, below = (self.kernel.profile(gap * gap * rate) for gap in moved)
            total[..., j, :] = (2 / step) * (u * above - v * below)
        return total

    def bumps(self, targets: Array, bandwidths: Array, dtype: DTypeLike = float) -> Iterator[Array]:
        """Yield each row's share of the divergence of `field`, (..., n, m), for each bandwidth.

        Its mean is the rate at which a diffusion that leaves the target unchanged would carry
        mass away from t, smoothed by the kernel. It is positive where the data have too much.
        """
        x, m, a, t = self.points, self.drift, self._taper(), targets
        inner = dtype if self.step is None else float
        squared, ones = squared_distances(x, t, inner), np.ones_like(t[..., :1])
        if self._smooth():
            offset = _dot(m, x) + a.sum(axis=-1, keepdims=True)
            along, bent = _products([offset, m], [ones, -t], inner), squared
            if self.taper is not None:
                bent = _products([_dot(a * x, x), -2 * a * x, a], [ones, t, t * t], inner)
        for bandwidth in bandwidths:
            rate = float(bandwidth) ** -2
            if self._smooth():
                value, slope, curve = self.kernel.derivatives(squared * rate)
                total = (-2 * rate) * (slope * along + (2 * rate) * (curve * bent))
            else:
                value, total = self.kernel.profile(squared * rate), np.zeros_like(squared)
            for j, step, u, v in self._steps():
                above, below = self._shifted(squared, t, j, step, rate)
                total += 2 / step**2 * (u * (value - above) + v * (value - below))
            yield total.astype(dtype, copy=False)

    def _arrays(self) -> list[tuple[str, Array]]:
        values = ((name, getattr(self, name)) for name in ROW_FIELDS)
        return [(name, value) for name, value in values if value is not None]

    def _smooth(self) -> bool:
        return self.step is None or not self.step.all()

    def _taper(self) -> Array:
        return np.ones_like(self.points) if self.taper is None else self.taper

    def _steps(self) -> Iterator[tuple[int, float, Array, Array]]:
        if self.step is not None and self.up is not None and self.down is not None:
            for j in np.flatnonzero(self.step).tolist():
                yield j, self.step[j], self.up[..., j, None], self.down[..., j, None]

    def _shifted(
        self, squared: Array, targets: Array, j: int, shift: float, rate: float
    ) -> tuple[Array, Array]:
        """Return the kernel with column j of the points moved up, and down, by ``shift``."""
        change = 2 * shift * (self.points[..., j, None] - targets[..., j, None].mT)
        above, below = (np.abs(squared + shift**2 + sign * change) for sign in (1, -1))
        return self.kernel.profile(above * rate), self.kernel.profile(below * rate)


def taper_scores(
    x: Array, scores: Array, lower: Array | float, upper: Array | float, scale: Array | float
) -> tuple[Array, Array]:
    """Return m and a for columns with these bounds, for points measured in units of ``scale``.

    Each finite bound at distance g gives a the factor ``g / (g + scale)``. That cancels a pole of
    the score at the bound, and leaves the operator alone far from it.
    """
    factors, slopes = [], []
    for gap in (x - lower, upper - x):
        ratio = np.minimum(gap / scale, 1e100)
        factors.append(ratio / (1 + ratio))
        slopes.append(1 / (1 + ratio) ** 2)
    taper = factors[0] * factors[1]
    return taper * scale * scores + slopes[0] * factors[1] - factors[0] * slopes[1], taper


def step_weights(log_ratio: Array) -> Array:
    """Return u or v from ``log p(neighbour) - log p(x)``."""
    return np.exp(-np.logaddexp(0, -log_ratio))


def _dot(a: Array, b: Array) -> Array:
    return np.vecdot(a, b)[..., None]


def _products(left: list[Array], right: list[Array], dtype: DTypeLike) -> Array:
    """Return the sum of ``l @ r.mT`` over the pairs, as one matrix product."""
    a, b = np.concatenate(left, axis=-1), np.concatenate(right, axis=-1)
    return np.asarray(a @ b.mT, dtype=dtype)
