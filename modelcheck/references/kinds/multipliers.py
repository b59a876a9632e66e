"""Stein features of a likelihood that cannot be sampled, and their multiplier bootstrap.

At a posterior draw each observation's features have mean zero. Their sum is compared with sums
under random signs, after the part that the score in θ explains has been taken from each.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.references.base import Anchor, NoJudge, Reference, Request, Sets
from modelcheck.references.stein_terms import ObservedTerms, TermMaker, notes_on
from modelcheck.runtime.arguments import Array, Params
from modelcheck.runtime.streams import Stream, stream
from modelcheck.stats.scores.grid_terms import STEIN_LOCATION, STEIN_SPREAD, SteinScores, Terms
from modelcheck.stats.stein.frame import SteinFrame

# The sets all hold the observed values, and differ in this entry of their parameters.
_SIGNS = "multipliers"


def multipliers(request: Request[ModelledSubject]) -> Reference:
    """Return anchors whose sets are the data's Stein terms under random signs."""
    likelihood, posterior = request.subject.likelihood, request.subject.fit
    rng, n = stream(request.seed, Stream.ANCHORS), likelihood.outcome.size
    draws = posterior.take(posterior.spread(int(np.clip(50_000 // n, 8, 32)), rng))
    maker = TermMaker(likelihood, draws)
    # Integrating every density is the slow part, and with many rows all draws agree.
    count = min(max(1, request.n_replicates // 20), 4 if n <= 2000 else 1) if draws else 1
    observed = [maker.at(posterior.take([i])) for i in posterior.spread(count, rng)]
    # With many parameters, one draw's medians would carry the response's noise to the other draws.
    lineage = likelihood.graph.lineage(likelihood.node.dist)
    few = sum(draws[node.name][0].size for node in lineage) ** 2 <= n
    medians, scales = observed[0].support.table.centre_and_scale()
    predictor = medians[None] if few and np.ptp(medians) > 0.1 * scales.mean() else None
    anchors = []
    for one in observed:
        signs = Multipliers(one, maker.width, predictor)
        own = {_SIGNS: np.ones((1, n // maker.width))}
        size = -(-request.n_replicates // count)
        anchors.append(Anchor(size, own, one.values, signs.draw, signs, signs.project))
    notes = (*notes_on(likelihood.outcome.name, observed), *filter(None, [posterior.doubt]))
    return Reference(
        "calibrated",
        "approximate",
        anchors,
        notes,
        pull=maker.pull(observed[0]),
        pulled=maker.names,
        multiplied=True,
        units=_common_units(observed[0].frame),
    )


def _common_units(frame: SteinFrame) -> tuple[float, float] | None:
    centres, unit = frame.centre * frame.unit, frame.unit.mean()
    shared = frame.bounds is None and np.ptp(centres) + np.ptp(frame.unit) < 0.05 * unit
    return (centres.mean(), unit) if shared else None


@dataclass(frozen=True)
class Multipliers(NoJudge):
    """Draws, refits and judges the sets of one anchor. Each ``width`` values share a sign."""

    observed: ObservedTerms
    width: int
    predictor: Array | None

    def draw(self, rows: range, rng: np.random.Generator) -> tuple[Params, Array]:
        """Draw signs, enlarged by as much as the projection will shrink them."""
        basis, values = self._basis, self.observed.values
        signs = 2.0 * rng.integers(2, size=(len(rows), len(basis))) - 1
        weights = signs / np.sqrt(np.maximum(1 - np.vecdot(basis, basis), 0.05))
        return {_SIGNS: weights}, np.broadcast_to(values, (len(rows), *values.shape[1:]))

    def project(self, params: Params, values: Array) -> tuple[Params, dict[str, Array]]:
        """Refit to first order: projecting the signs is the same as projecting every feature."""
        weights = params[_SIGNS]
        score = np.sign(weights) @ self.observed.gradients
        fit = {"score": score, "gradient": 0 * score, "shift": 0 * score}
        projected = weights - (weights @ self._basis) @ self._basis.T
        return {_SIGNS: projected}, fit | {"failed": np.zeros(len(score), bool)}

    def terms(self, sets: Sets) -> Terms:
        """Return each observation's Stein operator, times its multiplier."""
        return self.observed.terms.times(self._weights(sets.params))

    def places(self, sets: Sets) -> Array:
        """Return the observations on the kernels' scale."""
        return self.observed.z[None]

    def scores(self, params: Params, values: Array) -> SteinScores:
        weights, (mean, spread) = self._weights(params), self._moments
        terms, tabulated = self.observed.terms.times(weights), self.observed.scores
        return SteinScores(weights * mean, weights * spread, terms=terms, tabulated=tabulated)

    @property
    def fitted_name(self) -> str | None:
        return None if self.predictor is None else "predictor"

    def fitted(self, params: Params, values: Array) -> Array:
        return np.asarray(self.predictor)

    def _weights(self, params: Params) -> Array:
        return np.repeat(params[_SIGNS], self.width, axis=1)

    @cached_property
    def _moments(self) -> Array:
        """Each observation's stand-ins for z and z² - 1, scaled to the variances of those."""
        n, table = len(self.observed.z), np.column_stack([STEIN_LOCATION, STEIN_SPREAD])
        [each] = self.observed.terms.sums(table, np.arange(n), np.ones(n, int))
        return (each / np.maximum(np.sqrt(np.mean(each**2, axis=0) / [1, 2]), 1e-300)).T

    @cached_property
    def _basis(self) -> Array:
        """Orthonormal columns that span the scores in θ."""
        gradients = self.observed.gradients
        sizes = np.linalg.norm(gradients, axis=0)
        vectors, values, _ = np.linalg.svd(gradients[:, sizes > 0] / sizes[sizes > 0], False)
        return vectors[:, values > 1e-5]
