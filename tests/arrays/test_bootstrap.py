import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import modelcheck as mc
from modelcheck.stats.resampling.bootstrap_weights import weighted_statistic
from modelcheck.stats.resampling.serial import autocorrelations, kept_share
from modelcheck.stats.resampling.statistics import sample_statistic
from tests.bounds import CHANCE, assert_false_alarms
from tests.studies.resampling import covers, series

X, Y = np.random.default_rng(0).exponential(size=(2, 40))
LONG = np.random.default_rng(1).lognormal(size=600)
UNEVEN = np.repeat(np.arange(16), [1, 2, 3, 4] * 4)


def run(data, statistic="mean", **options):
    return mc.bootstrap(data, statistic, **{"random_seed": 0, "ci_prob": 0.9} | options)


def difference(x, y, axis):
    return x.mean(axis) - y.mean(axis)


@pytest.mark.parametrize("method", ["bca", "percentile", "basic"])
@pytest.mark.parametrize(
    ("data", "name", "function", "options"),
    [
        ((X,), "mean", np.mean, {}),
        ((LONG,), "mean", np.mean, {}),
        ((X,), "std", np.std, {"alternative": "less"}),
        ((X, Y[:15]), "mean_difference", difference, {"alternative": "greater"}),
        ((X, Y), "mean_difference", difference, {"paired": True}),
        (
            (X, X + Y),
            "correlation",
            lambda x, y, axis: stats.pearsonr(x, y, axis=axis)[0],
            {"paired": True},
        ),
    ],
)
def test_intervals_agree_with_scipys(data, name, function, options, method):
    ours = run(data, name, method=method, **options)
    theirs = stats.bootstrap(
        data, function, method=method, confidence_level=0.9, rng=0, batch=500, **options
    )
    # The Monte Carlo error of a difference between two limits is about 0.04 standard errors.
    assert ours.confidence_interval == pytest.approx(
        tuple(theirs.confidence_interval), abs=0.16 * theirs.standard_error
    )
    assert ours.standard_error == pytest.approx(theirs.standard_error, rel=0.04)


@pytest.mark.parametrize("data", [(X,), (X, Y[:15])])
def test_bca_equals_scipys_on_the_same_resamples(data):
    function = np.std if len(data) == 1 else difference
    ours = run(data, function)
    earlier = stats.bootstrap(data, function, n_resamples=2, method="basic")
    earlier.bootstrap_distribution = ours.distribution.values
    theirs = stats.bootstrap(
        data, function, n_resamples=0, bootstrap_result=earlier, confidence_level=0.9
    )
    assert ours.confidence_interval == pytest.approx(tuple(theirs.confidence_interval), rel=1e-9)


@pytest.mark.parametrize("n", [20, 1000])
@pytest.mark.parametrize("statistic", ["mean", np.mean])
def test_variance_of_a_bernoulli_mean(n, statistic):
    result = run((np.arange(n) < 0.3 * n,), statistic, n_resamples=20_000)
    assert result.standard_error**2 == pytest.approx(0.3 * 0.7 / n, rel=0.04)
    assert (result.distribution == np.round(result.distribution * n) / n).all()


def test_bias_of_the_variance():
    result = run((X[:10],), "var", n_resamples=100_000)
    assert result.bias == pytest.approx(-X[:10].var() / 10, abs=4 * result.standard_error / 316)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("mean, normal, n = 100", "bca"),
        ("mean, normal, n = 100", "bayesian"),
        ("mean, exponential, n = 30", "studentized"),
        ("median, normal, n = 101", "percentile"),
        ("correlation, n = 50", "bca"),
        ("mean, 20 strata of 2", "bca"),
        ("mean, 4 clusters of 5", "bca"),
        ("mean, 10 clusters of 5", "bca"),
        ("mean, 10 clusters of 5", "studentized"),
        ("mean, 30 clusters of 1 to 15", "bca"),
        ("mean, AR(0.5), n = 300", "bca"),
        ("max(mean, 0), n = 30, true value 0.2", "bca"),
        ("maximum, uniform, 20 of 400", "basic"),
    ],
)
def test_coverage(name, method):
    # A miss is a false alarm of the test that the interval inverts.
    assert_false_alarms(covers(name, method, 300, 399))


@pytest.mark.parametrize("statistic", ["mean", np.mean])
def test_standard_errors_of_designs_match_their_formulas(statistic):
    labels = np.arange(40) % 10
    groups = pd.Series(X).groupby(labels)
    clustered = run((X,), statistic, clusters=labels.astype(str))
    assert clustered.standard_error == pytest.approx(groups.mean().sem(), rel=0.03)
    stratified = run((X + 100 * labels,), statistic, strata=labels)
    assert stratified.standard_error == pytest.approx(np.sqrt(groups.var().mean() / 40), rel=0.03)
    means = np.mean([np.roll(X, lag) for lag in range(4)], axis=0)
    blocked = run((X,), statistic, block_size=4)
    assert blocked.distribution.values.std() == pytest.approx(means.std() / np.sqrt(10), rel=0.03)
    fewer = run((LONG,), statistic, resample_size=60)
    assert fewer.distribution.values.std() == pytest.approx(LONG.std() / np.sqrt(60), rel=0.04)
    assert fewer.standard_error == pytest.approx(LONG.std() / np.sqrt(600), rel=0.04)


def test_very_many_strata():
    result = run(
        (np.tile([0, 1], 600) + np.arange(1200) // 2,),
        strata=np.arange(1200) // 2,
        n_resamples=1999,
    )
    assert result.standard_error == pytest.approx(np.sqrt(0.5 / 1200), rel=0.06)


def test_a_long_series_gets_its_long_run_variance():
    x = series(np.random.default_rng(2), 20_000, 0.8)
    assert autocorrelations(x)[:6] == pytest.approx(0.8 ** np.arange(6), abs=0.04)
    assert kept_share(0.8 ** np.arange(20_000), 100) == pytest.approx(1 - 1.6 / 36, abs=0.001)
    assert run((x,), block_size="auto").standard_error == pytest.approx(
        3 / np.sqrt(20_000), rel=0.25
    )


@pytest.mark.parametrize("method", ["bca", "studentized"])
@pytest.mark.parametrize(
    "options",
    [{}, {"clusters": UNEVEN}, {"clusters": UNEVEN, "strata": UNEVEN % 2}, {"block_size": 3}],
)
def test_the_shortcut_for_means_equals_the_general_path(options, method):
    options = options | {"method": method, "n_resamples": 60, "paired": True}
    named = run((X, Y), "mean_difference", **options)
    if method == "studentized" and len(options) == 3:
        options["standard_error"] = lambda x, y: stats.sem(x - y)
    if method == "studentized" and "clusters" in options:
        general = run((X, Y), difference, **options)
    else:
        general = run((X, Y), lambda x, y: x.mean() - y.mean(), **options)
    assert named.confidence_interval == pytest.approx(general.confidence_interval)


def test_studentized_interval_of_normal_data_is_students():
    x = stats.norm.ppf((np.arange(20) + 0.5) / 20)
    expected = tuple(stats.t(19, 0, stats.sem(x)).interval(0.9))
    for statistic in ("mean", np.mean):
        result = run((x,), statistic, method="studentised", n_resamples=4999)
        assert result.confidence_interval == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize("statistic", ["mean", np.average, lambda x, weights: x @ weights])
def test_bayesian_bootstrap_of_a_share_is_beta(statistic):
    result = run(([1] * 3 + [0] * 9,), statistic, method="bayesian", n_resamples=3000)
    assert stats.kstest(result.distribution, stats.beta(3, 9).cdf).pvalue > CHANCE


def test_bayesian_weights_follow_the_design():
    x = np.repeat([1, 1, 1, 0, 0, 0, 0, 0], 3)
    clustered = run((x,), method="bayesian", clusters=np.arange(24) // 3)
    assert stats.kstest(clustered.distribution, stats.beta(3, 5).cdf).pvalue > CHANCE
    stratified = run((x,), method="bayesian", strata=np.arange(24) < 12)
    assert stats.kstest(2 * stratified.distribution, stats.beta(9, 3).cdf).pvalue > CHANCE
    two = run((X, Y), "mean_difference", method="bayesian")
    assert two.standard_error**2 == pytest.approx((X.var() + Y.var()) / 41, rel=0.06)


@pytest.mark.parametrize(
    "key",
    [
        *["mean", "median", "var", "std", "iqr", "mad", "skewness", "kurtosis", "zeros"],
        0.25,
        "median_difference",
        "correlation",
    ],
)
def test_whole_weights_are_repeated_rows(key):
    repeats = np.array([1, 3, 2, 1, 4, 1, 2, 2, 1])
    data = [np.r_[0, X[:8]], Y[:9]][: 2 if key in ("median_difference", "correlation") else 1]
    plain = sample_statistic(key, len(data), None, 0, None).function
    expected = plain(*(x.repeat(repeats) for x in data))
    assert weighted_statistic(key)(*data, weights=repeats / 17) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("values", "statistic", "method", "given"),
    [
        ([0.1] * 30, "mean", "bca", "point"),
        ([0.1] * 30, np.mean, "studentized", "point"),
        ([1, 2] + [3] * 6 + [4] * 8 + [5] * 5, "median", "bca", "bias-corrected"),
        ([3] * 4 + [4] * 4 + [5] * 13, "median", "bca", "percentile"),
        (X, "min", "bca", "basic"),
        (LONG, np.ptp, "bca", "basic"),
        ([0] * 19 + [1], "mean", "studentized", "percentile"),
    ],
)
def test_undefined_intervals_fall_back_by_name(values, statistic, method, given):
    with pytest.warns(UserWarning, match=f"A {given} interval is given instead of {method}"):
        result = run((values,), statistic, method=method, n_resamples=999)
    low, high = result.confidence_interval
    assert result.method == given
    assert given in str(result)
    assert -np.inf < low <= result.estimate <= high < np.inf


def test_bca_of_a_million_values_is_linear():
    x, seen = np.random.default_rng(3).exponential(size=10**6), []
    tracemalloc.start()
    result = run((x,), n_resamples=99)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * x.nbytes
    assert result.method == "bca"
    assert result.standard_error == pytest.approx(0.001, rel=0.3)
    for n in (2000, 20_000):
        seen.append(0)
        run((x[:n],), lambda v: (seen.append(seen.pop() + len(v)), v.mean())[1], n_resamples=99)
    assert seen[1] == pytest.approx(10 * seen[0], rel=0.01)


@given(
    st.lists(st.integers(0, 5), min_size=3, max_size=12),
    st.sampled_from(["mean", "median", "max", "std"]),
    st.sampled_from(["bca", "percentile", "basic"]),
    st.sampled_from([1e-12, 0.1, 1e12]),
)
def test_intervals_are_finite_and_follow_the_units(values, statistic, method, scale):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        plain, scaled = (
            run((np.array(values) * s,), statistic, method=method, n_resamples=199)
            for s in (1, scale)
        )
    assert plain.ci_low <= plain.ci_high
    assert np.divide(scaled.confidence_interval, scale) == pytest.approx(
        plain.confidence_interval, abs=1e-7
    )


def test_tables_keep_their_labels_and_survive_saving(tmp_path):
    table = pd.DataFrame({"a": X, "b/c": Y})
    result = run((table,))
    assert result.summary().loc["b/c", "ci_low"] == pytest.approx(run((Y,)).ci_low, rel=0.02)
    assert "b/c" in str(result)
    array = xr.DataArray(table.values.T, dims=["kind", "obs"], coords={"kind": ["u", "v"]})
    assert run((array,), axis=1).estimate.sel(kind="v") == pytest.approx(Y.mean())
    for saved in (result, run((X,), alternative="less")):
        saved.to_datatree().to_netcdf(tmp_path / "result.nc")
        assert mc.from_datatree(xr.load_datatree(tmp_path / "result.nc")) == saved


def test_a_function_of_rows_may_return_an_array():
    result = run((np.c_[X, 2 * X + Y],), lambda t: np.polyfit(t[:, 0], t[:, 1], 1), n_resamples=199)
    paired = run((X, 2 * X + Y), lambda x, y: np.polyfit(x, y, 1), n_resamples=199, paired=True)
    assert result.distribution.shape == (2, 199)
    assert result.ci_low[0] < 2 < result.ci_high[0]
    assert result.estimate.values == pytest.approx(paired.estimate.values)
    quartiles = run((X,), lambda x, axis: np.quantile(x, [0.25, 0.75], axis=axis), method="basic")
    assert quartiles.ci_high[1] == run((X,), 0.75, method="basic").ci_high


def test_containers_batch_and_executor_do_not_change_the_result():
    expected = run((X,), np.std)
    assert all(run((wrap(X),), np.std) == expected for wrap in (list, pd.Series, xr.DataArray))
    assert run((X,), np.std, batch=500) == expected
    with ThreadPoolExecutor(2) as executor:
        assert run((np.tile(LONG, 3),), executor=executor) == run((np.tile(LONG, 3),))
    unseeded = mc.bootstrap((X,), "mean")
    assert unseeded.ci_prob == 0.89
    assert mc.bootstrap((X,), "mean", random_seed=unseeded.random_seed) == unseeded


def test_few_clusters_are_doubted():
    with pytest.warns(UserWarning, match="very few independent units"):
        run((X,), clusters=np.arange(40) % 3)


@pytest.mark.parametrize(
    ("data", "statistic", "options", "message"),
    [
        ((np.r_[X[:3], np.nan],), "mean", {}, r"data\[0\] has 1 NaN.*position 3"),
        ((X,), lambda x: np.nan, {}, "observed data has 1 NaN"),
        (([1, 2, 3], [1, 3, 2]), "correlation", {}, "resamples has .* NaN.*position"),
        (list(X), "mean", {}, "one number, not a sample"),
        (([1.0],), "mean", {}, "at least 2"),
        ((X,), "mean", {"ci_prob": 95}, "ci_prob=95"),
        ((X,), "mean", {"method": "abc"}, "method='abc'"),
        ((X,), "mean", {"axis": 1}, "axis=1"),
        ((X,), np.mean, {"method": "bayesian"}, "no weights"),
        ((X,), "max", {"method": "bayesian"}, "no weighted form"),
        ((X,), "mean", {"strata": UNEVEN}, "row 0 with no other row"),
        ((X,), "mean", {"clusters": [0] * 40}, "two clusters"),
        ((X,), "mean", {"clusters": UNEVEN, "strata": np.arange(40) % 2}, "different strata"),
        ((X, Y), "welch_t", {"clusters": (UNEVEN, UNEVEN)}, "different samples"),
        ((X,), "mean", {"clusters": UNEVEN, "block_size": 2}, "cannot be combined"),
        ((X,), "mean", {"resample_size": 41}, "resample_size=41"),
        ((X, Y[:9]), "welch_t", {"resample_size": 5}, "fraction"),
        ((X, Y[:9]), "welch_t", {"paired": True}, "cannot be paired"),
        ((X,), lambda x: "a", {}, "real numbers"),
    ],
)
def test_bad_input_is_named(data, statistic, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run(data, statistic, **options)
