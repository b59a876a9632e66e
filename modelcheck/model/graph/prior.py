"""Draws from a model's prior, with the constraints that forward sampling in PyMC ignores."""

from collections.abc import Mapping, Sequence

import numpy as np
from pytensor.graph import Variable

from modelcheck.model.graph.nodes import Function, ModelGraph, Node, function_of
from modelcheck.runtime.arguments import Array, Params

_MOST_ROUNDS = 500


class Prior:
    """The joint prior of ``nodes``, given values of all other variables."""

    def __init__(
        self, graph: ModelGraph, nodes: Sequence[Node], data: Mapping[Variable, Array]
    ) -> None:
        self._graph, self._data = graph, data
        self.nodes = [node for node in graph.free if node in nodes]
        self._samplers = [self._function([node.dist]) for node in self.nodes]

    def draw(self, params: Params, size: int, rng: np.random.Generator) -> Params:
        """Return ``params`` with ``size`` new values of the nodes, ignoring any constraint."""
        params = dict(params)
        for node, sampler in zip(self.nodes, self._samplers, strict=True):
            try:
                [params[node.name]] = sampler(params, size=size, rng=rng)
            except NotImplementedError as error:
                raise ImproperPriorError(
                    f"The prior of {node.name!r} is flat or cannot be sampled, so there is no "
                    "prior predictive distribution. Give it a proper prior, or use another kind."
                ) from error
        return params

    def draw_constrained(
        self, size: int, rng: np.random.Generator, given: Params | None = None
    ) -> Params:
        """Draw by rejection, so that transforms such as ``ordered`` and Potentials hold."""
        kept, count = [], 0
        for _ in range(_MOST_ROUNDS):
            params = self.draw(given or {}, max(size, 64), rng)
            chances = self.log_acceptance(params)
            total = sum(chances.values(), np.zeros(max(size, 64)))
            accept = np.log(rng.random(len(total))) < total
            kept.append(
                {
                    name: np.broadcast_to(x, (len(total), *x.shape[1:]))[accept]
                    for name, x in params.items()
                }
            )
            count += int(accept.sum())
            if count >= size:
                return {
                    name: np.concatenate([part[name] for part in kept])[:size] for name in params
                }
        worst = min(chances, key=lambda name: np.exp(chances[name]).mean())
        raise ValueError(
            f"Almost no prior draw satisfies the transform or Potential {worst!r}. Write the "
            "constraint as a distribution that can be sampled, or use another kind."
        )

    def log_acceptance(self, params: Params) -> dict[str, Array]:
        """Return the log chance of keeping each draw, under each transform and Potential."""
        chances = {}
        for node in self.nodes:
            if node.bijection:
                free, forward, backward, _ = node.bijection
                [unconstrained] = self._function([forward])(params)
                [back] = self._function([backward], free)(params, unconstrained)
                same = np.isclose(back, params[node.name], rtol=1e-6, atol=1e-9)
                chances[node.name] = np.where(same.reshape(len(same), -1).all(axis=1), 0, -np.inf)
        for name, potential in self._graph.potentials.items():
            if set(self._graph.parents(potential)) & set(self.nodes):
                [chances[name]] = self._function([potential.sum()])(params)
                if (chances[name] > 0).any():
                    raise ImproperPriorError(
                        f"The Potential {name!r} can be positive, so the prior cannot be sampled "
                        "by rejection. Subtract its maximum, write it as a distribution, or use "
                        "another kind."
                    )
        return chances

    def _function(self, outputs: list[Variable], *extra: Variable) -> Function:
        return function_of(self._graph, outputs, self._data, *extra)


class ImproperPriorError(ValueError):
    """The prior cannot be sampled."""
