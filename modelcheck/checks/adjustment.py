"""Allow for the fitted parameters in the one statistic of a calibrated run."""

from dataclasses import replace

import numpy as np

from modelcheck.references.base import Measure, replicates
from modelcheck.references.engine import Run, disagreement
from modelcheck.runtime.arguments import Array
from modelcheck.runtime.blocks import stream
from modelcheck.stats.ranking.normalising import Normalising
from modelcheck.stats.ranking.projection import residuals, whitener
from modelcheck.stats.ranking.tail import Tail

# A statistic is fitted by construction if the fit leaves less than this share of its variance.
_ABSORBED = 0.02


def adjusted_for_fit(run: Run, values: Array, alternative: str) -> tuple[Tail, Array, float]:
    """Rank what the refitted parameters leave unexplained of ``values`` (anchors, sets).

    Returns the tail, the replicates' values moved to the observed set's parameters, and how far the
    anchors disagree.
    """
    scale = Normalising.of(values[:, 1:])
    pairs = zip(run.samples, scale.apply(values), strict=True)
    left = np.array([sample.beyond_fit(z[:, None])[:, 0] for sample, z in pairs])
    spread = disagreement(left[:, :1] / np.maximum(left[:, 1:].std(axis=1, keepdims=True), 1e-12))
    if not run.samples[0].fit:
        return run.tail(values[:, :1], values[:, 1:], alternative), values[:, 1:], spread
    moved = scale.invert(scale.apply(values[:, :1]) + left[:, 1:] - left[:, :1])
    return run.tail(left[:, :1], left[:, 1:], alternative), moved, spread


def is_absorbed(run: Run, measure: Measure) -> bool:
    """Say whether the fit leaves only rounding noise of the statistic."""
    sample, anchor, request = run.samples[0], run.reference.anchors[0], run.request
    after = before = sample.features["statistic"][1:]
    if not sample.fit or not np.isfinite(after).all():
        return False
    if request.uses == "params":
        size = int(np.clip(2**22 // anchor.values.size, 8, 50))
        pilot = replicates(request.subject.outcome, anchor, size, stream(request.seed, 40))
        before = measure(pilot)["statistic"]
    # Without the observed set, which a prior may have left far from all the others.
    replicated = replace(sample, fit={name: x[1:] for name, x in sample.fit.items()})
    score = replicated.fit["score"]
    left = replicated.beyond_fit(after), residuals(after, score @ whitener(score))
    return bool(min(x.var() for x in left) < _ABSORBED * before.var())
