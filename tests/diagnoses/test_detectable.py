"""What a pass rules out."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import modelcheck as mc
from modelcheck.stats.ranking.sensitivity import MARGIN, beside_own_noise, with_own_chance
from tests.fits import linear
from tests.helpers import quick
from tests.studies.detectable import cell


def planned(n, diagnosis, unit=1.0, **options):
    rng = np.random.default_rng(0)
    x = np.linspace(-1, 1, n)
    fit, model = linear({"x": x}, unit * (x + rng.normal(size=n)))
    return mc.check(fit, model=model, diagnoses=diagnosis, random_seed=0, **options)


def test_a_shift_in_a_known_law_has_the_textbook_size():
    with pm.Model():
        pm.Normal("y", 0, 1, observed=np.random.default_rng(0).normal(size=100))
        result = mc.check(None, diagnoses="location", n_replicates=8000, random_seed=0)
    assert result.findings[0].detectable == pytest.approx((1.96 + 0.84) / 10, rel=0.04)


@pytest.mark.parametrize("n", [15, 40, 400])
def test_a_shift_beside_an_estimated_scale_follows_the_noncentral_t(n):
    critical = stats.t.isf(0.002, n)
    exact = optimize.brentq(lambda shift: stats.nct.sf(critical, n, shift) - 0.8, 0, 20)
    as_correlation = critical / np.sqrt(1 + critical**2 / n)
    assert beside_own_noise(as_correlation + MARGIN, n) == pytest.approx(exact, rel=0.02)


@given(st.floats(1, 6), st.floats(0.1, 30))
def test_added_events_reach_the_critical_count_with_their_own_noise(shift, spread):
    added = with_own_chance(shift, spread)
    assert added - MARGIN * np.sqrt(spread**2 + added) == pytest.approx((shift - MARGIN) * spread)


@pytest.mark.parametrize("name", ["curve", "series"])
def test_a_fault_of_that_size_is_found_four_times_in_five(name):
    low, high = stats.binom.interval(0.995, 50, 0.8)
    assert low <= 50 * cell(name, 50)["power"] <= high


def test_more_rows_and_a_looser_level_rule_out_more_in_any_units():
    def size(n, **options):
        findings = planned(n, "mean", n_replicates=4000, **options).findings
        return next(finding.detectable for finding in findings if finding.by == "x")

    assert size(1600) == pytest.approx(size(400) / 2, rel=0.12)
    assert size(400, alpha=0.2) < size(400) < size(400, alpha=0.005)
    assert size(400, unit=1000.0) == pytest.approx(size(400), rel=0.02)


def test_a_pass_on_fifteen_rows_reads_as_weak_evidence():
    result = planned(15, None)
    assert not result.flagged
    assert next(f for f in result.findings if f.title == "mean by x").detectable > 1
    assert "Found four times in five: " in str(result)
    assert len(str(result).splitlines()) <= 5
    assert mc.from_datatree(result.to_datatree()) == result


def test_it_is_not_claimed_where_the_replicates_vary_more_than_the_data():
    result = planned(50, None, kind="posterior")
    assert all(np.isnan(finding.detectable) for finding in result.findings)
    assert "four times" not in str(result)


def test_no_correlation_beyond_one_is_said_to_be_detectable(rng):
    result = quick(*linear({}, rng.normal(size=20)), rng, order=True)
    [clustered] = [f for f in result.findings if f.diagnosis == "clustered spread"]
    assert clustered.detectable == np.inf
