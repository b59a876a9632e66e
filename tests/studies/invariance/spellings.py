"""Three models, the faults that their data may have, and the ways to write each.

A spelling takes the data and one set of posterior draws, and returns a fit and its model. The first
of each model is the one that the others are compared with.
"""

from collections.abc import Callable
from typing import NamedTuple

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.pytensorf import collect_default_updates
from pytensor import scan
from scipy.signal import lfilter
from scipy.special import expit

from tests.fits import intercepts_draws, normal_approximation
from tests.zoo import as_fit

PEOPLE, VISITS, CELLS, TRIALS, STEPS = 25, 8, 60, 6, 200
WHO, VISIT = np.divmod(np.arange(PEOPLE * VISITS), VISITS)


class Case(NamedTuple):
    draw: Callable
    posterior: Callable
    faults: tuple[str, ...]
    spellings: dict[str, Callable]


# A panel with random intercepts


def draw_panel(fault, rng):
    x, noise = rng.normal(size=(2, len(WHO)))
    level, slope = rng.normal(size=(2, PEOPLE))
    errors = {
        "none": noise,
        "tails": rng.standard_t(2.5, len(WHO)),
        "curve": noise + 0.5 * x**2,
        "spread": noise * np.exp(0.45 * x),
        "slopes": noise + 0.9 * slope[WHO] * x,
        "interaction": noise + 0.25 * x * (VISIT - VISIT.mean()),
        "serial": lfilter([1], [1, 0.6], noise.reshape(PEOPLE, -1)).ravel(),
    }[fault]
    y = 1 + level[WHO] + 0.5 * x + 0.2 * VISIT + errors
    return pd.DataFrame({"y": y, "x": x, "visit": VISIT * 1.0, "who": WHO})


def panel_posterior(table, rng):
    sigma, tau, b, effect = intercepts_draws(table.y, [table.x, table.visit], table.who, rng)
    return dict(zip("abc", b.T, strict=True)) | {"sigma": sigma, "tau": tau, "effect": effect}


def panel_model(y, x, visit, who, scale=1.0, labels=None, centred=True, dims=None):
    coords = {"who": labels or range(PEOPLE), "visit": np.arange(VISITS)}
    with pm.Model(coords=coords) as model:
        tau = pm.HalfNormal("tau", 30 * scale)
        if centred:
            effect = pm.Normal("effect", 0, tau, dims="who")
        else:
            effect = tau * pm.Normal("z", dims="who")
        a, b, c = (pm.Flat(name) for name in "abc")
        mean = a + b * pm.Data("x", x, dims=dims)
        if dims:
            mean += effect[:, None] + c * pm.Data("visit_", visit[0], dims="visit")
        else:
            mean += effect[pm.Data("who_", who)] + c * pm.Data("visit_", visit)
        pm.Normal("y", mean, pm.LogNormal("sigma", np.log(scale), 10), observed=y, dims=dims)
    return model


def long(table, draws, **options):
    columns = {name: values.to_numpy() for name, values in table.items()}
    return as_fit(draws), panel_model(**columns, **options)


def shuffled(table, draws):
    return long(table.sample(frac=1, random_state=0), draws)


def relabelled(table, draws):
    new = np.random.default_rng(0).permutation(PEOPLE)
    draws = draws | {"effect": draws["effect"][:, new.argsort()]}
    return long(table.assign(who=new[table.who]), draws, labels=[f"p{i}" for i in new])


def in_other_units(table, draws):
    table = table.assign(y=1e3 * table.y + 5e4, x=table.x / 100, visit=7 * table.visit)
    draws = {name: 1e3 * values for name, values in draws.items()}
    draws |= {"a": draws["a"] + 5e4, "b": 100 * draws["b"], "c": draws["c"] / 7}
    return long(table, draws, scale=1e3)


def wide(table, draws):
    columns = {name: values.to_numpy().reshape(PEOPLE, -1) for name, values in table.items()}
    return as_fit(draws), panel_model(**columns, dims=("who", "visit"))


def not_centred(table, draws):
    others = {name: values for name, values in draws.items() if name != "effect"}
    return long(table, others | {"z": draws["effect"] / draws["tau"][:, None]}, centred=False)


def with_bambi(table, draws):
    model = bambi.Model("y ~ x + visit + (1|who)", table)
    model.build()
    names = {"a": "Intercept", "b": "x", "c": "visit", "tau": "1|who_sigma", "effect": "1|who"}
    posterior = as_fit(draws)["posterior"].to_dataset().rename(names)
    posterior = posterior.rename(effect_dim_0="who__factor_dim")
    posterior = posterior.assign_coords(who__factor_dim=list(map(str, range(PEOPLE))))
    return xr.DataTree.from_dict(
        {"posterior": posterior.assign_attrs(modeling_interface="bambi")}
    ), model


# Successes in trials


def draw_trials(fault, rng):
    x, w = rng.normal(size=(2, CELLS))
    missing = {"none": 0, "curve": 0.8 * (x**2 - 1), "interaction": 1.1 * x * w}[fault]
    return x, w, rng.binomial(TRIALS, expit(0.6 * x - 0.4 * w + missing))


def trials_model(x, w, y, trials):
    with pm.Model() as model:
        b = pm.Normal("b", 0, 5, shape=3)
        logit = b[0] + b[1] * pm.Data("x", x) + b[2] * pm.Data("w", w)
        if trials > 1:
            pm.Binomial("y", trials, logit_p=logit, observed=y)
        else:
            pm.Bernoulli("y", logit_p=logit, observed=y)
    return model


def binomial(data, fit):
    return fit, trials_model(*data, TRIALS)


def bernoulli(data, fit):
    x, w, y = data
    successes = (np.arange(TRIALS) < y[:, None]).ravel()
    return fit, trials_model(x.repeat(TRIALS), w.repeat(TRIALS), successes, 1)


# An autoregression


def draw_series(fault, rng):
    noise = rng.standard_t(2.5, STEPS) if fault == "tails" else rng.normal(size=STEPS)
    return lfilter([1], [1, -0.3, -0.5 * (fault == "second lag")], noise)


def series_model(y, scanned):
    def walk(rho, sigma, size):
        def step(last, rho, sigma):
            now = pm.Normal.dist(rho * last, sigma)
            return now, collect_default_updates([now])

        start = pm.Normal.dist(0, 10.0).astype("float64")
        rest, _ = scan(step, [], [start], [rho, sigma], n_steps=STEPS - 1)
        return pt.concatenate([start[None], rest])

    with pm.Model() as model:
        rho, sigma = pm.Normal("rho"), pm.LogNormal("sigma")
        if scanned:
            pm.CustomDist("y", rho, sigma, dist=walk, observed=y)
        else:
            pm.AR("y", rho[None], sigma, init_dist=pm.Normal.dist(0, 10.0), observed=y)
    return model


CASES = {
    "panel": Case(
        draw_panel,
        panel_posterior,
        ("none", "tails", "curve", "spread", "slopes", "interaction", "serial"),
        {
            "another seed": long,
            "shuffled rows": shuffled,
            "renamed labels": relabelled,
            "other units": in_other_units,
            "wide": wide,
            "not centred": not_centred,
            "Bambi": with_bambi,
        },
    ),
    "binomial": Case(
        draw_trials,
        lambda data, rng: normal_approximation(trials_model(*data, TRIALS), rng),
        ("none", "curve", "interaction"),
        {"another seed": binomial, "Bernoulli rows": bernoulli},
    ),
    "series": Case(
        draw_series,
        lambda y, rng: normal_approximation(series_model(y, False), rng),
        ("none", "tails", "second lag"),
        {
            "another seed": lambda y, fit: (fit, series_model(y, False)),
            "scan": lambda y, fit: (fit, series_model(y, True)),
        },
    ),
}
