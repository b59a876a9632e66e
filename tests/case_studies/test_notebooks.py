"""Run each notebook at the reduced size, and check what it claims to find."""

import json
import re

import numpy as np
import pytest
from scipy import stats

from case_studies import held_out, run
from tests.bounds import CHANCE, assert_false_alarms, assert_power


def flagged(check):
    return {(finding.diagnosis, finding.by) for finding in check.flagged}


@pytest.mark.parametrize("name", run.NAMES)
def test_stored_notebook_is_complete_small_and_clean(name):
    assert (run.FOLDER / f"{name}.ipynb").stat().st_size < 1_000_000
    assert f"{name}.ipynb" in (run.FOLDER / "README.md").read_text(encoding="utf-8")
    cells = [cell for cell in run.read(name).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    figures = [output.get("data", {}).pop("image/png", None) for output in outputs]
    assert any(figures)
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    assert not re.search(r"site-packages|/(tmp|home|Users)/|<progress", json.dumps(outputs))


def test_newcomb(variables):
    found = variables(
        "1_newcomb", "results published_test wide trimmed_check normal_check student_check"
    )
    assert all(result.pvalue < 0.005 for result in found.results["minimum"].values())
    assert found.results["variance"]["calibrated"].by_construction
    assert found.results["asymmetry"]["posterior"].pvalue == pytest.approx(0.210, abs=0.04)
    assert found.results["asymmetry"]["calibrated"].pvalue == pytest.approx(0.062, abs=0.025)
    assert found.published_test.pvalue < 0.005
    assert np.sign(found.published_test.witness([8, 28, 50])).tolist() == [-1, 1, -1]
    assert all(result.pvalue > 0.3 for result in found.wide)
    assert ("outliers", "") in flagged(found.trimmed_check)
    assert found.normal_check.pvalue < 0.005
    assert found.student_check.pvalue > 0.05


def test_pvalues(variables):
    found = variables("2_pvalues", "rubin gaps true_model heavy_tails")
    assert {result.calibration for result in found.rubin} == {"exact"}
    np.testing.assert_allclose(found.gaps.p, found.gaps.direct, atol=0.03)
    null, faulty = found.true_model["max"], found.heavy_tails["max"]
    for kind in ("prior", "holdout", "calibrated"):
        assert stats.kstest(null[kind], "uniform").pvalue > CHANCE
        assert_false_alarms(null[kind])
    assert null["posterior"].std() < 0.9 * null["calibrated"].std()
    assert null["frequentist"].median() > 0.8
    assert (faulty["calibrated"] <= 0.05).sum() > (faulty["posterior"] <= 0.05).sum()


def test_digits(variables):
    found = variables("3_digits", "pvalues pixel_pvalues wrong_class")
    for table in (found.pvalues, found.pixel_pvalues):
        assert_false_alarms(table.loc["real digits"])
        for model in ("RBM", "RBM pool", "DBN"):
            assert_power(table.loc[model], 0.9)
    # Noise would be rejected too, so the models must have learnt the digits. Chance is 0.9.
    assert (found.wrong_class["all"] < 0.6).all()


def test_automatic_statistician(variables):
    found = variables("4_automatic_statistician", "kernels pvalues score_pvalues gas errors")
    assert found.kernels.kernel.str.contains("PER").all()
    assert (found.kernels["BIC gain over the plain GP"] > 10).all()
    assert held_out.discoveries(found.pvalues)["linear"].all()
    assert found.pvalues.loc["gas", "plain GP"] <= 0.01
    assert found.pvalues.loc["airline", "search"] > 0.05
    assert found.score_pvalues.loc["Mauna Loa", "plain GP"] <= 0.05
    ridge = found.gas.witness.regions.iloc[0]
    assert (ridge.sign, ridge.significant) == ("over", True)
    assert ridge.to_0 < 1975
    assert found.errors.loc["plain GP", 1960] < 0.3


def test_stein(variables):
    found = variables("5_stein", "exact_test normal_test fits samplers power")
    assert found.exact_test.pvalue > 0.05
    assert found.normal_test.pvalue < 0.005
    assert found.normal_test.witness([[0, 0]]) > 0
    assert found.fits[3].pvalue < 0.005 < 0.05 < found.fits[6].pvalue
    assert found.samplers.p["unadjusted", 0.3] < 0.005
    assert found.samplers.p["Metropolis", 0.3] > 0.05
    assert found.power[2].min() > 0.7
    assert found.power.loc["Stein", 10] < 0.35 < 0.9 < found.power.loc["MMD", 10]


def test_workflow(variables):
    found = variables("6_workflow", "checks comparisons ratio_pvalue page")
    faults = {name: flagged(check) for name, check in found.checks.items()}
    assert ("dispersion", "") in faults["Poisson"]
    assert faults["negative binomial"] == {("mean", "mentor")}
    assert ("mean", "arsenic") in faults["arsenic"]
    assert ("mean", "education") in faults["log arsenic"] - faults["curved education"]
    assert found.ratio_pvalue < 1e-4
    assert {("tails", ""), ("spread", "floor")} <= faults["normal"]
    assert all(found.checks[name].pvalue > 0.01 for name in ("log mentor", "t, scale by floor"))
    # The product of distance and education is real, as a likelihood ratio test shows elsewhere.
    left = {f.by for f in found.checks["curved education"].findings if f.adjusted_pvalue <= 0.01}
    assert left <= {"education:distance"}
    assert found.comparisons["wells"].best == "curved education"
    assert "curved education predicts best" in found.page


def test_resampling(variables):
    found = variables(
        "7_resampling", "earnings placebo intervals coverage shift errors scores unshifted"
    )
    assert found.earnings.statistic == pytest.approx(1794, abs=1)
    assert found.earnings.pvalue < 0.02 < 0.2 < found.placebo.pvalue
    np.testing.assert_allclose(*found.intervals.loc[["bca", "bca, SciPy"]].values, rtol=0.06)
    assert found.coverage["studentized"] > found.coverage["basic"]
    assert found.shift.pvalue < 0.005
    assert found.errors["em"] < found.errors["counting predictions"]
    loss = found.scores["log loss"]
    assert loss["moved to the estimated priors"] < loss["as trained"]
    assert_false_alarms(found.unshifted)
