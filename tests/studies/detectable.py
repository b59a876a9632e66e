"""Whether a fault of the size in ``finding.detectable`` is flagged four times in five.

    python -m tests.studies.detectable [DATASETS [SCENARIO ...]]    # 200 each: 10 CPU minutes

The size is read from checks of correct data. Fresh data then get a fault of that size.
"""

import sys
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from scipy import optimize, stats
from scipy.special import expit

import modelcheck as mc
from tests.fits import linear_fit, linear_model
from tests.studies import structure_scenarios as structure
from tests.studies.causes import fitted

N_FOR_SIZE = 12


class Case(NamedTuple):
    """``checks(size, count, rng)`` yields results for faults of that size in the row's units."""

    title: str
    checks: Callable


def check(fit, model, rng):
    return mc.check(fit, model=model, random_seed=rng, n_replicates=1000, progressbar=False)


def regression(response, n=100, timed=True):
    x, w = np.random.default_rng(1).normal(size=(2, n))
    x, w = (x - x.mean()) / x.std(), (w - w.mean()) / w.std()
    columns = {"x": x, "w": w} | ({"day": np.arange(n) * 1.0} if timed else {})

    def checks(size, count, rng):
        model = linear_model(columns, x)
        for _ in range(count):
            y = x + w + response(size, x, w, rng)
            pm.set_data({"response": y}, model=model)
            yield check(linear_fit(columns, y, rng, 200), model, rng)

    return checks


def curve(size, x, w, rng):
    bend = x**2 - np.polyval(np.polyfit(x, x**2, 1), x)
    return size * bend / bend.std() + rng.normal(size=len(x))


def product(size, x, w, rng):
    return size * x * w + rng.normal(size=len(x))


def spread(size, x, w, rng):
    return np.exp(size * x) * rng.normal(size=len(x))


def outlier(size, x, w, rng):
    return rng.normal(size=len(x)) + size * (np.arange(len(x)) == rng.integers(len(x)))


def serial(size, x, w, rng):
    return structure.autoregression(rng, size, (1, len(x)))


def skew(size, x, w, rng):
    shape = 4 / max(size, 0.01) ** 2
    return rng.gamma(shape, shape**-0.5, len(x))


def tails(size, x, w, rng):
    """Student's t, with the kurtosis that the effect measures: on scores capped at 4 sd."""
    grid = (np.arange(4000) + 0.5) / 4000

    def excess(nu):
        z = np.clip(stats.t.ppf(grid, nu) / np.sqrt(nu / (nu - 2)), -4, 4)
        return np.mean(z**4 - 6 * z**2 + 3) - size

    if size not in tails.known:
        tails.known[size] = optimize.brentq(excess, 2.7, 200) if size else 1e6
    return rng.standard_t(tails.known[size], len(x))


tails.known = {}


def modes(size, x, w, rng):
    grid = np.linspace(0, 3, 300)

    def gap(d):
        t = grid * np.hypot(1, d)
        mixed = (stats.norm.cdf(t - d) + stats.norm.cdf(t + d)) / 2
        return np.abs(mixed - stats.norm.cdf(grid)).max() - size

    apart = optimize.brentq(gap, 0, 10) if size else 0
    return rng.normal(size=len(x)) + apart * rng.choice([-1, 1], len(x))


def drawn(scenario, to_size=lambda size: size):
    def checks(size, count, rng):
        model = structure.build(scenario, scenario.draw(rng, 0.0))
        for _ in range(count):
            data = scenario.draw(rng, to_size(size) if size else 0.0)
            pm.set_data({key: x.astype(model[key].dtype) for key, x in data.items()}, model=model)
            yield check(fitted(model, data, rng), model, rng)

    return checks


def of_structure(name, to_size=lambda size: size):
    return drawn(structure.FAULTS[name], to_size)


def counts(change):
    def draw(rng, size):
        x = rng.normal(size=structure.N)
        return {"x": x, "response": change(np.exp(1.5 + 0.3 * x), size, rng)}

    return drawn(structure.Scenario(partial(structure.regression, "poisson"), draw))


def overdispersed(rate, size, rng):
    extra = ((1 + size) ** 2 - 1) / rate.mean() + 1e-9
    return rng.poisson(rate * rng.gamma(1 / extra, extra, len(rate)))


def inflated(rate, size, rng):
    return rng.poisson(rate) * (rng.random(len(rate)) > size / np.mean(1 - np.exp(-rate)))


def no_intercept(response, x):
    pm.Normal("y", pm.Normal("b") * x, 1, observed=response)


def draw_shifted(rng, size):
    x = rng.normal(size=structure.N)
    return {"x": x, "response": size + x + rng.normal(size=structure.N)}


def draw_binary_curve(rng, size):
    x = rng.normal(size=3 * structure.N)
    # An sd of a binary outcome is about 2.1 on the log odds.
    eta = 0.5 * x + 2.1 * size * (x**2 - 1) / np.sqrt(2)
    return {"x": x, "response": 1 * (rng.random(len(x)) < expit(eta))}


def draw_steady_odds(rng, size):
    x = np.arange(2 * structure.N) % 2 - 0.5
    below = expit([-1.1, 0, 1.1] - x[:, None] * (0.7 + size * np.array([-0.5, 0, 0.5])))
    return {"x": x, "response": (rng.random((len(x), 1)) > below).sum(axis=1)}


def fair_die(response):
    pm.Categorical("y", np.full(4, 0.25) + 0 * pm.Normal("unused"), observed=response)


def draw_die(rng, size):
    return {"response": rng.choice(4, structure.N, p=0.25 + size * np.array([3, -1, -1, -1]) / 3)}


# The sd of a group's mean, and the sd of its mean of x, in the scenarios of groups.
OF_GROUP, OF_MEANS = np.sqrt(1 + 1 / 6), np.sqrt(1 + 1 / 6)
CASES = {
    "curve": Case("mean by x", regression(curve)),
    "curve, 30 rows": Case("mean by x", regression(curve, 30)),
    "curve, 1000 rows": Case("mean by x", regression(curve, 1000)),
    "curve, logistic": Case(
        "mean by x",
        drawn(structure.Scenario(partial(structure.regression, "logistic"), draw_binary_curve)),
    ),
    "spread": Case("spread by x", regression(spread)),
    "interaction": Case("interaction", regression(product, timed=False)),
    "interaction, Poisson": Case(
        "interaction", of_structure("interaction, Poisson", lambda s: 2 * s)
    ),
    "outlier": Case("outliers", regression(outlier)),
    "skew": Case("skew", regression(skew)),
    "tails": Case("tails", regression(tails, 200)),
    "two modes": Case("shape", regression(modes)),
    "location": Case("location", drawn(structure.Scenario(no_intercept, draw_shifted))),
    "dispersion": Case("dispersion", counts(overdispersed)),
    "zeros": Case("zeros", counts(inflated)),
    "categories": Case("categories", drawn(structure.Scenario(fair_die, draw_die))),
    "rounding": Case("rounding", of_structure("rounding, Poisson")),
    "series": Case("serial dependence", regression(serial)),
    "panel": Case("serial dependence", of_structure("serial, normal panel")),
    "slopes": Case("varying slope", of_structure("slopes, normal")),
    "field": Case("spatial dependence", of_structure("spatial, normal", lambda s: s / NEAREST)),
    "confounded": Case(
        "confounded effects",
        of_structure("confounded, normal", lambda r: r / np.sqrt(1 - r**2) * OF_GROUP / OF_MEANS),
    ),
    "odd group": Case(
        "outlying group", of_structure("odd group, normal", lambda s: s * np.sqrt(0.49 + 1 / 6))
    ),
    "hazards": Case(
        "proportional hazards", of_structure("hazards, Weibull", lambda s: s / (1.3 * LOG_TIMES))
    ),
    "odds": Case(
        "proportional odds", drawn(replace(structure.FAULTS["odds, logit"], draw=draw_steady_odds))
    ),
    "outcomes": Case("correlated outcomes", of_structure("outcomes, normal and Poisson")),
}
# The field's correlation over the pairs that the effect is measured on: a site and its six nearest.
NEAREST = np.sort(structure.FIELD, axis=1)[:, -7:-1].mean()
# How far the log of time runs from the first stage of the lifetimes to the last.
_EVENTS = np.log(stats.truncweibull_min.ppf([0.03, 0.87], 1.3, 0, structure.FOLLOW_UP))
LOG_TIMES = np.ptp(_EVENTS)


def row_of(result, title):
    return next(f for f in result.findings if title in (f.title, f.diagnosis))


def cell(name, count):
    (title, checks), rng = CASES[name], np.random.default_rng(zlib.crc32(name.encode()))
    size = np.median([row_of(r, title).detectable for r in checks(0.0, N_FOR_SIZE, rng)])
    results = list(checks(size, count, rng))
    rows = [row_of(result, title) for result in results]
    return {
        "detectable": size,
        "effect": np.median([abs(row.effect) for row in rows]),
        "power": np.mean([row.adjusted_pvalue <= 0.05 for row in rows]),
        "overall": np.mean([result.pvalue <= 0.05 for result in results]),
    }


def main(count=200, *names):
    cells = {}
    for name in names or CASES:
        cells[name] = cell(name, int(count))
        print(name, {key: round(float(x), 3) for key, x in cells[name].items()}, flush=True)
    print(pd.DataFrame(cells).T[["power", "overall"]].describe().round(3))


if __name__ == "__main__":
    main(*sys.argv[1:])
