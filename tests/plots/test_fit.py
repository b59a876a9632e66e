import json
from functools import cache

import numpy as np
import pymc as pm
import pytest
from bokeh.embed import json_item
from matplotlib import pyplot
from scipy import stats

import modelcheck as mc
from modelcheck.plots.check import check_panels
from modelcheck.plots.fit import KINDS, fit_views
from tests import examples as ex
from tests.bounds import assert_false_alarms
from tests.fits import linear
from tests.studies import pictures
from tests.zoo import as_fit, normal_logp

QUICK = {"n_replicates": 200, "random_seed": 0}


@cache
def checked(name):
    fit, model, options = next(getattr(pictures, name)(np.random.default_rng(1)))
    return mc.check(fit, model=model, **options, **QUICK)


def curves_of(result, kind, by=None):
    return fit_views(result, kind, by)[0].curves


def of_regression(x, y, **options):
    fit, model = linear(x, y)
    return mc.check(fit, model=model, **(ex.FAST | options))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("regression", "map"),
        ("hierarchy", "quantiles"),
        ("counts", "rootogram"),
        ("binary", "reliability"),
        ("ordinal", "bars"),
        ("survival", "survival"),
        ("prior", "percentiles"),
    ],
)
def test_each_form_gets_its_usual_picture(name, kind):
    assert curves_of(checked(name), "auto").about.kind == kind


HOMES = {
    **dict.fromkeys(KINDS, "regression"),
    "rootogram": "counts",
    "bars": "ordinal",
    "reliability": "binary",
    "survival": "survival",
    "groups": "hierarchy",
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_drawn_from_a_saved_result(kind):
    result = mc.from_datatree(checked(HOMES[kind]).to_datatree())
    marks = mc.plot_fit(result, kind=kind, backend="none").viz["plot"].values[0]
    drawn = [x.get("y_top", x.get("arguments", [None] * 4)[-1]) for x in marks]
    curves = curves_of(result, kind)
    if kind in ("qq", "percentiles", "histogram", "bars", "reliability", "mean"):
        assert any(np.array_equal(x, curves.upper) for x in drawn)
    assert len(marks) > 5
    assert ((curves.lower <= curves.model) & (curves.model <= curves.upper)).all()


@pytest.mark.parametrize("backend", ["matplotlib", "plotly", "bokeh"])
def test_every_sort_of_mark_on_every_backend(backend):
    for name, options in [
        ("regression", {}),
        ("ordinal", {}),
        ("survival", {"by": "x"}),
    ]:
        figure = mc.plot_fit(checked(name), backend=backend, **options).get_viz("figure")
        if backend == "matplotlib":
            text = " ".join(x.get_text() for x in [*figure.texts, *figure.axes[0].texts])
            pyplot.close(figure)
        else:
            text = figure.to_json() if backend == "plotly" else json.dumps(json_item(figure))
        assert checked(name).verdict[:-1] in text


def test_the_data_are_drawn_as_they_are_and_the_model_as_it_was_fitted():
    result = checked("counts")
    table, curves = result.residuals(), curves_of(result, "rootogram")
    np.testing.assert_array_equal(curves.data, [(table["observed"] == k).sum() for k in curves.x])
    expected = stats.poisson.pmf(curves.x[:-1, None], table["fitted"]).sum(axis=1)
    np.testing.assert_allclose(curves.model[:-1], expected, atol=1.2)


def test_the_survival_curve_is_kaplan_and_meiers():
    rng = np.random.default_rng(0)
    bound, life = rng.integers(20, 61, 200) * 1.0, np.ceil(rng.exponential(40, 200)) - 1e-3
    with pm.Model() as model:
        law = pm.Exponential.dist(pm.Exponential("rate", 1))
        pm.Censored("y", law, upper=bound, observed=np.minimum(life, bound))
    result = mc.check(None, model=model, kind="plugin", params={"rate": 1 / 40}, **QUICK)
    curves = curves_of(result, "auto")
    data = stats.CensoredData.right_censored(np.minimum(life, bound), life > bound)
    np.testing.assert_allclose(curves.data, stats.ecdf(data).sf.evaluate(curves.x), atol=0.02)
    np.testing.assert_allclose(curves.model[:50], np.exp(-curves.x[:50] / 40), atol=0.02)


def test_the_bands_hold_the_whole_curve_of_a_correct_model():
    for left in pictures.departures(pictures.counts, 90).values():
        assert_false_alarms(~np.array(left))


def test_no_band_passes_a_censoring_bound_or_counts_more_than_all_rows(rng):
    x = rng.normal(size=80)
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 5) + pm.Data("x", x)
        y = np.maximum(x + rng.normal(size=80), 0)
        pm.Censored("y", pm.Normal.dist(mean), lower=0, observed=y)
    [portrait] = mc.check(
        None, model=model, kind="prior", n_replicates=200, random_seed=0
    ).portraits
    curves = {x.about.kind: x for x in portrait.curves}
    assert curves["quantiles"].lower.min() == curves["percentiles"].lower.min() == 0
    assert curves["histogram"].upper.max() == 80


def test_the_refit_narrows_the_band():
    fit, model, _ = next(pictures.counts(np.random.default_rng(1)))
    plain, refitted = (
        curves_of(mc.check(fit, model=model, kind=kind, **QUICK), "mean")
        for kind in ("posterior", "calibrated")
    )
    assert np.mean(refitted.upper - refitted.lower) < 0.85 * np.mean(plain.upper - plain.lower)


def test_many_rows_are_counted_whole_and_thinned_along_covariates():
    rng = np.random.default_rng(0)
    x = rng.normal(size=8000)
    result = of_regression({"x": x}, x**2 + rng.normal(size=8000), n_replicates=40, alpha=0.2)
    assert curves_of(result, "histogram").data.sum() == 8000
    [view] = fit_views(result, "mean", "x")
    assert "leave the band; from 1,600 of 8,000 rows" in view.title


def test_stored_replicates_and_likelihoods_that_cannot_be_sampled():
    x, _, y = ex.curved_data()
    stored = mc.check(ex.with_replicates(*ex.regression(y, {"x": x})), **QUICK)
    curves = curves_of(stored, "mean", "x")
    np.testing.assert_allclose(curves.model, np.polyval(np.polyfit(x, y, 1), curves.x), atol=0.15)
    assert np.sign(curves.data - curves.model)[[0, 12, -1]].tolist() == [1, -1, 1]
    with pm.Model() as model:
        pm.CustomDist("y", pm.Flat("mu"), 2.0, logp=normal_logp, observed=y)
    mu = np.random.default_rng(0).normal(y.mean(), 2 / np.sqrt(len(y)), 400)
    result = mc.check(as_fit({"mu": mu}), model=model, **QUICK)
    assert "cannot be sampled" in fit_views(result)[0].title
    # The density is integrated only down to the least value, since its support may end there.
    law = stats.truncnorm((y.min() - y.mean()) / 2, np.inf, y.mean(), 2)
    table = result.residuals()
    np.testing.assert_allclose(table["pit"], law.cdf(y), atol=0.03)
    assert table["residual"].min() > -4


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"kind": "violin"}, ValueError, "kind='violin'"),
        ({"kind": "survival"}, ValueError, "needs lifetimes.*'rootogram'"),
        ({"by": "age"}, ValueError, r"Use one of \['x'\], or run mc.check again with by='age'"),
        ({"kind": "qq", "by": "x"}, ValueError, "Leave by= out"),
        ({"by": np.ones(3)}, TypeError, "Pass values to mc.check"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        mc.plot_fit(checked("counts"), **options)


def test_no_panel_contradicts_its_title():
    rng, n_flagged, n_thin = np.random.default_rng(0), 0, 0
    for i in range(24):
        x, noise = rng.normal(size=(2, 80))
        y = [0.35 * x**2 + noise, noise * np.exp(x / 3), np.sinh(0.8 * noise)][i % 3]
        for panel in check_panels(of_regression({"x": x}, y, alpha=0.2)):
            marked = any(mark.visual == "outside" for mark in panel.marks)
            if panel.title.startswith("No misfit"):
                assert not marked
            elif "p = " in panel.title:
                assert marked, panel.title
                n_flagged, n_thin = n_flagged + 1, n_thin + (panel.ylabel == "replicates")
    assert n_flagged > 12
    assert n_thin < n_flagged / 2


def test_a_spread_never_falls_by_more_than_all_of_it():
    group = np.arange(200) % 4
    y = np.random.default_rng(0).normal(size=200) * np.array([0.3, 3, 3, 3])[group]
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=y)
    options = {"by": {"g": np.array(list("abcd"))[group]}, "params": {"mu": 0.0}, **QUICK}
    result = mc.check(None, model=model, kind="plugin", diagnoses="spread", **options)
    profile = result.findings[0].profile
    ratios = np.sqrt(np.bincount(group, y**2) / 50 / np.mean(y**2))
    np.testing.assert_allclose(1 + profile.values, ratios, atol=0.12)
    assert profile.lower.min() >= -1


def test_a_conflict_is_drawn_at_its_stated_size():
    rng = np.random.default_rng(0)
    x, y = rng.normal(3, 1, 60), rng.normal(size=60)
    with pm.Model() as model:
        b = pm.Normal("b", [3, -1], 0.1)
        pm.Normal("y", b[0] + b[1] * pm.Data("x", x), 1, observed=y)
    design = np.column_stack([np.ones(60), x])
    covariance = np.linalg.inv(design.T @ design + 100 * np.eye(2))
    draws = rng.multivariate_normal(covariance @ (design.T @ y + [300, -100]), covariance, 400)
    result = mc.check(as_fit({"b": draws}), model=model, diagnoses="prior conflict", **QUICK)
    [panel] = check_panels(result)
    [dots] = [mark.arguments[0] for mark in panel.marks if mark.visual == "points"]
    assert dots.max() == pytest.approx(result.findings[0].effect)


def test_heavy_tails_are_placed_in_the_tails():
    y = np.random.default_rng(0).standard_t(3, 1000)
    [finding] = of_regression({}, y, diagnoses="tails").findings
    count, *_, limit, _ = finding.where.split()
    beyond = np.sum(np.abs(y - y.mean()) > float(limit) * y.std())
    assert float(limit) >= 2
    assert int(count) == pytest.approx(beyond - 2000 * stats.norm.sf(float(limit)), abs=3)


def test_a_far_outlier_is_drawn_where_it_lies():
    y = mc.load_newcomb()
    lowest = curves_of(of_regression({}, y), "qq").data[0]
    assert lowest == pytest.approx((y.min() - y.mean()) / y.std(), abs=0.1)


def test_a_series_is_drawn_along_its_own_years():
    y, years = np.random.default_rng(0).normal(size=60), np.arange(1901, 1961)
    with pm.Model(coords={"year": years}) as model:
        pm.AR("y", pm.Normal("rho", shape=1), init_dist=pm.Normal.dist(), observed=y, dims="year")
    result = mc.check(None, model=model, kind="plugin", params={"rho": [0.0]}, **QUICK)
    assert list(result.residuals().index) == list(years[1:])
    assert 1902 < curves_of(result, "auto").x.min() < curves_of(result, "auto").x.max() < 1960


def test_a_prior_check_says_so_and_opens_on_the_datas_scale():
    collection = mc.plot_check(checked("prior"), backend="none")
    assert collection.get_viz("figure_title")["string"].startswith("Prior check: ")
    dots = collection.get_viz("points", panel=0)["y"]
    assert set(dots.round(9)) <= set(checked("prior").residuals()["observed"].round(9))
