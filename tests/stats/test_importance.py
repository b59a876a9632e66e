"""Pareto-smoothed weights for all rows at once, against ArviZ's for one row at a time."""

import numpy as np
import pytest
from arviz_stats.base import array_stats

from modelcheck.stats.importance import leave_one_out_weights


@pytest.mark.parametrize(("n_draws", "efficiency"), [(30, 1.0), (400, 0.3), (4000, 1.4)])
def test_weights_and_shapes_are_those_of_arviz(n_draws, efficiency, rng):
    spreads = np.geomspace(0.001, 30, 40)[:, None]
    values = -0.5 * np.square(1 + spreads * rng.normal(size=(40, n_draws)))
    # Rounding ties some of the largest weights.
    values[::7] = -np.sort(rng.exponential(size=values[::7].shape)).round(1)
    weights, shapes = leave_one_out_weights(values, efficiency)
    with np.errstate(all="ignore"):
        expected, expected_shapes = array_stats.psislw(values, r_eff=efficiency, axis=-1)
    np.testing.assert_allclose(shapes, expected_shapes, rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(np.sort(weights), np.sort(expected), rtol=1e-7, atol=1e-9)


def test_weights_that_tie_at_the_top_stay_as_they_are():
    values = np.log([[0.5] * 100, [0.25] * 50 + [0.75] * 50])
    weights, shapes = leave_one_out_weights(values)
    np.testing.assert_allclose(np.exp(weights[:, [0, -1]]), [[0.01, 0.01], [0.015, 0.005]])
    assert shapes.tolist() == [0, 0]
