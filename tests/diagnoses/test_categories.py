"""Nominal and ordinal outcomes."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy.special import expit, softmax

from modelcheck.model.inputs.reading import read_subjects
from modelcheck.model.outcome import Support
from tests.bounds import assert_false_alarms, assert_power
from tests.helpers import first, quick
from tests.zoo import as_fit

PARTIES = np.array(["green", "labour", "liberal", "tory", "other"])
X = np.random.default_rng(0).normal(size=400)


def pooled(y, rng, labels=PARTIES, **by):
    with pm.Model(coords={"party": labels}) as model:
        pm.Categorical("y", pm.Dirichlet("p", np.ones(len(labels)), dims="party"), observed=y)
    draws = rng.dirichlet(1 + np.bincount(y, minlength=len(labels)), 400)
    return quick(as_fit({"p": draws}), model, rng, by=by)


def draw(rng, curve):
    logits = curve * (X[:, None] ** 2 - 1) * (PARTIES == "labour")
    return rng.multinomial(1, softmax(logits, axis=1)).argmax(axis=1)


def test_a_nominal_verdict_is_the_same_under_any_numbering_and_names_the_category(rng):
    y = draw(rng, 0.5)
    orders = [np.arange(5), *(rng.permutation(5) for _ in range(3))]
    results = [pooled(order.argsort()[y], rng, PARTIES[order], x=X) for order in orders]
    assert {first(result) for result in results} == {("mean", "x")}
    assert all("chance of labour" in str(result.flagged[0]) for result in results)
    assert np.ptp([result.findings[0].effect for result in results]) < 0.02
    assert not {"skew", "tails", "shape", "zeros", "spread"} & set(results[0].summary().diagnosis)


def test_nominal_false_alarms_and_power(rng):
    assert_false_alarms([pooled(draw(rng, 0), rng, x=X).pvalue for _ in range(60)], 0.2)
    assert_power([pooled(draw(rng, 0.6), rng, x=X).pvalue for _ in range(8)], 0.9)


def test_groups_that_use_different_classes(rng):
    group = rng.integers(2, size=600)
    y = 4 * rng.integers(12, size=600) + np.where(
        group, rng.choice([1, 2], 600), rng.choice([0, 3], 600)
    )
    result = pooled(y, rng, np.arange(48), g=group.astype(str))
    assert (first(result), result.flagged[0].small) == (("mean", "g"), False)


def test_a_category_that_is_common_in_one_country_is_not_small(rng):
    country = np.arange(6000) % 30
    chances = np.where((country == 0)[:, None], [0.34, 0.33, 0.33], [0.02, 0.49, 0.49])
    result = pooled(
        rng.multinomial(1, chances).argmax(axis=1), rng, PARTIES[:3], country=country.astype(str)
    )
    assert result.verdict == "The model does not fit y."
    assert "green" in result.findings[0].headline
    assert result.findings[0].where.startswith("worst: 0 ")


def by_hand(eta, **options):
    below = pt.sigmoid(np.array([-1.0, 1.0]) - eta[:, None])
    chances = pt.stack([below[:, 0], below[:, 1] - below[:, 0], 1 - below[:, 1]], axis=1)
    return pm.Categorical("y", chances, **options)


@pytest.mark.parametrize(
    ("make", "support"),
    [
        (lambda eta, **k: pm.OrderedLogistic("y", eta, [-1, 1], **k), Support.ORDERED),
        (lambda eta, **k: pm.OrderedProbit("y", eta, [-1, 1], **k), Support.ORDERED),
        (by_hand, Support.ORDERED),
        (
            lambda eta, **k: pm.Categorical("y", logit_p=eta[:, None] * np.arange(3), **k),
            Support.NOMINAL,
        ),
        (
            lambda eta, **k: pm.Categorical(
                "y", logit_p=pt.sigmoid(eta)[:, None] * np.arange(3), **k
            ),
            Support.NOMINAL,
        ),
    ],
)
def test_an_order_is_read_from_the_graph(make, support):
    with pm.Model() as model:
        make(pm.Normal("b") * X, observed=np.arange(400) % 3)
    assert read_subjects(None, model, None, seed=0, need_fit=False)[0].outcome.support is support


def test_ordinal_findings_speak_of_categories_and_thresholds(rng):
    y = (rng.random((400, 1)) > expit([-2.0, -0.3, 2.0] - X[:, None])).sum(axis=1)
    with pm.Model() as model:
        pm.OrderedLogistic("y", pm.Data("x", X), [-1, 0, 1], observed=y)
    result = quick(None, model, rng)
    assert first(result) == ("categories", "")
    assert set(result.summary().diagnosis) == {
        "categories",
        "mean",
        "proportional odds",
        "outliers",
    }
    assert not any(
        word in " ".join(map(str, result.findings)) for word in ("tail", "skew", "spread")
    )


def test_the_response_under_other_numbers_is_no_covariate(rng):
    y = rng.integers(3, size=90)
    with pm.Model() as model:
        pm.Data("label", np.array([1, 2, 0])[y])
        pm.Categorical("y", np.ones(3) / 3, observed=y)
    result = quick(None, model, rng)
    assert not result.hints
    assert ("label", "it is computed from y") in [(x.what, x.why) for x in result.not_examined]
