"""The latent effects that a grouping indexes, on the scale of their own prior."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph import Variable

from modelcheck.model.design.axes import Reading, fits
from modelcheck.model.graph.nodes import Node
from modelcheck.model.graph.prior import Prior
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.inputs.observed import likelihood_of
from modelcheck.model.internals import is_a
from modelcheck.model.likelihood import Likelihood
from modelcheck.runtime.arguments import Array, Params


@dataclass(frozen=True, eq=False)
class Effects:
    """A latent variable, with the entry along its ``axis`` that each observation reads.

    ``law`` is its distribution given its parents. Any other axes hold several effects for a group,
    such as an intercept and a slope.
    """

    law: Likelihood
    axis: int
    entries: Array

    @property
    def name(self) -> str:
        return self.law.node.name

    @property
    def is_exchangeable(self) -> bool:
        """Whether the groups are independent draws, and not a series or a field."""
        dist = self.law.node.dist
        joint = self.axis >= dist.ndim - dist.owner.op.ndim_supp
        if self.law.outcome.time_axis is not None:
            return False
        return not joint or is_a(dist, pm.ZeroSumNormal)

    @cached_property
    def can_redraw(self) -> bool:
        """Whether their distribution is a prior that can be drawn from."""
        law = self.law
        return law.can_sample(law.example) and (
            law.node.bijection is None or law.has_scores or is_a(law.node.dist, pm.ZeroSumNormal)
        )

    def is_indexed_by(self, values: Array) -> bool:
        """Say whether ``values`` split the observations into the same groups."""
        return np.array_equal(self._by_first_row, pd.factorize(values)[0])

    def standardised(self, params: Params) -> Array:
        """Return the effects as normal scores under their prior, (sets, effects, entries)."""
        law, values = self.law, params[self.name]
        if law.has_scores:
            scores = law.scores(params, values).surprise
            values = scores.reshape(len(scores), *values.shape[1:])
        values = np.moveaxis(values, 1 + self.axis, -1)
        return values.reshape(len(values), -1, values.shape[-1])

    def redrawn(self, params: Params, size: int, rng: np.random.Generator) -> Params:
        """Return ``params`` with ``size`` new values of the effects."""
        return Prior(self.law.graph, [self.law.node], self.law.data).draw(params, size, rng)

    @cached_property
    def _by_first_row(self) -> Array:
        return pd.factorize(self.entries)[0]


def effects_of(
    subject: ModelledSubject, readings: Mapping[Variable, list[Reading]]
) -> Iterator[Effects]:
    """Yield the latent variables of which each observation reads one group's part."""
    likelihood = subject.likelihood
    example = likelihood.example
    found: dict[Node, list[tuple[int, Array]]] = {}
    for node in likelihood.graph.lineage(likelihood.node.dist):
        for reading in readings.get(node.value, ()):
            if fits(reading, example[node.name].shape[1:]):
                found.setdefault(node, []).extend(
                    (axis, along.entries)
                    for axis, along in enumerate(reading)
                    if along and 2 < along.length < subject.outcome.size and np.ptp(along.entries)
                )
    if not any(found.values()):
        return
    for node in likelihood.hierarchy(example).latent:
        if found.get(node):
            axis, entries = max(found[node], key=lambda way: way[1].max())
            law = likelihood_of(
                subject.source.model, likelihood.graph, node, likelihood.data, example
            )
            yield Effects(law, axis, entries)
