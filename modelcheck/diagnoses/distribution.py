"""Diagnoses of the normal scores' distribution, whatever the covariates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from modelcheck.diagnoses.base import Contrast, Diagnosis, View, both_ways
from modelcheck.references.base import Sets
from modelcheck.runtime.arguments import Array
from modelcheck.stats.kernels.radial import KERNELS, kernel_root, leading_eigenpairs
from modelcheck.stats.scores.normal import GRID, grid_index, standardised
from modelcheck.stats.stein.operators import SteinRows

_MMD_BANDWIDTHS = (0.15, 0.4, 1.0)
_VIEW_BANDWIDTH = 0.35
_RARE_ZERO = 0.03
_ONE = np.ones(1)
_FIRST, _SECOND = np.eye(2)


@dataclass(frozen=True)
class DistributionProbe:
    """``binary`` data have no shape of their own; only ``counts`` have a share of zeros."""

    n: int
    binary: bool
    counts: bool

    def measure(self, sets: Sets) -> dict[str, Array]:
        surprise = sets.scores.surprise
        features = {
            "histogram": sets.scores.histogram,
            "extreme": np.maximum(surprise.max(axis=1), -surprise.min(axis=1))[:, None],
        }
        if not self.binary:
            # So that a wrong location or scale does not pass for a wrong shape.
            features["form"] = standardised(sets.scores.histogram)
        if self.counts:
            chance, zero = sets.judge.zero_probability(sets.params, sets.values), sets.y == 0
            excess = zero if chance is None else zero - chance
            # The score test for zero inflation weighs each zero by how unexpected it is.
            weights = 1.0 if chance is None else 1 / (chance + _RARE_ZERO)
            features["zeros"] = np.stack([excess.sum(axis=1), (excess * weights).sum(axis=1)], 1)
            # Likewise, that for overdispersion weighs each count by its mean.
            mean = (
                sets.judge.fitted(sets.params, sets.values)
                if sets.judge.fitted_name == "fitted mean"
                else np.ones((1, self.n))
            )
            weighted = np.vecdot(sets.scores.square, mean) / np.maximum(mean.mean(axis=1), 1e-300)
            features["squares"] = np.stack([sets.scores.square.sum(axis=1), weighted], 1)
        return features

    def diagnoses(self, observed: Sets) -> list[Diagnosis]:
        n, z = self.n, GRID
        smoother = KERNELS["gaussian"](z[:, None], z[::2, None], _VIEW_BANDWIDTH)
        smoother /= n * _VIEW_BANDWIDTH * np.sqrt(2 * np.pi)
        view = View(smoother, "normal score", "density, data minus model", z[::2])
        extreme = float(np.abs(observed.scores.surprise).max())
        largest = (Contrast(_ONE, 0.15 if self.binary else 0.4, "up"),)
        found = [
            Diagnosis("location", "histogram", both_ways(z, 1.0), view, _mean(z / n), "", 0.3),
            Diagnosis("outliers", "extreme", largest, None, lambda *_: extreme),
        ]
        if self.binary:
            return found
        square, capped = z**2 - 1, np.clip(z, -4, 4)
        cube, fourth = capped**3 - 3 * capped, capped**4 - 6 * capped**2 + 3
        spread: tuple[Contrast, ...] = both_ways(square, 1.0, 0.6)
        if self.counts:
            spread += (Contrast(_SECOND, 1.5, "up", feature="squares"),)
            share = View(_FIRST[:, None] / n, "", "share, data minus model", labels=("zeros",))
            zeros = (*both_ways(_FIRST, 0.7, 0.6), Contrast(_SECOND, 1.5, "up"))
            found.append(Diagnosis("zeros", "zeros", zeros, share, _mean(_FIRST / n), "", 0.03))
        heavy = (Contrast(_even(z), 1.2, "up"),)
        shape = (Contrast(_even(z), 0.6, "down"), *(Contrast(r, 0.15) for r in _kernel_roots()))

        def relative_spread(counts: Array, _: Array) -> float:
            return float(np.sqrt(np.maximum(0, 1 + counts @ square / n))) - 1

        return [
            *found,
            Diagnosis("dispersion", "histogram", spread, view, relative_spread, "", 0.2),
            Diagnosis("skew", "form", both_ways(_odd(z), 1.2), view, _mean(cube / n), "", 0.2),
            Diagnosis("tails", "form", heavy, view, _mean(fourth / n), "", 0.3),
            Diagnosis("shape", "form", shape, view, lambda f, _: np.abs(f.cumsum()).max() / n),
        ]


def _mean(weights: Array) -> Callable[[Array, Array], float]:
    return lambda observed, _: float(observed @ weights)


def _odd(z: Array) -> Array:
    """Skew and kurtosis grow more slowly here than z³ and z⁴, so one outlier passes for neither."""
    return _beyond(np.vander(z, 3), z * np.hypot(z, 1.0))


def _even(z: Array) -> Array:
    return _beyond(np.vander(z, 3), -np.log1p(z * z / 3))


def _beyond(basis: Array, values: Array) -> Array:
    """Make functions of the score orthogonal to those in ``basis``, under the standard normal."""
    weight = np.exp(-(GRID**2) / 4)
    return values - basis @ np.linalg.lstsq((basis.T * weight).T, (values.T * weight).T)[0]


@cache
def _kernel_roots() -> list[Array]:
    """Return features whose squared norm is the MMD at each bandwidth, and lastly the KSD.

    What other diagnoses name is taken out, the far tails too, so that a misfit is not reported
    twice.
    """
    roots = [kernel_root(KERNELS["gaussian"], GRID, bandwidth) for bandwidth in _MMD_BANDWIDTHS]
    rows = SteinRows(GRID[:, None], KERNELS["imq"], -GRID[:, None])
    values, vectors = leading_eigenpairs(next(rows.matrices(rows, _ONE)), 1e-4)
    named = np.column_stack([np.vander(GRID, 3), _odd(GRID), _even(GRID)])
    bulk = grid_index(np.clip(GRID, -2.5, 2.5))
    return [_beyond(named, root)[bulk] for root in (*roots, vectors * np.sqrt(values))]
