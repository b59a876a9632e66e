import pytest

from tests.studies.invariance.comparison import compared

# The long run has every fault, and also the data sets that lie near the level.
CLEAR = {
    ("panel", "slopes"): "varying slope who x",
    ("panel", "serial"): "serial dependence visit",
    ("panel", "curve"): "mean x",
    ("binomial", "interaction"): "interaction w x",
    ("series", "second lag"): "serial dependence",
}


@pytest.mark.parametrize(("name", "fault"), CLEAR)
def test_every_spelling_has_the_same_first_cause(name, fault):
    found = {row["spelling"]: row["cause"] for row in compared(name, fault, 0)}
    assert found == dict.fromkeys(found, CLEAR[name, fault])


@pytest.mark.parametrize("name", ["panel", "series"])
def test_every_spelling_of_a_correct_model_has_much_the_same_p_value(name):
    for row in compared(name, "none", 0):
        assert row["p"] == pytest.approx(row["usual p"], abs=0.25), row
