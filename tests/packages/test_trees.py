"""pymc-bart, on one real fit to noise that grows along a covariate."""

import cloudpickle
import numpy as np
import pymc as pm
import pymc_bart as pmb
import pytest

import modelcheck as mc
from modelcheck.stats.mixing import WORST_RHAT, rhat
from tests.fits import nuts
from tests.packages import cases
from tests.packages.checking import quick, subject_of
from tests.packages.spellings import around


@pytest.fixture(scope="module")
def fitted():
    model = cases.trees_model(*cases.smooth_data(np.random.default_rng(0), "growing noise"))
    return nuts(model, tune=300, draws=200), model


def test_chains_that_disagree_on_the_trees_are_checked_and_labelled(fitted):
    assert rhat(fitted[0]["posterior"]["mu"].values).max() > WORST_RHAT
    result = quick(*fitted, n_replicates=400)
    assert "spread by X[1]" in [finding.title for finding in result.flagged]
    assert result.calibration == "approximate"
    assert "The trees of mu cannot be refitted" in result.notes[0]
    assert "the refit of mu" in [omission.what for omission in result.not_examined]


@pytest.mark.parametrize("kind", ["calibrated", "posterior", "plugin", "frequentist"])
def test_no_kind_claims_more(fitted, kind):
    result = mc.pvalue(fitted[0], "max", model=fitted[1], kind=kind, n_replicates=99, random_seed=0)
    assert result.calibration == "approximate"


def test_workers_get_no_link_to_the_users_trees(fitted):
    assert b"multiprocessing" not in cloudpickle.dumps(subject_of(*fitted).likelihood)


def test_what_needs_new_trees_is_refused(fitted):
    fit, model = fitted
    for options in ({"var_names": "mu"}, {"kind": "holdout", "holdout": {}}):
        with pytest.raises(ValueError, match="known only by their posterior draws"):
            quick(fit, model, **options)
    with pytest.raises(ValueError, match="'mu' is flat or cannot be sampled"):
        quick(fit, model, kind="prior")
    with pytest.raises(ValueError, match="a sum of trees has no prior density"):
        mc.impact(fit, model=model)
    with pytest.raises(ValueError, match="cannot be fitted to other data"):
        mc.calibration_study(model, idata=fit, n_datasets=20)


@pytest.mark.parametrize("spelling", ["mean and spread", "classes"])
def test_trees_with_several_outputs_and_named_data(spelling, rng):
    x, trees = rng.normal(size=(100, 2)), rng.normal(0, 0.3, (2, 100))
    chances = 1 / (1 + np.exp(trees[0] - trees[1]))
    y = (
        rng.random(100) < chances
        if spelling == "classes"
        else rng.normal(trees[0], np.exp(trees[1]))
    )
    with pm.Model() as model:
        w = pmb.BART("w", pm.Data("features", x), y, shape=(2, 100))
        if spelling == "classes":
            pm.Categorical("y", logit_p=w.T, observed=y.astype(int))
        else:
            pm.Normal("y", w[0], pm.math.exp(w[1]), observed=y)
    result = quick(around({"w": trees}), model)
    assert [found.name for found in result.structure] == ["features[0]", "features[1]"]
    assert result.pvalue > 0.01
