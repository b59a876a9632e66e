"""Stored prior replicates, some of which may have overflowed."""

from dataclasses import replace

import numpy as np
import xarray as xr

from modelcheck.model.inputs.stored import Draws, StoredSubject
from modelcheck.references.base import Request

_GROUP = "prior_predictive"
_BLOCK_CELLS = 2**22


def finite_replicates(kind: str, request: Request) -> Request:
    """Keep the data sets that are finite. The data are, so the p-value stays exact."""
    subject = request.subject
    if (
        kind != "prior"
        or not isinstance(subject, StoredSubject)
        or _GROUP not in subject.replicates
    ):
        return request
    draws = subject.replicates[_GROUP]
    blocks = min(len(draws), 1 + draws.array.size // _BLOCK_CELLS)
    parts = np.array_split(np.arange(len(draws)), blocks)
    finite = np.concatenate([np.isfinite(draws.take(i)).reshape(len(i), -1).all(1) for i in parts])
    if finite.all():
        return request
    if not finite.any():
        raise ValueError(
            f"Every stored prior replicate of {subject.outcome.name!r} has a NaN or an infinite "
            "value. Narrow the priors, or pass model= to learn which."
        )
    kept = xr.DataArray(draws.take(np.flatnonzero(finite)), name=draws.array.name)
    note = "The p-value leaves out the stored replicates that are not finite."
    replicates = subject.replicates | {_GROUP: Draws(kept.rename(dim_0="draw"))}
    return replace(
        request, subject=replace(subject, replicates=replicates, notes=(*subject.notes, note))
    )
