"""The two-sample test."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import modelcheck as mc
from modelcheck.stats.kernels import quadratic_forms
from tests.arrays.kernel.cases import MMD_FAULTS, MMD_NULLS, autoregression, chains
from tests.bounds import assert_false_alarms, assert_power

METHODS = ("exact", "approximate")


def samples(m, n, d, shift=0.0, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(shift, 1, (m, d)), rng.normal(size=(n, d))


def gaussian(a, b, h=1.0):
    return np.exp(-cdist(a, b, "sqeuclidean") / (2 * h * h))


def plain(x, y, k=gaussian):
    """Return the biased and the unbiased estimate."""
    xx, yy, cross = k(x, x), k(y, y), 2 * k(x, y).mean()
    apart = [within[~np.eye(len(within), dtype=bool)].mean() for within in (xx, yy)]
    return xx.mean() + yy.mean() - cross, sum(apart) - cross


def test_estimates_and_witness_match_a_double_loop():
    x, y = samples(7, 11, 2, 0.5)

    def total(a, b):
        return sum(np.exp(-np.sum((p - q) ** 2) / 2 / 1.3**2) for p in a for q in b)

    result = mc.mmd_test(x, y, bandwidth=1.3, random_seed=0)
    cross = 2 * total(x, y) / 77
    assert result.statistic == pytest.approx(
        (total(x, x) - 7) / 42 + (total(y, y) - 11) / 110 - cross
    )
    biased = mc.mmd_test(x, y, bandwidth=1.3, estimator="biased", random_seed=0).statistic
    assert biased == pytest.approx(total(x, x) / 49 + total(y, y) / 121 - cross)
    expected = [total(x, [t]) / 7 - total(y, [t]) / 11 for t in np.vstack([x, y])]
    np.testing.assert_allclose(result.witness(np.vstack([x, y])), expected, atol=1e-12)
    np.testing.assert_allclose(result.witness.observations.witness, expected, atol=1e-12)


@pytest.mark.parametrize("bandwidth", [0.3, 2.0, 3000.0])
def test_large_samples_keep_their_precision(bandwidth, monkeypatch):
    monkeypatch.setattr(quadratic_forms, "WEIGHTS_AT_ONCE", 30_000)
    x, y = samples(300, 700, 3, 0.3)
    result = mc.mmd_test(x, y, bandwidth=bandwidth, n_resamples=99, random_seed=0)
    expected = plain(x, y, lambda a, b: gaussian(a, b, bandwidth))
    np.testing.assert_allclose(
        result.by_bandwidth.loc[0, ["biased", "unbiased"]].tolist(), expected, rtol=1e-5
    )
    assert result.pvalue == 0.01
    assert len(np.unique(result.null_distribution)) == 99


@pytest.mark.parametrize(("method", "n"), [("exact", 2000), ("approximate", 50_000)])
def test_normal_laws_give_the_closed_forms(method, n):
    x, y = samples(n, n, 1, 1.0)
    result = mc.mmd_test(x, y, bandwidth=1.0, method=method, n_resamples=19, random_seed=0)
    t, error = np.linspace(-2, 3, 11), 2 / np.sqrt(n)
    assert result.statistic == pytest.approx(2 / np.sqrt(3) * (1 - np.exp(-1 / 6)), abs=error)
    expected = (np.exp(-((t - 1) ** 2) / 4) - np.exp(-(t**2) / 4)) / np.sqrt(2)
    np.testing.assert_allclose(result.witness(t), expected, atol=error)


def test_approximate_estimates_are_close_to_exact_ones():
    x, y = samples(500, 900, 2, 0.3)
    table = mc.mmd_test(x, y, bandwidth=1.0, method="approximate", random_seed=0).by_bandwidth
    np.testing.assert_allclose([table.biased[0], table.unbiased[0]], plain(x, y), rtol=0.03)


def test_pvalue_matches_enumeration():
    x, y = samples(3, 6, 1, 1.0)
    z = np.vstack([x, y])
    splits = map(list, itertools.combinations(range(9), 3))
    null = np.array([plain(z[s], np.delete(z, s, axis=0))[1] for s in splits])
    result = mc.mmd_test(x, y, bandwidth=1.0, n_resamples=20_000, random_seed=0)
    assert result.pvalue == pytest.approx(np.mean(null >= null[0] - 1e-12), abs=4 * result.mcse)


@pytest.mark.filterwarnings("ignore:The draws of")
@pytest.mark.parametrize("name", MMD_NULLS)
def test_false_alarms(name):
    draw, options = MMD_NULLS[name]
    rng = np.random.default_rng(1)
    pvalues, refusals = [], []
    for _ in range(40):
        try:
            pvalues.append(
                mc.mmd_test(*draw(rng), n_resamples=49, random_seed=rng, **options).pvalue
            )
        except ValueError as error:
            refusals.append(str(error))
    # Only this case is near the limit: 150 rows are worth 8 draws, and the test needs 5.
    assert len(refusals) <= (4 if name == "AR 0.9, 150 rows" else 0)
    assert all("effective draws" in message for message in refusals)
    assert_false_alarms(pvalues, 0.3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "change",
    [lambda z: z + 0.3, lambda z: 1.35 * z, lambda z: np.sign(z) * 0.9 + 0.3 * z],
    ids=["shift", "scale", "shape"],
)
def test_power(method, change):
    pairs = (samples(150, 150, 10, seed=seed) for seed in range(7))
    results = (
        mc.mmd_test(change(x), y, method=method, n_resamples=99, random_seed=0) for x, y in pairs
    )
    assert_power([result.pvalue for result in results], 0.95)


@pytest.mark.parametrize("name", [name for name in MMD_FAULTS if "0.5 sd" not in name])
def test_power_against_clusters_and_on_chains(name):
    rng = np.random.default_rng(0)
    results = (
        mc.mmd_test(*MMD_FAULTS[name](rng), n_resamples=199, random_seed=rng) for _ in range(12)
    )
    assert_power([result.pvalue for result in results], 0.8)


@pytest.mark.parametrize("n", [1000, 5000])
def test_a_distant_cluster_is_pointed_out(n):
    x, y = samples(n, n, 2)
    y[100 :: n // 18] += 30
    result, moved = mc.mmd_test(x, y, random_seed=0), np.flatnonzero(y[:, 0] > 15)
    [note] = result.notes
    assert f"0 rows of x and {len(moved)} of y" in note
    assert set(json.loads(note[note.index("[") : note.index("]") + 1])) <= set(moved)
    assert result.witness([[30, 30]]) < 0


ARRANGEMENTS = {
    "ascending": lambda z: z[np.argsort(z[:, 0])],
    "descending, tied": lambda z: np.round(z[np.argsort(-z[:, -1])]),
    "by size": lambda z: z[np.argsort(np.linalg.norm(z, axis=1))],
    "by a noisy key": lambda z: z[np.argsort(z.sum(axis=1) + np.sin(np.arange(len(z))))],
    "within groups": lambda z: z[np.lexsort((z[:, 0], np.arange(len(z)) % 5))],
    "by class": lambda z: z + 3 * (np.arange(len(z)) // 100)[:, None],
}


@pytest.mark.parametrize("d", [1, 4])
@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_sorted_and_grouped_rows_count_as_independent(name, d):
    x, y = map(ARRANGEMENTS[name], samples(300, 300, d, 0.3))
    found, expected = (
        mc.mmd_test(x, y, dependent=option, n_resamples=19, random_seed=0)
        for option in ("auto", False)
    )
    assert found.null_distribution.equals(expected.null_distribution)
    assert "count as independent" in found.notes[0]


def test_only_the_dependent_sample_is_thinned():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=100), chains(rng, [0.8] * 4, 1000)
    result = mc.mmd_test(x, y, n_resamples=19, random_seed=0)
    [note] = result.notes
    # The correlation 0.8 ** h falls to 0.04 at h = 15.
    assert int(note.split("so ")[1].split()[0]) == pytest.approx(4000 / 15, rel=0.35)
    assert note.startswith("The draws of y")
    assert result.calibration == "approximate"
    np.testing.assert_allclose(
        result.witness.observations.witness[100:], result.witness(y.values.ravel()), atol=1e-5
    )
    assert mc.mmd_test(x, y, dependent=False, n_resamples=19).calibration == "exact"
    assert mc.mmd_test(x, x, dependent=True, n_resamples=19).calibration == "approximate"


def test_few_effective_draws_are_doubted_or_refused():
    x = autoregression(np.random.default_rng(0), 0.9, 300)
    with pytest.warns(UserWarning, match="only a gross difference") as caught:
        mc.mmd_test(x, x[::-1], n_resamples=19)
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match=r"effective draws.*dependent=False"):
        mc.mmd_test(np.sort(x, axis=0), x, dependent=True)


@pytest.mark.parametrize("bandwidth", [None, "median"])
def test_far_apart_groups_give_the_smallest_pvalue_and_not_zero(bandwidth):
    x, y = samples(15, 15, 1, 50.0)
    assert mc.mmd_test(x, y, bandwidth=bandwidth, n_resamples=19, random_seed=0).pvalue == 1 / 20


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(5,), (600,), (600, 3)])
@pytest.mark.parametrize("odd", [0.1, 0.7])
def test_splits_that_all_tie_give_one(method, shape, odd):
    x, y = np.full((2, *shape), 0.1)
    y[-1] = odd
    assert mc.mmd_test(x, y, method=method, n_resamples=99, random_seed=0).pvalue == 1


def test_mostly_zero_counts_get_bandwidths_from_positive_distances():
    x, y = MMD_NULLS["85% zeros"][0](np.random.default_rng(0))
    assert mc.mmd_test(x, y, bandwidth="median", random_seed=0).bandwidth >= 1
    assert mc.mmd_test(x, 9 * y, random_seed=0).pvalue < 0.05


@pytest.mark.parametrize("method", METHODS)
def test_one_row_is_ranked_among_the_others(method):
    y = samples(1, 500, 2)[1]
    assert mc.mmd_test([[9, 9]], y, method=method, random_seed=0).pvalue < 0.02
    assert mc.mmd_test([[0, 0]], y, method=method, random_seed=0).pvalue > 0.3


@given(
    seed=st.integers(0, 999),
    n=st.sampled_from([12, 200]),
    unit=st.sampled_from([1e-12, 0.3048, 1e9]),
    tied=st.booleans(),
    method=st.sampled_from(METHODS),
    rule=st.sampled_from([None, "median"]),
)
def test_units_and_offsets_change_no_pvalue(seed, n, unit, tied, method, rule):
    x, y = (np.round(z) / 10 if tied else z for z in samples(n, n + 5, 1 + seed % 3, seed=seed))
    options = {"method": method, "bandwidth": rule, "n_resamples": 99, "random_seed": seed}
    units = np.array([unit, 1, 7])[: x.shape[1]]
    expected = mc.mmd_test(x, y, **options).pvalue
    assert mc.mmd_test(x * units, y * units, **options).pvalue == expected
    assert mc.mmd_test(x + 1e8, y + 1e8, **options).pvalue == expected


def test_containers_and_executors_change_nothing():
    x, y = (np.round(3 * z) for z in samples(300, 300, 2))
    expected = mc.mmd_test(x, y, n_resamples=99, random_seed=0).null_distribution
    frames = pd.DataFrame(x, columns=["a", "b"]), pd.DataFrame(y[:, ::-1], columns=["b", "a"])
    arrays = (
        xr.DataArray(x, dims=("i", "k")),
        xr.DataArray(y.T.reshape(2, 3, 100), dims=("k", "chain", "draw")),
    )
    with ThreadPoolExecutor(3) as pool:
        for pair in (frames, arrays, (x.astype(int).tolist(), y.astype(np.int8))):
            found = mc.mmd_test(*pair, n_resamples=99, random_seed=0, executor=pool)
            np.testing.assert_allclose(found.null_distribution, expected, rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_a_users_kernel_sees_the_rows_as_they_are(method):
    x, y = samples(30, 40, 3, 2.0)

    def quadratic(a, b):
        return (1 + a @ b.T) ** 2

    result = mc.mmd_test(x, y, kernel=quadratic, method=method, random_seed=0)
    assert result.statistic == pytest.approx(plain(x, y, quadratic)[1], rel=1e-3)


def test_pca_is_that_of_the_pooled_sample():
    x, y = (z * [3, 2, 1, 0.5] for z in samples(30, 40, 4, 0.5))
    pooled = np.vstack([x, y])
    axes = np.linalg.svd(pooled - pooled.mean(axis=0))[2][:2].T
    result = mc.mmd_test(x, y, pca=2, bandwidth=1.0, random_seed=0)
    assert result.statistic == pytest.approx(plain(x @ axes, y @ axes)[1])


def test_a_changed_column_is_named():
    x, y = samples(200, 200, 30)
    x[:, 7] = np.sign(x[:, 7])
    assert "most in x[7]" in str(mc.mmd_test(x, y, random_seed=0))


def test_large_samples_take_the_linear_method_and_refuse_the_exact_one():
    assert mc.mmd_test(*samples(3000, 3000, 1), n_resamples=19).method == "approximate"
    huge = np.broadcast_to(0.0, 10_000_000)
    with pytest.raises(ValueError, match=r"at most 100,000 rows.*method='approximate'"):
        mc.mmd_test(huge, huge, method="exact")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [1, 2, np.nan]}, "x has 1 NaN.*position 2"),
        ({"y": []}, "y has shape"),
        ({"y": np.ones((3, 2))}, "same variables"),
        ({"x": ["a", "b"]}, "x must be numbers"),
        ({"bandwidth": 0}, "positive number"),
        ({"bandwidth": "scott"}, "'median', 'cv'"),
        ({"kernel": "rbf"}, "'gaussian'"),
        ({"kernel": lambda a, b: a - b.T}, "symmetric"),
        ({"kernel": lambda a, b: np.nan * a @ b.T}, "kernel's matrix has"),
        ({"kernel": lambda a, b: 1.0}, "one value for each pair"),
        ({"dependent": "yes"}, "dependent='yes'"),
        ({"pca": 2}, "pca=2"),
        ({"n_resamples": 0}, "n_resamples=0"),
        ({"bandwidth": 1, "standardize": True}, "own units"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mc.mmd_test(**({"x": [1, 2, 3], "y": [2, 4, 5]} | change))


def test_a_real_table_sorted_by_class_keeps_all_its_rows():
    digits = load_digits()
    x = digits.data[np.argsort(digits.target, kind="stable")]
    y = np.random.default_rng(0).permuted(x, axis=0)[:100]
    result = mc.mmd_test(x, y, bandwidth="median", n_resamples=19, random_seed=0)
    assert "look grouped" in result.notes[0]
