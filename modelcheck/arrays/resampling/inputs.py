"""Read the samples and the row labels that resampling functions are given."""

import warnings
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from modelcheck.runtime.arguments import Array, count, finite_floats


def read_samples(data: Any, axis: int, least: int) -> list[Array]:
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
    samples = []
    for i, values in enumerate(data):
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
    return samples


def require_paired(data: Sequence[Any], samples: list[Array]) -> None:
    """Raise unless the samples can be matched row by row."""
    lengths = [x.shape[-1] for x in samples]
    if len(set(lengths)) > 1:
        raise ValueError(
            f"data holds samples of lengths {lengths}, which cannot be paired. "
            "Pass one observation in each sample for every pair."
        )
    for i, other in enumerate(data[1:], 1):
        require_same_order(f"data[{i}]", other, data[0])


def require_same_columns(data: Sequence[Any], samples: list[Array]) -> None:
    """Raise unless an observation of one sample could stand in for one of another."""
    shapes = [x.shape[:-1] for x in samples]
    if len(set(shapes)) > 1:
        raise ValueError(
            f"data holds observations of shapes {shapes}, which cannot be compared. "
            "Give every sample the same columns."
        )
    columns = [tuple(x.columns) for x in data if isinstance(x, pd.DataFrame)]
    if len(set(columns)) > len(set(map(frozenset, columns))):
        raise ValueError(
            f"data holds tables with the same columns in different orders, {columns}. "
            "Put them in one order."
        )


def read_labels(name: str, labels: Any, data: Sequence[Any], lengths: list[int]) -> Array | None:
    """Return codes for the rows of all samples in turn, numbered in order of appearance.

    ``labels`` is one array for all those rows, or a tuple with an array for each sample.
    """
    if labels is None:
        return None
    nested = isinstance(labels, tuple | list) and len(labels) == len(lengths)
    if nested and all(np.ndim(part) == 1 for part in labels):
        parts, wanted = list(labels), lengths
    else:
        parts, wanted = [labels], [sum(lengths)]
    columns = [np.asarray(p, dtype=object if isinstance(p, list) else None) for p in parts]
    if [column.shape for column in columns] != [(n,) for n in wanted]:
        raise ValueError(
            f"{name} has shape {' and '.join(str(column.shape) for column in columns)}, but there "
            f"are {' + '.join(map(str, lengths))} rows. Pass one label for each row; for "
            "independent samples, a tuple with an array of labels for each."
        )
    for part, sample in zip(parts, data, strict=False):
        require_same_order(name, part, sample)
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


def require_same_order(name: str, values: Any, sample: Any) -> None:
    """Raise if pandas row labels show that matching rows by position would be a mistake."""
    own, other = _row_labels(values), _row_labels(sample)
    if own is None or other is None:
        return
    if len(own) == len(other) and not own.equals(other) and own.isin(other).all():
        raise ValueError(
            f"{name} has the same row labels as the data, in another order. Align them with "
            "reindex, or pass arrays to match rows by position."
        )


def _row_labels(values: Any) -> pd.Index | None:
    if isinstance(values, xr.DataArray) and values.ndim == 1:
        return values.indexes.get(values.dims[0])
    return values.index if isinstance(values, pd.Series | pd.DataFrame) else None
