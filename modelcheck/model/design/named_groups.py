"""A grouping that the model names only through its effects."""

from modelcheck.model.design.axes import fits, readings_of
from modelcheck.model.inputs.labels import dims_of
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.runtime.arguments import Array


def groups_along(subject: ModelledSubject, dim: str) -> Array | None:
    """Return the entry that each observation reads along a dimension of some free variable."""
    likelihood = subject.likelihood
    readings = readings_of(likelihood)
    for node in likelihood.graph.free:
        dims = dims_of(subject.source.model, node.name, node.value.ndim)
        for reading in readings.get(node.value, ()) if dim in dims else ():
            along = reading[dims.index(dim)]
            if along and fits(reading, likelihood.example[node.name].shape[1:]):
                return along.entries
    return None
