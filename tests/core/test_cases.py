"""Inputs that have tripped similar tools, and the silent traps of PyMC and Bambi."""

import tracemalloc

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import special

import modelcheck as mc
from tests.bounds import assert_false_alarms, assert_power
from tests.fits import grid_fit, laplace_fit, linear, linear_fit, nuts, repeated
from tests.zoo import as_fit

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def quick(idata, model, rng, **options):
    return mc.check(idata, model=model, n_replicates=400, random_seed=rng, **options)


def first(result):
    return result.findings[0].diagnosis, result.findings[0].by


def poisson_model(y, **coords):
    with pm.Model(coords=coords) as model:
        pm.Poisson("y", pm.Exponential("rate", 0.1), observed=y, dims=next(iter(coords), None))
    return model


def test_missing_counts_are_masked_alike_and_reported(rng):
    y = rng.poisson(4, 40).astype(float)
    y[[3, 17, 30]], y[20] = np.nan, 25
    model = poisson_model(y, year=np.arange(1980, 2020))
    idata = as_fit(
        {"rate": rng.gamma(np.nansum(y), 1 / 37, 400), "y_unobserved": rng.poisson(4, (400, 3))}
    )
    result = quick(idata, model, rng, by={"w": rng.normal(size=40)})
    assert (result.variables, result.n_observations) == (("y",), 37)
    assert "3 missing values" in str(result)
    assert result.worst_observations().label[0] == "y[2000]"
    assert "serial dependence" in set(result.summary().diagnosis)
    assert (
        mc.pvalue(idata, len, model=model, kind="posterior", n_replicates=50).null_distribution
        == 37
    ).all()


@pytest.mark.parametrize("joint", ["rows", "series", "inflated"])
def test_missing_values_that_pymc_cannot_split_off(rng, joint):
    y = (
        rng.poisson(3, 60) * 1.0
        if joint == "inflated"
        else rng.normal(size=(30, 2) if joint == "rows" else 60)
    )
    y.ravel()[[5, 22]] = np.nan
    with pm.Model() as model:
        scale = pm.LogNormal("scale")
        if joint == "rows":
            pm.MvNormal("y", np.zeros(2), scale * np.eye(2), observed=y)
        elif joint == "series":
            pm.AR("y", [0.0], scale, init_dist=pm.Normal.dist(), observed=y)
        else:
            pm.ZeroInflatedPoisson("y", 0.999, 3 * scale, observed=y)
    imputed = rng.poisson(3, (400, 2)) if joint == "inflated" else rng.normal(size=(400, 2))
    idata = as_fit({"scale": np.exp(rng.normal(0, 0.05, 400)), "y_unobserved": imputed})
    result = quick(idata, model, rng)
    assert result.pvalue > 0.01
    assert result.n_observations == 58 - (joint == "series")
    mean = mc.pvalue(idata, "mean", model=model, kind="posterior", n_replicates=50)
    assert mean.statistic == pytest.approx(np.nanmean(y))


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


@pytest.mark.parametrize("family", ["normal", "count", "simulated"])
def test_a_value_beyond_every_replicate_is_an_outlier(rng, family):
    y = np.append(rng.poisson(30, 99), 10**6)
    with pm.Model() as model:
        if family == "simulated":
            pm.CustomDist("y", 30.0, random=lambda mu, rng, size: rng.poisson(mu, size), observed=y)
        else:
            pm.Poisson("y", 30, observed=y) if family == "count" else pm.Normal(
                "y", 30, 5.5, observed=y
            )
    result = quick(None, model, rng)
    assert first(result) == ("outliers", "")
    assert "y[99]" in str(result)
    assert np.isfinite(result.summary().effect).all()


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


def test_an_observed_parent_stays_at_its_data(rng):
    parent = rng.normal(size=50)
    with pm.Model() as model:
        pm.Normal(
            "child",
            100 * pm.Normal("parent", observed=parent),
            observed=100 * parent + rng.normal(size=50),
        )
    result = mc.pvalue(None, lambda y: y[0], model=model, var_name="child", kind="posterior")
    assert float(result.null_distribution.mean()) == pytest.approx(100 * parent[0], abs=0.1)


@pytest.mark.parametrize(
    ("term", "outcome"),
    [
        (lambda mu, y: pm.math.switch(mu > -5, 0, -np.inf), "constraint"),
        (lambda mu, y: -(mu**2), "taken as part of the prior"),
        (lambda mu, y: 7 * pm.logccdf(pm.Normal.dist(mu), 2), None),
        (lambda mu, y: pm.logp(pm.Normal.dist(mu), np.arange(5.0)), None),
        (lambda mu, y: -(y**2), None),
    ],
)
def test_a_potential_is_never_ignored(rng, term, outcome):
    y = rng.normal(size=40)
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Potential("extra", term(mu, pm.Normal("y", mu, observed=y)))
    idata = as_fit({"mu": rng.normal(y.mean(), 0.15, 400)})
    if outcome is None:
        with pytest.raises(ValueError, match="Potential 'extra'"):
            quick(idata, model, rng)
    else:
        assert outcome in str(quick(idata, model, rng))
        assert quick(idata, model, rng, potentials="prior").calibration == "calibrated"


def test_prior_draws_obey_transforms_and_potentials():
    with pm.Model() as model:
        pair = pm.Normal("pair", shape=2, transform=pm.distributions.transforms.ordered)
        shift = pm.Normal("shift")
        pm.Potential("shrink", -(shift**2) / 2)
        pm.Normal("y", pm.math.stack([pair[1] - pair[0], shift]), 1e-6, observed=[0, 0])

    def null(i):
        return mc.pvalue(
            None, lambda y: y[i], model=model, kind="prior", random_seed=0
        ).null_distribution

    assert null(0).min() > -1e-5
    assert float(null(1).var()) == pytest.approx(0.5, abs=0.05)


def minibatch():
    pm.Normal(
        "y", pm.Normal("mu"), observed=pm.Minibatch(np.zeros(50), batch_size=5), total_size=50
    )


def only_potential():
    pm.Potential("likelihood", -(pm.Normal("mu") ** 2))


def fractions():
    pm.Poisson("y", pm.Exponential("mu"), observed=pm.Data("counts", [1.7, 2.2]))


def wrong_size():
    pm.CustomDist(
        "y", pm.Normal("mu"), random=lambda mu, rng, size: rng.normal(mu), observed=np.ones(9)
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (minibatch, "Minibatch"),
        (only_potential, "only likelihood is the Potential"),
        (fractions, "fractions"),
        (wrong_size, "size"),
    ],
)
def test_refusals_name_the_construct(build, message):
    with pm.Model() as model:
        build()
    with pytest.raises(ValueError, match=message):
        mc.check(None, model=model, kind="prior")


def test_observe_do_and_initial_values(rng):
    y = rng.normal(3, 1, 50)
    with pm.Model() as model:
        pm.Deterministic(
            "double", 2 * pm.Normal("y", pm.Normal("mu", 0, 10), pm.HalfNormal("sigma"), shape=50)
        )
    idata = as_fit({"mu": rng.normal(y.mean(), 50**-0.5, 400)})
    assert quick(idata, pm.observe(pm.do(model, {"sigma": 1.0}), {"y": y}), rng).pvalue > 0.05
    assert (
        first(quick(idata, pm.observe(pm.do(model, {"sigma": 0.4}), {"y": y}), rng))[0]
        == "dispersion"
    )
    with pytest.raises(ValueError, match="observed Deterministic"):
        mc.check(None, model=pm.observe(model, {"double": y}), kind="prior")
    with pm.Model() as started:
        pm.Normal("y", pm.Normal("mu", 0, 10, initval=3), observed=y)
    assert quick(idata, started, rng).pvalue > 0.05


def test_checking_leaves_the_models_own_draws_unchanged(rng):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=np.zeros(9))
    draws = []
    for checked in (False, True):
        draw = pm.pytensorf.compile([], model["y"], random_seed=1, mode="FAST_COMPILE")
        if checked:
            mc.check(None, model=model, kind="prior")
        draws.append(draw().tolist())
    assert draws[0] == draws[1]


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


def test_a_trivial_misfit_is_called_small(rng):
    y = rng.normal(0, 1.03, 50_000)
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), 1, observed=y)
    result = quick(as_fit({"mu": rng.normal(y.mean(), 50_000**-0.5, 400)}), model, rng)
    assert first(result) == ("dispersion", "")
    assert result.findings[0].effect == pytest.approx(0.03, abs=0.01)
    assert "only by a small amount" in result.verdict


@pytest.mark.parametrize("labels", [np.array(list("ABCDEFGH")), np.arange(8) + 11])
def test_a_missing_site_effect_names_the_site(rng, labels):
    x, site = rng.normal(size=600), rng.integers(8, size=600)
    with pm.Model() as model:
        logit = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x
        pm.Bernoulli(
            "y", logit_p=logit, observed=rng.random(600) < special.expit(x + 2 * (site == 5))
        )
    result = quick(laplace_fit(model, rng), model, rng, by={"site": labels[site]})
    assert first(result) == ("mean", "site")
    assert f"worst: {labels[5]} " in str(result)
    assert result.worst_groups().label[0] == str(labels[5])


def test_nan_in_the_data_is_located():
    with pm.Model() as model:
        pm.Normal("y", observed=pm.Data("response", np.zeros(5)))
    model["response"].set_value(np.array([0, 0, np.nan, 0, 0]))
    with pytest.raises(ValueError, match=r"NaN or infinite value.*position 2"):
        mc.check(None, model=model)


def test_nothing_computed_from_the_response_is_a_covariate(rng):
    x, group = rng.normal(size=80), np.arange(80) % 10
    y = np.exp(x + rng.normal(size=80)) + 5
    _, model = linear({"x": x}, y)
    means = pd.Series(y).groupby(group).transform("mean")
    panel_lag = pd.Series(y).groupby(np.arange(80) // 10).shift(1).fillna(0)
    derived = [
        y,
        (y - y.mean()) / y.std(),
        np.log(y),
        y > 6,
        np.roll(y, 1),
        np.roll(y, 3) * 2,
        means,
    ]
    derived += [
        panel_lag,
        y - 2 * x,
        y / x,
        np.argsort(np.argsort(y)),
        np.tanh(y - 6),
        (y - 7) ** 2,
    ]
    with model:
        for i, values in enumerate(derived):
            pm.Data(f"derived {i}", values)
        pm.Data("omitted", rng.normal(size=80))
    result = quick(linear_fit({"x": x}, y, rng), model, rng)
    assert set(result.summary().query("diagnosis == 'mean'").by) == {"x", "omitted"}
    assert "mean" not in set(
        quick(linear_fit({"x": x}, y, rng), model, rng, by=[]).summary().diagnosis
    )


def test_a_model_that_reads_a_lag_of_the_response_is_approximate(rng):
    y = np.convolve(rng.normal(size=101), 0.7 ** np.arange(101))[:101]
    result = quick(*linear({"lag": y[:-1]}, y[1:]), rng)
    assert result.calibration == "approximate"
    assert "reads lag" in str(result)


def test_time_is_a_covariate_of_a_steadily_growing_series(rng):
    time = np.arange(40.0)
    result = quick(*linear({"x": time}, (time + 9) ** 2 + rng.normal(size=40)), rng)
    assert ("mean", "x") in [(finding.diagnosis, finding.by) for finding in result.flagged]
    assert result.calibration == "calibrated"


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


def test_rows_sorted_by_the_response_raise_no_alarm():
    def test(idata, model, rng):
        return quick(idata, model, rng).pvalue

    assert_false_alarms(repeated(test, lambda rng: np.sort(rng.normal(size=50)), 100))


def test_covariates_get_names_from_the_graph(rng):
    design, index = rng.normal(size=(60, 2)), np.arange(60) % 3
    with pm.Model(coords={"term": ["age", "dose"], "clinic": list("uvw")}) as model:
        mu = design @ pm.Normal("beta", dims="term") + pm.Normal("slope") * rng.normal(size=60)
        pm.Normal("y", mu + pm.Normal("effect", dims="clinic")[index], observed=rng.normal(size=60))
    result = mc.check(None, model=model, kind="prior")
    expected = {
        "predictor of beta[age]",
        "predictor of beta[dose]",
        "predictor of slope",
        "group of effect",
    }
    assert expected <= set(result.summary().by)
    assert set(result.worst_groups(6).label) == set("uvw")


@pytest.mark.parametrize("how", ["dates", "covariate", "rows", "times"])
def test_serial_dependence(rng, how):
    y, shuffle = np.convolve(rng.normal(size=121), [1, 0.8], "valid"), rng.permutation(120)
    if how == "dates":
        result = quick(
            *linear({}, y[shuffle], when=pd.date_range("2020", periods=120)[shuffle]), rng
        )
    elif how == "covariate":
        result = quick(*linear({"x": np.arange(120.0)}, y), rng)
    else:
        result = quick(
            *linear({}, y if how == "rows" else y[shuffle]),
            rng,
            order=True if how == "rows" else shuffle,
        )
    assert result.findings[0].diagnosis == "serial dependence"
    assert result.findings[0].effect == pytest.approx(0.49, abs=0.2)


def test_clustered_spread_and_the_level_of_serial_tests():
    def test(idata, model, rng):
        table = quick(idata, model, rng, order=True).summary()
        return table.set_index("diagnosis").pvalue

    null = pd.DataFrame(repeated(test, lambda rng: rng.normal(size=100), 150))
    for name in null.columns.drop("prior conflict"):
        assert_false_alarms(null[name], 0.1)
    bursts = np.tile(np.repeat([1, 4], 10), 5)
    assert_power(
        pd.DataFrame(repeated(test, lambda rng: rng.normal(0, bursts), 15))["clustered spread"], 0.9
    )


def grouped_fit(y, group, rng):
    """Draw the exact posterior of random intercepts, with unit noise and a flat prior on tau."""
    sizes = np.bincount(group)
    means = np.bincount(group, y) / sizes

    def log_density(tau):
        total = tau[:, None] ** 2 + 1 / sizes
        return -0.5 * (np.log(total) + means**2 / total).sum(axis=1)

    tau = grid_fit(log_density, {"tau": np.arange(0.02, 12, 0.02)}, rng)["tau"]
    precision = sizes + tau[:, None] ** -2.0
    return as_fit({"tau": tau, "effect": rng.normal(sizes * means / precision, precision**-0.5)})


def grouped_model(group):
    with pm.Model(coords={"county": [f"c{i}" for i in range(group.max() + 1)]}) as model:
        effect = pm.Normal("effect", 0, pm.HalfFlat("tau"), dims="county")
        pm.Normal(
            "y", effect[pm.Data("group", group)], 1, observed=pm.Data("response", 0.0 * group)
        )
    return model


def test_a_latent_level_is_checked_against_its_prior(rng):
    group = np.arange(600) % 60
    model = grouped_model(group)

    def result(effects):
        pm.set_data({"response": (y := effects[group] + rng.normal(size=600))}, model=model)
        return quick(grouped_fit(y, group, rng), model, rng, var_names="effect")

    assert_false_alarms([result(rng.normal(size=60)).pvalue for _ in range(40)], conservative=True)
    odd = result(np.append(rng.normal(size=59), 9))
    assert odd.pvalue < 0.05
    assert odd.calibration == "conservative"
    assert odd.worst_observations().label[0] == "effect[c59]"


def test_an_omitted_group_level_covariate_is_found(rng):
    group, level = np.arange(240) % 60, rng.normal(size=60)
    y = (0.7 * level + 0.4 * rng.normal(size=60))[group] + rng.normal(size=240)
    model = grouped_model(group)
    pm.set_data({"response": y}, model=model)
    assert first(quick(grouped_fit(y, group, rng), model, rng, by={"uranium": level[group]})) == (
        "mean",
        "uranium",
    )


def test_holdout_rows_of_seen_and_unseen_groups(rng):
    group, new_group = np.arange(100) % 20, np.arange(70) % 45
    model, pvalues = grouped_model(group), {1: [], 1.8: []}
    for noise in [1] * 80 + [1.8] * 10:
        effects = rng.normal(0, 2, 45)
        pm.set_data({"response": (y := effects[group] + rng.normal(size=100))}, model=model)
        new = {"group": new_group, "response": effects[new_group] + noise * rng.normal(size=70)}
        result = quick(grouped_fit(y, group, rng), model, rng, kind="holdout", holdout=new)
        pvalues[noise].append(result.pvalue)
    assert_false_alarms(pvalues[1])
    assert_power(pvalues[1.8], 0.5)
    assert (result.n_observations, result.calibration) == (70, "approximate")
    assert model["response"].get_value().tolist() == y.tolist()
    for holdout, message in [
        ({"response": y[:9]}, "lacks 'group'"),
        ({"response": y, "group": group}, "training values"),
        ({"response": y[:9], "group": group[:8]}, "different numbers of rows"),
        ({"response": y[:9], "group": group[:9] - 1}, "unseen groups from 20 up"),
        ({"y": y}, "pm.Data are"),
    ]:
        with pytest.raises(ValueError, match=message):
            quick(grouped_fit(y, group, rng), model, rng, kind="holdout", holdout=holdout)


@pytest.mark.parametrize("family", ["ar", "gp"])
def test_holdout_conditions_on_the_training_rows(rng, family):
    times, y = np.arange(30.0)[:, None], np.full(30, 5.0)
    with pm.Model() as model:
        response = pm.Data("response", y[:20])
        if family == "ar":
            pm.AR("y", [0.9], 0.1, init_dist=pm.Normal.dist(), observed=response)
        else:
            cov = pm.gp.cov.Exponential(1, -0.5 / np.log(0.9)) * (0.01 / 0.19)
            pm.gp.Marginal(cov_func=cov).marginal_likelihood(
                "y", pm.Data("t", times[:20]), response, sigma=1e-4
            )
    holdout = {"response": y[20:]} | ({"t": times[20:]} if family == "gp" else {})
    options = {"model": model, "kind": "holdout", "holdout": holdout, "random_seed": 0}
    null = mc.pvalue(None, lambda y: y[0] + 0 * y[9], **options).null_distribution
    assert [float(null.mean()), float(null.std())] == pytest.approx([4.5, 0.1], abs=0.01)
    assert mc.check(None, **options).n_observations == 10


def test_bambi_is_passed_as_it_is(rng):
    table = pd.DataFrame(
        {
            "x": rng.normal(10, 1, 150),
            "g": rng.choice(list("abcdefghij"), 150),
            "z": rng.normal(size=150),
        }
    )
    table["y"] = 2 * table.x + pd.factorize(table.g)[0] / 3 + table.z + 0.5 * rng.normal(size=150)
    model = bambi.Model("y ~ x + (1|g)", table)
    idata = model.fit(chains=2, cores=1, draws=500, tune=500, random_seed=0, progressbar=False)
    before = idata.copy(deep=True)
    mean = mc.pvalue(idata, "mean", model=model, kind="posterior", random_seed=0)
    assert float(mean.null_distribution.mean()) == pytest.approx(table.y.mean(), abs=0.05)
    assert {"x", "g"} <= set(quick(idata, model, rng).summary().by)
    assert first(quick(idata, model, rng, by="z")) == ("mean", "z")
    assert idata.identical(before)


def stored(x, y, rng, *, loo, name="y"):
    draws = linear_fit({"x": x}, y, rng, 1000)["posterior"].to_dataset()
    mu, sigma = draws.a + draws.b_x * xr.DataArray(x, dims="row"), np.exp(draws.log_sigma)
    observed = xr.DataArray(y, dims="row")
    groups = {
        "posterior": draws,
        "posterior_predictive": (mu + sigma * mu.copy(data=rng.normal(size=mu.shape))).to_dataset(
            name=name
        ),
        "observed_data": observed.to_dataset(name="y"),
        "constant_data": xr.Dataset({"x": ("row", x), "copy": observed, "N": len(x)}),
    }
    if loo:
        groups["log_likelihood"] = (
            -0.5 * ((observed - mu) / sigma) ** 2 - np.log(sigma)
        ).to_dataset(name="log_lik")
    return xr.DataTree.from_dict(groups)


@pytest.mark.parametrize("loo", [False, True])
def test_stored_replicates_need_no_model(rng, loo):
    x = rng.normal(size=60)
    null = [
        mc.check(stored(x, x + rng.normal(size=60), rng, loo=loo), random_seed=rng)
        for _ in range(60)
    ]
    assert_false_alarms([result.pvalue for result in null], conservative=True)
    assert {(result.kind, result.calibration) for result in null} == {("posterior", "conservative")}
    assert ("leave-one-out" in str(null[0])) == loo
    trees = (
        stored(x, 2 * x**2 + rng.normal(size=60), rng, loo=loo, name="y_rep") for _ in range(10)
    )
    curved = [mc.check(tree, random_seed=rng) for tree in trees]
    assert_power([result.pvalue for result in curved], 0.9)
    assert ("mean", "x") in map(first, curved)


def test_stored_replicates_of_a_flexible_fit_raise_no_alarm(rng):
    group, pvalues = np.arange(100) // 2, []
    for i in range(60):
        y = rng.normal(size=50)[group] + rng.normal(size=100)
        tree = grouped_fit(y, group, rng)
        mu = tree["posterior"].effect.values[..., group]
        tree["observed_data"] = xr.Dataset({"y": ("row", y)})
        tree["posterior_predictive"] = xr.Dataset({"y": (("chain", "draw", "row"), rng.normal(mu))})
        if i % 2:
            tree["log_likelihood"] = xr.Dataset(
                {"y": (("chain", "draw", "row"), -0.5 * (y - mu) ** 2)}
            )
        pvalues.append(mc.check(tree, random_seed=rng).pvalue)
    assert_false_alarms(pvalues, conservative=True)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_stored_replicates_from_files_and_in_any_order(rng, tmp_path):
    x = rng.normal(size=40)
    tree = stored(x, x + rng.normal(size=40), rng, loo=True).map_over_datasets(
        lambda d: d.assign_coords(row=np.arange(40) + 5) if "row" in d.dims else d
    )
    expected = mc.check(tree, random_seed=0)
    tree.to_netcdf(tmp_path / "fit.nc")
    tree.to_zarr(tmp_path / "fit.zarr")
    assert (
        mc.check(tmp_path / "fit.nc", random_seed=0)
        == mc.check(str(tmp_path / "fit.zarr"), random_seed=0)
        == expected
    )
    replicates = tree["posterior_predictive"].y
    tree["posterior_predictive"] = (
        replicates.isel(row=rng.permutation(40)).transpose("row", "draw", "chain").to_dataset()
    )
    assert mc.check(tree, random_seed=0) == expected
    maximum = mc.pvalue(tree, "max", alternative="greater")
    assert (
        maximum.pvalue
        == (1 + int((replicates.max("row") >= tree["observed_data"].y.max()).sum())) / 1001
    )
    with pytest.raises(ValueError, match="Pass model="):
        mc.check(tree, kind="plugin")


def test_a_real_variational_fit_and_a_real_mode():
    y = mc.load_newcomb() / 10
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 2.5, 1), observed=y)
        variational = pm.fit(3000, random_seed=0, progressbar=False).sample(400, random_seed=0)
        mode = pm.find_MAP(return_inferencedata=True, jitter=False, progressbar=False)
    assert mc.check(variational, model=model).calibration == "approximate"
    assert mc.check(nuts(model), model=model).calibration == "calibrated"
    with pytest.raises(ValueError, match='kind="plugin"'):
        mc.check(mode, model=model)
    assert mc.check(mode, model=model, kind="plugin").pvalue < 0.05
