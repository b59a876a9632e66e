"""A CustomDist that has a logp and nothing else."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import modelcheck as mc
from tests.bounds import assert_false_alarms, assert_power
from tests.checks.kernel.cases import UNSAMPLABLE, fitted, pvalues, simulate
from tests.zoo import as_fit, normal_logp

RNG = np.random.default_rng(0)
NORMAL, WAITS, STARTS = RNG.normal(size=200), RNG.exponential(size=200), RNG.uniform(0, 2, 200)
NEAR_ZERO = as_fit({"a": RNG.normal(0, 0.02, 400)})


def model_with(logp, y):
    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("a"), logp=logp, observed=y)
    return model


@pytest.mark.parametrize("check", ["ksd_check", "check"])
def test_false_alarms_on_open_bounded_and_integer_supports(check):
    found = [pvalues(check, name, 8, by="x", n_replicates=59) for name in UNSAMPLABLE]
    assert_false_alarms(np.concatenate(found))
    assert_false_alarms(np.concatenate(found), 0.4)


@pytest.mark.parametrize(
    ("name", "fault"),
    [("logp normal", "two modes"), ("logp gamma", "lognormal"), ("logp poisson", "overdispersed")],
)
def test_power(name, fault):
    assert_power(pvalues("ksd_check", name, 6, n=400, fault=fault, n_replicates=79), 0.9)


@pytest.mark.parametrize(
    ("fault", "expected"),
    [("curve", ("mean", "x")), ("spread", ("spread", "x")), ("two modes", ("shape", ""))],
)
def test_check_falls_back_and_names_the_fault(fault, expected):
    rng = np.random.default_rng(0)
    model, fit = fitted("logp normal", *simulate("logp normal", 500, rng, fault), rng)
    result = mc.check(fit, model=model, n_replicates=800, random_seed=0)
    assert (result.pvalue < 0.01, result.calibration) == (True, "approximate")
    assert (result.findings[0].diagnosis, result.findings[0].by) == expected


def test_a_prior_that_ruins_the_fit_is_flagged():
    with pm.Model() as model:
        mu, sigma = pm.Normal("mu"), pm.HalfFlat("sigma")
        pm.CustomDist("y", mu, sigma, logp=normal_logp, observed=100 + NORMAL)
    rng = np.random.default_rng(0)
    fit = as_fit({"mu": rng.normal(2, 1, 400), "sigma": rng.normal(98, 5, 400)})
    table = mc.check(fit, model=model, random_seed=0).summary().set_index("diagnosis")
    assert table.loc["prior conflict", "adjusted_pvalue"] < 0.01


@pytest.mark.parametrize(
    ("logp", "y"),
    [
        (lambda y, a: a - pt.exp(a) * y, WAITS),
        (lambda y, a: a - 0.5 * (pt.exp(a) * (y - STARTS)) ** 2, STARTS + abs(NORMAL)),
        (lambda y, a: y * a - (y + 1) * pt.softplus(a), RNG.geometric(0.5, 200) - 1),
    ],
)
def test_a_support_that_the_logp_does_not_state_is_reported(logp, y):
    result = mc.ksd_check(NEAR_ZERO, model=model_with(logp, y), n_replicates=400, random_seed=0)
    assert result.pvalue > 0.005
    assert "much mass below all the data" in str(result)


@pytest.mark.parametrize(
    ("logp", "y", "message"),
    [
        (
            lambda y, a: a - pt.exp(a) * (y - STARTS),
            STARTS + WAITS,
            "bounds that it does not state",
        ),
        (lambda y, a: -0.5 * (y - a) ** 2 + 1.0 * (y > 0.3), NORMAL, "jumps"),
        (lambda y, a: -0.5 * (y - a) ** 2 + pt.eq(y, 0), NORMAL * (WAITS > 0.3), "point mass at 0"),
        (lambda y, a: -0.5 * ((y - a) ** 2).sum(), NORMAL, "joins 200 values"),
        (lambda y, a: -0.5 * (y - a * pt.roll(y, 1)) ** 2, NORMAL, "reads other values"),
        (lambda y, a: -0.5 * (y - a) ** 2, NORMAL[:5], "5 independent term"),
    ],
)
def test_what_the_bootstrap_cannot_mimic_is_refused_by_name(logp, y, message):
    with pytest.raises(ValueError, match=message):
        mc.ksd_check(NEAR_ZERO, model=model_with(logp, y), random_seed=0)


@pytest.mark.parametrize("kind", ["prior", "posterior", "plugin", "frequentist"])
def test_other_kinds_are_refused(kind):
    model = model_with(lambda y, a: -0.5 * (y - a) ** 2, NORMAL)
    with pytest.raises(ValueError, match="cannot be sampled"):
        mc.ksd_check(NEAR_ZERO, model=model, kind=kind)
