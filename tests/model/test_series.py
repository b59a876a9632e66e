"""Time series are scored one step ahead, however they are written."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.pytensorf import collect_default_updates
from pytensor import scan
from scipy import signal, stats

import modelcheck as mc
from modelcheck.model.inputs.reading import read_subjects
from tests.bounds import assert_false_alarms, assert_power
from tests.helpers import first, quick
from tests.zoo import as_fit

pytestmark = pytest.mark.filterwarnings("ignore:Scan return signature")

N = 40
Y, X = np.random.default_rng(0).normal(size=(2, N))
LAST = np.append(0.5, Y[:-1])
START = pt.as_tensor(np.float64(0.5))


def steps(law, starts, *constants, n=N, sequences=()):
    """Scan ``law``, which returns the step's outputs, and return the first of them."""

    def step(*inputs):
        outputs = law(*inputs)
        outputs = list(outputs) if isinstance(outputs, tuple) else [outputs]
        return outputs, collect_default_updates(outputs)

    found, _ = scan(step, list(sequences), starts, list(constants), n_steps=n)
    return found[0] if isinstance(found, list) else found


def likelihood(make, y):
    with pm.Model() as model:
        make(pm.Normal("r"), y)
    return read_subjects(None, model, None, seed=0, need_fit=False)[0].likelihood


def custom(dist):
    return lambda r, y: pm.CustomDist("y", r, dist=lambda r, size: dist(r), observed=y)


def autoregression(r, start=START, n=N):
    return steps(lambda last, r: pm.Normal.dist(r * last, 2.0), [start], r, n=n)


def moving_average(r):
    def law(last, error, r):
        now = pm.Normal.dist(r * last + 0.3 * error, 2.0)
        return now, now - r * last - 0.3 * error

    return steps(law, [START, pt.zeros((), "float64")], r)


def with_its_start(r):
    start = pm.Normal.dist(0, 100.0).astype("float64")
    return pt.concatenate([start[None], autoregression(r, start, N - 1)])


def two_lags(r):
    start = {"initial": pt.as_tensor(np.array([1.0, 0.5])), "taps": [-2, -1]}
    return steps(lambda older, last, r: pm.Normal.dist(r * last - 0.2 * older, 2.0), [start], r)


def threshold(r):
    def law(x, last, r):
        return pt.switch(last > 0, r, -r) * pt.tanh(last) + x + pm.Normal.dist(0, 2.0)

    return steps(law, [START], r, sequences=[pt.as_tensor(X)])


ERRORS = signal.lfilter([1], [1, 0.3], Y - 0.6 * LAST)
VAGUE = {"init_dist": pm.Normal.dist(0, 100.0)}
# How each series is written, and its mean one step ahead at r = 0.6. The noise has sd 2.
WRITTEN = {
    "scan": (custom(autoregression), 0.6 * LAST),
    "two lags": (custom(two_lags), 0.6 * LAST - 0.2 * np.append(1, LAST[:-1])),
    "hidden state": (custom(moving_average), 0.6 * LAST + 0.3 * np.append(0, ERRORS[:-1])),
    "nonlinear": (custom(threshold), 0.6 * np.abs(np.tanh(LAST)) + X),
    "joined start": (custom(with_its_start), 0.6 * Y[:-1]),
    "shifted": (custom(lambda r: X + autoregression(r)), X + 0.6 * np.append(0.5, (Y - X)[:-1])),
    "AR": (lambda r, y: pm.AR("y", r[None], 2.0, **VAGUE, observed=y), 0.6 * Y[:-1]),
    "wrapped AR": (custom(lambda r: pm.AR.dist(r[None], 2.0, **VAGUE, shape=N)), 0.6 * Y[:-1]),
    "walk": (lambda r, y: pm.GaussianRandomWalk("y", r, 2.0, **VAGUE, observed=y), Y[:-1] + 0.6),
    "summed": (
        custom(lambda r: pm.Normal.dist(r, 2.0, size=N).cumsum()),
        np.append(0, Y[:-1]) + 0.6,
    ),
    "diffusion": (
        lambda r, y: pm.EulerMaruyama(
            "y", 0.25, lambda x, r: (-r * pt.sin(x), 4.0), (r,), **VAGUE, observed=y
        ),
        Y[:-1] - 0.15 * np.sin(Y[:-1]),
    ),
}
AT = {"r": np.array([0.6])}


@pytest.mark.parametrize("name", WRITTEN)
def test_means_and_scores_are_one_step_ahead(name, rng):
    make, expected = WRITTEN[name]
    law = likelihood(make, Y)
    assert law.outcome.time_axis == 0
    assert law.fitted_name == "fitted mean"
    np.testing.assert_allclose(law.fitted(AT, Y[None])[0], expected, atol=1e-7)
    np.testing.assert_allclose(
        law.scores(AT, Y[None]).mean[0], (Y[-len(expected) :] - expected) / 2, atol=1e-6
    )
    replicates = law.sample(AT, 5, rng)
    assert (replicates[:, : N - len(expected)] == Y[: N - len(expected)]).all()


def test_a_panel_may_have_time_last(rng):
    y, start = rng.normal(size=(3, N)), rng.normal(size=3)
    law = likelihood(custom(lambda r: autoregression(r, pt.as_tensor(start)).T), y)
    expected = 0.6 * np.column_stack([start, y[:, :-1]])
    assert law.outcome.time_axis == 1
    np.testing.assert_allclose(law.fitted(AT, y[None])[0], expected.ravel())
    np.testing.assert_allclose(law.scores(AT, y[None]).mean[0], (y - expected).ravel() / 2)


def test_a_walk_of_several_series_has_its_means(rng):
    y, start = rng.normal(size=(N, 2)), pm.MvNormal.dist(np.zeros(2), np.eye(2))

    def make(r, y):
        pm.MvGaussianRandomWalk("y", r * np.arange(2), cov=np.eye(2), init_dist=start, observed=y)

    np.testing.assert_allclose(
        likelihood(make, y).fitted(AT, y[None])[0], (y[:-1] + np.array([0, 0.6])).ravel()
    )


def test_counts_that_depend_on_the_last(rng):
    y, start = rng.poisson(3, N), pt.as_tensor(np.int64(2))
    make = custom(lambda r: steps(lambda last, r: pm.Poisson.dist(1 + r * last), [start], r))
    law, mu = likelihood(make, y), 1 + 0.6 * np.append(2, y[:-1])
    np.testing.assert_allclose(law.fitted(AT, y[None])[0], mu)
    np.testing.assert_allclose(law.scores(AT, y[None]).cdf[1][0], stats.poisson.cdf(y, mu))


def test_a_state_that_the_values_do_not_reveal_is_ranked(rng):
    def law(level, r):
        now = pm.Normal.dist(r * level, 1.0)
        return pm.Normal.dist(now, 1.0), now

    with pm.Model() as model:
        pm.CustomDist(
            "y",
            pm.Normal("r"),
            dist=lambda r, size: steps(law, [None, START], r),
            # Right at r = 0, and in place of the filter that a real model would have.
            logp=lambda value, r: pm.logp(pm.Normal.dist(r, np.sqrt(2)), value),
            observed=3 * np.sin(np.arange(N) / 3),
        )
    result = quick(None, model, rng, kind="plugin", params={"r": 0.0})
    assert "serial dependence" in {finding.diagnosis for finding in result.flagged}


def test_covariates_inside_the_step_are_found(rng):
    with pm.Model() as model:
        custom(threshold)(pm.Normal("r"), Y + 5 * X**2)
    result = quick(None, model, rng, kind="plugin", params={"r": 0.0})
    assert any(f.diagnosis == "mean" and f.by != "fitted mean" for f in result.flagged)


def exact_fit(y, rng):
    """Draw r given the first value, with a flat prior and known noise."""
    size = y[:-1] @ y[:-1]
    return as_fit({"r": rng.normal(y[1:] @ y[:-1] / size, 2 / np.sqrt(size), 400)})


def both_ways(y):
    with pm.Model() as scanned:
        start = pt.as_tensor(y[0])
        custom(lambda r: autoregression(r, start, len(y) - 1))(pm.Flat("r"), y[1:])
    with pm.Model() as plain:
        WRITTEN["AR"][0](pm.Flat("r"), y)
    return scanned, plain


def path(step, rng, n=120):
    y = [0.0, 0.0]
    for noise in rng.normal(0, 2, n):
        y.append(step(y[-1], y[-2]) + noise)
    return np.array(y[2:])


@pytest.mark.parametrize(
    ("step", "finding"),
    [(lambda _, older: -0.7 * older, "serial dependence"), (lambda x, _: 1.5 - abs(x), "mean")],
)
def test_scan_and_ar_agree(step, finding, rng):
    y = path(step, rng, 200)
    fit = exact_fit(y, rng)
    scanned, plain = (quick(fit, model, 0) for model in both_ways(y))
    assert scanned.verdict == plain.verdict == "The model does not fit y."
    assert first(scanned) == first(plain)
    assert first(scanned)[0] == finding


def test_false_alarms_and_power_of_a_scan(rng):
    with pm.Model() as model:
        data = pm.Data("response", np.zeros(60))
        custom(lambda r: autoregression(r, n=60))(pm.Flat("r"), data)

    def pvalue(step):
        pm.set_data({"response": (y := path(step, rng, 60))}, model=model)
        fit = exact_fit(np.append(0.5, y), rng)
        return mc.check(fit, model=model, n_replicates=39, random_seed=rng).pvalue

    pvalues = [pvalue(lambda last, _: 0.5 * last) for _ in range(30)]
    assert_false_alarms(pvalues)
    assert_false_alarms(pvalues, 0.5)
    assert_power([pvalue(lambda _, older: -0.8 * older) for _ in range(14)], 0.8)
