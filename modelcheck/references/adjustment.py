"""Allow for the fitted parameters in a statistic that may be any function of a data set."""

from dataclasses import dataclass, replace

import numpy as np

from modelcheck.references.engine import Run, disagreement
from modelcheck.runtime.arguments import Array
from modelcheck.stats.ranking.normalising import Normalising
from modelcheck.stats.ranking.projection import is_absorbed, residuals, whitener

# Twice the share for a sum of scores, since the regression leaves a little of a curved statistic.
_ABSORBED = 0.02


@dataclass(frozen=True)
class Adjusted:
    """A statistic by anchor and set, data first.

    Attributes
    ----------
    ranked
        What the refitted parameters leave unexplained, which is what is ranked.
    null
        The replicates' values on the statistic's own scale, moved to the data's parameters.
    disagreement
        How far the anchors disagree on the data's value.
    """

    ranked: Array
    null: Array
    disagreement: float


def adjusted_for_fit(run: Run, name: str) -> Adjusted:
    """Regress the one-column feature ``name``, on a normal scale, on the refitted parameters."""
    values = np.array([sample.features[name][:, 0] for sample in run.samples])
    scale = Normalising.of(values[:, 1:])
    pairs = zip(run.samples, scale.apply(values), strict=True)
    left = np.array([sample.beyond_fit(z[:, None])[:, 0] for sample, z in pairs])
    spread = disagreement(left[:, :1] / np.maximum(left[:, 1:].std(axis=1, keepdims=True), 1e-12))
    if not run.is_refitted:
        return Adjusted(values, values[:, 1:], spread)
    moved = scale.invert(scale.apply(values[:, :1]) + left[:, 1:] - left[:, :1])
    return Adjusted(left, moved, spread)


def is_fitted_by_construction(run: Run, name: str) -> bool:
    """Say whether the fit leaves only rounding noise of the one-column feature ``name``."""
    sample = run.samples[0]
    after = sample.features[name][1:]
    if not run.is_refitted or not np.isfinite(after).all():
        return False
    before = run.unfitted[name] if run.request.needs.params else after
    # Without the observed set, which a prior may have left far from all the others.
    replicated = replace(sample, fit={name: x[1:] for name, x in sample.fit.items()})
    score = replicated.fit["score"]
    left = replicated.beyond_fit(after), residuals(after, score @ whitener(score))
    return any(is_absorbed(before, x, _ABSORBED) for x in left)
