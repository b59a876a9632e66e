"""A short run of the study in tests/studies/packages.py."""

import pytest

from tests.bounds import assert_false_alarms
from tests.studies.packages import results_of

FAULTS = {
    "mixture": ("a curve", {"mean"}),
    "change_point": ("overdispersion", {"dispersion"}),
    "hidden_chain": ("autocorrelation within states", {"serial dependence"}),
    "local_level": ("a season", {"serial dependence"}),
    "media_mix": ("a season", {"serial dependence"}),
    "pareto": ("leaving after purchases", {"spread"}),
    "contracts": ("a trial period", {"shape"}),
    "gamma_gamma": ("spend that grows with frequency", {"mean"}),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named(name):
    fault, diagnoses = FAULTS[name]
    [result] = results_of(name, fault, 1, n_replicates=99)
    assert diagnoses <= {finding.diagnosis for finding in result.flagged}


def test_correct_models_pass():
    names = ("mixture", "change_point", "local_level", "arma", "beta_geometric_by_day")
    pvalues = [x.pvalue for name in names for x in results_of(name, None, 2, n_replicates=99)]
    assert_false_alarms(pvalues, conservative=True)
