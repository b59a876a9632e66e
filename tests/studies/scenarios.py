"""Models, and data that do or do not come from them.

Every model keeps its data in ``pm.Data``, so that one compiled sampler serves all data sets.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit


@dataclass(frozen=True)
class Scenario:
    """``response(rng, x)`` draws data for ``model``. ``fault`` lists the diagnoses that name it."""

    model: str
    response: Callable
    fault: tuple[str, ...] = ()


def line(x, width=2.5):
    return pm.Normal("a", 0, width) + pm.Normal("b", 0, width) * x


def noise():
    return pm.HalfNormal("sigma", 2.5)


def groups(n, size):
    return np.arange(n) // size


def centred(x, y, size):
    n = len(x.get_value())
    effect = pm.Normal("effect", 0, pm.LogNormal("tau", 0, 0.5), shape=n // size)
    pm.Normal("y", line(x) + effect[groups(n, size)], pm.LogNormal("sigma", 0, 0.5), observed=y)


def noncentred(x, y, size):
    n = len(x.get_value())
    effect = pm.HalfNormal("tau", 1) * pm.Normal("z", shape=n // size)
    pm.Normal("y", line(x) + effect[groups(n, size)], pm.LogNormal("sigma", 0, 0.5), observed=y)


def poisson_lognormal(x, y):
    effect = pm.HalfNormal("tau", 1) * pm.Normal("z", shape=len(x.get_value()))
    pm.Poisson("y", pt.exp(line(x, 1.5) + effect), observed=y)


def mixture(x, y):
    means = pm.Normal("means", [-2, 2], 0.7)
    pm.NormalMixture("y", pm.Dirichlet("w", [4, 4]), means, noise(), observed=y)


def ordinal(x, y):
    cuts = pm.Normal("cuts", [-1, 0, 1], 1.5, transform=pm.distributions.transforms.ordered)
    pm.OrderedLogistic("y", pm.Normal("b", 0, 2.5) * x, cuts, compute_p=False, observed=y)


def normal_rows(x, y):
    first, second, link = pm.HalfNormal("s1", 2.5), pm.HalfNormal("s2", 2.5), pm.Normal("link")
    cov = pt.stack([[first**2, first * link], [first * link, link**2 + second**2]])
    pm.MvNormal("y", pm.Normal("b", 0, 2.5, shape=2) * x[:, None], cov, observed=y)


def ar(x, y):
    rho = pm.Uniform("rho", -1, 1, shape=1)
    pm.AR("y", rho, noise(), init_dist=pm.Normal.dist(0, 10), ar_order=1, observed=y)


MODELS = {
    "iid": lambda x, y: pm.Normal(
        "y", pm.Normal("a", 0, 10), pm.HalfNormal("sigma", 5), observed=y
    ),
    "lin": lambda x, y: pm.Normal("y", line(x), noise(), observed=y),
    "pois": lambda x, y: pm.Poisson("y", pt.exp(line(x)), observed=y),
    "hier": lambda x, y: centred(x, y, 5),
    "pairs": lambda x, y: noncentred(x, y, 2),
    "noncentred": lambda x, y: noncentred(x, y, 5),
    "narrow prior": lambda x, y: pm.Normal("y", line(x, 1), pm.HalfNormal("sigma", 1), observed=y),
    "student": lambda x, y: pm.StudentT(
        "y", pm.Gamma("nu", 2, 0.1), mu=line(x), sigma=noise(), observed=y
    ),
    "logistic": lambda x, y: pm.Bernoulli("y", logit_p=line(x), observed=y),
    "zip": lambda x, y: pm.ZeroInflatedPoisson(
        "y", pm.Beta("psi", 2, 2), pt.exp(line(x, 1.5)), observed=y
    ),
    "censored": lambda x, y: pm.Censored(
        "y", pm.Normal.dist(line(x), noise()), lower=-0.5, observed=y
    ),
    "hurdle": lambda x, y: pm.HurdleLogNormal(
        "y", pm.Beta("psi", 2, 2), line(x), noise(), observed=y
    ),
    "poisson-lognormal": poisson_lognormal,
    "mixture": mixture,
    "ordinal": ordinal,
    "rows": normal_rows,
    "ar": ar,
}


def e(rng, x):
    return rng.normal(size=len(x))


def a(rng, x, size=5):
    return rng.normal(size=len(x) // size)[groups(len(x), size)]


def t(rng, x, nu):
    return rng.standard_t(nu, len(x))


def rate(x):
    return np.exp(1 + x / 2)


def kept(rng, x, share):
    return rng.random(len(x)) < share


def skewed(rng, x, shape):
    return (rng.gamma(shape, size=len(x)) - shape) / np.sqrt(shape)


def levels(latent):
    return np.searchsorted([-1.0, 0.0, 1.0], latent)


def pair(rng, x, spread=1.0):
    errors = rng.normal(size=(len(x), 2)) @ [[1, 0.6], [0, 0.8]]
    return x[:, None] * [1, -0.5] + errors * np.reshape(spread, (-1, 1))


def series(innovations, *rho):
    y = np.zeros(len(innovations) + len(rho))
    for i, innovation in enumerate(innovations):
        y[i + len(rho)] = np.dot(rho[::-1], y[i : i + len(rho)]) + innovation
    return y[len(rho) :]


def sign(rng, x):
    return rng.choice([-1, 1], len(x))


CORRECT = {
    "iid": Scenario("iid", e),
    "lin": Scenario("lin", lambda r, x: x + e(r, x)),
    "pois": Scenario("pois", lambda r, x: r.poisson(rate(x))),
    "hier": Scenario("hier", lambda r, x: a(r, x) + x + e(r, x)),
    "pairs": Scenario("pairs", lambda r, x: a(r, x, 2) + x + e(r, x)),
    "noncentred": Scenario("noncentred", lambda r, x: a(r, x) + x + e(r, x)),
    # Each parameter lies four prior standard deviations out.
    "narrow prior": Scenario("narrow prior", lambda r, x: 4 - 4 * x + 4 * e(r, x)),
    "student": Scenario("student", lambda r, x: x + t(r, x, 5)),
    "logistic": Scenario("logistic", lambda r, x: kept(r, x, expit(x)).astype(int)),
    "zip": Scenario("zip", lambda r, x: kept(r, x, 0.75) * r.poisson(rate(x))),
    "censored": Scenario("censored", lambda r, x: np.maximum(-0.5, x + e(r, x))),
    "hurdle": Scenario("hurdle", lambda r, x: kept(r, x, 0.75) * np.exp(x + e(r, x))),
    "poisson-lognormal": Scenario(
        "poisson-lognormal", lambda r, x: r.poisson(rate(x) * np.exp(e(r, x) / 2))
    ),
    "mixture": Scenario("mixture", lambda r, x: 2 * sign(r, x) + e(r, x)),
    "ordinal": Scenario("ordinal", lambda r, x: levels(x + r.logistic(size=len(x)))),
    "rows": Scenario("rows", pair),
    "ar": Scenario("ar", lambda r, x: series(e(r, x), 0.7)),
}

TAILS, MEAN = ("tails", "outliers"), ("mean",)
STANDARD = {
    "iid, tails": Scenario("iid", lambda r, x: t(r, x, 4), TAILS),
    "iid, skew": Scenario("iid", lambda r, x: r.gamma(6, size=len(x)), ("skew",)),
    "iid, two modes": Scenario("iid", lambda r, x: e(r, x) + 1.4 * sign(r, x), ("shape",)),
    "lin, tails": Scenario("lin", lambda r, x: 2 * x + t(r, x, 4), TAILS),
    "lin, spread": Scenario("lin", lambda r, x: x + e(r, x) * np.exp(x / 4), ("spread",)),
    "lin, curve": Scenario("lin", lambda r, x: x + x**2 / 4 + e(r, x), MEAN),
    "pois, overdispersed": Scenario(
        "pois", lambda r, x: r.poisson(rate(x) * r.gamma(7, 1 / 7, len(x))), ("dispersion",)
    ),
    "pois, zeros": Scenario("pois", lambda r, x: kept(r, x, 0.9) * r.poisson(rate(x)), ("zeros",)),
    "hier, tails": Scenario("hier", lambda r, x: a(r, x) + x + t(r, x, 3), TAILS),
    "hier, curve": Scenario("hier", lambda r, x: a(r, x) + x + x**2 / 4 + e(r, x), MEAN),
}

FURTHER = {
    "noncentred, skew": Scenario(
        "noncentred", lambda r, x: a(r, x) + x + skewed(r, x, 3), ("skew",)
    ),
    "student, skew": Scenario("student", lambda r, x: x + skewed(r, x, 4), ("skew",)),
    "logistic, curve": Scenario(
        "logistic", lambda r, x: kept(r, x, expit(x + 0.7 * (x**2 - 1))).astype(int), MEAN
    ),
    "zip, overdispersed": Scenario(
        "zip",
        lambda r, x: kept(r, x, 0.75) * r.poisson(rate(x) * r.gamma(4, 1 / 4, len(x))),
        ("dispersion", *TAILS),
    ),
    "censored, tails": Scenario("censored", lambda r, x: np.maximum(-0.5, x + t(r, x, 3)), TAILS),
    "hurdle, gamma": Scenario(
        "hurdle", lambda r, x: kept(r, x, 0.75) * np.exp(x) * r.gamma(1.5, size=len(x)), ("skew",)
    ),
    "poisson-lognormal, zeros": Scenario(
        "poisson-lognormal",
        lambda r, x: kept(r, x, 0.85) * r.poisson(2 * rate(x) * np.exp(e(r, x) / 2)),
        ("zeros",),
    ),
    "mixture, unequal widths": Scenario(
        "mixture",
        lambda r, x: np.where(kept(r, x, 0.5), 2 + 1.2 * e(r, x), -2 + 0.6 * e(r, x)),
        ("shape", "skew"),
    ),
    "ordinal, spread": Scenario(
        "ordinal",
        lambda r, x: levels(x + r.logistic(size=len(x)) * np.exp(x / 2)),
        ("proportional odds", "mean"),
    ),
    "rows, tails": Scenario(
        "rows", lambda r, x: pair(r, x, np.sqrt(6 / r.chisquare(6, len(x)))), TAILS
    ),
    "ar, second lag": Scenario(
        "ar", lambda r, x: series(e(r, x), 0.4, 0.35), ("serial dependence",)
    ),
}

SCENARIOS = CORRECT | STANDARD | FURTHER


def simulate(scenario, n, rng):
    """Draw one data set, by the names of the model's ``pm.Data``."""
    x = rng.normal(size=n)
    covariates = {} if scenario.model in ("iid", "mixture", "ar") else {"x": x}
    return {**covariates, "response": scenario.response(rng, x)}


def build(scenario, data):
    with pm.Model() as model:
        x = pm.Data("x", data["x"]) if "x" in data else None
        MODELS[scenario.model](x, pm.Data("response", data["response"]))
    return model
