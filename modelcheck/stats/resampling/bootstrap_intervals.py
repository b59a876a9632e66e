"""Confidence intervals from the bootstrap distribution of one number."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from modelcheck.runtime.arguments import Array
from modelcheck.stats.ranking.tail import ROUNDING


@dataclass(frozen=True)
class Interval:
    """Two limits, the method that gave them, and why it is not the one asked for."""

    limits: Array
    method: str
    reason: str | None = None
    # The smallest tail of the distribution that a limit was read from, for each limit.
    tails: Array | None = None


def percentile(ordered: Array, z: Array) -> Interval:
    """Read the sorted distribution at the levels Φ(z)."""
    places = ndtr(z) * (len(ordered) - 1)
    below = places.astype(int)
    low, high = ordered[below], ordered[np.minimum(below + 1, len(ordered) - 1)]
    with np.errstate(invalid="ignore"):
        limits = low + (places - below) * (high - low)
    return Interval(limits, "percentile", tails=ndtr(-np.abs(z)))


def basic(estimate: float, ordered: Array, z: Array, scale: float = 1.0) -> Interval:
    """Reflect the percentile interval about the estimate."""
    mirrored = percentile(ordered, -z)
    return Interval(estimate - scale * (mirrored.limits - estimate), "basic", tails=mirrored.tails)


def studentized(estimate: float, error: float, values: Array, errors: Array, z: Array) -> Interval:
    """Invert the distribution of (resampled value - estimate) / its own standard error."""
    slack = rounding(estimate, values.std())
    gaps = values - estimate
    with np.errstate(divide="ignore", invalid="ignore"):
        pivots = np.where(np.abs(gaps) <= slack, 0.0, gaps / np.where(errors <= slack, 0, errors))
    read = percentile(np.sort(pivots), -z)
    if error > slack and np.isfinite(read.limits).all():
        return Interval(estimate - error * read.limits, "studentized", tails=read.tails)
    return _instead(percentile(np.sort(values), z), "too many resamples have no standard error")


def bca(estimate: float, ordered: Array, z: Array, acceleration: float) -> Interval:
    """Read the distribution at Φ(z0 + (z0 + z) / (1 - a (z0 + z))), or fall back by name."""
    slack = rounding(estimate, ordered[-1] - ordered[0])
    below, up_to = np.searchsorted(ordered, [estimate - slack, estimate + slack])
    if below == 0 or up_to == len(ordered):
        reason = "no resample falls on one side of the estimate"
        if below == up_to:
            return _instead(basic(estimate, ordered, z), reason)
        # Near its bound of 1/6, a says that a row or two set the estimate, as for a minimum. The
        # truth then lies beyond every resample, where only a reflected interval can reach.
        if abs(acceleration) > 0.09:
            reason += (
                ", which rests on extreme observations; the ordinary bootstrap is unreliable for "
                "such a statistic, so consider resample_size"
            )
            return _instead(basic(estimate, ordered, z), reason)
        # Resamples that pile up at a bound say nothing of bias, and z0 would take them for it.
        return _instead(percentile(ordered, z), reason)
    # Ties count half, as in SciPy.
    z0 = ndtri((below + up_to) / (2 * len(ordered)))
    # Past the pole of the formula the level stays at 0 or 1.
    stretch = np.maximum(1 - np.nan_to_num(acceleration) * (z0 + z), 1e-9)
    read = percentile(ordered, z0 + (z0 + z) / stretch)
    if np.isnan(acceleration):
        reason = "leaving observations out never changes the statistic, so it has no acceleration"
        return Interval(read.limits, "bias-corrected", reason, read.tails)
    return Interval(read.limits, "bca", tails=read.tails)


def within(interval: Interval, ends: Array, plain: Interval) -> Interval:
    """Cut an interval at the statistic's ``ends``, or give the ``plain`` one if little is left."""
    limits = np.clip(interval.limits, *ends)
    cut = np.ptp(limits) < np.ptp(interval.limits) / 2
    if cut and np.ptp(limits) < np.ptp(plain.limits) / 2:
        reason = "the estimate lies at or near the end of the values that the statistic can take"
        return Interval(np.clip(plain.limits, *ends), plain.method, reason, plain.tails)
    return replace(interval, limits=limits)


def rounding(estimate: float, spread: float) -> float:
    """Return the gap below which two values of a statistic are the same."""
    return float(ROUNDING * abs(estimate) + 1e-10 * spread)


def _instead(interval: Interval, reason: str) -> Interval:
    return Interval(interval.limits, interval.method, reason, interval.tails)
