"""How much of a series' dependence is lost when it is cut into blocks."""

import numpy as np
from scipy.linalg import solve_toeplitz

from modelcheck.runtime.arguments import Array

# Automatic blocks are long enough to keep all but this share of the variance of a mean.
LOST_SHARE = 0.03
FEWEST_BLOCKS = 8


def autocorrelations(series: Array) -> Array:
    """Return the autocorrelations, at every lag, of the autoregression that AIC picks."""
    from scipy.signal import lfilter

    n, most = len(series), min(len(series) // 10, 24)
    z = series - series.mean()
    impulse = np.eye(1, n)[0]
    if not np.ptp(z):
        return impulse
    z /= np.abs(z).max()
    sample = np.array([z[lag:] @ z[: n - lag] for lag in range(most + 1)]) / (z @ z)
    fits = [solve_toeplitz(sample[:p], sample[1 : p + 1]) for p in range(1, most + 1)]
    order = np.argmin([0, *(n * np.log(1 - a @ sample[1 : len(a) + 1]) + 2 * len(a) for a in fits)])
    if not order:
        return impulse
    # Centring took the variance of the mean out of every lag; put it back, and fit again.
    a = fits[order - 1]
    lost = min(1.0, (1 - a @ sample[1 : order + 1]) / (1 - a.sum()) ** 2 / n)
    sample = (sample + lost) / (1 + lost)
    recursion = np.r_[1.0, -solve_toeplitz(sample[:order], sample[1 : order + 1])]
    # The fit reproduces the sample's first lags, and its recursion continues them.
    return lfilter(np.convolve(recursion, sample[:order])[:order], recursion, impulse)


def kept_share(correlations: Array, length: float) -> float:
    """Return the share of the variance of a mean that blocks of ``length`` reproduce."""
    return _bartlett(correlations, length) / _bartlett(correlations, len(correlations))


def block_length(correlations: Array) -> int:
    """Return a length that keeps the dependence, but leaves ``FEWEST_BLOCKS`` blocks."""
    n = len(correlations)
    longest = max(1, n // FEWEST_BLOCKS)
    length = min(longest, max(4, round(n ** (1 / 3))))
    while length < longest and abs(1 - kept_share(correlations, length)) > LOST_SHARE:
        length = min(longest, int(length * 1.25) + 1)
    return length


def _bartlett(correlations: Array, length: float) -> float:
    lags = np.arange(1, int(np.ceil(length)))
    return float(1 + 2 * correlations[lags] @ (1 - lags / length))
