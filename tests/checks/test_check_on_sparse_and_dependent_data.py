"""Sparse, censored, persistent, tiny and large data under `check`."""

import tracemalloc

import numpy as np
import pymc as pm
import pytest

import modelcheck as mc
from tests.bounds import assert_false_alarms, assert_power
from tests.fits import grid_fit, linear
from tests.helpers import quick
from tests.zoo import as_fit

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")


def test_sparse_counts_give_uniform_pvalues(rng):
    with pm.Model() as model:
        pm.Poisson(
            "y", pm.Exponential("rate", 0.1), observed=pm.Data("response", np.zeros(100, int))
        )
    pvalues = []
    for _ in range(200):
        pm.set_data({"response": (y := rng.poisson(0.7, 100))}, model=model)
        pvalues.append(
            quick(as_fit({"rate": rng.gamma(1 + y.sum(), 1 / 100.1, 400)}), model, rng).pvalue
        )
    assert_false_alarms(pvalues)
    assert_false_alarms(pvalues, 0.5)


@pytest.mark.parametrize("bounds", ["known", "from the response"])
def test_censored_lifetimes_in_two_groups(rng, bounds):
    group, pvalues = np.arange(90) % 2, {1: [], 2.5: []}
    with pm.Model() as model:
        rate = pm.Gamma("rate", 1, 0.1, shape=2)[pm.Data("group", group)]
        upper = pm.Data("end", np.ones(90))
        pm.Censored(
            "y", pm.Exponential.dist(rate), upper=upper, observed=pm.Data("time", np.ones(90))
        )
    for shape in [1] * 100 + [2.5] * 10:
        y = np.minimum(rng.weibull(shape, 90) * (1 + group / 2), 1.35)
        end = np.full(90, 1.35) if bounds == "known" else np.where(y == 1.35, y, np.inf)
        pm.set_data({"time": y, "end": end}, model=model)
        rates = rng.gamma(
            1 + np.bincount(group, y < 1.35), 1 / (0.1 + np.bincount(group, y)), (400, 2)
        )
        result = quick(as_fit({"rate": rates}), model, rng)
        pvalues[shape].append(result.pvalue)
    assert result.n_observations == 90
    assert "end" not in set(result.summary().by)
    assert (result.calibration == "approximate") == (bounds != "known")
    assert_false_alarms(pvalues[1])
    assert_power(pvalues[2.5], 0.9)


def test_two_outcomes_of_different_lengths(rng):
    height, count = rng.normal(size=70), rng.negative_binomial(1, 0.2, 45)
    with pm.Model() as model:
        pm.Normal("height", pm.Flat("mu"), 1, observed=height)
        pm.Poisson("count", pm.HalfFlat("rate"), observed=count)
    idata = as_fit(
        {
            "mu": rng.normal(height.mean(), 70**-0.5, 400),
            "rate": rng.gamma(count.sum(), 1 / 45, 400),
        }
    )
    result = quick(idata, model, rng, by={"w": rng.normal(size=70)})
    assert set(result.summary().variable) == {"height", "count"}
    assert {finding.variable for finding in result.flagged} == {"count"}
    assert quick(idata, model, rng, var_names="~count").pvalue > 0.05
    with pytest.raises(ValueError, match="Set var_name"):
        mc.pvalue(idata, "max", model=model)


def test_large_data_run_in_bounded_memory(rng):
    x = {"x": rng.normal(size=100_000)}
    idata, model = linear(x, x["x"] + rng.normal(size=100_000), size=4000)
    tracemalloc.start()
    result = mc.check(idata, model=model, random_seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    assert result.pvalue > 0.01


def test_a_persistent_series_under_its_true_model(rng):
    with pm.Model() as model:
        response = pm.Data("response", np.zeros(300))
        pm.AR(
            "y",
            pm.Flat("rho", shape=1),
            pm.math.exp(pm.Flat("s")),
            init_dist=pm.Flat.dist(),
            observed=response,
        )
    pvalues = []
    for _ in range(120):
        y = np.convolve(rng.normal(size=400), 0.9 ** np.arange(400))[100:400]
        pm.set_data({"response": y}, model=model)
        rho = y[1:] @ y[:-1] / (y[:-1] @ y[:-1])
        variance = np.sum((y[1:] - rho * y[:-1]) ** 2) / rng.chisquare(298, 400)
        draws = {
            "rho": rng.normal(rho, np.sqrt(variance / (y[:-1] @ y[:-1])))[:, None],
            "s": np.log(variance) / 2,
        }
        pvalues.append(quick(as_fit(draws), model, rng).pvalue)
    assert_false_alarms(pvalues)
    assert_false_alarms(pvalues, 0.5)


@pytest.mark.parametrize("y", [1.0, [0.0], [0.0, 1], [1.0, 1, 1], [0.0] * 30, [[0.0, 1], [2, 0]]])
@pytest.mark.parametrize("family", ["normal", "count", "binary"])
def test_tiny_and_constant_data_give_a_pvalue(rng, family, y):
    y = np.minimum(y, 1) if family == "binary" else np.array(y)
    with pm.Model() as model:
        level = pm.Normal("level")
        if family == "normal":
            pm.Normal("y", level, observed=y)
        else:
            pm.Poisson("y", pm.math.exp(level), observed=y) if family == "count" else pm.Bernoulli(
                "y", logit_p=level, observed=y
            )

    def log_density(level):
        return (
            -(level**2) / 2
            + {
                "normal": y.sum() * level - y.size * level**2 / 2,
                "count": y.sum() * level - y.size * np.exp(level),
                "binary": y.sum() * level - y.size * np.logaddexp(0, level),
            }[family]
        )

    idata = as_fit(grid_fit(log_density, {"level": np.linspace(-7, 5, 600)}, rng))
    result = quick(idata, model, rng)
    tied = family == "normal" and y.size > 2 and not np.ptp(y)
    assert (result.pvalue < 0.05) == tied
    assert 0 < mc.pvalue(idata, "max", model=model, n_replicates=100).pvalue <= 1
