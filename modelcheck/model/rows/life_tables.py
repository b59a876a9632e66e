"""Find events that were added up over people, period by period, beside their time at risk."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from modelcheck.model.design.columns import Column
from modelcheck.runtime.arguments import Array
from modelcheck.stats.stopping import Panel, depletion

# About one table of counts in a thousand shows this many standard errors by chance.
_EVIDENCE = 3.0
# So many falls and no rise come about by chance once in 4000 times.
_FEWEST_FALLS = 12
# A table is classified by few columns, and the work grows with the square of their number.
_MOST_COLUMNS = 30


def tables_by_period(columns: Sequence[Column]) -> Iterator[Panel]:
    """Yield each way to read the rows as groups that have one row for each period."""
    read = [column.numbers for column in columns if column.role != "unused"]
    # The exposure has the most distinct values, and the other columns classify the rows.
    counts = [len(pd.unique(x)) for x in read]
    coarse = [x for x, count in zip(read, counts, strict=True) if count < max(counts)]
    if not 2 <= len(coarse) <= _MOST_COLUMNS:
        return
    table = pd.DataFrame(dict(enumerate(coarse)))
    for i, period in enumerate(coarse):
        # Columns that only follow the period do not tell the groups apart.
        varies = table.groupby(period).nunique().max() > 1
        if others := [j for j in table if j != i and varies[j]]:
            panel = Panel(table.groupby(others).ngroup().to_numpy(), period)
            if (steps := panel.steps(period)).size and steps.all():
                yield panel


def is_used_up(panel: Panel, exposure: Array, events: Array, means: Array) -> bool:
    """Say whether the exposure dwindles from period to period, or falls most after many events."""
    steps = panel.steps(exposure) / exposure.max()
    dwindles = steps.max() < 1e-9 and len(np.unique(steps.round(6))) >= _FEWEST_FALLS
    return bool(dwindles or depletion(panel, events, means) > _EVIDENCE)
