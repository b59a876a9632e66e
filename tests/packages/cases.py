"""Models from other packages as their users write them, and data simulated without those packages.

A case takes a generator and the name of a fault, and returns a fit and what to pass as ``model``.
"""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pymc_bart as pmb
import pymc_extras as pmx
import pytensor.tensor as pt
from pymc_extras import statespace
from pymc_extras.prior import Prior
from pymc_extras.statespace import structural
from pymc_marketing import clv, mmm
from scipy import optimize, signal, special, stats

from modelcheck.model.graph.nodes import graph_of
from modelcheck.model.graph.objective import Objective
from modelcheck.model.inputs.observed import observed_values
from modelcheck.model.inputs.source import read_source
from tests.fits import nuts
from tests.zoo import as_fit

CASES = {}


def case(*faults):
    def register(function):
        CASES[function.__name__] = function, faults
        return function

    return register


def resampled_fit(model, start, rng, size=200, proposals=600):
    """Draw from the posterior by importance resampling from a Student's t around its mode."""
    graph = graph_of(read_source(None, model).model)
    start = {name: np.asarray(x, float)[None] for name, x in start.items()}
    terms = [node for node in graph.free if node.data is None] + graph.observed
    options = {"jacobian": graph.free, "costly": graph.free}
    target = Objective(graph, observed_values(graph), graph.free, terms, start, **options)
    steps = 1e-3 * np.concatenate([np.eye(target.size), -np.eye(target.size)])

    def slopes(function, points):
        around = function((points[:, None] + steps).reshape(-1, target.size))
        up, down = np.split(around.reshape(len(points), len(steps), -1), 2, axis=1)
        return (up - down).squeeze() / 2e-3

    def logp(points):
        return np.nan_to_num(target.value(points, start), nan=-1e12, neginf=-1e12)

    mode = optimize.minimize(
        lambda x: -logp(x[None])[0],
        target.pack(start)[0],
        jac=lambda x: -np.atleast_1d(slopes(logp, x[None])),
        method="L-BFGS-B",
        options={"ftol": 1e-5},
    ).x
    curvature = -np.atleast_2d(slopes(lambda x: slopes(logp, x), mode[None]))
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    proposal = stats.multivariate_t(mode, vectors / np.maximum(values, 0.2) @ vectors.T, df=8)
    points = proposal.rvs(proposals, random_state=rng).reshape(proposals, -1)
    weights = special.softmax(logp(points) - proposal.logpdf(points))
    return as_fit(target.unpack(points[rng.choice(proposals, size, p=weights)], start))


def with_data(model, start, rng, **data):
    pm.set_data(data, model=model)
    return resampled_fit(model, start, rng), model


# Marginalised variables

N = 150
X = np.random.default_rng(0).normal(size=N)


@cache
def mixture_model():
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Beta("share", 2, 2), shape=N)
        mu = pm.Normal("b", 0, 2) * pm.Data("x", X) + pm.Normal("mu", [0, 4], 2)[z]
        pm.Normal("y", mu, pm.HalfNormal("sigma", 2), observed=pm.Data("response", X))
    return pmx.marginalize(model, ["z"])


@case("a curve")
def mixture(rng, fault=None):
    y = X + 4 * (rng.random(N) < 0.4) + rng.normal(size=N) + 0.6 * (X**2 - 1) * bool(fault)
    start = {"share": 0.4, "b": 1, "mu": [0, 4], "sigma": 1}
    return with_data(mixture_model(), start, rng, response=y)


@cache
def change_point_model():
    with pm.Model() as model:
        early = pm.Data("year", np.arange(80)) < pm.DiscreteUniform("change", 0, 79)
        rate = pm.math.switch(early, pm.Exponential("before", 0.2), pm.Exponential("after", 0.2))
        pm.Poisson("y", rate, observed=pm.Data("response", np.zeros(80, int)))
    return pmx.marginalize(model, ["change"])


@case("overdispersion")
def change_point(rng, fault=None):
    rate = np.where(np.arange(80) < 30, 8, 3) * (rng.gamma(3, 1 / 3, 80) if fault else 1)
    start = {"before": 8, "after": 3}
    return with_data(change_point_model(), start, rng, response=rng.poisson(rate))


@cache
def chain_model():
    with pm.Model() as model:
        stay = pm.Beta("stay", 4, 1, shape=2)
        moves = pt.stack([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]])
        first = pm.Categorical.dist([0.5, 0.5])
        state = pmx.DiscreteMarkovChain("state", P=moves, init_dist=first, shape=N)
        mu, sigma = pm.Normal("mu", [0, 4], 2), pm.HalfNormal("sigma", 2)
        pm.Normal("y", mu[state], sigma, observed=pm.Data("response", X))
    return pmx.marginalize(model, ["state"])


@case("autocorrelation within states")
def hidden_chain(rng, fault=None):
    state = (rng.integers(2) + np.cumsum(rng.random(N) < 0.1)) % 2
    y = 4 * state + autoregression(rng, N, 0.7 * bool(fault))
    start = {"stay": [0.9, 0.9], "mu": [0, 4], "sigma": 1}
    return with_data(chain_model(), start, rng, response=y)


# State-space models


def autoregression(rng, n, rho, ma=0.0):
    return signal.lfilter([1, ma], [1, -rho], rng.normal(size=n + 100))[100:]


def state_space_model(system, priors, y):
    with pm.Model(coords=system.coords) as model, warnings.catch_warnings(action="ignore"):
        priors()
        system.build_statespace_graph(y.reshape(len(y), -1))
    return model


@cache
def level_model():
    def priors():
        pm.Deterministic("P0", 1e4 * pt.eye(1))
        pm.Deterministic("initial_level", pt.zeros(1))
        pm.Gamma("sigma_level", 2, 3, shape=1)
        pm.Gamma("sigma_noise", 2, 2)

    parts = structural.LevelTrend(1, 1, name="level") + structural.MeasurementError(name="noise")
    return state_space_model(parts.build(verbose=False), priors, np.zeros(120))


@case("a season")
def local_level(rng, fault=None):
    y = 20 + np.cumsum(rng.normal(0, 0.5, 120)) + rng.normal(size=120)
    y += np.tile([1.5, 0, -1.5, 0], 30) * bool(fault)
    start = {"sigma_level": [0.5], "sigma_noise": 1}
    return with_data(level_model(), start, rng, data=y[:, None])


@cache
def arma_model():
    def priors():
        pm.Uniform("ar_params", -1, 1, shape=1)
        pm.Uniform("ma_params", -1, 1, shape=1)
        pm.Gamma("sigma_state", 2, 2)

    system = statespace.BayesianSARIMAX(order=(1, 0, 1), verbose=False)
    return state_space_model(system, priors, np.zeros(120))


@case("growing noise")
def arma(rng, fault=None):
    y = autoregression(rng, 120, 0.6, 0.3) * (np.geomspace(0.5, 2, 120) if fault else 1)
    start = {"ar_params": [0.6], "ma_params": [0.3], "sigma_state": 1}
    return with_data(arma_model(), start, rng, data=y[:, None])


# pymc-marketing

WEEKS = pd.date_range("2024-01-01", periods=104, freq="W-MON")
SPEND = pd.DataFrame(np.random.default_rng(0).gamma(1, 100, (104, 2)), columns=["tv", "radio"])


def sales(rng, fault=None):
    weights = 0.5 ** np.arange(4)
    carried = signal.lfilter(weights / weights.sum(), 1, SPEND / SPEND.max(), axis=0)
    season = 30 * np.sin(2 * np.pi * np.arange(104) / 52) * bool(fault)
    return 300 + np.tanh(2 * carried) @ [300, 200] + season + rng.normal(0, 25, 104)


def media_model(y, table=None, **options):
    wrapper = mmm.MMM(
        date_column="date",
        channel_columns=list(SPEND),
        **{"adstock": mmm.GeometricAdstock(l_max=4), "saturation": mmm.LogisticSaturation()}
        | options,
    )
    wrapper.build_model(
        SPEND.assign(date=WEEKS) if table is None else table, pd.Series(y, name="y")
    )
    return wrapper


@case("a season")
def media_mix(rng, fault=None):
    y = sales(rng, fault)
    start = {"adstock_alpha": [0.5, 0.5], "saturation_lam": [4, 4]}
    start |= {"saturation_beta": np.array([300, 200]) / y.max(), "y_sigma": 25 / y.max()}
    wrapper = media_model(y)
    return resampled_fit(wrapper, start | {"intercept_contribution": 300 / y.max()}, rng), wrapper


def customers(rng, leaving, n=400, regularity=1, unit=0.0):
    """Follow each customer from purchase to purchase. ``leaving`` says when they may stop."""
    age, rate = rng.uniform(25, 40, n), rng.gamma(1.5, 1 / 6, n)
    times = np.cumsum(rng.gamma(regularity, 1 / regularity, (n, 120)) / rate[:, None], axis=1)
    stops = rng.random((n, 120)) < rng.beta(1.5, 6, (n, 1))
    if leaving == "at any time":
        alive = times < rng.exponential(1 / rng.gamma(1.5, 1 / 30, (n, 1)))
    else:
        stops[:, 0] &= leaving == "after any purchase"
        alive = np.cumsum(stops, axis=1) == 0
    if unit:
        # As in a summary of transactions, a period with several purchases counts once.
        age, times = np.ceil(age / unit) * unit, np.ceil(times / unit) * unit
        alive &= np.diff(times, prepend=0) > 0
    return table_of(times, alive & (times <= age[:, None]), age)


def table_of(times, bought, age):
    columns = {"frequency": bought.sum(axis=1), "recency": (times * bought).max(axis=1), "T": age}
    return pd.DataFrame({"customer_id": np.arange(len(age)), **columns})


def donors(rng, n=400, habit=0.0):
    age, periods = np.full(n, 10), np.arange(1, 11)
    alive = np.cumsum(rng.random((n, 10)) < rng.beta(1, 6, (n, 1)), axis=1) == 0
    gives = rng.random((n, 10)) < rng.beta(1.5, 1.5, (n, 1))
    gives &= (periods % 2 == 0) | (rng.random((n, 1)) >= habit)
    return table_of(periods, alive & gives, age)


def customer_model(name, table, truth, **config):
    priors = {key: Prior("LogNormal", mu=np.log(x), sigma=1) for key, x in truth.items()}
    wrapper = getattr(clv, name)(model_config=priors | config)
    wrapper.build_model(table)
    return wrapper


def customer_fit(name, table, rng, **truth):
    wrapper = customer_model(name, table, truth)
    return resampled_fit(wrapper, truth, rng), wrapper


@case("regular purchases")
def beta_geometric(rng, fault=None):
    table = customers(rng, "after a repeat purchase", regularity=8 if fault else 1)
    return customer_fit("BetaGeoModel", table, rng, a=1.5, b=6, r=1.5, alpha=6)


@case()
def beta_geometric_by_day(rng, fault=None):
    table = customers(rng, "after a repeat purchase", unit=1 / 7).round(2)
    return customer_fit("BetaGeoModel", table, rng, a=1.5, b=6, r=1.5, alpha=6)


@case("regular purchases")
def modified_beta_geometric(rng, fault=None):
    table = customers(rng, "after any purchase", regularity=8 if fault else 1)
    return customer_fit("ModifiedBetaGeoModel", table, rng, a=1.5, b=6, r=1.5, alpha=6)


@case("a trial period")
def contracts(rng, fault=None):
    life, age = rng.geometric(rng.beta(1, 3, 800)), rng.choice([6, 8], 800)
    life = np.where(bool(fault) & (life > 3) & (rng.random(800) < 0.5), 3, life)
    columns = {"recency": np.minimum(life, age), "T": age, "cohort": age.astype(str)}
    wrapper = clv.ShiftedBetaGeoModel()
    wrapper.build_model(pd.DataFrame({"customer_id": range(800), **columns}))
    return resampled_fit(wrapper, {"phi": [0.25, 0.25], "kappa": [4, 4]}, rng), wrapper


@case("leaving after purchases")
def pareto(rng, fault=None):
    table = customers(rng, "after a repeat purchase" if fault else "at any time")
    return customer_fit("ParetoNBDModel", table, rng, r=1.5, alpha=6, s=1.5, beta=30)


@case("gifts in alternate periods")
def beta_binomial(rng, fault=None):
    table = donors(rng, habit=0.7 * bool(fault))
    return customer_fit("BetaGeoBetaBinomModel", table, rng, alpha=1.5, beta=1.5, gamma=1, delta=6)


@case("spend that grows with frequency")
def gamma_gamma(rng, fault=None):
    count = 1 + rng.poisson(rng.gamma(1, 3, 300))
    spend = rng.gamma(6 * count) / rng.gamma(4, 1 / 15, 300) / count * count ** (0.3 * bool(fault))
    table = pd.DataFrame({"customer_id": range(300), "frequency": count, "monetary_value": spend})
    return customer_fit("GammaGammaModel", table, rng, p=6, q=4, v=15)


@case("a few huge purchases")
def each_purchase(rng, fault=None):
    customer = np.repeat(np.arange(50), 1 + rng.poisson(4, 50))
    spend = rng.gamma(6, size=len(customer)) / rng.gamma(4, 1 / 15, 50)[customer]
    spend *= np.where(bool(fault) & (rng.random(len(spend)) < 0.04), 6, 1)
    table = pd.DataFrame({"customer_id": customer, "individual_transaction_value": spend})
    wrapper = customer_model("GammaGammaModelIndividual", table, {"p": 6, "q": 4, "v": 15})
    return nuts(wrapper.model, rng, tune=500, draws=1500), wrapper


# pymc-bart


def smooth_data(rng, fault=None):
    x = rng.uniform(-2, 2, (150, 2))
    noise = rng.normal(0, 0.4, 150) * (np.exp(0.5 * x[:, 1]) if fault else 1)
    return x, np.sin(2 * x[:, 0]) + 0.5 * x[:, 1] + noise


def trees_model(x, y):
    with pm.Model() as model:
        pm.Normal("y", pmb.BART("mu", x, y), pm.HalfNormal("sigma"), observed=y)
    return model


@case("growing noise")
def trees(rng, fault=None):
    model = trees_model(*smooth_data(rng, fault))
    return nuts(model, rng, tune=1000, draws=1000), model


@case("overdispersion")
def trees_of_counts(rng, fault=None):
    x = rng.uniform(-2, 2, (150, 2))
    y = rng.poisson(
        np.exp(1.5 + 0.6 * np.sin(2 * x[:, 0])) * (rng.gamma(3, 1 / 3, 150) if fault else 1)
    )
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(pmb.BART("mu", x, np.log(y + 0.5))), observed=y)
    return nuts(model, rng, tune=1000, draws=1000), model
