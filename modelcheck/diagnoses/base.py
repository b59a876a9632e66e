"""The parts of a diagnosis."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from modelcheck.references.base import Sets
from modelcheck.runtime.arguments import Array


def project(features: Array, matrix: Array) -> Array:
    """Multiply by a matrix, or by a diagonal one given as a vector."""
    return features @ matrix if matrix.ndim == 2 else features * matrix


@dataclass(frozen=True)
class View:
    """A curve that is linear in a feature vector, over ``positions`` or over ``labels``."""

    matrix: Array
    axis: str
    quantity: str
    positions: Array | None = None
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Contrast:
    """One statistic of a feature vector f, large where the model misfits.

    With g = f times ``matrix``: ``"norm"`` is |g|², ``"max"`` the largest |g|, and ``"up"`` and
    ``"down"`` are the sum of g and its negative. ``weight`` is its share of the overall level.
    ``view`` and ``feature`` default to those of the diagnosis.
    """

    matrix: Array
    weight: float
    form: Literal["norm", "max", "up", "down"] = "norm"
    view: View | None = None
    feature: str | None = None

    def statistic(self, projected: Array) -> Array:
        if self.form == "norm":
            return np.vecdot(projected, projected)
        if self.form == "max":
            return np.abs(projected).max(axis=-1)
        return projected.sum(axis=-1) * (1 if self.form == "up" else -1)


def both_ways(matrix: Array, weight: float, up: float = 0.5) -> tuple[Contrast, Contrast]:
    """Test one number in each direction, giving the share ``up`` of the weight to large values."""
    return Contrast(matrix, weight * up, "up"), Contrast(matrix, weight * (1 - up), "down")


@dataclass(frozen=True)
class Diagnosis:
    """One row of a check.

    Attributes
    ----------
    effect
        The size of the misfit, from the centred features of the data and of the replicates.
    absorbed_below
        If the refit leaves less than this share of its variance, the model fits it by construction.
    role
        What the model does with ``by``, which decides the advice.
    studentised_by
        A feature that holds each set's own variance of the terms summed. Dividing by it keeps heavy
        tails or overdispersion from passing for a trend.
    """

    name: str
    feature: str
    contrasts: tuple[Contrast, ...]
    view: View | None
    effect: Callable[[Array, Array], float]
    by: str = ""
    absorbed_below: float = 0.01
    studentised_by: str | None = None
    role: str = ""


class Probe(Protocol):
    """Features of a batch of data sets, and the diagnoses that rest on them."""

    def measure(self, sets: Sets) -> dict[str, Array]: ...
    def diagnoses(self, observed: Sets) -> list[Diagnosis]: ...
