"""Tables of any library are matched by column name, and paired rows by their labels."""

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import modelcheck as mc

RNG = np.random.default_rng(0)
A, B = RNG.normal([0, 9], size=(2, 40, 2))
X = RNG.normal(size=40)
Y = X + RNG.normal(size=40)
GROUPS = np.arange(40) // 4
FAST = {"n_resamples": 99, "random_seed": 0}


def labelled_array(columns):
    values = np.column_stack(list(columns.values()))
    return xr.DataArray(values, dims=("row", "name"), coords={"name": list(columns)})


def table(make, values, names="ab", reverse=False):
    return make(dict(list(zip(names, values.T, strict=True))[:: -1 if reverse else 1]))


def first_gap(x, y):
    return x[:, 0].mean() - y[:, 0].mean()


each_library = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, labelled_array])
COMPARISONS = [
    lambda x, y: mc.mmd_test(x, y, **FAST).null_distribution,
    lambda x, y: mc.permutation_test((x, y), first_gap, **FAST).null_distribution,
    lambda x, y: mc.bootstrap((x, y), "mean_difference", **FAST).distribution,
    lambda x, y: mc.bootstrap((x, y), "correlation", **FAST).distribution,
    lambda x, y: mc.mmd_test(x, B, **FAST).witness(y),
]


@each_library
@pytest.mark.parametrize("compare", COMPARISONS)
def test_columns_are_matched_by_name(make, compare):
    for first in (make, pd.DataFrame):
        found = compare(table(first, A), table(make, B, reverse=True))
        np.testing.assert_allclose(found, compare(A, B))
    with pytest.raises(ValueError, match=r"columns \['b', 'c'\] in place of \['a', 'b'\]"):
        compare(table(make, A), table(make, B, "bc"))


@each_library
def test_a_users_statistic_gets_columns_in_one_order(make):
    result = mc.bootstrap((table(make, A), table(make, B, reverse=True)), first_gap, **FAST)
    assert result.estimate == pytest.approx(first_gap(A, B))
    summary = mc.bootstrap((table(make, A, reverse=True),), "mean", **FAST).summary()
    assert summary.estimate["a"] == pytest.approx(A[:, 0].mean())


def test_dimensions_and_coordinates_are_matched():
    x, y = (
        xr.DataArray(z, dims=("row", "i", "j"), coords={"i": [1, 2], "j": ["u", "v"]})
        for z in RNG.normal([[0, 3], [6, 9]], size=(2, 20, 2, 2))
    )
    turned = y.isel(i=[1, 0]).transpose("row", "j", "i")
    for compare in COMPARISONS[:3]:
        np.testing.assert_allclose(compare(x, turned), compare(x, y))


def test_a_models_draws_are_matched_by_name():
    with pm.Model() as model:
        pm.Normal("a"), pm.Normal("b", 9)
    expected = mc.ksd_test(table(dict, A), model, **FAST)
    assert mc.ksd_test(table(pl.DataFrame, A, reverse=True), model, **FAST) == expected


def test_a_lazy_table_is_refused():
    with pytest.raises(TypeError, match="Collect it first"):
        mc.mmd_test(table(pl.LazyFrame, A), B)


@given(st.permutations(range(40)), st.sampled_from([pd.Series, pd.Series.to_xarray]))
def test_paired_rows_and_their_clusters_are_matched_by_label(order, wrap):
    x, y, groups = (pd.Series(z).rename(str) for z in (X, Y, GROUPS))
    data, groups = (wrap(x), wrap(y.iloc[order])), wrap(groups.iloc[order[::-1]])
    for function in (mc.permutation_test, mc.bootstrap):
        expected = function((X, Y), "correlation", clusters=GROUPS, **FAST)
        assert function(data, "correlation", clusters=groups, **FAST) == expected


@pytest.mark.parametrize("groups", [GROUPS[1:], pd.Series(GROUPS)])
def test_rows_without_a_partner_are_left_out_aloud(groups):
    x, y = pd.Series(X).drop(0), pd.Series(Y).drop(39)
    with pytest.warns(UserWarning, match="only the 38 labels") as caught:
        result = mc.permutation_test((x, y), "correlation", strata=groups, **FAST)
    expected = mc.permutation_test((X[1:-1], Y[1:-1]), "correlation", strata=GROUPS[1:-1], **FAST)
    assert caught[0].filename == __file__
    assert result.statistic == pytest.approx(x.corr(y))
    assert result.null_distribution.equals(expected.null_distribution)
    assert "38 labels" in str(result)


def test_labels_of_a_whole_table_serve_samples_taken_from_it():
    x, strata, odd = pd.Series(X), pd.Series(GROUPS), np.arange(40) % 2 == 1
    found = mc.permutation_test((x[odd], x[~odd]), "welch_t", strata=strata, **FAST)
    labels = GROUPS[odd], GROUPS[~odd]
    assert found == mc.permutation_test((X[odd], X[~odd]), "welch_t", strata=labels, **FAST)


@pytest.mark.parametrize(
    ("index", "options", "message"),
    [
        (np.arange(30, 70), {}, "share 10 row label"),
        (np.arange(40) // 2, {}, "repeated"),
        (np.arange(40), {"strata": pd.Series(GROUPS, np.arange(1, 41))}, "no entry for 1 row"),
    ],
)
def test_labels_that_cannot_be_matched_are_refused(index, options, message):
    with pytest.raises(ValueError, match=message):
        mc.bootstrap((pd.Series(X), pd.Series(Y, index)), "correlation", **options)


@pytest.mark.parametrize("names", [("no", "yes"), (0, 1)])
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_classes_are_matched_by_name(make, names):
    probs, texts = 1 / (1 + np.exp(np.outer(Y, [1, -1]))), list(map(str, names))
    labels, turned = np.array(names)[(X > 0).astype(int)], table(make, probs, texts, reverse=True)
    found, expected = (
        mc.estimate_class_priors(new, validation_probs=old, validation_labels=labels, **FAST)
        for new, old in ((table(make, probs[:30], texts), turned), (probs[:30], probs))
    )
    np.testing.assert_allclose(found.priors, expected.priors)
    adjusted = mc.adjust_class_probabilities(turned, [0.5, 0.5], {names[0]: 0.9, names[1]: 0.1})
    assert isinstance(adjusted, make)
    np.testing.assert_allclose(adjusted[texts[0]], 9 * probs[:, 0] / (probs @ [9, 1]))


def test_validation_labels_are_matched_by_index():
    probs, labels = pd.DataFrame(1 / (1 + np.exp(np.outer(Y, [1, -1])))), pd.Series(X > 0)
    found, expected = (
        mc.estimate_class_priors(probs[:30], validation_probs=probs, validation_labels=z, **FAST)
        for z in (labels[::-1], labels.values)
    )
    assert found == expected
