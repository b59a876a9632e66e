"""The case studies' own models and statistic, against independent calculations."""

from itertools import product

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from case_studies import boltzmann, gp_search, held_out
from tests.bounds import CHANCE, assert_false_alarms, assert_power


def test_clamped_gibbs_sampling_matches_enumeration():
    rng = np.random.default_rng(0)
    weights, visible_bias, hidden_bias = (rng.normal(size=s) for s in [(5, 2), 5, 2])
    rbm = boltzmann.RBM(weights, visible_bias, hidden_bias, n_labels=2)
    states = np.array([(*bits, 0, 1) for bits in product((0, 1), repeat=3)])
    mass = np.exp(states @ visible_bias) * (1 + np.exp(states @ weights + hidden_bias)).prod(axis=1)
    chains = np.tile(states[0], (4000, 1))
    for _ in range(30):
        chains = rbm.gibbs(chains, rng)
    counts = (chains[:, None] == states).all(axis=2).sum(axis=0)
    assert stats.chisquare(counts, 4000 * mass / mass.sum()).pvalue > CHANCE


@pytest.mark.parametrize(
    ("train", "size"), [(boltzmann.train_rbm, 16), (boltzmann.train_dbn, (16, 16))]
)
def test_training_learns_the_pattern_of_each_label(train, size):
    rng = np.random.default_rng(0)
    labels = np.eye(2, dtype="float32").repeat(200, axis=0)
    # Noiseless patterns would make modes that no Gibbs chain can leave.
    images = boltzmann.bernoulli(0.2 + 0.6 * labels.repeat(4, axis=1), rng)
    model = train(images, labels, size, epochs=100, steps=3, rng=rng)
    errors = (model.sample(labels, 200, rng) - images).reshape(2, 200, -1)
    assert np.abs(errors.mean(axis=1)).mean() < 0.1


def test_gp_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    structure = (("LIN", "PER", "SE"), ("WN", "LIN", "LIN"), ("SE",), ("WN",))
    theta, x, y = rng.normal(size=11) / 2, rng.normal(size=25), rng.normal(size=25)
    arguments = structure, gp_search.Inputs.of(x), y
    numeric = optimize.approx_fprime(theta, lambda at: gp_search.loss(at, *arguments)[0], 1e-6)
    np.testing.assert_allclose(gp_search.loss(theta, *arguments)[1], numeric, atol=1e-3)


def test_gp_predictions_match_scikit_learn():
    rng = np.random.default_rng(0)
    x, y, new = stats.zscore(rng.normal(size=30)), rng.normal(5, 3, 30), rng.normal(size=6)
    theta = np.log([2.0, 0.7, 0.9, 1.3 ** (1 / gp_search.PERIOD_UNIT), 0.1])
    mean, covariance = gp_search.Fit(x, y, (("SE", "PER"), ("WN",)), theta).predict(new)
    kernel = 1 + 2 * kernels.RBF(0.7) * kernels.ExpSineSquared(0.9, 1.3) + kernels.WhiteKernel(0.1)
    peer = GaussianProcessRegressor(kernel, optimizer=None, normalize_y=True).fit(x[:, None], y)
    expected = peer.predict(new[:, None], return_cov=True)
    np.testing.assert_allclose(mean, expected[0], atol=1e-3)
    np.testing.assert_allclose(covariance, expected[1], atol=1e-3)


def test_search_finds_a_cycle_only_where_there_is_one():
    x, noise = np.arange(80.0), np.random.default_rng(0).normal(size=80)
    assert str(gp_search.search(x, 3 * np.sin(x) + noise, depth=3)[-1]) == "PER + WN"
    assert str(gp_search.search(x, noise, depth=3)[-1]) == "WN"


def test_mmd_on_a_grid_matches_the_closed_form():
    rng = np.random.default_rng(0)
    (x, y, mean), variance = 3 * rng.normal(size=(3, 40)), rng.exponential(size=40)

    def expected_kernel(a, b, extra):
        terms = np.exp(-((x[:, None] - x) ** 2) / 2 - (a[:, None] - b) ** 2 / (2 + 2 * extra))
        return np.mean(terms / np.sqrt(1 + extra))

    exact = expected_kernel(y, y, 0) - 2 * expected_kernel(y, mean, variance)
    exact += expected_kernel(mean, mean, variance[:, None] + variance)
    mmd = held_out.mmd_to_predictions(x, mean, variance, (-20, 20))
    assert mmd(y) == pytest.approx(exact, rel=1e-3)


def test_pairs_pvalue_false_alarms_and_power():
    rng, x = np.random.default_rng(0), np.linspace(0, 6, 40)
    covariance = 0.1 * np.exp(-((x[:, None] - x) ** 2)) + 0.1 * np.eye(40)

    def pvalues(shift, count):
        sets = rng.multivariate_normal(np.sin(x) + shift, covariance, count)
        return [
            held_out.pairs_pvalue(x, y, np.sin(x), covariance, n_replicates=99, random_seed=i)
            for i, y in enumerate(sets)
        ]

    assert_false_alarms(pvalues(0, 150))
    assert_power(pvalues(1, 15), 0.9)
