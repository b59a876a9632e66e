"""Simulated coverage of bootstrap intervals, and false alarms and power of permutation tests.

Run ``python -m tests.studies.resampling [coverage] [alarms] [scipy]``.
"""

import sys
import warnings

import numpy as np
from scipy import signal, stats

import modelcheck as mc

TRIALS = 2000


def series(rng, n, rho):
    """Draw a stationary AR(1) series of unit variance."""
    noise = rng.normal(size=n) * np.r_[1, np.full(n - 1, np.sqrt(1 - rho**2))]
    return signal.lfilter([1], [1, -rho], noise)


def clustered(rng, n_clusters, sizes=5, first=0):
    """Draw values of which half the variance is shared within clusters, and their labels."""
    labels = np.repeat(np.arange(n_clusters), sizes)
    return rng.normal(size=n_clusters)[labels] + rng.normal(size=len(labels)), labels + first


def uneven(rng, n_clusters):
    return rng.integers(1, 16, n_clusters)


def _in_clusters(rng, n_clusters, sizes=5):
    values, labels = clustered(rng, n_clusters, sizes)
    return (values,), {"clusters": labels}


def _in_strata(rng, n_strata, size):
    labels = np.repeat(np.arange(n_strata), size)
    return (labels - labels.mean() + rng.normal(size=len(labels)),), {"strata": labels}


def _correlated(rng):
    x, noise = rng.normal(size=(2, 50))
    return (x, 0.6 * x + 0.8 * noise), {}


def _in_blocks(rng, n, rho):
    return (series(rng, n, rho),), {"block_size": "auto"}


def _rare_in_clusters(rng):
    labels = np.arange(60) // 10
    return (rng.random(60) < rng.beta(3, 17, 6)[labels],), {"clusters": labels}


def floored_mean(x, axis):
    return np.maximum(x.mean(axis), 0)


ALL = ("bca", "percentile", "basic", "studentized")
# Draw the data and the design's options; the statistic; its true value; the methods to try.
INTERVALS = {
    "mean, normal, n = 100": (lambda r: ((r.normal(size=100),), {}), "mean", 0, (*ALL, "bayesian")),
    "mean, exponential, n = 30": (lambda r: ((r.exponential(size=30),), {}), "mean", 1, ALL),
    "median, normal, n = 101": (lambda r: ((r.normal(size=101),), {}), "median", 0, ALL[:2]),
    "correlation, n = 50": (_correlated, "correlation", 0.6, ALL[:2]),
    "mean, 20 strata of 2": (lambda r: _in_strata(r, 20, 2), "mean", 0, ALL[:3]),
    "mean, 4 clusters of 5": (lambda r: _in_clusters(r, 4), "mean", 0, ALL[:3]),
    "mean, 10 clusters of 5": (lambda r: _in_clusters(r, 10), "mean", 0, ALL),
    "mean, 30 clusters of 1 to 15": (lambda r: _in_clusters(r, 30, uneven(r, 30)), "mean", 0, ALL),
    "mean, AR(0.5), n = 300": (lambda r: _in_blocks(r, 300, 0.5), "mean", 0, ALL),
    "mean, AR(0.9), n = 300": (lambda r: _in_blocks(r, 300, 0.9), "mean", 0, ALL),
    "mean, AR(0.9), n = 2000": (lambda r: _in_blocks(r, 2000, 0.9), "mean", 0, ALL[:1]),
    "median, AR(0.5), n = 200": (lambda r: _in_blocks(r, 200, 0.5), "median", 0, ALL[:1]),
    "max(mean, 0), n = 30, true value 0.2": (
        lambda r: ((r.normal(0.2, 1, 30),), {}),
        floored_mean,
        0.2,
        ALL[:3],
    ),
    "share of 0.15, 6 clusters of 10": (_rare_in_clusters, "mean", 0.15, ALL[:3]),
    "maximum, uniform, 20 of 400": (
        lambda r: ((r.random(400),), {"resample_size": 20, "rate": 1}),
        "max",
        1,
        ["basic"],
    ),
}


def _two(rng, shift, scale=1, sizes=(15, 25)):
    return (scale * rng.normal(size=sizes[0]) + shift, rng.normal(size=sizes[1])), {}


def _pairs(rng, shift):
    level = 3 * rng.normal(size=20)
    return (level + shift + rng.normal(size=20), level + rng.normal(size=20)), {
        "permutation_type": "samples"
    }


def _association(rng, shift):
    x, noise = rng.normal(size=(2, 30))
    return (x, shift / 2 * x + noise), {}


def _confounded(rng, shift):
    strata = np.repeat([0, 1], [15, 5]), np.repeat([0, 1], [5, 15])
    x, y = (3 * labels + rng.normal(size=20) for labels in strata)
    return (x + shift, y), {"strata": strata}


def _two_clustered(rng, shift):
    (x, a), (y, b) = (clustered(rng, 10, uneven(rng, 10), first) for first in (0, 10))
    return (x + shift, y), {"clusters": (a, b)}


def _clustered_pairs(rng, shift):
    gaps, labels = clustered(rng, 15, uneven(rng, 15))
    return (gaps + shift,), {"permutation_type": "samples", "clusters": labels}


def _cluster_covariate(rng, shift):
    y, labels = clustered(rng, 20, uneven(rng, 20))
    x = rng.normal(size=20)[labels]
    return (x, y + shift / 2 * x), {"clusters": labels}


def _two_series(rng, shift, rho):
    return (series(rng, 300, rho) + shift / 2, series(rng, 300, rho)), {"block_size": "auto"}


def _related_series(rng, shift, rho):
    x = series(rng, 300, rho)
    return (x, series(rng, 300, rho) + shift / 2 * x), {"block_size": "auto"}


# Draw the data with an effect of the given size, and the design's options; the statistic.
TESTS = {
    "mean_difference, 15 and 25": (_two, "mean_difference"),
    "median_difference, 15 and 25": (_two, "median_difference"),
    "welch_t, 15 and 25": (_two, "welch_t"),
    "welch_t, 30 and 60, spreads 2:1": (lambda r, d: _two(r, d, 2, (30, 60)), "welch_t"),
    "20 pairs": (_pairs, "mean_difference"),
    "correlation, n = 30": (_association, "correlation"),
    "two confounding strata": (_confounded, "mean_difference"),
    "10 and 10 uneven clusters": (_two_clustered, "mean_difference"),
    "signs of 15 uneven clusters": (_clustered_pairs, "mean"),
    "covariate of 20 uneven clusters": (_cluster_covariate, "correlation"),
    "two AR(0.5) series, means": (lambda r, d: _two_series(r, d, 0.5), "mean_difference"),
    "two AR(0.9) series, means": (lambda r, d: _two_series(r, d, 0.9), "mean_difference"),
    "two AR(0.9) series, correlation": (lambda r, d: _related_series(r, d, 0.9), "correlation"),
}


def covers(name, method, trials, n_resamples, seed=0, design=True):
    draw, statistic, truth, _ = INTERVALS[name]
    rng, hits = np.random.default_rng(seed), []
    for _ in range(trials):
        data, options = draw(rng)
        with warnings.catch_warnings(action="ignore"):
            low, high = mc.bootstrap(
                data,
                statistic,
                method=method,
                n_resamples=n_resamples,
                ci_prob=0.95,
                random_seed=rng,
                **(options if design else {}),
            ).confidence_interval
        hits.append(low <= truth <= high)
    return np.array(hits)


def pvalues(name, shift, trials, seed=0, design=True):
    draw, statistic = TESTS[name]
    rng, found = np.random.default_rng(seed), []
    for _ in range(trials):
        data, options = draw(rng, shift)
        options = {k: v for k, v in options.items() if design or k == "permutation_type"}
        result = mc.permutation_test(data, statistic, n_resamples=199, random_seed=rng, **options)
        found.append(result.pvalue)
    return np.array(found)


def _has_design(options):
    return bool({"strata", "clusters", "block_size"} & set(options))


def coverage():
    for name, (draw, _, _, methods) in INTERVALS.items():
        line = f"{name:30}"
        for method in methods:
            n_resamples = 199 if method == "studentized" else 999
            line += f" {method} {covers(name, method, TRIALS, n_resamples).mean():.3f}"
        if _has_design(draw(np.random.default_rng(0))[1]):
            line += f" | ignored {covers(name, 'percentile', 300, 199, design=False).mean():.2f}"
        print(line, flush=True)


def alarms():
    for name, (draw, _) in TESTS.items():
        line = f"{name:33} false alarms {np.mean(pvalues(name, 0, TRIALS) <= 0.05):.3f}"
        line += f" power {np.mean(pvalues(name, 1, 300) <= 0.05):.2f}"
        if _has_design(draw(np.random.default_rng(0), 0)[1]):
            line += f" | ignored {np.mean(pvalues(name, 0, 300, design=False) <= 0.05):.2f}"
        print(line, flush=True)


def scipy_agreement(seeds=100):
    """Compare limits averaged over seeds, in units of one run's Monte Carlo error."""
    for n in (30, 500):
        data = (np.random.default_rng(n).exponential(size=n),)
        for method in ALL[:3]:
            ours = [
                mc.bootstrap(data, "mean", method=method, ci_prob=0.95, random_seed=s)
                for s in range(seeds)
            ]
            theirs = [
                stats.bootstrap(data, np.mean, method=method, rng=s, batch=200)
                for s in range(seeds)
            ]
            ours, theirs = (np.array([r.confidence_interval for r in rs]) for rs in (ours, theirs))
            gaps = (ours.mean(axis=0) - theirs.mean(axis=0)) / theirs.std(axis=0)
            print(f"n = {n:3} {method:10} gaps {gaps.round(2)} ± {np.sqrt(2 / seeds):.2f}")


if __name__ == "__main__":
    parts = {"coverage": coverage, "alarms": alarms, "scipy": scipy_agreement}
    for part in sys.argv[1:] or parts:
        parts[part]()
