"""Models whose rows depend on the response, each with data and a fit that needs no sampler.

A case takes a generator and the name of a fault, or None, and returns a fit and its model. The fits
come from log-likelihoods that are written here in NumPy.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import optimize, special

import modelcheck as mc
from modelcheck.model.inputs.reading import read_subjects
from modelcheck.model.inputs.subject import only
from modelcheck.model.rows.recognition import as_generated
from tests.fits import grid_fit
from tests.zoo import as_fit

N, N_PERIODS, WIDTH = 150, 5, 0.4
STARTS = WIDTH * np.arange(N_PERIODS)


def laplace(loglik, rng, **sizes):
    """Draw from the normal approximation under standard normal priors of scale 3."""
    ends = np.cumsum([size or 1 for size in sizes.values()])

    def split(v):
        parts = np.split(v, ends[:-1], axis=-1)
        return {k: x if sizes[k] else x[..., 0] for k, x in zip(sizes, parts, strict=True)}

    def loss(v):
        with np.errstate(all="ignore"):
            return v @ v / 18 - np.sum(loglik(**split(v)))

    best, h = optimize.minimize(loss, np.zeros(ends[-1])).x, 1e-3 * np.eye(ends[-1])

    def bend(u, v):
        return loss(best + u + v) - loss(best + u - v) - loss(best - u + v) + loss(best - u - v)

    covariance = np.linalg.inv([[bend(u, v) / 4e-6 for u in h] for v in h])
    return as_fit(split(rng.multivariate_normal(best, (covariance + covariance.T) / 2, 400)))


def prior(name, **options):
    return pm.Normal(name, 0, 3, **options)


def holding(build, data, *options):
    """Return the one model that ``build`` makes, with new data, which saves building its graphs."""
    slot = _slot(build, options, *(values.dtype for values in data.values()))
    if not slot:
        with pm.Model() as model:
            build(*options, **{name: pm.Data(name, values) for name, values in data.items()})
        slot.append(model)
    pm.set_data(data, model=slot[0])
    return slot[0]


@cache
def _slot(*key):
    return []


def predictor(x, fault):
    return 0.5 * x + (0.5 * (x * x - 1) if fault == "curve" else 0)


def lifetimes(rng, fault=None, n=N):
    """Return a covariate, follow-up times and events, censored at random and at time 2."""
    x = rng.normal(size=n)
    life = rng.exponential(np.exp(-predictor(x, fault))) ** (0.6 if fault == "ageing" else 1)
    end = np.minimum(rng.exponential(4, n), 2)
    return x, np.minimum(life, end), life < end


def by_period(time, event):
    at_risk = np.clip(time[:, None] - STARTS, 0, WIDTH)
    last = np.ceil(time / WIDTH - 1e-9)[:, None] - 1 == np.arange(N_PERIODS)
    return at_risk, (last & event[:, None]).astype(int)


def _one_row(offset, x, time, event):
    eta = prior("a") + prior("b") * x
    mean = pm.math.exp(eta + pm.math.log(time)) if offset else pm.math.exp(eta) * time
    pm.Poisson("y", mean, observed=event, shape=x.shape)


def poisson_fit(rng, x, time, event):
    return laplace(lambda a, b: event * (a + b * x) - np.exp(a + b * x) * time, rng, a=0, b=0)


def poisson_rows(rng, fault=None, offset=False, step=None):
    x, time, event = lifetimes(rng, fault)
    time = time if step is None else np.ceil(time / step) * step
    data = {"x": x, "time": time, "event": event.astype(int)}
    return poisson_fit(rng, x, time, event), holding(_one_row, data, offset)


def _wide(x, at_risk, died):
    hazard = pm.math.exp(prior("a", shape=N_PERIODS) + prior("b") * x[:, None])
    pm.Poisson("y", hazard * at_risk, observed=died)


def _long(x, log_time, period, died, person=None, stop=None):
    eta = prior("a", shape=N_PERIODS)[period] + prior("b") * x
    pm.Poisson("y", pm.math.exp(eta + log_time), observed=died, shape=x.shape)


def poisson_periods(rng, fault=None, long=False):
    x, time, event = lifetimes(rng, fault)
    at_risk, died = by_period(time, event)

    def loglik(a, b):
        return died * (a + b * x[:, None]) - np.exp(a + b * x[:, None]) * at_risk

    fit, (i, j) = laplace(loglik, rng, a=N_PERIODS, b=0), np.nonzero(at_risk)
    if not long:
        return fit, holding(_wide, {"x": x, "at_risk": at_risk, "died": died})
    data = {"x": x[i], "log_time": np.log(at_risk[i, j]), "period": j, "died": died[i, j]}
    return fit, holding(_long, data | {"person": i, "stop": STARTS[j] + at_risk[i, j]})


def _frail(person, time, died):
    frailty = pm.Gamma("u", 2, 2, shape=N // 2)
    pm.Poisson("y", pm.Gamma("h", 1, 1) * frailty[person] * time, observed=died, shape=time.shape)


def frailties(rng, fault=None):
    """Each person has a gamma frailty, and the fit is a Gibbs sampler."""
    life = rng.exponential(3 / rng.gamma(2, 0.5, N // 2))
    event, time = life < 2, np.minimum(life, 2)
    hazard, draws = 1.0, []
    for _ in range(850):
        frailty = rng.gamma(2 + event, 1 / (2 + hazard * time))
        hazard = rng.gamma(1 + event.sum(), 1 / (1 + frailty @ time))
        draws.append((hazard, frailty))
    at_risk, died = by_period(time, event)
    (i, j), (h, u) = np.nonzero(at_risk), zip(*draws[50::2], strict=True)
    data = {"person": i, "time": at_risk[i, j], "died": died[i, j]}
    return as_fit({"h": h, "u": u}), holding(_frail, data)


def person_periods(rng, fault=None):
    x, periods = rng.normal(size=N), np.arange(8)
    chance = special.expit(-1.5 + 0.1 * periods + 1.4 * predictor(x, fault)[:, None])
    hit = rng.random(chance.shape) < chance
    i, j = np.nonzero(hit.cumsum(axis=1) - hit == 0)
    return pd.DataFrame({"x": x[i], "period": j * 1.0, "event": hit[i, j] * 1, "person": i})


def _bernoulli(with_id, x, period, event, person=None):
    eta = prior("a") + prior("b") * x + prior("c") * period
    pm.Bernoulli("y", logit_p=eta, observed=event, shape=x.shape)


def bernoulli_periods(rng, fault=None, with_id=True):
    rows = person_periods(rng, fault)
    data = {name: rows[name].to_numpy() for name in rows if with_id or name != "person"}

    def loglik(a, b, c):
        eta = a + b * data["x"] + c * data["period"]
        return data["event"] * eta - np.logaddexp(0, eta)

    return laplace(loglik, rng, a=0, b=0, c=0), holding(_bernoulli, data, with_id)


def censored_normal(rng, fault=None, side=1):
    """Return a covariate, values, which of them are exact, and the fit."""
    x, bound = rng.normal(size=N), side * rng.uniform(0, 1.5, N)
    full = predictor(x, fault) + rng.normal(size=N)
    seen = side * full < side * bound
    y = np.where(seen, full, bound)

    def loglik(a, b, log_sigma):
        z = (y - a - b * x) / np.exp(log_sigma)
        return np.where(seen, -z * z / 2 - log_sigma, special.log_ndtr(-side * z))

    return x, y, seen, laplace(loglik, rng, a=0, b=0, log_sigma=0)


def in_parts(rng, fault=None, side=1, imputed=False, indexed=False):
    x, y, seen, fit = censored_normal(rng, fault, side)
    bound = y[~seen]
    with pm.Model() as model:
        a, b, sigma = prior("a"), prior("b"), pm.math.exp(prior("log_sigma"))
        if indexed:
            mu = a + b * pm.Data("x", x)
            exact, beyond = mu[seen], mu[~seen]
        else:
            exact, beyond = a + b * pm.Data("x", x[seen]), a + b * pm.Data("x_out", x[~seen])
        pm.Normal("y", exact, sigma, observed=y[seen])
        ends = (bound, None)[::side]
        if imputed:
            limits = pm.distributions.transforms.Interval(bounds_fn=lambda *_: ends)
            pm.Normal("out", beyond, sigma, default_transform=limits, shape=len(bound))
        else:
            pm.Censored("out", pm.Normal.dist(beyond, sigma), *ends[::-1], observed=bound)
    if imputed:
        # No verdict reads these, so any values beyond the bounds will do.
        drawn = bound + side * rng.exponential(size=(4, 100, len(bound)))
        posterior = fit["posterior"].to_dataset()
        fit["posterior"] = posterior.assign(out=(("chain", "draw", "out_dim_0"), drawn))
    return fit, model


N_SUBJECTS, N_VISITS = 80, 6


def _mixed(subject, visit, response):
    effect = pm.Normal("u", 0, pm.HalfFlat("tau"), shape=N_SUBJECTS)
    mu = pm.Flat("a") + effect[subject] + pm.Flat("b") * visit
    pm.Normal("y", mu, pm.HalfFlat("sigma"), observed=response, shape=visit.shape)


def dropout(rng, fault=None, steepness=np.inf):
    """Subjects leave after a value above 2, or with a chance that rises with the value."""
    visits, shape = np.arange(N_VISITS), (N_SUBJECTS, N_VISITS)
    noise = rng.standard_t(2.5, shape) * 0.7 if fault == "tails" else rng.normal(size=shape)
    trend = 0.3 * visits + (-0.15 * (visits - 2.5) ** 2 if fault == "curve" else 0)
    full = rng.normal(0, 1.5, (N_SUBJECTS, 1)) + trend + noise
    chance = full > 2 if steepness == np.inf else special.expit(-1.7 + steepness * full)
    leaves = rng.random(shape) < chance
    i, j = np.nonzero(leaves.cumsum(axis=1) - leaves == 0)
    data = {"subject": i, "visit": j * 1.0, "response": full[i, j]}
    return _mixed_fit(i, j, full[i, j], rng), holding(_mixed, data)


def _mixed_fit(i, j, y, rng):
    """Draw exactly: the scales on a grid, then the line, and then the subjects' effects."""
    columns, sizes = np.column_stack([np.ones(len(y)), j, y]), np.bincount(i)
    sums = np.column_stack([np.bincount(i, column) for column in columns.T])

    def products(tau, sigma):
        shrink = tau[:, None] ** 2 / (sigma[:, None] ** 2 + sizes * tau[:, None] ** 2)
        between = shrink @ (sums[:, :, None] * sums[:, None]).reshape(len(sums), 9)
        return (columns.T @ columns - between.reshape(-1, 3, 3)) / sigma[:, None, None] ** 2, shrink

    def log_density(tau, sigma):
        matrix, shrink = products(tau, sigma)
        line = np.linalg.det(matrix[:, :2, :2])
        spread = np.log1p(-sizes * shrink).sum(axis=1) - 2 * len(y) * np.log(sigma)
        return (spread - np.log(line) - np.linalg.det(matrix) / line) / 2

    grids = {"tau": np.arange(0.5, 3, 0.05), "sigma": np.arange(0.5, 3, 0.025)}
    scales = grid_fit(log_density, grids, rng)
    matrix, shrink = products(**scales)
    inverse = np.linalg.inv(matrix[:, :2, :2])
    noise = np.linalg.cholesky(inverse) @ rng.normal(size=(400, 2, 1))
    line = (inverse @ matrix[:, :2, 2:] + noise)[..., 0]
    left = sums[:, 2] - line @ sums[:, :2].T
    u = rng.normal(shrink * left, scales["sigma"][:, None] * np.sqrt(shrink))
    return as_fit(scales | {"a": line[:, 0], "b": line[:, 1], "u": u})


def weighted_poisson(name, mu, weights, **options):
    def logp(value, mu, weights):
        return weights * pm.logp(pm.Poisson.dist(mu), value)

    def dist(mu, weights, size):
        return pm.Poisson.dist(mu, size=size)

    return pm.CustomDist(name, mu, weights, logp=logp, dist=dist, **options)


def _weighted(x, w, count):
    weighted_poisson("y", pm.math.exp(prior("a") + prior("b") * x), w, observed=count)


def weighted_fit(rng, x, w, count):
    return laplace(lambda a, b: w * (count * (a + b * x) - np.exp(a + b * x)), rng, a=0, b=0)


def counts(rng, x, fault):
    mean = np.exp(0.5 + 0.5 * x + (0.2 * (x * x - 1) if fault == "curve" else 0))
    return rng.poisson(mean * (rng.gamma(4, 1 / 4, len(x)) if fault == "overdispersed" else 1))


def frequency_table(rng, fault=None, n=300):
    x = rng.integers(-4, 5, n) / 2.5
    long = pd.DataFrame({"x": x, "count": counts(rng, x, fault)})
    return long.groupby(["x", "count"]).size().rename("w").reset_index()


def frequencies(rng, fault=None):
    table = frequency_table(rng, fault)
    data = {name: table[name].to_numpy() for name in table}
    return weighted_fit(rng, **data), holding(_weighted, data)


def survey(rng, fault=None, informative=False):
    """Sample with unequal chances, which may favour large counts threefold."""
    x = rng.uniform(-1.7, 1.7, 1000)
    count = counts(rng, x, fault)
    chance = rng.uniform(0.1, 0.3, 1000) * (np.where(count > 2, 3, 1) if informative else 1.5)
    kept = rng.random(1000) < chance
    w = 1 / chance[kept]
    data = {"x": x[kept], "w": w / w.mean(), "count": count[kept]}
    return weighted_fit(rng, **data), holding(_weighted, data)


def _life_table(x, period, exposure, events):
    rate = pm.math.exp(prior("h", shape=N_PERIODS)[period] + prior("b") * x)
    pm.Poisson("y", rate * exposure, observed=events)


def life_table(rng, fault=None, people=150, levels=30):
    """Add the events and the times at risk up, by period and by level of the covariate."""
    level, x = np.arange(people) % levels, np.linspace(-1.7, 1.7, levels)
    life = rng.exponential(np.exp(-predictor(x[level], fault)))
    end = rng.exponential(4, people)
    spent = np.clip(np.minimum(life, end)[:, None] - STARTS, 0, WIDTH)
    died = (life < end)[:, None] & (spent > 0) & (spent < WIDTH)
    exposure, events = (np.eye(levels)[level].T @ cells for cells in (spent, died))
    i, j = np.nonzero(exposure)
    data = {"x": x[i], "period": j, "exposure": exposure[i, j], "events": events[i, j].astype(int)}

    def loglik(h, b):
        log_rate = h[j] + b * x[i]
        return events[i, j] * log_rate - exposure[i, j] * np.exp(log_rate)

    return laplace(loglik, rng, h=N_PERIODS, b=0), holding(_life_table, data)


# Each case, and the faults that it can be given.
CASES = {
    "Poisson, a row a person": (poisson_rows, ("curve", "ageing")),
    "Poisson, tied times": (partial(poisson_rows, offset=True, step=0.1), ("curve",)),
    "Poisson, wide": (poisson_periods, ("curve",)),
    "Poisson, long": (partial(poisson_periods, long=True), ("curve",)),
    "Poisson, a small life table": (life_table, ("curve",)),
    "Poisson, a large life table": (partial(life_table, people=1500, levels=15), ("curve",)),
    "frailties": (frailties, ()),
    "Bernoulli, with id": (bernoulli_periods, ("curve",)),
    "Bernoulli, no id": (partial(bernoulli_periods, with_id=False), ("curve",)),
    "two variables": (partial(in_parts, indexed=True), ("curve",)),
    "imputed, left": (partial(in_parts, side=-1, imputed=True), ("curve",)),
    "dropout": (dropout, ("curve", "tails")),
    "mild dropout": (partial(dropout, steepness=0.25), ()),
    "frequencies": (frequencies, ("curve", "overdispersed")),
    "survey": (survey, ("curve", "overdispersed")),
    "informative survey": (partial(survey, informative=True), ("curve",)),
}


def results(case, count, rng, fault=None, function=mc.check, n_replicates=200):
    """Apply a check to ``count`` data sets."""
    fits = (case(rng, fault) for _ in range(count))
    options = {"n_replicates": n_replicates, "random_seed": rng, "progressbar": False}
    return [function(fit, model=model, **options) for fit, model in fits]


def pvalues(case, count, rng, fault=None):
    return [result.pvalue for result in results(case, count, rng, fault)]


def quick(fit, model, **options):
    return mc.check(fit, model=model, n_replicates=400, random_seed=0, **options)


def subject_of(fit, model):
    """Return the one variable as a check sees it."""
    subjects = read_subjects(fit, model, None, seed=0)
    return only(as_generated(subjects, "calibrated", np.random.default_rng(0)))


def examined_along(result):
    return {finding.by for finding in result.findings}


def as_bambi(fit):
    """Give an intercept ``a`` and a slope ``b`` the names that Bambi would."""
    posterior = fit["posterior"].to_dataset().rename(a="Intercept", b="x")
    posterior = posterior.assign_coords(chain=range(4), draw=range(100))
    return xr.DataTree.from_dict({"posterior": posterior.assign_attrs(modeling_interface="bambi")})
