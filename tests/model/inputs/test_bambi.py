"""Bambi's models and fits."""

import bambi
import pandas as pd
import pytest

import modelcheck as mc
from tests.helpers import first, quick


def test_bambi_is_passed_as_it_is(rng):
    table = pd.DataFrame(
        {
            "x": rng.normal(10, 1, 150),
            "g": rng.choice(list("abcdefghij"), 150),
            "z": rng.normal(size=150),
        }
    )
    table["y"] = 2 * table.x + pd.factorize(table.g)[0] / 3 + table.z + 0.5 * rng.normal(size=150)
    model = bambi.Model("y ~ x + (1|g)", table)
    idata = model.fit(chains=2, cores=1, draws=500, tune=500, random_seed=0, progressbar=False)
    before = idata.copy(deep=True)
    mean = mc.pvalue(idata, "mean", model=model, kind="posterior", random_seed=0)
    assert float(mean.null_distribution.mean()) == pytest.approx(table.y.mean(), abs=0.05)
    assert {"x", "g"} <= set(quick(idata, model, rng).summary().by)
    assert first(quick(idata, model, rng, by="z")) == ("mean", "z")
    assert idata.identical(before)
