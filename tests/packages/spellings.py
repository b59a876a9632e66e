"""Other ways to write each kind of model. A builder returns a model and a value of its parameters.

The data come from that value, which therefore serves as an exact posterior draw.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pymc_extras as pmx
import pytensor.tensor as pt
from pymc_extras import statespace
from pymc_extras.statespace import structural

from tests.packages.cases import autoregression, state_space_model
from tests.zoo import as_fit

N = 60
X = np.random.default_rng(1).normal(size=N)
MOVES = np.array([[0.8, 0.2], [0.3, 0.7]])


def around(point, rng=None):
    """Return a fit whose draws differ from ``point`` by next to nothing."""
    rng = rng or np.random.default_rng(0)
    return as_fit(
        {
            name: np.asarray(x, float) * (1 + 1e-9 * rng.normal(size=(400, *[1] * np.ndim(x))))
            for name, x in point.items()
        }
    )


def marginalised(build, names, point, rng, **options):
    """Simulate the variables that ``build`` observes at ``point``, and sum out ``names``."""
    with pm.Model() as whole:
        observed = build(lambda name: None)
    fixed = pm.do(whole, {name: np.asarray(x, float) for name, x in point.items()})
    drawn = pm.draw([fixed[name] for name in observed], random_seed=rng, mode="FAST_COMPILE")
    with pm.Model() as whole:
        build(dict(zip(observed, drawn, strict=True)).get)
    return pmx.marginalize(whole, names, **options), point


def chain(shape, moves=MOVES, **options):
    first = pm.Categorical.dist([0.9, 0.1])
    return pmx.DiscreteMarkovChain("z", P=moves, init_dist=first, shape=shape, **options)


def means():
    return pm.Normal("mu", [0, 3], 2)


def three_classes(data):
    z = pm.Categorical("z", pm.math.softmax(np.outer(X, [0, 1, -1]), axis=1))
    pm.Poisson("y", pt.exp(pt.concatenate([[1.5], means()])[z]), observed=data("y"))
    return ["y"]


def censored_classes(data):
    law = pm.Normal.dist(means()[pm.DiscreteUniform("z", 1, 2, shape=(N // 3, 3)) - 1])
    pm.Censored("y", law, lower=0, upper=None, observed=data("y"))
    return ["y"]


def occupancy(data):
    present = pm.Bernoulli("z", 0.6, shape=N)
    pm.Binomial("y", 6, present * pm.math.sigmoid(means()[0]), observed=data("y"))
    return ["y"]


def chains_of_counts(data):
    pm.Poisson("y", pt.exp(means()[chain((3, N // 3))]), observed=data("y"))
    return ["y"]


def changing_chain(data):
    stay = pm.math.sigmoid(1 + X[1:])
    moves = pt.stack([[stay, 1 - stay], [1 - stay, stay]]).transpose(2, 0, 1)
    z = chain(N, moves, time_varying_P=True)
    pm.StudentT("y", 5, mu=means()[z] + X, sigma=1 + z, observed=data("y"))
    return ["y"]


def items(data):
    z = pm.Bernoulli("z", 0.4, shape=N)
    pm.Bernoulli("y", logit_p=means()[z][:, None] - np.arange(4), observed=data("y"))
    return ["y"]


def two_outcomes(data):
    mu = means()[pm.Bernoulli("z", 0.4, shape=N)]
    pm.Normal("y", mu, observed=data("y")), pm.Poisson("w", pt.exp(mu), observed=data("w"))
    return ["y", "w"]


def two_emissions(data):
    mu = means()[chain(N)]
    pm.Normal("y", mu, observed=data("y")), pm.Poisson("w", pt.exp(mu), observed=data("w"))
    return ["y", "w"]


def second_order(data):
    pm.Normal("y", means()[chain(N, np.stack([MOVES, MOVES[::-1]]), n_lags=2)], observed=data("y"))
    return ["y"]


def nested(data):
    z = pm.Bernoulli("z", pt.switch(pm.Bernoulli("u", 0.5, shape=N), 0.2, 0.7))
    pm.Normal("y", means()[z], observed=data("y"))
    return ["y"]


def normal_effects(data):
    pm.Normal("y", pm.Normal("z", means()[0], 2, shape=N), 1, observed=data("y"))
    return ["y"]


def abundance(data):
    count = pm.DiscreteUniform("z", 0, 40, shape=N)
    pm.Binomial("y", count, pm.math.sigmoid(means()[0]), observed=data("y"))
    return ["y"]


SUMMED = (three_classes, censored_classes, occupancy, chains_of_counts, changing_chain)
RECOVERED = (items, two_outcomes, two_emissions, second_order, nested, normal_effects, abundance)


def marginal_model(build, rng):
    return marginalised(build, ["u", "z"] if build is nested else ["z"], {"mu": [0.2, 2.5]}, rng)


def system_at(system, y, data=None, **point):
    def priors():
        for name, values in (data or {}).items():
            pm.Data(name, values)
        for name, value in point.items():
            pm.Normal(name, value, 0.1)

    return state_space_model(system, priors, np.asarray(y)), point


def arima(rng, filter_type="standard", gaps=(), **options):
    y = np.cumsum(autoregression(rng, N, 0.5, 0.3))
    y[list(gaps)] = np.nan
    options |= {"stationary_initialization": False, "filter_type": filter_type, "verbose": False}
    system = statespace.BayesianSARIMAX(order=(1, 1, 1), **options)
    start = {"x0": np.zeros(3), "P0": 1e4 * np.eye(3)}
    return system_at(system, y, ar_params=[0.5], ma_params=[0.3], sigma_state=1.0, **start)


def regression_with_autoregression(rng):
    system = statespace.BayesianSARIMAX(order=(2, 0, 0), exog_state_names=["x"], verbose=False)
    y, data = 2 * X + autoregression(rng, N, 0.5), {"exogenous_data": X[:, None]}
    return system_at(system, y, data, ar_params=[0.5, 0.0], sigma_state=1.0, beta_exog=[2.0])


def vector_autoregression(rng, gaps=False):
    root = np.array([[1, 0], [0.8, 0.5]])
    y = np.column_stack([autoregression(rng, N, 0.5) for _ in "ab"]) @ root.T
    y[[7, 20, 20, 31], [0, 0, 1, 1]] *= np.nan if gaps else 1
    options = {"endog_names": ["a", "b"], "stationary_initialization": True, "verbose": False}
    system = statespace.BayesianVARMAX(order=(1, 0), **options)
    return system_at(system, y, ar_params=0.5 * np.eye(2)[:, None], state_cov=root @ root.T)


def trend_season_and_regression(rng):
    parts = structural.LevelTrend(2, 1, name="t") + structural.MeasurementError(name="e")
    parts += structural.TimeSeasonality(4, innovations=False, name="s")
    parts += structural.Regression(name="r", state_names=["x"])
    y = np.cumsum(rng.normal(0.2, 0.5, N)) + np.resize([1, 0, -1, 0], N) + X + rng.normal(size=N)
    point = {"initial_t": [0, 0.2], "sigma_t": [0.5], "sigma_e": 1.0, "params_s": [0, -1, 0]}
    point |= {"beta_r": [1.0], "P0": 10 * np.eye(6)}
    return system_at(parts.build(verbose=False), y, {"data_r": X[:, None]}, **point)


def smoothing(rng):
    noise = rng.normal(size=N)
    system = statespace.BayesianETS(order=("A", "N", "N"), endog_names=["y"], verbose=False)
    y = pd.Series(5 + 0.4 * np.cumsum(noise) + 0.6 * noise)
    return system_at(system, y, initial_level=5.0, alpha=0.4, sigma_state=1.0, P0=np.eye(2))


SYSTEMS = {
    "standard": arima,
    **{
        name: lambda rng, name=name: arima(rng, name)
        for name in ("univariate", "cholesky", "convergent")
    },
    "gaps": lambda rng: arima(rng, gaps=[1, 9, 10, 59], missing_fill_value=-77.0, cov_jitter=0.01),
    "regression": regression_with_autoregression,
    "vector": vector_autoregression,
    "vector with gaps": lambda rng: vector_autoregression(rng, gaps=True),
    "structural": trend_season_and_regression,
    "smoothing": smoothing,
}
