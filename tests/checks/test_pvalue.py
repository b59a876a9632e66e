"""Each kind of p-value against closed forms and simulated rates."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import modelcheck as mc
from modelcheck.stats.statistics import STATISTICS
from tests.bounds import CHANCE, assert_false_alarms, assert_power
from tests.fits import grid_fit, linear, linear_fit, linear_model, repeated
from tests.zoo import as_fit

Y = np.random.default_rng(0).normal(1, 2, 30)


def near(result, expected):
    return abs(result.pvalue - expected) < 4 * result.mcse + 0.001


def known_variance(y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 2, observed=pm.Data("response", y))
    variance = 1 / (1 + len(y) / 4)
    mean = variance * y.sum() / 4
    return (
        as_fit({"mu": np.random.default_rng(0).normal(mean, variance**0.5, 8000)}),
        model,
        mean,
        variance,
    )


def test_mean_matches_closed_forms():
    idata, model, mean, variance = known_variance(Y)

    def p(kind, **options):
        return mc.pvalue(
            idata, "mean", model=model, kind=kind, alternative="greater", random_seed=0, **options
        )

    def expected(centre, extra):
        return stats.norm.sf(Y.mean(), centre, np.sqrt(4 / 30 + extra))

    assert near(p("prior"), expected(0, 1))
    assert near(p("posterior"), expected(mean, variance))
    assert near(p("plugin"), expected(mean, 0))
    assert near(p("plugin", params={"mu": 0.3}), expected(0.3, 0))
    new = Y[:10] + 1
    held = stats.norm.sf(new.mean(), mean, np.sqrt(4 / 10 + variance))
    assert near(p("holdout", holdout={"response": new}), held)
    assert (p("prior").calibration, p("posterior").calibration) == ("exact", "conservative")
    assert p("plugin").point == "posterior mode"
    assert (
        mc.pvalue(
            None, "mean", model=model, kind="prior", alternative="greater", random_seed=0
        ).pvalue
        == p("prior").pvalue
    )


def test_a_pivot_is_exact_and_anything_else_is_a_worst_case():
    idata, model, mean, variance = known_variance(Y)
    options = {"model": model, "kind": "frequentist", "alternative": "greater", "random_seed": 0}
    for where in (
        {},
        {"params": [{"mu": -50}, {"mu": 50}]},
        {"params": {"mu": [-50, 50]}},
        {"params": {"mu": 0}},
    ):
        pivot = mc.pvalue(idata, "var", **options, **where)
        assert pivot.calibration == "exact"
        assert near(pivot, stats.chi2.sf(30 * Y.var() / 4, 29))
    other = mc.pvalue(idata, "mean", **options)
    assert other.calibration == "approximate"
    assert other.pvalue > stats.norm.sf(Y.mean(), mean + 1.5 * variance**0.5, (4 / 30) ** 0.5)


def test_rubins_gap_ratio_finds_cauchy_data():
    def test(idata, model, rng):
        options = {"kind": "frequentist", "alternative": "greater", "n_replicates": 200}
        return mc.pvalue(idata, "gap_ratio", model=model, random_seed=rng, **options)

    normal = repeated(test, lambda rng: rng.normal(5, 3, 10), 200)
    assert_false_alarms([result.pvalue for result in normal])
    assert np.mean([result.calibration == "exact" for result in normal]) > 0.95
    rng = np.random.default_rng(1)
    samples = rng.normal(size=(100_000, 10)), rng.standard_cauchy((100_000, 10))
    null, cauchy = (gaps[:, -1] / gaps[:, -2] for gaps in np.diff(np.sort(samples)))
    power = np.mean(cauchy > np.quantile(null, 0.95))
    hits = sum(r.pvalue <= 0.05 for r in repeated(test, lambda rng: rng.standard_cauchy(10), 500))
    low, high = stats.binom.interval(1 - CHANCE, 500, power)
    assert 500 * power / 2 < low <= hits <= high


FAULTS = {
    "skewness": lambda r: r.gamma(2, size=60),
    "kurtosis": lambda r: r.standard_t(2, 60),
    "median": lambda r: r.exponential(size=60),
    "min": lambda r: r.exponential(size=60),
    "max": lambda r: -r.exponential(size=60),
    "iqr": lambda r: r.standard_t(1.5, 60),
    "mad": lambda r: r.standard_t(1.5, 60),
    "autocorrelation": lambda r: np.convolve(r.normal(size=61), [1, 1], "valid"),
    "gap_ratio": lambda r: np.append(r.normal(size=59), 50),
    0.05: lambda r: r.exponential(size=60),
}


@pytest.mark.parametrize("statistic", FAULTS)
def test_calibrated_statistics(statistic):
    def test(idata, model, rng):
        return mc.pvalue(idata, statistic, model=model, n_replicates=400, random_seed=rng).pvalue

    null = repeated(test, lambda rng: rng.normal(size=60), 150)
    assert_false_alarms(null)
    assert_false_alarms(null, 0.3)
    assert_power(repeated(test, FAULTS[statistic], 20), 0.7)


@pytest.mark.parametrize(("statistic", "fault"), [("zeros", 0.3), ("var", 0.4), ("std", 0.4)])
def test_calibrated_statistics_of_counts(statistic, fault):
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        pm.Poisson(
            "y", pm.Exponential("rate", 0.1), observed=pm.Data("response", np.zeros(80, int))
        )

    def p(lost):
        y = rng.poisson(2, 80) * (rng.random(80) > lost)
        pm.set_data({"response": y}, model=model)
        idata = as_fit({"rate": rng.gamma(1 + y.sum(), 1 / 80.1, 400)})
        return mc.pvalue(idata, statistic, model=model, n_replicates=400, random_seed=rng).pvalue

    assert_false_alarms([p(0) for _ in range(150)], 0.2)
    assert_power([p(fault) for _ in range(20)], 0.7)


@pytest.mark.parametrize(
    "statistic", ["mean", "std", "var", lambda y, params: np.mean(y - params["a"])]
)
def test_what_the_fit_absorbs_cannot_criticise_it(statistic):
    idata, model = linear({}, Y)
    result = mc.pvalue(idata, statistic, model=model, random_seed=0)
    assert (result.pvalue, result.by_construction) == (1, True)
    assert "by construction" in str(result)


def test_a_prior_that_ruins_the_fit_is_not_excused():
    rng = np.random.default_rng(0)
    y = rng.normal(100, 1, 50)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), pm.HalfFlat("sigma"), observed=y)

    def log_density(mu, sigma):
        return -(mu**2) / 2 - 50 * np.log(sigma) - 25 * (y.var() + (y.mean() - mu) ** 2) / sigma**2

    grids = {"mu": np.linspace(-5, 6, 200), "sigma": np.linspace(55, 180, 200)}
    idata = as_fit(grid_fit(log_density, grids, rng))
    mean = mc.pvalue(idata, "mean", model=model, random_seed=0)
    assert mean.pvalue < 0.01
    assert not mean.by_construction
    result = mc.check(idata, model=model, random_seed=0)
    assert [(f.diagnosis, f.by) for f in result.flagged] == [("prior conflict", "mu")]
    assert not result.by_construction


@pytest.mark.parametrize("centred", [True, False])
def test_plugin_std_on_a_hundred_groups_of_one(centred):
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        tau, sigma = pm.HalfNormal("tau", 2), pm.HalfNormal("sigma", 2)
        effect = (
            pm.Normal("effect", 0, tau, shape=100)
            if centred
            else tau * pm.Normal("effect", shape=100)
        )
        pm.Normal("y", effect, sigma, observed=pm.Data("response", np.zeros(100)))
    results, grid = [], np.linspace(0.01, 2.4, 120)
    for _ in range(40):
        y = rng.normal(0, 2**0.5, 100)

        def log_density(tau, sigma, y=y):
            total = tau**2 + sigma**2
            return -total / 8 - 50 * np.log(total) - y @ y / (2 * total)

        draws = grid_fit(log_density, {"tau": grid + 0.01, "sigma": grid + 0.01}, rng)
        tau, sigma = draws["tau"][:, None], draws["sigma"][:, None]
        kept = tau**2 / (tau**2 + sigma**2)
        draws["effect"] = rng.normal(kept * y, sigma * np.sqrt(kept)) / (1 if centred else tau)
        pm.set_data({"response": y}, model=model)
        options = {"model": model, "kind": "plugin", "n_replicates": 200, "random_seed": rng}
        results.append(
            (mc.pvalue(as_fit(draws), "std", **options), mc.check(as_fit(draws), **options))
        )
    for column in zip(*results, strict=True):
        assert_false_alarms([result.pvalue for result in column], conservative=True)
    assert {result.point for result, _ in results} == {"posterior median"}


def test_plugin_mode_is_least_squares():
    x = {"x": np.arange(30.0)}
    seen = []
    idata, model = linear_fit(x, Y, np.random.default_rng(0)), linear_model(x, Y)
    mc.pvalue(
        idata,
        lambda y, params: seen.append(params) or 0,
        model=model,
        kind="plugin",
        n_replicates=19,
    )
    assert [seen[0]["b_x"], seen[0]["a"]] == pytest.approx(np.polyfit(x["x"], Y, 1), abs=1e-5)


def test_a_prior_check_of_a_realised_discrepancy_holds_its_level():
    rng = np.random.default_rng(0)
    _, model, *_ = known_variance(Y)
    pvalues = []
    for _ in range(60):
        pm.set_data({"response": rng.normal(rng.normal(), 2, 30)}, model=model)
        options = {
            "kind": "prior",
            "alternative": "greater",
            "n_replicates": 100,
            "random_seed": rng,
        }
        pvalues.append(
            mc.pvalue(
                None, lambda y, params: abs(y.mean() - params["mu"]), model=model, **options
            ).pvalue
        )
    assert_false_alarms(pvalues, conservative=True)


def test_names_agree_with_scipy():
    y = np.random.default_rng(0).poisson(2, (3, 40))
    expected = {
        "iqr": stats.iqr(y, axis=1),
        "mad": stats.median_abs_deviation(y, axis=1),
        "skewness": stats.skew(y, axis=1),
        "kurtosis": stats.kurtosis(y, axis=1),
        "zeros": [list(row).count(0) / 40 for row in y],
        "autocorrelation": [
            np.correlate(r - r.mean(), r - r.mean(), "full")[40] / r.var() / 40 for r in y
        ],
    }
    for name, values in expected.items():
        assert STATISTICS[name](y) == pytest.approx(values)
    assert STATISTICS["gap_ratio"](np.array([0, 9, 1, 3])) == 3


@pytest.mark.parametrize(
    ("statistic", "message"),
    [
        ("mode", "is not known"),
        (1.5, "quantile between"),
        (lambda y: y, "one number"),
        (lambda y: np.nan, "NaN for the observed data"),
        (lambda y: 0.0 if y[0] == Y[0] else np.nan, "replicates, first for replicate 0"),
    ],
)
@pytest.mark.parametrize("kind", ["calibrated", "frequentist"])
def test_bad_statistics(statistic, message, kind):
    idata, model = linear({}, Y)
    with pytest.raises(ValueError, match=message):
        mc.pvalue(idata, statistic, model=model, kind=kind, n_replicates=100)
