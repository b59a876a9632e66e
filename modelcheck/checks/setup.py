"""What every check does first and last: read its arguments, and store its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from modelcheck.model.inputs.reading import read_subjects
from modelcheck.model.inputs.subject import Subject, only
from modelcheck.model.rows.recognition import as_generated
from modelcheck.references.base import Needs, Request
from modelcheck.references.kinds import KINDS
from modelcheck.results.base import Result, store
from modelcheck.runtime.arguments import count, one_of
from modelcheck.runtime.streams import RandomSeed, Stream, resolve_seed, stream

MOST_REPLICATES = 1_000_000
MOST_CELLS = 10**11
# With fewer, no p-value could reach 0.05.
_FEWEST_REPLICATES = 19


@dataclass(frozen=True)
class Setup:
    """The variables to check, and the options that all checks share."""

    subjects: Sequence[Subject]
    seed: int
    params: object
    n_replicates: int | None
    executor: object
    progressbar: bool
    extended: xr.DataTree | None

    def request(
        self,
        needs: Needs,
        subject: Subject | None = None,
        seed: int | None = None,
        most: int = 2000,
    ) -> Request:
        """Ask for replicates of one subject: by default ``most`` for small data, 500 for large."""
        subject = subject or only(self.subjects)
        n, size, first = subject.outcome.size, self.n_replicates, 0
        if size is None:
            size = int(np.clip(250 * most // n, 500, most))
            first = int(np.clip(min(400_000 // n, 0.4 * size), 100, 400))
        elif size * n > MOST_CELLS:
            raise ValueError(
                f"n_replicates={size:,} of {n:,} observations is over the limit of "
                f"{MOST_CELLS:.0e} simulated values. Use at most {MOST_CELLS // n:,} replicates."
            )
        seed = self.seed if seed is None else seed
        work = self.executor, self.progressbar
        return Request(subject, needs, size, seed, self.params, *work, first_look=first)

    def stored[R: Result](self, result: R) -> R:
        """Return ``result``, after putting it in the fit if that was asked for."""
        if self.extended is not None:
            store(self.extended, result)
        return result


def require_valid(subject: Subject, function: str) -> None:
    """Refuse a function that has no valid answer for rows that depend on the response."""
    if subject.restriction and (why := subject.restriction.refused.get(function)):
        raise ValueError(f"mc.{function} cannot check {subject.outcome.name!r}: {why}")


def set_up(
    idata: Any,
    model: Any,
    var_names: Any,
    *,
    kind: str,
    params: Any,
    holdout: Any,
    potentials: str,
    n_replicates: int | None,
    random_seed: RandomSeed,
    progressbar: bool,
    executor: Any,
    extend_inferencedata: bool,
) -> Setup:
    """Read the arguments of a check, and refuse bad ones before any work is done."""
    if extend_inferencedata and not isinstance(idata, xr.DataTree):
        raise TypeError(
            "extend_inferencedata=True needs idata as a DataTree in memory, not "
            f"{type(idata).__name__}. Open it first, or save result.to_datatree() yourself."
        )
    if n_replicates is not None:
        n_replicates = count(
            "n_replicates", n_replicates, least=_FEWEST_REPLICATES, most=MOST_REPLICATES
        )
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
    seed, need_fit = resolve_seed(random_seed), kind != "prior" and params is None
    subjects = read_subjects(
        idata,
        model,
        var_names,
        seed=seed,
        need_fit=need_fit,
        holdout=holdout,
        potentials=potentials,
    )
    subjects = as_generated(subjects, kind, stream(seed, Stream.ROWS))
    extended = idata if extend_inferencedata else None
    return Setup(subjects, seed, params, n_replicates, executor, progressbar, extended)
