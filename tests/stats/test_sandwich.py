import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from scipy.sparse import csr_array

from modelcheck.stats.impact.sandwich import Derivatives, Pooling, long_run_factor, sandwich


@pytest.mark.parametrize("rho", [-0.5, 0.0, 0.8])
def test_the_long_run_factor_of_an_autoregression(rho, rng):
    values = signal.lfilter([1], [1, -rho], rng.normal(size=40_000))
    found = long_run_factor(values, tuple(np.split(np.arange(40_000), 4)))
    assert found == pytest.approx((1 + rho) / (1 - rho), rel=0.08)


@given(st.integers(0, 2**32), st.floats(0.01, 100))
def test_the_ratio_ignores_the_order_of_terms_and_the_length_of_the_direction(seed, length):
    rng = np.random.default_rng(seed)
    slopes, groups = rng.normal(size=30) + rng.normal(0, 0.3, (5, 30)), np.arange(30) % 10

    def ratio(order, length):
        summer = csr_array((np.ones(30), (groups[order], np.arange(30))))
        along = Derivatives(length * slopes[:, order], np.full(30, length**2), 3 * length**2)
        return sandwich(along, None, Pooling(30, summer)).ratio

    assert ratio(rng.permutation(30), length) == pytest.approx(ratio(np.arange(30), 1.0))
