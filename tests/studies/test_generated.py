"""A short run of the generated models. The long one is ``python -m tests.studies.generated``."""

import sys

import numpy as np

from tests.bounds import CHANCE, assert_false_alarms
from tests.studies.generated import __main__ as command
from tests.studies.generated.likelihoods import LIKELIHOODS
from tests.studies.generated.recipes import CENSORING, GROUPED, LAYOUTS, SMOOTH, recipe_of
from tests.studies.generated.trial import summary, trial, uniformity


def test_generated_models_are_checked_and_pass():
    records = [trial(seed) for seed in range(50)]
    assert [(x["seed"], x["detail"]) for x in records if x["ending"] != "checked"] == []
    pvalues = [x["pvalue"] for x in records]
    assert_false_alarms(pvalues)
    assert uniformity(pvalues) > CHANCE


def test_every_ingredient_is_drawn():
    recipes = [recipe_of(np.random.default_rng(seed)) for seed in range(1000)]
    drawn = {part.partition(": ")[2] for recipe in recipes for part in recipe.ingredients}
    assert drawn >= {*LIKELIHOODS, *CENSORING, *GROUPED, *SMOOTH, *LAYOUTS, "Bambi", "holdout"}


def test_an_uneven_ingredient_stands_out(rng):
    records = [
        {"ingredients": [name], "ending": "checked", "pvalue": np.ceil(200 * u**power) / 200}
        for name, power in (("even", 1), ("uneven", 2))
        for u in rng.random(200)
    ]
    evenness = summary(records)["uniformity p"]
    assert evenness["uneven"] < CHANCE < evenness["even"]


def test_shards_resume_and_failures_are_reported(tmp_path, monkeypatch, capsys):
    seeds = []

    def failing(_, __, seed):
        seeds.append(seed)
        raise IndexError("out of range")

    monkeypatch.setattr("tests.studies.generated.trial.checked", failing)
    monkeypatch.setattr("logging.disable", lambda _: None)
    for shard in ("1/2", "0/1"):
        arguments = ["generated", "--models", "3", "--shard", shard, "--folder", str(tmp_path)]
        monkeypatch.setattr(sys, "argv", arguments)
        command.main()
    assert seeds == [1, 0, 2]
    assert "Seed 2, crash: IndexError: out of range" in capsys.readouterr().out
