"""Small fits with known faults. Their posteriors are drawn directly, so nothing is sampled."""

from functools import cache

import numpy as np
import pymc as pm

import modelcheck as mc
from tests.zoo import as_fit

N_DRAWS = 400
HOSTILE = ["$x_{", "<script>alert(1)</script>", "a/b", "$a$ & $$b$$", "W" * 60, "\\(x\\)", "中\x07"]
RESPONSE, COVARIATE = "$y_{ <b>$ " + "long_" * 12, "<script>$x_{$"
FAST = {"n_replicates": 400, "random_seed": 1}


def regression(y, covariates=None, name="y", seed=0, **observed):
    """Return a normal regression under its flat-prior posterior, and the model."""
    rng, covariates = np.random.default_rng(seed), covariates or {}
    design = np.column_stack([np.ones(len(y)), *covariates.values()])
    with pm.Model(coords=observed.pop("coords", None)) as model:
        slopes = pm.Normal("slopes", 0, 1000, shape=design.shape[1])
        terms = [slopes[i + 1] * pm.Data(*item) for i, item in enumerate(covariates.items())]
        sigma = pm.LogNormal("sigma", 0, 10)
        pm.Normal(name, sum(terms, slopes[0]), sigma, observed=y, **observed)
    best, [squares], *_ = np.linalg.lstsq(design, y)
    sigma = np.sqrt(squares / rng.chisquare(len(y) - len(best), N_DRAWS))
    noise = rng.multivariate_normal(0 * best, np.linalg.inv(design.T @ design), N_DRAWS)
    return as_fit({"slopes": best + sigma[:, None] * noise, "sigma": sigma}), model


def with_replicates(fit, model):
    """Return a copy of the fit with all that a check or a comparison needs without the model."""
    fit, options = fit.copy(), {"model": model, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    fit["posterior"] = fit["posterior"].dataset.assign_coords(chain=range(4), draw=range(100))
    pm.sample_posterior_predictive(
        fit, extend_inferencedata=True, random_seed=0, progressbar=False, **options
    )
    return pm.stats.compute_log_likelihood(fit, progressbar=False, **options)


@cache
def curved_data(n=140):
    rng = np.random.default_rng(0)
    x, site = rng.normal(size=n), np.arange(n) % len(HOSTILE)
    return x, np.array(HOSTILE)[site], x + 0.7 * x**2 + 3 * (site == 1) + rng.normal(size=n)


@cache
def hostile_fit():
    x, _, y = curved_data()
    return regression(y, {COVARIATE: x}, RESPONSE)


@cache
def hostile_check():
    fit, model = hostile_fit()
    return mc.check(fit, model=model, by={"site a/b": curved_data()[1]}, **FAST)


@cache
def hostile_comparison():
    x, _, y = curved_data()
    curve = regression(y, {COVARIATE: x, "square": x**2}, RESPONSE)
    return mc.compare({HOSTILE[1]: hostile_fit(), HOSTILE[0] + HOSTILE[4]: curve}, **FAST)


@cache
def count_fit():
    rng = np.random.default_rng(0)
    y = rng.negative_binomial(3, 3 / 7, 150)
    with pm.Model() as model:
        pm.Poisson("count", pm.Gamma("rate", 1, 0.1), observed=y)
    return as_fit({"rate": rng.gamma(1 + y.sum(), 1 / 150.1, N_DRAWS)}), model


@cache
def binary_fit():
    rng = np.random.default_rng(0)
    dose = rng.normal(size=200)
    y = rng.random(200) < 1 / (1 + np.exp(-2 * dose))
    with pm.Model() as model:
        pm.Bernoulli("cured", pm.Beta("rate", 1, 1), observed=y)
    return as_fit({"rate": rng.beta(1 + y.sum(), 201 - y.sum(), N_DRAWS)}), model, dose
