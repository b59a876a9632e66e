"""Cross any reference with any measure."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from operator import attrgetter
from typing import Any

import numpy as np

from modelcheck.model.subject import Subject, read_subjects
from modelcheck.references.base import Measure, Reference, Request, Sample, collect
from modelcheck.results.pvalue import weakest
from modelcheck.runtime.arguments import Array, count, one_of
from modelcheck.stats.ranking.projection import residuals, whitener
from modelcheck.stats.ranking.tail import Tail, tail_probability

KINDS = ("calibrated", "posterior", "prior", "plugin", "frequentist", "holdout")
MOST_REPLICATES = 1_000_000
MOST_CELLS = 10**11

# Anchors agree if the observed features differ between them by less than this share of the
# features' null variance.
_DISAGREEMENT = 0.05

# Gradients far below this share of their first variance are a finished refit's rounding.
_RIDGE = 0.01

_pvalue = attrgetter("pvalue")


def subjects_for(
    kind: str,
    idata: Any,
    model: Any,
    var_names: Any,
    *,
    seed: int,
    params: Any,
    holdout: Any,
    potentials: str,
) -> list[Subject]:
    """Read the inputs of a check, and refuse options that its kind would ignore."""
    one_of("kind", kind, KINDS)
    if params is not None and kind not in ("plugin", "frequentist"):
        raise ValueError(
            f'params has no meaning for kind={kind!r}. Use kind="plugin" or "frequentist".'
        )
    if (holdout is not None) != (kind == "holdout"):
        raise ValueError(
            'kind="holdout" and holdout= go together. Pass both, with holdout mapping the '
            "pm.Data names, the response included, to their new values."
        )
    need_fit = kind != "prior" and params is None
    return read_subjects(
        idata,
        model,
        var_names,
        seed=seed,
        need_fit=need_fit,
        holdout=holdout,
        potentials=potentials,
    )


def replicates_for(subject: Subject, n_replicates: Any, most: int = 2000) -> int:
    """Check the number of replicates, or choose it: ``most`` for small data, 500 for large."""
    n = subject.outcome.size
    if n_replicates is None:
        return int(np.clip(250 * most // n, 500, most))
    n_replicates = count("n_replicates", n_replicates, least=19, most=MOST_REPLICATES)
    if n_replicates * n > MOST_CELLS:
        raise ValueError(
            f"n_replicates={n_replicates:,} of {n:,} observations is over the limit of "
            f"{MOST_CELLS:.0e} simulated values. Use at most {MOST_CELLS // n:,} replicates."
        )
    return n_replicates


@dataclass(frozen=True)
class Run:
    """The features of the observed and replicated sets, anchor by anchor."""

    request: Request
    reference: Reference
    samples: Sequence[Sample]

    def adjusted(self, name: str) -> Array:
        """Return a feature (anchors, sets, k), centred, less what one more step would remove.

        One regression serves all anchors. Its noise is then shared, and does not set them at odds.
        """
        features = np.array([sample.features[name] for sample in self.samples], dtype=float)
        features -= features.mean(axis=1, keepdims=True)
        if not self.samples[0].fit:
            return features
        flat = features.reshape(-1, features.shape[2])
        return residuals(flat, self._remaining_gradient, _RIDGE).reshape(features.shape)

    @cached_property
    def _remaining_gradient(self) -> Array:
        whitened = [
            sample.fit["gradient"] @ whitener(sample.fit["score"]) for sample in self.samples
        ]
        return np.concatenate([x - x.mean(axis=0) for x in whitened])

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


def prepare(kind: str, request: Request) -> Reference:
    """Set up a kind's anchors. A check may draw pilot sets there to choose its measure."""
    # Each kind is imported when asked for, since stored replicates need no PyMC.
    if request.subject.likelihood is None:
        return import_module("modelcheck.references.kinds.stored").stored(request, kind)
    return getattr(import_module(f"modelcheck.references.kinds.{kind}"), kind)(request)


def measured(reference: Reference, request: Request, measure: Measure) -> Run:
    """Draw the replicates, and measure every set."""
    samples = collect(reference, measure, request)
    if reference.fallback and (fallback := reference.fallback(samples)):
        return measured(fallback, request, measure)
    return Run(request, reference, samples)


def disagreement(standardised: Array) -> float:
    """Measure how far anchors differ, from the observed features (anchors, k).

    They are scaled to a total null variance of one. P-values will not do, as they agree best when
    they are extreme.
    """
    if len(standardised) < 2 or not standardised.size:
        return 0.0
    size = max(1.0, np.square(standardised.mean(axis=0)).sum())
    return float(standardised.var(axis=0, ddof=1).sum() / size)
