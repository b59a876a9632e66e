"""Causes are told from their symptoms, and each comes with a repair that can be pasted."""

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy.signal import lfilter

from modelcheck.diagnoses.repairs.formula import FormulaWriter
from modelcheck.model.design.design import find_design
from modelcheck.model.inputs.reading import read_subjects
from tests.fits import linear, normal_approximation
from tests.helpers import quick
from tests.studies.structure_scenarios import FAULTS, build

N = 300
X, W = np.random.default_rng(1).normal(size=(2, N))


def regression(errors, rng):
    return quick(*linear({"x": X, "w": W}, X + W + errors), rng)


def titles(findings):
    return [finding.title for finding in findings]


def test_a_strong_curve_explains_the_skew_that_it_leaves(rng):
    result = regression(2 * X**2 + rng.normal(size=N), rng)
    assert titles(result.causes) == ["mean by x"]
    symptoms = {f.title: f.explained_by for f in result.flagged if f.explained_by}
    assert symptoms["skew"] == "mean by x"
    assert len(str(result).splitlines()) <= 10


def test_a_changing_spread_explains_the_heavy_tails_that_it_leaves(rng):
    results = [regression(np.exp(0.7 * W) * rng.normal(size=N), rng) for _ in range(10)]
    assert {result.causes[0].title for result in results} == {"spread by w"}
    assert {f.explained_by for r in results for f in r.flagged if f.title == "tails"} == {
        "spread by w"
    }
    assert np.mean([len(result.causes) for result in results]) <= 1.3


def test_two_real_faults_are_both_causes(rng):
    result = regression(X**2 + np.exp(0.5 * W) * rng.normal(size=N), rng)
    assert sorted(titles(result.causes)) == ["mean by x", "spread by w"]


def counts(y, rng):
    with pm.Model() as model:
        rate = pm.Deterministic("rate", pt.exp(pm.Normal("a") + pm.Normal("b") * pm.Data("x", X)))
        pm.Poisson("y", rate, observed=pm.Data("seen", y))
    return quick(normal_approximation(model, rng), model, rng)


def test_overdispersed_counts_get_a_negative_binomial_in_the_users_names(rng):
    [cause] = counts(rng.poisson(np.exp(2 + X / 2) * rng.gamma(2, 0.5, N)), rng).causes
    assert cause.diagnosis == "dispersion"
    assert cause.repair.startswith("pm.NegativeBinomial('y', mu=rate,")
    assert cause.repair.endswith("observed=seen)")


def test_inflated_zeros_are_not_taken_for_overdispersion(rng):
    [cause] = counts(rng.poisson(np.exp(2 + X / 2)) * (rng.random(N) > 0.2), rng).causes
    assert (cause.diagnosis, cause.repair.split("(")[0]) == ("zeros", "pm.ZeroInflatedPoisson")


@pytest.mark.parametrize(
    "name",
    ["interaction, normal", "spatial, normal", "serial, binary series", "hazards, Weibull"],
)
def test_the_lines_for_a_pymc_model_run_in_it(rng, name):
    scenario = FAULTS[name]
    data = scenario.draw(rng, min(2 * scenario.size, 0.9))
    model = build(scenario, data)
    cause = quick(normal_approximation(model, rng), model, rng).causes[0]
    assert cause.diagnosis == scenario.diagnosis
    before, names = len(model.free_RVs), {"np": np, "pm": pm, "pt": pt, **model.named_vars}
    with model:
        exec(cause.repair, names)
    term = pm.draw(names.get("extra", names.get("factor")), random_seed=0, mode="FAST_COMPILE")
    assert term.shape == data["response"].shape
    assert np.ptp(term) > 0
    assert len(model.free_RVs) > before


def with_bambi(formula, table, rng):
    """Check a normal regression from the exact posterior of its terms under flat priors."""
    model = bambi.Model(formula, table)
    model.build()
    terms = model.components["mu"].common_terms
    fit, _ = linear({name: term.data.ravel() for name, term in terms.items()}, table.y.to_numpy())
    draws = fit["posterior"].to_dataset().rename({f"b_{name}": name for name in terms})
    draws = draws.rename(a="Intercept").assign(sigma=np.exp(draws.log_sigma)).drop_vars("log_sigma")
    fit = xr.DataTree.from_dict({"posterior": draws.assign_attrs(modeling_interface="bambi")})
    return quick(fit, model, rng)


@pytest.mark.parametrize(
    ("term", "repair"),
    [(X**2, "y ~ x + w + I(x ** 2)"), (X * W, "y ~ x + w + x:w")],
    ids=["square", "product"],
)
def test_a_bambi_model_passes_with_its_new_formula(rng, term, repair):
    table = pd.DataFrame({"x": X, "w": W, "y": X + W + term + rng.normal(size=N)})
    assert with_bambi("y ~ x + w", table, rng).causes[0].repair == repair
    assert with_bambi(repair, table, rng).pvalue > 0.01


def test_a_repair_never_adds_what_the_model_has(rng):
    table = pd.DataFrame({"x": X, "y": X + X**2 + 0.4 * X**3 + rng.normal(size=N)})
    repair = with_bambi("y ~ x + I(x ** 2)", table, rng).causes[0].repair
    assert repair == "y ~ x + I(x ** 2) + I(x ** 3)"


@pytest.mark.parametrize("fault", ["field", "series", "panel"])
def test_bambi_builds_the_smooth_terms_and_is_not_given_them_twice(rng, fault):
    lon, lat = rng.uniform(-1, 1, (2, N))
    drift = lfilter([1], [1, -0.7], rng.normal(size=N))
    columns = {
        "field": {"lon": lon, "lat": lat, "y": np.sin(5 * lon) * np.cos(5 * lat) + 0.3 * W},
        "series": {"day": np.arange(N) * 1.0, "y": drift},
        "panel": {"day": np.arange(N) % 30 * 1.0, "subject": np.arange(N) // 30, "y": drift},
    }
    table = pd.DataFrame({"x": X, **columns[fault]})
    causes = with_bambi("y ~ x", table, rng).causes
    [cause] = [cause for cause in causes if cause.diagnosis.endswith("dependence")]
    repaired = bambi.Model(cause.repair, table)
    repaired.build()
    assert len(repaired.backend.model.free_RVs) > 3
    [subject] = read_subjects(None, repaired, None, seed=0, need_fit=False)
    writer = FormulaWriter(
        subject, find_design(subject, None, None, None, None), None, subject.source.formula
    )
    assert (writer.field(), writer.series()) == ("", "")
