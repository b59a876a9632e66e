from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelcheck.stats.stopping import Panel, chance_of_no_second, chance_of_so_short, exit_evidence


@given(st.lists(st.integers(1, 5), min_size=1, max_size=6), st.integers(0, 100))
def test_a_panel_agrees_with_pandas_in_any_order(sizes, seed):
    rng = np.random.default_rng(seed)
    units = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    time = rng.random(len(units))
    panel, groups = Panel(units, time), pd.Series(time).sort_values().groupby(pd.Series(units))
    np.testing.assert_array_equal(panel.place, groups.cumcount().sort_index())
    np.testing.assert_array_equal(panel.last, groups.transform("max").sort_index() == time)
    np.testing.assert_allclose(panel.so_far(time) + time, groups.cumsum().sort_index())


def test_the_chance_of_no_second_event_by_enumeration():
    sets = np.array(list(product((0, 1), repeat=6)))
    single = (sets[:, 1:3].sum(axis=1) < 2) & (sets[:, 3:].sum(axis=1) < 2)
    expected = np.where(sets, 0.3, 0.7).prod(axis=1)[single].sum()
    assert chance_of_no_second(np.array([1, 2, 3]), 0.3) == pytest.approx(expected)


def test_events_on_fixed_exposures_seldom_look_cut_short(rng):
    exposure = rng.lognormal(size=200)
    sets = rng.random((500, 200)) < 0.03 * exposure
    bounds = [chance_of_so_short(events, exposure, exposure) for events in sets if events.any()]
    assert np.mean(np.array(bounds) < 0.05) <= 0.05


def test_a_trend_in_time_is_no_evidence_of_dropout(rng):
    units, time = np.nonzero(np.arange(6) < rng.integers(1, 7, (100, 1)))
    panel = Panel(units, time)
    found = [exit_evidence(panel, time + rng.normal(size=len(time))) for _ in range(200)]
    assert np.mean(np.array(found) > 3) <= 0.03
    assert exit_evidence(panel, panel.last + rng.normal(size=len(time))) > 3
