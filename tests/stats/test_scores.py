"""Normal scores, against SciPy and their own invariants."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from modelcheck.stats.scores import distributions
from modelcheck.stats.scores.normal import GRID, Scores, scores_by_rank, standardised


@given(st.floats(0.01, 0.98), st.floats(1e-6, 1))
def test_interval_features_are_averages(lower, share):
    upper = lower + share * (0.99 - lower)
    scores = Scores.from_cdf(np.array([[upper]]), np.array([[lower]]))
    z = stats.norm.ppf(lower + (upper - lower) * (np.arange(20_000) + 0.5) / 20_000)
    assert [scores.mean.item(), scores.square.item()] == pytest.approx(
        [z.mean(), z @ z / len(z) - 1], abs=1e-4
    )
    assert scores.histogram == pytest.approx(
        Scores.from_normal(z[None]).histogram / len(z), abs=1e-3
    )


def test_rebinning_standardises():
    z = stats.norm.ppf((np.arange(5000) + 0.5) / 5000)
    [counts] = standardised(Scores.from_normal(0.6 * z[None] + 1).histogram)
    assert [counts.sum(), counts @ GRID / 5000, counts @ GRID**2 / 5000] == pytest.approx(
        [5000, 0, 1], abs=0.01
    )


@given(st.floats(0.01, 900), st.floats(0.05, 500))
def test_count_scores_match_scipy(mean, n):
    p = n / (n + mean)
    for law, scores, params in (
        (stats.poisson(mean), distributions.poisson_scores, [mean]),
        (stats.nbinom(n, p), distributions.negative_binomial_scores, [n, p]),
    ):
        y = np.array([[0, 1, 7, 100, 101, int(mean)]])
        lower, upper = scores(y, *(np.full((1, 6), x) for x in params)).cdf
        assert np.array([lower, upper]) == pytest.approx(law.cdf([y - 1, y]), abs=1e-10)


@pytest.mark.parametrize(("nu", "error"), [(2, 0.1), (10, 2e-5), (1e9, 1e-8)])
def test_student_scores_match_scipy(nu, error):
    z = np.linspace(-5, 5, 41)
    t = stats.t.ppf(stats.norm.cdf(z), nu)
    assert distributions.student_scores(t, np.array(nu)).upper == pytest.approx(z, abs=error)


@given(arrays(float, (9, 3), elements=st.integers(0, 4)))
def test_rank_scores_count_ties(draws):
    y = draws[:2]
    lower, upper = scores_by_rank(y, np.sort(draws, axis=0)).cdf
    assert lower * 10 == pytest.approx((draws < y[:, None]).sum(axis=1), abs=1e-9)
    assert upper * 10 == pytest.approx((draws <= y[:, None]).sum(axis=1) + 1)


@pytest.mark.parametrize(("n", "error"), [(1, 1e-10), (12, 1e-10), (200, 1e-10), (2000, 2e-3)])
@pytest.mark.parametrize(("a", "b"), [(0.3, 0.5), (2.0, 7.0), (900.0, 300.0)])
def test_beta_binomial_scores_match_scipy(n, error, a, b):
    y = np.arange(n + 1)[None]
    lower, upper = distributions.beta_binomial_scores(y, np.array(n), np.array(a), np.array(b)).cdf
    expected = stats.betabinom(n, a, b).pmf(y).cumsum(axis=1)
    assert upper == pytest.approx(expected, abs=error)
    assert lower[:, 1:] == pytest.approx(expected[:, :-1], abs=error)
