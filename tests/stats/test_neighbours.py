"""Products of neighbours, against double loops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from modelcheck.stats.neighbours import Lagged, Nearby


@given(st.integers(0, 1000), st.integers(1, 6), st.floats(1e-3, 1e3))
def test_lagged_products_with_ties_and_gaps_in_any_units(seed, n_series, unit):
    rng = np.random.default_rng(seed)
    times, series = rng.integers(15, size=40 * n_series), rng.permutation(40 * n_series) % n_series
    values, lagged = rng.normal(size=len(times)), Lagged(times * unit + 7, series)
    gaps, same = np.abs(times[:, None] - times), np.triu(series[:, None] == series, 1)
    expected = [values @ (same & (gaps == lag)) @ values for lag in lagged.lags]
    assert lagged(values[None])[0] == pytest.approx(expected)
    assert lagged.pairs.tolist() == [np.sum(same & (gaps == lag)) for lag in lagged.lags]


def test_among_few_sites_every_pair_is_counted_once(rng):
    points, sites = rng.normal(size=(12, 2)), np.arange(30) % 12
    values, nearby = rng.normal(size=30), Nearby(sites, points, None)
    assert nearby.pairs.sum() == pytest.approx(30 * 29 / 2)
    assert nearby(values[None]).sum() == pytest.approx((values.sum() ** 2 - values @ values) / 2)
    assert nearby(values[None])[0, 0] == pytest.approx(
        values @ np.triu(sites[:, None] == sites, 1) @ values
    )


def test_products_estimate_the_covariance_at_each_distance(rng):
    points = rng.uniform(0, 20, (500, 2))
    fields = rng.normal(size=(400, 500)) @ np.linalg.cholesky(np.exp(-cdist(points, points) / 4)).T
    nearby = Nearby(np.arange(500), points, None)
    assert nearby(fields).mean(axis=0) / nearby.pairs == pytest.approx(
        np.exp(-nearby.distances / 4), abs=0.07
    )
    assert nearby.distances.max() > 8


def test_the_number_of_pairs_is_linear_in_the_sites(rng):
    nearby = Nearby(np.arange(20_000), rng.random((20_000, 2)), None)
    assert sum(pairs.nnz for level in nearby._levels for pairs in level.classes) < 12 * 20_000
