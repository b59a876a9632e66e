"""How often ``result.causes`` holds the real faults and nothing else, when they are strong.

python -m tests.studies.causes [DATASETS]      # 40 for each fault: about 5 CPU minutes
"""

import sys
from itertools import chain, combinations

import numpy as np
import pandas as pd
import pymc as pm
from scipy.signal import lfilter

import modelcheck as mc
from tests.fits import intercepts_draws, linear, normal_approximation
from tests.studies.structure_scenarios import FAULTS, GROUP, build
from tests.zoo import as_fit

# One scenario for each diagnosis, with a fault twice as large as the study's.
ONE_OF_EACH = [
    "interaction, Poisson",
    "slopes, normal",
    "serial, normal panel",
    "spatial, normal",
    "confounded, normal",
    "odd group, normal",
    "hazards, Weibull",
    "odds, logit",
    "category, nominal",
    "outcomes, normal and Poisson",
    "rounding, Poisson",
]
STRONG = 2.0
# These sizes are correlations, or shares.
LARGEST = {"serial, normal panel": 0.6, "spatial, normal": 0.8}


def strong(name):
    return min(STRONG * FAULTS[name].size, LARGEST.get(name, np.inf))


def fitted(model, data, rng):
    if "effect" not in model.named_vars:
        return normal_approximation(model, rng, 200)
    # The joint mode of a hierarchy is at no spread, so the normal approximation would not do.
    columns = [values for name, values in data.items() if name != "response"]
    sigma, tau, b, effect = intercepts_draws(data["response"], columns, GROUP, rng, 200)
    return as_fit({"a": b[:, 0], "b": b[:, 1:], "sigma": sigma, "effect_sd": tau, "effect": effect})


def checked(name, size, count, rng, **options):
    scenario = FAULTS[name]
    model = build(scenario, scenario.draw(rng, size))
    for _ in range(count):
        data = scenario.draw(rng, size)
        pm.set_data({key: x.astype(model[key].dtype) for key, x in data.items()}, model=model)
        yield mc.check(
            fitted(model, data, rng), model=model, random_seed=rng, progressbar=False, **options
        )


N = 300
# Faults of a normal regression. Those of the noise's own law cannot be combined.
NOISE = {
    "tails": lambda rng: rng.standard_t(2.5, N) / 1.7,
    "skew": lambda rng: (rng.gamma(2, size=N) - 2) / 2**0.5,
    "shape": lambda rng: 0.4 * rng.normal(size=N) + rng.choice([-0.9, 0.9], N),
}
TERMS = ("mean", "interaction", "spread", "serial dependence")
# A few very large errors are both at once.
SAME = {"outliers": "tails"}


def regression(faults, rng):
    x, w, v = rng.normal(size=(3, N))
    errors = next((NOISE[f](rng) for f in faults if f in NOISE), rng.normal(size=N))
    if "serial dependence" in faults:
        errors = lfilter([0.9], [1, -0.45], errors)
    errors = errors * np.exp(0.4 * v * ("spread" in faults))
    y = x + w + errors + 0.5 * x**2 * ("mean" in faults) + 0.6 * x * w * ("interaction" in faults)
    fit, model = linear({"x": x, "w": w, "v": v, "time": np.arange(N) * 1.0}, y, rng)
    return mc.check(fit, model=model, random_seed=rng, n_replicates=400, progressbar=False)


def counts(fault, rng):
    x = rng.normal(size=N)
    rate = np.exp(1 + x / 2)
    factor = rng.gamma(2, 0.5, N) if fault == "dispersion" else rng.random(N) > 0.25
    with pm.Model() as model:
        mean = pm.math.exp(pm.Normal("a") + pm.Normal("b") * pm.Data("x", x))
        pm.Poisson("y", mean, observed=rng.poisson(rate * factor))
    fit = normal_approximation(model, rng)
    return mc.check(fit, model=model, random_seed=rng, n_replicates=400, progressbar=False)


def results(count, rng):
    """Yield the real faults of each data set, with its check."""
    for name in ONE_OF_EACH:
        for result in checked(name, strong(name), count, rng, n_replicates=400):
            yield name, (FAULTS[name].diagnosis,), result
    pairs = [*combinations(TERMS, 2), *((term, law) for term in TERMS for law in NOISE)]
    for _ in range(count):
        for faults in [*((name,) for name in (*NOISE, *TERMS)), *pairs]:
            yield " and ".join(faults), faults, regression(faults, rng)
        for fault in ("dispersion", "zeros"):
            yield fault, (fault,), counts(fault, rng)


def plain(likelihood, rng):
    with pm.Model() as model:
        likelihood(pm.Normal("b") * pm.Data("x", x := rng.normal(size=N)), x, rng)
    fit = normal_approximation(model, rng)
    return mc.check(fit, model=model, random_seed=rng, n_replicates=400, progressbar=False)


def volatile(mean, x, rng):
    pm.Data("day", np.arange(N) * 1.0)
    scale = np.exp(lfilter([0.3], [1, -0.9], rng.normal(size=N)))
    pm.Normal("y", mean, pm.LogNormal("sigma"), observed=x + scale * rng.normal(size=N))


# The remaining diagnoses, each as a likelihood for a predictor and its covariate.
OTHERS = {
    "location": lambda mean, x, rng: pm.Normal("y", mean, 1, observed=rng.normal(x + 0.5)),
    "outliers": lambda mean, x, rng: pm.Normal(
        "y", mean, pm.LogNormal("sigma"), observed=rng.normal(x + 8 * (np.arange(N) < 2))
    ),
    "categories": lambda mean, x, rng: pm.OrderedLogistic(
        "y", mean, [-1.2, 1.2], compute_p=False, observed=np.digitize(rng.logistic(x), [-0.4, 0.4])
    ),
    "prior conflict": lambda mean, x, rng: pm.Normal(
        "y", mean, pm.LogNormal("sigma", 4), observed=rng.normal(40 * x, 60)
    ),
    "clustered spread": volatile,
}


def others(count, rng):
    for name, likelihood in OTHERS.items():
        for _ in range(count):
            yield name, (SAME.get(name, name),), plain(likelihood, rng)


def main(count=40):
    rows = []
    for name, faults, result in chain(
        results(count, np.random.default_rng(0)), others(count, np.random.default_rng(1))
    ):
        if causes := [SAME.get(cause.diagnosis, cause.diagnosis) for cause in result.causes]:
            right = set(faults) <= set(causes if len(faults) > 1 else causes[:1])
            rows.append((len(faults), name, right, len(causes)))
    table = pd.DataFrame(rows, columns=["faults", "scenario", "right", "causes"])
    cells = table.groupby(["faults", "scenario"])
    print(cells.mean().round(2).assign(rejected=cells.size()).to_string())
    print(table.drop(columns="scenario").groupby("faults").mean().round(3))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
