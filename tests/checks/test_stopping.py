"""Short cuts that must not change a verdict: stopping early, and a forward model's tangent."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py

import modelcheck as mc
from tests.bounds import assert_false_alarms, assert_power
from tests.fits import grid_fit, linear, repeated
from tests.zoo import as_fit

X = {"x": np.random.default_rng(0).normal(size=60)}
TIMES = np.linspace(0, 4, 40)


def test_only_a_plainly_large_p_value_stops_a_check_and_it_stays_uniform():
    def check(fit, model, rng):
        return mc.check(fit, model=model, diagnoses=["skew", "mean"], random_seed=rng)

    found = repeated(check, lambda rng: rng.normal(size=60), 120, X)
    stopped = [result.pvalue for result in found if result.n_replicates == 400]
    assert {result.n_replicates for result in found} == {400, 2000}
    assert min(stopped) > 0.15
    assert len(stopped) > 85
    assert_false_alarms([result.pvalue for result in found])


def test_a_given_number_of_replicates_or_a_large_alpha_is_honoured(rng):
    fit, model = linear(X, np.random.default_rng(0).permutation(X["x"]))
    assert mc.check(fit, model=model, n_replicates=2000, random_seed=rng).n_replicates == 2000
    assert mc.check(fit, model=model, alpha=0.4, random_seed=rng).n_replicates == 2000


def test_a_gross_misfit_of_many_rows_stops_a_check(rng):
    fit, model = linear({}, rng.standard_t(5, 100_000))
    result = mc.check(fit, model=model, random_seed=rng)
    assert (result.n_replicates, result.causes[0].diagnosis) == (100, "tails")
    assert result.pvalue == pytest.approx(1 / 101)


def test_the_monte_carlo_error_is_about_the_spread_between_seeds():
    y = X["x"] + np.random.default_rng(1).normal(size=60)
    fit, model = linear(X, y)
    found = [mc.check(fit, model=model, random_seed=i) for i in range(30)]
    spread = np.std([result.pvalue for result in found], ddof=1)
    assert 0.5 < spread / np.mean([result.mcse for result in found]) < 2


def decay(calls):
    @wrap_py(itypes=[pt.dvector], otypes=[pt.dvector])
    def solve(p):
        calls.append(p)
        return p[0] * np.exp(-p[1] * TIMES)

    with pm.Model() as model:
        mean = solve(pt.stack([pm.Flat("start"), pm.HalfFlat("rate")]))
        pm.Normal("y", mean, 0.2, observed=pm.Data("response", TIMES))
    return model


def checks_of_decay(count, floor, calls, rng):
    model, grids = (
        decay(calls),
        {"start": np.linspace(2, 4.5, 60), "rate": np.linspace(0.3, 1.6, 60)},
    )
    for _ in range(count):
        y = 3 * np.exp(-TIMES) + floor + rng.normal(0, 0.2, len(TIMES))
        pm.set_data({"response": y}, model=model)

        def log_density(start, rate, y=y):
            return -np.square(y - start[:, None] * np.exp(-np.outer(rate, TIMES))).sum(1) / 0.08

        fit = as_fit(grid_fit(log_density, grids, rng))
        yield mc.check(fit, model=model, n_replicates=200, random_seed=rng)


def test_a_forward_model_is_called_a_few_hundred_times_and_is_calibrated(rng):
    calls = []
    found = list(checks_of_decay(60, 0, calls, rng))
    assert_false_alarms([result.pvalue for result in found])
    assert np.median([result.calibration == "calibrated" for result in found])
    assert len(calls) / len(found) < 1000


def test_the_tangent_of_a_forward_model_finds_a_missing_floor(rng):
    assert_power([result.pvalue for result in checks_of_decay(15, 0.6, [], rng)], 0.8)
