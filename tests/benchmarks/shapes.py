"""Benchmark models with structure, each holding n values that were drawn from it.

A name such as ``covariates-120`` sets the width. Their fits come from a short run of NUTS, whose
draws are repeated to make up the 4000.
"""

import zlib

import numpy as np

SHAPES = {}


def shape(function):
    SHAPES[function.__name__] = function
    return function


def build(name, n):
    import pymc as pm

    kind, *width = name.split("-")
    with pm.Model() as model:
        SHAPES[kind](pm, np.random.default_rng([n, zlib.crc32(name.encode())]), n, *map(int, width))
    return model


def fit(name, n, chains, draws):
    import nutpie
    from arviz_base import from_dict
    from pymc.backends.arviz import find_observations

    model = build(name, n)
    options = {"tune": 250, "draws": 200, "chains": 1, "seed": n, "progress_bar": False}
    sampled = nutpie.sample(nutpie.compile_pymc_model(model), **options)
    rows = np.random.default_rng(n).integers(200, size=(chains, draws))
    posterior = {rv.name: sampled["posterior"][rv.name].values[0, rows] for rv in model.free_RVs}
    return from_dict({"posterior": posterior, "observed_data": find_observations(model)})


def _line(pm, rng, n, width=3):
    """Return a true linear predictor, and the model's."""
    x = rng.normal(size=(n, width))
    slopes = pm.Normal("b", 0, 2, shape=width)
    return x @ np.resize([0.4, -0.3, 0.2], width), pm.Data("x", x) @ slopes


def _effects(pm, rng, name, codes):
    size = int(codes.max()) + 1
    effects = pm.Normal(f"{name}_effect", 0, pm.LogNormal(f"{name}_sd", 0, 0.5), shape=size)
    return rng.normal(size=size)[codes], effects[pm.Data(name, codes)]


def _normal(pm, rng, true, mean, name="y"):
    mean += pm.Normal(f"a_{name}", 0, 2)
    pm.Normal(name, mean, pm.LogNormal(f"sigma_{name}"), observed=rng.normal(true))


@shape
def covariates(pm, rng, n, width=60):
    _normal(pm, rng, *_line(pm, rng, n, min(width, n // 4)))


@shape
def variables(pm, rng, n, width=0):
    """Five variables share the n values, or ``width`` variables have n each."""
    line = _line(pm, rng, n if width else n // 5)
    for i in range(width or 5):
        _normal(pm, rng, *line, f"y{i}")


@shape
def crossed(pm, rng, n):
    n_items = round((n / 4) ** 0.5)
    parts = [
        _line(pm, rng, n),
        _effects(pm, rng, "subject", np.arange(n) // n_items),
        _effects(pm, rng, "item", np.arange(n) % n_items),
    ]
    true, eta = map(sum, zip(*parts, strict=True))
    pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 2) + eta, observed=rng.logistic(size=n) < true)


@shape
def panel(pm, rng, n):
    visit, (true, mean) = np.arange(n) % 10, _effects(pm, rng, "subject", np.arange(n) // 10)
    _normal(pm, rng, true + 0.2 * visit, mean + pm.Normal("trend") * pm.Data("visit", visit * 1.0))


@shape
def places(pm, rng, n):
    pm.Data("lon", rng.uniform(0, 10, n))
    pm.Data("lat", rng.uniform(40, 50, n))
    _normal(pm, rng, *_line(pm, rng, n))


@shape
def survival(pm, rng, n):
    true, eta = _line(pm, rng, n)
    life = pm.Weibull.dist(pm.LogNormal("k"), pm.math.exp(pm.Normal("a", 0, 2) + eta))
    pm.Censored("y", life, upper=1.5, observed=np.minimum(np.exp(true) * rng.weibull(1.3, n), 1.5))


@shape
def ordinal(pm, rng, n, width=5):
    (true, eta), cuts = _line(pm, rng, n), np.linspace(-1.5, 1.5, width - 1)
    free = pm.Normal("cuts", cuts, 1, transform=pm.distributions.transforms.ordered)
    y = np.searchsorted(cuts, true + rng.logistic(size=n))
    pm.OrderedLogistic("y", eta, free, compute_p=False, observed=y)


@shape
def nominal(pm, rng, n, width=5):
    x = rng.normal(size=(n, 3))
    y = np.argmax(x @ rng.normal(0, 0.4, (3, width)) + rng.gumbel(size=(n, width)), axis=1)
    logits = pm.Data("x", x) @ pm.ZeroSumNormal("b", shape=(3, width))
    pm.Categorical("y", logit_p=pm.ZeroSumNormal("a", shape=width) + logits, observed=y)


@shape
def columns(pm, rng, n, width=0):
    """Rows of five share the n values, or n rows have ``width`` each."""
    rows, width = (n, width) if width else (n // 5, 5)
    root, *_ = pm.LKJCholeskyCov("root", n=width, eta=2, sd_dist=pm.Exponential.dist(1.0))
    y = rng.normal(size=(rows, width)) + 0.5 * rng.normal(size=(rows, 1))
    pm.MvNormal("y", pm.Normal("mu", 0, 5, shape=width), chol=root, observed=y)


@shape
def scan(pm, rng, n):
    import pytensor
    from scipy.signal import lfilter

    def step(last, generator, rho, sigma):
        generator, value = pm.Normal.dist(rho * last, sigma, rng=generator).owner.outputs
        return value, generator

    def path(rho, sigma, size):
        first = [np.float64(0), pytensor.shared(np.random.default_rng(0))]
        options = {"non_sequences": [rho, sigma], "n_steps": n, "return_updates": False}
        return pytensor.scan(step, outputs_info=first, **options)[0]

    y = lfilter([1], [1, -0.6], rng.normal(size=n))
    pm.CustomDist("y", pm.Uniform("rho", -1, 1), pm.LogNormal("sigma"), dist=path, observed=y)
