"""How far each model lies from the data on one kernel, and which of two lies closer.

At a posterior draw θ, row i has a residual r_i in the kernel's feature space, whose mean is zero
if the model holds: φ(y_i) - φ(replicate_i) for the MMD, and the Stein operator's image of φ at y_i
for the KSD. The squared discrepancy is the posterior mean of the U-statistic

    U(θ) = Σ_{i≠j} <r_i, r_j> / (n (n - 1)).

Averaging U over draws, rather than taking it at the average prediction, leaves a correct model at
zero however many parameters it has.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from modelcheck.runtime.arguments import Array
from modelcheck.stats.binning import Bins
from modelcheck.stats.kernels.radial import KERNELS
from modelcheck.stats.stein.operators import step_weights

_CELLS_PER_BANDWIDTH = 4
_MOST_BANDWIDTHS = 30
_RANK_BINS = 16
_RANK_BANDWIDTH = 0.15
_MOST_GROUPS = 128
_BLOCK_VALUES = 2**19


@dataclass(frozen=True)
class Factor:
    """A kernel on a covariate: ``matrix[codes[i], codes[j]]`` between rows i and j."""

    codes: Array
    matrix: Array

    @classmethod
    def of_numbers(cls, x: Array) -> "Factor":
        """A Gaussian kernel on the ranks, and so the same for any increasing transform."""
        bins = Bins.of_numbers(x, _RANK_BINS)
        centres = bins.ranks[:, None]
        return cls(bins.codes, KERNELS["gaussian"](centres, centres, _RANK_BANDWIDTH))

    @classmethod
    def of_groups(cls, codes: Array) -> "Factor":
        """One within a group and zero between. Very many groups share cells."""
        codes = Bins(pd.factorize(codes)[0]).at_most(_MOST_GROUPS).codes
        return cls(codes, np.eye(codes.max() + 1))

    @property
    def weight(self) -> float:
        """One over the kernel's mean, so that a misfit counts as much in many groups as in few."""
        shares = np.bincount(self.codes, minlength=len(self.matrix)) / len(self.codes)
        return 1 / float(shares @ self.matrix @ shares)


@dataclass(frozen=True)
class CommonKernel:
    """A Gaussian kernel on the response, held on ``grid``, times the ``factors``' weighted mean.

    ``step`` is the δ of the difference operator that gives the KSD.
    """

    grid: Array
    bandwidth: float
    step: float
    factors: tuple[Factor, ...]

    @classmethod
    def choose(
        cls, y: Array, replicates: Sequence[Array], factors: Sequence[Factor], discrete: bool
    ) -> "CommonKernel":
        """Take the bandwidth from the typical gap between data and the nearest model's draws."""
        low, high = np.quantile(y, [0.005, 0.995])
        gaps = [np.abs(x[:: -(-len(x) // 20)] - y) for x in replicates]
        typical = min((np.median(gap[gap > 0]) for gap in gaps if gap.any()), default=1.0)
        bandwidth = float(max(typical, (high - low) / _MOST_BANDWIDTHS))
        reach, spacing = 3 * bandwidth, bandwidth / _CELLS_PER_BANDWIDTH
        step = max(1, round(bandwidth / 2)) if discrete else bandwidth / 2
        distinct = {factor.codes.tobytes(): factor for factor in factors}.values()
        constant = Factor.of_groups(np.zeros(len(y), int))
        grid = low - reach + spacing * np.arange(round((high - low + 2 * reach) / spacing) + 1)
        return cls(grid, bandwidth, step, (constant, *distinct))

    def cells(self, values: Array) -> Array:
        """Return the nearest point of the grid to each value."""
        places = (values - self.grid[0]) * (_CELLS_PER_BANDWIDTH / self.bandwidth)
        return np.rint(np.clip(places, 0, len(self.grid) - 1)).astype(np.intp)

    def mmd_terms(self, y: Array, replicates: Array) -> Array:
        """Return each row's mean product with all others, (draws, n), for the MMD."""
        ones = np.broadcast_to(1.0, replicates.shape)
        return self._terms(ones, self.cells(y), ones, self.cells(replicates))

    def ksd_terms(self, y: Array, log_up: Array, log_down: Array, replicates: Array) -> Array:
        """Likewise for the KSD, from ``log p(y ± step) - log p(y)`` at each draw.

        The difference operator has mean zero under any density, whatever its support. It is
        scaled by each row's spread, or a vague model would look close for its flat density alone.
        """
        gaps = np.minimum(np.abs(np.diff(replicates, axis=0)), _MOST_BANDWIDTHS * self.bandwidth)
        # This is the standard deviation of a normal law, and is finite for any.
        spread = np.sqrt(np.pi) / 2 * gaps.mean(axis=0)
        unit, half = 2 * spread / self.step, self.step / 2
        up, down = unit * step_weights(log_up), unit * step_weights(log_down)
        return self._terms(up, self.cells(y + half), down, self.cells(y - half))

    def _terms(self, a: Array, plus: Array, b: Array, minus: Array) -> Array:
        """Work with residuals ``a φ(grid[plus]) - b φ(grid[minus])`` through their histograms."""
        (n_draws, n), size = a.shape, len(self.grid)
        plus, minus = np.broadcast_to(plus, a.shape), np.broadcast_to(minus, a.shape)
        centred = self.grid[:, None] - self.grid.mean()
        gram = KERNELS["gaussian"](centred, centred, self.bandwidth)
        totals, weights = np.zeros(a.shape), [factor.weight for factor in self.factors]
        for factor, weight in zip(self.factors, weights, strict=True):
            table_size = len(factor.matrix) * size
            block = max(1, _BLOCK_VALUES // max(n, table_size))
            for start in range(0, n_draws, block):
                part, count = slice(start, start + block), min(block, n_draws - start)
                offsets = np.arange(count)[:, None] * table_size + factor.codes * size
                up, down, length = offsets + plus[part], offsets + minus[part], count * table_size
                sums = np.bincount(up.ravel(), a[part].ravel(), length)
                sums -= np.bincount(down.ravel(), b[part].ravel(), length)
                smooth = (sums.reshape(-1, size) @ gram).reshape(count, -1, size)
                witness = (weight * factor.matrix @ smooth).ravel()
                totals[part] += a[part] * witness[up] - b[part] * witness[down]
        own = a * a + b * b - 2 * a * b * gram[plus, minus]
        return (totals - sum(weights) * own) / (len(weights) * (n - 1))


@dataclass(frozen=True)
class Estimate:
    """A number, with each independent unit's ``influence`` on it and its Monte Carlo variance."""

    value: float
    influence: Array
    noise: float

    @classmethod
    def of(cls, terms: Array, units: Array, log_likelihood: Array) -> "Estimate":
        """Average U-statistics whose ``terms`` are (draws, n); ``log_likelihood`` is by unit.

        A unit acts directly, through its own terms, and through the fit. The second part is the
        posterior covariance of U with its log-likelihood (the infinitesimal jackknife).
        """
        by_draw, (n_draws, n) = terms.mean(axis=1), terms.shape
        value = by_draw.mean()
        direct = np.bincount(units, 2 * (terms.mean(axis=0) - value) / n)
        fitted = (by_draw - value) @ log_likelihood / (n_draws - 1)
        return cls(float(value), direct + fitted - fitted.mean(), by_draw.var(ddof=1) / n_draws)

    def __sub__(self, other: "Estimate") -> "Estimate":
        influence = self.influence - other.influence
        return Estimate(self.value - other.value, influence, self.noise + other.noise)

    @property
    def standard_error(self) -> float:
        """The spread of the value over new data sets, each with its own fit."""
        return float(np.sqrt(self.influence @ self.influence + self.noise))

    @property
    def pvalue(self) -> float:
        """The two-sided p-value of a true value of zero."""
        error = self.standard_error
        ratio = abs(self.value) / error if error else 0.0
        return float(2 * stats.t.sf(ratio, len(self.influence) - 1))


def holm(pvalues: Array) -> Array:
    """Adjust p-values for their number, by Holm's step-down rule."""
    order = np.argsort(pvalues)
    stepped = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1.0)[np.argsort(order)]
