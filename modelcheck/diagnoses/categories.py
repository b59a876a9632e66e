"""How often each category occurs."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from modelcheck.diagnoses.base import (
    BaseDiagnosis,
    Context,
    Explanation,
    Feature,
    Measured,
    Probe,
    Skipped,
)
from modelcheck.diagnoses.detectable import Lead
from modelcheck.diagnoses.linear import Contrast, LinearProbe, View
from modelcheck.diagnoses.residuals import category_errors
from modelcheck.diagnoses.words import Words, worst_labels
from modelcheck.runtime.arguments import Array

# Free thresholds fit the counts only nearly, and leave up to this share of their variance.
_FITTED = 0.05


class Categories(BaseDiagnosis):
    name, weight = "categories", 1.5
    words = Words(
        headline="Some categories are more common than the model allows, and others rarer",
        size="by up to {size:.1%} of observations",
        advice="Give each category its own intercept, or free the thresholds.",
        small=0.02,
        where=worst_labels,
    )

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        if (chances := context.chances) is None:
            yield Skipped("the variable is not categorical")
            return
        errors, n = partial(category_errors, chances), context.n
        counts = Feature("categories", lambda sets: errors(sets).sum(axis=2))
        expected = n * chances(context.pilot.params, context.pilot.values).mean(axis=(0, 2))
        unit = 1 / np.sqrt(expected + 1)
        yield LinearProbe(
            (Contrast(counts, unit), Contrast(counts, unit, "max", 0.5)),
            View(
                counts,
                np.full(len(unit), 1 / n),
                "category",
                "share, data minus model",
                labels=chances.labels,
            ),
            lambda measured: float(np.abs(measured.observed(counts)).max() / n),
            self.words,
            explanation=lambda measured: Explanation(
                # Half of Pearson's χ² is about what free thresholds would gain.
                gain=float(np.square(measured.observed(counts) * unit).sum() / 2),
                follows=frozenset({"mean", "proportional odds"}),
            ),
            absorbed_below=_FITTED,
            detectable=partial(_one_share, unit, n),
        )


def _one_share(unit: Array, n: int, measured: Measured, lead: Lead) -> float:
    """What one category gains the others lose, and that counts in the sum of squares too."""
    share = 1 / (unit[lead.column] ** 2 * n)
    return float(lead.shift * lead.null.std() / unit[lead.column] * np.sqrt(max(1 - share, 0)) / n)
