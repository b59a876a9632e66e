"""Frequency weights and survey weights."""

from functools import partial

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import modelcheck as mc
from modelcheck.stats.scores.grid_terms import score_terms
from modelcheck.stats.scores.normal import Scores
from tests.bounds import assert_false_alarms, assert_power
from tests.model.rows import cases
from tests.model.rows.cases import CASES, examined_along, prior, pvalues, quick, subject_of
from tests.zoo import as_fit


@pytest.mark.parametrize("name", ["frequencies", "informative survey"])
def test_a_correct_model_passes_and_overdispersion_is_found(name, rng):
    case, _ = CASES[name]
    assert_false_alarms(pvalues(case, 20, rng), conservative=True)
    assert_power(pvalues(case, 14, rng, "overdispersed"), 0.7)


@pytest.mark.parametrize(
    "function", [mc.mmd_check, mc.ksd_check, partial(mc.pvalue, statistic="var")]
)
def test_the_other_checks_find_overdispersion_under_survey_weights(function, rng):
    found = cases.results(cases.survey, 20, rng, "overdispersed", function, n_replicates=100)
    assert_power([result.pvalue for result in found], 0.6)


def test_zeros_are_counted_with_their_survey_weights(rng):
    fit, model = cases.survey(rng, informative=True)
    [zeros] = quick(fit, model, diagnoses="zeros").findings
    # The sample has far fewer zeros than the population, which the weights restore.
    x, count = model["x"].get_value(), model["count"].get_value()
    means = fit["posterior"].to_dataset().mean()
    chance = np.exp(-np.exp(float(means["a"]) + float(means["b"]) * x))
    assert zeros.effect == pytest.approx(
        np.average((count == 0) - chance, weights=model["w"].get_value()), abs=0.01
    )


def test_a_bambi_table_gives_the_verdict_of_its_long_data(rng):
    table = cases.frequency_table(rng)
    table["share"] = table["w"] / table.groupby("x")["w"].transform("sum")
    fit = cases.as_bambi(cases.weighted_fit(rng, *(table[k].values for k in ("x", "w", "count"))))
    long = table.loc[table.index.repeat(table["w"]), ["x", "count"]].reset_index(drop=True)
    short = quick(fit, bmb.Model("weighted(count, w) ~ x", table, family="poisson"))
    whole = quick(fit, bmb.Model("count ~ x", long, family="poisson"))
    assert short.pvalue == pytest.approx(whole.pvalue, abs=0.01)
    assert (short.n_observations, short.calibration) == (300, whole.calibration)
    assert not {"w", "share"} & examined_along(short)


@pytest.mark.parametrize(
    "family", ["bernoulli", "gaussian", "zero_inflated_poisson", "categorical"]
)
def test_other_families_repeat_their_rows(family, rng):
    levels = 2 if family == "bernoulli" else 3
    table = pd.DataFrame({"x": np.repeat([0.0, 1, 2], levels), "y": np.tile(range(levels), 3)})
    table["w"] = np.arange(len(table))
    laws = {
        "bernoulli": lambda eta, size=None: pm.Bernoulli.dist(logit_p=eta, size=size),
        "gaussian": lambda eta, size=None: pm.Normal.dist(eta, size=size),
        "zero_inflated_poisson": lambda eta, size=None: pm.ZeroInflatedPoisson.dist(
            0.7, eta**2 + 1, size=size
        ),
        "categorical": lambda eta, size=None: pm.OrderedLogistic.dist(
            eta, np.arange(2.0), size=size
        ),
    }
    law, w = laws[family], table["w"].values
    with pm.Model() as model:
        eta = prior("b") * table["x"].values
        pm.CustomDist(
            "y", eta, logp=lambda y, eta: w * pm.logp(law(eta), y), dist=law, observed=table["y"]
        )
    fit = as_fit({"b": rng.normal(0, 0.1, 400)})
    subject = subject_of(fit, model)
    np.testing.assert_array_equal(subject.y, np.repeat(table["y"], w))
    total = model.compile_logp(model["y"], mode="FAST_COMPILE")({"b": 0.3})
    assert subject.likelihood.logp({"b": np.array([0.3])}, subject.y[None]).sum() == pytest.approx(
        total
    )
    assert quick(fit, model).n_observations == w.sum()


@pytest.mark.parametrize("levels", [3, 1000])
def test_whole_survey_weights_are_not_taken_for_frequencies(levels, rng):
    x, w = rng.integers(levels, size=200) / levels, rng.integers(0, 6, 200)
    count = cases.counts(rng, x, None)
    with pm.Model() as model:
        cases.weighted_poisson("y", pm.math.exp(prior("a") + prior("b") * x), w, observed=count)
    result = quick(cases.weighted_fit(rng, x, w, count), model)
    assert (result.n_observations, result.calibration) == (np.count_nonzero(w), "approximate")
    assert result.pvalue > 0.005


def test_survey_weights_enter_the_refit_and_a_statistic(rng):
    fit, model = cases.survey(rng, informative=True)
    w, count = (model[name].get_value() for name in ("w", "count"))
    seen = []

    def record(sets):
        seen.append((sets.y.copy(), sets.fitted.copy()))
        return sets.y.max(axis=1)

    quick(fit, model, diagnoses=mc.Diagnosis("record", record))
    y, fitted = max(seen, key=lambda pair: len(pair[0]))
    # At a Poisson's weighted mode, weighted residuals sum to zero. They start near ±30.
    assert np.abs((y - fitted) @ w).max() < 3
    result = mc.pvalue(fit, "var", model=model, n_replicates=100, random_seed=0)
    assert result.statistic == pytest.approx(np.cov(count, aweights=w, ddof=0), rel=0.02)


@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(1, 4)), min_size=1, max_size=8), st.booleans()
)
def test_whole_weights_on_scores_equal_repeated_rows(rows, discrete):
    y, w = np.array(rows).T

    def scores(y, weights=None):
        ends = [stats.poisson.cdf(y - step, 2.5)[None] for step in range(1 + discrete)]
        found = Scores.from_cdf(*ends)
        return Scores(found.lower, found.upper, found.cdf, weights)

    short, long = scores(y, w * 1.0), scores(np.repeat(y, w))
    assert short.mean.sum() == pytest.approx(long.mean.sum())
    assert short.square.sum() == pytest.approx(long.square.sum())
    np.testing.assert_allclose(short.histogram, long.histogram, atol=1e-9)
    np.testing.assert_allclose(score_terms(short).total(), score_terms(long).total(), atol=1e-9)


def test_weighted_events_with_a_time_at_risk_are_weighted_lifetimes(rng):
    x, time, event = cases.lifetimes(rng)
    w = rng.uniform(0.5, 2, len(x)) * (np.arange(len(x)) > 4)
    with pm.Model() as model:
        mean = pm.math.exp(prior("a") + prior("b") * x) * time
        cases.weighted_poisson("y", mean, w, observed=event * 1)
    fit = cases.poisson_fit(rng, x, w * time, w * event)
    subject = subject_of(fit, model)
    np.testing.assert_allclose(subject.y, time[5:])
    np.testing.assert_allclose(subject.likelihood.weights, w / w[5:].mean())
    assert quick(fit, model).pvalue > 0.005


def test_weights_without_a_distribution_are_refused(rng):
    w = rng.uniform(1, 2, 30)
    with pm.Model() as model:
        logp = lambda y, mu: w * pm.logp(pm.Normal.dist(mu), y)  # noqa: E731
        pm.CustomDist("y", prior("mu"), logp=logp, observed=rng.normal(size=30))
    with pytest.raises(ValueError, match=r"weights.*dist="):
        mc.check(as_fit({"mu": rng.normal(0, 0.2, 400)}), model=model)


def test_a_census_is_refused_before_it_fills_the_memory(rng):
    with pm.Model() as model:
        cases.weighted_poisson("y", pm.HalfNormal("mu"), np.full(4, 10**8), observed=np.arange(4))
    with pytest.raises(ValueError, match="400,000,000 rows"):
        mc.check(as_fit({"mu": rng.uniform(1, 2, 400)}), model=model)
