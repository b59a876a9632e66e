"""The array-level pieces, against closed forms, quadrature and plain loops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from modelcheck.stats.binning import Bins
from modelcheck.stats.kernels.pairs import Products
from modelcheck.stats.kernels.products import (
    KSD,
    MARGINAL,
    MMD,
    KernelSet,
    cells_along,
    response_root,
)
from modelcheck.stats.kernels.radial import KERNELS
from modelcheck.stats.scores.grid_terms import langevin_terms, score_terms
from modelcheck.stats.scores.normal import GRID, Scores
from modelcheck.stats.stein.frame import SteinFrame, support_of
from modelcheck.stats.stein.operators import SteinRows
from modelcheck.stats.stein.tabulation import safe_support, tabulate

ZERO = np.zeros((1, 1))


def quantiles(law, count):
    return law.ppf((np.arange(count) + 0.5) / count)


@given(st.integers(0, 1000), st.integers(2, 40))
def test_interval_terms_sum_to_the_scores_histogram_in_any_cells(seed, n):
    rng = np.random.default_rng(seed)
    lower, upper = np.sort(rng.random((2, 3, n)), axis=0)
    scores = Scores.from_cdf(upper, lower)
    terms, codes = score_terms(scores), rng.integers(3, size=n)
    by_cell = terms.sums(np.eye(len(GRID)), np.argsort(codes), np.bincount(codes))
    np.testing.assert_allclose(terms.total(), scores.histogram, atol=1e-8)
    np.testing.assert_allclose(by_cell.sum(axis=1), scores.histogram, atol=1e-8)
    np.testing.assert_allclose(by_cell.sum(axis=2)[0], np.bincount(codes), atol=1e-8)


def test_mmd_between_two_normal_laws_matches_its_closed_form():
    z = np.stack([quantiles(stats.norm(0.5, 1.2), 20_000), quantiles(stats.norm(), 20_000)])
    shares = score_terms(Scores.from_normal(z)).total() / 20_000
    for h in MMD.alone:

        def inner(gap, variance, h=h):
            return h / np.sqrt(h**2 + variance) * np.exp(-0.5 * gap**2 / (h**2 + variance))

        found = np.square((shares[0] - shares[1]) @ response_root(MMD, h)).sum()
        assert found == pytest.approx(inner(0, 2.88) + inner(0, 2) - 2 * inner(0.5, 2.44), rel=0.01)


def test_joint_mmd_matches_a_double_loop():
    rng = np.random.default_rng(0)
    codes, z = np.arange(60) % 3, np.round(rng.normal(size=(2, 60)), 1)
    kernels = KernelSet(
        MMD, (cells_along("g", Bins(codes, None, tuple("abc"))),), Products.of([]), ()
    )
    component = next(c for c in kernels.components if c.by)
    features = kernels.features(score_terms(Scores.from_normal(z)))[component.feature]
    both, sign = z.ravel(), np.repeat([1, -1], 60)
    kernel = np.exp(-0.5 * np.square((both[:, None] - both) / component.bandwidth))
    kernel *= np.tile(codes, 2)[:, None] == np.tile(codes, 2)
    found = np.square(component.project(features[0] - features[1])).sum()
    assert found == pytest.approx(sign @ kernel @ sign, rel=0.02)


def test_ksd_matches_the_stein_kernel():
    z = np.random.default_rng(0).normal(0.4, 1.1, (1, 200))
    kernels, rows = KernelSet(KSD, (), Products.of([]), ()), SteinRows(z.T, KERNELS["imq"], -z.T)
    features = kernels.features(langevin_terms(z, -z, 1.0))[MARGINAL]
    exact = [matrix.sum() for matrix in rows.matrices(rows, np.array(KSD.alone))]
    found = [np.square(c.project(features)).sum() for c in kernels.components]
    np.testing.assert_allclose(found, exact, rtol=0.04)


@pytest.mark.parametrize(
    "law",
    [stats.t(3, 5, 2), stats.expon(), stats.gamma(0.5), stats.beta(2, 0.7), stats.uniform(3, 2)],
)
def test_stein_identity_holds_on_any_support(law):
    y, draws = quantiles(law, 100_000)[None], quantiles(law, 32)[:, None]
    bounds = support_of(law.logpdf, draws[16], 100.0)
    np.testing.assert_allclose(bounds[:, 0], law.support())
    frame = SteinFrame.of(draws, ZERO, bounds, integer=False, random=False)
    step = 1e-5 * np.minimum(1, np.minimum(y - bounds[0], bounds[1] - y))
    slope = (law.logpdf(y + step) - law.logpdf(y - step)) / (2 * step)
    terms = frame.continuous(y, frame.place(y, ZERO), slope)
    assert np.abs(terms.total() @ response_root(KSD, 0.8)).max() / y.size < 1e-3


@pytest.mark.parametrize("law", [stats.poisson(0.7), stats.binom(5, 0.4), stats.nbinom(2, 0.05)])
def test_difference_identity_holds_by_enumeration(law):
    y, draws = np.arange(0, min(law.support()[1], 900) + 1)[:, None], quantiles(law, 32)[:, None]
    frame = SteinFrame.of(draws, ZERO, None, integer=True, random=False)
    terms = frame.integer(y, frame.place(y, ZERO), law.logpmf)
    np.testing.assert_allclose(law.pmf(y[:, 0]) @ terms.total(), 0, atol=1e-12)


def test_tabulation_recovers_laws_of_very_different_scales():
    law = stats.norm([0, 1e3, -5], [1, 1e-2, 300])
    y, line = law.ppf([0.2, 0.9, 0.5]), np.repeat([[-np.inf], [np.inf]], 3, axis=1)
    table = tabulate(law.logpdf, y, line, False)
    np.testing.assert_allclose(table.at(y), [0.2, 0.9, 0.5], atol=0.005)
    np.testing.assert_allclose(table.log_total, 0, atol=0.005)


def test_a_bound_that_the_density_does_not_state_is_found():
    y, line = quantiles(stats.expon(), 200), np.repeat([[-np.inf], [np.inf]], 200, axis=1)
    support = safe_support(np.negative, y, line, False, 1)
    assert support.remarkable == (True, False)
    np.testing.assert_allclose(support.bounds[0], y.min())
