"""The batched refit, and the test of whether chains agree."""

import numpy as np
import pytest
from arviz_stats.base import array_stats

from modelcheck.stats.mixing import rhat
from modelcheck.stats.refit import estimate_curvature, refit


def test_rhat_matches_arviz():
    rng = np.random.default_rng(0)
    draws = np.stack(
        [rng.standard_cauchy((4, 100)), rng.poisson(np.arange(1, 5)[:, None], (4, 100))], -1
    )
    expected = array_stats.rhat(draws, chain_axis=0, draw_axis=1, method="z_scale")
    assert rhat(draws) == pytest.approx(expected)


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
