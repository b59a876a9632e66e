"""What the order of a sample's rows shows, and how far apart its draws are nearly independent."""

from bisect import bisect_left
from enum import Enum

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from modelcheck.runtime.arguments import Array
from modelcheck.stats.resampling.serial import LONGEST_WINDOW, autocorrelation_times, squashed

# Independent rows are taken for dependent ones with about this chance, and then lose some power.
_FALSE_SUSPICION, _FALSE_PROOF = 0.01, 1e-5
# Taking grouped rows for a drifting series would cost nearly all power, so that is rarer.
_FALSE_DRIFT = 0.001
# In a slow chain, the next draw is about half as far away as the fourth.
_PLAINLY_NEARER = 0.8
# Dependence too weak to show in this many rows, or values, is too weak to matter.
_SCREENED_ROWS, _SCREENED_VALUES = 2**13, 2**18
# A chain steps up as often as down. Rows sorted within groups step back once for each group.
_SORTED_SHARE, _FEWEST_STEPS = 0.9, 8
# Rows in more runs than this are treated as a series.
_MOST_RUNS = 12
# The correlation that thinning may leave in one column: it adds 8% to the variance of a mean.
_CORRELATION_LEFT = 0.04
# With fewer rows a side, no permutation p-value can fall below 0.05.
FEWEST_KEPT = 4


class Order(Enum):
    """Rows in no order; sorted by value; in a few runs that differ, as by class; or a series."""

    RANDOM = "random"
    SORTED = "sorted"
    GROUPED = "grouped"
    SERIAL = "serial"


def order_of(rows: Array, n_chains: int = 1, *, strict: bool = False) -> Order:
    """Tell whether neighbouring rows are alike, and if so whether that is autocorrelation.

    With ``strict``, only dependence that is plain and beyond doubt counts as serial.
    """
    d = rows.shape[1]
    length = max(10, int(np.clip(_SCREENED_VALUES // d, 512, _SCREENED_ROWS)) // n_chains)
    rows = rows.reshape(n_chains, -1, d)[:, :length].reshape(-1, d)
    if len(rows) < 10:
        return Order.RANDOM
    steps = np.diff(np.hstack([rows, np.abs(rows)]), axis=0)
    ups, downs = np.count_nonzero(steps > 0, axis=0), np.count_nonzero(steps < 0, axis=0)
    one_way = np.maximum(ups, downs) >= _SORTED_SHARE * np.maximum(ups + downs, 1)
    if (one_way & (ups + downs >= _FEWEST_STEPS)).any():
        return Order.SORTED
    # A column that changes once or twice may be a sorted label, or the slow part of a chain.
    # The other columns decide.
    labels = one_way[:d]
    if labels.all():
        return Order.SORTED
    # On ranks, a short run of outlying rows weighs too little to pass for autocorrelation.
    series = _with_spread(_centred_ranks(rows[:, ~labels]))
    series = _correlated(series, _FALSE_PROOF if strict else _FALSE_SUSPICION)
    if not len(series):
        return Order.SORTED if labels.any() else Order.RANDOM
    if _fades(series, _PLAINLY_NEARER if strict else 1.0):
        return Order.SERIAL
    # A slow drift under much noise hardly fades either, but a few runs do not account for it.
    # Sums of a few rows keep the drift and lose much of the noise.
    sums = np.add.reduceat(_within_runs(series), np.arange(0, len(rows), 4), axis=1)
    drifts = not strict and len(_correlated(sums, _FALSE_DRIFT))
    return Order.SERIAL if drifts else Order.GROUPED


def thinning(rows: Array, n_chains: int = 1) -> tuple[Array, Array]:
    """Return which rows to keep, and the autocorrelation time of each chain."""
    n, d = rows.shape
    length = n // n_chains
    chains = rows.reshape(n_chains, length, d)[:, : max(10, LONGEST_WINDOW // n_chains)]
    joined = _with_spread(squashed(chains.reshape(-1, d)))
    times = autocorrelation_times(joined)[None]
    if n_chains > 1:
        # A short chain looks faster than it is. End to end, they also show how far apart they stay.
        alone = [autocorrelation_times(_with_spread(squashed(chain))) for chain in chains]
        times = np.maximum(times, alone)
    first, most = _first_correlations(joined), max(1, n // FEWEST_KEPT)
    # Centring hides some correlation, the more so the fewer effective draws there are.
    strides = [_stride(own * (1 + 4 * own / n), first, d, most) for own in times]
    keep = [i * length + np.arange(0, length, stride) for i, stride in enumerate(strides)]
    return np.concatenate(keep), times.max(axis=1)


def _first_correlations(series: Array) -> Array:
    """Return each series' correlation at lag 1, or NaN where it is lost in the noise."""
    series = series - series.mean(axis=1, keepdims=True)
    first = np.vecdot(series[:, 1:], series[:, :-1]) / (np.vecdot(series, series) + 1e-20)
    return np.where(first > 3 / np.sqrt(series.shape[1]), first, np.nan)


def _stride(times: Array, first: Array, d: int, most: int) -> int:
    """Return the shortest lag that leaves little correlation in series with these times."""
    # Correlations r φ^(h - 1) give the time τ = 1 + 2 r / (1 - φ). An AR(1) series has r = φ,
    # and noise on top of one lowers r, so that the same τ means a longer memory.
    first = np.fmin(first, (times - 1) / (times + 1))
    decay = 1 - 2 * np.maximum(first, 1e-9) / np.maximum(times - 1, 2e-9)

    def enough(lag: int) -> bool:
        left = first * decay ** (lag - 1) / (1 - decay**lag)
        # What is left in d columns adds up, while the noise of their sum grows only as √d.
        return bool(max(left.max(), left.sum() / np.sqrt(d)) <= _CORRELATION_LEFT)

    return 1 + bisect_left(range(1, most), True, key=enough)


def _centred_ranks(rows: Array) -> Array:
    return pd.DataFrame(rows).rank().to_numpy().T * (2 / (len(rows) + 1)) - 1


def _with_spread(location: Array) -> Array:
    return np.vstack([location, np.abs(location)])


def _correlated(series: Array, chance: float) -> Array:
    """Return the series, centred, whose neighbouring values are alike singly or taken together."""
    series = series - series.mean(axis=1, keepdims=True)
    products = series[:, 1:] * series[:, :-1]
    freedom = products.shape[1] - 1
    singly = _scores(products) > -stdtrit(freedom, chance / 2 / len(series))
    if singly.any():
        return series[singly]
    together = _scores(products.sum(axis=0, keepdims=True))[0] > -stdtrit(freedom, chance / 2)
    return series if together else series[:0]


def _scores(products: Array) -> Array:
    """Standardise each sum by its own terms, so that a run of a few odd rows proves nothing."""
    return products.sum(axis=1) / (products.std(axis=1) * np.sqrt(products.shape[1]) + 1e-20)


def _fades(series: Array, nearer: float) -> bool:
    """Say whether likeness fades with the lag. Within the runs of grouped rows it stays level."""
    n = series.shape[1]
    first, *later = (np.vdot(series[:, h:], series[:, :-h]) / (n - h) for h in (1, 3, 4, 5, 6, 7))
    if np.mean(later) < 0.4 * first:
        return True
    # A slow chain keeps its correlation too, but its next draw is nearer than one h steps on.
    # With J runs that holds for at most J h rows, which up to a dozen runs keep under the bar.
    for h in (4, max(4, int(np.sqrt(n) / 5))):
        near, far = (np.abs(series[:, k : n - h + k] - series[:, :-h]).sum(axis=0) for k in (1, h))
        often = np.sign(np.round(far - near, 6)).sum() > 2.5 * np.sqrt(n)
        if often and near.sum() < nearer * far.sum():
            return True
    return False


def _within_runs(series: Array) -> Array:
    """Cut the series where that explains most, again and again, and centre each run."""
    n = series.shape[1]
    sums = np.pad(series.cumsum(axis=1), ((0, 0), (1, 0)))
    cuts = np.array([0, n])
    for _ in range(min(_MOST_RUNS, n // 2) - 1):
        places = np.setdiff1d(np.arange(n), cuts)
        run = np.searchsorted(cuts, places)
        start, stop = cuts[run - 1], cuts[run]
        share = (places - start) / (stop - start)
        gaps = sums[:, places] - (1 - share) * sums[:, start] - share * sums[:, stop]
        gains = np.square(gaps).sum(axis=0) / (share * (stop - places))
        cuts = np.sort(np.append(cuts, places[gains.argmax()]))
    sizes = np.diff(cuts)
    return series - np.repeat(np.diff(sums[:, cuts]) / sizes, sizes, axis=1)
