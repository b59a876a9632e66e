"""Data that lie beyond all the replicates get as many more as the level needs."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import modelcheck as mc
from modelcheck.checks.setup import Setup
from tests.bounds import assert_false_alarms
from tests.examples import regression, with_replicates


def standard_normals(**variables):
    with pm.Model() as model:
        for name, y in variables.items():
            pm.Normal(name, 0, 1, observed=y)
    return model


def test_many_variables_that_are_all_wrong(rng):
    model = standard_normals(**{f"y{i}": rng.lognormal(3, 1, 1000) for i in range(26)})
    result = mc.check(None, model=model, diagnoses="location", random_seed=0)
    assert len(result.flagged) == 26
    assert result.verdict == "The model does not fit y0, y1, y2, y3 and 22 more."


def test_only_the_variable_beyond_its_replicates_gets_more_and_is_blamed(rng):
    model = standard_normals(good=rng.normal(size=1000), bad=rng.lognormal(size=1000))
    result = mc.check(None, model=model, alpha=0.001, random_seed=0)
    assert result.pvalue <= 0.001
    assert result.verdict == "The model does not fit bad."
    assert result.n_replicates == pytest.approx(8000, rel=0.01)
    assert result.pvalue == pytest.approx(0.001 / 4, rel=0.01)


def test_too_few_replicates_by_request_or_in_store_are_an_error(rng):
    model = standard_normals(y=rng.lognormal(3, 1, 100))
    with pytest.raises(ValueError, match=r"beyond all 200 replicates.*Leave n_replicates out"):
        mc.check(None, model=model, alpha=0.001, n_replicates=200)
    with pytest.raises(ValueError, match="Raise alpha"):
        mc.check(None, model=model, alpha=1e-9)
    with pytest.raises(ValueError, match="Pass model="):
        mc.check(with_replicates(*regression(rng.lognormal(0, 2, 100))), alpha=0.001)


def test_the_second_run_keeps_the_level(rng, monkeypatch):
    """With 19 replicates at first, the level 0.03 is reached only through a second run."""
    request = Setup.request

    def few_at_first(setup, *arguments):
        found = request(setup, *arguments)
        return found if setup.n_replicates else replace(found, n_replicates=19)

    monkeypatch.setattr(Setup, "request", few_at_first)
    with pm.Model() as model:
        pm.Normal("y", 0, 1, observed=pm.Data("response", np.zeros(20)))
    pvalues = []
    for _ in range(600):
        pm.set_data({"response": rng.normal(size=20)}, model=model)
        options = {"diagnoses": "outliers", "alpha": 0.03, "random_seed": rng}
        pvalues.append(mc.check(None, model=model, **options).pvalue)
    assert min(pvalues) < 0.03
    assert_false_alarms(pvalues, 0.03, conservative=True)
    assert_false_alarms(pvalues, 0.2)


def test_the_verdict_names_only_the_variable_that_fails(rng):
    with pm.Model() as model:
        pm.Normal("good", observed=stats.norm.ppf(np.linspace(0.01, 0.99, 80)))
        pm.Normal("bad", observed=rng.normal(3, 1, 80))
    assert mc.check(None, model=model, random_seed=0).verdict == "The model does not fit bad."
