"""The array layer, against independent calculations and its own invariants."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from modelcheck.stats import distributions
from modelcheck.stats.blocks import block_sizes
from modelcheck.stats.mixing import rhat
from modelcheck.stats.normalising import Normalising
from modelcheck.stats.projection import residuals
from modelcheck.stats.refit import estimate_curvature, refit
from modelcheck.stats.scores import GRID, Scores, scores_by_rank, standardised
from modelcheck.stats.tail import tail_probability, upper_tails

whole = arrays(float, st.integers(2, 40), elements=st.integers(-5, 5))


@given(whole, st.sampled_from([1e-9, 0.1, 1e9]))
def test_tails_count_ties_in_any_units(values, unit):
    rounded = (values + 0.1) * unit - 0.1 * unit
    for alternative, hits in (("greater", values >= values[0]), ("less", values <= values[0])):
        if values.any() and np.median(np.abs(values[1:])):
            assert (
                tail_probability(values[0] * unit, rounded[1:], alternative).pvalue == hits.mean()
            )


@given(whole)
def test_every_set_gets_the_tail_that_it_would_alone(values):
    alone = [tail_probability(x, np.delete(values, i)).pvalue for i, x in enumerate(values)]
    assert upper_tails(values[:, None])[:, 0] == pytest.approx(alone)


def test_tail_adds_one_and_gives_its_error():
    tail = tail_probability(90.5, np.arange(99), "two-sided")
    assert (tail.pvalue, tail.mcse) == pytest.approx((0.18, 2 * np.sqrt(0.09 * 0.91 / 99)))
    assert tail_probability(np.inf, [0, np.inf]).pvalue == 2 / 3


@given(st.integers(1, 5000), st.integers(0, 300))
def test_blocks_cover_the_total(total, size):
    sizes = block_sizes(total, size)
    assert sum(sizes) == total
    assert 0 < min(sizes) <= max(sizes) <= max(1, size)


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


def test_rhat_matches_arviz():
    rng = np.random.default_rng(0)
    draws = np.stack(
        [rng.standard_cauchy((4, 100)), rng.poisson(np.arange(1, 5)[:, None], (4, 100))], -1
    )
    expected = array_stats.rhat(draws, chain_axis=0, draw_axis=1, method="z_scale")
    assert rhat(draws) == pytest.approx(expected)


@given(st.integers(0, 1000))
def test_residuals_treat_rows_alike(seed):
    rng = np.random.default_rng(seed)
    features, regressors, order = (
        rng.normal(size=(40, 2)),
        rng.normal(size=(40, 3)),
        rng.permutation(40),
    )
    assert residuals(features[order], regressors[order]) == pytest.approx(
        residuals(features, regressors)[order]
    )


@given(whole)
def test_normalising_is_monotone_and_inverts(values):
    scale, x = Normalising.of(values), np.linspace(-20, 20, 81)
    assert (np.diff(scale.apply(x)) > 0).all()
    assert scale.invert(scale.apply(x)) == pytest.approx(x, abs=1e-6)


def test_refit_reaches_each_sets_own_mode_whatever_its_company():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(6, 50)) * [[1], [1], [2], [0.1], [1], [5]] + [
        [0],
        [1],
        [0],
        [9],
        [-3],
        [0],
    ]

    def fitted(y):
        def log_density(point, rows):
            z = (y[rows] - point[:, :1]) * np.exp(-point[:, 1:])
            slope = [z.sum(axis=1) * np.exp(-point[:, 1]), (z * z - 1).sum(axis=1)]
            return -0.5 * (z * z).sum(axis=1) - 50 * point[:, 1], np.stack(slope, axis=1)

        curvature = estimate_curvature(
            lambda shifts: -shifts * [50, 100], np.full(2, 0.1), np.arange(2), [], rng
        )
        return refit(
            log_density, np.zeros((1, 2)), len(y), curvature, tolerance=1e-12, max_steps=80
        ).point

    assert fitted(y) == pytest.approx(
        np.stack([y.mean(axis=1), np.log(y.std(axis=1))], 1), abs=1e-4
    )
    assert fitted(y[2:4]) == pytest.approx(fitted(y)[2:4], abs=1e-12)
