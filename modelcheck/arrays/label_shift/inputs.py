"""Read class probabilities, labels and priors, and match them up by class."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from modelcheck.runtime.arguments import Array, finite_floats
from modelcheck.runtime.tables import axis_labels

# Rows may miss one by this much, as they do after rounding to three decimals.
ROUNDING_OF_SUMS = 0.005


@dataclass(frozen=True)
class ByClass:
    """Probabilities with classes on the last axis, and the names of those if they have any."""

    name: str
    values: Array
    classes: pd.Index | None
    rows: pd.Index | None = None
    # The classes are labelled 0, 1, ..., which names them only beside others of those names.
    numbered: bool = False

    def ordered(self, classes: pd.Index) -> Array:
        """Return the values in the order of ``classes``: by name, or else as they stand."""
        if self.values.shape[-1] != len(classes):
            raise ValueError(
                f"{self.name} has {self.values.shape[-1]} classes, but probs has {len(classes)}. "
                "Pass a value for every class, 0 for one that is absent."
            )
        if self.classes is None:
            places = positions(pd.RangeIndex(len(classes)), classes)
            return self.values[..., places] if self.numbered and places.min() >= 0 else self.values
        places = positions(self.classes, classes)
        if places.min() < 0:
            raise ValueError(
                f"{self.name} has the classes {self.classes.tolist()}, but probs has "
                f"{classes.tolist()}. Use the same names, or pass an array in the order of probs."
            )
        return self.values[..., places]


def read_probabilities(name: str, given: Any, class_dim: str | None = None) -> ByClass:
    """Check that ``given`` holds probabilities that sum to one over the classes."""
    if isinstance(given, Mapping):
        given = pd.Series(given) if all(map(np.isscalar, given.values())) else pd.DataFrame(given)
    if isinstance(given, xr.DataArray) and given.ndim:
        given = given.transpose(..., class_dimension(given, class_dim))
    n_dims = len(getattr(given, "shape", ()))
    classes = axis_labels(given, -1) if n_dims else None
    numbered = isinstance(classes, pd.RangeIndex) and classes.equals(pd.RangeIndex(len(classes)))
    classes = None if numbered else classes
    if classes is not None and not classes.is_unique:
        raise ValueError(f"{name} repeats a class among {classes.tolist()}. Name each once.")
    values = finite_floats(name, given)
    remedy = (
        "Pass probabilities with a column for each class: for two classes [1 - p, p], for logits "
        "their softmax, for counts their shares."
    )
    if values.ndim == 0 or values.shape[-1] < 2 or values.size == 0:
        raise ValueError(f"{name} has shape {values.shape}. {remedy}")
    sums = values.sum(axis=-1, keepdims=True)
    bad = (np.abs(sums[..., 0] - 1) > ROUNDING_OF_SUMS) | (values.min(axis=-1) < 0)
    if bad.any():
        first = np.unravel_index(bad.argmax(), bad.shape)
        where = f"row {', '.join(map(str, first))}" if first else "it"
        raise ValueError(
            f"{name} does not hold probabilities: {where} sums to {sums[first][0]:.4g}, and its "
            f"smallest value is {values[first].min():.4g}. {remedy}"
        )
    rows = axis_labels(given, -2) if n_dims > 1 else None
    return ByClass(name, values / sums, classes, rows, numbered)


def class_dimension(array: xr.DataArray, class_dim: str | None) -> Any:
    """Return ``class_dim`` if the array has it, else one called class, else the last."""
    return next((dim for dim in (class_dim, "class") if dim in array.dims), array.dims[-1])


def read_classes(classes: Any, probs: ByClass) -> pd.Index | None:
    """Return the names of the columns of ``probs``: those given, or else its own."""
    if classes is None:
        return probs.classes
    k = probs.values.shape[-1]
    if np.ndim(classes) != 1 or len(classes) != k or not pd.Index(classes).is_unique:
        raise ValueError(
            f"classes={classes!r:.80} must name each of the {k} columns of probs once."
        )
    names = pd.Index(classes).rename(None)
    own = probs.classes
    if own is not None and set(own) == set(names) and not own.equals(names):
        raise ValueError(
            f"classes={names.tolist()} contradicts the columns of probs, {own.tolist()}. "
            "Leave classes out."
        )
    return names


def classes_of_priors(priors: list[ByClass], k: int) -> pd.Index:
    """Name unnamed columns after labelled priors, where their order leaves no doubt."""
    for prior in priors:
        if prior.classes is None:
            continue
        if set(prior.classes) == set(range(k)):
            break
        if prior.classes.is_monotonic_increasing and len(prior.classes) == k:
            return prior.classes
        if len(prior.classes) == k:
            raise ValueError(
                f"{prior.name} names its classes {prior.classes.tolist()}, but the columns of "
                "probs have no names. Pass classes= with the name of each column."
            )
    return pd.RangeIndex(k)


def read_class_labels(
    given: Any, n: int, classes: pd.Index | None, k: int
) -> tuple[Array, pd.Index]:
    """Return the column of each label, and the classes. Unnamed columns are in sorted order."""
    if np.shape(given) != (n,):
        raise ValueError(
            f"validation_labels has shape {np.shape(given)}, but validation_probs has {n} "
            "rows. Pass one label for each row."
        )
    labels = pd.Index(given if isinstance(given, list) else np.asarray(given))
    if labels.hasnans:
        raise ValueError(
            f"validation_labels has a missing label, the first at position "
            f"{labels.isna().argmax()}. Drop unlabelled rows."
        )
    seen = pd.Index(pd.factorize(labels, sort=True)[1])
    if classes is None:
        if len(seen) != k and not set(seen) <= set(range(k)):
            raise ValueError(
                f"validation_labels holds the {len(seen)} classes {seen.tolist()!r:.200}, but "
                f"probs has {k} columns. Every class needs validation rows; pass classes= to see "
                "which is missing."
            )
        classes = seen if len(seen) == k else pd.RangeIndex(k)
    codes = positions(classes, labels)
    if codes.min() < 0:
        raise ValueError(
            f"validation_labels holds {labels.tolist()[codes.argmin()]!r}, which is not among the "
            f"classes {classes.tolist()!r:.200}. Pass classes= with the label of each column."
        )
    missing = classes[np.bincount(codes, minlength=k) == 0].tolist()
    if missing:
        raise ValueError(
            f"validation_labels is missing the class(es) {missing}, so the classifier's behaviour "
            "on them is unknown. Add validation rows of every class."
        )
    return codes, classes


def positions(classes: pd.Index, labels: pd.Index) -> Array:
    """Find each label among ``classes``, or give -1. As in Python, True is 1 and 1.0 is 1.

    Failing that, 1 is "1", since most libraries allow only text as a column's name.
    """
    places = {name: i for i, name in enumerate(classes.tolist())}
    texts = {str(name): i for name, i in places.items()}
    return np.array([places.get(label, texts.get(str(label), -1)) for label in labels.tolist()])
