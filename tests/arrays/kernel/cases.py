"""Data sets and targets for which the kernel tests' null hypothesis holds."""

import numpy as np
import xarray as xr
from scipy import signal, stats


def normal_score(x):
    return -x


def autoregression(rng, rho, n, d=1):
    """Return a stationary AR(1) series whose margins are standard normal."""
    shocks = rng.normal(size=(n, d))
    shocks[1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], shocks, axis=0)


def chains(rng, rhos, n, d=1):
    draws = np.stack([autoregression(rng, rho, n, d) for rho in rhos])
    return xr.DataArray(draws, dims=("chain", "draw", "column"))


def metropolis(rng, n, step):
    """Return a random-walk Metropolis chain for the standard normal."""
    x, draws = rng.normal(), []
    for jump, bar in zip(step * rng.normal(size=n), rng.exponential(size=n), strict=True):
        x += jump * ((x + jump) ** 2 - x**2 < 2 * bar)
        draws.append(x)
    return np.array(draws)


def _pair(draw, m, n):
    return lambda rng: (draw(rng, m), draw(rng, n))


def _normal(d):
    return lambda rng, n: rng.normal(size=(n, d))


def _series(rho, d=1):
    return lambda rng, n: autoregression(rng, rho, n, d)


def with_cluster(rng, n, d, share, distance=30):
    """Return normal rows, each of which is moved along the first column with that chance."""
    return rng.normal(size=(n, d)) + np.outer(rng.random(n) < share, distance * np.eye(1, d))


def _mostly_zeros(rng, n):
    return rng.poisson(2, n) * (rng.random(n) < 0.17)


# Name: (two samples, options of mmd_test)
MMD_NULLS = {
    "default": (_pair(_normal(1), 50, 50), {}),
    "10 dimensions, unequal sizes": (_pair(_normal(10), 30, 270), {}),
    "median, biased": (_pair(_normal(2), 20, 60), {"bandwidth": "median", "estimator": "biased"}),
    "cross-validated, PCA": (_pair(_normal(6), 40, 40), {"bandwidth": "cv", "pca": 2}),
    "Laplace kernel, Cauchy data": (
        _pair(lambda rng, n: rng.standard_cauchy(n), 40, 60),
        {"kernel": "laplace"},
    ),
    "85% zeros": (_pair(_mostly_zeros, 150, 150), {}),
    "one row against 200": (_pair(_normal(1), 1, 200), {}),
    "approximate": (_pair(_normal(3), 300, 500), {"method": "approximate"}),
    "approximate, 85% zeros": (_pair(_mostly_zeros, 400, 400), {"method": "approximate"}),
    "approximate, 20 against 2000": (_pair(_normal(1), 20, 2000), {"method": "approximate"}),
    "a distant 1% in both": (_pair(lambda rng, n: with_cluster(rng, n, 2, 0.01), 200, 300), {}),
    "sorted": (_pair(lambda rng, n: np.sort(rng.normal(size=n)), 60, 80), {}),
    "AR 0.15": (_pair(_series(0.15), 200, 200), {}),
    "AR 0.3": (_pair(_series(0.3), 100, 100), {}),
    "AR -0.7": (_pair(_series(-0.7), 200, 200), {}),
    "AR 0.9": (_pair(_series(0.9), 1000, 1000), {}),
    "AR 0.9, 150 rows": (_pair(_series(0.9), 150, 150), {}),
    "AR 0.9, 300 rows": (_pair(_series(0.9), 300, 300), {}),
    "AR 0.9, 20 dimensions": (_pair(_series(0.9, 20), 2000, 2000), {}),
    "AR 0.1, 50 dimensions": (_pair(_series(0.1, 50), 100, 100), {}),
    "AR 0.98 against 100 independent rows": (
        lambda rng: (rng.normal(size=100), autoregression(rng, 0.98, 5000)),
        {},
    ),
    "AR 0.98 under noise": (
        _pair(lambda rng, n: autoregression(rng, 0.98, n) + rng.normal(0, 2, (n, 1)), 3000, 3000),
        {},
    ),
    "chains of 0.5 and 0.95": (_pair(lambda rng, n: chains(rng, [0.5, 0.95], n), 500, 500), {}),
    "16 chains of 100, AR 0.95": (_pair(lambda rng, n: chains(rng, [0.95] * 16, n), 100, 100), {}),
    "Metropolis": (_pair(lambda rng, n: metropolis(rng, n, 10.0), 1000, 1000), {}),
}


def _moved(n, d, count, distance=30):
    def draw(rng):
        x, y = rng.normal(size=(2, n, d))
        x[:count, 0] += distance
        return x, y

    return draw


def _scattered(rng):
    x, y = rng.normal(size=(2, 3000, 10))
    x[rng.choice(3000, 30, replace=False)] *= 30
    return x, y


def _shifted_series(rho, n, shift):
    return lambda rng: (autoregression(rng, rho, n) + shift, autoregression(rng, rho, n))


# Name: two samples that differ
MMD_FAULTS = {
    "100 of 10,000 rows moved by 30 sd": _moved(10_000, 1, 100),
    "20 of 10,000 rows moved by 8 sd in one of 10 columns": _moved(10_000, 10, 20, 8),
    "12 of 400 rows moved by 30 sd": _moved(400, 1, 12),
    "30 of 3,000 rows scattered 30 times as widely, 10 columns": _scattered,
    "AR 0.9, 2,000 rows, shifted by 1.2 sd": _shifted_series(0.9, 2000, 1.2),
    "AR 0.9, 2,000 rows, shifted by 0.5 sd": _shifted_series(0.9, 2000, 0.5),
}

POSITIVE = {"support": (0, np.inf)}
LINEAR = {"method": "approximate"}

# Name: (draws, score, options of ksd_test)
KSD_NULLS = {
    "normal": (lambda rng: rng.normal(size=200), normal_score, {}),
    "normal, 20 rows": (lambda rng: rng.normal(size=20), normal_score, {}),
    "normal, 20 dimensions": (lambda rng: rng.normal(size=(200, 20)), normal_score, {}),
    "normal, rounded to 0.1": (lambda rng: rng.normal(size=300).round(1), normal_score, {}),
    "Cauchy": (lambda rng: rng.standard_cauchy(200), lambda x: -2 * x / (1 + x * x), {}),
    "exponential": (lambda rng: rng.exponential(size=200), lambda x: -np.ones_like(x), POSITIVE),
    "half-normal": (lambda rng: np.abs(rng.normal(size=200)), normal_score, POSITIVE),
    "uniform": (lambda rng: rng.random(200), np.zeros_like, {"support": (0, 1)}),
    "truncated normal": (
        lambda rng: stats.truncnorm.rvs(-0.5, 1, size=200, random_state=rng),
        normal_score,
        {"support": (-0.5, 1)},
    ),
    "Gamma(0.1)": (lambda rng: rng.gamma(0.1, size=200), lambda x: -0.9 / x - 1, POSITIVE),
    "Beta(0.5, 0.5)": (
        lambda rng: rng.beta(0.5, 0.5, 200),
        lambda x: 0.5 / (1 - x) - 0.5 / x,
        {"support": (0, 1)},
    ),
    "lognormal": (
        lambda rng: rng.lognormal(0, 2, 200),
        lambda x: -(1 + np.log(x) / 4) / x,
        POSITIVE,
    ),
    "approximate": (lambda rng: rng.normal(size=(600, 2)), normal_score, LINEAR),
    "approximate, exponential": (
        lambda rng: rng.exponential(size=600),
        lambda x: -np.ones_like(x),
        POSITIVE | LINEAR,
    ),
    "approximate, sorted": (lambda rng: np.sort(rng.normal(size=600)), normal_score, LINEAR),
    "AR 0.15": (lambda rng: autoregression(rng, 0.15, 200), normal_score, {}),
    "AR 0.3": (lambda rng: autoregression(rng, 0.3, 200), normal_score, {}),
    "AR -0.7": (lambda rng: autoregression(rng, -0.7, 300), normal_score, {}),
    "AR 0.9": (lambda rng: autoregression(rng, 0.9, 2000), normal_score, {}),
    "AR 0.98": (lambda rng: autoregression(rng, 0.98, 10_000), normal_score, {}),
    "AR 0.98, four short chains": (lambda rng: chains(rng, [0.98] * 4, 1500), normal_score, {}),
    "AR 0.9, 20 dimensions": (lambda rng: autoregression(rng, 0.9, 3000, 20), normal_score, {}),
    "chains of 0.5 and 0.98": (lambda rng: chains(rng, [0.5, 0.98], 4000), normal_score, {}),
    "Metropolis": (lambda rng: metropolis(rng, 3000, 10.0), normal_score, {}),
    "approximate, AR 0.9": (lambda rng: autoregression(rng, 0.9, 6000), normal_score, LINEAR),
}


def _poisson_chain(rng):
    return stats.poisson.ppf(stats.norm.cdf(autoregression(rng, 0.9, 2000)), 3)


# Name: (draws, PyMC distribution, its arguments)
DISCRETE_NULLS = {
    "Poisson(0.7)": (lambda rng: rng.poisson(0.7, 200), "Poisson", (0.7,)),
    "Bernoulli(0.02)": (lambda rng: rng.random(200) < 0.02, "Bernoulli", (0.02,)),
    "zero-inflated Poisson": (
        lambda rng: rng.poisson(4, 200) * (rng.random(200) < 0.15),
        "ZeroInflatedPoisson",
        (0.15, 4),
    ),
    "Poisson(1e6)": (lambda rng: rng.poisson(1e6, 200), "Poisson", (1e6,)),
    "three Poisson columns": (
        lambda rng: rng.poisson([0.3, 2, 20], (150, 3)),
        "Poisson",
        ([0.3, 2, 20],),
    ),
    "three Bernoulli(0.1) columns": (lambda rng: rng.random((150, 3)) < 0.1, "Bernoulli", (0.1,)),
    "Poisson(3), AR 0.9": (_poisson_chain, "Poisson", (3,)),
}
