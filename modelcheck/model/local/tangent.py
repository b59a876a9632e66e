"""A likelihood in which a Python forward model, such as an ODE solver, gives way to its tangent.

Replicates are still drawn from the model itself. The tangent only refits and scores them, and
treats every data set alike, so its error can cost power but never validity.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import walk

from modelcheck.model.graph.nodes import ModelGraph, Node, reads_noise, value_ancestors
from modelcheck.model.graph.objective import gradients
from modelcheck.model.likelihood import Likelihood
from modelcheck.runtime.arguments import Params

# In posterior standard deviations: wide enough to rise above a solver's own error.
_STEP = 0.05


@dataclass(frozen=True)
class Tangent:
    """The ``outputs`` of forward models as linear functions of some ``nodes``.

    In ``graph``, the ``leaves`` hold the point of contact, and then each output's value and slopes.
    """

    outputs: list[Variable]
    nodes: list[Node]
    graph: ModelGraph
    leaves: list[Variable]

    @classmethod
    def of(cls, likelihood: Likelihood, latent: Sequence[Node]) -> "Tangent | None":
        """Return None if there is no forward model, or if it reads ``latent`` effects.

        Replicates may draw those anew, far from any point of contact.
        """
        graph, node = likelihood.graph, likelihood.node
        found = graph.once(("tangent", node), lambda: cls._built(graph, node))
        return None if found is None or set(found.nodes) & set(latent) else found

    @classmethod
    def _built(cls, graph: ModelGraph, node: Node) -> "Tangent | None":
        opaque = set(filter(_is_opaque, value_ancestors([node.dist])))
        above = walk([node.dist], lambda x: x.owner.inputs if x.owner and x not in opaque else [])
        outputs = [x for x in above if x in opaque]
        read = {parent for x in outputs for parent in graph.parents(x)}
        if not (nodes := [n for n in graph.free if n in read and not n.discrete]):
            return None
        leaves, lines = [pt.dvector()], {}
        shift = pt.concatenate([n.value.ravel() for n in nodes]) - leaves[0]
        for x in outputs:
            value, slopes = x.type(), pt.dmatrix()
            line = value + (shift @ slopes).reshape(value.shape, ndim=x.ndim)
            lines[x] = x.type.filter_variable(line.astype(x.dtype))
            leaves += [value, slopes]
        linear = replace(node, dist=graph_replace(node.dist, lines))
        return cls(outputs, nodes, graph.with_nodes(linear), leaves)

    def at(self, likelihood: Likelihood, point: Params, draws: Params) -> Likelihood:
        """Return the likelihood that touches the real one at ``point``."""
        centres, steps = [point[n.name].ravel() for n in self.nodes], []
        for node, centre in zip(self.nodes, centres, strict=True):
            spread = draws[node.name].std(axis=0).ravel()
            # A bounded variable must not step across zero.
            steps.append(_STEP * (np.minimum(spread, np.abs(centre)) if node.bijection else spread))
        centre, step = np.concatenate(centres), np.concatenate(steps)
        rows = centre + np.vstack([0 * step, np.diag(step), -np.diag(step)])
        parts = np.split(rows, np.cumsum([len(x) for x in centres])[:-1], axis=1)
        around = point | {
            n.name: x.reshape(-1, *point[n.name].shape[1:]).astype(point[n.name].dtype)
            for n, x in zip(self.nodes, parts, strict=True)
        }
        values = [centre]
        for x in likelihood.function(self.outputs)(around, likelihood.observed(point)):
            up, down = np.broadcast_to(x, (len(rows), *x.shape[1:]))[1:].reshape(2, len(step), -1)
            with np.errstate(all="ignore"):
                values += [
                    x[0],
                    np.nan_to_num((up - down) / (2 * step[:, None]), posinf=0, neginf=0),
                ]
        data = {**likelihood.data, **dict(zip(self.leaves, values, strict=True))}
        node = self.graph.nodes[likelihood.node.name]
        return replace(likelihood, graph=self.graph, node=node, data=data)


def _is_opaque(x: Variable) -> bool:
    """Say whether an array comes from a user's own operation, which has no gradient."""
    if x.owner is None or not getattr(x, "dtype", "").startswith("float") or reads_noise(x):
        return False
    is_known = type(x.owner.op).__module__.startswith(("pytensor.", "pymc", "modelcheck."))
    if is_known and not isinstance(x.owner.op, FromFunctionOp):
        return False
    inputs = [v for v in x.owner.inputs if getattr(v, "dtype", "").startswith("float")]
    return not gradients(x.sum(), inputs[:1])
