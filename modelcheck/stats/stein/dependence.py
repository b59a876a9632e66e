"""How to thin dependent draws, and the wild bootstrap's multipliers for what remains."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike
from scipy import ndimage, special

from modelcheck.runtime.arguments import Array
from modelcheck.stats.resampling.permutations import random_bits
from modelcheck.stats.resampling.serial import LONGEST_WINDOW, autocorrelation_times, squashed
from modelcheck.stats.stein.operators import SteinRows

LEAST_EFFECTIVE = 30
LEAST_CHAIN = 10


@dataclass(frozen=True)
class Plan:
    """Which rows to keep, and how far their dependence reaches.

    Pairs at most ``gap`` apart are left out of the statistic, and multipliers h apart have the
    correlation ``exp(-h² / (2 length²))``. ``times`` and ``strides`` have one entry for each chain.
    """

    keep: Array
    gap: int = 0
    length: float = 0.0
    times: tuple[float, ...] = ()
    strides: tuple[int, ...] = ()
    efficiency: float = 1.0

    def binned(self, size: int) -> "Plan":
        """Return the plan for sums of ``size`` consecutive rows."""
        gap = -(-self.gap // size)
        return replace(self, gap=gap, length=max(self.length / size, 2.0) if gap else 0.0)

    def multipliers(self, rng: np.random.Generator, size: int, n: int, dtype: DTypeLike) -> Array:
        """Return ``size`` rows of n multipliers with mean 0 and variance 1."""
        sigma = self.length / np.sqrt(2)
        reach = int(np.ceil(3 * sigma))
        signs = random_bits(rng, size, n + 2 * reach).astype(dtype)
        signs += signs - 1
        if not reach:
            return signs
        window = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
        smooth = ndimage.correlate1d(signs, window / np.linalg.norm(window))
        return np.ascontiguousarray(smooth[:, reach:-reach])


def plan_resampling(
    rows: SteinRows, n_chains: int | None, dependent: bool | None, share: float = 1.0
) -> Plan:
    """Estimate each chain's autocorrelation time, and set the thinning and multipliers from it.

    With None, chains count as dependent, and plain rows do if they are autocorrelated.
    ``share`` is the part of the rows that carries information.
    """
    n = len(rows.points)
    independent = Plan(np.arange(n))
    if dependent is False:
        return independent
    length = n // (n_chains or 1)
    chains = [
        _series(rows.take(slice(start, start + min(length, LONGEST_WINDOW))))
        for start in range(0, n, length)
    ]
    certain = dependent is True or n_chains is not None
    if not certain:
        suspected, certain = _autocorrelated(chains[0])
        if not suspected:
            return independent
    times = np.array([autocorrelation_times(chain).max() for chain in chains])
    # A short chain can look faster than it is, so none is trusted to beat the average.
    times = np.maximum(times, times.mean())
    effective = float(np.sum(length / times))
    if effective * share < LEAST_EFFECTIVE or length < LEAST_CHAIN:
        if not certain:
            return independent
        raise ValueError(
            f"x has about {effective * share:.0f} effective draws ({len(times)} chain(s) of "
            f"{length}, autocorrelation time {times.max():.0f}), and the test needs "
            f"{LEAST_EFFECTIVE}, in chains of at least {LEAST_CHAIN}. Run longer chains. If the "
            "rows are independent, pass dependent=False."
        )
    strides = np.maximum(1, times // 2).astype(int)
    keep = np.concatenate([i * length + np.arange(0, length, s) for i, s in enumerate(strides)])
    left = float((times / strides).max())
    reach = float(max(1.5 * left, min(len(keep) / 25, 4 * left - 2.4)))
    return Plan(
        keep,
        gap=int(np.ceil(2 * left)),
        length=reach,
        times=tuple(times.tolist()),
        strides=tuple(strides.tolist()),
        efficiency=effective / len(keep),
    )


def _series(rows: SteinRows) -> Array:
    """Return bounded functions of each column's location, spread and score, one in each row."""
    pull = rows.drift if rows.up is None or rows.down is None else rows.drift + rows.up - rows.down
    values = squashed(np.hstack([rows.points, pull]))
    return np.vstack([values, np.abs(values[: rows.points.shape[1]])])


def _autocorrelated(series: Array) -> tuple[bool, bool]:
    """Say whether the correlations at short lags suggest dependence, and whether they prove it."""
    centred = series - series.mean(axis=1, keepdims=True)
    n, total = series.shape[1], np.maximum(np.vecdot(centred, centred), 1e-20)
    lags = np.stack([np.vecdot(centred[:, h:], centred[:, :-h]) / total for h in (1, 2, 3, 4)])
    scores = np.sqrt(n) * np.stack([lags[0], lags.sum(axis=0) / 2])
    # Rare values skew a correlation's null law; Wilson and Hilferty's cube root undoes that.
    skew = np.sqrt(n) * np.vecdot(centred, centred * centred) ** 2 / total**3 + 1e-6
    scores = 6 / skew * (np.cbrt(1 + skew * scores / 2) - 1) + skew / 6
    chance = special.ndtr(-scores.max()) * scores.size
    # The three series of a column move together, so they count as one.
    shared = scores[0].mean() * np.sqrt(len(series) / 3)
    return bool(chance < 0.1 or shared > 2), bool(chance < 1e-5)
