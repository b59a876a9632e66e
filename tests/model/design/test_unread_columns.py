"""A column that the likelihood does not read may be a later outcome."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import modelcheck as mc
from modelcheck.model.design.column import Column
from modelcheck.model.design.covariate import Covariate
from modelcheck.model.design.groupings import looks_like_units
from tests.bounds import assert_false_alarms
from tests.fits import linear, linear_fit
from tests.helpers import first, quick

N = 240
LATER = {
    "amount": lambda y, rng: y + rng.normal(size=N),
    "time": lambda y, rng: np.exp(y + rng.normal(size=N)),
    "days": lambda y, rng: rng.poisson(np.exp(2 + y / 2)),
    "rating": lambda y, rng: np.digitize(y + rng.normal(size=N), [-1.5, -0.5, 0.5, 1.5]),
    "decile": lambda y, rng: (y + rng.normal(size=N)).argsort().argsort() * 10 // N,
    "recovered": lambda y, rng: y + rng.normal(size=N) > 0,
    "age_group": lambda y, rng: np.digitize(y + rng.normal(size=N), [-1, 0, 1]),
}


def with_unread(y, rng, **columns):
    _, model = linear({}, y)
    with model:
        for name, values in columns.items():
            pm.Data(name, values)
    return linear_fit({}, y, rng), model


@pytest.mark.parametrize("name", LATER)
def test_a_later_outcome_is_a_hint_and_no_part_of_the_verdict(rng, name):
    y = rng.normal(size=N)
    result = quick(*with_unread(y, rng, **{name: LATER[name](y, rng)}), 0)
    alone = quick(*with_unread(y, np.random.default_rng(0)), 0)
    assert set(result.summary().diagnosis) == set(alone.summary().diagnosis)
    assert (result.hints[0].by, result.calibration) == (name, "calibrated")
    assert f"Hint: the errors vary with {name}" in str(result)


def test_later_outcomes_raise_no_alarm(rng):
    def pvalue():
        y = rng.normal(size=N)
        return quick(*with_unread(y, rng, **{k: f(y, rng) for k, f in LATER.items()}), rng).pvalue

    assert_false_alarms([pvalue() for _ in range(40)], 0.1)


def test_units_are_told_from_counts_by_their_numbers_alone(rng):
    def is_units(x, y):
        return looks_like_units(Covariate.of(Column("w", x, "unused")), y)

    groups, effects = rng.integers(20, size=(200, N)), rng.normal(size=(200, 20))
    responses = np.take_along_axis(effects, groups, axis=1) + rng.normal(size=(200, N))
    assert np.mean(list(map(is_units, groups, responses))) > 0.97
    assert not any(is_units(LATER["days"](y, rng), y) for y in responses)


def test_naming_a_column_makes_it_count(rng):
    dose = rng.normal(size=N)
    result = quick(*with_unread(dose + rng.normal(size=N), rng, dose=dose), rng, by="dose")
    assert (first(result), result.calibration, result.hints) == (("mean", "dose"), "calibrated", ())


@pytest.mark.parametrize(("name", "count"), [("clinic", 4), ("patient_id", 60)])
def test_a_forgotten_grouping_joins_the_verdict_as_a_guess(rng, name, count):
    group = rng.integers(count, size=N)
    fit, model = with_unread(
        rng.normal(0, 1.5, count)[group] + rng.normal(size=N), rng, **{name: group}
    )
    guessed, named = quick(fit, model, rng, diagnoses="mean"), quick(fit, model, rng, by=name)
    assert (first(guessed), guessed.calibration) == (("mean", name), "approximate")
    assert f"rests on {name}" in str(guessed)
    assert (first(named), named.calibration) == (("mean", name), "calibrated")


@pytest.mark.parametrize("names", [["a"], ["a", "y"]])
def test_constant_data_count_only_beside_one_observed_variable(rng, names):
    a = rng.normal(size=N)
    data = {"a": a, "c": a + rng.normal(size=N), "y": rng.normal(size=N)}
    fit = xr.DataTree.from_dict(
        {
            "posterior_predictive": xr.Dataset(
                {k: (("chain", "draw", "row"), rng.normal(size=(2, 300, N))) for k in names}
            ),
            "observed_data": xr.Dataset({k: ("row", data[k]) for k in names}),
            "constant_data": xr.Dataset({"c": ("row", data["c"])}),
        }
    )
    result = mc.check(fit, random_seed=0)
    assert ("c" in set(result.summary().by)) == (len(names) == 1) == (not result.hints)


def test_bambis_unused_columns_are_screened(rng):
    import bambi

    school, x = rng.integers(15, size=N), rng.normal(size=N)
    y = x + rng.normal(size=15)[school] + rng.normal(size=N)
    table = pd.DataFrame({"y": y, "x": x, "where": [f"s{i}" for i in school]})
    table = table.assign(grade=y + rng.normal(size=N), note=None, rownames=np.arange(N) + 1)
    draws = linear_fit({"x": x}, y, rng)["posterior"].to_dataset()
    draws = draws.rename(a="Intercept", b_x="x").assign(sigma=np.exp(draws.log_sigma))
    fit = xr.DataTree.from_dict({"posterior": draws.drop_vars("log_sigma")})
    result = quick(fit, bambi.Model("y ~ x", table), rng)
    assert first(result) == ("mean", "where")
    assert {hint.by for hint in result.hints} == {"grade"}
    assert {"note", "rownames"} <= {omission.what for omission in result.not_examined}
