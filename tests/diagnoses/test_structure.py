"""Each diagnosis of structure: its false alarms, its power, and that it is named as the cause."""

import numpy as np
import pymc as pm
import pytest
from scipy.signal import lfilter

import modelcheck as mc
from tests.bounds import assert_false_alarms, assert_power
from tests.fits import normal_approximation, repeated
from tests.helpers import first, quick
from tests.studies.causes import ONE_OF_EACH, checked, strong
from tests.studies.structure_scenarios import FAULTS


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_false_alarms_and_power(rng, name):
    scenario = FAULTS[name]
    alone = {"diagnoses": scenario.diagnosis, "n_replicates": 199}
    null = [result.pvalue for result in checked(name, 0.0, 40, rng, **alone)]
    # At so few data sets, only a level this high has a lower bound as well.
    assert_false_alarms(null, 0.25)
    assert_false_alarms(null)
    # In short panels one cause in six is taken for slopes, and twelve sets cannot measure that.
    count = 60 if name == "serial, normal panel" else 12
    results = list(checked(name, strong(name), count, rng, n_replicates=400))
    assert_power([result.pvalue for result in results], 0.8)
    causes = [result.causes[0].diagnosis for result in results if result.causes]
    assert causes.count(scenario.diagnosis) >= 0.75 * count


def test_clustered_spread_has_its_level_and_finds_calm_and_stormy_spells():
    def alone(fit, model, rng):
        options = {"order": True, "diagnoses": "clustered spread", "n_replicates": 199}
        return mc.check(fit, model=model, random_seed=rng, **options).pvalue

    def spells(rng):
        return rng.normal(size=300) * np.exp(lfilter([0.25], [1, -0.95], rng.normal(size=300)))

    assert_false_alarms(repeated(alone, lambda rng: rng.normal(size=300), 100), 0.25)
    assert_power(repeated(alone, spells, 12), 0.8)


def autoregression(y, rng):
    with pm.Model() as model:
        rho, sigma = pm.Normal("rho", 0, 2, shape=2), pm.LogNormal("sigma")
        start = pm.Normal.dist(0, 10)
        pm.AR("y", rho, sigma, constant=True, init_dist=start, observed=y)
    return normal_approximation(model, rng), model


def test_a_series_that_bends_along_its_lag_is_told_so(rng):
    y = np.zeros(300)
    for t, noise in enumerate(rng.normal(size=299)):
        y[t + 1] = (0.8 if y[t] < 0 else -0.3) * y[t] + noise
    assert first(quick(*autoregression(y, rng), rng)) == ("mean", "y at lag 1")
