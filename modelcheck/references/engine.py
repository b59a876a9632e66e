"""Cross any reference with any measure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from operator import attrgetter

import numpy as np

from modelcheck.model.outcome import Outcome
from modelcheck.references.base import (
    PICTURE,
    Anchor,
    AtAnchor,
    Measure,
    Reference,
    Request,
    Sets,
)
from modelcheck.references.collecting import collect
from modelcheck.results.omission import Omission
from modelcheck.results.pvalue import weakest
from modelcheck.runtime.arguments import Array
from modelcheck.runtime.blocks import block_sizes, run_blocks
from modelcheck.runtime.streams import Stream, stream
from modelcheck.stats.ranking.projection import can_regress, regression_on, whitener
from modelcheck.stats.ranking.tail import Tail, tail_probability

# Anchors agree if the observed features differ between them by less than this share of the
# features' null variance.
_DISAGREEMENT = 0.05

# Gradients far below this share of their first variance are a finished refit's rounding.
_RIDGE = 0.01
_FEWEST_AT_ANCHOR = 25

_pvalue = attrgetter("pvalue")


@dataclass(frozen=True, eq=False)
class Run:
    """The features of the observed and replicated sets, anchor by anchor."""

    request: Request
    reference: Reference
    samples: Sequence[AtAnchor]
    measure: Measure

    @property
    def is_refitted(self) -> bool:
        return bool(self.samples[0].fit)

    @property
    def n_replicates(self) -> int:
        return sum(anchor.size for anchor in self.reference.anchors)

    @cached_property
    def unfitted(self) -> dict[str, Array]:
        """The features of a few sets that were not refitted, which show what the refit absorbs."""
        outcome, anchor = self.request.subject.outcome, self.reference.anchors[0]
        # Ten give a variance to within a factor of three, and absorbed features differ by far more.
        size = min(anchor.size, int(np.clip(50_000 // outcome.size, 10, 48)))
        ends = np.cumsum([0, *block_sizes(size, self.request.block_cells // outcome.size)])
        blocks = run_blocks(
            lambda rows, rng: self.measure(_unfitted(outcome, anchor, rows, rng)),
            [range(*span) for span in pairwise(ends)],
            seed=self.request.seed,
            key=(Stream.UNFITTED,),
        )
        return {name: np.concatenate([x[name] for x in blocks]) for name in blocks[0]}

    @property
    def omissions(self) -> list[Omission]:
        """The steps of the method that could not be taken, or that fell short."""
        found = list(self.reference.omissions)
        if not self.is_refitted:
            return found
        failed = np.concatenate([sample.fit["failed"] for sample in self.samples])
        if failed.any():
            why = "they ended far from their modes, and were kept as they were"
            found.append(Omission(f"the refits of {failed.sum()} of {len(failed)} data sets", why))
        width = self.samples[0].fit["gradient"].shape[1]
        if width and not can_regress(len(failed), width):
            why = f"{width} parameters need {4 * width} replicates"
            found.append(Omission("the adjustment for unfinished refits", why, "n_replicates="))
        return found

    def adjusted(self, name: str) -> Array:
        """Return a feature (anchors, sets, k), centred, less what one more step would remove.

        One regression serves all anchors. Its noise is then shared, and does not set them at odds.
        """
        features = np.array([sample.features[name] for sample in self.samples], dtype=float)
        features -= features.mean(axis=1, keepdims=True)
        if not self.samples[0].fit:
            return features
        return self._one_more_step(features.reshape(-1, features.shape[2])).reshape(features.shape)

    @cached_property
    def _one_more_step(self) -> Callable[[Array], Array]:
        whitened = [
            sample.fit["gradient"] @ whitener(sample.fit["score"]) for sample in self.samples
        ]
        return regression_on(np.concatenate([x - x.mean(axis=0) for x in whitened]), _RIDGE)

    def tail(self, observed: Array, null: Array, alternative: str = "greater") -> Tail:
        """Rank ``observed`` (anchors, 1 or draws) in ``null`` (anchors, draws)."""
        pooled = tail_probability(observed, null, alternative)
        if len(null) == 1:
            return pooled
        sides = ("greater", "less") if alternative == "two-sided" else (alternative,)
        if self.reference.worst_case:
            pairs = list(zip(observed, null, strict=True))
            tails = [[tail_probability(*pair, side) for pair in pairs] for side in sides]
            worst = min((max(each, key=_pvalue) for each in tails), key=_pvalue)
            return Tail(min(1.0, len(sides) * worst.pvalue), len(sides) * worst.mcse)
        # Other anchors would give other counts, and that is Monte Carlo error too.
        between = len(sides) * (null >= observed).mean(axis=1).std(ddof=1) / np.sqrt(len(null))
        return Tail(pooled.pvalue, max(pooled.mcse, float(between)))

    def calibration(self, disagreement: float = 0.0) -> tuple[str, tuple[str, ...]]:
        """Return the label that the p-value has earned, and the notes that explain it."""
        subject, label = self.request.subject, self.reference.calibration
        notes = (*subject.notes, *self.reference.notes)
        if label == "calibrated" and disagreement > _DISAGREEMENT:
            label = "conservative"
        return weakest(label, subject.calibration), notes


def pilot_sets(reference: Reference, request: Request) -> Sets:
    """Draw a few extra sets at the first anchor, without refitting them."""
    outcome, anchor = request.subject.outcome, reference.anchors[0]
    size = min(anchor.size, int(np.clip(50_000 // outcome.size, 2, 48)))
    return _unfitted(outcome, anchor, range(size), stream(request.seed, Stream.PILOT))


def _unfitted(outcome: Outcome, anchor: Anchor, rows: range, rng: np.random.Generator) -> Sets:
    params, values = anchor.draw(rows, rng)
    return Sets(outcome, values, params, anchor.judge)


def measured(
    reference: Reference,
    request: Request,
    measure: Measure,
    is_plain: Callable[[Run], bool] | None = None,
) -> Run:
    """Draw the replicates, and measure every set.

    The run stops at its first look if that ``is_plain``. Stopping where the p-value is above some
    fixed level keeps it valid: below that level only the whole run can give it, and above it none
    is given unless the first look's was as small.
    """
    earlier: Sequence[AtAnchor] = ()
    if is_plain and (first := _first_look(reference, request)):
        earlier = collect(first, measure, request)
        if is_plain(run := Run(request, first, earlier, measure)):
            return run
    samples = collect(reference, measure, request, earlier)
    if reference.fallback and (fallback := reference.fallback([*map(_tested, samples)])):
        return measured(fallback, request, measure)
    return Run(request, reference, samples, measure)


def _first_look(reference: Reference, request: Request) -> Reference | None:
    """Return the reference with only its first replicates, if a stop there would save enough."""
    anchors = reference.anchors
    # Enough to regress on the parameters, so that the look tests what the whole run would.
    size = max(request.first_look, 5 * len(reference.pulled)) // len(anchors)
    size = max(size, _FEWEST_AT_ANCHOR)
    if not (request.first_look and reference.can_stop and size <= 0.65 * anchors[0].size):
        return None
    return replace(reference, anchors=[replace(anchor, size=size) for anchor in anchors])


def _tested(sample: AtAnchor) -> AtAnchor:
    features = {name: x for name, x in sample.features.items() if not name.startswith(PICTURE)}
    return replace(sample, features=features)


def disagreement(standardised: Array) -> float:
    """Measure how far anchors differ, from the observed features (anchors, k).

    They are scaled to a total null variance of one. P-values will not do, as they agree best when
    they are extreme.
    """
    if len(standardised) < 2 or not standardised.size:
        return 0.0
    size = max(1.0, np.square(standardised.mean(axis=0)).sum())
    return float(standardised.var(axis=0, ddof=1).sum() / size)
