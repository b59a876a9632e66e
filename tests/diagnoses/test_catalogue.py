"""The choice of diagnoses, their shares of the level, and the list of what was left out."""

import numpy as np
import pymc as pm
import pytest

import modelcheck as mc
from modelcheck.diagnoses.catalogue import FAMILIES, choose_diagnoses
from tests.fits import linear
from tests.helpers import grouped_fit, grouped_model, quick
from tests.zoo import as_fit, normal_random

X, NOISE = np.random.default_rng(0).normal(size=(2, 100))
NAMES = {diagnosis.name for family in FAMILIES.values() for diagnosis in family.diagnoses}


def names(result):
    return set(result.summary().diagnosis)


def omitted(result):
    return {omission.what: omission for omission in result.not_examined}


def test_the_families_share_the_whole_level():
    assert sum(choose_diagnoses("default").shares.values()) == pytest.approx(1)


def test_names_default_and_exclusions():
    def run(diagnoses):
        return quick(*linear({"x": X}, X + NOISE), 0, diagnoses=diagnoses)

    assert run("default") == run(None)
    assert names(run(("skew", "mean"))) == {"skew", "mean"}
    assert run("~skew") == run(["default", "~skew"])
    assert names(run("~skew")) == names(run(None)) - {"skew"}
    assert omitted(run("~skew"))["skew"].remedy == "diagnoses="


def test_one_planned_question_keeps_the_whole_level():
    y = X + np.exp(NOISE / 3)
    alone, among = (quick(*linear({"x": X}, y), 0, diagnoses=x) for x in ("skew", "default"))
    [skew] = [finding for finding in among.findings if finding.diagnosis == "skew"]
    assert alone.pvalue == alone.findings[0].pvalue == skew.pvalue < skew.adjusted_pvalue / 2


@pytest.mark.parametrize(
    ("diagnoses", "error", "message"),
    [
        ("skewness", ValueError, "no diagnosis 'skewness'.*'skew'"),
        ("~tail", ValueError, "no diagnosis '~tail'"),
        ([], ValueError, "nothing to run"),
        (["skew", "~skew"], ValueError, "nothing to run"),
        (np.mean, TypeError, r"mc.Diagnosis\(name, statistic\)"),
        (["default", mc.Diagnosis("skew", len)], ValueError, "called 'skew'"),
    ],
)
def test_bad_choices(diagnoses, error, message):
    with pytest.raises(error, match=message):
        quick(*linear({}, X), 0, diagnoses=diagnoses)


@pytest.mark.parametrize(("size", "label"), [(1, "conservative"), (20, "calibrated")])
def test_the_label_does_not_depend_on_how_many_diagnoses_there_are(rng, size, label):
    group = np.arange(20 * size) % 20
    y = rng.normal(0, 1, 20)[group] + rng.normal(size=len(group))
    model, fit = grouped_model(group), grouped_fit(y, group, rng)
    pm.set_data({"response": y}, model=model)
    by = {f"x{i}": rng.normal(size=len(y)) for i in range(20)}
    choices = [{}, {"diagnoses": "skew"}, {"diagnoses": "~dispersion"}, {"by": by}]
    assert {quick(fit, model, 0, **options).calibration for options in choices} == {label}


@pytest.mark.parametrize("y", [X, np.round(np.exp(X)).astype(int), (X > 0).astype(int)])
def test_every_diagnosis_is_run_or_accounted_for(y):
    with pm.Model() as model:
        if y.dtype == float:
            pm.Normal("y", 0, 1, observed=y)
        else:
            (pm.Poisson if y.max() > 1 else pm.Bernoulli)("y", 0.5, observed=y)
    result = quick(None, model, 0)
    assert names(result) | set(omitted(result)) >= NAMES
    assert not names(result) & set(omitted(result))
    assert all(omission.why and omission.variable == "y" for omission in result.not_examined)


def test_a_pass_prints_in_one_line_what_could_be_turned_on():
    fit, model = linear({"x": X}, X + NOISE)
    with model:
        pm.Data("rank", np.argsort(np.argsort(X + NOISE)))
        pm.Data("constant", np.ones(100))
    result = quick(fit, model, 0)
    assert {"rank", "constant", "zeros", "serial dependence"} <= set(omitted(result))
    [line] = [line for line in str(result).splitlines() if line.startswith("Not examined")]
    assert "serial dependence" in line
    assert "rank" in line
    assert "constant" not in line
    assert "zeros" not in line
    assert "serial dependence" not in omitted(quick(fit, model, 0, order=True))
    assert "turned off" in omitted(quick(fit, model, 0, by=[]))["x"].why


def test_a_missing_gradient_and_scores_by_rank_are_listed(rng):
    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("mu") + 0 * X, 1.0, random=normal_random, observed=X)
    result = quick(as_fit({"mu": rng.normal(X.mean(), 0.1, 400)}), model, rng)
    assert "no gradient" in omitted(result)["the refit"].why
    assert "exact scores" in omitted(result)


def test_a_skipped_adjustment_is_listed(rng):
    x = {f"x{i}": rng.normal(size=100) for i in range(12)}
    fit, model = linear(x, NOISE)
    few, many = (mc.check(fit, model=model, n_replicates=n, random_seed=0) for n in (40, 400))
    assert omitted(few)["the adjustment for unfinished refits"].remedy == "n_replicates="
    assert "the adjustment for unfinished refits" not in omitted(many)


def test_failed_refits_are_counted(rng, monkeypatch):
    fit, model = linear({"x": X}, X + NOISE)
    assert not any("refits of" in what for what in omitted(quick(fit, model, 0)))
    monkeypatch.setattr("modelcheck.stats.refit._SUFFICIENT", np.inf)  # No step is accepted.
    [what] = [what for what in omitted(quick(fit, model, 0)) if "refits of" in what]
    # With three parameters, the Newton decrement exceeds 4 in about a quarter of the sets.
    assert 60 < int(what.split()[3]) < 150
