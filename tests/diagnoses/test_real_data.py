"""Published faults of structure in well-known data, found with no hint."""

import pytest

import modelcheck as mc
from tests import real_data

PARTIES = ["Labour", "Conservative", "Liberal Democrat"]


def checked(fitted, **options):
    fit, model = fitted
    return mc.check(fit, model=model, random_seed=0, progressbar=False, **options)


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("sleepstudy", "varying slope by Days|Subject"),
        ("ovary", "serial dependence by Time"),
        ("wheat", "spatial dependence by longitude, latitude"),
        ("women", "proportional odds by children"),
        ("theophylline", "varying slope by absorption|Subject"),
        ("verbal_aggression", "correlated outcomes by item"),
    ],
)
def test_the_published_fault_is_the_first_cause(name, title):
    assert checked(getattr(real_data, name)()).causes[0].title == title


@pytest.mark.parametrize(
    ("name", "titles"),
    [
        ("veteran", {"proportional hazards by karno"}),
        ("grunfeld", {"serial dependence by year", "correlated outcomes by firm"}),
    ],
)
def test_the_published_faults_are_among_those_of_a_model_with_several(name, titles):
    # The veterans' hazards have p near 0.035, which the default replicates leave unsure.
    result = checked(getattr(real_data, name)(), n_replicates=20_000)
    assert titles <= {finding.title for finding in result.flagged}


def test_the_odds_of_the_wine_ratings_are_proportional():
    result = checked(real_data.wine())
    assert not result.flagged
    assert "proportional odds" in {finding.diagnosis for finding in result.findings}


@pytest.mark.parametrize("parties", [PARTIES, PARTIES[::-1]])
def test_the_vote_depends_on_europe_however_the_parties_are_numbered(parties):
    fitted = real_data.election(parties)
    assert checked(fitted).hints[0].by == "Europe"
    cause = checked(fitted, by="Europe").causes[0]
    assert cause.title == "mean by Europe"
    assert "Conservative" in str(cause)


def test_sleepstudy_is_given_its_usual_formula():
    assert checked(real_data.sleepstudy()).causes[0].repair == "Reaction ~ Days + (Days|Subject)"
