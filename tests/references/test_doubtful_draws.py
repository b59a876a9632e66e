"""Draws that mislead: unmixed chains, spare components, and arrays that are not replicates."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import modelcheck as mc
from modelcheck.stats.ranking.projection import left_out_distances, residuals
from tests.fits import linear
from tests.helpers import quick
from tests.zoo import as_fit


def stored(y, posterior, log_likelihood=None, /, **replicates):
    def group(arrays):
        return as_fit(arrays)["posterior"].to_dataset()

    tree = as_fit(posterior)
    tree["observed_data"] = xr.Dataset({"y": ("row", y)})
    tree["posterior_predictive"] = group(replicates)
    if log_likelihood is not None:
        tree["log_likelihood"] = group({"y": log_likelihood})
    return tree


@pytest.fixture
def regression(rng):
    x, noise = rng.normal(size=(2, 100))
    b = rng.normal(1 + x @ noise / (x @ x), 1 / np.sqrt(x @ x), 400)
    return x + noise, {"b": b}, np.outer(b, x), rng.normal(np.outer(b, x))


def test_the_replicates_that_were_read_are_named(regression):
    y, posterior, means, replicates = regression
    alone = mc.check(stored(y, posterior, y_pred=replicates), random_seed=0)
    beside = mc.check(stored(y, posterior, y=replicates, y_hat=means), random_seed=0)
    assert alone.pvalue == beside.pvalue
    assert "The replicates of y are posterior_predictive['y_pred']." in alone.notes
    assert "The replicates of y are posterior_predictive['y']." in beside.notes


def test_an_ambiguous_choice_is_refused(regression):
    y, posterior, means, replicates = regression
    with pytest.raises(ValueError, match=r"\['y_hat', 'y_pred'\], and any of them"):
        mc.check(stored(y, posterior, y_hat=means, y_pred=replicates))


def test_fitted_values_are_not_taken_for_replicates(regression):
    y, posterior, means, _ = regression
    for arrays in ({"y_hat": means}, {"y_pred": np.exp(means)}, {"y": 0 * means + y}):
        with pytest.raises(ValueError, match="no noise of its own"):
            mc.check(stored(y, posterior, **arrays))


def test_a_log_likelihood_with_two_values(regression, rng):
    y, posterior, means, replicates = regression
    terms = -0.5 * (y - means) ** 2
    terms[:, :10] = -1.0 - 0.1 * (rng.random((400, 10)) < np.linspace(0.02, 0.9, 10))
    result = mc.check(stored(y, posterior, terms, y=replicates), random_seed=0)
    assert "The data are scored with leave-one-out weights." in result.notes


@pytest.mark.parametrize("kind", ["posterior", "plugin", "holdout", "stored"])
@pytest.mark.parametrize("apart", [0, 3])
def test_unmixed_chains_are_named(kind, apart, rng):
    y = rng.normal(size=80)
    fit, model = linear({}, y)
    fit["posterior"]["a"].values[0] += apart
    if kind == "stored":
        a = fit["posterior"]["a"].values.ravel()
        result = mc.check(stored(y, {"a": a}, y=rng.normal(a[:, None], 1, (400, 80))))
    else:
        holdout = {"response": rng.normal(size=30)} if kind == "holdout" else None
        result = quick(fit, model, rng, kind=kind, holdout=holdout)
    assert any("chains disagree" in note for note in result.notes) == bool(apart)
    assert result.calibration == "approximate" or not apart


def test_spare_components_are_no_conflict(rng):
    """The data all come from the first component, so the others keep their prior."""
    y, size, k = rng.normal(size=150), 400, 8
    with pm.Model() as model:
        weights = pm.math.softmax(
            pm.math.concatenate([[0.0], -8 - pm.Exponential("depth", 0.02, shape=k - 1)])
        )
        pm.NormalMixture("y", weights, pm.Normal("centres", 0, 1, shape=k), 1, observed=y)
    centres = rng.normal(size=(size, k))
    centres[:, 0] = rng.normal(y.sum() / 151, 151**-0.5, size)
    fit = as_fit({"depth": rng.exponential(50, (size, k - 1)), "centres": centres})
    for seed in range(3):
        [conflict] = [
            f for f in quick(fit, model, seed).findings if f.diagnosis == "prior conflict"
        ]
        assert conflict.effect < 5
        assert conflict.pvalue > 0.05


@given(st.integers(0, 150), st.integers(0, 99))
def test_regressors_of_any_size_leave_finite_residuals(power, seed):
    rng = np.random.default_rng(seed)
    regressors = rng.normal(size=(60, 6))
    regressors[:2, :4] *= 10.0**power
    assert np.isfinite(residuals(rng.normal(size=(60, 2)), regressors)).all()


@pytest.mark.parametrize("width", [3, 20])
def test_left_out_distances_are_those_of_a_loop(width, rng):
    sample = rng.standard_t(3, (30, width))

    def distance(i):
        others = np.delete(sample, i, axis=0)
        covariance, offset = np.cov(others.T, ddof=0), sample[i] - others.mean(axis=0)
        covariance = covariance if width == 3 else np.diag(np.diag(covariance))
        return offset @ np.linalg.solve(covariance, offset)

    np.testing.assert_allclose(left_out_distances(sample), [distance(i) for i in range(30)])
