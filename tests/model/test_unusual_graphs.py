"""Operations, types and distributions that are seldom used, each held against its right value."""

import operator
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytensor.graph import Apply, Op
from scipy import stats

import modelcheck as mc
from modelcheck.model.batched import Program
from modelcheck.model.inputs.reading import read_subjects
from modelcheck.model.outcome import Support
from tests.helpers import quick
from tests.zoo import as_fit

X, NOISE = np.random.default_rng(0).normal(size=(2, 60))
TYPES = st.sampled_from(["int8", "uint8", "int16", "int64", "float32", "float64"])


def likelihood(model):
    return read_subjects(None, model, "y", seed=0, need_fit=False)[0].likelihood


@pytest.mark.parametrize("combine", [operator.pow, operator.mul, operator.add])
@given(left=TYPES, right=TYPES, size=st.sampled_from([1, 2]))
def test_arithmetic_is_done_in_the_type_of_its_result(combine, left, right, size):
    a, b = pt.vector(dtype=left), pt.vector(dtype=right)
    x, y = np.array([[100, 7]], left), np.full((1, size), 3, right)
    [found] = Program([a, b], [result := combine(a, b)])(x, y)
    np.testing.assert_allclose(found, combine(x.astype(result.dtype), y.astype(result.dtype)))


def test_each_row_takes_its_own_branch():
    b = pt.scalar()
    outputs = [pytensor.ifelse(b > 0, b * X, X**2), pt.median(b * X[:7]), pt.median(b * X)]
    outputs.append(pytensor.ifelse(b > 0, pt.arange(b + 1), pt.arange(b + 5)).sum())
    chosen, odd, even, ragged = Program([b], outputs)(np.array([2.0, -1.0]))
    np.testing.assert_allclose(chosen, [2 * X, X**2])
    np.testing.assert_allclose([odd, even], np.outer([np.median(X[:7]), np.median(X)], [2, -1]))
    np.testing.assert_allclose(ragged, [3, 6])


def test_an_operation_that_cannot_run_is_named(rng):
    class Opaque(Op):
        def make_node(self, x):
            return Apply(self, [x], [x.type()])

        def perform(self, node, inputs, outputs):
            raise NotImplementedError

    with pm.Model() as model:
        pm.Normal("y", Opaque()(pm.Normal("b")), observed=NOISE)
    with pytest.raises(TypeError, match="Opaque has no Python implementation"):
        quick(as_fit({"b": rng.normal(size=400)}), model, rng)


def test_a_latent_walk_of_several_series(rng):
    with pm.Model(coords={"t": range(20), "k": range(3)}) as model:
        start = pm.MvNormal.dist(np.zeros(3), 1e-4 * np.eye(3))
        level = pm.MvGaussianRandomWalk(
            "level", np.zeros(3), cov=1e-4 * np.eye(3), init_dist=start, dims=("t", "k")
        )
        pm.Normal("y", level, 1, observed=3 * NOISE.reshape(20, 3))
    fit = as_fit({"level": rng.normal(0, 0.01, (400, 20, 3)).cumsum(axis=1)})
    assert quick(fit, model, rng).findings[0].diagnosis == "dispersion"


def test_a_kronecker_normal_is_whitened(rng):
    factors = [0.6 ** np.abs(np.subtract.outer(*[np.arange(k)] * 2)) for k in (5, 4, 3)]
    with pm.Model() as model:
        pm.KroneckerNormal("y", pm.Normal("b") * X, covs=factors, sigma=0.5, observed=NOISE)
    values, vectors = np.linalg.eigh(np.kron(np.kron(*factors[:2]), factors[2]) + np.eye(60) / 4)
    scores = likelihood(model).scores({"b": np.array([0.3])}, NOISE[None])
    np.testing.assert_allclose(
        scores.mean[0], vectors / np.sqrt(values) @ vectors.T @ (NOISE - 0.3 * X)
    )
    assert quick(as_fit({"b": rng.normal(0, 0.1, 400)}), model, rng).pvalue < 0.05


@pytest.mark.parametrize("bound", [0.5, X + 0.5])
def test_censoring_with_named_dimensions(bound, rng):
    y = np.minimum(NOISE, bound)
    with pm.Model(coords={"row": range(60)}) as model:
        upper = pmd.as_xtensor(bound, dims=("row",)[: np.ndim(bound)])
        law = pmd.Normal.dist(pmd.Normal("b") * pmd.Data("x", X, dims="row"), 1)
        pmd.Censored("y", law, upper=upper, observed=pmd.as_xtensor(y, dims=("row",)))
    _, through = likelihood(model).scores({"b": np.zeros(1)}, y[None]).cdf
    np.testing.assert_allclose(through[0], np.where(y == bound, 1, stats.norm.cdf(y)))
    assert quick(as_fit({"b": rng.normal(0, 0.1, 400)}), model, rng).n_observations == 60


@pytest.mark.parametrize(
    ("make", "law", "values"),
    [
        (
            lambda **k: pm.Truncated("y", pm.Geometric.dist(0.4), lower=2, upper=6, **k),
            stats.geom.pmf(np.arange(2, 7), 0.4) / (0.6 - 0.6**6),
            np.arange(2, 7),
        ),
        (
            lambda **k: pm.Censored("y", pm.Poisson.dist(2), upper=np.full(4, 3.0), **k),
            np.append(stats.poisson.pmf(range(3), 2), stats.poisson.sf(2, 2)),
            np.arange(4),
        ),
    ],
)
def test_counts_held_as_floats_keep_their_point_masses(make, law, values):
    with pm.Model() as model:
        make(observed=values)
    found = likelihood(model)
    below, through = found.scores({}, found.template[None]).cdf
    np.testing.assert_allclose([(through - below)[0], through[0]], [law, law.cumsum()])
    assert found.outcome.discrete
    assert found.outcome.support is not Support.CONTINUOUS


def test_a_users_counts_keep_their_point_masses():
    def of_poisson(function):
        return lambda value, mu: function(pm.Poisson.dist(mu), value)

    with pm.Model() as model:
        functions = {"logp": of_poisson(pm.logp), "logcdf": of_poisson(pm.logcdf)}
        pm.CustomDist("y", 2.0, **functions, observed=(y := np.arange(6.0)))
    found = likelihood(model).scores({}, y[None]).cdf
    np.testing.assert_allclose(np.squeeze(found), stats.poisson.cdf([y - 1, y], 2), atol=1e-7)


def test_a_likelihood_of_booleans(rng):
    with pm.Model() as model:
        pm.CustomDist("y", X, dist=lambda mu, size: pm.Normal.dist(mu) > 0, observed=X < 0)
    assert quick(None, model, rng).pvalue < 0.05


def test_a_covariate_inside_a_dist_function_is_found(rng):
    with pm.Model() as model:
        pm.CustomDist("y", 1.0, dist=lambda s, size: pm.Normal.dist(X, s), observed=X**2 + NOISE)
    assert "mean" in {finding.diagnosis for finding in quick(None, model, rng).flagged}


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("bounds", [(-0.3, 0.7), (0.0, 1.1), (-1.1, 0.0)])
def test_censored_values_cover_their_tails(precision, bounds):
    with pytensor.config.change_flags(floatX=precision):
        with pm.Model() as model:
            y = np.array(bounds, precision)
            pm.Censored("y", pm.Normal.dist(shape=2), lower=y[0], upper=y[1], observed=y)
        below, through = likelihood(model).scores({}, y[None]).cdf
    low, high = stats.norm.cdf(bounds)
    np.testing.assert_allclose([below[0], through[0]], [[0, high], [low, 1]], atol=1e-5)


@pytest.mark.parametrize("kind", ["ordinal", "nominal", "censored"])
def test_single_precision_gives_the_same_answer(kind):
    def check(precision):
        with pytensor.config.change_flags(floatX=precision), pm.Model() as model:
            line, codes = pm.Normal("b") * X.astype(precision), np.digitize(NOISE, [-1, 1])
            if kind == "ordinal":
                pm.OrderedLogistic("y", line, np.array([-1.6, 1.6], precision), observed=codes)
            elif kind == "nominal":
                pm.Categorical(
                    "y", logit_p=line[:, None] * np.arange(3, dtype=precision), observed=codes
                )
            else:
                pm.Censored("y", pm.Normal.dist(line), upper=0.5, observed=np.minimum(NOISE, 0.5))
            return quick(as_fit({"b": X.repeat(4)[::-1].reshape(60, 4).T.ravel() / 10}), model, 0)

    assert check("float32").pvalue == pytest.approx(check("float64").pvalue, abs=0.05)


@pytest.mark.parametrize("law", [pm.Multinomial, pm.DirichletMultinomial])
def test_totals_that_vary_are_no_leak(law, rng):
    totals = rng.integers(10, 30, 60)
    with pm.Model() as model:
        law(
            "y",
            totals,
            np.array([0.3, 0.3, 0.4]),
            observed=rng.multinomial(totals, [0.3, 0.3, 0.4]),
        )
    result = quick(None, model, rng)
    assert (result.calibration, result.notes) == ("calibrated", ())
    named = quick(None, model, rng, by={"n": np.repeat(totals[:, None], 3, axis=1)})
    assert "mean by n" in {finding.title for finding in named.findings}


def test_an_error_in_a_users_logcdf_is_raised(rng):
    def logcdf(value, mu):
        return pt.log(value, base=mu)

    def random(mu, rng=None, size=None):
        return rng.normal(mu, size=size)

    with pm.Model() as model:
        pm.CustomDist("y", 0.0, random=random, logcdf=logcdf, observed=NOISE)
    with pytest.raises(TypeError, match="logcdf of"):
        quick(None, model, rng)


def test_a_logcdf_for_scalars_only_is_done_without(rng):
    with pm.Model() as model:
        pm.HyperGeometric("y", 30, 12, 10, observed=rng.hypergeometric(12, 18, 10, 60))
    assert "exact scores" in [omission.what for omission in quick(None, model, rng).not_examined]


def test_a_deterministic_that_is_zero_but_for_rounding(rng):
    def build(x):
        with pm.Model() as model:
            z = pm.Normal("z", shape=60)
            pm.Deterministic("balance", ((z - z.mean()) * x).sum())
            pm.Normal("y", z, observed=NOISE)
        return model

    z = rng.normal(NOISE / 2, 0.7, (400, 60))
    fit = as_fit({"z": z, "balance": rng.normal(0, 1e-15, 400)})
    assert read_subjects(fit, build(np.ones(60)), None, seed=0)
    with pytest.raises(ValueError, match="have changed since the fit"):
        read_subjects(fit, build(1 + 1e-6 * X), None, seed=0)


def test_threads_leave_the_warning_filters_alone(rng):
    seen = []

    def logcdf(value, mu):
        seen.append(list(warnings.filters))
        return pm.logcdf(pm.Normal.dist(mu), value)

    def build():
        with pm.Model() as model:
            pm.CustomDist(
                "y",
                0.0,
                dist=lambda mu, size: pm.Normal.dist(mu, size=size),
                logcdf=logcdf,
                observed=NOISE,
            )
        return model

    quick(None, build(), 0)
    models, before = [build() for _ in range(4)], list(warnings.filters)
    seen.clear()
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda model: mc.check(None, model=model, n_replicates=100), models))
    assert seen
    assert all(filters == before for filters in (*seen, warnings.filters))
