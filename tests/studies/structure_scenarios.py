"""Faults of structure, and the correct models that match them.

``draw(rng, size)`` returns the values of a model's ``pm.Data``, with no fault at size 0. Each size
was chosen so that the classical test has power near 0.9.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.spatial.distance import cdist
from scipy.special import expit, ndtr, softmax

from tests.studies import classical as test

GROUPS, VISITS = 24, 6
N = GROUPS * VISITS
GROUP, TIME, ONE = np.arange(N) // VISITS, np.arange(N) % VISITS * 1.0, np.ones(N)
PLACES = np.random.default_rng(0).uniform(0, 12, (N, 2))
FIELD = np.exp(-cdist(PLACES, PLACES) / 1.0)
FIELD_ROOT = np.linalg.cholesky(FIELD)


@dataclass(frozen=True)
class Scenario:
    """A model, its data, and the ``diagnosis`` and ``classical`` statistic for their fault."""

    model: Callable
    draw: Callable
    size: float = 0.0
    diagnosis: str = ""
    classical: Callable | None = None


def observe(family, eta, y):
    if family == "normal":
        return pm.Normal("y", eta, pm.LogNormal("sigma", 0, 0.7), observed=y)
    if family == "poisson":
        return pm.Poisson("y", pt.exp(eta), observed=y)
    return pm.Bernoulli("y", logit_p=eta, observed=y)


def respond(family, eta, rng):
    if family == "normal":
        return eta + rng.normal(size=np.shape(eta))
    if family == "poisson":
        return rng.poisson(np.exp(1.5 + eta / 2))
    return (rng.random(np.shape(eta)) < expit(eta)).astype(int)


def line(*columns):
    slopes = pm.Normal("b", 0, 1.5, shape=len(columns))
    return pm.Normal("a", 0, 2.5) + sum(slopes[i] * x for i, x in enumerate(columns))


def effects(name="effect", groups=GROUPS):
    return pm.Normal(name, 0, pm.LogNormal(f"{name}_sd", -0.3, 0.6), shape=groups)


# Interactions


def four_covariates(family, response, x1, x2, x3, x4, product=False):
    observe(family, line(x1, x2, x3, x4, *[x1 * x2] * product), response)


def draw_interaction(family, rng, size):
    x = rng.normal(size=(4, 2 * N if family == "logistic" else N))
    eta = 0.5 * x.sum(axis=0) + size * x[0] * x[1]
    return {f"x{i + 1}": x[i] for i in range(4)} | {"response": respond(family, eta, rng)}


def interaction_test(family, response, x1, x2, x3, x4):
    return test.likelihood_ratio(family, response, [np.ones(len(x1)), x1, x2, x3, x4], [x1 * x2])


# Groups


def intercepts(family, response, x):
    observe(family, line(x) + effects()[GROUP], response)


def slopes(family, response, x):
    varying = pm.HalfNormal("slope_sd", 0.7) * pm.Normal("slope", shape=GROUPS)
    observe(family, line(x) + effects()[GROUP] + varying[GROUP] * x, response)


def mundlak(family, response, x):
    means = x.reshape((GROUPS, VISITS)).mean(axis=1)
    observe(family, line(x, means[GROUP]) + effects()[GROUP], response)


def robust_intercepts(family, response, x):
    effect = pm.StudentT("effect", 3, sigma=pm.LogNormal("tau", -0.3, 0.6), shape=GROUPS)
    observe(family, line(x) + effect[GROUP], response)


def draw_slopes(family, rng, size):
    x, (a, b) = rng.normal(size=N), rng.normal(size=(2, GROUPS))
    return {"x": x, "response": respond(family, a[GROUP] + (0.5 + size * b[GROUP]) * x, rng)}


def draw_confounded(family, rng, size):
    level, a = rng.normal(size=(2, GROUPS))
    x = level[GROUP] + rng.normal(size=N)
    means = x.reshape(GROUPS, -1).mean(axis=1)
    return {"x": x, "response": respond(family, (a + size * means)[GROUP] + 0.3 * x, rng)}


def draw_odd_group(family, rng, size):
    x, a = rng.normal(size=N), 0.7 * rng.normal(size=GROUPS)
    a[0] = size or a[0]
    return {"x": x, "response": respond(family, a[GROUP] + 0.5 * x, rng)}


def draw_heavy_groups(rng, size):
    x = rng.normal(size=N)
    return {"x": x, "response": respond("normal", rng.standard_t(3, GROUPS)[GROUP] + x, rng)}


def decay(response):
    height = 10 + effects()[GROUP]
    observe("normal", height * pt.exp(-pm.LogNormal("rate", -1, 0.5) * TIME), response)


def draw_decay(rng, size):
    a, b = rng.normal(size=(2, GROUPS))
    return {
        "response": respond(
            "normal", (10 + a[GROUP]) * np.exp(-0.4 * np.exp(size * b[GROUP]) * TIME), rng
        )
    }


def decay_test(response):
    curve = np.exp(-0.4 * TIME)
    base = [test.dummies(GROUP) * curve[:, None], TIME * curve]
    return test.likelihood_ratio(
        "normal", response, base, [test.dummies(GROUP) * (TIME * curve)[:, None]]
    )


# Time


def panel(family, response, visit):
    observe(family, line(visit) + effects()[GROUP], response)


def panel_with_ar(response, visit):
    rho, lags = pm.Uniform("rho", -0.9, 0.9), np.abs(np.subtract.outer(*[np.arange(VISITS)] * 2))
    cov = pm.LogNormal("sigma", 0, 0.7) ** 2 * rho**lags + pm.LogNormal("tau", -0.3, 0.6) ** 2
    mean = line(visit).reshape((GROUPS, VISITS))
    pm.MvNormal("y", mean, cov, observed=response.reshape((GROUPS, VISITS)))


def autoregression(rng, rho, shape):
    errors = rng.normal(size=shape)
    for t in range(1, shape[1]):
        errors[:, t] = rho * errors[:, t - 1] + np.sqrt(1 - rho**2) * errors[:, t]
    return errors.ravel()


def draw_panel(rng, size):
    noise = autoregression(rng, size, (GROUPS, VISITS))
    return {"visit": TIME, "response": rng.normal(size=GROUPS)[GROUP] + 0.2 * TIME + noise}


def daily(response, day, x):
    observe("logistic", line(day / N, x), response)


def draw_daily(rng, size):
    x, noise = rng.normal(size=2 * N), autoregression(rng, size, (1, 2 * N))
    return {
        "day": np.arange(2.0 * N),
        "x": x,
        "response": (ndtr(noise) < expit(0.7 * x)).astype(int),
    }


def daily_test(response, day, x):
    return test.lag_one(test.glm("logistic", response, 1 + 0 * x, day / N, x)[1], 2 * N)


# Space


def plain(family, response, x, lon, lat):
    observe(family, line(x), response)


def with_field(response, x, lon, lat):
    cov = pm.HalfNormal("eta", 1.5) ** 2 * pm.gp.cov.Matern32(2, 3.0)
    field = pm.gp.HSGP(m=[9, 9], c=1.8, cov_func=cov).prior("field", pt.stack([lon, lat], axis=1))
    observe("normal", line(x) + field, response)


def draw_field(family, rng, size):
    x, field = rng.normal(size=N), FIELD_ROOT @ rng.normal(size=N)
    noise = np.sqrt(size) * field + np.sqrt(1 - size) * rng.normal(size=N)
    y = 0.5 * x + noise if family == "normal" else (ndtr(noise) < expit(0.5 * x)).astype(int)
    return {"x": x, "lon": PLACES[:, 0], "lat": PLACES[:, 1], "response": y}


def draw_smooth_field(rng, size):
    apart = np.sqrt(3) * cdist(PLACES, PLACES) / 3
    field = np.linalg.cholesky((1 + apart) * np.exp(-apart) + 1e-9 * np.eye(N)) @ rng.normal(size=N)
    data = draw_field("normal", rng, 0.0)
    return data | {"response": data["response"] + field}


def field_test(family, response, x, lon, lat):
    return test.moran(test.glm(family, response, ONE, x)[1], FIELD - np.eye(N))


# Lifetimes

FOLLOW_UP, STARTS = 1.5, np.arange(5) * 0.3


def weibull(response, x, varying=False):
    shape = pt.exp(
        pm.Normal("log_shape", 0, 0.7) + (pm.Normal("change", 0, 0.7) * x if varying else 0)
    )
    pm.Censored("y", pm.Weibull.dist(shape, pt.exp(line(x))), upper=FOLLOW_UP, observed=response)


def draw_lifetimes(rng, size):
    x = np.arange(N) % 2 - 0.5
    life = np.exp(0.5 * x) * rng.weibull(1.3 * np.exp(size * x))
    return {"x": x, "response": np.minimum(life, FOLLOW_UP)}


def pieces(response, x, exposure):
    hazard = pm.Gamma("hazard", 2, 2, shape=len(STARTS)) * pt.exp(pm.Normal("b") * x)[:, None]
    pm.Poisson("y", hazard * exposure, observed=response)


def draw_pieces(rng, size):
    x = rng.normal(size=N)
    hazard = np.exp(x[:, None] * (0.3 + size * (0.6 - STARTS)))
    waits = rng.exponential(1 / hazard)
    alive = np.cumsum(waits < 0.3, axis=1) - (waits < 0.3) == 0
    return {
        "x": x,
        "exposure": alive * np.minimum(waits, 0.3),
        "response": 1 * (alive & (waits < 0.3)),
    }


def pieces_test(response, x, exposure):
    def loglik(v):
        log_hazard = v[:5] + x[:, None] * (v[5] + v[6] * STARTS)
        return (response * log_hazard - exposure * np.exp(log_hazard)).sum()

    return test.nested(loglik, np.zeros(6), 1)


# Categories


def ordinal(kind, response, x):
    cuts = pm.Normal("cuts", [-1, 0, 1], 1.5, transform=pm.distributions.transforms.ordered)
    kind("y", pm.Normal("b", 0, 2) * x, cuts, compute_p=False, observed=response)


def draw_ordinal(cdf, rng, size):
    x = np.arange(2 * N) % 2 - 0.5
    below = cdf([-1.1, 0, 1.1] - x[:, None] * (0.7 + size * np.array([0, 0, 1])))
    return {"x": x, "response": (rng.random((2 * N, 1)) > below).sum(axis=1)}


def logits(x):
    return pm.ZeroSumNormal("a", 2, shape=4) + pm.ZeroSumNormal("b", 2, shape=4) * x[:, None]


def nominal(response, x):
    pm.Categorical("y", logit_p=logits(x), observed=response)


def multinomial(response, x):
    pm.Multinomial("y", 4, pt.special.softmax(logits(x), axis=1), observed=response)


def draw_choices(trials, rng, size):
    x = rng.normal(size=2 * N if trials == 1 else N // 2)
    eta = x[:, None] * [0, 0.5, -0.5, 0] + size * (x[:, None] ** 2 - 1) * [0, 0, 0, 1]
    counts = rng.multinomial(trials, softmax(eta, axis=1))
    return {"x": x, "response": counts.argmax(axis=1) if trials == 1 else counts}


def choices_test(response, x):
    counts = response if response.ndim == 2 else np.eye(4)[response]
    return test.softmax_term(counts, [1 + 0 * x, x], x**2)


# Several outcomes


def two_outcomes(response, second, x):
    pm.Poisson("count", pt.exp(pm.Normal("c", 1) + pm.Normal("d") * x), observed=second)
    observe("normal", line(x), response)


def draw_two_outcomes(rng, size):
    x, noise = rng.normal(size=(2, N))
    second = rng.poisson(np.exp(1.5 + 0.3 * x))
    errors = (second - np.exp(1.5 + 0.3 * x)) / np.exp(0.75 + 0.15 * x)
    return {"x": x, "second": second, "response": x + size * errors + np.sqrt(1 - size**2) * noise}


def two_outcomes_test(response, second, x):
    return abs(test.glm("normal", response, ONE, x)[1] @ test.glm("poisson", second, ONE, x)[1])


def rasch(response):
    ability = pm.HalfNormal("spread", 1.5) * pm.Normal("ability", shape=(N, 1))
    observe("logistic", ability - pm.Normal("difficulty", 0, 1.5, shape=8), response)


def draw_items(rng, size):
    ability, style = rng.normal(size=(2, N, 1))
    eta = ability - np.linspace(-1, 1, 8) + size * style * np.resize([1, -1], 8)
    return {"response": respond("logistic", eta, rng)}


# Rounding


def regression(family, response, x):
    observe(family, line(x), response)


def draw_heaped(family, rng, size):
    x = rng.normal(size=N)
    y = (
        rng.poisson(np.exp(3 + 0.2 * x))
        if family == "poisson"
        else np.rint(10 * (x + rng.normal(size=N)))
    )
    y = np.where(rng.random(N) < size, 5 * np.rint(y / 5), y)
    return {"x": x, "response": y.astype(int) if family == "poisson" else y / 10}


def heaps_test(family, response, x):
    return np.mean(np.rint(response * (1 if family == "poisson" else 10)) % 5 == 0)


def of_family(family, model, draw, size, diagnosis, classical):
    return Scenario(
        partial(model, family), partial(draw, family), size, diagnosis, partial(classical, family)
    )


def by_group(statistic):
    return lambda family, response, x: statistic(family, response, x, GROUP)


FAULTS = {
    "interaction, normal": of_family(
        "normal", four_covariates, draw_interaction, 0.29, "interaction", interaction_test
    ),
    "interaction, logistic": of_family(
        "logistic", four_covariates, draw_interaction, 0.46, "interaction", interaction_test
    ),
    "interaction, Poisson": of_family(
        "poisson", four_covariates, draw_interaction, 0.26, "interaction", interaction_test
    ),
    "slopes, normal": of_family(
        "normal", intercepts, draw_slopes, 0.59, "varying slope", by_group(test.slope_variance)
    ),
    "slopes, Poisson": of_family(
        "poisson", intercepts, draw_slopes, 0.61, "varying slope", by_group(test.slope_variance)
    ),
    "slopes, nonlinear": Scenario(decay, draw_decay, 0.22, "varying slope", decay_test),
    "serial, normal panel": Scenario(
        partial(panel, "normal"),
        draw_panel,
        0.39,
        "serial dependence",
        lambda response, visit: test.lag_one(
            test.glm("normal", response, test.dummies(GROUP), visit)[1], VISITS
        ),
    ),
    "serial, binary series": Scenario(daily, draw_daily, 0.28, "serial dependence", daily_test),
    "spatial, normal": of_family(
        "normal", plain, draw_field, 0.46, "spatial dependence", field_test
    ),
    "spatial, binary": of_family(
        "logistic", plain, draw_field, 0.7, "spatial dependence", field_test
    ),
    "confounded, normal": of_family(
        "normal", intercepts, draw_confounded, 0.79, "confounded effects", by_group(test.hausman)
    ),
    "confounded, Poisson": of_family(
        "poisson", intercepts, draw_confounded, 0.85, "confounded effects", by_group(test.hausman)
    ),
    "odd group, normal": of_family(
        "normal", intercepts, draw_odd_group, 3.6, "outlying group", by_group(test.grubbs)
    ),
    "odd group, Poisson": of_family(
        "poisson", intercepts, draw_odd_group, 3.8, "outlying group", by_group(test.grubbs)
    ),
    "hazards, Weibull": Scenario(
        weibull,
        draw_lifetimes,
        0.54,
        "proportional hazards",
        lambda response, x: test.weibull_shape(response, 1.0 * (response < FOLLOW_UP), x),
    ),
    "hazards, Poisson pieces": Scenario(
        pieces, draw_pieces, 0.9, "proportional hazards", pieces_test
    ),
    "odds, logit": Scenario(
        partial(ordinal, pm.OrderedLogistic),
        partial(draw_ordinal, expit),
        0.88,
        "proportional odds",
        lambda response, x: test.threshold_slopes(expit, response, x),
    ),
    "odds, probit": Scenario(
        partial(ordinal, pm.OrderedProbit),
        partial(draw_ordinal, ndtr),
        0.77,
        "proportional odds",
        lambda response, x: test.threshold_slopes(ndtr, response, x),
    ),
    "category, nominal": Scenario(nominal, partial(draw_choices, 1), 0.4, "mean", choices_test),
    "category, multinomial": Scenario(
        multinomial, partial(draw_choices, 4), 0.42, "mean", choices_test
    ),
    "outcomes, normal and Poisson": Scenario(
        two_outcomes, draw_two_outcomes, 0.28, "correlated outcomes", two_outcomes_test
    ),
    "outcomes, binary items": Scenario(
        rasch,
        draw_items,
        0.71,
        "correlated outcomes",
        lambda response: test.second_factor(response),
    ),
    "rounding, normal": of_family("normal", regression, draw_heaped, 0.13, "rounding", heaps_test),
    "rounding, Poisson": of_family(
        "poisson", regression, draw_heaped, 0.13, "rounding", heaps_test
    ),
}
# The same data with no fault. Three models of groups would only repeat another's.
CORRECT = {
    f"no {name}": replace(scenario, size=0.0)
    for name, scenario in FAULTS.items()
    if not name.startswith("odd group") and name != "confounded, Poisson"
}
# The same faults, under models that have the term.
CORRECT |= {
    "with interaction": replace(
        FAULTS["interaction, normal"], model=partial(four_covariates, "normal", product=True)
    ),
    "with slopes, normal": replace(FAULTS["slopes, normal"], model=partial(slopes, "normal")),
    "with slopes, Poisson": replace(FAULTS["slopes, Poisson"], model=partial(slopes, "poisson")),
    "with an AR term": replace(FAULTS["serial, normal panel"], model=panel_with_ar),
    "with a field": Scenario(with_field, draw_smooth_field),
    "with group means": replace(FAULTS["confounded, normal"], model=partial(mundlak, "normal")),
    "with heavy-tailed effects": Scenario(partial(robust_intercepts, "normal"), draw_heavy_groups),
    "with a shape for each arm": replace(
        FAULTS["hazards, Weibull"], model=partial(weibull, varying=True)
    ),
}
SCENARIOS = FAULTS | CORRECT


def build(scenario, data):
    with pm.Model() as model:
        scenario.model(**{name: pm.Data(name, values) for name, values in data.items()})
    return model
