"""Find the arrays in a model or a stored fit that have one value for each observation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from modelcheck.model.inputs.stored import StoredSubject
from modelcheck.model.inputs.subject import Subject
from modelcheck.model.outcome import Outcome, label_text
from modelcheck.runtime.arguments import Array

if TYPE_CHECKING:
    from modelcheck.model.inputs.modelled import ModelledSubject


@dataclass(frozen=True, eq=False)
class Column:
    """A candidate covariate, with one value for each scored observation.

    ``role`` is ``"predictor"``, ``"index"`` (it picks an effect, and ``labels`` names its values),
    or ``"unused"`` where the likelihood is not known to read it.
    """

    name: str
    values: Array
    role: str
    labels: Sequence[Any] | None = None

    @cached_property
    def typed(self) -> Array:
        """The values, with numbers and dates that were held as objects given their own type."""
        if self.values.dtype != object:
            return self.values
        series = pd.Series(self.values).infer_objects()
        return series.to_numpy("datetime64[ns]") if series.dtype.kind == "M" else series.to_numpy()

    @cached_property
    def numbers(self) -> Array:
        """The values as floats: dates in days from the first, and labels by their codes."""
        values = self.typed
        if values.dtype.kind in "mM":
            return (values - values.min()) / np.timedelta64(1, "D")
        return (values if values.dtype.kind in "biuf" else pd.factorize(values)[0]).astype(float)


def columns_of(subject: Subject) -> list[Column]:
    """List the candidates, those that the likelihood reads first."""
    outcome, source = subject.outcome, subject.source
    arrays: list[tuple[str, Any, str, Any]]
    if isinstance(subject, StoredSubject):
        arrays = [(name, x, "unused", None) for name, x in subject.named.items()]
    elif source.predictors is not None and not subject.latent:
        arrays = [(name, source.columns[name], "predictor", None) for name in source.predictors]
    else:
        from modelcheck.model.design.leaves import leaves_of

        arrays = list(leaves_of(cast("ModelledSubject", subject)))
    found = [
        Column(column_name, values, role, labels if role == "index" else None)
        for name, array, role, labels in arrays
        for column_name, values in split_columns(name, array, outcome, labels)
    ]
    if len(outcome.shape) > 1:
        for axis, dim in enumerate(outcome.dims):
            if axis != outcome.time_axis:
                codes = outcome.along(axis, np.arange(outcome.shape[axis]))
                found.append(Column(dim, codes, "index", outcome.labels(axis)))
    uses = Counter[str]()
    for i, column in enumerate(found):
        uses[column.name] += 1
        if uses[column.name] > 1:
            found[i] = replace(column, name=f"{column.name} ({uses[column.name]})")
    return found


def split_columns(
    name: str, array: Any, outcome: Outcome, labels: Sequence[Any] | None = None
) -> Iterator[tuple[str, Array]]:
    """Yield an array's values for each observation: one column, several, or none if it misfits."""
    if isinstance(array, xr.DataArray):
        extra = [dim for dim in array.dims if dim not in outcome.dims]
        if len(extra) < array.ndim and len(extra) < 2:
            labels = list(array[extra[0]].values) if extra else None
            missing = [dim for dim in outcome.dims if dim not in array.dims]
            array = array.expand_dims(missing).transpose(*outcome.dims, *extra)
    array = np.asarray(array)
    square = array.ndim == 2 and array.shape[0] == array.shape[1]  # A covariance, most likely.
    if (values := _fitted_to(array, outcome)) is not None:
        yield name, values
    elif array.ndim > 1 and not square:
        for columns in (np.moveaxis(array, -1, 0), array):
            found = [_fitted_to(column, outcome) for column in columns[:1]]
            if found and found[0] is not None:
                named = labels is not None and len(labels) == len(columns)
                for i, column in enumerate(columns):
                    label = label_text(labels[i]) if named and labels is not None else i
                    yield f"{name}[{label}]", np.asarray(_fitted_to(column, outcome))
                return


def _fitted_to(array: Array, outcome: Outcome) -> Array | None:
    shape = outcome.shape
    if array.size < 2:
        return None
    if array.ndim == len(shape) and all(
        a in (1, b) for a, b in zip(array.shape, shape, strict=True)
    ):
        return outcome.per_observation(array)
    if array.size == max(array.shape):
        if array.size in shape:
            return outcome.along(shape.index(array.size), array.ravel())
        if array.size == outcome.size:
            return array.ravel()
    return None
