"""Evidence that the response decided how long a unit was followed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from modelcheck.runtime.arguments import Array


@dataclass(frozen=True, eq=False)
class Panel:
    """Rows that belong to ``units``, numbered from zero, and follow each other in ``time``."""

    units: Array
    time: Array

    @cached_property
    def sizes(self) -> Array:
        """The number of rows of each unit."""
        return np.bincount(self.units)

    @cached_property
    def order(self) -> Array:
        """The rows unit by unit, and in time within each."""
        return np.lexsort((self.time, self.units))

    @cached_property
    def place(self) -> Array:
        """The number of earlier rows in each row's unit."""
        return np.argsort(self.order) - (self.sizes.cumsum() - self.sizes)[self.units]

    @cached_property
    def last(self) -> Array:
        """Whether each row is its unit's last."""
        return self.place == self.sizes[self.units] - 1

    def steps(self, values: Array) -> Array:
        """Return the changes of ``values`` from each row to the next of its unit."""
        return np.diff(values[self.order].astype(float))[~self.last[self.order][:-1]]

    def so_far(self, values: Array) -> Array:
        """Give each row the sum of ``values`` over the earlier rows of its unit."""
        through = pd.Series(values[self.order]).groupby(self.units[self.order]).cumsum()
        return through.to_numpy()[np.argsort(self.order)] - values

    def total(self, values: Array) -> Array:
        """Give each row the sum of ``values`` over its unit."""
        return np.bincount(self.units, values)[self.units]


def chance_of_ending(panel: Panel, events: Array) -> float:
    """Return the chance that single events all fall on their units' last rows, or 1 if not so."""
    if (events & ~panel.last).any():
        return 1.0
    return float(np.exp(-np.log(panel.sizes[panel.units[events]]).sum()))


def chance_of_no_second(sizes: Array, share: float) -> float:
    """Return the chance that no unit has two events, if each row has one with chance ``share``."""
    at_most_one = (sizes - 1) * np.log1p(-share) + np.log1p((sizes - 1) * share)
    return float(np.exp(at_most_one.sum()))


def exit_evidence(panel: Panel, values: Array) -> float:
    """Say, in standard errors, how well high, low or extreme values predict a unit's last row.

    Ranks are compared among rows with equally many before them, so a trend in time is no evidence.
    """
    ranks = _ranks(panel.place, values)
    return max(abs(_association(panel.place, x, panel.last * 1.0)) for x in (ranks, np.abs(ranks)))


def depletion(panel: Panel, counts: Array, means: Array) -> float:
    """Say, in standard errors, how well an excess of events predicts a fall in the next mean."""
    kept = np.zeros(len(means))
    kept[panel.order[:-1]] = means[panel.order[1:]] / np.maximum(means[panel.order[:-1]], 1e-300)
    excess = (counts - means) / np.sqrt(means + 1e-300)
    return -_association(
        panel.place, *(_ranks(panel.place, x) for x in (excess, kept * ~panel.last))
    )


def _centred(strata: Array, x: Array) -> Array:
    return x - (np.bincount(strata, x) / np.bincount(strata))[strata]


def _ranks(strata: Array, x: Array) -> Array:
    return _centred(strata, pd.Series(x).groupby(strata).rank(pct=True).to_numpy())


def _association(strata: Array, x: Array, y: Array) -> float:
    """Return the covariance within strata, over its sd when each stratum is shuffled."""
    x, y = _centred(strata, x), _centred(strata, y)
    squares = np.bincount(strata, x * x) * np.bincount(strata, y * y)
    variance = np.sum(squares / np.maximum(np.bincount(strata) - 1, 1))
    return float(x @ y / np.sqrt(variance)) if variance > 1e-12 else 0.0


def chance_of_so_short(events: Array, expected: Array, exposure: Array) -> float:
    """Bound the chance that events fall on exposures this short, if they follow ``expected``.

    This is Chernoff's bound for the sum of their logs, which holds however few the events are.
    """
    logs = np.log(exposure) - np.log(exposure[events]).mean()
    shares = expected / expected.sum()
    smallest = min(shares @ np.exp(-power * logs) for power in 2.0 ** np.arange(-4, 3))
    return float(min(smallest, 1.0) ** events.sum())


def lateness(events: Array, rate: Array, exposure: Array) -> float:
    """Say, in standard errors, how much later within rows events come than at a constant hazard.

    Each distinct time closes an interval, as if times had been rounded up.
    """
    times, codes = np.unique(exposure, return_inverse=True)
    expected = np.bincount(codes, rate)[::-1].cumsum()[::-1] * np.diff(times, prepend=0)
    shares = expected / expected.sum()
    position = shares.cumsum() - shares / 2 - 0.5
    return float(position[codes[events]].sum() / np.sqrt(events.sum() * shares @ position**2))


def is_monotone(x: Array, y: Array) -> bool:
    """Say whether ``y`` is a function of ``x`` that only rises, or only falls."""
    order = np.argsort(x)
    steps = np.diff(y[order])
    steps[np.abs(steps) < 1e-9 * np.ptp(y)] = 0
    if not steps.any() or steps[np.diff(x[order]) == 0].any():
        return False
    return bool((steps >= 0).all() or (steps <= 0).all())
