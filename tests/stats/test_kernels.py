"""Kernels, bandwidths, blocked sums and Stein operators against plain calculations."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist, pdist

from modelcheck.stats.kernels import quadratic_forms as forms
from modelcheck.stats.kernels.bandwidths import Ladder, choose_bandwidths
from modelcheck.stats.kernels.features import whitener
from modelcheck.stats.kernels.radial import KERNELS, kernel_root
from modelcheck.stats.kernels.scaling import principal_axes
from modelcheck.stats.stein.operators import SteinRows, step_weights, taper_scores

FORMULAS = {
    "gaussian": lambda r: np.exp(-(r**2) / 2),
    "laplace": lambda r: np.exp(-r),
    "imq": lambda r: (1 + r**2) ** -0.5,
}
IMQ = KERNELS["imq"]


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_follow_their_formulas_in_every_batch(name):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 5, 3)), rng.normal(size=(4, 3))
    expected = [FORMULAS[name](cdist(part, b) / 0.7) for part in a]
    np.testing.assert_allclose(KERNELS[name](a, b, 0.7), expected, rtol=1e-10)


@pytest.mark.parametrize("name", KERNELS)
def test_root_reproduces_the_matrix_to_its_tolerance(name):
    grid = np.linspace(-4, 4, 65)
    matrix, root = FORMULAS[name](abs(grid[:, None] - grid)), kernel_root(KERNELS[name], grid + 1e8)
    assert np.linalg.norm(matrix - root @ root.T, 2) <= 1e-4 * np.linalg.norm(matrix, 2)


def test_nystrom_features_approach_the_kernel():
    x, landmarks = np.random.default_rng(0).uniform(-2, 2, (2, 128, 2))
    features = IMQ(x, landmarks, 1.5) @ whitener(IMQ, landmarks, 1.5)
    np.testing.assert_allclose(features @ features.T, IMQ(x, x, 1.5), atol=0.01)


@pytest.mark.parametrize("gap", [0, 7])
def test_blocked_forms_equal_whole_ones(gap, monkeypatch):
    monkeypatch.setattr(forms, "TILE_COLUMNS", 256)
    rng = np.random.default_rng(0)
    matrix, weights = rng.normal(size=(700, 700)), rng.normal(size=(5, 700))
    matrix += matrix.T
    found = forms.quadratic_forms(
        lambda i, j: [matrix[i, j].copy()], 1, weights, forms.Work(0), gap
    )
    far = np.triu(matrix, gap + 1) + np.tril(matrix, -gap - 1)
    np.testing.assert_allclose(found.values[0], np.diag(weights @ far @ weights.T))
    np.testing.assert_allclose(found.product[0], far @ weights[0])
    np.testing.assert_allclose(found.diagonal[0], matrix.diagonal())


def test_median_rule_uses_positive_distances():
    rng = np.random.default_rng(0)
    points = np.where(rng.random((200, 1)) < 0.85, 0, rng.normal(size=(200, 1)))
    distances = pdist(points)
    found = choose_bandwidths(points, "median", rng, Ladder())
    assert found == pytest.approx([np.median(distances[distances > 0])])


@pytest.mark.parametrize("rule", [None, "median", "cv"])
def test_no_bandwidth_falls_below_the_spacing_of_tied_data(rule):
    rng = np.random.default_rng(0)
    assert choose_bandwidths(0.25 * rng.poisson(3, (300, 1)), rule, rng, Ladder()).min() >= 0.25


def test_cross_validation_is_near_the_best_bandwidth_for_a_normal():
    rng = np.random.default_rng(0)
    [found] = choose_bandwidths(rng.normal(size=(800, 2)), "cv", rng, Ladder())
    assert found == pytest.approx(640 ** (-1 / 6), rel=0.3)


@pytest.mark.parametrize("shape", [(50, 6), (6, 50)])
def test_principal_axes_match_the_singular_vectors(shape):
    points = np.random.default_rng(0).normal(size=shape)
    expected = np.linalg.svd(points - points.mean(axis=0))[2][:2]
    np.testing.assert_allclose(abs(expected @ principal_axes(points, 2)), np.eye(2), atol=1e-8)


def mixed_rows(x, counts):
    """A Gamma(2) column, a Beta(2, 3) column and a Poisson(2) column."""
    points = np.stack([x, x / (1 + x), counts], axis=-1)
    b = points[..., 1]
    scores = np.stack([1 / x - 1, 1 / b - 2 / (1 - b), 0 * x], axis=-1)
    drift, taper = taper_scores(points, scores, [0, 0, -np.inf], [np.inf, 1, np.inf], 1.0)
    up, down = np.zeros((2, *points.shape))
    drift[..., 2] = taper[..., 2] = 0
    for move, sign in ((up, 1), (down, -1)):
        move[..., 2] = step_weights(
            stats.poisson.logpmf(counts + sign, 2) - stats.poisson.logpmf(counts, 2)
        )
    return SteinRows(points, IMQ, drift, taper, np.array([0.0, 0.0, 1.0]), up, down)


def operate(rows, i, j, f):
    """Apply the operator for column j to f at row i, by differences."""
    x, e = rows.points[i], np.eye(3)[j]
    if rows.step[j]:
        return 2 * (rows.up[i, j] * f(x + e / 2) - rows.down[i, j] * f(x - e / 2))
    return rows.drift[i, j] * f(x) + rows.taper[i, j] * (f(x + 1e-4 * e) - f(x - 1e-4 * e)) / 2e-4


def test_stein_kernel_field_and_witness_match_numerical_derivatives():
    rng = np.random.default_rng(0)
    rows, t = mixed_rows(rng.gamma(2, size=4), np.array([0.0, 1, 1, 4])), rng.normal(size=3)
    bandwidths = np.array([0.8])

    def k(a, b):
        return FORMULAS["imq"](np.linalg.norm(a - b) / 0.8)

    def h(i, n):
        return sum(
            operate(rows, i, j, lambda a, j=j: operate(rows, n, j, lambda b: k(a, b)))
            for j in range(3)
        )

    def field(t):
        return np.array(
            [sum(operate(rows, i, j, lambda a: k(a, t)) for i in range(4)) for j in range(3)]
        )

    expected = [[h(i, n) for n in range(4)] for i in range(4)]
    np.testing.assert_allclose(next(rows.matrices(rows, bandwidths)), expected, atol=1e-6)
    np.testing.assert_allclose(next(rows.field(t[None], bandwidths))[0], field(t), atol=1e-6)
    shifts = np.diag([1e-4, 1e-4, 0.5])
    divergence = sum((field(t + s) - field(t - s))[j] / (2 * s[j]) for j, s in enumerate(shifts))
    assert next(rows.bumps(t[None], bandwidths)).sum() == pytest.approx(divergence, abs=1e-5)
    for j in range(3):
        single = operate(rows, 3, j, lambda a, j=j: k(a[j], 0.3))
        assert rows.column_field(np.array([0.3]), 0.8)[3, j, 0] == pytest.approx(single, abs=1e-6)


def test_stein_operators_broadcast_over_batches():
    rng = np.random.default_rng(0)
    x, counts = rng.gamma(2, size=(2, 5)), rng.poisson(2, (2, 5)).astype(float)
    both, second = mixed_rows(x, counts), mixed_rows(x[1], counts[1])
    t, h = rng.normal(size=(3, 3)), np.array([1.0])
    np.testing.assert_allclose(next(both.matrices(both, h))[1], next(second.matrices(second, h)))
    np.testing.assert_allclose(next(both.field(t, h))[1], next(second.field(t, h)))
    np.testing.assert_allclose(next(both.bumps(t, h))[1], next(second.bumps(t, h)))


def test_stein_identity_holds_where_the_density_does_not_vanish_at_its_bounds():
    nodes, weights = np.polynomial.legendre.leggauss(200)
    x, weights = nodes[:, None], weights * np.exp(-((nodes - 0.5) ** 2) / 2)
    rows = SteinRows(x, IMQ, *taper_scores(x, 0.5 - x, -1.0, 1.0, 1.0))
    np.testing.assert_allclose(weights @ next(rows.matrices(rows, np.array([0.5]))), 0, atol=1e-9)
