"""The benchmark's models, each with data drawn from it and a fit of 4000 draws.

The models with structure are in `shapes`. No fit of a plain one comes from a sampler, so that a
million rows cost seconds. The draws are from the Laplace
approximation in the coefficients and the logs of the positive parameters. In a hierarchy the group
effects are first integrated out, and then drawn from their exact conditional distribution.

``python -m tests.benchmarks.models NAME N`` saves a fit under build/bench, unless it is there.
"""

import os
import sys
import zlib
from functools import partial
from pathlib import Path

import numpy as np

from tests.benchmarks import shapes

FOLDER = Path("build/bench")
CHAINS, DRAWS = 4, 1000
COEFFICIENTS = (0.6, 0.4, -0.3, 0.2)
# The true values of the positive parameters. Each has a log-normal prior.
POSITIVE = {
    "normal": {"sigma": 1.3},
    "student": {"sigma": 1.3, "nu": 5.0},
    "negbin": {"alpha": 3.0},
    "logistic": {},
    "zero-inflated": {"odds": 3.0},
    "hierarchy": {"sigma": 1.3, "tau": 0.8},
}
PLAIN = tuple(POSITIVE)
MODELS = (*PLAIN, *shapes.SHAPES)
GROUPS = 1000
_PRIOR_SCALE = 2.0


def simulate(name, n):
    """Return the covariates and the response, the same at every call."""
    rng = np.random.default_rng([n, zlib.crc32(name.encode())])
    x, true = rng.normal(size=(n, len(COEFFICIENTS) - 1)), POSITIVE[name]
    eta, data = COEFFICIENTS[0] + x @ COEFFICIENTS[1:], {"x": x}
    match name:
        case "normal":
            y = rng.normal(eta, true["sigma"])
        case "student":
            y = eta + true["sigma"] * rng.standard_t(true["nu"], n)
        case "negbin":
            y = rng.poisson(rng.gamma(true["alpha"], np.exp(eta) / true["alpha"]))
        case "logistic":
            y = (rng.logistic(size=n) < eta).astype(int)
        case "zero-inflated":
            y = rng.poisson(np.exp(eta)) * (rng.logistic(size=n) < np.log(true["odds"]))
        case "hierarchy":
            data["group"] = rng.integers(GROUPS, size=n)
            y = rng.normal(eta + rng.normal(0, true["tau"], GROUPS)[data["group"]], true["sigma"])
    return data | {"y": y}


def build(name, n, data=None):
    import pymc as pm

    if name not in PLAIN:
        return shapes.build(name, n)
    data = data or simulate(name, n)
    with pm.Model() as model:
        eta = pm.Normal("a", 0, _PRIOR_SCALE)
        eta = eta + pm.Data("x", data["x"]) @ pm.Normal("b", 0, _PRIOR_SCALE, shape=3)
        own = {key: pm.LogNormal(key, 0, _PRIOR_SCALE) for key in POSITIVE[name]}
        if name == "hierarchy":
            effect = pm.Normal("effect", 0, own.pop("tau"), shape=GROUPS)
            eta = eta + effect[pm.Data("group", data["group"])]
        match name:
            case "normal" | "hierarchy":
                pm.Normal("y", eta, **own, observed=data["y"])
            case "student":
                pm.StudentT("y", mu=eta, **own, observed=data["y"])
            case "negbin":
                pm.NegativeBinomial("y", mu=pm.math.exp(eta), **own, observed=data["y"])
            case "logistic":
                pm.Bernoulli("y", logit_p=eta, observed=data["y"])
            case "zero-inflated":
                psi = own["odds"] / (1 + own["odds"])
                pm.ZeroInflatedPoisson("y", psi, pm.math.exp(eta), observed=data["y"])
    return model


def draw_replicate(name, data, point, rng):
    """Draw one data set in plain NumPy, with the linear predictor ``point["eta"]`` in hand."""
    eta, n = point["eta"], len(data["y"])
    match name:
        case "normal" | "hierarchy":
            return eta + point["sigma"] * rng.standard_normal(n)
        case "student":
            return eta + point["sigma"] * rng.standard_t(point["nu"], n)
        case "negbin":
            return rng.negative_binomial(point["alpha"], point["chance"])
        case "logistic":
            return rng.random(n) < point["chance"]
        case "zero-inflated":
            return rng.poisson(point["mean"]) * (
                rng.random(n) < point["odds"] / (1 + point["odds"])
            )


def true_point(name, data):
    """Return all that `draw_replicate` needs and that replicates at one anchor share."""
    point = POSITIVE[name] | {"eta": COEFFICIENTS[0] + data["x"] @ COEFFICIENTS[1:]}
    mean = np.exp(point["eta"])
    chance = point["alpha"] / (point["alpha"] + mean) if name == "negbin" else mean / (1 + mean)
    return point | {"mean": mean, "chance": chance}


def _log_posterior(name, data, theta):
    from scipy import special, stats

    y, eta, own = data["y"], theta[0] + data["x"] @ theta[1:4], np.exp(theta[4:])
    match name:
        case "normal":
            terms = stats.norm.logpdf(y, eta, own[0])
        case "student":
            terms = stats.t.logpdf(y, own[1], eta, own[0])
        case "negbin":
            terms = stats.nbinom.logpmf(y, own[0], special.expit(theta[4] - eta))
        case "logistic":
            terms = special.log_expit((2 * y - 1) * eta)
        case "zero-inflated":
            kept = special.expit(theta[4])
            terms = np.log(kept * stats.poisson.pmf(y, np.exp(eta)) + (1 - kept) * (y == 0))
        case "hierarchy":
            sums, counts = (np.bincount(data["group"], w, GROUPS) for w in (y - eta, None))
            ratio = (own[1] / own[0]) ** 2
            shared = ratio * sums**2 / (own[0] ** 2 * (1 + ratio * counts))
            terms = stats.norm.logpdf(y, eta, own[0]).sum()
            terms += (shared - np.log1p(ratio * counts)).sum() / 2
    return terms.sum() - (theta @ theta) / (2 * _PRIOR_SCALE**2)


def _laplace(density, start, n, rng):
    from scipy import optimize

    mode = optimize.minimize(lambda at: -density(at) / n, start, options={"gtol": 0.05 / n**0.5}).x
    steps, top = 1e-3 * np.eye(len(mode)), density(mode)

    def bend(step):
        return (2 * top - density(mode + step) - density(mode - step)) / 1e-6

    curvature = np.diag([bend(step) for step in steps])
    for i, j in zip(*np.triu_indices(len(mode), 1), strict=True):
        both = bend(steps[i] + steps[j]) - curvature[i, i] - curvature[j, j]
        curvature[i, j] = curvature[j, i] = both / 2
    return rng.multivariate_normal(mode, np.linalg.inv(curvature), CHAINS * DRAWS)


def fit(name, n, data=None):
    from arviz_base import from_dict

    if name not in PLAIN:
        return shapes.fit(name, n, CHAINS, DRAWS)
    data, rng = data or simulate(name, n), np.random.default_rng(n)
    start = [*COEFFICIENTS, *np.log(list(POSITIVE[name].values()))]
    theta = _laplace(partial(_log_posterior, name, data), start, n, rng)
    draws = {"a": theta[:, 0], "b": theta[:, 1:4]}
    draws |= dict(zip(POSITIVE[name], np.exp(theta[:, 4:].T), strict=True))
    if name == "hierarchy":
        counts, *x, y = (
            np.bincount(data["group"], w, GROUPS) for w in (None, *data["x"].T, data["y"])
        )
        noise = draws["sigma"][:, None] ** 2
        precision = counts / noise + draws["tau"][:, None] ** -2
        sums = y - theta[:, :4] @ np.array([counts, *x])
        draws["effect"] = rng.normal(sums / noise / precision, precision**-0.5)
    posterior = {key: x.reshape(CHAINS, DRAWS, *x.shape[1:]) for key, x in draws.items()}
    return from_dict({"posterior": posterior, "observed_data": {"y": data["y"]}})


def fit_path(name, n):
    return FOLDER / f"{name}-{n}.nc"


def load(name, n):
    """Return the saved fit, in memory, and its model."""
    import xarray as xr

    tree = xr.load_datatree(fit_path(name, n), engine="h5netcdf")
    return tree.isel(draw=slice(int(os.environ.get("BENCH_DRAWS", DRAWS)))), build(name, n)


if __name__ == "__main__":
    chosen = sys.argv[1], int(sys.argv[2])
    if not fit_path(*chosen).exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        partial_path = fit_path(*chosen).with_suffix(".part")
        fit(*chosen).to_netcdf(partial_path, engine="h5netcdf")
        partial_path.replace(fit_path(*chosen))
