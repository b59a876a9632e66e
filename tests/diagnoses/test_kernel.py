"""The catch-all kernel of `check`, and the kernels on pairs in `mmd_check`."""

import numpy as np
import pytest

import modelcheck as mc
from tests.bounds import assert_false_alarms, assert_power
from tests.fits import linear
from tests.helpers import quick
from tests.studies.catch_all import CORRECT, UNFORESEEN, N, X, results

NAMED = {
    "skew that changes sign": ("u", "The skew changes along u"),
    "tails that change": ("u", "The tails change along u"),
    "spread by a product": ("u:v", "The spread depends on"),
    "a bend that changes sign": ("u:v", "The mean bends with"),
}


@pytest.mark.parametrize("fault", UNFORESEEN)
def test_it_finds_and_names_what_nothing_else_foresees(fault):
    found = results(UNFORESEEN[fault], 16, diagnoses="kernel", n_replicates=100)
    assert_power([result.pvalue for result in found], 0.8)
    by, headline = NAMED[fault]
    firsts = [result.causes[0] for result in found if result.causes]
    right = [set(x.by) == set(by) and x.headline.startswith(headline) for x in firsts]
    assert np.mean(right) > 0.7


def test_false_alarms():
    found = results(CORRECT["none"], 150, diagnoses="kernel", n_replicates=100)
    assert_false_alarms([result.pvalue for result in found])


def test_it_is_a_symptom_of_a_named_fault(rng):
    y = np.exp(X["u"] / 2) * rng.normal(size=N) + X["u"] ** 2
    result = quick(*linear(X, y), rng)
    [kernel] = [finding for finding in result.flagged if finding.diagnosis == "kernel"]
    assert kernel.explained_by.startswith(("mean by u", "spread by u"))


def test_covariates_beyond_its_limit_are_listed(rng):
    x = {f"x{i}": rng.normal(size=100) for i in range(14)}
    result = quick(*linear(x, rng.normal(size=100)), rng, diagnoses="kernel")
    assert "kernel by 2 covariates" in [omission.what for omission in result.not_examined]


@pytest.mark.parametrize("check", [mc.mmd_check, mc.ksd_check])
def test_kernel_checks_find_one_interaction_among_five_covariates(check):
    def errors(rng):
        return 0.27 * X["u"] * X["v"] + rng.normal(size=N)

    found = results(errors, 14, check, by=list(X), n_replicates=200)
    assert_power([result.pvalue for result in found], 0.8)
    assert np.mean([result.by == "u:v" for result in found if result.pvalue <= 0.05]) > 0.6
