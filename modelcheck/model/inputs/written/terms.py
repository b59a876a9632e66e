"""Split a Potential into the terms that it adds up, and read those that are log-densities."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError, grad
from pytensor.graph import Variable
from pytensor.graph.op import HasInnerGraph

from modelcheck.model.graph.densities import derived
from modelcheck.model.graph.nodes import ModelGraph, function_of, reads_noise
from modelcheck.model.inputs.written.patterns import Reading, bare, readings
from modelcheck.model.internals import Op, made_by
from modelcheck.runtime.arguments import Array, Params

# Two values or fewer are as likely to be the constants of a prior.
FEWEST_VALUES = 3


@dataclass(frozen=True, eq=False)
class Probe:
    """Evaluates graphs at a few unrelated values of the parameters, to tell which are equal."""

    graph: ModelGraph
    data: Mapping[Variable, Array]
    points: Params

    def __call__(self, part: Variable) -> Array:
        """Return its value at each point, or just once if it reads no parameter."""
        return function_of(self.graph, [part], self.data)(self.points)[0]

    def is_data(self, part: Variable) -> bool:
        return not self.graph.parents(part) and not reads_noise(part)


def agree(first: Array, second: Array) -> Array:
    """Compare entries, allowing for single precision and for ``log(1 - exp(logcdf))``."""
    with np.errstate(invalid="ignore"):
        return np.isclose(first, second, rtol=1e-4, atol=1e-6)


@dataclass(frozen=True, eq=False)
class Term:
    """A part of a Potential, which holds ``(weights * part).sum()``."""

    probe: Probe
    part: Variable
    weights: Array

    @cached_property
    def values(self) -> Array:
        return self.probe(self.part)

    @cached_property
    def density(self) -> Reading | None:
        """The distribution and the data of which this term is the log-density, if it is one."""
        for written in readings(self.part):
            for reading in (written, *_with_location(written)):
                if self._is_of_data(reading) and self._equals(reading):
                    return reading
        return None

    @cached_property
    def addends(self) -> "list[Term] | None":
        """The terms that this one is a weighted sum of, or None if it is no such sum."""
        node = self.part.owner
        if self.density or node is None or isinstance(node.op, HasInnerGraph):
            return None
        inputs = node.inputs[:1] if made_by(self.part, Op.ASSERT) else node.inputs
        varying = [x for x in inputs if not self.probe.is_data(x)]
        if not all(getattr(x, "dtype", "").startswith("float") for x in varying):
            return None
        # The operation is linear if its derivative is the same at every point. Copies keep each
        # input apart from any other that was computed from it.
        copies = [x.copy() if x in varying else x for x in node.inputs]
        output = node.clone_with_new_inputs(copies).outputs[self.part.index]
        known = {output: pt.constant(self.weights.astype(output.dtype))}
        wanted = [x for x in copies if x not in node.inputs]
        try:
            slopes = [self.probe(x) for x in grad(None, wanted, known_grads=known)]
        except (NullTypeGradError, NotImplementedError):
            return None
        if not all((x == x[0]).all() for x in slopes):
            return None
        pairs = zip(varying, slopes, strict=True)
        return [Term(self.probe, part, x[0]) for part, x in pairs if x.any()]

    def densities(self) -> Iterator["Term"]:
        """Yield the log-densities among all that this term adds up."""
        if self.density:
            yield self
        for term in self.addends or ():
            yield from term.densities()

    def _is_of_data(self, reading: Reading) -> bool:
        if not self.probe.is_data(reading.value):
            return False
        # Values that are all alike are a device, as when zeros smooth or centre some effects.
        [values] = self.probe(reading.value)
        return values.size >= FEWEST_VALUES and bool((values != values.flat[0]).any())

    def _equals(self, reading: Reading) -> bool:
        dist = reading.build(*reading.params)
        logp = derived(pm.logp, dist, reading.value.astype(dist.dtype))
        if logp is None or (found := self.probe(logp)).shape != self.values.shape:
            return False
        # Data that are broadcast against several distributions are no sample from any one.
        whole = self.probe(reading.value).shape[1 : found.ndim] == found.shape[1:]
        return whole and bool(agree(found, self.values).all())


def _with_location(reading: Reading) -> Iterator[Reading]:
    """Read the density of residuals, ``y - mu``, as that of ``y``."""
    if made_by(reading.value, Op.SUBTRACT):
        data, shift = map(bare, reading.value.owner.inputs)
        for i, param in enumerate(reading.params):
            params = (*reading.params[:i], param + shift, *reading.params[i + 1 :])
            yield replace(reading, params=params, value=data)
