"""From statistics to p-values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from modelcheck.stats.ranking.combine import rank
from modelcheck.stats.ranking.normalising import Normalising
from modelcheck.stats.ranking.projection import residuals
from modelcheck.stats.ranking.tail import tail_probability, upper_tails
from tests.bounds import assert_false_alarms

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


@given(st.integers(0, 1000), st.integers(1, 5))
def test_ranking_treats_sets_alike_and_adjusts_upwards(seed, width):
    rng = np.random.default_rng(seed)
    statistics, shares = rng.normal(size=(1, 60, 2 * width)).round(1), rng.random(2 * width) + 0.1
    ranking, order = rank(statistics, shares, [2] * width), rng.permutation(60)
    np.testing.assert_allclose(
        rank(statistics[:, order], shares, [2] * width).overall, ranking.overall[:, order]
    )
    assert all(ranking.adjusted(i).pvalue >= ranking.alone(i).pvalue for i in range(width))


def test_the_smallest_adjusted_pvalue_is_uniform_under_correlation(rng):
    mixing = rng.normal(size=(3, 6))
    rankings = [
        rank((rng.normal(size=(1, 100, 3)) @ mixing) ** 2, np.arange(1.0, 7), [1, 2, 3])
        for _ in range(1000)
    ]
    pvalues = [min(ranking.adjusted(i).pvalue for i in range(3)) for ranking in rankings]
    for level in (0.05, 0.5):
        assert_false_alarms(pvalues, level)


def test_values_within_their_tolerance_tie(rng):
    statistics = 1 + 1e-7 * rng.normal(size=(1, 200, 2))
    statistics[0, 0] += 5e-7
    assert rank(statistics, np.ones(2)).adjusted(0).pvalue < 0.05
    assert rank(statistics, np.ones(2), tolerance=np.full(2, 1e-5)).adjusted(0).pvalue == 1
