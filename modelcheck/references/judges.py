"""Scores for when the likelihood's own distribution function cannot give them."""

from dataclasses import dataclass

import numpy as np

from modelcheck.model.outcome import Outcome
from modelcheck.references.base import BLOCK_CELLS, Draw, Judge
from modelcheck.runtime.arguments import Array, Params
from modelcheck.runtime.blocks import block_sizes
from modelcheck.stats.scores.normal import Scores, scores_by_rank


def n_reference_draws(n: int, most: int = 500) -> int:
    """Choose how many draws to rank among: as many as fit in about 160 MB."""
    return int(np.clip(20_000_000 // n, 20, most))


@dataclass(frozen=True)
class RankJudge:
    """Scores by rank among reference draws, which are sorted for each observation."""

    outcome: Outcome
    ordered: Array
    cumulative: Array | None = None
    source: Judge | None = None

    @classmethod
    def from_draws(
        cls, outcome: Outcome, draw: Draw, rng: np.random.Generator, source: Judge | None = None
    ) -> "RankJudge":
        """Rank among fresh draws. Fitted values come from ``source``, if there is one."""
        sizes = block_sizes(n_reference_draws(outcome.size), BLOCK_CELLS // outcome.size)
        ordered = np.concatenate([outcome.pick(draw(range(size), rng)[1]) for size in sizes])
        ordered = ordered.astype(np.int8) if ordered.dtype == bool else ordered
        ordered.sort(axis=0)
        return cls(outcome, ordered, source=source)

    @property
    def fitted_name(self) -> str | None:
        return self.source.fitted_name if self.source else None

    def scores(self, params: Params, values: Array) -> Scores:
        return scores_by_rank(self.outcome.pick(values), self.ordered, self.cumulative)

    def fitted(self, params: Params, values: Array) -> Array:
        if self.source is None or self.source.fitted_name is None:
            return self.ordered.mean(axis=0, keepdims=True)
        return self.source.fitted(params, values)

    def zero_probability(self, params: Params, values: Array) -> None:
        return None


@dataclass(frozen=True)
class FixedJudge:
    """Scores at one parameter value, whatever a set was drawn from."""

    judge: Judge
    params: Params

    @property
    def fitted_name(self) -> str | None:
        return self.judge.fitted_name

    def scores(self, params: Params, values: Array) -> Scores:
        return self.judge.scores(self.params, values)

    def fitted(self, params: Params, values: Array) -> Array:
        return self.judge.fitted(self.params, values)

    def zero_probability(self, params: Params, values: Array) -> Array | None:
        return self.judge.zero_probability(self.params, values)
