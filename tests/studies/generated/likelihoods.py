"""The likelihoods of generated models. Each turns a linked predictor into a distribution."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import collect_default_updates
from pytensor import scan

from tests.zoo import exp_normal, normal_logp, normal_random, scale

LINKS = {
    "real": {"identity": lambda x: x},
    "positive": {"log": pt.exp, "softplus": lambda x: pt.softplus(x + 0.5)},
    "chance": {
        "logit": pt.sigmoid,
        "probit": lambda x: pm.math.invprobit(0.6 * x),
        "cloglog": lambda x: -pt.expm1(-pt.exp(0.5 * x - 0.4)),
    },
}


@dataclass(frozen=True)
class Law:
    """``make(mu, column)`` returns a distribution's class and its arguments.

    Attributes
    ----------
    bounds
        Where it may be censored below and above.
    joint
        The rows depend on each other, and so must lie along one dimension.
    width
        The number of values in a row, if it has an axis for them.
    """

    make: Callable[..., tuple[type, dict]]
    scale: str = "real"
    bounds: tuple[float, float] | None = None
    joint: bool = False
    width: int = 0
    imputed: bool = True
    holds_out: bool = True
    reads_predictor: bool = True


def _logits(mu):
    return mu[..., None] * np.array([0.0, 1.0, -0.6]) + pm.Normal("c", 0, 0.4, shape=3)


def _ordinal(mu, _):
    cuts = pt.cumsum(pm.LogNormal("gaps", 0, 0.2, shape=3)) - 2
    return pm.OrderedLogistic, {"eta": mu, "cutpoints": cuts, "compute_p": False}


def _mixture(mu, _, concentration=(4, 4)):
    size = len(concentration)
    weights = pm.Dirichlet("w", np.array(concentration, float))
    centres = mu[..., None] + pm.Normal("centres", 0, 1.5, shape=size)
    return pm.NormalMixture, {"w": weights, "mu": centres, "sigma": scale(median=0.7)}


def _normal_rows(mu, _):
    chol, *_ = pm.LKJCholeskyCov("chol", n=3, eta=3, sd_dist=pm.LogNormal.dist(0, 0.3))
    return pm.MvNormal, {"mu": _logits(mu), "chol": chol}


def _marginal_gp(mu, column):
    times = column("time")[:, None]
    cov = scale("height", 0.7) ** 2 * pm.gp.cov.Matern32(1, scale("length", 0.2))(times)
    return pm.MvNormal, {"mu": mu, "cov": cov + scale() ** 2 * pt.eye(times.shape[0])}


def _series(law, **parameters):
    return law, {**parameters, "sigma": scale(), "init_dist": pm.Normal.dist()}


def _scanned(mu, _):
    def dist(mu, rho, sigma, size):
        def step(mu, last, rho, sigma):
            now = pm.Normal.dist(mu + rho * pt.tanh(last), sigma)
            return now, collect_default_updates([now])

        return scan(step, [mu], [pt.zeros((), mu.dtype)], [rho, sigma])[0]

    return pm.CustomDist, {"given": (mu, pm.Normal("rho", 0.5, 0.3), scale()), "dist": dist}


def _custom(**functions):
    return lambda mu, _: (pm.CustomDist, {"given": (mu, scale()), **functions})


def _of(law, **parameters):
    """Make a law whose parameters are functions of the linked predictor ``mu`` and the columns."""
    return lambda mu, column: (law, {name: f(mu, column) for name, f in parameters.items()})


def _mu(mu, _):
    return mu


def _rate(mu, _):
    return 2 * mu


def _trials(_, column):
    return column("trials")


def _free(name, median=1.0):
    return lambda *_: scale(name, median)


def _share(*_):
    return pm.Beta("psi", 12, 4)


_REAL, _AMOUNT, _COUNT = (-1.0, 1.2), (0.35, 2.0), (1, 5)
_SIGMA, _SHAPE = _free("sigma"), _free("shape", 3)
_CUSTOM = {"imputed": False}
_SERIES = {"joint": True, "reads_predictor": False}

LIKELIHOODS = {
    "normal": Law(_of(pm.Normal, mu=_mu, sigma=_SIGMA), bounds=_REAL),
    "Student": Law(_of(pm.StudentT, nu=_free("nu", 6), mu=_mu, sigma=_SIGMA)),
    "Laplace": Law(_of(pm.Laplace, mu=_mu, b=_SIGMA), bounds=_REAL),
    "lognormal": Law(_of(pm.LogNormal, mu=_mu, sigma=_SIGMA), bounds=_AMOUNT),
    "gamma": Law(_of(pm.Gamma, alpha=_SHAPE, beta=lambda mu, _: 3 / mu), "positive"),
    "Weibull": Law(_of(pm.Weibull, alpha=_free("shape", 1.5), beta=_mu), "positive", _AMOUNT),
    "exponential": Law(_of(pm.Exponential, scale=_mu), "positive", _AMOUNT),
    "beta": Law(_of(pm.Beta, mu=lambda mu, _: 0.1 + 0.8 * mu, nu=_free("nu", 12)), "chance"),
    "Poisson": Law(_of(pm.Poisson, mu=_rate), "positive", _COUNT),
    "negative binomial": Law(_of(pm.NegativeBinomial, mu=_rate, alpha=_SHAPE), "positive"),
    "geometric": Law(_of(pm.Geometric, p=lambda mu, _: 0.1 + 0.6 * mu), "chance", (2, 6)),
    "zero-inflated": Law(_of(pm.ZeroInflatedPoisson, psi=_share, mu=_rate), "positive"),
    "hurdle": Law(_of(pm.HurdleLogNormal, psi=_share, mu=_mu, sigma=_SIGMA)),
    "Bernoulli": Law(_of(pm.Bernoulli, p=_mu), "chance"),
    "binomial": Law(_of(pm.Binomial, n=_trials, p=_mu), "chance"),
    "beta-binomial": Law(
        _of(pm.BetaBinomial, n=_trials, alpha=lambda mu, _: 0.2 + 6 * mu, beta=_SHAPE), "chance"
    ),
    "ordinal": Law(_ordinal),
    "nominal": Law(_of(pm.Categorical, logit_p=lambda mu, _: _logits(mu))),
    "multinomial": Law(
        _of(pm.Multinomial, n=_trials, p=lambda mu, _: pm.math.softmax(_logits(mu), axis=-1)),
        width=3,
        imputed=False,
    ),
    "mixture": Law(_mixture),
    "spare components": Law(lambda mu, column: _mixture(mu, column, (3, 1, *[0.1] * 4))),
    "multivariate normal": Law(_normal_rows, width=3),
    "marginal GP": Law(_marginal_gp, joint=True),
    "AR": Law(lambda *_: _series(pm.AR, rho=pm.Uniform("rho", -0.3, 0.9, shape=1)), **_SERIES),
    "random walk": Law(
        lambda *_: _series(pm.GaussianRandomWalk, mu=pm.Normal("drift", 0, 0.2)), **_SERIES
    ),
    "scan": Law(_scanned, joint=True, holds_out=False, **_CUSTOM),
    "custom dist": Law(_custom(dist=exp_normal), **_CUSTOM),
    "ranked, with logp": Law(_custom(random=normal_random, logp=normal_logp), **_CUSTOM),
    "ranked, with no logp": Law(_custom(random=normal_random), **_CUSTOM),
    "ranked, skew normal": Law(_of(pm.SkewNormal, mu=_mu, sigma=_SIGMA, alpha=_SHAPE)),
}
