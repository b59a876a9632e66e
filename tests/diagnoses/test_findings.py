"""What a finding names, and how large it says the misfit is."""

import numpy as np
import pymc as pm
import pytest
from scipy import special

from tests.fits import laplace_fit
from tests.helpers import first, quick
from tests.zoo import as_fit

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")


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
