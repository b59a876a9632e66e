"""The linear Gaussian state-space models of pymc-extras.

Their likelihood runs a filter over the real data, whatever value it is given, and a draw from it is
one step ahead of those data at every time. Here the filter follows the variable's own value.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors, walk

from modelcheck.model.batched.functions import OnBatches
from modelcheck.model.internals import STATE_SPACE_MATRICES, Op, logp_rule, made_by
from modelcheck.stats import kalman


class Gains(OnBatches):
    """The filter's covariances, which cost far more than its means."""


class StateSpace(pm.SymbolicRandomVariable):
    """A series with time as its first axis, and the value ``fill`` wherever it is missing.

    The first input is a series whose first ``n_initial`` rows and whose gaps every draw shares. The
    others are the initial state, its covariance, c, d, T, Z, W and H of `kalman`, and the jitter.
    """

    default_output = 1

    def __init__(self, *graphs: Any, n_initial: int, fill: float, **options: Any) -> None:
        self.n_initial, self.fill = n_initial, fill
        super().__init__(*graphs, **options)

    def filtered(self, value: Variable, inputs: Sequence[Variable]) -> list[Variable]:
        """Return the means, the whitened innovations and the roots of the covariances."""
        return _filtered(value, value[:0], pt.eq(value, self.fill), inputs[1:-1])

    def terms(self, value: Variable, inputs: Sequence[Variable]) -> Variable:
        """Return each value's log-density given those before it."""
        _, innovations, roots = self.filtered(value, inputs)
        spread = np.sqrt(2 * np.pi) * pt.diagonal(roots, axis1=1, axis2=2)
        return pt.switch(pt.eq(value, self.fill), 0, -(innovations**2) / 2 - pt.log(spread))


@logp_rule.register(StateSpace)
def _logp(op: StateSpace, values: Sequence[Variable], *inputs: Variable, **_: Any) -> Variable:
    return op.terms(values[0], inputs).sum()


def of_filter(dist: Variable, data: Variable | None) -> Variable:
    """Read the matrices, by their names, out of the graph of any of the package's filters."""
    outer = list(walk(dist.owner.inputs[2:3], lambda x: x.owner.inputs if x.owner else ()))
    # A constant is kept inside the loop that reads it.
    loop = next((x.owner.op for x in outer if x.owner and _has_graph(x)), None)
    inner = _within(loop) if loop else []
    named = [*(x for x in inner if isinstance(x, Constant)), *outer]
    found = [next((x for x in named if x.name == name), None) for name in STATE_SPACE_MATRICES]
    if data is None or any(x is None for x in found):
        raise ValueError(
            f"The state-space matrices behind {dist.name!r} cannot be found. Build it with "
            "build_statespace_graph, or write the series as a CustomDist with scan."
        )
    a0, p0, c, d, t, z, r, h, q = (pt.as_tensor(x) for x in found)
    near = [*inner, *outer[: outer.index(data)]] if data in outer else inner
    fill = _scalar_in(near, Op.EQUAL, lambda other: other.dtype.startswith("float"), np.nan)
    jitter = _scalar_in(inner, Op.MULTIPLY, lambda other: made_by(other, Op.EYE), 0.0)
    return _state_space(data, [a0, p0, c, d, t, z, r @ q @ r.mT, h], jitter, fill)


def of_autoregression(dist: Variable, data: Variable | None) -> Variable:
    """Put a stationary vector autoregression around a regression in companion form."""
    coefficients, slopes, covariance, covariates, series = dist.owner.inputs[:5]
    p, m = coefficients.type.shape
    view, t = pt.constant(np.eye(p, m)), pt.concatenate([coefficients, np.eye(m - p, m)])
    w = view.T @ covariance @ view
    p0 = pt.linalg.solve_discrete_lyapunov(t, w, method="bilinear")
    system = [pt.zeros(m), p0, pt.zeros(m), covariates @ slopes.T, t, view, w, pt.zeros((p, p))]
    return _state_space(series, system, 0.0, np.nan)


def _state_space(data: Variable, system: list[Variable], jitter: float, fill: float) -> Variable:
    a0, p0, c, d, *matrices = (x.astype("float64") for x in system)
    timed = [pt.atleast_Nd(x, n=2) for x in (c, d)] + [pt.atleast_Nd(x, n=3) for x in matrices]
    outer = [pt.zeros(data.shape, data.dtype), a0, p0, *timed, pt.constant(jitter, dtype="float64")]
    outer[0] = pt.specify_shape(outer[0], data.type.shape)
    # The start is often diffuse, and it takes a value for each state to pin it down.
    p, m = (int(size.eval(mode="FAST_COMPILE")) for size in _sizes(data, a0, p0))
    n_initial = -(-m // p)
    start, *inputs = (x.type() for x in outer)
    rng, missing = pt.random.shared_rng(seed=0), pt.eq(start, fill)
    inner_rng = rng.type()
    next_rng, noise = pt.random.normal(
        size=start[n_initial:].shape, rng=inner_rng, return_next_rng=True
    )
    means, innovations, roots = _filtered(start[:n_initial], noise, missing, inputs)
    path = means + (roots * innovations[:, None, :]).sum(axis=-1)
    kept = missing | (pt.arange(start.shape[0]) < n_initial)[:, None]
    drawn = pt.specify_shape(pt.switch(kept, start, path).astype(data.dtype), data.type.shape)
    op = StateSpace(
        [start, *inputs, inner_rng], [next_rng, drawn], ndim_supp=2, n_initial=n_initial, fill=fill
    )
    return op(*outer, rng)


def _sizes(data: Variable, a0: Variable, p0: Variable) -> tuple[Variable, Variable]:
    m = a0.type.shape[0] or p0.type.shape[0]
    return data.shape[1], a0.shape[0] if m is None else pt.constant(m)


def _filtered(
    given: Variable, noise: Variable, missing: Variable, system: Sequence[Variable]
) -> list[Variable]:
    a0, p0, c, d, t, z, w, h, jitter = system
    roots, gain = Gains(kalman.gains, (3, 3))(p0, t, z, w, h, jitter, missing)
    follow = OnBatches(kalman.follow, (2, 2))
    return [*follow(given, noise, missing, roots, gain, a0, c, d, t, z), roots]


def _has_graph(variable: Variable) -> bool:
    return isinstance(variable.owner.op, HasInnerGraph)


def _within(op: HasInnerGraph) -> list[Variable]:
    """List the variables inside an operation, and inside any that it holds."""
    own = list(ancestors(op.inner_outputs))
    nested = dict.fromkeys(x.owner.op for x in own if x.owner and _has_graph(x))
    return own + [x for inner in nested for x in _within(inner)]


def _scalar_in(graph: list[Variable], operation: Op, suits: Any, default: float) -> float:
    """Find the number that an operation combines with a first operand that ``suits``."""
    for variable in graph:
        if made_by(variable, operation) and suits(variable.owner.inputs[0]):
            number = variable.owner.inputs[1]
            while made_by(number, Op.TRANSPOSE):
                number = number.owner.inputs[0]
            if isinstance(number, Constant) and number.data.size == 1:
                return float(number.data.item())
    return default
