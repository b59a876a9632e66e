"""What the jackknife says of a statistic: its skew, and how much resampling understates spread."""

from dataclasses import dataclass

import numpy as np

from modelcheck.runtime.arguments import Array
from modelcheck.stats.resampling.bootstrap_draws import Resampler
from modelcheck.stats.resampling.bootstrap_schemes import CircularBlocks
from modelcheck.stats.resampling.serial import autocorrelations, block_length, kept_share
from modelcheck.stats.resampling.statistics import CHUNK_VALUES, require_defined, slices
from modelcheck.stats.resampling.units import Units, ranks_within

# Beyond this many units, they are left out in groups, so that the cost stays linear in n.
GROUPS = 256
SERIES_GROUPS = 512
# Each stratum needs its own deletions. With more than this, skew matters too little for that.
MOST_STRATA = 512


@dataclass(frozen=True)
class Influence:
    """One sample's part in a statistic. Arrays have a row for each component.

    ``values`` holds the centred influence of each unit or group. The others have a column for each
    stratum: the variance that resampling finds there, the factors by which having few units and
    cutting a series leave that short, and its degrees of freedom.
    """

    values: Array
    variances: Array
    few_units: Array
    cut_series: Array
    freedom: Array


def unit_influence(
    resampler: Resampler, which: int, estimate: Array, rng: np.random.Generator
) -> Influence:
    """Jackknife the rows or clusters of one sample, within strata."""
    units = resampler.schemes[which].units
    counts = np.bincount(units.strata)
    few_units, freedom = _shortfall(units)
    freedom = np.tile(freedom, (len(estimate), 1))
    if len(counts) > MOST_STRATA:
        nothing = np.zeros((len(estimate), 1))
        return Influence(nothing[:, :0], nothing * counts, few_units, nothing + 1, freedom)
    n_groups = np.minimum(counts, np.maximum(8, GROUPS * counts // units.count))
    firsts, groups = np.cumsum(n_groups) - n_groups, np.arange(units.count)
    if units.stratified or units.count > GROUPS:
        ranks = ranks_within(units.strata, np.lexsort((rng.random(units.count), units.strata)))
        groups = firsts[units.strata] + ranks % n_groups[units.strata]
    groups = groups[units.of_row]
    values = _jackknife(resampler, which, groups, estimate)
    # A stratum's own level is fixed by design; each group carries it in proportion to its rows.
    rows = np.bincount(groups)
    level = np.add.reduceat(values, firsts, axis=1) / np.add.reduceat(rows, firsts)
    values = values - np.repeat(level, n_groups, axis=1) * rows
    variances = np.add.reduceat(values**2, firsts, axis=1) * (1 - 1 / counts) / (1 - 1 / n_groups)
    return Influence(values, variances, few_units, np.ones((len(estimate), 1)), freedom)


def series_influence(
    resampler: Resampler, which: int, estimate: Array, length: int | None
) -> tuple[Influence, CircularBlocks]:
    """Jackknife a series, and fit blocks to the dependence of the influence values."""
    n = resampler.schemes[which].units.n_rows
    step = -(-n // SERIES_GROUPS)
    series = _jackknife(resampler, which, np.arange(n) // step, estimate)
    series -= series.mean(axis=1, keepdims=True)
    correlations = [autocorrelations(row) for row in series]
    needed = step * max(map(block_length, correlations))
    length = length or needed
    kept = np.array([[kept_share(row, length / step)] for row in correlations])
    values = np.add.reduceat(series, np.arange(0, series.shape[1], max(1, length // step)), axis=1)
    scheme = CircularBlocks(n, length)
    few_units = 1 / (1 - np.sum((scheme.units.sizes / n) ** 2, keepdims=True))
    # Overlapping blocks have 1.5 times the degrees of freedom of separate ones. The correction for
    # cutting the series rises and falls with the variance that it corrects, which adds noise.
    freedom = 1.5 * (n / max(length, needed) - 1)
    freedom *= np.array([[min(1, kept_share(row, needed / step)) ** 2] for row in correlations])
    variances = np.sum(values**2, axis=1, keepdims=True)
    return Influence(values, variances, few_units, 1 / kept, np.maximum(freedom, 1.0)), scheme


def acceleration(influences: list[Influence]) -> Array:
    """Return BCa's a = Σu³ / (6 (Σu²)^1.5), and NaN where no deletion moves the statistic."""
    values = np.hstack([influence.values for influence in influences])
    if not values.size:
        return np.zeros(len(values))
    with np.errstate(invalid="ignore"):
        values = values / np.abs(values).max(axis=1, keepdims=True)
    squares = values * values
    return np.vecdot(squares, values) / (6 * squares.sum(axis=1) ** 1.5)


def widening(influences: list[Influence], resampler: Resampler) -> tuple[Array, Array, Array]:
    """Pool over strata and samples: the whole variance factor, its serial part, and the freedom."""
    shares = np.hstack([i.variances for i in influences])
    # Where the jackknife sees nothing, take every row of a sample to be as variable as the next.
    units = [scheme.units for scheme in resampler.schemes]
    by_size = np.hstack([np.bincount(u.strata, u.sizes) / u.n_rows**2 for u in units])
    shares = np.where(shares.any(axis=1, keepdims=True), shares, by_size)
    shares = shares / shares.sum(axis=1, keepdims=True)
    serial = np.hstack([np.broadcast_to(i.cut_series, i.variances.shape) for i in influences])
    whole = shares * serial * np.hstack([i.few_units for i in influences])
    factor = whole.sum(axis=1)
    freedom = factor**2 / np.sum(whole**2 / np.hstack([i.freedom for i in influences]), axis=1)
    return factor, np.vecdot(shares, serial), freedom


def _shortfall(units: Units) -> tuple[Array, Array]:
    """Give each stratum G / (G - 1) and G - 1 for G equal units, and the like for unequal ones."""
    share = units.sizes / np.bincount(units.strata, units.sizes)[units.strata]
    squares, cubes = np.bincount(units.strata, share**2), np.bincount(units.strata, share**3)
    return squares / (squares - 2 * cubes + squares**2), np.maximum(1 / squares - 1, 1.0)


def _jackknife(resampler: Resampler, which: int, groups: Array, estimate: Array) -> Array:
    """Leave out each group of rows; for a mean the result is its sum of (x - mean) / n."""
    if resampler.linear:
        term = resampler.terms[0][which]
        return np.array([np.bincount(groups, x - x.mean()) for x in term]) / len(groups)
    sizes = np.bincount(groups)
    values = np.empty((len(estimate), len(sizes)))
    rows: list[Array | None] = [None] * len(resampler.schemes)
    everything = np.arange(len(groups))
    for size in set(sizes.tolist()):
        alike = np.flatnonzero(sizes == size)
        for part in slices(len(alike), max(1, CHUNK_VALUES // resampler.width)):
            kept = groups != alike[part, None]
            rows[which] = np.broadcast_to(everything, kept.shape)[kept].reshape(len(kept), -1)
            values[:, alike[part]] = resampler.at_rows(rows, resampler.statistic)
    require_defined(values, "the data with some rows left out")
    return (estimate[:, None] - values) * (1 - sizes / len(groups))
