"""One variable's distribution given the parameters, on batches of parameters and data sets."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.moments.means import mean
from pymc.exceptions import UndefinedMomentException
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import Variable, rewrite_graph
from pytensor.tensor.random.basic import NegBinomialRV, NormalRV, PoissonRV, StudentTRV
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.rewriting.basic import topo_constant_folding

from modelcheck.model.forms import families
from modelcheck.model.graph.nodes import (
    ModelGraph,
    Node,
    Params,
    copied,
    function_of,
    value_ancestors,
)
from modelcheck.model.outcome import Outcome
from modelcheck.runtime.arguments import Array
from modelcheck.stats.scores.distributions import (
    negative_binomial_scores,
    poisson_scores,
    student_scores,
)
from modelcheck.stats.scores.normal import Scores

type Function = Callable[..., list[Array]]
# A function that makes scores, and the graphs of its arguments.
type Scoring = tuple[Callable[..., Scores], list[Variable]]

# Short cuts to what ``pm.logcdf`` gives, several times as fast.
_QUICK_SCORES: dict[type, Callable[..., Scoring]] = {
    NormalRV: lambda y, mu, sigma: (Scores.from_normal, [(y - mu) / sigma]),
    StudentTRV: lambda y, nu, mu, sigma: (student_scores, [(y - mu) / sigma, nu.astype("float64")]),
    PoissonRV: lambda y, mu: (poisson_scores, [y, mu.astype("float64")]),
    NegBinomialRV: lambda y, n, p: (
        negative_binomial_scores,
        [y, n.astype("float64"), p.astype("float64")],
    ),
}


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The law of ``node`` given the free variables, with all other observed ones at their data.

    ``params`` is a batch of every free variable on the constrained scale, and ``values`` a batch of
    the variable itself. Either may have one row, which all share.

    Attributes
    ----------
    data
        Values for leaves of the graph: other observed variables, and any replaced ``pm.Data``.
    example
        Any value of the parameters, for their shapes.
    template, fill
        The observed array, and the free variable that supplies the entries marked in a mask.
    """

    graph: ModelGraph
    node: Node
    outcome: Outcome
    data: Mapping[Variable, Any]
    template: Array
    example: Params
    fill: tuple[str, Array] | None = None

    def observed(self, params: Params) -> Array:
        """Return the observed values, with latent or imputed entries taken from ``params``."""
        if self.fill is None or self.fill[0] not in params:
            return self.template[None]
        drawn, mask = params[self.fill[0]], self.fill[1]
        values = np.repeat(self.template[None], len(drawn), axis=0)
        values[:, mask] = drawn.reshape(len(drawn), -1)
        return values

    def function(self, outputs: Sequence[Variable]) -> Function:
        """Return graphs of the parameters and ``node.value`` as a function of (params, values)."""
        return function_of(self.graph, outputs, self.data, self.node.value)

    def sample(self, params: Params, size: int, rng: np.random.Generator) -> Array:
        """Draw ``size`` data sets."""
        try:
            [values] = self._sampler(params, self.observed(params), size=size, rng=rng)
        except ValueError as error:
            raise ValueError(
                f"{self.outcome.name!r} cannot be drawn at some parameter values ({error}). If "
                "they come from a very wide prior, narrow it."
            ) from error
        if values.shape[1:] != self.template.shape:
            raise ValueError(
                f"The model draws {self.outcome.name!r} with shape {values.shape[1:]}, but its "
                f"data have shape {self.template.shape}. Give the variable and its parameters the "
                "shape of the data, and make any random function return the size it is asked for."
            )
        if values.dtype.kind == "f" and np.isnan(values).any():
            raise ValueError(
                f"Replicates of {self.outcome.name!r} contain NaN. Check that the parameters are "
                "valid for its distribution, and any random function of your own."
            )
        return values

    def can_sample(self, params: Params) -> bool:
        """Say whether the distribution has a random method, which shows only when it is called."""
        try:
            self.sample(params, max(map(len, params.values()), default=1), np.random.default_rng(0))
        except NotImplementedError:
            return False
        return True

    def widest(self, params: Params) -> int:
        """Return the size of the distribution's largest parameter, such as a covariance matrix."""
        inputs = [x for x in self.node.dist.owner.inputs if getattr(x.type, "ndim", 0) > 1]
        found = self.function(inputs)(params, self.observed(params))
        return max((x[0].size for x in found), default=0)

    @cached_property
    def logp_graph(self) -> Variable | None:
        """The log-density of each independent part of the variable, if it has one."""
        return logp_graph(self.graph, self.node)

    def logp(self, params: Params, values: Array) -> Array:
        """Evaluate `logp_graph`."""
        return self._logp(params, values)[0]

    @property
    def has_scores(self) -> bool:
        """Whether a distribution function is known, for the variable or for its innovations."""
        return self._scoring is not None

    def scores(self, params: Params, values: Array) -> Scores:
        """Return each observation's normal score."""
        assert self._scoring is not None
        first, *rest = self._scorer(params, values)
        found = [self._pick(first, len(values)), *(self._pick(x, 1) for x in rest)]
        if any(np.isnan(x.sum()) and np.isnan(x).any() for x in found):
            raise ValueError(
                f"The distribution function of {self.outcome.name!r} is NaN at some parameter "
                "values. Check that they are valid, and any logcdf function of your own."
            )
        return self._scoring[0](*found)

    def zero_probability(self, params: Params, values: Array) -> Array | None:
        """Return each observation's chance of being zero, where the log-density gives it."""
        if self.logp_graph is None or self.logp_graph.ndim != self.template.ndim:
            return None
        return np.exp(self.outcome.pick(self.logp(params, np.zeros_like(values[:1]))))

    @property
    def fitted_name(self) -> str | None:
        """What `fitted` returns, in words, or None if the model gives nothing of the kind."""
        return self._fitted[0] if self._fitted else None

    def fitted(self, params: Params, values: Array) -> Array:
        """Return each observation's mean or, where PyMC has none, its predictor."""
        assert self._fitted is not None
        [found] = self._fitted[1](params, values)
        return self._pick(found, 1)

    def _pick(self, x: Array, rows: int) -> Array:
        x = x.reshape(len(x), *[1] * (1 + self.template.ndim - x.ndim), *x.shape[1:])
        shape = (max(len(x), rows), *self.template.shape)
        return self.outcome.pick(np.broadcast_to(x, shape))

    @cached_property
    def _sampler(self) -> Function:
        node = self.node
        start = self.graph.once(
            ("start", node), lambda: families.starting_from(node.dist, node.value)
        )
        return self.function([start])

    @cached_property
    def _logp(self) -> Function:
        return self.function([self.logp_graph])

    @cached_property
    def _scoring(self) -> Scoring | None:
        return self.graph.once(("scores", self.node), lambda: _scoring(self.node))

    @cached_property
    def _scorer(self) -> Function:
        assert self._scoring is not None
        return self.function(self._scoring[1])

    @cached_property
    def _fitted(self) -> tuple[str, Function] | None:
        key, example = ("fitted", self.node), self.example
        for name, graph in self.graph.once(key, lambda: _fitted_graphs(self.graph, self.node)):
            function = self.function([graph])
            if (
                name == "fitted mean"
                or function(example, self.observed(example))[0].shape[1:] == self.template.shape
            ):
                return name, function
        return None


def logp_graph(graph: ModelGraph, node: Node) -> Variable | None:
    """Return a variable's stabilised log-density given its parents, or None if it has none."""

    def build() -> Variable | None:
        found = _derived(pm.logp, node.dist, node.value)
        return None if found is None else rewrite_pregrad(copied([found]))[0]

    return graph.once(("logp", node), build)


def _derived(function: Callable[..., Variable], dist: Variable, value: Variable) -> Variable | None:
    """Apply ``pm.logp`` or ``pm.logcdf``; a Simulator's is random, and so of no use."""
    try:
        with warnings.catch_warnings(action="ignore"):
            found = function(_folded(dist), value)
    except (NotImplementedError, TypeError):
        return None
    return None if _reads_noise(found) else found


def _folded(dist: Variable) -> Variable:
    """Fold constants, by which PyMC recognises an infinite bound and leaves its term out."""
    return rewrite_graph(copied([dist])[0], include=(), custom_rewrite=topo_constant_folding)


def _reads_noise(graph: Variable) -> bool:
    read = (v.owner for v in value_ancestors([graph]) if v.owner)
    return any(isinstance(x.type, RandomType) for node in read for x in node.inputs)


def _scoring(node: Node) -> Scoring | None:
    dist, value = families.univariate(node.dist, node.value)
    op = dist.owner.op
    convert: Callable[..., Scores] = Scores.from_cdf
    if type(op) in _QUICK_SCORES:
        convert, graphs = _QUICK_SCORES[type(op)](value, *op.dist_params(dist.owner))
    elif (logcdf := _derived(pm.logcdf, dist, value)) is None:
        return None
    elif node.discrete and (logp := _derived(pm.logp, dist, value)) is not None:
        graphs = [upper := pt.exp(logcdf), upper - pt.exp(logp)]
    elif not node.discrete and not _may_have_atoms(dist):
        graphs = [pt.exp(logcdf)]
    else:
        below = value - (1 if node.discrete else pt.maximum(1e-12 * pt.abs(value), 1e-300))
        graphs = [pt.exp(logcdf), pt.exp(_derived(pm.logcdf, dist, below))]
    return convert, [families.in_value_order(node.dist, graph) for graph in graphs]


def _may_have_atoms(dist: Variable) -> bool:
    """Say whether a variable with float values is anything but a mixture of plain densities."""
    op = dist.owner.op
    if isinstance(op, MixtureRV):
        return any(map(_may_have_atoms, dist.owner.inputs[2:]))
    return not (isinstance(op, RandomVariable) and dist.dtype.startswith("float"))


def _fitted_graphs(graph: ModelGraph, node: Node) -> list[tuple[str, Variable]]:
    """List what may serve as fitted values, best first."""
    if families.time_axis(node.dist) is not None:
        return []
    try:
        return [("fitted mean", mean(node.dist))]
    except (NotImplementedError, UndefinedMomentException):
        # Breadth first, so the parameters nearest to the distribution come first.
        return [
            ("predictor", variable)
            for variable in value_ancestors([node.dist])
            if getattr(variable.type, "broadcastable", None) == node.dist.broadcastable
            and variable.dtype.startswith("float")
            and graph.parents(variable)
            and not _reads_noise(variable)
        ]
