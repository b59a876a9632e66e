"""One small model for each construct that PyMC users write.

Each builder takes ``observe(name)``, which gives a variable's data or None, so that the same code
both simulates from the prior and holds the simulated data.
"""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.sparse
import pytensor.tensor as pt
import xarray as xr
from scipy import sparse

N = 60
X = np.random.default_rng(0).normal(size=N)
GROUP = np.arange(N) % 12
TIME = np.linspace(0, 10, N)
ZOO = {}


def zoo(builder):
    ZOO[builder.__name__] = builder
    return builder


def line(centre=0.0):
    return pm.Normal("a", centre, 0.5) + pm.Normal("b", 0, 0.5) * X


def scale(name="sigma", median=1.0):
    return pm.LogNormal(name, np.log(median), 0.3)


def simple(name, make):
    ZOO[name] = lambda observe: make(observed=observe("y"))


simple("normal", lambda **k: pm.Normal("y", line(), scale(), **k))
simple("iid", lambda **k: pm.Normal("y", pm.Normal("a"), scale(), shape=N, **k))
simple("constant_location", lambda **k: pm.Normal("y", 0, scale(), shape=N, **k))
simple("no_parameter", lambda **k: pm.Normal("y", 0, 1, shape=N, **k))
simple("student", lambda **k: pm.StudentT("y", scale("nu", 5), mu=line(), sigma=scale(), **k))
simple("poisson", lambda **k: pm.Poisson("y", pt.exp(line(1)), **k))
simple("negbin", lambda **k: pm.NegativeBinomial("y", mu=pt.exp(line(1)), alpha=scale("k", 3), **k))
simple("bernoulli", lambda **k: pm.Bernoulli("y", logit_p=line(), **k))
simple("binomial", lambda **k: pm.Binomial("y", GROUP + 3, logit_p=line(), **k))
simple("gamma", lambda **k: pm.Gamma("y", scale("k", 3), pt.exp(line()), **k))
simple("lognormal", lambda **k: pm.LogNormal("y", line(), scale(), **k))
simple("beta", lambda **k: pm.Beta("y", mu=pt.sigmoid(line()), nu=scale("k", 12), **k))
simple("weibull", lambda **k: pm.Weibull("y", scale("k", 2), pt.exp(line()), **k))
simple("uniform", lambda **k: pm.Uniform("y", 0, scale(), shape=N, **k))
simple("zip", lambda **k: pm.ZeroInflatedPoisson("y", pm.Beta("p", 8, 3), pt.exp(line(1)), **k))
simple(
    "hurdle_poisson", lambda **k: pm.HurdlePoisson("y", pm.Beta("p", 8, 3), pt.exp(line(1)), **k)
)
simple(
    "hurdle_gamma",
    lambda **k: pm.HurdleGamma("y", pm.Beta("p", 8, 3), scale("k", 3), pt.exp(line()), **k),
)
simple("censored", lambda **k: pm.Censored("y", pm.Normal.dist(line(), scale()), upper=0.8, **k))
simple("truncated", lambda **k: pm.Truncated("y", pm.Normal.dist(line(), scale()), lower=-1, **k))
simple(
    "truncated_gamma",
    lambda **k: pm.Truncated("y", pm.Gamma.dist(scale("k", 3), pt.exp(line())), upper=9, **k),
)
simple("categorical", lambda **k: pm.Categorical("y", logit_p=logits(), **k))
simple("multinomial", lambda **k: pm.Multinomial("y", 10, pm.math.softmax(logits(), axis=-1), **k))
simple("ordinal", lambda **k: pm.OrderedLogistic("y", line(), [-1, 0, 1], compute_p=False, **k))
simple("grid", lambda **k: pm.Normal("y", line()[:, None] + pm.Normal("c", shape=3), scale(), **k))
simple("poisson_lognormal", lambda **k: pm.Poisson("y", pt.exp(line(1) + effects(N, 0.5)), **k))
simple("noncentred", lambda **k: pm.Normal("y", line() + effects(12)[GROUP], scale(), **k))
simple(
    "ar",
    lambda **k: pm.AR(
        "y", pm.Uniform("rho", 0, 0.9, shape=1), scale(), init_dist=pm.Normal.dist(), shape=N, **k
    ),
)
simple(
    "random_walk",
    lambda **k: pm.GaussianRandomWalk(
        "y", pm.Normal("a", 0, 0.3), scale(), init_dist=pm.Normal.dist(), shape=N, **k
    ),
)
simple(
    "garch",
    lambda **k: pm.GARCH11("y", scale(), pm.Beta("p", 3, 9), 0.3, initial_vol=1, shape=N, **k),
)
simple("custom_logp", lambda **k: pm.CustomDist("y", line(), scale(), logp=normal_logp, **k))
simple("custom_random", lambda **k: pm.CustomDist("y", line(), scale(), random=normal_random, **k))
simple(
    "custom_both",
    lambda **k: pm.CustomDist("y", line(), scale(), logp=normal_logp, random=normal_random, **k),
)
simple("custom_dist", lambda **k: pm.CustomDist("y", line(), scale(), dist=exp_normal, **k))
simple("simulator", lambda **k: pm.Simulator("y", simulate, line(), scale(), **k))


simple("sparse", lambda **k: pm.Normal("y", sparse_effects(), scale(), **k))
simple(
    "matrix",
    lambda **k: pm.MatrixNormal(
        "y", np.zeros((20, 3)), rowcov=scale() * np.eye(20), colcov=np.eye(3), **k
    ),
)
simple("left_censored", lambda **k: pm.Censored("y", pm.Normal.dist(line(), scale()), lower=0, **k))


def sparse_effects():
    design = pytensor.sparse.as_sparse_variable(sparse.csr_matrix(np.eye(12)[GROUP]))
    return pytensor.sparse.structured_dot(design, effects(12)[:, None])[:, 0]


def logits():
    return pm.Normal("a", 0, 0.5, shape=3) + pm.Normal("b", 0, 0.5, shape=3) * X[:, None]


def effects(size, median=1.0):
    return scale("tau", median) * pm.Normal("z", shape=size)


def normal_logp(value, mu, sigma):
    return -0.5 * ((value - mu) / sigma) ** 2 - pt.log(sigma)


def normal_random(mu, sigma, rng=None, size=None):
    return rng.normal(mu, sigma)  # Ignores size, as many users' functions do.


def exp_normal(mu, sigma, size):
    return pt.exp(pm.Normal.dist(mu, sigma, size=size))


def simulate(rng, mu, sigma, size=None):
    return rng.normal(mu, sigma, size=size)


@zoo
def centred(observe):
    effect = pm.Normal("effect", 0, scale("tau"), shape=12)
    pm.Normal("y", line() + effect[GROUP], scale(), observed=observe("y"))


@zoo
def correlated_effects(observe):
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.LogNormal.dist(0, 0.3))
    effect = (chol @ pm.Normal("z", shape=(2, 12))).T
    mu = line() + effect[GROUP, 0] + effect[GROUP, 1] * X
    pm.Normal("y", mu, scale(), observed=observe("y"))


@zoo
def mixture(observe):
    means = pm.Normal("means", [-2, 2], 0.4)
    weights = pm.Dirichlet("w", [6, 6])
    pm.NormalMixture("y", weights, means, scale(), shape=N, observed=observe("y"))


@zoo
def discrete_latent(observe):
    change = pm.DiscreteUniform("change", 10, N - 10)
    rate = pt.where(np.arange(N) < change, scale("early", 2), scale("late", 6))
    pm.Poisson("y", rate, observed=observe("y"))


@zoo
def mvnormal(observe):
    chol, _, _ = pm.LKJCholeskyCov("chol", n=3, eta=2, sd_dist=pm.LogNormal.dist(0, 0.3))
    pm.MvNormal("y", logits(), chol=chol, observed=observe("y"))


@zoo
def mvstudent(observe):
    pm.MvStudentT("y", 5, mu=logits(), scale=scale() * np.eye(3) + 0.3, observed=observe("y"))


@zoo
def dirichlet(observe):
    pm.Dirichlet("y", 5 * pt.exp(logits()), observed=observe("y"))


@zoo
def marginal_gp(observe):
    cov = scale("eta") ** 2 * pm.gp.cov.ExpQuad(1, scale("ell", 2))
    gp = pm.gp.Marginal(cov_func=cov)
    gp.marginal_likelihood("y", TIME[:, None], observe("y"), sigma=scale(median=0.5))


@zoo
def hsgp(observe):
    cov = scale("eta") ** 2 * pm.gp.cov.ExpQuad(1, scale("ell", 2))
    f = pm.gp.HSGP(m=[15], c=2, cov_func=cov).prior("f", TIME[:, None])
    pm.Normal("y", f, scale(median=0.5), observed=observe("y"))


@zoo
def latent_ar(observe):
    level = pm.AR("level", [0.8], scale("tau", 0.5), init_dist=pm.Normal.dist(), shape=N)
    pm.Normal("y", level, scale(), observed=observe("y"))


@zoo
def two_outcomes(observe):
    pm.Normal("y", line(), scale(), observed=observe("y"))
    pm.Poisson("k", scale("rate", 3), shape=25, observed=observe("k"))


@zoo
def observed_parent(observe):
    parent = pm.Normal("y", line(), scale(), observed=observe("y"))
    pm.Normal("k", pm.Normal("c", 3, 0.3) * parent, scale("s"), observed=observe("k"))


@zoo
def named_dims(observe):
    pm.modelcontext(None).add_coord("row", np.arange(N) + 100)
    mu = pmd.Normal("a") + pmd.Normal("b") * pmd.Data("x", X, dims="row")
    y = observe("y")
    y = None if y is None else pmd.as_xtensor(y, dims=("row",))
    pmd.Normal("y", mu, pmd.HalfNormal("sigma"), observed=y)


@zoo
def dirichlet_multinomial(observe):
    pm.DirichletMultinomial("y", 12, 3 * pt.exp(logits()), observed=observe("y"))


def simulated(name, seed):
    """Return a model holding data drawn from its prior, and the true parameters as a posterior."""
    with pm.Model() as generator:
        ZOO["normal" if name == "custom_logp" else name](lambda _: None)
    draws = pm.draw(generator.free_RVs, random_seed=seed, mode="FAST_COMPILE")
    values = {rv.name: draw for rv, draw in zip(generator.free_RVs, draws, strict=True)}
    with pm.Model() as model:
        ZOO[name](values.pop)
    return model, values


def as_fit(draws, chains=4):
    """Lay arrays of independent posterior draws out as PyMC does."""
    variables = {
        name: (
            ("chain", "draw", *(f"{name}_dim_{i}" for i in range(np.ndim(values) - 1))),
            np.reshape(values, (chains, -1, *np.shape(values)[1:])),
        )
        for name, values in draws.items()
    }
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables)})
