"""Read the samples and the row labels that resampling functions are given."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from modelcheck.runtime.arguments import Array, count, finite_floats
from modelcheck.runtime.tables import (
    axis_labels,
    column_order,
    for_rows,
    row_positions,
    with_dims_of,
)


@dataclass(frozen=True)
class Samples:
    """Samples with their observations on the last axis, and the labels that they came with.

    ``rows`` has each sample's row labels, or the one set that paired samples share, and
    ``columns`` has its labels along each other axis.
    ``kept`` marks the rows that found a partner, if pairing by label left any out.
    """

    values: list[Array]
    rows: list[pd.Index | None]
    columns: list[list[pd.Index | None]]
    kept: Array | None = None
    doubts: tuple[str, ...] = ()


def read_samples(data: Any, axis: int, least: int) -> Samples:
    """Return each sample as finite floats, with its observations on the last axis."""
    if not isinstance(data, tuple | list):
        raise TypeError(
            f"data must be a tuple of samples, but is of type {type(data).__name__}. "
            "Write (x,) for one sample and (x, y) for two."
        )
    if not isinstance(axis, Integral):
        raise TypeError(f"axis must be a whole number, but is {axis!r}.")
    if not data:
        raise ValueError("data holds no samples. Write (x,) for one sample and (x, y) for two.")
    samples, rows, columns = [], [], []
    for i, values in enumerate(data):
        values = with_dims_of(values, data[0])
        labels = [axis_labels(values, j) for j in range(len(getattr(values, "shape", ())))]
        sample = finite_floats(f"data[{i}]", values)
        if sample.ndim == 0:
            raise ValueError(f"data[{i}] is one number, not a sample. Write (x,) for one sample.")
        if not -sample.ndim <= axis < sample.ndim:
            raise ValueError(
                f"axis={axis} does not fit data[{i}], of shape {sample.shape}. "
                "Name the axis that runs over observations."
            )
        if sample.shape[axis] < least or sample.size == 0:
            raise ValueError(
                f"data[{i}] has shape {sample.shape}. Pass at least {least} observation(s) "
                f"along axis {axis}."
            )
        samples.append(np.ascontiguousarray(np.moveaxis(sample, axis, -1)))
        labels = labels or [None] * sample.ndim
        rows.append(labels.pop(axis))
        columns.append(labels)
    return Samples(samples, rows, columns)


def paired_rows(samples: Samples, least: int) -> Samples:
    """Match rows by their labels. Samples without any follow the first that has some."""
    labelled = {i: rows for i, rows in enumerate(samples.rows) if rows is not None}
    lengths = [x.shape[-1] for x in samples.values]
    first = next(iter(labelled), 0)
    if any(n != lengths[first] for i, n in enumerate(lengths) if i not in labelled):
        raise ValueError(
            f"data holds samples of lengths {lengths}, which cannot be paired. "
            "Pass one observation in each sample for every pair."
        )
    if all(rows.equals(labelled[first]) for rows in labelled.values()):
        return replace(samples, rows=[labelled.get(first)])
    places = np.tile(np.arange(lengths[first]), (len(lengths), 1))
    for i, rows in labelled.items():
        places[i] = row_positions(f"data[{i}]", rows, labelled[first])
    kept = (places >= 0).all(axis=0)
    n = int(kept.sum())
    # Indexes that mostly differ were never meant to say which rows belong together.
    if n < max(least, min(lengths) / 2):
        raise ValueError(
            f"data holds samples of lengths {lengths} that share {n} row label(s), so they cannot "
            "be paired. Give them one index, or pass arrays to pair rows by position."
        )
    doubt = (
        f"Rows were paired by their labels. The samples have {lengths} rows, and only the {n} "
        "labels that all share were used. Pass arrays to pair rows by position."
    )
    return replace(
        samples,
        values=[x.take(own[kept], axis=-1) for x, own in zip(samples.values, places, strict=True)],
        rows=[labelled[first][kept]],
        kept=None if kept.all() else kept,
        doubts=(doubt,) * (n < max(lengths)),
    )


def matched_columns(samples: Samples, *, alike: bool, paired: bool) -> Samples:
    """Put named columns in the first sample's order.

    If the samples must be ``alike``, other columns are an error. Paired tables with no name in
    common, such as scores before and after, are the exception: they go column by column.
    """
    shapes = [x.shape[:-1] for x in samples.values]
    if alike and len(set(shapes)) > 1:
        raise ValueError(
            f"data holds observations of shapes {shapes}, which cannot be compared. "
            "Give every sample the same columns."
        )
    values = list(samples.values)
    for i, labels in enumerate(samples.columns):
        for axis, own in enumerate(labels):
            if own is None:
                continue
            earlier = (other[axis] for other in samples.columns[:i] if len(other) == len(labels))
            for wanted in (names for names in earlier if names is not None):
                mine, theirs = set(map(str, own)), set(map(str, wanted))
                if mine == theirs or (alike and (mine & theirs or not paired)):
                    order = column_order(f"data[{i}]", own, wanted)
                    values[i] = np.ascontiguousarray(values[i][(slice(None),) * axis + (order,)])
                    break
    return replace(samples, values=values)


def read_labels(name: str, labels: Any, samples: Samples, lengths: list[int]) -> Array | None:
    """Return codes for the rows of all samples in turn, numbered in order of appearance.

    ``labels`` is one array for all those rows, or a tuple with an array for each sample. A Series
    is matched to the rows by its index.
    """
    if labels is None:
        return None
    nested = isinstance(labels, tuple | list) and len(labels) == len(lengths)
    if nested and all(np.ndim(part) == 1 for part in labels):
        parts, wanted, rows = list(labels), lengths, samples.rows
    else:
        parts, wanted, rows = [labels], [sum(lengths)], [_joined(samples.rows)]
    parts = [for_rows(name, part, index) for part, index in zip(parts, rows, strict=True)]
    columns = [np.asarray(p, dtype=object if isinstance(p, list) else None) for p in parts]
    if samples.kept is not None and columns[0].shape == samples.kept.shape:
        columns = [columns[0][samples.kept]]
    if [column.shape for column in columns] != [(n,) for n in wanted]:
        raise ValueError(
            f"{name} has shape {' and '.join(str(column.shape) for column in columns)}, but there "
            f"are {' + '.join(map(str, lengths))} rows. Pass one label for each row; for "
            "independent samples, a tuple with an array of labels for each."
        )
    codes = pd.factorize(pd.concat([pd.Series(column) for column in columns]))[0]
    if codes.min() < 0:
        raise ValueError(
            f"{name} has a missing label, the first at position {codes.argmin()}. "
            "Label every row, or drop those rows."
        )
    return codes


def read_block_size(block_size: Any, n: int) -> int | None:
    """Return a length that leaves at least two blocks, or None for ``"auto"``."""
    if isinstance(block_size, str) and block_size == "auto":
        return None
    if not isinstance(block_size, Real):
        raise TypeError(f'block_size must be a whole number or "auto", but is {block_size!r}.')
    return count("block_size", block_size, most=max(1, n // 2))


def read_ci_prob(ci_prob: Any) -> float:
    """Return the probability of an interval; None means ArviZ's setting."""
    if ci_prob is None:
        from arviz_base import rcParams

        ci_prob = rcParams["stats.ci_prob"]
    if not isinstance(ci_prob, Real) or not 0 < float(ci_prob) < 1:
        raise ValueError(f"ci_prob={ci_prob!r} is not between 0 and 1. For 95%, pass 0.95.")
    return float(ci_prob)


def warn_all(messages: Sequence[str]) -> None:
    """Warn the caller of the public function that called this one, past its decorator."""
    for message in messages:
        warnings.warn(message, UserWarning, stacklevel=4)


def _joined(rows: list[pd.Index | None]) -> pd.Index | None:
    """Return the row labels of all samples in turn, if they tell the samples' rows apart."""
    first, *others = rows
    if first is None or any(labels is None for labels in others):
        return None
    joined = first.append(others)
    return joined if not others or joined.is_unique else None
