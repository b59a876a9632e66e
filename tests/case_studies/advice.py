"""The notebooks that go from a first model to a passing one by the printed advice.

They sample at full size, so they have their own command: ``make test-advice``.
"""


def test_longitudinal(variables):
    found = variables("8_longitudinal", "first planned third")
    assert found.first.causes[0].repair == 'family="t"'
    assert found.planned.causes[0].repair.endswith("+ age:Sex")
    assert not found.third.flagged


def test_survival(variables):
    found = variables("9_survival", "first planned second")
    assert found.first.causes[0].repair == 'family="lognormal"'
    assert found.planned.causes[0].title == "proportional hazards by karno"
    assert not found.second.flagged


def test_spatial(variables):
    found = variables("10_spatial", "first second ranking")
    assert [cause.diagnosis for cause in found.first.causes] == ["spatial dependence"]
    assert not found.second.flagged
    plain, repaired = found.ranking.loc["BUCKSKIN"]
    assert repaired <= 2 < 20 < plain
