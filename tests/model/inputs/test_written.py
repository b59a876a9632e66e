"""Likelihoods written as a Potential, against the same models written with observed variables."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import modelcheck as mc
from modelcheck.model.graph.nodes import graph_of
from modelcheck.model.inputs.reading import read_subjects
from modelcheck.model.inputs.source import read_source
from modelcheck.model.inputs.written.variables import with_potentials_observed
from modelcheck.model.rows.recognition import as_generated
from tests.fits import normal_approximation
from tests.zoo import as_fit

RNG = np.random.default_rng(0)
N = 60
X = RNG.normal(size=N)
REAL = 0.3 + 0.5 * X + RNG.normal(size=N)
COUNT = RNG.poisson(np.exp(0.3 + 0.5 * X))
LIFE, STOP = RNG.exponential(np.exp(0.3 + 0.5 * X)), RNG.uniform(0.5, 3, N)
TIME, EVENT = np.minimum(LIFE, STOP), LIFE < STOP
FLOOR, PAIRS = np.maximum(REAL, 0), np.column_stack([REAL, X])
POINT = {"a": np.array([0.2]), "b": np.array([0.6]), "s": np.array([1.3])}
FIT = as_fit({name: x + 0.1 * RNG.normal(size=200) for name, x in POINT.items()})


def built(likelihood):
    with pm.Model(coords={"row": np.arange(N)}) as model:
        a, b, s = pm.Normal("a"), pm.Normal("b"), pm.HalfNormal("s")
        terms = likelihood(a + b * pm.Data("x", X, dims="row"), s)
        for i, term in enumerate(terms if isinstance(terms, list) else [terms]):
            if term not in model.basic_RVs:
                pm.Potential("y" if i == 0 else f"term{i}", term)
    return model


def subject_of(model):
    [subject] = as_generated(read_subjects(FIT, model, None, seed=0), "calibrated", RNG)
    return subject


def described(model):
    """Return the values, their log-likelihood and their scores, in an order of their own."""
    subject = subject_of(model)
    likelihood, order = subject.likelihood, np.argsort(subject.y, kind="stable")
    values = likelihood.template[None]
    scores = likelihood.scores(POINT, values).surprise[0]
    return subject.y[order], likelihood.logp(POINT, values).sum(), np.sort(scores)


def assert_same(written, plain):
    for found, expected in zip(described(built(written)), described(built(plain)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)


DENSITIES = {
    "student": (lambda m, s: pm.StudentT.dist(nu=4, mu=m, sigma=s), REAL),
    "precision": (lambda m, s: pm.Normal.dist(m, tau=s), REAL),
    "gamma": (lambda m, s: pm.Gamma.dist(mu=pt.exp(m), sigma=s), LIFE),
    "half normal": (lambda m, s: pm.HalfNormal.dist(s), LIFE),
    "weibull": (lambda m, s: pm.Weibull.dist(s, pt.exp(m)), LIFE),
    "truncated": (lambda m, s: pm.TruncatedNormal.dist(m, s, lower=0), LIFE),
    "one truncated": (lambda m, s: pm.TruncatedNormal.dist(0, s, upper=9), REAL),
    "negative binomial": (lambda m, s: pm.NegativeBinomial.dist(mu=pt.exp(m), alpha=s), COUNT),
    "bernoulli": (lambda m, s: pm.Bernoulli.dist(logit_p=m), EVENT),
    "inflated": (lambda m, s: pm.ZeroInflatedPoisson.dist(pt.sigmoid(s), pt.exp(m)), COUNT),
    "mixture": (lambda m, s: pm.NormalMixture.dist([0.3, 0.7], pt.stack([s, -s]), 1), REAL),
    "ordinal": (lambda m, s: pm.OrderedLogistic.dist(m, pt.stack([0, s])), np.minimum(COUNT, 2)),
    "process": (lambda m, s: pm.MvNormal.dist(m, s * np.eye(N) + 0.2), REAL),
    "rows": (lambda m, s: pm.MvNormal.dist(np.zeros(2), s * np.eye(2) + 0.2), PAIRS),
}


@pytest.mark.parametrize("name", DENSITIES)
def test_a_log_density_is_its_variable(name):
    law, data = DENSITIES[name]

    def plain(m, s):
        dist = law(m, s)
        size = data.shape[: data.ndim - dist.owner.op.ndim_supp]
        dist = pm.distributions.shape_utils.change_dist_size(dist, size)
        return pm.modelcontext(None).register_rv(dist, "y", observed=data)

    assert_same(lambda m, s: pm.logp(law(m, s), data), plain)


@pytest.mark.parametrize(
    "written",
    [
        lambda m, s: pm.logp(pm.Normal.dist(m, s), REAL).sum(),
        lambda m, s: pm.logp(pm.Normal.dist(m, s), pm.Data("response", REAL, dims="row")),
        lambda m, s: pm.logp(pm.Normal.dist(0, s), REAL - m),
    ],
)
def test_the_check_is_that_of_the_observed_variable(written):
    options = {"n_replicates": 100, "random_seed": 0, "diagnoses": ["mean", "skew"]}
    model = built(written)
    before = list(model.named_vars), list(model.potentials), list(model.observed_RVs)
    found = mc.check(FIT, model=model, **options)
    plain = built(lambda m, s: pm.Normal("y", m, s, observed=REAL))
    assert found.pvalue == mc.check(FIT, model=plain, **options).pvalue
    assert "The Potential 'y' is read as the likelihood" in str(found)
    assert (list(model.named_vars), model.potentials, model.observed_RVs) == before


def weibull(m, s, rows=slice(None)):
    return pm.Weibull.dist(s, pt.exp(m)[rows])


def events(m, s):
    return pm.Weibull("events", s, pt.exp(m)[EVENT], observed=TIME[EVENT])


@pytest.mark.parametrize(
    "written",
    [
        lambda m, s: [events(m, s), pm.logccdf(weibull(m, s, ~EVENT), TIME[~EVENT])],
        lambda m, s: [events(m, s), -((TIME[~EVENT] / pt.exp(m)[~EVENT]) ** s).sum()],
        lambda m, s: [
            events(m, s),
            pt.log(1 - pt.exp(pm.logcdf(weibull(m, s), TIME)))[~EVENT],
        ],
        lambda m, s: pt.switch(
            EVENT, pm.logp(weibull(m, s), TIME), pt.log1mexp(pm.logcdf(weibull(m, s), TIME))
        ),
        lambda m, s: [
            EVENT * pm.logp(weibull(m, s), TIME),
            (1 - EVENT) * pm.logccdf(weibull(m, s), TIME),
        ],
        lambda m, s: (
            pm.logp(weibull(m, s, EVENT), TIME[EVENT]).sum()
            + pm.logccdf(weibull(m, s, ~EVENT), TIME[~EVENT]).sum()
        ),
    ],
)
def test_survival_terms_are_censored_cases(written):
    upper = np.where(EVENT, np.inf, TIME)
    assert_same(written, lambda m, s: pm.Censored("y", weibull(m, s), upper=upper, observed=TIME))


def tobit(m, s):
    return pm.Censored("y", pm.Normal.dist(m, s), lower=np.where(FLOOR, -np.inf, 0), observed=FLOOR)


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        (
            lambda m, s: [
                pm.Exponential("events", pt.exp(m[EVENT]), observed=TIME[EVENT]),
                -pt.exp(m[~EVENT]) * TIME[~EVENT],
            ],
            lambda m, s: pm.Censored(
                "y",
                pm.Exponential.dist(pt.exp(m)),
                upper=np.where(EVENT, np.inf, TIME),
                observed=TIME,
            ),
        ),
        (
            lambda m, s: [
                pm.LogNormal("events", m[EVENT], s, observed=TIME[EVENT]),
                pt.log(0.5 * pt.erfc((np.log(TIME[~EVENT]) - m[~EVENT]) / (s * np.sqrt(2)))),
            ],
            lambda m, s: pm.Censored(
                "y", pm.LogNormal.dist(m, s), upper=np.where(EVENT, np.inf, TIME), observed=TIME
            ),
        ),
        (
            lambda m, s: pt.switch(
                FLOOR > 0, pm.logp(pm.Normal.dist(m, s), FLOOR), pm.logcdf(pm.Normal.dist(m, s), 0)
            ),
            tobit,
        ),
        (
            lambda m, s: [
                pm.Normal("seen", 0, s, observed=FLOOR[FLOOR > 0]),
                (FLOOR == 0).sum() * pm.logcdf(pm.Normal.dist(0, s), 0.0),
            ],
            lambda m, s: tobit(0, s),
        ),
        (
            lambda m, s: [
                pm.Poisson("seen", s, observed=COUNT[COUNT < 3]),
                (COUNT >= 3).sum() * pm.logccdf(pm.Poisson.dist(s), 2),
            ],
            lambda m, s: pm.Censored("y", pm.Poisson.dist(s), upper=3, observed=COUNT.clip(0, 3)),
        ),
    ],
)
def test_other_tails(written, plain):
    assert_same(written, plain)


def test_rows_that_a_switch_censors_keep_their_order():
    def written(m, s):
        law = pm.Exponential.dist(s)
        return pt.switch(EVENT, pm.logp(law, TIME), pm.logccdf(law, TIME))

    subject = subject_of(built(written))
    np.testing.assert_array_equal(subject.y, TIME)
    assert subject.calibration == "approximate"


def test_weights_are_frequencies():
    values, counts = np.unique(COUNT, return_counts=True)
    assert_same(
        lambda m, s: counts * pm.logp(pm.Poisson.dist(s), values),
        lambda m, s: pm.Poisson("y", s, observed=COUNT),
    )


@pytest.mark.parametrize(
    "written",
    [
        # Truncation, another family, and an interval.
        lambda m, s: [events(m, s), -N * pm.logccdf(pm.Weibull.dist(s, 1), 0.01)],
        lambda m, s: [events(m, s), pm.logccdf(pm.LogNormal.dist(m[~EVENT], s), TIME[~EVENT])],
        lambda m, s: pt.log(pt.exp(pm.logcdf(weibull(m, s), TIME + 1)) - 0.01),
        # A skew-normal by hand, a tempered likelihood, and a hazard with its integral.
        lambda m, s: pm.logp(pm.Normal.dist(m, s), REAL) + pm.logcdf(pm.Normal.dist(m, s), REAL),
        lambda m, s: 0.5 * pm.logp(pm.Normal.dist(m, s), REAL),
        lambda m, s: EVENT * m - pt.exp(m) * TIME,
        # Priors.
        lambda m, s: pm.logp(pm.Normal.dist(REAL, s), m),
        lambda m, s: pm.logp(pm.Normal.dist(m, s), np.zeros(N)),
    ],
)
def test_anything_else_is_refused_with_its_rewrite(written):
    with pytest.raises(ValueError, match=r"(?s)pm.Censored\(.*pm.CustomDist\(.*lambda data, "):
        subject_of(built(written))


def test_a_chance_that_lacks_its_log_is_named():
    def written(m, s):
        return [events(m, s), pt.exp(-((TIME[~EVENT] / pt.exp(m)[~EVENT]) ** s))]

    with pytest.raises(ValueError, match="must be a log"):
        subject_of(built(written))


def test_the_rewrite_that_a_refusal_shows_works():
    def logp(data, m, s):
        return -0.5 * ((data - m) / s) ** 2 - pt.log(s)

    fit = normal_approximation(written := built(lambda m, s: logp(REAL, m, s)), RNG)
    with pytest.raises(ValueError, match='CustomDist\\("y", a, b, s, logp=lambda data, a, b, s'):
        mc.check(fit, model=written)
    mended = built(lambda m, s: pm.CustomDist("y", m, s, logp=logp, observed=REAL))
    assert mc.check(fit, model=mended, n_replicates=100, random_seed=0).pvalue > 0.01


def test_an_unrelated_likelihood_is_checked_when_it_is_named():
    def both(m, s):
        return [pm.Normal("other", m, 1, observed=REAL), pm.logp(pm.HalfNormal.dist(s), LIFE)]

    [other] = read_subjects(FIT, built(both), None, seed=0)
    assert "var_names='term1'" in other.notes[0]
    [named] = read_subjects(FIT, built(both), "term1", seed=0)
    np.testing.assert_array_equal(named.y, LIFE)


def test_no_fit_is_needed():
    model = built(lambda m, s: [events(m, s), -((TIME[~EVENT] / pt.exp(m)[~EVENT]) ** s)])
    graph = graph_of(with_potentials_observed(read_source(None, model))[0].model)
    assert [node.name for node in graph.observed] == ["events", "term1"]
    assert not graph.potentials
