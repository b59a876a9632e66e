"""Compare how much the scores vary with how much the model says that they should.

Everything is taken along the direction in which the parameters move with one quantity, so that a
term's slope is its influence on that quantity, in posterior standard deviations. If the model
holds, a unit's squared slope has the mean of its curvature, at any posterior draw. A part of that
square is *absorbed*: it shows only as variation between the draws, since the fit has followed it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc

from modelcheck.runtime.arguments import Array

# Up to this leverage, rows' residuals are scaled up for what the fit has absorbed. Beyond it a few
# rows would decide the answer, so the rest is taken to be as the model says.
_MOST_LEVERAGE_OF_ROWS = 0.15
# Between these leverages the clusters give way to the rows, as for a group's own effect.
_LEVERAGES_OF_CLUSTERS = (0.3, 0.6)
_MOST_LEVERAGE_LEFT_OUT = 0.8
# Keeps the correction for a slow drift finite, as in Andrews and Monahan's prewhitening.
_MOST_AUTOCORRELATION = 0.97
# At most this share of the curvature is put down to the Monte Carlo error of the direction.
_MOST_NOISE = 0.8


class Derivatives(NamedTuple):
    """Slopes (draws, terms) and mean curvatures (terms,), and the curvature of all other terms.

    ``precisions`` (draws, 1) is each draw's whole curvature, over the mean of that.
    """

    slopes: Array
    curvatures: Array
    rest: float
    precisions: Array | float = 1.0


@dataclass(frozen=True)
class Pooling:
    """How terms are summed. The first ``n_rows`` are observations, and the rest priors of effects.

    Attributes
    ----------
    summer
        Sums terms to units, (units, terms), or None if each term is a unit.
    series
        For each stretch of time, its terms in order.
    """

    n_rows: int
    summer: csr_array | None = None
    series: tuple[Array, ...] = ()

    def summed(self, values: Array) -> Array:
        return values if self.summer is None else (self.summer @ values.T).T


class Sandwich(NamedTuple):
    """The robust spread over the posterior's, and how far leaving out each unit moves the mean.

    ``chance`` is roughly how often a correct model would give so large a ratio.
    """

    ratio: float
    chance: float
    left_out: Array


def sandwich(along: Derivatives, noise: Derivatives | None, pooling: Pooling) -> Sandwich:
    """Take the sandwich ``along`` a direction, less what it has along the direction's ``noise``."""
    levels = _levels(along, pooling)
    sums, rest = _sums(levels), along.rest
    if noise is not None:
        spurious = _sums(_levels(noise, pooling))
        whole, part = sums[1, 2] + rest, spurious[1, 2] + noise.rest
        share = np.clip(_MOST_NOISE * whole / max(part, 1e-300), 0, 1)
        sums, rest = sums - share * spurious, rest - share * noise.rest
    (of_rows, of_units), rest = np.maximum(sums, 0), max(rest, 0.0)
    curvature = of_units[2]
    if not np.isfinite(sums).all() or not curvature + rest > 0:
        return Sandwich(np.nan, np.nan, np.empty(0))
    inflation, bends = _inflation_of_rows(*of_rows), levels[0][1]
    if pooling.summer is not None:
        share = min(1.0, of_rows[2] / max(curvature, 1e-300))
        seen, absorbed = of_units[:2]
        inflation = _inflation_of_clusters(seen, absorbed, curvature, 1 + share * (inflation - 1))
        bends = levels[1][1] if absorbed < curvature / 2 else bends
    # Satterthwaite's degrees of freedom: the number of units that share the information.
    freedom = np.abs(bends).sum() ** 2 / (bends @ bends + 1e-300)
    if pooling.series:
        factor = long_run_factor(along.slopes.mean(axis=0), pooling.series)
        inflation, freedom = inflation * factor, freedom / max(factor, 1.0)
    # A prior has no residual, so its share of the variance stays as the model has it.
    return Sandwich(
        float(np.sqrt((inflation * curvature + rest) / (curvature + rest))),
        float(chdtrc(freedom, freedom * inflation)),
        _left_out(*levels[-1], along.precisions),
    )


def _levels(found: Derivatives, pooling: Pooling) -> list[tuple[Array, Array]]:
    """Return the slopes and the curvatures of the rows, and then of any larger units."""
    levels = [(found.slopes[:, : pooling.n_rows], found.curvatures[: pooling.n_rows])]
    if pooling.summer is not None:
        levels.append((pooling.summed(found.slopes), pooling.summed(found.curvatures)))
    return levels


def _sums(levels: list[tuple[Array, Array]]) -> Array:
    """Return what is seen, absorbed and expected: for the rows, and then for the units."""
    sums = []
    for slopes, curvatures in levels:
        mean, absorbed = slopes.mean(axis=0), slopes.var(axis=0, ddof=1).sum()
        sums.append([mean @ mean - absorbed / len(slopes), absorbed, curvatures.sum()])
    return np.array([sums[0], sums[-1]])


def _left_out(slopes: Array, curvatures: Array, precisions: Array | float) -> Array:
    """Take one Newton step for each unit's absence, which its leverage lengthens."""
    # A draw's scale multiplies all slopes alike, and that is no leverage.
    slopes = slopes / precisions
    absorbed = slopes.var(axis=0, ddof=1)
    leverage = np.minimum(absorbed / (np.abs(curvatures) + 1e-300), _MOST_LEVERAGE_LEFT_OUT)
    # A term may have no curvature at its own residual, and still little leverage.
    return -slopes.mean(axis=0) / (1 - np.minimum(leverage, 3 * np.sqrt(absorbed)))


def _inflation_of_rows(seen: float, absorbed: float, expected: float) -> float:
    if expected <= 0:
        return 1.0
    leverage = min(absorbed / expected, 1.0)
    scaled = min(leverage, _MOST_LEVERAGE_OF_ROWS)
    return (seen / expected + leverage - scaled) / (1 - scaled)


def _inflation_of_clusters(seen: float, absorbed: float, expected: float, of_rows: float) -> float:
    trust = np.interp(absorbed / max(expected, 1e-300), _LEVERAGES_OF_CLUSTERS, (1, 0))
    if not trust or expected <= 0:
        return of_rows
    return of_rows + trust * (seen / (expected - absorbed) - of_rows)


def long_run_factor(values: Array, series: tuple[Array, ...]) -> float:
    """Return the variance of the sum of ``values`` over that of independent ones.

    Each series is whitened by an AR(1), and the remainder summed under Bartlett's weights.
    """
    order = np.concatenate(series)
    x, n = values[order], len(order)
    if (total := x @ x) <= 0:
        return 1.0
    which = np.repeat(np.arange(len(series)), [len(one) for one in series])
    follows = which[1:] == which[:-1]
    rho = (x[1:] * follows) @ x[:-1] / total * n / max(follows.sum(), 1)
    # Kendall's correction: a fitted mean makes the autocorrelation too small. It is left out of
    # the whitening, where the remainder would undo it.
    rho, unbiased = np.clip([rho, rho + (1 + 3 * rho) / n], -1, _MOST_AUTOCORRELATION)
    white = np.append(x[0], x[1:] - rho * x[:-1])
    white[np.append(True, ~follows)] = 0
    width = int(4 * (n / len(series) / 100) ** (2 / 9)) + 1
    variance = white @ white + 2 * sum(
        (1 - lag / width) * (white[lag:] * (which[lag:] == which[:-lag])) @ white[:-lag]
        for lag in range(1, min(width, n))
    )
    factor = variance * n / max(follows.sum(), 1) / (1 - unbiased) ** 2 / total
    # No series can count for less than one observation.
    factor = np.clip(factor, 0, max(map(len, series)))
    return float(1 + (factor - 1) * total / (values @ values))
