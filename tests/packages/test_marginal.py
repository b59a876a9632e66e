"""Marginalised variables and Markov chains, against enumeration and PyMC's own densities."""

import itertools

import numpy as np
import pymc as pm
import pymc_extras as pmx
import pytensor.tensor as pt
import pytest
from scipy import stats

import modelcheck as mc
from modelcheck.model.inputs.predictive.joint import terms_of
from tests.packages import spellings
from tests.packages.checking import likelihood_at, quick, subject_of
from tests.packages.spellings import MOVES, RECOVERED, SUMMED, around, marginal_model

MU = np.array([0.2, 2.5])


@pytest.mark.parametrize("build", SUMMED)
def test_summed_states_give_each_value_a_uniform_score(build, rng):
    model, point = marginal_model(build, rng)
    likelihood, params = likelihood_at(model, point)
    # PyMC's own draws, from the model as it was written.
    fixed = pm.do(pmx.marginal.unmarginalize(model), {"mu": MU})
    y = pm.draw(fixed["y"], 40, random_seed=rng, mode="FAST_COMPILE")
    scores = likelihood.scores(params, y)
    lower, upper = stats.norm.cdf([scores.lower, scores.upper])
    assert stats.kstest(rng.uniform(lower, upper).ravel(), "uniform").pvalue > 0.001
    ours = likelihood.sample(params, 200, rng)
    assert stats.ks_2samp(ours.sum(axis=-1).ravel(), y.sum(axis=-1).ravel()).pvalue > 0.001


def test_a_hidden_chain_is_scored_as_enumeration_says():
    y = np.array([0.1, 2.9, 1.4, 2.2, -0.5])
    with pm.Model() as model:
        pm.Normal("y", spellings.means()[spellings.chain(5)], observed=y)
    likelihood, params = likelihood_at(pmx.marginalize(model, ["z"]), {"mu": MU})
    paths = np.array(list(itertools.product([0, 1], repeat=5)))
    prior = np.array([0.9, 0.1])[paths[:, 0]] * MOVES[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    density, below = stats.norm.pdf(y, MU[paths]), stats.norm.cdf(y, MU[paths])
    weights = prior[:, None] * density.cumprod(axis=1) / density
    weights /= weights.sum(axis=0)
    scores = likelihood.scores(params, y[None])
    np.testing.assert_allclose(stats.norm.cdf(scores.upper[0]), (weights * below).sum(axis=0))
    terms = terms_of(likelihood)(params)[0]
    np.testing.assert_allclose(np.exp(terms), (weights * density).sum(axis=0))
    np.testing.assert_allclose(likelihood.fitted(params, y[None])[0], (weights * MU[paths]).sum(0))


@pytest.mark.parametrize("build", RECOVERED)
def test_other_states_are_drawn_back(build, rng):
    model, point = marginal_model(build, rng)
    fit = around(point)
    result = quick(fit, model)
    assert "is drawn back" in result.notes[0]
    assert result.pvalue > 0.001
    assert list(fit["posterior"].data_vars) == ["mu"]


def test_drawn_states_follow_bayes_rule(rng):
    model, point = marginal_model(spellings.two_outcomes, rng)
    y, w = (model.rvs_to_values[model[name]].data[:, None] for name in "yw")
    joint = [0.6, 0.4] * stats.norm.pdf(y, MU) * stats.poisson.pmf(w, np.exp(MU))
    ones = subject_of(around(point), model).fit.draws["z"].sum(axis=0)
    low, high = stats.binom.interval(1 - 1e-5, 400, joint[:, 1] / joint.sum(axis=1))
    assert ((low <= ones) & (ones <= high)).all()


def test_a_chain_that_keeps_time_is_no_markov_chain():
    """Each spell lasts five steps, whether the states are seen or drawn back."""
    states, point = np.repeat(np.arange(40) % 2, 5), around({"mu": [0.0, 6.0]})
    moves, noise = np.array([[0.8, 0.2], [0.2, 0.8]]), np.random.default_rng(0).normal(size=200)
    with pm.Model() as seen:
        spellings.means(), spellings.chain(200, moves, observed=states)
    with pm.Model() as hidden:
        mu = spellings.means()[spellings.chain(200, moves)]
        for name in "yw":
            pm.Normal(name, mu, observed=6 * states + noise)
    hidden = pmx.marginalize(hidden, ["z"])
    for result in (quick(point, seen), quick(point, hidden, var_names="z", n_replicates=400)):
        assert "serial dependence" in [finding.diagnosis for finding in result.flagged]


def test_a_laplace_approximation_is_refused():
    with pm.Model() as model:
        precision = pm.HalfNormal("tau") * pt.eye(3)
        x = pm.MvNormal("x", np.zeros(3), tau=precision)
        pm.Poisson("y", pt.exp(x), observed=[1, 0, 2])
    marginal = pmx.marginalize(model, laplace_approx={"x": precision})
    with pytest.raises(ValueError, match=r"'x' was integrated out.*as it was before marginalize"):
        mc.check(around({"tau": 1.0}), model=marginal)
