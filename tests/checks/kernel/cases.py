"""Small regressions whose posteriors NumPy can draw, each with one PyMC model that is reused."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import optimize, stats
from scipy.special import expit, gammaln, softmax

import modelcheck as mc
from tests.zoo import as_fit, normal_logp

# The prior of the intercept, the slope and the log of the scale.
CENTRE, SPREAD = np.array([0.5, 0.0, 0.0]), np.array([0.5, 0.5, 0.3])


@dataclass(frozen=True)
class Law:
    """A likelihood in the predictor m and the scale s: in PyMC, as a log-density, and as draws."""

    build: Callable
    logp: Callable
    draw: Callable
    scaled: bool = True
    dtype: str = "float64"


def custom(logp, dtype="float64"):
    return lambda m, s, y: pm.CustomDist("y", m, s, logp=logp, dtype=dtype, observed=y)


def _normal(build):
    return Law(
        build, lambda y, m, s: -0.5 * ((y - m) / s) ** 2 - np.log(s), lambda r, m, s: r.normal(m, s)
    )


def _poisson(build):
    return Law(
        build,
        lambda y, m, s: y * m - np.exp(m),
        lambda r, m, s: r.poisson(np.exp(m)),
        False,
        "int64",
    )


def _gamma(build):
    return Law(
        build,
        lambda y, m, s: (2 * s - 1) * np.log(y) - y * np.exp(m) + 2 * s * m - gammaln(2 * s),
        lambda r, m, s: r.gamma(2 * s, np.exp(-m)),
    )


LAWS = {
    "normal": _normal(lambda m, s, y: pm.Normal("y", m, s, observed=y)),
    "poisson": _poisson(lambda m, s, y: pm.Poisson("y", pt.exp(m), observed=y)),
    "gamma": _gamma(lambda m, s, y: pm.Gamma("y", 2 * s, pt.exp(m), observed=y)),
    "bernoulli": Law(
        lambda m, s, y: pm.Bernoulli("y", logit_p=m, observed=y),
        lambda y, m, s: y * m - np.logaddexp(0, m),
        lambda r, m, s: r.binomial(1, expit(m)),
        False,
        "int64",
    ),
    "censored": Law(
        lambda m, s, y: pm.Censored("y", pm.Normal.dist(m, s), upper=1.5, observed=y),
        lambda y, m, s: np.where(y < 1.5, stats.norm.logpdf(y, m, s), stats.norm.logsf(1.5, m, s)),
        lambda r, m, s: np.minimum(r.normal(m, s), 1.5),
    ),
    # These have a logp alone. The "hidden" ones do not say where their support ends.
    "logp normal": _normal(custom(normal_logp)),
    "logp gamma": _gamma(custom(lambda y, m, s: pm.logp(pm.Gamma.dist(2 * s, pt.exp(m)), y))),
    "logp poisson": _poisson(
        custom(lambda y, m, s: y * m - pt.exp(m) - pt.gammaln(y + 1), "int64")
    ),
    "hidden exponential": Law(
        custom(lambda y, m, s: m - y * pt.exp(m)),
        lambda y, m, s: m - y * np.exp(m),
        lambda r, m, s: r.exponential(np.exp(-m)),
        False,
    ),
    "hidden half-normal": Law(
        custom(lambda y, m, s: -0.5 * (y * pt.exp(m)) ** 2 + m),
        lambda y, m, s: -0.5 * (y * np.exp(m)) ** 2 + m,
        lambda r, m, s: np.abs(r.normal(0, np.exp(-m))),
        False,
    ),
    "hidden interval": Law(
        custom(lambda y, m, s: m * y - pt.log(pt.expm1(m) / m)),
        lambda y, m, s: m * y - np.log(np.expm1(m) / m),
        lambda r, m, s: np.log1p(r.random(len(m)) * np.expm1(m)) / m,
        False,
    ),
    "hidden geometric": Law(
        custom(lambda y, m, s: y * m - (y + 1) * pt.softplus(m), "int64"),
        lambda y, m, s: y * m - (y + 1) * np.logaddexp(0, m),
        lambda r, m, s: r.geometric(expit(-m)) - 1,
        False,
        "int64",
    ),
}
UNSAMPLABLE = [name for name in LAWS if name.startswith(("logp", "hidden"))]

# Each makes data from a generator and the covariate.
FAULTS = {
    "tails": lambda r, x: x + r.standard_t(3, len(x)),
    "skew": lambda r, x: x + r.gamma(4, 0.5, len(x)) - 2,
    "two modes": lambda r, x: x + 0.5 * r.normal(size=len(x)) + r.choice([-0.9, 0.9], len(x)),
    "spread": lambda r, x: x + r.normal(size=len(x)) * np.exp(x / 3),
    "curve": lambda r, x: x + x**2 / 3 + r.normal(size=len(x)),
    "far": lambda r, x: 4 + r.normal(size=len(x)),
    "overdispersed": lambda r, x: r.poisson(np.exp(1 + x / 2) * r.gamma(4, 1 / 4, len(x))),
    "zeros": lambda r, x: r.poisson(np.exp(1 + x / 2)) * (r.random(len(x)) > 0.15),
    "logit curve": lambda r, x: r.binomial(1, expit(x**2 - 0.5)),
    "lognormal": lambda r, x: np.exp(0.5 * x + r.normal(size=len(x))),
}


@cache
def model_of(name):
    law = LAWS[name]
    with pm.Model() as model:
        x, y = pm.Data("x", np.zeros(2)), pm.Data("response", np.ones(2, law.dtype))
        m = pm.Normal("a", CENTRE[0], SPREAD[0]) + pm.Normal("b", CENTRE[1], SPREAD[1]) * x
        law.build(m, pm.LogNormal("s", CENTRE[2], SPREAD[2]) if law.scaled else 1.0, y)
    return model


def fitted(name, x, y, rng):
    """Return the model holding these data, and its posterior by importance resampling."""
    law, model = LAWS[name], model_of(name)

    def log_density(theta):
        a, b, log_s = np.atleast_2d(theta).T[..., None]
        prior = -0.5 * np.square((theta - CENTRE) / SPREAD).sum(axis=-1)
        return prior + law.logp(y, a + b * x, np.exp(log_s)).sum(axis=1)

    def loss(theta):
        values = -log_density(theta + 1e-6 * np.eye(4, 3))
        return values[3], (values[:3] - values[3]) / 1e-6

    with np.errstate(all="ignore"):
        mode = optimize.minimize(loss, CENTRE + 0.01, jac=True, options={"gtol": 1e-2}).x
        curvature = [(loss(mode + shift)[1] - loss(mode)[1]) / 1e-2 for shift in 1e-2 * np.eye(3)]
    cov = np.linalg.inv(curvature)
    proposal = stats.multivariate_t(mode, (cov + cov.T) / 2, df=6)
    draws = proposal.rvs(600, random_state=rng)
    draws = rng.choice(draws, 400, p=softmax(log_density(draws) - proposal.logpdf(draws)))
    pm.set_data({"x": x, "response": y}, model=model)
    named = {"a": draws[:, 0], "b": draws[:, 1], "s": np.exp(draws[:, 2])}
    return model, as_fit({rv.name: named[rv.name] for rv in model.free_RVs})


def simulate(name, n, rng, fault=None):
    """Draw a covariate and data: from the prior, or else with the named fault."""
    x, (a, b, log_s) = rng.normal(size=n), rng.normal(CENTRE, SPREAD)
    return x, FAULTS[fault](rng, x) if fault else LAWS[name].draw(rng, a + b * x, np.exp(log_s))


def pvalues(check, name, count, *, n=100, fault=None, kind="calibrated", seed=0, **options):
    """Run ``mc.<check>`` on ``count`` simulated data sets."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(count):
        x, y = simulate(name, 2 * n if kind == "holdout" else n, rng, fault)
        model, fit = fitted(name, x[:n], y[:n], rng)
        if kind == "holdout":
            options["holdout"] = {"x": x[n:], "response": y[n:]}
        result = getattr(mc, check)(fit, model=model, kind=kind, random_seed=rng, **options)
        found.append(result.pvalue)
    return np.array(found)
