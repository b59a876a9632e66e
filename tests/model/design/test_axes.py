"""Arrays are laid along the observations by the graph or by their dims, never by their length."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr

from modelcheck.model.design.columns import offered_by
from modelcheck.model.inputs.reading import read_subjects
from tests.helpers import first, quick

X = np.random.default_rng(0).normal(size=20)
BY_ROW, BY_COLUMN = np.repeat(X, 20), np.tile(X, 20)
GROUP = np.random.default_rng(1).permutation(400) % 20


def offered(mean, shape=(20, 20)):
    with pm.Model() as model:
        pm.Normal("y", mean(pm.Data("x", X), pm.Normal("b")), observed=np.zeros(shape))
    return offered_by(read_subjects(None, model, None, seed=0, need_fit=False)[0])


def values_of(name, found):
    [column] = [column for column in found.columns if column.name == name]
    return column.values


@pytest.mark.parametrize(
    ("mean", "expected"),
    [
        (lambda x, b: b * x, BY_COLUMN),
        (lambda x, b: b * x[:, None], BY_ROW),
        (lambda x, b: (b * x + np.zeros((20, 20))).T, BY_ROW),
        (lambda x, b: pt.outer(x, pm.Normal("c", shape=20)), BY_ROW),
        (lambda x, b: pt.tile(b * x, 20).reshape((20, 20)), BY_COLUMN),
        (lambda x, b: b * x[::-1], BY_COLUMN[::-1]),
    ],
)
def test_a_square_response(mean, expected):
    np.testing.assert_array_equal(values_of("x", offered(mean)), expected)


@pytest.mark.parametrize(
    "effects",
    [
        lambda x, b: (b * x + pm.HalfNormal("tau") * pm.Normal("a", shape=20))[GROUP],
        lambda x, b: pm.Normal("a", b * x, pm.HalfNormal("tau"))[GROUP],
        lambda x, b: np.eye(20)[GROUP] @ pm.Normal("a", b * x, pm.HalfNormal("tau")),
    ],
)
def test_a_covariate_of_groups_follows_their_index(effects):
    found = offered(effects, 400)
    np.testing.assert_array_equal(values_of("x", found), X[GROUP])
    [latent] = found.effects
    assert latent.name == "a"
    np.testing.assert_array_equal(latent.entries, GROUP)


def test_a_curve_along_the_columns_of_a_square_response_is_found(rng):
    with pm.Model(coords={"row": range(20), "col": range(20)}) as model:
        x = pm.Data("x", X, dims="col")
        y = X + (X**2 - 1) / 2 + rng.normal(size=(20, 20))
        pm.Normal("y", x, 1, observed=y, dims=("row", "col"))
        pm.Data("unread", X[::-1], dims="col")
        pm.Data("ambiguous", X + 1)
    result = quick(None, model, rng, diagnoses="mean")
    assert ("mean", "x") in [(f.diagnosis, f.by) for f in result.flagged]
    assert any(x.what == "ambiguous" and "more than one axis" in x.why for x in result.not_examined)
    with pytest.raises(ValueError, match="fits more than one axis"):
        quick(None, model, rng, by={"w": X**2})
    by = {"w": xr.DataArray(X**2, dims="col")}
    result = quick(None, model, rng, by=by, diagnoses="mean")
    assert ("mean", "w") in [(f.diagnosis, f.by) for f in result.flagged]


def test_every_one_of_a_hundred_columns_is_screened(rng):
    table = rng.normal(size=(400, 100))
    with pm.Model() as model:
        y = table.sum(axis=1) / 10 + 0.7 * (table[:, 80] ** 2 - 1) + rng.normal(size=400)
        pm.Normal("y", pm.Data("X", table) @ np.full(100, 0.1), 1.4, observed=y)
    result = quick(None, model, rng, diagnoses="mean")
    assert first(result) == ("mean", "X[80]")
    assert {f"X[{i}]" for i in range(100)} <= set(result.summary().by)
