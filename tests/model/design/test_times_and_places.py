"""Finding the time, its series, and the places."""

import datetime

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.signal import lfilter
from scipy.spatial.distance import cdist

from tests.bounds import assert_false_alarms
from tests.fits import linear, linear_fit
from tests.helpers import first, quick

N = 240
UNIT, VISIT = np.divmod(np.arange(N), 12)
POINTS = np.random.default_rng(5).uniform(0, 10, (N, 2))


def found(result):
    return {entry.role: entry.name for entry in result.structure}


def wandering(rng, length=N):
    return lfilter([1], [1, -0.6], rng.normal(size=(N // length, length))).ravel()


def field(rng):
    return np.linalg.cholesky(np.exp(-cdist(POINTS, POINTS)) + 0.3 * np.eye(N)) @ rng.normal(size=N)


def unread(y, rng, read=None, **columns):
    _, model = linear(read or {}, y)
    with model:
        for name, values in columns.items():
            pm.Data(name, values)
    return linear_fit(read or {}, y, rng), model


TIMES = {
    "one tie": lambda rng: np.where(np.arange(N) == 100, 99, np.arange(N)),
    "many ties": lambda rng: np.arange(N) // 3,
    "gaps": lambda rng: np.sort(rng.choice(400, N, replace=False)),
    "uneven steps": lambda rng: rng.exponential(size=N).cumsum(),
}


@pytest.mark.parametrize("name", TIMES)
def test_ties_gaps_and_uneven_steps_do_no_harm(rng, name):
    time, order = TIMES[name](rng) * 1.0, rng.permutation(N)
    result = quick(*linear({"time": time[order]}, wandering(rng)[order]), rng)
    assert (first(result), result.calibration) == (("serial dependence", "time"), "calibrated")


def test_a_panel_with_no_unit_column_is_split_where_its_time_starts_again(rng):
    result = quick(*linear({"x": VISIT * 1.0}, wandering(rng, 12)), rng)
    assert first(result) == ("serial dependence", "x")
    assert result.findings[0].effect == pytest.approx(0.57, abs=0.15)


@pytest.mark.parametrize("given", [False, True])
def test_a_shuffled_panel_runs_within_its_units(rng, given):
    order = rng.permutation(N)
    y, unit, visit = wandering(rng, 12)[order], UNIT[order], VISIT[order]
    if given:
        labels = pd.Series([f"u{i}" for i in unit], name="subject")
        result = quick(*linear({}, y), rng, order=pd.Series(visit, name="week"), within=labels)
    else:
        result = quick(*unread(y, rng, {"week": visit * 1.0}, subject=unit), rng)
    assert first(result) == ("serial dependence", "week")
    assert (found(result)["time"], found(result)["within"]) == ("week", "subject")


DAYS = [datetime.date(2020, 1, 1) + datetime.timedelta(i) for i in range(N)]


@pytest.mark.parametrize(
    "dates",
    [
        DAYS,
        [str(day) for day in DAYS],
        pd.to_datetime(DAYS),
        pd.period_range("2020", periods=N, freq="D"),
        pd.date_range("2020", periods=N, tz="Asia/Tokyo"),
    ],
    ids=["date", "text", "timestamp", "period", "zoned"],
)
def test_dates_of_any_type_are_times(dates):
    y = wandering(np.random.default_rng(0))
    plain = quick(*linear({}, y), 0, order=np.arange(N)).findings[0]
    for result in (
        quick(*linear({}, y, when=dates), 0),
        quick(*linear({}, y), 0, by={"when": dates}),
    ):
        assert (first(result), result.calibration) == (("serial dependence", "when"), "calibrated")
        assert result.findings[0].effect == pytest.approx(plain.effect)


@pytest.mark.parametrize("key", [np.zeros(N), UNIT % 3])
def test_rows_sorted_by_the_response_along_a_dimension_called_time(rng, key):
    def result():
        y = rng.normal(size=N)
        return quick(*linear({}, y[np.lexsort((y, key))], time=range(N)), rng)

    results = [result() for _ in range(30)]
    assert_false_alarms([r.pvalue for r in results], 0.1)
    assert any("sorted by y" in omission.why for omission in results[0].not_examined)


def test_a_time_known_only_by_its_name_does_not_earn_the_label(rng):
    fit, model = linear({}, wandering(rng), time=range(N))
    guessed, named = quick(fit, model, 0), quick(fit, model, 0, order="time")
    assert first(guessed) == first(named) == ("serial dependence", "time")
    assert (guessed.calibration, named.calibration) == ("approximate", "calibrated")


@pytest.mark.parametrize(
    "names", [("lon", "lat"), ("Easting", "Northing"), ("utm_x", "utm_y"), ("s1", "s2")]
)
def test_coordinates_are_found_in_the_predictors_or_only_in_the_data(rng, names):
    y, pair = field(rng), dict(zip(names, POINTS.T, strict=True))
    read, guessed = quick(*linear(pair, y), rng), quick(*unread(y, rng, **pair), rng)
    assert first(read) == first(guessed) == ("spatial dependence", ", ".join(names))
    assert (read.calibration, guessed.calibration) == ("calibrated", "approximate")


def test_places_in_any_form_agree(rng):
    y = field(rng)
    fit, model = unread(y, rng, u=POINTS[:, 0], v=POINTS[:, 1])
    assert "place" not in found(quick(fit, model, 0))
    forms = [
        ["u", "v"],
        POINTS,
        POINTS.tolist(),
        pd.DataFrame(POINTS),
        {"a": POINTS[:, 0] * 1000, "b": POINTS[:, 1] * 1000},
    ]
    results = [quick(fit, model, 0, place=x, diagnoses="spatial dependence") for x in forms]
    assert [r.findings[0].effect for r in results] == pytest.approx(
        [results[0].findings[0].effect] * 5
    )
    matrix = quick(fit, model, 0, place=cdist(POINTS, POINTS), diagnoses="spatial dependence")
    assert matrix.findings[0].effect == pytest.approx(results[0].findings[0].effect)
    assert matrix.flagged


def test_distances_between_groups_are_matched_by_label(rng):
    species, depth = np.arange(N) % 40, np.abs(np.subtract.outer(*[np.arange(40)] * 2))
    y = np.sin(species / 3) + rng.normal(size=N)
    labels, order = np.array([f"sp{i}" for i in range(40)]), rng.permutation(40)
    tree = pd.DataFrame(depth, labels, labels).iloc[order, order]
    result = quick(*linear({}, y), rng, by={"species": labels[species]}, place=tree)
    assert first(result)[0] == "spatial dependence"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"within": UNIT}, "no time was found"),
        ({"within": np.arange(N), "order": True}, "new value in every row"),
        ({"within": "ward", "order": True}, "within='ward' is not in the model's data"),
        ({"order": np.array(list("ab"))[UNIT % 2]}, "labels, which have no order"),
        ({"place": POINTS[:, 0]}, "two or three numeric coordinates"),
        ({"place": POINTS[:9]}, "one value for each observation"),
        ({"place": np.ones((N, N))}, "no matrix of distances"),
        ({"place": 1 - np.eye(17)}, "between 17 sites"),
        ({"place": np.where(POINTS > 9, np.nan, POINTS)}, "missing or infinite"),
        ({"by": "x:w"}, "by='x' is not in the model's data"),
    ],
)
def test_bad_arguments(rng, options, message):
    with pytest.raises(ValueError, match=message):
        quick(*linear({}, rng.normal(size=N)), rng, **options)


def test_a_named_grouping_is_no_time_although_its_numbers_rise(rng):
    x = rng.normal(size=210)
    g = np.arange(210) % 7
    fit, model = linear({"x": x}, x * (g - 3) / 3 + rng.normal(size=210))
    result = quick(fit, model, rng, by={"g": g, "x|g": None})
    assert result.causes[0].title == "varying slope by x|g"
    assert "time" not in {found.role for found in result.structure}
