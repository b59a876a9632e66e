"""The parameters and Deterministics whose conclusions are at stake, as the user sees them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import xarray as xr
from pytensor.graph import Variable

from modelcheck.model.graph.nodes import Node, function_of, is_random
from modelcheck.model.inputs.labels import SAMPLE_DIMS, aligned, coords_of, dims_of
from modelcheck.model.local.neighbourhood import Neighbourhood
from modelcheck.runtime.arguments import Array


@dataclass(frozen=True)
class Quantity:
    """One variable's ``draws`` (draws, entries). ``graph`` computes it, if the model has it."""

    name: str
    labels: tuple[str, ...]
    draws: Array
    graph: Variable | None


class Reported:
    """The variables of a fit. Bambi's intercept is that of the uncentred predictors here."""

    def __init__(self, tree: xr.DataTree, near: Neighbourhood) -> None:
        self._near, group = near, tree["posterior"].to_dataset()
        for dim in SAMPLE_DIMS:
            if dim not in group.dims:
                group = group.drop_vars(dim, errors="ignore").expand_dims(dim)
        self._group = group
        self._graphs = {node.name: node.value for node in near.graph.free} | {
            name: x for name, x in near.graph.deterministics.items() if not is_random(x)
        }
        # A name that ends in two underscores is a sampler's unconstrained copy.
        self.sizes = {
            str(name): x.size // len(near.points)
            for name, x in group.items()
            if x.dtype.kind in "biuf" and set(SAMPLE_DIMS) <= set(x.dims)
            if not str(name).endswith("__")
        }
        self.unstored = [name for name in self._graphs if name not in self.sizes]

    def __getitem__(self, name: str) -> Quantity:
        model, graph = self._near.model, self._graphs.get(name)
        if name not in self.sizes:
            values, coords = self._computed(graph), coords_of(model)
            dims, shape = dims_of(model, name, values.ndim - 1), values.shape[1:]
            axes = [coords.get(dim, range(size)) for dim, size in zip(dims, shape, strict=True)]
        else:
            array = self._group[name].transpose(*SAMPLE_DIMS, ...)
            if graph is not None:
                dims = dims_of(model, name, graph.ndim)
                array = aligned(array, dims, coords_of(model), name, SAMPLE_DIMS)
            values, axes = array.values, [array[dim].values for dim in array.dims[2:]]
        labels = [f"{name}[{', '.join(map(str, x))}]" if x else name for x in product(*axes)]
        draws = values.reshape(len(self._near.points), -1).astype(float)
        return Quantity(name, tuple(labels), draws, graph)

    def change(self, quantity: Quantity, step: Array, unknown: Sequence[Node]) -> Array:
        """Return how far a ``step`` from the centre moves each entry.

        It is NaN for what reads the variables in ``unknown``.
        """
        near, graph = self._near, quantity.graph
        none = np.full(len(quantity.labels), np.nan)
        change, beyond = np.zeros(len(none)), quantity.draws
        if graph is not None:
            read = near.graph.parents(graph)
            # Effects are moved at a fixed scale, which is all that they need of it.
            spared = near.scales if near.latent.intersection(read) else []
            if any(node in unknown and node not in spared for node in read):
                return none
            ends = near.at(near.centre + np.array([0 * step, step]))
            values = function_of(near.graph, [graph], near.data)(ends)[0].astype(float)
            own = self._computed(graph).reshape(len(beyond), -1)
            if own.shape != beyond.shape:
                return none
            change, beyond = (values[-1] - values[0]).ravel(), beyond - own
        spread = quantity.draws.std(axis=0)
        if (beyond.std(axis=0) <= 1e-3 * spread).all():
            return change
        # What was added to the fit afterwards follows by regression, if it is linear enough.
        top = near.space.indices([n for n in near.smooth if n not in {*near.latent, *unknown}])
        x, beyond = near.points[:, top] - near.centre[:, top], beyond - beyond.mean(axis=0)
        units = x.std(axis=0) + 1e-300
        slopes = np.linalg.lstsq(x / units, beyond)[0] / units[:, None]
        is_linear = ((beyond - x @ slopes).std(axis=0) <= 0.2 * spread) & (2 * len(top) < len(x))
        return np.where(is_linear, change + step[top] @ slopes, np.nan)

    def _computed(self, graph: Variable) -> Array:
        near = self._near
        [values] = function_of(near.graph, [graph], near.data)(near.posterior.draws)
        return np.broadcast_to(values, (len(near.points), *values.shape[1:]))
