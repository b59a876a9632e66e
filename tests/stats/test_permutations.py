from itertools import permutations
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from modelcheck.stats.resampling.arrangements import Arrangements
from modelcheck.stats.resampling.bootstrap_schemes import random_indices, resampled_sums
from modelcheck.stats.resampling.permutations import (
    random_membership,
    random_permutations,
    random_signs,
)
from tests.bounds import CHANCE


def assert_uniform(rows, n_cases):
    codes = rows.astype(int) @ (int(rows.max()) + 1) ** np.arange(rows.shape[1])
    counts = np.unique(codes, return_counts=True)[1]
    assert len(counts) == n_cases
    assert stats.chisquare(counts).pvalue > CHANCE


@pytest.mark.parametrize("sizes", [(1, 1), (3, 3), (5, 6), (2, 7), (7, 2), (6, 9)])
def test_every_split_is_equally_likely(sizes):
    members = random_membership(np.random.default_rng(0), 100_000, *sizes)
    assert_uniform(members, comb(sum(sizes), sizes[0]))


@pytest.mark.parametrize("n_first", [30, 100, 190, 200])
def test_overlap_of_a_large_split_is_hypergeometric(n_first):
    members = random_membership(np.random.default_rng(1), 20_000, n_first, 400 - n_first)
    overlap, law = members[:, :150].sum(axis=1), stats.hypergeom(400, n_first, 150)
    assert abs(overlap.mean() - law.mean()) < 4 * law.std() / np.sqrt(20_000)
    assert overlap.var() == pytest.approx(law.var(), rel=0.04)


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 20))
def test_groups_keep_their_sizes(n_first, n_second, size):
    signs = random_signs(np.random.default_rng(0), size, n_first, n_second)
    assert signs.shape == (size, n_first + n_second)
    assert ((signs == 1).sum(axis=1) == n_first).all()
    assert ((signs == -1).sum(axis=1) == n_second).all()


def test_every_permutation_is_equally_likely():
    rng = np.random.default_rng(2)
    assert_uniform(random_permutations(rng, 20_000, 4), 24)
    cells = np.array([0, 1, 2, 0, 1, 2, 1])
    orders = Arrangements(cells, np.arange(7)).random(rng, 20_000)
    assert (cells[orders] == cells).all()
    assert_uniform(orders, 24)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1)), min_size=2, max_size=6))
def test_ranks_list_each_arrangement_once(items):
    groups, cells = np.array(sorted(items)).T
    cells = np.unique(cells, return_inverse=True)[1]
    arrangements = Arrangements(cells, groups)
    listed = arrangements.ranked(np.arange(int(arrangements.count)))
    allowed = [p for p in permutations(range(len(cells))) if (cells[list(p)] == cells).all()]
    expected = {tuple(groups[np.argsort(p)]) for p in allowed}
    assert sorted(tuple(groups[np.argsort(p)]) for p in listed) == sorted(expected)


@pytest.mark.parametrize("n", [2, 30, 3500, 4096, 5000])
def test_indices_are_uniform(n):
    counts = np.bincount(random_indices(np.random.default_rng(3), n, 1_000_000))
    assert len(counts) == n
    assert stats.chisquare(counts).pvalue > CHANCE


@pytest.mark.parametrize("n", [515, 2**15 + 5])
def test_sums_by_pieces_draw_every_value_alike(n):
    rng = np.random.default_rng(4)
    assert (resampled_sums(rng, np.ones(n), 50, 600) == 600).all()
    for marked in (slice(0, 4), slice(-4, None)):
        values = np.zeros(n)
        values[marked] = 1
        sums = resampled_sums(rng, values, 400, n)
        assert stats.binomtest(int(sums.sum()), 400 * n, 4 / n).pvalue > CHANCE
        assert sums.var() == pytest.approx(4, rel=0.3)
