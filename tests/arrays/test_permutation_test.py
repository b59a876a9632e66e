import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, permutations, product

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import modelcheck as mc
from modelcheck.runtime.executors import local_cores
from tests.bounds import CHANCE, assert_false_alarms, assert_power
from tests.studies.resampling import TESTS, pvalues

X, Y, Z = np.random.default_rng(0).normal(size=(3, 40))
BY_SCIPY = {
    "mean_difference": lambda x, y, axis: x.mean(axis) - y.mean(axis),
    "median_difference": lambda x, y, axis: np.median(x, axis) - np.median(y, axis),
    "welch_t": lambda x, y, axis: stats.ttest_ind(x, y, axis=axis, equal_var=False).statistic,
    "correlation": lambda x, y, axis: stats.pearsonr(x, y, axis=axis).statistic,
    "mean": np.mean,
    "autocorrelation": lambda x, axis: (
        np.mean(stats.zscore(x, axis)[..., 1:] * stats.zscore(x, axis)[..., :-1], axis)
        * (1 - 1 / x.shape[-1])
    ),
}


def anova(*samples, axis):
    return stats.f_oneway(*samples, axis=axis).statistic


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
@pytest.mark.parametrize(
    ("data", "statistic", "kind"),
    [
        ((X[:5], Y[:7]), "mean_difference", "independent"),
        ((X[:6].round(), Y[:5].round()), "median_difference", "independent"),
        ((X[:7], Y[:4]), "welch_t", "independent"),
        ((X[:3], Y[:2], Z[:3]), anova, "independent"),
        ((X[:8], Y[:8]), "mean_difference", "samples"),
        ((X[:8],), "mean", "samples"),
        ((X[:3], Y[:3], Z[:3]), anova, "samples"),
        ((X[:4], Y[:4]), "correlation", "pairings"),
        ((X[:6],), "autocorrelation", "pairings"),
        ((X[:3], Y[:3], Z[:3]), lambda x, y, z, axis: (x * y * z).sum(axis), "pairings"),
    ],
)
def test_enumerated_pvalues_equal_scipys(data, statistic, kind, alternative):
    options = {"permutation_type": kind, "alternative": alternative, "n_resamples": np.inf}
    ours = mc.permutation_test(data, statistic, **options)
    theirs = stats.permutation_test(data, BY_SCIPY.get(statistic, statistic), **options)
    assert ours.pvalue == pytest.approx(theirs.pvalue, rel=1e-12)
    assert ours.statistic == pytest.approx(theirs.statistic)
    assert (ours.mcse, ours.calibration) == (0, "exact")


def test_strata_give_the_product_of_hypergeometric_laws():
    x, y = [1, 1, 1, 0, 1, 1, 0], [0, 0, 1, 0, 0, 1]
    strata = list("aaaabbb"), list("aaabbb")
    law = np.convolve(*(stats.hypergeom(*c).pmf(range(5)) for c in [(7, 4, 4), (6, 3, 3)]))
    result = mc.permutation_test((x, y), "mean_difference", strata=strata, alternative="greater")
    assert result.pvalue == pytest.approx(law[5:].sum())


def test_uneven_clusters_match_a_plain_enumeration():
    labels = np.array([2, 0, 1, 0, 2, 2, 5, 3, 4, 4, 3, 3, 3])
    v, w = X[:13], Y[:13]

    def null(data, statistic, **options):
        result = mc.permutation_test(data, statistic, clusters=labels, **options)
        return np.sort(result.null_distribution)

    splits = [np.isin(labels, chosen) for chosen in combinations(range(6), 3)]
    expected = sorted(v[s].mean() - v[~s].mean() for s in splits)
    assert null((v[:6], v[6:]), "mean_difference") == pytest.approx(expected)
    expected = sorted(np.mean((v - w) * np.array(s)[labels]) for s in product([1, -1], repeat=6))
    assert null((v, w), "mean_difference", permutation_type="samples") == pytest.approx(expected)
    expected = sorted(np.corrcoef(np.array(p)[labels], v)[0, 1] for p in permutations(w[:6]))
    assert null((w[labels], v), "correlation") == pytest.approx(expected)
    assert null((v, w[labels]), "correlation") == pytest.approx(expected)


def test_association_moves_even_clusters_whole():
    result = mc.permutation_test(
        (X[:8], Y[:8]), lambda x, y: x @ y, permutation_type="pairings", clusters=np.arange(8) % 4
    )
    expected = [
        np.sum(X[:8].reshape(2, 4) * Y[:8].reshape(2, 4)[:, p]) for p in permutations(range(4))
    ]
    assert np.sort(result.null_distribution) == pytest.approx(sorted(expected))


@pytest.mark.parametrize("name", ["mean_difference", "welch_t"])
@pytest.mark.parametrize(
    ("n", "options"),
    [
        (7, {}),
        (9, {"strata": np.arange(18) % 3}),
        (12, {"clusters": np.repeat(np.arange(12), [1, 2, 3] * 4)}),
        (10, {"permutation_type": "samples"}),
    ],
)
def test_random_arrangements_are_draws_from_the_full_list(name, n, options):
    data = (X[:n] + 4, Y[:n] / 10)
    full = np.sort(mc.permutation_test(data, name, n_resamples=np.inf, **options).null_distribution)
    for statistic in (name, BY_SCIPY[name]):
        drawn = mc.permutation_test(data, statistic, n_resamples=900, random_seed=0, **options)
        null = drawn.null_distribution.values
        assert np.abs(null[:, None] - full).min(axis=1).max() < 1e-10
        assert stats.kstest(np.searchsorted(full, null) / len(full), "uniform").pvalue > CHANCE


@pytest.mark.parametrize("name", TESTS)
def test_false_alarms_and_power(name):
    assert_false_alarms(pvalues(name, 0, 300))
    assert_power(pvalues(name, 3, 20), 0.85)


@pytest.mark.parametrize("statistic", ["mean_difference", "median_difference", "welch_t"])
def test_the_smallest_pvalue_is_one_over_resamples_plus_one(statistic):
    data = (X[:15] + 100, Y[:15])
    options = {"n_resamples": 19, "alternative": "greater", "random_seed": 0}
    assert mc.permutation_test(data, statistic, **options).pvalue == 1 / 20


@pytest.mark.parametrize("n_resamples", [99, 9999])
@pytest.mark.parametrize(("common", "odd"), [(0, 1), (0.1, 0.7), (1e6 + 0.1, 1e6 + 0.3), (3e-9, 0)])
def test_splits_that_all_tie_give_one(common, odd, n_resamples):
    for values in np.where(np.eye(10), odd, common):
        result = mc.permutation_test(
            (values[:5], values[5:]),
            lambda x, y, axis: np.abs(x.mean(axis) - y.mean(axis)),
            alternative="greater",
            n_resamples=n_resamples,
        )
        assert result.pvalue == 1


@given(
    st.lists(st.integers(0, 4), min_size=10, max_size=10).filter(lambda v: len(set(v)) > 2),
    st.sampled_from([1e-9, 0.1, 1e7 / 3]),
    st.sampled_from([0, 1e3, -1e6]),
    st.sampled_from(["mean_difference", "welch_t", "median_difference", "correlation"]),
    st.sampled_from([99, 9999]),
)
def test_units_and_origin_do_not_break_ties(values, scale, origin, name, n_resamples):
    plain = np.array(values, dtype=float).reshape(2, 5) + np.array([0, 0, 0, 0, 5])
    one, other = (
        mc.permutation_test(tuple(v), name, n_resamples=n_resamples, random_seed=0).pvalue
        for v in (plain, (plain + origin) * scale)
    )
    assert one == other


def test_perfect_separation_and_a_single_row_give_valid_pvalues():
    assert mc.permutation_test(([1] * 4, [0] * 4), "welch_t").pvalue == pytest.approx(2 / 70)
    alone = mc.permutation_test(([9.0], np.linspace(0, 1, 500)), "mean_difference")
    assert alone.pvalue == pytest.approx(2 / 501)


def test_rows_of_a_table_move_together():
    x, y = np.c_[X, Y][:5], np.c_[Y, Z][5:10]

    def batched(x, y, axis):
        return np.linalg.norm(x.mean(axis) - y.mean(axis), axis=-1)

    expected = stats.permutation_test((x, y), batched).pvalue
    assert mc.permutation_test((pd.DataFrame(x), pd.DataFrame(y)), batched).pvalue == expected
    assert mc.permutation_test((x, y), lambda x, y: batched(x, y, 0)).pvalue == expected
    assert mc.permutation_test((x.T, y.T), lambda x, y: batched(x, y, 1), axis=1).pvalue == expected


def test_containers_batch_and_executor_do_not_change_the_result():
    def run(wrap=np.asarray, **options):
        data = (wrap(X > 0), wrap(Y > 0))
        return mc.permutation_test(
            data, lambda x, y: x.mean() - y.mean(), n_resamples=99, random_seed=1, **options
        )

    expected = run()
    assert all(run(wrap) == expected for wrap in (list, pd.Series, xr.DataArray))
    assert run(batch=7) == expected
    with ThreadPoolExecutor(2) as executor:
        assert run(executor=executor) == expected
    assert mc.from_datatree(expected.to_datatree()) == expected


def test_memory_is_bounded_without_a_batch():
    data = tuple(np.random.default_rng(0).normal(size=(2, 10_000)))
    tracemalloc.start()
    mc.permutation_test(data, "mean_difference")
    mc.permutation_test(data, BY_SCIPY["mean_difference"], n_resamples=999)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6 * local_cores()


@pytest.mark.parametrize(
    ("data", "statistic", "options", "message"),
    [
        ((X, np.r_[Y, np.nan]), "welch_t", {}, r"data\[1\] has 1 NaN.*position 40"),
        ((X, Y), lambda x, y: np.nan, {}, "NaN for the observed data"),
        ((X, Y), lambda x, y: 0 if x[0] == X[0] else np.nan, {}, "NaN for .* first for replicate"),
        ((X, np.ones(40)), "correlation", {}, "NaN for the observed data"),
        (X, "mean", {}, "tuple of samples"),
        ((X,), "mean", {}, "needs two"),
        ((X, []), "welch_t", {}, "at least 1"),
        ((X, Y, Z), "welch_t", {}, "takes 2 sample"),
        ((X, Y), "t", {}, "not known.*welch_t"),
        ((X, Y[:9]), "correlation", {}, "cannot be paired"),
        ((X, Y), "correlation", {"permutation_type": "independent"}, "cannot test"),
        ((X, Y), "welch_t", {"strata": ([0] * 40, [1] * 40)}, "only one way"),
        ((X, Y), "welch_t", {"strata": [0] * 40}, r"40 \+ 40 rows"),
        ((X, Y), "welch_t", {"strata": [None] + ["a"] * 79}, "missing label"),
        ((X, Y), "welch_t", {"clusters": np.arange(80) % 8}, "different samples"),
        ((X, Y), "welch_t", {"n_resamples": np.inf}, "10,000,000"),
        ((X, Y), "welch_t", {"n_resamples": 0}, "n_resamples=0"),
        ((X, Y), "welch_t", {"block_size": 30}, "block_size=30"),
        ((X, Y), lambda x, y: x - y, {}, "needs one number"),
        ((X, Y), lambda x, y, axis: x.mean() - y.mean(), {}, "vectorized=False"),
        ((pd.Series(X), pd.Series(Y).rename(str)), "correlation", {}, "share 0 row label"),
    ],
)
def test_bad_input_is_named(data, statistic, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mc.permutation_test(data, statistic, **options)
