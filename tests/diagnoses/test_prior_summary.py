"""What a check of the prior says of the prior."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import special, stats

import modelcheck as mc
from tests.bounds import assert_false_alarms
from tests.studies.priors import SCENARIOS, build, summary_of, trial

RNG = np.random.default_rng(0)
X = RNG.normal(size=60)
HEIGHTS = 170 + 5 * X + 6 * RNG.normal(size=60)
COUNTS = RNG.poisson(np.exp(1 + 0.4 * X))
ANSWERS = RNG.binomial(1, special.expit(X))

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def checked(model, idata=None, **options):
    return mc.check(idata, model=model, kind="prior", n_replicates=200, random_seed=0, **options)


def heights(a=(170, 20), b=10, sigma=20):
    with pm.Model() as model:
        mu = pm.Normal("a", *a) + pm.Normal("b", 0, b) * X
        pm.Normal("y", mu, pm.HalfNormal("sigma", sigma), observed=HEIGHTS)
    return model


def stored(y, replicates, **params):
    def group(arrays):
        dims = {1: ("draw",), 2: ("draw", "row")}
        return xr.Dataset({k: (dims[x.ndim], x) for k, x in arrays.items()}).expand_dims("chain")

    groups = {"prior": group(params), "prior_predictive": group({"y": replicates})}
    return xr.DataTree.from_dict(groups | {"observed_data": xr.Dataset({"y": ("row", y)})})


def test_the_range_and_the_wrong_side_are_those_of_theory():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 100, 80), 60, observed=HEIGHTS)
    [found] = checked(model).priors
    assert (found.low, found.high) == pytest.approx(stats.norm.interval(0.9, 100, 100), abs=15)
    assert (found.data_low, found.data_high) == (HEIGHTS.min(), HEIGHTS.max())
    assert found.wrong_side == pytest.approx(stats.norm.cdf(-1), abs=0.03)
    assert not found.impossible
    assert "of its values are negative" in str(found)


def test_a_healthy_result_is_brief():
    result = checked(heights())
    assert result.verdict == "No misfit found between the prior and y."
    assert len(str(result).splitlines()) <= 6
    assert "Next" not in str(result)


def test_a_misplaced_mean_is_not_blamed_on_the_noise_that_could_cover_for_it():
    result = checked(heights(a=(0, 1)))
    [shortfall] = result.priors[0].shortfalls
    assert shortfall.name == "a"
    assert shortfall.needed == pytest.approx(np.polyfit(X, HEIGHTS, 1)[1], abs=0.2)
    assert (shortfall.low, shortfall.high) == pytest.approx(stats.norm.interval(0.99), abs=0.3)
    assert all("the prior of a" in finding.advice for finding in result.flagged)
    assert not any(finding.repair for finding in result.findings)
    assert "Student" not in str(result)
    assert mc.from_datatree(result.to_datatree()).priors[0].shortfalls == (shortfall,)


def test_several_priors_are_named_together():
    assert set(checked(heights((0, 1), 0.1, 1)).priors[0].too_narrow) == {"a", "b", "sigma"}
    [found] = checked(heights((0, 1e4), 1e4, 1e4)).priors
    assert (set(found.too_wide), found.too_narrow) == ({"a", "b", "sigma"}, ())


def test_a_fault_of_the_likelihood_is_not_blamed_on_a_prior(rng):
    with pm.Model() as model:
        y = np.append(rng.normal(0, 0.5, 99), 40)
        pm.Normal("y", pm.Normal("a", 0, 2), pm.HalfNormal("sigma", 5), observed=y)
    [found] = checked(model).priors
    assert found.is_rejected
    assert not found.too_narrow + found.too_wide
    assert "likelihood" in found.advice


def test_a_users_diagnosis_keeps_its_advice():
    own = mc.Diagnosis("mean size", lambda sets: sets.y.mean(axis=1), advice="Mine.")
    assert checked(heights(a=(0, 1)), diagnoses=[own]).findings[0].advice == "Mine."


@pytest.mark.parametrize("name", ["normal", "Poisson", "logistic", "categorical", "non-centred"])
def test_each_wide_prior_is_named(name, rng):
    for prior in SCENARIOS[name].priors:
        found = trial(SCENARIOS[name], rng, wide=prior)
        assert found.is_too_wide
        assert (found.too_wide, found.too_narrow) == ((prior,), ())


def test_narrow_priors_are_named_and_sound_ones_are_not_blamed(rng):
    narrow = [(x, name) for x in SCENARIOS.values() for name in x.priors]
    named = [trial(x, rng, narrow=name).too_narrow == (name,) for x, name in narrow]
    assert np.mean(named) >= 0.7
    sound = [trial(x, rng) for x in list(SCENARIOS.values()) * 2]
    blamed = [found.is_too_wide or bool(found.too_narrow) for found in sound]
    assert_false_alarms(1 - np.array(blamed), 0.02, conservative=True)


@pytest.mark.parametrize("fault", [{"wide": "tau"}, {"narrow": "a"}])
def test_units_change_only_the_numbers(fault):
    small, large = (
        summary_of(
            build(SCENARIOS["centred"], np.random.default_rng(0), unit=unit, **fault),
            0,
            n_replicates=200,
        )
        for unit in (1e-9, 1e9)
    )
    assert small.too_wide + small.too_narrow == large.too_wide + large.too_narrow
    assert small.too_wide + small.too_narrow == tuple(fault.values())
    assert large.high == pytest.approx(1e18 * small.high)


def test_a_wide_prior_of_a_rare_level_is_found_although_the_check_passes():
    with pm.Model() as model:
        mu = pm.Normal("a", 170, 20) + pm.Normal("rare", 0, 1e5) * (np.arange(60) < 2)
        pm.Normal("y", mu, pm.HalfNormal("sigma", 10), observed=HEIGHTS)
    result = checked(model)
    assert not result.flagged
    assert result.priors[0].too_wide == ("rare",)
    assert result.verdict == "The prior is far too wide for y."


@pytest.mark.parametrize(("mean", "sd"), [(0, 10), (0, 1.5), (-7, 1)])
def test_chances_must_pile_at_both_ends(mean, sd):
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("a", mean, sd), observed=ANSWERS * (mean == 0))
    [found] = checked(model).priors
    assert found.piled == pytest.approx(2 * stats.norm.sf(special.logit(0.99), mean, sd), abs=0.08)
    assert found.too_wide == (("a",) if sd == 10 else ())


def test_overflow_is_counted():
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(pm.Normal("a", 0, 100)), observed=COUNTS)
    result = checked(model)
    assert result.priors[0].impossible == pytest.approx(stats.norm.sf(np.log(2.0**63) / 100), 0.15)
    assert result.priors[0].too_wide == ("a",)
    assert any("leaves out" in note for note in result.notes)


@pytest.mark.parametrize(
    "make",
    [
        lambda: pm.Normal("y", 170, pm.InverseGamma("v", 0.001, 0.001), observed=HEIGHTS),
        lambda: pm.Normal("y", 170, tau=pm.Gamma("v", 0.001, 0.001), observed=HEIGHTS),
        lambda: pm.LogNormal("y", pm.Normal("v", 0, 1000) + pm.Normal("b") * X, observed=HEIGHTS),
        lambda: pm.Poisson("y", pm.Gamma("v", 0.001, 0.001), observed=COUNTS),
    ],
)
def test_priors_that_leave_the_floats_are_named(make):
    with pm.Model() as model:
        make()
    assert checked(model).priors[0].too_wide == ("v",)


@pytest.mark.parametrize(
    "make",
    [
        lambda v: pm.Poisson("y", v, observed=COUNTS),
        lambda v: pm.Normal("y", 3, v, observed=COUNTS + X),
    ],
)
def test_invalid_parameters_are_impossible_and_not_wide(make):
    with pm.Model() as model:
        make(pm.Normal("v", 3, 3))
    [found] = checked(model).priors
    assert found.impossible == pytest.approx(stats.norm.cdf(-1), abs=0.04)
    assert not found.is_too_wide


def test_leaving_out_impossible_draws_keeps_the_pvalue_exact():
    with pm.Model() as model:
        pm.Poisson("y", pm.Normal("rate", 1, 3), observed=[4])
    rate = stats.truncnorm(-1 / 3, np.inf, 1, 3)
    exact = rate.expect(lambda x: stats.poisson.sf(3, x))
    found = mc.pvalue(None, "mean", model=model, kind="prior", alternative="greater", random_seed=0)
    assert found.pvalue == pytest.approx(exact, abs=4 * found.mcse)


def test_a_prior_that_gives_no_data_is_refused_by_name():
    with pm.Model() as model:
        pm.Poisson("y", pm.Normal("rate", -50), observed=COUNTS)
    with pytest.raises(ValueError, match=r"almost every draw from the priors of \['rate'\]"):
        mc.check(None, model=model, kind="prior", n_replicates=20)


def test_bambi():
    data = pd.DataFrame({"y": HEIGHTS, "x": X, "g": list("abcdef") * 10})

    def summary(**priors):
        [found] = checked(bmb.Model("y ~ x + (1|g)", data, priors=priors)).priors
        return found.too_wide, found.too_narrow

    wide = bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=1e5))
    assert summary() == ((), ())
    assert summary(**{"1|g": wide}) == (("1|g_sigma",), ())
    assert summary(Intercept=bmb.Prior("Normal", mu=0, sigma=1)) == ((), ("Intercept",))


@pytest.mark.parametrize(
    ("centre", "sd", "wide", "narrow"),
    [(170, 10, (), ()), (170, 1e5, ("b",), ()), (0, 10, (), ("a",))],
)
def test_stored_replicates(centre, sd, wide, narrow, rng):
    a, b = rng.normal(centre, 20, 400), rng.normal(0, sd, 400)
    mu = a[:, None] + b[:, None] * X
    replicates = rng.normal(mu, 6)
    replicates[-40:, 0] = np.inf
    [found] = checked(None, stored(HEIGHTS, replicates, a=a, b=b, mu=mu)).priors
    assert (found.too_wide, found.too_narrow, found.impossible) == (wide, narrow, 0.1)


def test_stored_chances_are_used_only_if_the_replicates_follow_them(rng):
    b = rng.normal(0, 100, 400)
    p = special.expit(b[:, None] * X)
    assert checked(None, stored(ANSWERS, rng.binomial(1, p), b=b, p=p)).priors[0].too_wide == ("b",)
    unrelated = rng.binomial(1, 0.5, p.shape)
    assert not checked(None, stored(ANSWERS, unrelated, b=b, p=p)).priors[0].is_too_wide


def test_a_model_with_no_parameter_has_no_prior_to_blame():
    with pm.Model() as model:
        pm.Normal("y", 27, 5, observed=mc.load_newcomb())
    result = mc.check(None, model=model, kind="prior", n_replicates=200, random_seed=0)
    assert (result.priors, result.verdict) == ((), "The model does not fit y.")
    assert "is -44" in str(result)
    assert [cause.diagnosis for cause in result.causes] == ["outliers"]


def test_heaps_are_found_among_scores_by_rank(rng):
    y = np.rint(rng.normal(0, 10, 300))
    y[:100] = 5 * np.rint(y[:100] / 5)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 10, observed=y)
    result = mc.check(None, model=model, kind="prior", n_replicates=200, random_seed=rng)
    assert result.causes[0].headline == "The data pile up at multiples of 5"
