"""How often a correct model's data leave each band of `plot_fit`, and what the pictures cost.

python -m tests.studies.pictures coverage [--sets 300] [--only NAME ...]
python -m tests.studies.pictures cost [--rows 100 1000 20000]
"""

import argparse
import time
from collections import defaultdict
from itertools import count
from unittest import mock

import numpy as np
import pymc as pm
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, softmax

import modelcheck as mc
from modelcheck.checks import check as checking
from modelcheck.diagnoses.portraits.painter import Painter
from tests.fits import linear, linear_fit, linear_model
from tests.helpers import grouped_fit, grouped_model
from tests.model.rows.cases import CASES
from tests.zoo import as_fit


def regression(rng, n=100):
    x = {name: rng.normal(size=n) for name in ("x", "lon", "lat")}
    model = linear_model(x, np.zeros(n))
    while True:
        y = 3 + 2 * x["x"] + rng.normal(size=n)
        pm.set_data({"response": y}, model=model)
        yield linear_fit(x, y, rng), model, {}


def large_regression(rng):
    return regression(rng, 1000)


def hierarchy(rng):
    group, day = np.divmod(np.arange(120), 6)
    model = grouped_model(group)
    while True:
        y = rng.normal(size=20)[group] + rng.normal(size=120)
        pm.set_data({"response": y}, model=model)
        yield grouped_fit(y, group, rng), model, {"by": {"day": day}}


def _fitted(rng, model, draw, loglik, truth):
    """Yield fits under flat priors: a normal approximation's draws, resampled by importance."""
    while True:
        data = draw()
        pm.set_data(data, model=model)
        best = minimize(lambda b, data=data: -loglik(b[None], **data)[0], truth)
        proposal = stats.multivariate_t(best.x, best.hess_inv, df=6, seed=rng)
        points = proposal.rvs(1500)
        weights = softmax(
            np.nan_to_num(loglik(points, **data), nan=-np.inf) - proposal.logpdf(points)
        )
        yield as_fit({"b": points[rng.choice(1500, 400, p=weights)]}), model, {}


def counts(rng, n=100):
    x = rng.normal(size=n)
    with pm.Model() as model:
        b = pm.Flat("b", shape=2)
        pm.Poisson(
            "y", np.exp(b[0] + b[1] * pm.Data("x", x)), observed=pm.Data("r", np.ones(n, int))
        )

    def loglik(b, r):
        eta = b[:, :1] + b[:, 1:] * x
        return (r * eta - np.exp(eta)).sum(axis=1)

    return _fitted(rng, model, lambda: {"r": rng.poisson(np.exp(1 + x / 2))}, loglik, [1, 0.5])


def binary(rng, n=200):
    x = rng.normal(size=n)
    with pm.Model() as model:
        b = pm.Flat("b", shape=2)
        pm.Bernoulli(
            "y", logit_p=b[0] + b[1] * pm.Data("x", x), observed=pm.Data("r", np.ones(n, int))
        )

    def loglik(b, r):
        eta = b[:, :1] + b[:, 1:] * x
        return (r * eta - np.logaddexp(0, eta)).sum(axis=1)

    return _fitted(rng, model, lambda: {"r": rng.binomial(1, expit(x - 0.5))}, loglik, [-0.5, 1])


def ordinal(rng, n=150):
    x, cuts = rng.normal(size=n), np.array([-1.5, 0, 1.5])
    with pm.Model() as model:
        b, seen = pm.Flat("b", shape=2), pm.Data("r", np.ones(n, int))
        pm.OrderedLogistic("y", b[0] + b[1] * pm.Data("x", x), cuts, observed=seen, compute_p=False)

    def loglik(b, r):
        eta, edges = b[:, :1] + b[:, 1:] * x, np.r_[-np.inf, cuts, np.inf]
        return np.log(expit(edges[r + 1] - eta) - expit(edges[r] - eta)).sum(axis=1)

    def draw():
        return {"r": np.searchsorted(cuts, x + rng.logistic(size=n))}

    return _fitted(rng, model, draw, loglik, [0, 1])


def survival(rng, n=120):
    x, bound = rng.normal(size=n), rng.uniform(1, 3, n)
    with pm.Model() as model:
        b = pm.Flat("b", shape=3)
        law = pm.Weibull.dist(np.exp(b[2]), np.exp(b[0] + b[1] * pm.Data("x", x)))
        pm.Censored("y", law, upper=bound, observed=pm.Data("r", np.ones(n)))

    def loglik(b, r):
        z = np.exp(b[:, 2:]) * (np.log(r) - b[:, :1] - b[:, 1:2] * x)
        return ((r < bound) * (b[:, 2:] + z) - np.exp(z)).sum(axis=1)

    def draw():
        return {"r": np.minimum(np.exp(x / 2) * rng.weibull(1.5, n), bound)}

    return _fitted(rng, model, draw, loglik, [0, 0.5, 0.4])


def prior(rng, n=50):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), pm.LogNormal("sigma"), observed=pm.Data("r", np.zeros(n)))
    while True:
        pm.set_data({"r": rng.normal(rng.normal(), rng.lognormal(), n)}, model=model)
        yield None, model, {"kind": "prior"}


def _of_rows(name):
    case = CASES[name][0]
    return lambda rng: ((*case(rng, None), {}) for _ in count())


SCENARIOS = {
    x.__name__: x
    for x in (regression, large_regression, hierarchy, counts, binary, ordinal, survival, prior)
} | {
    name: _of_rows(name)
    for name in (
        "Poisson, a row a person",
        "Poisson, long",
        "Bernoulli, with id",
        "dropout",
        "frequencies",
        "informative survey",
    )
}


def departures(scenario, n_sets, seed=0):
    """Map each picture to whether each data set leaves its band."""
    rng, found = np.random.default_rng(seed), defaultdict(list)
    for _, (fit, model, options) in zip(range(n_sets), scenario(rng), strict=False):
        # The bands are the same whichever diagnoses run, and rest on 200 replicates at any rate.
        options |= {"diagnoses": "outliers", "n_replicates": 200, "random_seed": rng}
        [portrait] = mc.check(fit, model=model, progressbar=False, **options).portraits
        for curves in portrait.curves:
            found[curves.about.kind, curves.about.by].append(bool(curves.outside.any()))
    return found


def coverage(options):
    low, high = np.divide(stats.binom.interval(0.99, options.sets, 0.95), options.sets)
    print(f"At 95%, 99% of these shares lie in {low:.3f} to {high:.3f}.")
    for name, scenario in SCENARIOS.items():
        if name in (options.only or [name]):
            found = departures(scenario, options.sets)
            shares = [
                f"{' by '.join(filter(None, k))} {1 - np.mean(x):.3f}" for k, x in found.items()
            ]
            print(f"{name}: {', '.join(shares)}", flush=True)


def cost(options):
    """Time the check with its pictures, rows and statement, and with each replaced by nothing."""

    def bare(self, context):
        self.measure = lambda sets: {}

    def seconds():
        start = time.process_time()
        mc.check(fit, model=model, random_seed=0, progressbar=False)
        return time.process_time() - start

    for n in options.rows:
        rng = np.random.default_rng(0)
        x = {f"x{i}": rng.normal(size=n) for i in range(options.covariates)}
        fit, model = linear(x, sum(x.values()) + rng.normal(size=n), size=4000)
        times = []
        for _ in range(int(np.clip(100_000 // n, 1, 15))):
            with (
                mock.patch.multiple(Painter, __init__=bare, painted=lambda _, r, f, n: (None, f)),
                mock.patch.multiple(
                    checking, model_lines=lambda _: (), sampler_health=lambda _: ""
                ),
            ):
                without = seconds()
            times.append((without, seconds()))
        without, whole = np.median(times, axis=0)
        print(
            f"{n:,} rows: {without:.3f} s without, {whole:.3f} s with, {whole / without - 1:+.0%}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["coverage", "cost"])
    parser.add_argument("--sets", type=int, default=300)
    parser.add_argument("--only", nargs="+", choices=list(SCENARIOS))
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 1000, 20_000])
    parser.add_argument("--covariates", type=int, default=3)
    arguments = parser.parse_args()
    {"coverage": coverage, "cost": cost}[arguments.study](arguments)
