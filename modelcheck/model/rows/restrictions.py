"""Which diagnoses stay valid when replicates keep rows that depend on the response."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from modelcheck.model.design.columns import Column, columns_of
from modelcheck.model.inputs.subject import Restriction, Subject
from modelcheck.runtime.arguments import Array

# Sums of a residual times something known before the row began. They are martingales, whose
# variance is the same as that of a sum over fixed rows.
SUMS_OF_RESIDUALS = frozenset(
    {"mean", "interaction", "proportional hazards", "varying slope", "prior conflict"}
)
# The same holds for any function of the scores, if each has its own distribution given the past.
SUMS_OF_SCORES = SUMS_OF_RESIDUALS | {"location", "dispersion", "skew", "tails", "shape", "spread"}
# These read the values themselves, one row at a time.
OF_SINGLE_ROWS = SUMS_OF_SCORES | {
    "outliers",
    "zeros",
    "categories",
    "rounding",
    "proportional odds",
}


def candidates(subject: Subject) -> list[Column]:
    """List the complete columns that vary, with those that only ``by=`` would bring in."""
    columns, outcome = columns_of(subject), subject.outcome
    names = {outcome.name, *(column.name for column in columns)}
    columns += [
        Column(name, outcome.per_observation(np.asarray(values)), "unused")
        for name, values in subject.named.items()
        if name not in names and np.shape(values) == outcome.shape
    ]
    complete = [c for c in columns if not pd.isna(c.values).any() and np.isfinite(c.numbers).all()]
    return [column for column in complete if np.ptp(column.numbers) > 0]


def is_label(column: Column) -> bool:
    """Say whether a column could name groups, as an index, words or whole numbers can."""
    return column.role == "index" or not (column.numbers % 1).any()


def same_groups(first: Array, second: Array) -> bool:
    """Say whether two arrays split the rows alike."""
    return np.array_equal(pd.factorize(first)[0], pd.factorize(second)[0])


def restricted[S: Subject](
    subject: S, restriction: Restriction, note: str, barred: Sequence[Column]
) -> S:
    """Return ``subject`` under a restriction that bars some columns."""
    restriction = replace(restriction, barred=tuple(column.numbers for column in barred))
    if earlier := subject.restriction:
        restriction = Restriction(
            f"{earlier.why}, and {restriction.why}",
            earlier.diagnoses & restriction.diagnoses,
            earlier.barred + restriction.barred,
            earlier.fitted and restriction.fitted,
            {**earlier.refused, **restriction.refused},
        )
    return replace(
        subject,
        restriction=restriction,
        calibration="approximate",
        notes=(*subject.notes, note),
    )
