import arviz as az
import numpy as np
import pytest
from scipy import signal, stats

from modelcheck.stats.effective_draws import bulk_ess, stickiness
from modelcheck.stats.envelopes import Forecast, envelope
from modelcheck.stats.scores.normal import Scores
from modelcheck.stats.summaries import equal_bins, kaplan_meier, quantiles, score_quantiles
from tests.bounds import assert_false_alarms


@pytest.mark.parametrize("law", ["standard_normal", "standard_exponential", "standard_cauchy"])
def test_a_new_curve_leaves_the_band_one_time_in_twenty(law):
    rng, stays = np.random.default_rng(0), []
    for _ in range(1500):
        new, *others = getattr(rng, law)((101, 12)).cumsum(axis=1)
        band = envelope(*Forecast({})(np.array(others)), 0.0, 0.95)
        stays.append(((band.lower <= new) & (new <= band.upper)).all())
    assert_false_alarms(stays)


def test_the_forecast_is_that_of_least_squares_and_ignores_the_data():
    rng = np.random.default_rng(0)
    shift, curves = rng.normal(size=(1, 61, 2)), rng.normal(size=(60, 3))
    forecast, errors = Forecast({"shift": shift, "score": shift, "gradient": 0 * shift})(curves)
    design = np.column_stack([np.ones(61), shift[0]])
    np.testing.assert_allclose(forecast, design[0] @ np.linalg.lstsq(design[1:], curves)[0], 1e-4)
    assert errors.shape == curves.shape


def test_kaplan_meier_is_scipys():
    rng = np.random.default_rng(0)
    steps, censored = rng.integers(12, size=(2, 80)), rng.random((2, 80)) < 0.3
    groups = np.arange(80) % 2
    found = kaplan_meier(np.minimum(steps, 10), censored, 10, groups)
    for i, group in np.ndindex(2, 2):
        data = stats.CensoredData.right_censored(steps[i, group::2], censored[i, group::2])
        np.testing.assert_allclose(found[i, group], stats.ecdf(data).sf.evaluate(np.arange(10)))


def test_quantiles_are_numpys():
    values, levels = np.random.default_rng(0).normal(size=(3, 400)), np.array([0.01, 0.3, 0.9])
    expected = np.quantile(values, levels, axis=1).T
    binned = score_quantiles(Scores.from_normal(values).histogram, levels[1:])
    np.testing.assert_allclose(binned, expected[:, 1:], atol=0.1)
    np.testing.assert_allclose(quantiles(values, levels), expected)


def test_bins_are_never_empty_and_keep_ties_together():
    x = np.r_[np.zeros(70), np.arange(30.0), np.full(50, 99)]
    codes = equal_bins(x, 10)
    assert np.bincount(codes).all()
    assert (np.diff(codes) >= 0).all()
    assert np.ptp(codes[x == 0]) == np.ptp(codes[x == 99]) == 0


def test_the_effective_size_is_arvizs_and_the_slowest_column_is_found():
    noise = np.random.default_rng(0).normal(size=(4, 500, 4))
    draws = np.stack(
        [signal.lfilter([1], [1, -rho], noise[..., i]) for i, rho in enumerate((0, 0.9, 0.5))], 2
    )
    assert stickiness(draws).argmax() == 1
    for chains in np.moveaxis(draws, 2, 0):
        assert bulk_ess(chains) == pytest.approx(float(az.ess(chains, method="bulk")), rel=0.02)
