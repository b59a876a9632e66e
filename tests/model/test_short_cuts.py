"""What is kept between calls, tabulated or vectorised gives what PyTensor and SciPy give."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytensor.scan.op import Scan
from scipy import special, stats

from modelcheck.model.batched import Program
from modelcheck.model.graph.densities import logp_graph
from modelcheck.model.graph.nodes import function_of, graph_of, operations


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 3)), min_size=1, max_size=8))
def test_a_program_gives_each_call_its_own_answer(calls):
    theta, y = pt.dvector(), pt.dvector()
    program, held = Program([y, theta], [theta[::-1] * y, theta], fresh=[y]), np.zeros((3, 2))
    for i, (value, rows) in enumerate(calls):
        # The caller reuses one array for all its parameters.
        held[:] = value + np.arange(6).reshape(3, 2)
        product, same = program(np.full((rows, 2), i * 1.0), held[:rows])
        np.testing.assert_array_equal(product, i * held[:rows, ::-1])
        np.testing.assert_array_equal(same, held[:rows])


@pytest.mark.parametrize("odd", [0, 0.3, 1e9, np.inf, np.nan])
def test_tables_of_gamma_functions(odd, rng):
    x, values = pt.dvector(), rng.poisson(4, (3, 200)) + np.array([[1e-3], [0.7], [55.5]])
    values[1, 150] += odd
    log_gamma, digamma = Program([x], [pt.gammaln(x), pt.psi(x)])(values)
    np.testing.assert_allclose(log_gamma, special.gammaln(values), rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(digamma, special.psi(values), rtol=1e-10)


def test_the_density_of_a_scanned_series_has_no_loop(rng):
    def step(push, older, last, generator, rho):
        generator, value = pm.Normal.dist(
            push + rho * last - older / 4, rng=generator
        ).owner.outputs
        return value, generator

    def path(rho, size):
        first = [{"initial": pt.ones(2), "taps": [-2, -1]}, pytensor.shared(rng)]
        return pytensor.scan(step, [pushes], first, [rho], return_updates=False)[0]

    pushes, y = rng.normal(size=(2, 30))
    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("rho"), dist=path, observed=y)
    graph, rho, past = graph_of(model), np.array([0.2, 0.7]), np.append([1, 1], y)
    logp = logp_graph(graph, graph.nodes["y"])
    assert not any(isinstance(op, Scan) for op in operations(logp))
    [found] = function_of(graph, [logp], {graph.nodes["y"].value: y})({"rho": rho})
    expected = stats.norm.logpdf(y, pushes + rho[:, None] * past[1:-1] - past[:-2] / 4)
    np.testing.assert_allclose(found, expected)


def test_wide_rows_with_a_covariance_for_each_set(rng):
    y, roots = rng.normal(size=(200, 12)), np.eye(12) + np.tril(rng.random((3, 12, 12)))
    with pm.Model() as model:
        pm.MvNormal("y", 0, chol=pt.tril(pm.Flat("root", shape=(12, 12))), observed=y)
    graph = graph_of(model)
    logp = logp_graph(graph, graph.nodes["y"])
    [found] = function_of(graph, [logp], {graph.nodes["y"].value: y})({"root": roots})
    np.testing.assert_allclose(
        found, [stats.multivariate_normal(cov=x @ x.T).logpdf(y) for x in roots]
    )
