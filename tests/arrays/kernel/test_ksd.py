"""The Stein test with score functions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modelcheck as mc
from modelcheck.stats.resampling.serial import autocorrelation_times
from modelcheck.stats.stein.dependence import Plan
from tests.arrays.kernel.cases import KSD_NULLS, autoregression, chains, normal_score
from tests.bounds import assert_false_alarms, assert_power

WHOLE_LINE = (-np.inf, np.inf)
QUICK = (
    "normal",
    "normal, rounded to 0.1",
    "exponential",
    "half-normal",
    "uniform",
    "truncated normal",
    "AR 0.98",
    "chains of 0.5 and 0.98",
    "approximate",
)


@pytest.mark.parametrize("n", [12, 300])
def test_statistic_matches_a_double_loop(n):
    x, h = np.random.default_rng(0).normal(0.5, 2, (n, 2)), 1.3
    pairs = np.empty((n, n))
    for i, a in enumerate(x):
        squared = np.sum((a - x) ** 2, axis=1)
        terms = x @ a - squared / h**2 + 2 / h**2 - squared / h**4
        pairs[i] = terms * np.exp(-squared / (2 * h * h))
    result = mc.ksd_test(
        x, normal_score, kernel="gaussian", bandwidth=h, dependent=False, support=WHOLE_LINE
    )
    assert result.statistic == pytest.approx(pairs[~np.eye(n, dtype=bool)].mean(), rel=1e-5)
    assert result.by_bandwidth.biased[0] == pytest.approx(pairs.mean(), rel=1e-5)


@pytest.mark.parametrize(("method", "n"), [("exact", 3000), ("approximate", 30_000)])
def test_a_shifted_normal_gives_the_closed_forms(method, n):
    x = np.random.default_rng(0).normal(1, 1, n)
    result = mc.ksd_test(
        x,
        normal_score,
        kernel="gaussian",
        bandwidth=1.0,
        method=method,
        n_resamples=19,
        random_seed=0,
    )
    # The two scores differ by 1, so KSD² = E k(x, x') and the vector witness is -E k(x, t).
    t, error = np.linspace(-2, 4, 13), 4 / np.sqrt(n)
    assert result.statistic == pytest.approx(1 / np.sqrt(3), abs=error)
    expected = (t - 1) / 2 * np.exp(-((t - 1) ** 2) / 4) / np.sqrt(2)
    np.testing.assert_allclose(result.witness(t), expected, atol=error)


@pytest.mark.parametrize("name", QUICK)
def test_false_alarms(name):
    draw, score, options = KSD_NULLS[name]
    rng, options = np.random.default_rng(1), {"support": WHOLE_LINE} | options
    results = [
        mc.ksd_test(draw(rng), score, n_resamples=49, random_seed=rng, **options) for _ in range(40)
    ]
    assert_false_alarms([result.pvalue for result in results], 0.3)


@pytest.mark.parametrize(
    ("draw", "score", "options"),
    [
        (lambda rng: rng.normal(0.4, 1, 200), normal_score, {}),
        (lambda rng: rng.standard_t(3, (200, 10)) / np.sqrt(3), normal_score, {}),
        (lambda rng: rng.normal(0, 1.3, (800, 3)), normal_score, {"method": "approximate"}),
        (lambda rng: rng.gamma(1.6, size=200), lambda x: 0 * x - 1, {"support": (0, None)}),
        (lambda rng: rng.beta(2, 2, 200), np.zeros_like, {"support": (0, 1)}),
        (lambda rng: 0.6 + autoregression(rng, 0.98, 10_000), normal_score, {}),
    ],
    ids=["shift", "tails", "approximate", "half-line", "interval", "dependent"],
)
def test_power(draw, score, options):
    rng, options = np.random.default_rng(2), {"support": WHOLE_LINE} | options
    results = [
        mc.ksd_test(draw(rng), score, n_resamples=99, random_seed=rng, **options) for _ in range(7)
    ]
    assert_power([result.pvalue for result in results], 0.95)


@given(
    seed=st.integers(0, 999),
    n=st.sampled_from([40, 300]),
    change=st.sampled_from([(1e-9, 0), (0.3048, 0), (1e9, 0), (1, 1e8)]),
    method=st.sampled_from(["exact", "approximate"]),
)
def test_units_and_offsets_change_no_pvalue(seed, n, change, method):
    x = np.abs(np.random.default_rng(seed).normal(size=(n, 1 + seed % 3)))

    def pvalue(unit, offset):
        return mc.ksd_test(
            offset + unit * x,
            lambda v: (offset - v) / unit**2,
            support=(offset, None),
            method=method,
            n_resamples=99,
            random_seed=seed,
        ).pvalue

    assert pvalue(*change) == pvalue(1, 0)


@pytest.mark.parametrize("rho", [0.0, 0.5, 0.98])
def test_autocorrelation_time_matches_theory(rho):
    series = autoregression(np.random.default_rng(0), rho, 200_000).T
    assert autocorrelation_times(series)[0] == pytest.approx((1 + rho) / (1 - rho), rel=0.2)


def test_multipliers_have_the_stated_correlation():
    weights = Plan(np.arange(30), 4, 5.0).multipliers(np.random.default_rng(0), 20_000, 30, float)
    expected = np.exp(-(np.arange(30) ** 2) / 50)
    np.testing.assert_allclose(weights[:, 0] @ weights / 20_000, expected, atol=0.04)


def test_each_chain_is_thinned_by_its_own_time():
    result = mc.ksd_test(
        chains(np.random.default_rng(0), [0, 0, 0.9], 600), normal_score, n_resamples=9
    )
    low, high = result.notes[0].split("thinned by ")[1].split(",")[0].split(" to ")
    assert int(high) > 2 * int(low)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: autoregression(rng, 0.98, 300),
        lambda rng: chains(rng, [0.0, 0.0], 200) * 0,
    ],
    ids=["short", "stuck"],
)
def test_too_few_effective_draws_are_refused(draw):
    with pytest.raises(ValueError, match=r"effective draws.*dependent=False"):
        mc.ksd_test(draw(np.random.default_rng(0)), normal_score)


@pytest.mark.parametrize("method", ["exact", "approximate"])
@pytest.mark.parametrize("dependent", ["auto", False])
def test_sorted_rows_are_tested_as_independent_ones(method, dependent):
    x = np.sort(np.random.default_rng(0).normal(size=1000))
    options = {"method": method, "dependent": dependent, "n_resamples": 99, "random_seed": 0}
    assert mc.ksd_test(x, normal_score, **options).pvalue > 0.01
    assert mc.ksd_test(x + 0.25, normal_score, **options).pvalue == 0.01


@pytest.mark.parametrize(
    "name", ["exponential", "uniform", "Gamma(0.1)", "Beta(0.5, 0.5)", "lognormal"]
)
def test_a_score_that_cannot_span_the_line_needs_its_support(name):
    draw, score, _ = KSD_NULLS[name]
    with pytest.raises(ValueError, match=r"Pass support="):
        mc.ksd_test(draw(np.random.default_rng(0)), score)


@pytest.mark.filterwarnings("error")
def test_an_abrupt_edge_is_not_rejected_in_silence():
    x = np.random.default_rng(0).normal(size=(200, 2))
    assert mc.ksd_test(x + 0.5, normal_score, random_seed=0).pvalue < 0.01
    x[:, 1] = np.abs(x[:, 1])
    with pytest.warns(UserWarning, match=r"none below x\[1\]"):
        assert "support=" in str(mc.ksd_test(x, normal_score, random_seed=0))
    assert mc.ksd_test(x, normal_score, support=WHOLE_LINE, random_seed=0).pvalue < 0.01
    assert mc.ksd_test(x, normal_score, support=([None, 0], None), random_seed=0).pvalue > 0.001


X = np.random.default_rng(0).normal(size=50)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.append(X, np.nan)}, "x has 1 NaN.*position 50"),
        ({"target": lambda x: np.where(x == X[7], np.nan, -x)}, r"score at x has 1 NaN.*\(7, 0\)"),
        ({"target": lambda x: x.sum()}, "target returned shape"),
        ({"target": "normal"}, "Pass a score function"),
        ({"x": X[:3]}, "needs 10"),
        ({"x": X.clip(0), "support": (0, None)}, "point mass"),
        ({"support": (0, None)}, "outside the target's support"),
        ({"support": (1, 0)}, "is empty"),
        ({"support": 0}, "cannot be read"),
        ({"dependent": "yes"}, "dependent='yes'"),
        ({"kernel": "laplace"}, "no derivatives"),
        ({"kernel": lambda a, b: a @ b.T}, "radial kernel"),
        ({"x": np.broadcast_to(0.0, 10_000_000), "method": "exact"}, "method='approximate'"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mc.ksd_test(**({"x": X, "target": normal_score} | change))
