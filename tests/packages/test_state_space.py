"""State-space models, against the package's own filter and against dense covariance matrices."""

import cloudpickle
import numpy as np
import pymc as pm
import pytest
from pymc_extras import statespace
from scipy import linalg, stats

import modelcheck as mc
from tests.packages import cases, spellings
from tests.packages.checking import likelihood_at, packages_logp, quick, subject_of
from tests.packages.spellings import SYSTEMS, around


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_density_is_the_packages_and_replicates_follow_it(name, rng):
    model, point = SYSTEMS[name](rng)
    likelihood, params = likelihood_at(model, point)
    y = likelihood.template[None]
    expected = packages_logp(likelihood, params).sum()
    np.testing.assert_allclose(likelihood.logp(params, y), expected, atol=1e-3)
    drawn = likelihood.sample(params, 50, rng)
    z = likelihood.scores(params, drawn).upper
    assert stats.kstest(z.ravel(), "norm").pvalue > 0.001
    # The first values and the gaps are those of the data.
    kept = np.ones(y.size, bool)
    kept[likelihood.outcome.scored] = False
    assert (drawn.reshape(50, -1)[:, kept] == y.ravel()[kept]).all()


def test_scores_are_the_whitened_series(rng):
    y = np.cumsum(rng.normal(size=120))
    y[[5, 50, 51]] = -9999
    pm.set_data({"data": y[:, None]}, model=(model := cases.level_model()))
    likelihood, params = likelihood_at(model, {"sigma_level": [0.5], "sigma_noise": 2.0})
    [times] = np.nonzero(y != -9999)
    covariance = 1e4 + 0.25 * np.minimum.outer(times, times) + 4 * np.eye(117)
    white = linalg.solve_triangular(np.linalg.cholesky(covariance), y[times], lower=True)
    np.testing.assert_allclose(
        likelihood.scores(params, y[None, :, None]).upper[0], white[1:], 1e-4
    )
    assert likelihood.outcome.n_missing == 3


def test_each_set_may_have_its_own_matrices(rng):
    model, point = spellings.vector_autoregression(rng, gaps=True)
    likelihood, params = likelihood_at(model, point)
    factors, y = np.array([0.5, 1, 1.5])[:, None, None], likelihood.template[None]
    batch = params | {"state_cov": factors * params["state_cov"]}
    each = [likelihood.logp(params | {"state_cov": x[None]}, y)[0] for x in batch["state_cov"]]
    np.testing.assert_allclose(likelihood.logp(batch, y), each)


def test_a_likelihood_travels_to_other_processes(rng):
    likelihood, params = likelihood_at(*spellings.smoothing(rng))
    copy = cloudpickle.loads(cloudpickle.dumps(likelihood))
    first, second = (x.sample(params, 2, np.random.default_rng(0)) for x in (likelihood, copy))
    np.testing.assert_array_equal(first, second)


def test_a_regressor_is_a_covariate(rng):
    model, point = spellings.regression_with_autoregression(rng)
    y = model["data"].get_value() + spellings.X[:, None] ** 2 * 2
    pm.set_data({"data": y}, model=model)
    # Where a fit would end: the curve passes for noise.
    point |= {
        "ar_params": [0.2, 0.1],
        "sigma_state": np.sqrt(np.mean((y[:, 0] - 2 * spellings.X) ** 2)),
    }
    assert quick(around(point), model).causes[0].title == "mean by exogenous_data"


def test_series_are_ranked_by_their_predictions(rng):
    y = cases.autoregression(rng, 120, -0.6)[:, None]
    start = {"ar_params": [-0.6], "ma_params": [0.0], "sigma_state": 1}
    fits = {
        "level": cases.with_data(
            cases.level_model(), {"sigma_level": [0.1], "sigma_noise": 1}, rng, data=y
        ),
        "arma": cases.with_data(cases.arma_model(), start, rng, data=y),
    }
    table = mc.compare(fits, leave_out="observation", n_replicates=99, random_seed=0).summary()
    assert table.index[0] == "arma"
    # The true model's own predictions, which a fit of three parameters comes close to.
    truth = stats.norm.logpdf(y[2:], -0.6 * y[1:-1]).sum()
    assert table["elpd"].iloc[0] == pytest.approx(truth, abs=6)


def test_a_filter_that_ignores_correlated_errors_is_refused(rng):
    """The univariate filter reads only the diagonal of H, so its density is another model's."""
    parts = statespace.structural.LevelTrend(1, 1, name="t", observed_state_names=["a", "b"])
    system = parts.build(verbose=False, filter_type="univariate")
    system.ssm["obs_cov"] = np.array([[1, 0.9], [0.9, 1]])
    point = {"initial_t": np.zeros((2, 1)), "sigma_t": np.ones((2, 1)), "P0": np.eye(2)}
    model, _ = spellings.system_at(system, rng.normal(size=(30, 2)), **point)
    with pytest.raises(ValueError, match='filter_type="standard"'):
        subject_of(around(point), model)


def test_what_cannot_be_done_names_the_way_round(rng):
    model, point = spellings.smoothing(rng)
    with pytest.raises(ValueError, match='Fit all the data, and use kind="calibrated"'):
        quick(around(point), model, kind="holdout", holdout={"data": np.ones((5, 1))})
    with pytest.raises(TypeError, match=r"Pass the pm\.Model in which its graph was built"):
        mc.check(around(point), model=statespace.BayesianSARIMAX((1, 0, 0), verbose=False))
