"""Amendments of the scores' distribution, whatever the covariates.

Each is a monotone map with a few parameters, which are fitted by maximum likelihood.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy  # It loads scipy.optimize on first use, and most checks never need that.
from scipy.special import expit, ndtr, ndtri

from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments.working import Gain, Working
from modelcheck.stats.scores.normal import OPEN_END

# A few parameters of a distribution are fitted well enough to this many rows.
_MOST_ROWS = 2000

# Takes the parameters and the standardised scores.
type Map = Callable[[Array, Array], Array]


def _unchanged(parameters: Array, z: Array) -> Array:
    return z


def _skewed(parameters: Array, z: Array) -> Array:
    """Follow the power transforms of Yeo and Johnson, which bend one tail in and the other out."""
    power = 1 + np.where(z > 0, 1, -1) * (np.tanh(parameters[0]) * 1.5 + 1e-6)
    return np.sign(z) * np.expm1(power * np.log1p(np.abs(z))) / power


def _heavy(parameters: Array, z: Array) -> Array:
    """Take Student's t nearly to the normal."""
    nu = 1 + np.exp(np.clip(parameters[0], -3, 8))
    return np.sign(z) * np.sqrt((nu - 0.5) * np.log1p(z * z / nu))


def _flexible(parameters: Array, z: Array) -> Array:
    return _skewed(parameters[:1], _heavy(parameters[1:], z))


def _two_modes(parameters: Array, z: Array) -> Array:
    share, apart, ratio = expit(parameters[0]), parameters[1], np.exp(np.clip(parameters[2], -2, 2))
    below = share * ndtr((z + apart) * ratio) + (1 - share) * ndtr((z - apart) / ratio)
    above = share * ndtr(-(z + apart) * ratio) + (1 - share) * ndtr(-(z - apart) / ratio)
    return np.where(below < 0.5, ndtri(below + 1e-300), -ndtri(above + 1e-300))


def _inflated(parameters: Array, z: Array) -> Array:
    """Put a mass of its own below all the others, which only the interval of a zero then holds."""
    return -ndtri(expit(-parameters[0]) * ndtr(-z) + 1e-300)


def _fit(
    function: Map, start: list[float], free_scale: bool, working: Working
) -> tuple[float, Working]:
    """Return the log-likelihood at the best map, with a free location, and what it leaves."""
    stride = -(-working.lower.shape[1] // _MOST_ROWS)
    some = working.some(slice(None, None, stride))

    def moved(v: Array, z: Array) -> Array:
        return function(v[1 + free_scale :], (z - v[0]) * (np.exp(-v[1]) if free_scale else 1))

    def loss(v: Array) -> float:
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(-some.mapped(partial(moved, v)).log_mass(), nan=1e12))

    spread = [np.log(np.mean(some.scores.square + 1) + 1e-9) / 2] * free_scale
    first = np.array([0.0, *spread, *start])
    simplex = np.vstack([first, first + 0.4 * np.eye(len(first))])
    options = {"initial_simplex": simplex, "fatol": 0.1, "xatol": 1.0, "maxfev": 40 * len(first)}
    best = scipy.optimize.minimize(loss, first, method="Nelder-Mead", options=options)
    return -stride * float(best.fun), working.mapped(partial(moved, best.x))


def location(free_scale: bool, working: Working) -> Gain:
    """Move all the scores alike."""
    left = _fit(_unchanged, [], False, working)[1]
    return Gain(max(0.0, left.log_mass() - working.log_mass()), 1, left)


def dispersion(free_scale: bool, working: Working) -> Gain:
    """Free the scale. A wider law for counts is skewed too, so that is also taken out."""
    gain = _fit(_unchanged, [], True, working)[0] - _fit(_unchanged, [], False, working)[0]
    return Gain(max(0.0, gain), 1, _fit(_flexible, [0.0, 3.0], True, working)[1])


def _compared(function: Map, start: list[float], free_scale: bool, working: Working) -> Gain:
    value, left = _fit(function, start, free_scale, working)
    return Gain(max(0.0, value - _fit(_unchanged, [], free_scale, working)[0]), len(start), left)


skew = partial(_compared, _skewed, [0.0])
tails = partial(_compared, _heavy, [1.5])
shape = partial(_compared, _two_modes, [0.0, 0.8, 0.0])
zeros = partial(_compared, _inflated, [-2.0])


def outliers(free_scale: bool, working: Working) -> Gain:
    """Set aside the few farthest values, each at the price of naming its row."""
    far = np.abs(working.scores.surprise[0] if working.scores.cdf else working.lower[0])
    squares, worst = np.maximum(working.scores.square[0] + 1, far**2), np.argsort(-far)[:3]
    n, total, aside = len(far), squares.sum(), squares[worst].cumsum()
    gains = n / 2 * np.log(total / np.maximum(total - aside, 1e-9)) if free_scale else aside / 2
    gains = gains - np.log(n) * np.arange(1, len(worst) + 1)
    kept = ~np.isin(np.arange(n), worst[: 1 + gains.argmax()])
    return Gain(
        max(0.0, float(gains.max())),
        1,
        working.mapped(lambda x: np.where(kept, x, np.clip(x, -OPEN_END, OPEN_END) / 100)),
    )
