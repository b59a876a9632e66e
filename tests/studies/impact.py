"""Measure `impact`: the coverage of robust intervals, ratios under correct models, and shifts.

Run ``python -m tests.studies.impact [coverage|correct|shift] [--sets N]``. Posteriors are exact,
from Gibbs sampling, or normal approximations. The repaired models are fitted by statsmodels.
"""

import argparse
import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import statsmodels.api as sm
from scipy import optimize, signal, stats

import modelcheck as mc
from tests.fits import linear_fit, linear_model
from tests.zoo import as_fit

N, GROUPS, SIZE, DRAWS = 200, 25, 8, 1000
GROUP = np.repeat(np.arange(GROUPS), SIZE)
_FIXED = np.random.default_rng(1)
X, TIME = _FIXED.normal(size=N), np.arange(N, dtype=float)
W = 0.5 * X + _FIXED.normal(0.3, 1, N)
SLOW = signal.lfilter([0.6], [1, -0.8], _FIXED.normal(size=N))
WITHIN = X + _FIXED.normal(size=GROUPS)[GROUP]
COVARIATES = {"plain": {"x": X, "w": W}, "series": {"x": SLOW, "time": TIME}}


class Case(NamedTuple):
    """A fit, its coefficients' true values, and a function that refits the repaired model."""

    fit: object
    model: object
    truth: dict
    refit: object = None


@cache
def _linear_model(kind):
    return linear_model(COVARIATES[kind], np.zeros(N))


def _linear(rng, y, truth, refit=None, kind="plain"):
    pm.set_data({"response": y}, model=_linear_model(kind))
    fit = linear_fit(COVARIATES[kind], y, rng, DRAWS)
    names = ["a", *(f"b_{name}" for name in COVARIATES[kind])]
    return Case(fit, _linear_model(kind), dict(zip(names, truth, strict=True)), refit)


def _design(*more):
    return np.column_stack([np.ones(N), X, W, *more])


@cache
def _glm_model(binary):
    with pm.Model() as model:
        eta = pm.Flat("a") + pm.Flat("b_x") * pm.Data("x", X) + pm.Flat("b_w") * pm.Data("w", W)
        y = pm.Data("response", np.zeros(N, int))
        if binary:
            pm.Bernoulli("y", logit_p=eta, observed=y)
        else:
            pm.Poisson("y", pm.math.exp(eta), observed=y)
    return model


def _glm(rng, y, truth, refit=None, binary=False):
    pm.set_data({"response": y}, model=_glm_model(binary))
    found = sm.GLM(y, _design(), sm.families.Binomial() if binary else sm.families.Poisson()).fit()
    draws, names = rng.multivariate_normal(found.params, found.cov_params(), DRAWS), "a b_x b_w"
    fit = as_fit(dict(zip(names.split(), draws.T, strict=True)))
    return Case(fit, _glm_model(binary), dict(zip(names.split(), truth, strict=True)), refit)


@cache
def _mixed_model(centred):
    with pm.Model() as model:
        a, tau = pm.Flat("a"), pm.HalfFlat("tau")
        if centred:
            level = pm.Normal("level", a, tau, shape=GROUPS)
        else:
            level = pm.Deterministic("level", a + tau * pm.Normal("z", shape=GROUPS))
        mean = level[pm.Data("group", GROUP)] + pm.Flat("b_x") * pm.Data("x", WITHIN)
        pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=pm.Data("response", np.zeros(N)))
    return model


def _mixed(rng, y, refit=None, centred=False):
    """Sample a model with random intercepts, drawing all its locations at once."""
    design = np.column_stack([np.ones(N), WITHIN, np.eye(GROUPS)[GROUP]])
    gram, moments, sigma, tau, rows = design.T @ design, design.T @ y, 1.0, 1.0, []
    for _ in range(50 + DRAWS):
        root = np.linalg.cholesky(gram / sigma**2 + np.diag([0, 0] + [tau**-2] * GROUPS))
        white = np.linalg.solve(root, moments / sigma**2) + rng.normal(size=len(root))
        b = np.linalg.solve(root.T, white)
        sigma = np.sqrt(np.square(y - design @ b).sum() / rng.chisquare(N - 1))
        tau = np.sqrt(b[2:] @ b[2:] / rng.chisquare(GROUPS - 1))
        rows.append([sigma, tau, *b])
    table = np.array(rows[50:])
    draws, effects = dict(zip(["sigma", "tau", "a", "b_x"], table.T, strict=False)), table[:, 4:]
    draws["level"] = table[:, 2:3] + effects
    if not centred:
        draws["z"] = effects / table[:, 1:2]
    pm.set_data({"response": y}, model=_mixed_model(centred))
    return Case(as_fit(draws), _mixed_model(centred), {"a": 1.0, "b_x": 0.5}, refit)


def _mixed_refit(y, *more, slopes=False):
    design = np.column_stack([np.ones(N), WITHIN, *more])
    return sm.MixedLM(y, design, GROUP, design[:, : 1 + slopes]).fit().fe_params


TRUTH = np.array([1.0, 0.5, -0.3])


def normal(rng):
    return _linear(rng, _design() @ TRUTH + rng.normal(size=N), TRUTH)


def poisson(rng):
    return _glm(rng, rng.poisson(np.exp(_design() @ TRUTH)), TRUTH)


def logistic(rng):
    return _glm(rng, 1 * (_design() @ TRUTH > rng.logistic(size=N)), TRUTH, binary=True)


def intercepts(rng, centred=False):
    y = 1 + 0.5 * WITHIN + rng.normal(size=GROUPS)[GROUP] + rng.normal(size=N)
    return _mixed(rng, y, centred=centred)


def centred_intercepts(rng):
    return intercepts(rng, centred=True)


def overdispersion(rng):
    y = rng.poisson(np.exp(_design() @ TRUTH) * rng.gamma(1.5, 1 / 1.5, N))
    return _glm(rng, y, TRUTH, lambda: sm.NegativeBinomial(y, _design()).fit(disp=0).params)


def missing_slopes(rng):
    levels, slopes = rng.normal(size=(2, GROUPS))[:, GROUP]
    y = 1 + levels + (0.5 + 0.7 * slopes) * WITHIN + rng.normal(size=N)
    return _mixed(rng, y, lambda: _mixed_refit(y, slopes=True))


def serial_dependence(rng):
    design, truth = np.column_stack([np.ones(N), SLOW, TIME]), [1, 0.5, 0.01]
    y = design @ truth + signal.lfilter([1], [1, -0.7], rng.normal(size=N + 50))[50:]

    def refit():
        return sm.tsa.ARIMA(y, design, order=(1, 0, 0), trend="n").fit().params

    return _linear(rng, y, truth, refit, "series")


def _with_term(rng, term, size):
    y = _design(term) @ [*TRUTH, size * rng.uniform(0.7, 1.5) * rng.choice([-1, 1])]
    y = y + rng.normal(size=N)
    return _linear(rng, y, TRUTH, lambda: sm.OLS(y, _design(term)).fit().params)


def curve(rng):
    return _with_term(rng, W**2, 0.35)


def interaction(rng):
    return _with_term(rng, X * W, 0.5)


def poisson_interaction(rng):
    y = rng.poisson(np.exp(_design(X * W) @ [*TRUTH, rng.uniform(0.2, 0.3) * rng.choice([-1, 1])]))
    return _glm(rng, y, TRUTH, lambda: sm.Poisson(y, _design(X * W)).fit(disp=0).params)


def logistic_curve(rng):
    y = 1 * (_design(W**2) @ [*TRUTH, -rng.uniform(0.6, 1.1)] > rng.logistic(size=N))
    return _glm(rng, y, TRUTH, lambda: sm.Logit(y, _design(W**2)).fit(disp=0).params, True)


def unequal_spread(rng):
    y = _design() @ TRUTH + np.exp(0.6 * X) * rng.normal(size=N)

    def loss(v):
        return -stats.norm.logpdf(y, _design() @ v[:3], np.exp(v[3] + v[4] * X)).sum()

    return _linear(rng, y, TRUTH, lambda: optimize.minimize(loss, [*TRUTH, 0, 0.6]).x)


def heavy_tails(rng):
    y = _design() @ TRUTH + rng.standard_t(2.5, N)
    return _linear(rng, y, TRUTH, lambda: _student_refit(y))


def _student_refit(y):
    def loss(v):
        return -stats.t.logpdf(y, np.exp(v[3]), _design() @ v[:3], np.exp(v[4])).sum()

    return optimize.minimize(loss, [*TRUTH, 1, 0]).x


def confounded_effects(rng):
    means = (np.bincount(GROUP, WITHIN) / SIZE)[GROUP]
    levels = rng.uniform(0.8, 2) * rng.choice([-1, 1]) * means + rng.normal(0, 0.6, GROUPS)[GROUP]
    y = 1 + levels + 0.5 * WITHIN + rng.normal(size=N)
    return _mixed(rng, y, lambda: _mixed_refit(y, means), centred=bool(rng.integers(2)))


COVERED = (overdispersion, missing_slopes, serial_dependence)
CORRECT = (normal, poisson, logistic, intercepts, centred_intercepts)
REPAIRED = (
    *COVERED,
    *(curve, interaction, poisson_interaction, logistic_curve),
    *(unequal_spread, heavy_tails, confounded_effects),
)


def measured(scenario, count, rng, refit=False):
    """Return `impact`'s rows for the coefficients of ``count`` data sets, beside the truth."""
    tables = []
    for _ in range(count):
        case = scenario(rng)
        result = mc.impact(
            case.fit,
            model=case.model,
            var_names=list(case.truth),
            n_replicates=200,
            random_seed=rng,
            progressbar=False,
        )
        table = result.summary().assign(truth=list(case.truth.values()), cause=result.cause)
        if refit:
            with warnings.catch_warnings(action="ignore"):
                table["real"] = (case.refit()[: len(table)] - table["mean"]) / table["sd"]
        tables.append(table)
    return pd.concat(tables)


def covers(table, column):
    return (table["mean"] - table["truth"]).abs() <= stats.norm.ppf(0.945) * table[column]


def coverage(count, rng):
    for scenario in COVERED:
        table = measured(scenario, count, rng)
        both = pd.DataFrame({name: covers(table, name) for name in ("sd", "robust_sd")})
        print(scenario.__name__, both.groupby(level=0).mean().round(3), sep="\n", flush=True)


def correct(count, rng):
    for scenario in CORRECT:
        ratios = measured(scenario, count, rng)["ratio"].groupby(level=0)
        found = ratios.quantile([0.05, 0.5, 0.95]).unstack().round(2)
        print(scenario.__name__, found, sep="\n", flush=True)


def shift(count, rng):
    tables = {x.__name__: measured(x, count, rng, refit=True) for x in REPAIRED}
    for name, table in (tables | {"all": pd.concat(tables.values())}).items():
        known = table.dropna(subset="shift")
        slope = known["shift"] @ known["real"] / (known["real"] @ known["real"])
        print(
            f"{name:20} estimated {len(known) / len(table):.2f}  correlation "
            f"{known['shift'].corr(known['real']):.3f}  slope {slope:.2f}"
        )


if __name__ == "__main__":
    studies = {"coverage": (coverage, 500), "correct": (correct, 40), "shift": (shift, 30)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", choices=studies)
    parser.add_argument("--sets", type=int)
    arguments = parser.parse_args()
    for name, (study, count) in studies.items():
        if arguments.study in (None, name):
            study(arguments.sets or count, np.random.default_rng(0))
