"""One variable's distribution given the parameters, on batches of parameters and data sets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from modelcheck.model.forms import form_of
from modelcheck.model.forms.base import Form, Scoring
from modelcheck.model.graph.densities import logp_graph, reads_noise
from modelcheck.model.graph.hierarchy import Hierarchy, hierarchy_of
from modelcheck.model.graph.nodes import (
    Function,
    ModelGraph,
    Node,
    function_of,
    value_ancestors,
)
from modelcheck.model.outcome import Outcome
from modelcheck.runtime.arguments import Array, Params
from modelcheck.stats.scores.normal import Scores

# A shorter vector is more likely coefficients than effects of units.
_FEWEST_EFFECTS = 8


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
    stopped_units
        The number of units whose response decided how many rows they have. Effects then had a part
        in which rows exist, so they are neither refitted nor drawn anew.
    """

    graph: ModelGraph
    node: Node
    outcome: Outcome
    data: Mapping[Variable, Array]
    template: Array
    example: Params
    fill: tuple[str, Array] | None = None
    stopped_units: int = 0

    @property
    def form(self) -> Form:
        """What sort of likelihood this is."""
        return form_of(self.node.dist)

    @property
    def trees(self) -> list[str]:
        """The names of the sums of trees that the variable depends on."""
        return [node.name for node in self.graph.lineage(self.node.dist) if node.is_trees]

    @property
    def weights(self) -> Array | None:
        """Any survey weight of each value of the variable, with zero for those not scored."""
        outcome = self.outcome
        if outcome.weights is None or outcome.scored is None:
            return outcome.weights
        return np.bincount(outcome.scored, outcome.weights, self.template.size)

    def hierarchy(self, example: Params) -> Hierarchy:
        """Sort the free variables that the likelihood depends on."""
        data = {**self.data, self.node.value: self.observed(example)[0]}
        found = hierarchy_of(self.graph, self.node, data, example, self.outcome.size)
        if not self.stopped_units:
            return found
        direct = self.graph.parents(self.node.dist)
        # Effects with a fixed prior count too, if there is one for every few units.
        most = max(_FEWEST_EFFECTS, self.stopped_units / 4)
        return replace(
            found,
            latent=(),
            hyper=tuple(node for node in found.hyper if node in direct),
            top=tuple(node for node in found.top if example[node.name][0].size < most),
        )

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
        return self._scoring.convert(*found)

    def zero_probability(self, params: Params, values: Array) -> Array | None:
        """Return each observation's chance of being zero, where the log-density gives it."""
        if self.logp_graph is None or self.logp_graph.ndim != self.template.ndim:
            return None
        return self.outcome.pick(self._chance_of_zero(params)[0])

    @property
    def fitted_name(self) -> str | None:
        """What `fitted` returns, in words, or None if the model gives nothing of the kind."""
        return self._fitted[0] if self._fitted else None

    def fitted(self, params: Params, values: Array) -> Array:
        """Return each observation's mean or, where PyMC has none, its predictor."""
        if self._fitted is None:
            raise ValueError(
                f"The likelihood of {self.outcome.name!r} gives no fitted values. Compute them "
                "from sets.params."
            )
        [found] = self._fitted[1](params, values)
        return self._pick(found, 1)

    def _pick(self, x: Array, rows: int) -> Array:
        x = x.reshape(len(x), *[1] * (1 + self.template.ndim - x.ndim), *x.shape[1:])
        shape = (max(len(x), rows), *self.template.shape)
        return self.outcome.pick(np.broadcast_to(x, shape))

    @cached_property
    def _sampler(self) -> Function:
        node = self.node
        start = self.graph.once(("start", node), lambda: self.form.started_from(node.value))
        return self.function([start])

    @cached_property
    def _logp(self) -> Function:
        return self.function([self.logp_graph])

    @cached_property
    def _chance_of_zero(self) -> Function:
        value = self.node.value
        chance = self.graph.once(("chance", self.node), lambda: pt.exp(self.logp_graph))
        return function_of(self.graph, [chance], {**self.data, value: np.zeros_like(self.template)})

    @cached_property
    def _scoring(self) -> Scoring | None:
        return self.graph.once(("scores", self.node), lambda: self.form.scoring(self.node.value))

    @cached_property
    def _scorer(self) -> Function:
        assert self._scoring is not None
        return self.function(self._scoring.arguments)

    @cached_property
    def _fitted(self) -> tuple[str, Function] | None:
        key, example = ("fitted", self.node), self.example
        for name, graph in self.graph.once(key, self._fitted_graphs):
            function = self.function([graph])
            if (
                name == "fitted mean"
                or function(example, self.observed(example))[0].shape[1:] == self.template.shape
            ):
                return name, function
        return None

    def _fitted_graphs(self) -> list[tuple[str, Variable]]:
        """List what may serve as fitted values, best first."""
        dist = self.node.dist
        if (mean := self.form.mean(self.node.value)) is not None:
            return [("fitted mean", mean)]
        if self.form.time_axis is not None:
            return []
        # Breadth first, so the parameters nearest to the distribution come first.
        return [
            ("predictor", variable)
            for variable in value_ancestors([dist])
            if getattr(variable.type, "broadcastable", None) == dist.broadcastable
            and variable.dtype.startswith("float")
            and self.graph.parents(variable)
            and not reads_noise(variable)
        ]
