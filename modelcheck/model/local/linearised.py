"""One variable's normal scores as a linear function of the parameters that move its location."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pymc as pm
from scipy import sparse

from modelcheck.model.design.design import Design
from modelcheck.model.design.effects import Effects
from modelcheck.model.design.outcomes import has_joint_rows
from modelcheck.model.graph.nodes import Node
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.internals import is_a
from modelcheck.model.local.neighbourhood import Neighbourhood, UnavailableError
from modelcheck.model.outcome import Support
from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments.working import Working
from modelcheck.stats.impact.linear_fit import LinearFit, information_of
from modelcheck.stats.scores.normal import OPEN_END

# In posterior sd, which for collinear coefficients may move a score by hundreds.
_STEP = 1e-3
# Each dense coordinate takes a pass over the data, and a column in memory.
_MOST_DENSE, _MOST_CELLS = 300, 5 * 10**7
# A location moves the scores of any data alike. A scale moves each by its own size and sign.
_ALIKE = 0.7
_MOST_COMPARED = 5000


class Linearised:
    """The coordinates are in posterior sd: first the dense ones, then the effects of groupings.

    ``unknown`` lists the variables that have a part in anything but the location.
    """

    def __init__(
        self,
        near: Neighbourhood,
        subject: ModelledSubject,
        design: Design,
        rng: np.random.Generator,
    ) -> None:
        self._near, self._design, self._subject = near, design, subject
        self._likelihood = likelihood = subject.likelihood
        self._units = near.points.std(axis=0) + 1e-300
        params = near.at(near.centre)
        if not likelihood.has_scores or subject.outcome.support is Support.NOMINAL:
            raise UnavailableError("the likelihood has no location on a normal scale")
        if has_joint_rows(subject):
            raise UnavailableError("each row is a vector, with a predictor for each part")
        if not likelihood.can_sample(params):
            raise UnavailableError("the likelihood cannot be sampled")
        lineage = likelihood.graph.lineage(likelihood.node.dist)
        if any(node.discrete for node in lineage):
            raise UnavailableError("the likelihood depends on discrete parameters")
        effects = {x.name: x for g in design.groupings for x in g.effects if _is_plain(near, x)}
        self._blocks = [block for x in effects.values() for block in self._blocks_of(x)]
        read = {node.name for node in lineage} - set(effects)
        nodes = [n for n in near.smooth if n.name in read and n not in near.scales]
        dense = near.space.indices(nodes)
        if len(dense) > min(_MOST_DENSE, _MOST_CELLS / subject.outcome.size):
            raise UnavailableError(f"{len(dense)} parameters are too many to linearise")
        self._values = np.concatenate(
            [likelihood.observed(params), likelihood.sample(params, 1, rng)]
        )
        columns = [self._slope(self._ends, [i]) for i in dense]
        is_location = np.array([_are_alike(*x) for x in columns], bool)
        self._dense = dense[is_location]
        self._columns = [-x[0] for x, kept in zip(columns, is_location, strict=True) if kept]
        self._coordinates = np.concatenate([self._dense, *(block for block, _ in self._blocks)])
        self.unknown: list[Node] = [
            node
            for node in near.graph.free
            if node.discrete or not np.isin(near.space.indices([node]), self._coordinates).all()
        ]
        self.spreads = [node for node in self.unknown if node in nodes]

    @cached_property
    def fit(self) -> LinearFit:
        """The regression of the scores. An interval counts for less than an exact value does."""
        near, subject = self._near, self._subject
        if not len(self._coordinates):
            raise UnavailableError("no parameter moves the location")
        if len(near.likelihoods) > 1 and self._is_shared:
            raise UnavailableError("other observed variables bear on the same parameters")
        scores = self._likelihood.scores(near.at(near.centre), self._values[:1])
        weights = 1.0 if subject.outcome.weights is None else subject.outcome.weights
        z, information = scores.upper[0], np.ones(subject.outcome.size)
        if scores.cdf:
            information = information_of(scores)
            z = scores.mean[0] / information
        fit = self._regression(z, self._columns, lambda points: -self._ends(points)[:1])
        root = np.sqrt(information * weights)
        if scores.cdf and subject.outcome.weights is None:
            intervals = Working.of(scores.lower, scores.upper, np.empty((0, len(z))), None)
            fit = replace(fit, intervals=intervals)
        return replace(fit.times(sparse.diags_array(root)), carrier=self._carrier(fit) * root)

    def of_poisson(self) -> tuple[LinearFit, Array]:
        """Return the regression of the log of a Poisson's mean, and that mean."""
        if not is_a(self._likelihood.node.dist, pm.Poisson):
            raise UnavailableError("only a Poisson likelihood can be widened without a refit")

        def log_mean(points: Array) -> Array:
            return np.log(self._likelihood.fitted(self._near.at(points), self._values[:1]) + 1e-300)

        columns = [self._slope(log_mean, [i])[0] for i in self._dense]
        fit = self._regression(0 * self.fit.z, columns, log_mean)
        return fit, np.exp(log_mean(self._near.centre)[0])

    def in_full(self, step: Array) -> Array:
        """Return a step in all the coordinates of the unconstrained scale."""
        return np.bincount(self._coordinates, step, len(self._units)) * self._units

    @property
    def _is_shared(self) -> bool:
        graph, own = self._near.graph, self._likelihood.node.name
        others = {up for n in graph.observed if n.name != own for up in graph.lineage(n.dist)}
        return bool(others - set(self.unknown))

    def _blocks_of(self, effects: Effects) -> list[tuple[Array, Array]]:
        """List sets of coordinates of which each row reads one, with the entry that it reads."""
        coordinates = self._near.space.indices([self._near.graph.nodes[effects.name]])
        table = np.moveaxis(coordinates.reshape(effects.law.template.shape), effects.axis, -1)
        blocks = table.reshape(-1, effects.law.template.shape[effects.axis])
        return [(block, effects.entries) for block in blocks]

    def _ends(self, points: Array) -> Array:
        """Return the middle of each score's closed ends, for the data and for one replicate."""
        scores = self._likelihood.scores(self._near.at(points), self._values)
        if not scores.cdf:
            return scores.upper
        lower = np.where(scores.lower < -OPEN_END, scores.upper, scores.lower)
        return (lower + np.where(scores.upper > OPEN_END, lower, scores.upper)) / 2

    def _slope(self, function: Callable[[Array], Array], moved: Array | list[int]) -> Array:
        step = np.zeros(len(self._units))
        step[moved] = _STEP * self._units[moved]
        change = function(self._near.centre + step) - function(self._near.centre - step)
        # An end that opens or closes within the step jumps by more than any score can move.
        return np.where(np.abs(change) < 1, change / (2 * _STEP), 0.0)

    def _regression(
        self, z: Array, columns: list[Array], function: Callable[[Array], Array]
    ) -> LinearFit:
        n = len(z)
        parts = [
            sparse.csr_array(
                (self._slope(function, block)[0], (np.arange(n), entries)), (n, len(block))
            )
            for block, entries in self._blocks
        ]
        effects = sparse.hstack([sparse.csr_array((n, 0)), *parts], format="csr")
        return LinearFit(z, np.reshape(columns, (-1, n)).T, effects, *self._prior, np.ones(n))

    @cached_property
    def _prior(self) -> tuple[Array, sparse.csr_array]:
        """The prior's gradient and curvature. Effects of different groups are independent."""
        near, own, k = self._near, self._coordinates, len(self._dense)
        prior, held = near.prior_without((), gradient=True), near.posterior.take(slice(1))
        prior.scale = self._units

        def gradient(shift: Array | float) -> Array:
            return np.nan_to_num((prior(near.centre + shift, held)[1][0] * self._units)[own])

        def bend(moved: Array) -> Array:
            step = _STEP * self._units * np.isin(np.arange(len(self._units)), moved)
            return (gradient(-step) - gradient(step)) / (2 * _STEP)

        top = np.reshape([bend(i) for i in self._dense], (k, len(own)))
        rest = [bend(block)[np.isin(own, block)] for block, _ in self._blocks]
        # A heavy tail curves the wrong way, and then holds nothing back.
        values, vectors = np.linalg.eigh((top[:, :k] + top[:, :k].T) / 2)
        corner = sparse.csr_array(vectors * np.maximum(values, 0) @ vectors.T)
        diagonal = sparse.diags_array(np.maximum(np.concatenate([np.empty(0), *rest]), 0))
        across = sparse.csr_array(top[:, k:])
        return gradient(0.0), sparse.block_array([[corner, across], [across.T, diagonal]]).tocsr()

    def _carrier(self, fit: LinearFit) -> Array:
        """Find the intercept's column: the one that the covariates multiply to give the others."""
        near, some = self._near, slice(None, None, -(-len(fit.z) // _MOST_COMPARED))
        units = self._units[self._coordinates]
        # An intercept may also be spread over the entries of a vector, one for each group.
        sets = [[i] for i in self._dense] + [near.space.indices([n]) for n in near.smooth]
        columns = [fit.z - fit.left(np.isin(self._coordinates, x) / units) for x in sets]
        signed = [x for x in columns if x.any() and max((x >= 0).mean(), (x <= 0).mean()) == 1]
        whole = [x for x in signed if np.mean(x != 0) > 0.9]
        if not whole:
            return np.ones(len(fit.z))
        numbers = [
            c.numbers[some]
            for c in self._design.covariates
            if c.numbers is not None and c.role != "unused"
        ]

        def mismatch(column: Array) -> float:
            made = np.column_stack([np.ones(len(column[some])), *numbers]) * column[some, None]
            made /= np.linalg.norm(made, axis=0) + 1e-300
            basis = np.column_stack([fit.dense[some], column[some]])
            return float(np.square(made - basis @ np.linalg.lstsq(basis, made)[0]).sum())

        best = min(whole, key=mismatch)
        return np.abs(best) / np.abs(best).mean()


def _is_plain(near: Neighbourhood, effects: Effects) -> bool:
    return effects.is_exchangeable and near.graph.nodes[effects.name].bijection is None


def _are_alike(first: Array, second: Array) -> bool:
    return bool(first @ second >= _ALIKE * np.linalg.norm(first) * np.linalg.norm(second))
