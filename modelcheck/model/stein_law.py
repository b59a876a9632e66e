"""A likelihood's log-density and its gradient in the response, one observation at a time."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError, grad
from pytensor.graph import Variable

from modelcheck.model.forms import form_of
from modelcheck.model.graph.densities import logp_graph, point_mass_family
from modelcheck.model.graph.nodes import Function, ModelGraph, Node, function_of
from modelcheck.model.internals import UndefinedMomentException, change_dist_size, is_a, mean
from modelcheck.model.likelihood import Likelihood
from modelcheck.runtime.arguments import Array, Params

_MOST_COLUMNS = 32
_CELLS_AT_ONCE = 2**19


class SteinLaw:
    """The law of each scored observation, or of its innovation in a joint likelihood.

    Arrays of ``points`` have shape (sets, n). ``params`` and ``values`` are as for `Likelihood`.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.name = likelihood, likelihood.outcome.name
        graph, node = likelihood.graph, likelihood.node
        self._graphs = graph.once(("stein", node), lambda: _Graphs.of(graph, node, self.name))
        self.point_masses = point_mass_family(node.dist)
        # Observations along these last axes share one log-density.
        self.width = int(np.prod(likelihood.template.shape[self._graphs.logp.ndim :]))

    def points(self, params: Params, values: Array) -> Array:
        """Return the observations, or their innovations."""
        return self._picked(self._points(params, values)[0])

    def mean(self, params: Params, values: Array) -> Array:
        """Return the mean of `points`, or zero where PyMC has none."""
        if self._graphs.mean is None:
            return np.zeros((1, 1))
        return np.nan_to_num(self._picked(self._mean(params, values)[0]), posinf=0, neginf=0)

    def logp(self, params: Params, values: Array) -> Array:
        """Return each observation's log-density, or that of its row."""
        return self._per_observation(self._logp(params, values, self._points(params, values)[0])[0])

    def slope(self, params: Params, values: Array, points: Array | None = None) -> Array:
        """Return the log-density's gradient, at the observations or else at ``points``."""
        if self._graphs.slope is None:
            raise ValueError(
                f"The logp of {self.name!r} has no gradient in its value, which the KSD needs. "
                "Write it with PyTensor's operations, or use mc.mmd_check with a random= function."
            )
        own = self._points(params, values)[0]
        at = own if points is None else self._placed(own, points)
        found = self._picked(self._slope(params, values, at)[0])
        return np.broadcast_to(found, (max(len(found), len(at)), found.shape[1]))

    def density(self, params: Params, values: Array) -> Callable[[Array], Array]:
        """Return each observation's log-density at other points, with the rest of its row held."""
        if self.width > _MOST_COLUMNS:
            raise ValueError(
                f"The logp of {self.name!r} joins {self.width} values in one term, and the KSD can "
                f"move at most {_MOST_COLUMNS} in turn. Return one log-density for each "
                "independent observation, or use mc.mmd_check with a random= or dist= function."
            )
        own = self._points(params, values)[0]
        column = np.arange(own[0].size).reshape(own.shape[1:]) % self.width
        picked_column = self._picked(column[None])

        def at_once(points: Array) -> Array:
            moved = self._placed(own, points)
            if self.width == 1:
                [logp] = self._logp(params, values, moved)
                return np.broadcast_to(self._per_observation(logp), points.shape)
            found = np.empty(points.shape)
            for j in range(self.width):
                [logp] = self._logp(params, values, np.where(column == j, moved, own))
                np.copyto(found, self._per_observation(logp), where=picked_column == j)
            return found

        def evaluate(points: Array) -> Array:
            n_parts = 1 if len(own) > 1 else min(len(points), -(-points.size // _CELLS_AT_ONCE))
            found = np.concatenate([at_once(part) for part in np.array_split(points, n_parts)])
            return np.where(np.isnan(found), -np.inf, found)

        return evaluate

    def _picked(self, x: Array) -> Array:
        shape = self.likelihood.template.shape
        x = x.reshape(len(x), *[1] * (1 + len(shape) - x.ndim), *x.shape[1:])
        return self.likelihood.outcome.pick(np.broadcast_to(x, (len(x), *shape)))

    def _per_observation(self, logp: Array) -> Array:
        return self._picked(
            logp.reshape(*logp.shape, *[1] * (1 + self._graphs.at.ndim - logp.ndim))
        )

    def _placed(self, own: Array, points: Array) -> Array:
        """Put ``points`` in the places of the scored observations."""
        if (scored := self.likelihood.outcome.scored) is not None:
            whole = np.broadcast_to(own.reshape(len(own), -1), (len(points), own[0].size)).copy()
            whole[:, scored] = points
            points = whole
        return points.reshape(-1, *own.shape[1:]).astype(self._graphs.at.dtype, copy=False)

    def _function(self, output: Variable, *extra: Variable) -> Function:
        likelihood = self.likelihood
        return function_of(
            likelihood.graph, [output], likelihood.data, likelihood.node.value, *extra
        )

    @cached_property
    def _points(self) -> Function:
        return self._function(self._graphs.points)

    @cached_property
    def _mean(self) -> Function:
        return self._function(self._graphs.mean)

    @cached_property
    def _logp(self) -> Function:
        return self._function(self._graphs.logp, self._graphs.at)

    @cached_property
    def _slope(self) -> Function:
        return self._function(self._graphs.slope, self._graphs.at)


@dataclass(frozen=True)
class _Graphs:
    """``logp`` and ``slope`` are taken ``at`` a tensor that stands for ``points``."""

    points: Variable
    at: Variable
    logp: Variable
    slope: Variable | None
    mean: Variable | None

    @classmethod
    def of(cls, graph: ModelGraph, node: Node, name: str) -> "_Graphs":
        if point_mass_family(node.dist) == "DiracDelta":
            raise ValueError(
                f"{name!r} mixes DiracDelta with a density, and the KSD allows point masses only "
                "at the ends of the support. Use mc.mmd_check."
            )
        form = form_of(node.dist)
        marginal, points = form.univariate(node.value)
        at = pt.tensor("at", dtype=points.dtype, shape=node.value.type.shape)
        walk = is_a(node.dist, pm.RandomWalk)
        value = pt.moveaxis(at, form.time_axis, 0) if walk else at
        law = change_dist_size(marginal, tuple(value.shape)) if walk else marginal
        logp = logp_graph(graph, Node(node.name, law, value))
        if logp is None:
            raise ValueError(
                f"{name!r} can only be simulated (a Simulator, or a CustomDist with no logp), and "
                "the KSD needs its log-density. Give it a logp, or use mc.mmd_check."
            )
        slope = centre = None
        with suppress(NullTypeGradError, NotImplementedError):
            slope = None if node.discrete else grad(logp.sum(), at, disconnected_inputs="ignore")
        with suppress(NotImplementedError, UndefinedMomentException):
            centre = form.in_value_order(pt.zeros_like(points) + mean(marginal))
        if logp.ndim == at.ndim:
            logp = form.in_value_order(logp)
        return cls(form.in_value_order(points), at, logp, slope, centre)
