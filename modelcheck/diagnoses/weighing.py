"""Turn the features of a run into statistics, and rank them together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modelcheck.diagnoses.base import Measured, Probe
from modelcheck.references.engine import Run
from modelcheck.runtime.arguments import Array
from modelcheck.stats.ranking.combine import Ranking, rank

# On the scale of -log p: over a thousand times less likely than the most extreme replicate.
_GROSS = 7.0


class Row(NamedTuple):
    """A probe of some diagnosis, with its share of the level."""

    diagnosis: str
    probe: Probe
    share: float


class Together(NamedTuple):
    """Rows under one p-value, with their statistics. Those that never vary are ``flat``."""

    rows: list[Row]
    statistics: list[Array]
    ranking: Ranking | None
    flat: list[Row]

    @classmethod
    def of(cls, rows: Sequence[Row], seen: Measured) -> "Together":
        tested, statistics, shares, flat = [], [], [], []
        for row in rows:
            values, weights = row.probe.statistics(seen)
            if np.ptp(values, axis=1).any():
                tested.append(row)
                statistics.append(values)
                shares.append(row.share * weights / weights.sum())
            else:
                flat.append(row)
        if not tested:
            return cls([], [], None, flat)
        sizes = [len(x) for x in shares]
        ranking = rank(np.concatenate(statistics, axis=2), np.concatenate(shares), sizes)
        return cls(tested, statistics, ranking, flat)


class Weighed(NamedTuple):
    """The rows that the refit absorbs, those in the verdict, and the hints."""

    seen: Measured
    absorbed: list[Row]
    verdict: Together
    hints: Together

    @classmethod
    def of(cls, rows: Sequence[Row], run: Run) -> "Weighed":
        seen, left, absorbed = Measured(run), list[Row](), list[Row]()
        for row in rows:
            (absorbed if run.is_refitted and row.probe.is_absorbed(seen) else left).append(row)
        verdict, hints = ([x for x in left if x.probe.is_hint == aside] for aside in (False, True))
        return cls(seen, absorbed, Together.of(verdict, seen), Together.of(hints, seen))

    @property
    def is_gross(self) -> bool:
        """Whether the data lie far beyond every replicate."""
        if (ranking := self.verdict.ranking) is None:
            return False
        return bool(ranking.overall[:, 0].min() > ranking.overall[:, 1:].max() + _GROSS)

    @property
    def least_pvalue(self) -> float:
        """The smallest adjusted p-value of any row."""
        tail = self.seen.run.tail
        pvalues = [
            ranking.adjusted(i, tail).pvalue
            for rows, _, ranking, _ in (self.verdict, self.hints)
            if ranking
            for i in range(len(rows))
        ]
        return min(pvalues, default=1.0)
