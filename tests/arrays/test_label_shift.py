from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize
from scipy.special import softmax

import modelcheck as mc
from modelcheck.stats.label_shift.estimators import (
    fit_calibration,
    most_likely_priors,
    reweight,
    solve_on_simplex,
)
from tests.bounds import assert_false_alarms, assert_power
from tests.studies.label_shift import (
    CENTRES,
    EVEN,
    SHIFTED,
    digit_splits,
    gaussian_classes,
    log_loss,
    shifted_rows,
)

NAMES = np.array(["cat", "dog", "eel"])
VALIDATION, LABELS = gaussian_classes(np.random.default_rng(0), 300, EVEN)
TARGET = gaussian_classes(np.random.default_rng(1), 500, SHIFTED)[0]
seeds = st.integers(0, 10**6)


def estimate(probs=TARGET, validation=VALIDATION, labels=LABELS, **options):
    options = {"n_resamples": 99, "random_seed": 0, "ci_prob": 0.95} | options
    return mc.estimate_class_priors(
        probs, validation_probs=validation, validation_labels=labels, **options
    )


def test_adjusting_is_bayes_rule_under_the_new_priors():
    likelihoods = np.exp(-((np.linspace(-2, 5, 9)[:, None] - CENTRES) ** 2) / 2)
    old, new = np.array([0.2, 0.3, 0.5]), SHIFTED
    before, after = (likelihoods * p / (likelihoods @ p)[:, None] for p in (old, new))
    assert mc.adjust_class_probabilities(before, old, new) == pytest.approx(after)


@given(seeds)
def test_adjusting_draws_there_and_back_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    probs, old, new = (rng.dirichlet(np.ones(3), size) for size in [(2, 3, 3), None, (2, 3)])
    moved = mc.adjust_class_probabilities(probs, old, new)
    assert moved[1, 2] == pytest.approx(mc.adjust_class_probabilities(probs[1, 2], old, new[1, 2]))
    assert mc.adjust_class_probabilities(moved, new, old) == pytest.approx(probs)


def test_adjusting_matches_classes_by_name():
    expected = mc.adjust_class_probabilities(TARGET, EVEN, SHIFTED)
    table = pd.DataFrame(TARGET, columns=NAMES, index=np.arange(500) + 7)
    new = pd.Series(SHIFTED, NAMES)[::-1]
    adjusted = mc.adjust_class_probabilities(table, EVEN, new.to_dict())
    pd.testing.assert_frame_equal(adjusted, pd.DataFrame(expected, table.index, table.columns))
    assert mc.adjust_class_probabilities(TARGET, EVEN, new, classes=NAMES) == pytest.approx(
        expected
    )
    by_position = pd.Series(SHIFTED, [0, 1, 2]).iloc[[2, 0, 1]]
    assert mc.adjust_class_probabilities(TARGET, EVEN, by_position) == pytest.approx(expected)
    draws = xr.DataArray(
        np.stack([TARGET.T] * 2), dims=["draw", "pet", "row"], coords={"pet": NAMES, "draw": [0, 1]}
    )
    priors = xr.DataArray([new.values, EVEN], coords={"draw": [1, 0], "pet": NAMES[::-1]})
    adjusted = mc.adjust_class_probabilities(draws, EVEN, priors, class_dim="pet")
    assert adjusted.dims == draws.dims
    assert adjusted.values == pytest.approx(np.stack([TARGET.T, expected.T]))


@pytest.mark.parametrize(
    ("probs", "train", "new", "message"),
    [
        (np.log(TARGET), EVEN, EVEN, "row 0 sums to"),
        (TARGET[:, 0], EVEN, EVEN, r"\[1 - p, p\]"),
        ([[1.2, -0.2, 0]], EVEN, EVEN, "smallest value is -0.2"),
        ([[np.nan, 0.5, 0.5]], EVEN, EVEN, r"NaN.*\(0, 0\)"),
        (TARGET, [10, 20, 30], EVEN, "train_priors does not hold probabilities"),
        (TARGET, EVEN, [0.5, 0.5], "new_priors has 2 classes"),
        (TARGET, [0, 0.5, 0.5], EVEN, r"train_priors is 0 for \[0\]"),
        ([[1, 0, 0]], EVEN, [0, 0.5, 0.5], "Row 0 .* rules out"),
        (TARGET, EVEN, {"b": 0.2, "a": 0.3, "c": 0.5}, "Pass classes="),
        (TARGET, EVEN, [EVEN, EVEN], "does not fit"),
    ],
)
def test_adjusting_names_bad_input(probs, train, new, message):
    with pytest.raises(ValueError, match=message):
        mc.adjust_class_probabilities(probs, train, new)


@given(seeds)
def test_simplex_solution_matches_a_general_optimiser(seed):
    rng = np.random.default_rng(seed)
    matrix, target = rng.dirichlet(np.ones(4), 4).T, rng.dirichlet(np.ones(4))

    def loss(q):
        return np.sum((matrix @ q - target) ** 2)

    on_simplex = {
        "bounds": [(0, 1)] * 4,
        "constraints": optimize.LinearConstraint(np.ones(4), 1, 1),
    }
    q = solve_on_simplex(matrix, target)
    assert q.min() >= 0
    assert q.sum() == pytest.approx(1)
    assert loss(q) <= optimize.minimize(loss, np.full(4, 0.25), tol=1e-12, **on_simplex).fun + 1e-9


@pytest.mark.parametrize("priors", [SHIFTED, [0.5, 0, 0.5], [1, 0, 0]])
def test_the_accelerated_fit_ends_where_plain_em_does(priors):
    probs, q = gaussian_classes(np.random.default_rng(2), 200, priors)[0], EVEN
    for _ in range(20_000):
        q = reweight(probs, q).mean(axis=0)
    assert most_likely_priors(probs) == pytest.approx(q, abs=1e-4)


def test_calibration_undoes_a_temperature_and_offsets():
    probs, labels = gaussian_classes(np.random.default_rng(3), 20_000, EVEN)
    distorted = softmax(0.3 * np.log(probs) + [1, 0, -1], axis=1)
    assert np.abs(fit_calibration(distorted, labels)(distorted) - probs).max() < 0.03


@pytest.mark.parametrize("method", ["em", "confusion"])
def test_two_classes_give_the_rogan_gladen_estimate(method):
    # Sensitivity 0.9 and specificity 0.7, with 45% of the target called positive.
    calls = np.eye(2)[np.repeat([0, 1, 0, 1], [70, 30, 5, 45])]
    target = np.eye(2)[np.repeat([0, 1], [110, 90])]
    result = estimate(target, calls, np.repeat([False, True], [100, 50]), method=method)
    assert result.priors.sel({"class": True}) == pytest.approx((0.45 - 0.3) / (0.9 - 0.3))


@pytest.mark.parametrize("distort", [np.asarray, np.round, lambda p: p**4])
def test_em_is_consistent_whatever_the_calibration(distort):
    rng = np.random.default_rng(4)
    (validation, labels), (target, _) = (gaussian_classes(rng, 30_000, p) for p in (EVEN, SHIFTED))
    result = estimate(
        *(reweight(distort(p) + 1e-6, 1) for p in (target, validation)), labels, n_resamples=2
    )
    assert result.priors.values == pytest.approx(SHIFTED, abs=0.02)


def test_an_absent_class_keeps_an_open_interval():
    labels = np.arange(60) % 3
    result = estimate(np.eye(3)[np.arange(100) % 2], np.eye(3)[labels], labels)
    assert result.priors.values == pytest.approx([0.5, 0.5, 0], abs=0.003)
    assert result.ci_low[2] == pytest.approx(0, abs=1e-9)
    assert 0.02 < result.ci_high[2] < 0.04


def simulate(priors, trials, **options):
    rng = np.random.default_rng(5)
    for _ in range(trials):
        target = gaussian_classes(rng, 200, priors, 2 * CENTRES)[0]
        yield estimate(
            target, *gaussian_classes(rng, 150, EVEN, 2 * CENTRES), random_seed=rng, **options
        )


def test_coverage_false_alarms_and_power():
    unmoved = list(simulate(EVEN, 200, method="confusion"))
    assert_false_alarms([result.pvalue for result in unmoved])
    assert_false_alarms([r.ci_low[0] <= 1 / 3 <= r.ci_high[0] for r in unmoved])
    as_trained = list(simulate(SHIFTED, 200, train_priors=SHIFTED))
    assert_false_alarms([result.pvalue for result in as_trained])
    assert_false_alarms([r.ci_low[1] <= SHIFTED[1] <= r.ci_high[1] for r in as_trained])
    for options in ({}, {"train_priors": EVEN}):
        assert_power([result.pvalue for result in simulate(SHIFTED, 15, **options)], 0.95)


def test_labels_tables_and_draws_give_the_same_priors():
    expected = estimate().priors.values
    table, held_out = (pd.DataFrame(p, columns=NAMES) for p in (TARGET, VALIDATION))
    prefixed = table.add_prefix("p_"), held_out.add_prefix("p_").iloc[:, ::-1]
    draws = xr.DataArray(np.stack([TARGET] * 2, axis=1), dims=["row", "draw", "class"])
    results = [
        estimate(TARGET.tolist(), labels=NAMES[LABELS].tolist()),
        estimate(labels=pd.Series(pd.Categorical(NAMES[LABELS], NAMES[::-1]))),
        estimate(table, held_out.iloc[:, ::-1], NAMES[LABELS]),
        estimate(*prefixed, NAMES[LABELS], classes=NAMES),
        estimate(labels=NAMES[::-1][LABELS], classes=NAMES[::-1]),
        estimate(labels=LABELS + 1.0),
        estimate(draws, VALIDATION[None, None]),
    ]
    for result in results:
        assert result.priors.values == pytest.approx(expected)
    assert results[0].summary().index.tolist() == NAMES.tolist()


def test_result_prints_saves_and_ignores_the_executor(tmp_path):
    result = estimate(labels=NAMES[LABELS])
    assert "The priors moved: p = 0.01" in str(result)
    result.to_datatree().to_netcdf(tmp_path / "priors.nc")
    assert mc.from_datatree(xr.load_datatree(tmp_path / "priors.nc")) == result
    with ThreadPoolExecutor(2) as executor:
        assert estimate(labels=NAMES[LABELS], executor=executor) == result


def test_weak_evidence_is_doubted():
    with pytest.warns(UserWarning, match="barely determined"):
        estimate(labels=np.random.default_rng(6).permutation(LABELS))
    with pytest.warns(UserWarning, match="fewer than 10"):
        estimate(validation=np.eye(3)[LABELS[:20]], labels=LABELS[:20])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"validation": np.tile(SHIFTED, (300, 1))}, "singular"),
        ({"validation": np.eye(3)[np.minimum(LABELS, 1)]}, r"singular.*\[1, 2\]"),
        (
            {"validation": VALIDATION / 4 + [0.75, 0, 0], "method": "confusion"},
            "singular.*decisions",
        ),
        ({"labels": LABELS % 2}, r"missing the class\(es\) \[2\]"),
        ({"labels": NAMES[LABELS % 2]}, "2 classes.*3 columns"),
        ({"labels": NAMES[LABELS], "classes": ["cat", "dog", "fox"]}, "'eel', which is not among"),
        ({"labels": LABELS[1:]}, "one label for each row"),
        ({"labels": [None, *NAMES[LABELS[1:]]]}, "missing label"),
        ({"probs": 2 * TARGET}, "probs does not hold probabilities"),
        ({"probs": [[0.5, 0.5]] * 2}, "validation_probs has 3 classes"),
        ({"method": "acc"}, "method='acc'"),
    ],
)
def test_estimating_names_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        estimate(**options)


def test_correction_lowers_the_log_loss_on_digits():
    from sklearn.linear_model import LogisticRegression

    train, (x_held, y_held), (x, y) = digit_splits(0)
    model, rng = LogisticRegression(max_iter=500).fit(*train), np.random.default_rng(7)
    for priors in rng.dirichlet(np.ones(10), 5):
        rows = shifted_rows(rng, y, priors, 500)
        probs = model.predict_proba(x[rows])
        result = estimate(probs, model.predict_proba(x_held), y_held)
        adjusted = mc.adjust_class_probabilities(probs, np.bincount(train[1]) / 600, result.priors)
        assert np.abs(result.priors - priors).mean() < 0.02
        assert log_loss(adjusted, y[rows]) < log_loss(probs, y[rows])
        assert log_loss(result.probabilities, y[rows]) < log_loss(probs, y[rows])
