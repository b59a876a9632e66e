"""pymc.dims transposes a draw whose parameters have their dimensions in another order."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest

import modelcheck as mc
from modelcheck.model.inputs.reading import read_subjects


@pytest.mark.parametrize("lower", [None, -0.5])
def test_it_has_exact_scores_and_a_fault_is_found(lower, rng):
    x = rng.normal(size=(3, 20))
    y = np.maximum(x.T + rng.normal(size=(20, 3)), lower or -np.inf)
    coords, dims = {"shop": range(3), "row": range(20)}, ("row", "shop")
    with pm.Model(coords=coords) as named:
        mu = pmd.Normal("b") * pmd.Data("x", x, dims=("shop", "row"))
        options = {"observed": pmd.as_xtensor(y, dims=dims), "dims": dims}
        if lower:
            pmd.Censored("y", pmd.Normal.dist(mu), lower=lower, **options)
        else:
            pmd.Normal("y", mu, **options)
    [subject] = read_subjects(None, named, None, seed=0, need_fit=False)
    scores = subject.likelihood.scores({"b": np.ones(1)}, y[None])
    np.testing.assert_allclose(scores.upper[0], (y - x.T).ravel(), atol=1e-6)
    options = {"model": named, "kind": "plugin", "n_replicates": 99, "random_seed": 0}
    assert mc.check(None, params={"b": 4}, **options).flagged
