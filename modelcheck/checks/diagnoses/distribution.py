"""Diagnoses of the normal scores' distribution, whatever the covariates."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from modelcheck.checks.diagnoses.base import Contrast, Diagnosis, View, both_ways
from modelcheck.references.base import Sets
from modelcheck.stats.arguments import Array
from modelcheck.stats.kernels import KERNELS, kernel_root, leading_eigenpairs
from modelcheck.stats.scores import GRID
from modelcheck.stats.stein import SteinRows

_MMD_BANDWIDTHS = (0.15, 0.4, 1.0)
_VIEW_BANDWIDTH = 0.35
_ONE = np.ones(1)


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
        if self.counts:
            expected = sets.judge.zero_probability(sets.params, sets.values)
            zeros = np.count_nonzero(sets.y == 0, axis=1)
            features["zeros"] = (zeros - (0.0 if expected is None else expected))[:, None]
        return features

    def diagnoses(self, observed: Sets) -> list[Diagnosis]:
        n, z = self.n, GRID
        smoother = KERNELS["gaussian"](z[:, None], z[::2, None], _VIEW_BANDWIDTH)
        smoother /= n * _VIEW_BANDWIDTH * np.sqrt(2 * np.pi)
        view = View(smoother, "normal score", "density, data minus model", z[::2])

        def moment(
            name: str, values: Array, contrasts: tuple[Contrast, ...], absorbed: float = 0.01
        ) -> Diagnosis:
            return Diagnosis(
                name, "histogram", contrasts, view, lambda f, _: f @ values / n, "", absorbed
            )

        capped = np.clip(z, -4, 4)
        square, cube, fourth = z**2 - 1, capped**3 - 3 * capped, capped**4 - 6 * capped**2 + 3
        extreme = float(np.abs(observed.scores.surprise).max())
        found = [
            moment("location", z, both_ways(z, 1.0), 0.3),
            Diagnosis(
                "outliers", "extreme", (Contrast(_ONE, 0.4, "up"),), None, lambda *_: extreme
            ),
        ]
        if self.binary:
            return found
        found += [
            Diagnosis(
                "dispersion",
                "histogram",
                both_ways(square, 1.5, 0.7),
                view,
                lambda f, _: np.sqrt(max(0.0, 1 + f @ square / n)) - 1,
                absorbed_below=0.2,
            ),
            moment("skew", cube, both_ways(_odd(z), 1.2)),
            moment("tails", fourth, (Contrast(_even(z), 1.2, "up"),)),
            Diagnosis(
                "shape",
                "histogram",
                (
                    Contrast(_even(z), 0.6, "down"),
                    *(Contrast(root, 0.15) for root in _kernel_roots()),
                ),
                view,
                lambda f, _: np.abs(f.cumsum()).max() / n,
            ),
        ]
        if self.counts:
            share = View(_ONE / n, "", "share, data minus model", labels=("zeros",))
            found.append(
                Diagnosis(
                    "zeros",
                    "zeros",
                    both_ways(_ONE, 1.2, 0.8),
                    share,
                    lambda f, _: f[0] / n,
                    "",
                    0.03,
                )
            )
        return found


def _odd(z: Array) -> Array:
    return _beyond_mean_and_variance(z * np.hypot(z, 1.0))


def _even(z: Array) -> Array:
    return _beyond_mean_and_variance(-np.log1p(z * z / 3))


def _beyond_mean_and_variance(values: Array) -> Array:
    """Make a function of the score orthogonal to 1, z and z² under the standard normal.

    Functions that grow more slowly than z³ and z⁴ keep one outlier from passing for skew.
    """
    weight, basis = np.exp(-(GRID**2) / 4), np.vander(GRID, 3)
    return values - basis @ np.linalg.lstsq(basis * weight[:, None], values * weight)[0]


@cache
def _kernel_roots() -> list[Array]:
    """Return features whose squared norm is the MMD at each bandwidth, and lastly the KSD."""
    roots = [kernel_root(KERNELS["gaussian"], GRID, bandwidth) for bandwidth in _MMD_BANDWIDTHS]
    rows = SteinRows(GRID[:, None], KERNELS["imq"], -GRID[:, None])
    values, vectors = leading_eigenpairs(next(rows.matrices(rows, _ONE)), 1e-4)
    return [*roots, vectors * np.sqrt(values)]
