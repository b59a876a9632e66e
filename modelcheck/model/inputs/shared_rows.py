"""Match the observations of several models."""

from collections.abc import Mapping

import numpy as np

from modelcheck.model.inputs.subject import Subject
from modelcheck.runtime.arguments import Array


def shared_rows(subjects: Mapping[str, Subject]) -> dict[str, Array]:
    """Match the models' scored observations by label, and refuse models of different data.

    Returns, for each model, the numbers of its observations that all models score.
    """
    (first_name, first), *_ = subjects.items()
    layouts = {name: _layout(subject, first) for name, subject in subjects.items()}
    remedy = "Models can be compared only on the same observations, in the same order and units."
    for name, subject in subjects.items():
        own, theirs = layouts[name], layouts[first_name]
        counts = [int(np.prod(s.outcome.shape)) - s.outcome.n_missing for s in (first, subject)]
        if own.size != theirs.size or counts[0] != counts[1]:
            raise ValueError(
                f"{first_name!r} was fitted to {counts[0]} observations of shape "
                f"{first.outcome.shape}, but {name!r} to {counts[1]} of shape "
                f"{subject.outcome.shape}. {remedy}"
            )
        both = (own >= 0) & (theirs >= 0)
        ours, others = first.y[theirs[both]].astype(float), subject.y[own[both]].astype(float)
        if both.sum() < min(first.outcome.size, subject.outcome.size):
            raise ValueError(f"{first_name!r} and {name!r} miss different values. {remedy}")
        # The tolerance admits a copy of the data in single precision.
        differs = ~np.isclose(ours, others, rtol=2e-7, atol=1e-9 * np.ptp(ours))
        if differs.any():
            i = differs.argmax()
            raise ValueError(
                f"{first_name!r} and {name!r} were fitted to different observations: "
                f"{first.outcome.label(int(theirs[both][i]))} is {ours[i]:.8g} in one and "
                f"{others[i]:.8g} in the other. {remedy}"
            )
    everywhere = np.all([layout >= 0 for layout in layouts.values()], axis=0)
    return {name: layout[everywhere] for name, layout in layouts.items()}


def _layout(subject: Subject, first: Subject) -> Array:
    """Put each scored observation's number in its place, with -1 elsewhere, in first's order."""
    outcome, target = subject.outcome, first.outcome
    layout = np.full(outcome.shape, -1)
    places = slice(None) if outcome.positions is None else outcome.positions
    layout.reshape(-1)[places] = np.arange(outcome.size)
    axes = list(range(layout.ndim))
    if set(outcome.dims) == set(target.dims):
        axes = [outcome.dims.index(dim) for dim in target.dims]
    layout = layout.transpose(axes)
    if layout.shape == target.shape:
        for axis, own_axis in enumerate(axes):
            own, wanted = outcome.labels(own_axis), target.labels(axis)
            if own.is_unique and wanted.is_unique and wanted.isin(own).all():
                layout = layout.take(own.get_indexer(wanted), axis=axis)
    return layout.ravel()
