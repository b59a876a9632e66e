"""An interval stays within the values that its statistic can take."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import modelcheck as mc
from tests.studies.resampling import floored_mean

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SCORES = stats.norm.ppf((np.arange(30) + 0.5) / 30)
DESIGNS = [
    {},
    {"method": "basic"},
    {"method": "studentized", "n_resamples": 30},
    {"clusters": np.arange(12) // 4},
    {"clusters": np.arange(12) // 6, "method": "percentile"},
    {"block_size": 4},
    {"resample_size": 8},
]


def run(data, statistic, **options):
    return mc.bootstrap(data, statistic, **{"random_seed": 0, "ci_prob": 0.95} | options)


def pearson(x, y, axis):
    x, y = (z - z.mean(axis, keepdims=True) for z in (x, y))
    return np.clip(np.vecdot(x, y) / np.sqrt(np.vecdot(x, x) * np.vecdot(y, y) + 1e-300), -1, 1)


# The data made from two normal samples, the statistic, and its range.
BOUNDED = [
    (lambda x, y: (x,), floored_mean, (0, np.inf)),
    (lambda x, y: (x,), lambda x, axis: np.abs(x.mean(axis)), (0, np.inf)),
    (lambda x, y: (x,), lambda x, axis: np.minimum(x.max(axis), 1.5), (-np.inf, 1.5)),
    (lambda x, y: (x > 1,), "mean", (0, 1)),
    (lambda x, y: (x > 1,), "max", (0, 1)),
    (lambda x, y: (x > -1, y > 1), "mean_difference", (-1, 1)),
    (lambda x, y: (np.exp(2 * x),), "var", (0, np.inf)),
    (lambda x, y: (np.round(x / 3),), "zeros", (0, 1)),
    (lambda x, y: (x, x + y / 4), pearson, (-1, 1)),
]


@pytest.mark.parametrize(("make", "statistic", "ends"), BOUNDED)
@given(seed=st.integers(0, 999), design=st.sampled_from(DESIGNS))
def test_limits_stay_in_the_range(make, statistic, ends, seed, design):
    data = make(*np.random.default_rng(seed).normal(size=(2, 12)))
    low, high = run(
        data, statistic, **{"n_resamples": 99} | design, paired=True
    ).confidence_interval
    assert ends[0] <= low <= high <= ends[1]


@pytest.mark.parametrize("method", ["bca", "basic"])
@pytest.mark.parametrize("mean", [-0.01, -0.05, -0.2])
def test_an_estimate_at_its_bound_gets_the_floored_interval_of_the_mean(mean, method):
    with pytest.warns(UserWarning, match=f"A percentile interval is given instead of {method}"):
        result = run((SCORES + mean,), floored_mean, method=method)
    upper = mean + 1.96 * SCORES.std() / np.sqrt(30)
    assert result.confidence_interval == pytest.approx((0, upper), abs=0.015)


def test_a_widened_limit_stops_at_the_bound_and_says_so():
    x, y = SCORES, SCORES + np.sin(np.arange(30)) / 2
    result = run((x, y), "correlation", clusters=np.arange(30) % 2 + (np.arange(30) > 25) * 2)
    assert result.ci_low >= -1
    assert result.ci_high == 1
    assert "A limit was cut" in str(result)


def test_an_unbounded_statistic_still_reaches_beyond_its_resamples():
    labels = np.arange(30) % 3
    x = SCORES + labels / 3
    result = run((x,), "mean", clusters=labels)
    assert result.ci_low < result.distribution.min() < result.distribution.max() < result.ci_high
    assert run((x,), np.min).ci_low < x.min()
    assert run((np.exp(x),), lambda x: np.log(x).min(), n_resamples=199).ci_low < x.min()
    species = np.random.default_rng(0).integers(80, size=60)
    richness = run((species,), lambda x: len(set(x)), n_resamples=199)
    assert richness.ci_high > richness.estimate


def test_a_statistic_may_refuse_lopsided_data():
    def fussy(x):
        if len(set(x)) < 5:
            raise np.linalg.LinAlgError("Singular matrix")
        return floored_mean(x, 0)

    assert run((SCORES - 0.05,), fussy, method="basic", n_resamples=99).ci_low == 0
