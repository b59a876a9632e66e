"""Rows that depend on the response, in a fit that comes without its model."""

import numpy as np

from modelcheck.model.inputs.stored import StoredSubject
from modelcheck.model.rows.panels import dropping_out, ending_at_events, with_stopped_rows
from modelcheck.model.rows.restrictions import candidates
from modelcheck.stats.stopping import chance_of_so_short

# A refusal needs plainer evidence than a restriction does.
_BY_CHANCE, _DROPOUT_EVIDENCE = 1e-4, 4.0
# Enough replicates to estimate a sum over rows of their means.
_N_DRAWS, _MOST_CELLS = 100, 5_000_000


def stored_rows(subject: StoredSubject) -> StoredSubject:
    """Restrict a row for each period at risk, and refuse what only the model can put right."""
    y, name, columns = subject.y, subject.outcome.name, candidates(subject)
    if not columns:
        return subject
    stopped = ending_at_events(y, columns) if subject.outcome.discrete else None
    if set(np.unique(y)) == {0, 1}:
        replicates = next(iter(subject.replicates.values()))
        count = min(len(replicates), _N_DRAWS, max(2, _MOST_CELLS // len(y)))
        drawn = subject.outcome.pick(replicates.take(np.arange(count)))
        means = drawn.mean(axis=0)
        # A column is tried both as an exposure and as its log.
        times = [c.numbers + 1e-9 * np.ptp(c.numbers) for c in columns if c.numbers.min() >= 0]
        times += [np.exp(c.numbers) for c in columns if np.abs(c.numbers).max() < 50]
        if drawn.max() > 1 and (
            stopped or any(chance_of_so_short(y == 1, means, t) < _BY_CHANCE for t in times)
        ):
            raise ValueError(
                f"{name!r} looks like events with their time at risk, which stored replicates "
                "wrongly hold fixed. Pass model=."
            )
    if stopped:
        period = stopped.panel.time if stopped.ordered else None
        return with_stopped_rows(subject, stopped.panel, columns, "at an event", period)
    if dropping_out(y, None, columns, _DROPOUT_EVIDENCE):
        raise ValueError(
            f"The values of {name!r} predict when a unit's rows stop, as with dropout, and stored "
            "replicates cannot allow for that. Pass model=."
        )
    return subject
