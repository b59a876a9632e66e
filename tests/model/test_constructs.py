"""Every construct, held against PyMC's own compiled functions."""

from functools import cache

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import modelcheck as mc
from modelcheck.model.graph.objective import Objective
from modelcheck.model.inputs.reading import read_subjects
from tests.bounds import assert_false_alarms
from tests.zoo import ZOO, as_fit, simulated

pytestmark = pytest.mark.filterwarnings("ignore:No safe default", "ignore:PyTensor could not link")

SAMPLED = [name for name in ZOO if name != "custom_logp"]
WITH_DENSITY = [name for name in ZOO if name not in ("custom_random", "simulator", "no_parameter")]
SERIES = ("ar", "random_walk", "garch")


@cache
def case(name):
    model, truth = simulated(name, seed=list(ZOO).index(name))
    likelihood = read_subjects(None, model, "y", seed=0, need_fit=False)[0].likelihood
    return model, truth, likelihood, {key: np.asarray(value)[None] for key, value in truth.items()}


def at_truth(truth):
    """The value that generated the data is itself a draw from their posterior."""
    return as_fit({key: np.repeat(np.asarray(x)[None], 40, 0) for key, x in truth.items()})


@pytest.mark.parametrize("name", SAMPLED)
def test_replicates_follow_pymcs_law(name):
    model, truth, likelihood, params = case(name)
    draw = pm.pytensorf.compile(
        model.free_RVs, model["y"], mode="FAST_COMPILE", on_unused_input="ignore", random_seed=1
    )
    theirs = np.array([draw(*(truth[rv.name] for rv in model.free_RVs)) for _ in range(150)])
    ours = likelihood.sample(params, 1500, np.random.default_rng(2))
    if name in SERIES:
        assert (ours[:, 0] == likelihood.template[0]).all()
        ours, theirs = np.diff(ours)[:, 20:], np.diff(theirs)[:, 20:]
    for summary in (np.mean, np.std, np.min, np.max):
        a, b = (summary(x.reshape(len(x), -1), axis=1).round(10) for x in (ours, theirs))
        assert stats.ks_2samp(a, b).pvalue > 1e-5, summary


@pytest.mark.parametrize("name", WITH_DENSITY)
def test_density_and_gradient_match_pymcs(name):
    model, _, likelihood, params = case(name)
    free = [node for node in likelihood.graph.free if not node.discrete]
    objective = Objective(
        likelihood.graph, likelihood.data, free, [likelihood.node], params, response=likelihood.node
    )
    objective.scale[:] = 0.01
    points = objective.pack(params) + np.abs(
        np.random.default_rng(0).normal(0, 0.02, (3, objective.size))
    )
    values, gradients = objective(points, params, likelihood.template[None])
    logp = model.compile_fn(
        model.logp([model["y"]], jacobian=False),
        inputs=model.value_vars,
        mode="FAST_COMPILE",
        on_unused_input="ignore",
    )

    def theirs(point):
        found = {key: value[0] for key, value in params.items()}
        for node, span in objective.slices.items():
            variable = model.rvs_to_values[model[node.name]]
            del found[node.name]
            found[variable.name] = point[span].reshape(
                params[node.name].shape[1:] if variable.ndim != 1 else -1
            )
        return logp(found)

    direction = np.random.default_rng(1).normal(size=objective.size)
    for point, value, gradient in zip(points, values, gradients, strict=True):
        slope = (theirs(point + 1e-6 * direction) - theirs(point - 1e-6 * direction)) / 2e-6
        assert value == pytest.approx(theirs(point), rel=1e-7)
        assert gradient @ direction == pytest.approx(slope, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("name", SAMPLED)
def test_scores_of_replicates_are_standard_normal(name):
    _, _, likelihood, params = case(name)
    if not likelihood.has_scores:
        assert name in ("custom_random", "custom_both", "simulator", "matrix")
        return
    scores = likelihood.scores(params, likelihood.sample(params, 1000, np.random.default_rng(0)))
    for moment in (scores.mean, scores.square):
        means = moment.mean(axis=1)
        assert abs(means.mean()) < 4.5 * means.std() / np.sqrt(len(means))


@pytest.mark.parametrize("kind", ["calibrated", "posterior", "prior", "plugin", "frequentist"])
def test_correct_models_pass(kind, monkeypatch):
    monkeypatch.setattr("modelcheck.references.kinds.calibrated.require_mixed", lambda *_: None)
    checks, statistics = [], []
    for seed, name in enumerate(SAMPLED):
        model, truth, *_ = case(name)
        options = {"model": model, "kind": kind, "n_replicates": 200, "random_seed": seed}
        idata = at_truth(truth) if truth else None
        checks.append(mc.check(idata, **options).pvalue)
        statistics.append(mc.pvalue(idata, "kurtosis", var_name="y", **options).pvalue)
    for pvalues in (checks, statistics):
        assert_false_alarms(pvalues, conservative=True)
        assert_false_alarms(pvalues, 0.5, conservative=True)


@pytest.mark.parametrize("name", [n for n in SAMPLED if n not in ("bernoulli", "no_parameter")])
def test_a_gross_fault_is_found(name, monkeypatch):
    monkeypatch.setattr("modelcheck.references.kinds.calibrated.require_mixed", lambda *_: None)
    _, truth, likelihood, params = case(name)
    # The first half of the rows are far too low, and the rest far too high.
    draws = likelihood.sample(params, 400, np.random.default_rng(0))
    if name in SERIES:
        y = likelihood.template + 25 * (np.arange(len(draws[0])) == 30)
    else:
        rows = np.arange(draws.shape[1])
        ranked = np.argsort(draws.reshape(400, len(rows), -1)[..., 0], axis=0)
        y = draws[ranked[np.where((rows < len(rows) // 2) & (rows > 0), 3, -3), rows], rows]
    others = {
        node.name: likelihood.data[node.value]
        for node in likelihood.graph.observed
        if node.name != "y"
    }
    with pm.Model() as model:
        ZOO[name]({"y": y, **others}.get)
    by = {"half": np.arange(len(y)) < len(y) // 2}
    result = mc.check(
        at_truth(truth), model=model, var_names="y", by=by, n_replicates=400, random_seed=0
    )
    assert result.pvalue < 0.05
