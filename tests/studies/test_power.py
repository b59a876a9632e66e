"""A small seeded run of the false-alarm and power study, through real fits."""

from scipy import stats

from tests.bounds import CHANCE
from tests.studies.power import arviz_cell, modelcheck_cell


def test_false_alarms_of_fifty_groups_of_two():
    cell = modelcheck_cell("pairs", 100, 60)
    assert cell["at 0.05"] * cell["sets"] <= stats.binom.ppf(1 - CHANCE, cell["sets"], 0.05)


def test_power_beats_arviz_at_twice_the_data():
    ours, theirs = modelcheck_cell("lin, curve", 100, 40), arviz_cell("lin, curve", 200, 15)
    assert ours["at 0.05"] > max(0.45, theirs["pot_c"], theirs["piet_c"])
    assert ours["right"] > 0.8
