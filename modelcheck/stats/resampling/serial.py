"""How dependent a series is, and how much of that is lost when it is cut into blocks."""

import numpy as np
from scipy import fft
from scipy.linalg import solve_toeplitz

from modelcheck.runtime.arguments import Array

# Automatic blocks are long enough to keep all but this share of the variance of a mean.
LOST_SHARE = 0.03
FEWEST_BLOCKS = 8
# Autocorrelation times are estimated from at most this many draws of a chain.
LONGEST_WINDOW = 2**17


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


def autocorrelation_times(series: Array) -> Array:
    """Return Geyer's initial monotone estimate, at least 1, for each row of ``series``.

    A constant row gives 1, unless all are: a chain that never moves counts as one draw.
    """
    n = series.shape[1]
    if not np.ptp(series, axis=1).any():
        return np.full(len(series), float(n))
    times, size = np.ones(len(series)), fft.next_fast_len(2 * n, real=True)
    for start in range(0, len(series) if n > 1 else 0, 16):
        part = series[start : start + 16]
        spectrum = np.abs(fft.rfft(part - part.mean(axis=1, keepdims=True), size)) ** 2
        covariances = fft.irfft(spectrum, size)[:, : n - n % 2]
        correlations = covariances / np.maximum(covariances[:, :1], 1e-20)
        pairs = np.minimum.accumulate(correlations[:, ::2] + correlations[:, 1::2], axis=1)
        times[start : start + 16] = 2 * pairs.clip(0).sum(axis=1) - 1
    return times.clip(1)


def squashed(rows: Array) -> Array:
    """Return each column as a unit-free series between -1 and 1, which no outlier rules."""
    values = np.array(rows.T, order="C")
    values -= np.median(values[:, :: 1 + values.shape[1] // 512], axis=1, keepdims=True)
    values /= np.maximum(2 * np.abs(values).mean(axis=1, keepdims=True), 1e-100)
    return np.tanh(values)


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
