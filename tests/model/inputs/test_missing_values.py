"""Missing values, which are masked alike in the data and in every replicate."""

import numpy as np
import pymc as pm
import pytest

import modelcheck as mc
from tests.helpers import quick
from tests.zoo import as_fit

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")


def poisson_model(y, **coords):
    with pm.Model(coords=coords) as model:
        pm.Poisson("y", pm.Exponential("rate", 0.1), observed=y, dims=next(iter(coords), None))
    return model


def test_missing_counts_are_masked_alike_and_reported(rng):
    y = rng.poisson(4, 40).astype(float)
    y[[3, 17, 30]], y[20] = np.nan, 25
    model = poisson_model(y, year=np.arange(1980, 2020))
    idata = as_fit(
        {"rate": rng.gamma(np.nansum(y), 1 / 37, 400), "y_unobserved": rng.poisson(4, (400, 3))}
    )
    result = quick(idata, model, rng, by={"w": rng.normal(size=40)})
    assert (result.variables, result.n_observations) == (("y",), 37)
    assert "3 missing values" in str(result)
    assert result.worst_observations().label[0] == "y[2000]"
    assert "serial dependence" in set(result.summary().diagnosis)
    assert (
        mc.pvalue(idata, len, model=model, kind="posterior", n_replicates=50).null_distribution
        == 37
    ).all()


@pytest.mark.parametrize("joint", ["rows", "series", "inflated"])
def test_missing_values_that_pymc_cannot_split_off(rng, joint):
    y = (
        rng.poisson(3, 60) * 1.0
        if joint == "inflated"
        else rng.normal(size=(30, 2) if joint == "rows" else 60)
    )
    y.ravel()[[5, 22]] = np.nan
    with pm.Model() as model:
        scale = pm.LogNormal("scale")
        if joint == "rows":
            pm.MvNormal("y", np.zeros(2), scale * np.eye(2), observed=y)
        elif joint == "series":
            pm.AR("y", [0.0], scale, init_dist=pm.Normal.dist(), observed=y)
        else:
            pm.ZeroInflatedPoisson("y", 0.999, 3 * scale, observed=y)
    imputed = rng.poisson(3, (400, 2)) if joint == "inflated" else rng.normal(size=(400, 2))
    idata = as_fit({"scale": np.exp(rng.normal(0, 0.05, 400)), "y_unobserved": imputed})
    result = quick(idata, model, rng)
    assert result.pvalue > 0.01
    assert result.n_observations == 58 - (joint == "series")
    mean = mc.pvalue(idata, "mean", model=model, kind="posterior", n_replicates=50)
    assert mean.statistic == pytest.approx(np.nanmean(y))


def test_nan_in_the_data_is_located():
    with pm.Model() as model:
        pm.Normal("y", observed=pm.Data("response", np.zeros(5)))
    model["response"].set_value(np.array([0, 0, np.nan, 0, 0]))
    with pytest.raises(ValueError, match=r"NaN or infinite value.*position 2"):
        mc.check(None, model=model)
