"""The "buy till you die" laws of a customer's repeat purchases: their number x, and the last time.

Each law has four parameters, in the order of pymc-marketing, and the customer's ``age``.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, betaln, gammaln, xlogy

from modelcheck.runtime.arguments import Array

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)


class Law(ABC):
    """One story of how customers buy and leave."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, *parameters: Array) -> tuple[Array, Array]:
        """Return a recency and a frequency for each customer."""

    @abstractmethod
    def chances(self, time: Array, x: Array, *parameters: Array) -> tuple[Array, Array, Array]:
        """Return the chances of over x, of exactly x, and of x with the last by ``time``."""

    def intervals(self, values: Array, unit: Array, *parameters: Array) -> tuple[Array, Array]:
        """Return the distribution function at each value, and just below it.

        A frequency has its own distribution, and a recency that given the frequency, so the two
        are independent. A recency ends a period of length ``unit``, which may be zero.
        """
        time, x, *parameters = np.broadcast_arrays(values[..., 0], values[..., 1], *parameters)  # type: ignore[assignment]
        more, exactly, through = self.chances(time, x, *parameters)
        before = through
        if step := unit.item():
            before = self.chances(np.maximum(time - step, 0), x, *parameters)[2]
        informative = (x > 0) & (exactly > 0)
        upper = np.where(informative, through / exactly, 1), 1 - more
        lower = np.where(informative, before / exactly, 0), (1 - more - exactly) * (x > 0)
        return np.stack(upper, axis=-1), np.stack(lower, axis=-1)


@dataclass(frozen=True)
class Pareto(Law):
    """Customers buy at their own rate, and leave at any moment at another."""

    def draw(self, rng: np.random.Generator, *parameters: Array) -> tuple[Array, Array]:
        r, alpha, s, beta, age = parameters
        life = np.minimum(rng.exponential(size=age.shape) * beta / rng.gamma(s), age)
        x = rng.poisson(rng.gamma(r) / alpha * life)
        return life * _place(rng, x, x), x

    def chances(self, time: Array, x: Array, *parameters: Array) -> tuple[Array, Array, Array]:
        """Integrate over the lifetime, on a log scale, before ``time`` and after it."""
        time, x, r, alpha, s, beta, age = (v[..., None] for v in (time, x, *parameters))
        scale, time = np.minimum(alpha, beta), np.where(x > 0, time, age / 4)
        middle, end = np.log1p(time / scale), np.log1p(age / scale)
        spans, places = (middle, end - middle), (_NODES + 1) / 2
        life = scale * np.expm1(np.concatenate([middle * places, middle + spans[1] * places], -1))
        widths = np.concatenate([span * _WEIGHTS / 2 for span in spans], -1) * (scale + life)
        life = np.concatenate([life, age], -1)
        alive = _count(x, r, alpha, life) * (beta / (beta + life)) ** s
        living, moments = alive[..., :-1] * widths, life[..., :-1]
        # Those who are active buy at the rate that their x purchases so far suggest.
        more = (living * (r + x) / (alpha + moments)).sum(axis=-1)
        ended = np.concatenate([living * s / (beta + moments), alive[..., -1:]], -1)
        earlier = np.where(life > time, time / life, 1) ** x
        return more, ended.sum(axis=-1), (ended * earlier).sum(axis=-1)


@dataclass(frozen=True)
class Geometric(Law):
    """Customers buy at their own rate, and may leave after each purchase from the ``first`` on."""

    first: int

    def draw(self, rng: np.random.Generator, *parameters: Array) -> tuple[Array, Array]:
        a, b, r, alpha, age = parameters
        wanted = rng.poisson(rng.gamma(r) / alpha * age)
        x = np.minimum(wanted, self.first + _failures(rng, rng.beta(a, b)))
        return age * _place(rng, x, wanted), x

    def chances(self, time: Array, x: Array, *parameters: Array) -> tuple[Array, Array, Array]:
        a, b, r, alpha, age = parameters
        stays, reaches = (
            np.exp(betaln(a, b + np.maximum(x + k - self.first, 0)) - betaln(a, b)) for k in (1, 0)
        )
        beyond, just = betainc(x + 1, r, age / (alpha + age)), _count(x, r, alpha, age)
        left, by_then = reaches - stays, betainc(np.maximum(x, 1), r, time / (alpha + time))
        through = left * by_then + stays * just * (time / age) ** x
        return stays * beyond, left * (beyond + just) + stays * just, through


@dataclass(frozen=True)
class Periods(Law):
    """Customers may leave before each period, and otherwise may buy once in it."""

    def draw(self, rng: np.random.Generator, *parameters: Array) -> tuple[Array, Array]:
        alpha, beta, gamma, delta, age = parameters
        chance, life = rng.beta(alpha, beta), _failures(rng, rng.beta(gamma, delta))
        last = np.maximum(np.minimum(life, age) - _failures(rng, chance), 0).astype(int)
        return last, (last > 0) + rng.binomial(np.maximum(last - 1, 0), chance)

    def chances(self, time: Array, x: Array, *parameters: Array) -> tuple[Array, Array, Array]:
        """Sum over the lifetime."""
        time, x, alpha, beta, gamma, delta, age = (v[..., None] for v in (time, x, *parameters))
        life, last = np.arange(age.max() + 1), np.floor(time)
        one_way = betaln(alpha + x, beta + np.maximum(life - x, 0)) - betaln(alpha, beta)
        alive = one_way + betaln(gamma, delta + life) - betaln(gamma, delta) + _ways(life, x)
        alive = np.exp(alive) * (life <= age)
        leaves = np.where(life < age, gamma / (gamma + delta + life), 1)
        more = alive * (1 - leaves) * (alpha + x) / (alpha + beta + life)
        earlier = np.where(
            life > np.maximum(last, x - 1), np.exp(_ways(last, x) - _ways(life, x)), 1
        )
        ended = alive * leaves
        return more.sum(axis=-1), ended.sum(axis=-1), (ended * earlier).sum(axis=-1)


def unit_of(times: Array) -> float:
    """Return the step of the grid on which some times were recorded, or zero if there is none."""
    distinct = np.unique(times.round(9))
    gaps = np.diff(distinct)
    if len(gaps) < 2 or len(distinct) > 0.9 * len(times):
        return 0.0
    unit = gaps[gaps < 1.5 * gaps.min()].mean()
    # Days are often written as weeks with two decimals, so a step is known only roughly.
    steps = gaps[gaps < 5 * unit] / unit
    regular = len(steps) > len(gaps) / 2 and (np.abs(steps - np.rint(steps)) < 0.15).all()
    return float(unit) if regular else 0.0


def _count(x: Array, r: Array, alpha: Array, time: Array) -> Array:
    """Return the negative binomial chance of x purchases in some time."""
    ways = gammaln(r + x) - gammaln(r) - gammaln(x + 1)
    return np.exp(ways + r * np.log(alpha) + xlogy(x, time) - (r + x) * np.log(alpha + time))


def _ways(n: Array, k: Array) -> Array:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def _failures(rng: np.random.Generator, chance: Array) -> Array:
    return rng.geometric(np.maximum(chance, 1e-15)) - 1


def _place(rng: np.random.Generator, rank: Array, among: Array) -> Array:
    """Draw one of some sorted uniform values, or zero for the rank zero."""
    return (rank > 0) * rng.beta(np.maximum(rank, 1), among - rank + 1)
