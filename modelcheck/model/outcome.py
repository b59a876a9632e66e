"""The variable under check: its shape, its labels, and which of its values count."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
import pandas as pd

from modelcheck.results.text import label_text
from modelcheck.runtime.arguments import Array


class Support(Enum):
    """The sort of values that a variable takes."""

    CONTINUOUS = auto()
    BINARY = auto()
    COUNTS = auto()
    INTEGERS = auto()
    ORDERED = auto()
    NOMINAL = auto()

    @classmethod
    def of_replicates(cls, replicates: Array) -> "Support":
        """Tell it from simulated values, where the likelihood's form does not say."""
        if (replicates.astype(float) % 1).any():
            return cls.CONTINUOUS
        if replicates.min() < 0:
            return cls.INTEGERS
        return cls.BINARY if replicates.max() <= 1 else cls.COUNTS


@dataclass(frozen=True)
class Outcome:
    """The layout of one checked variable.

    Attributes
    ----------
    shape, dims, coords
        The variable as the user sees it, with any missing values in place.
    positions
        The flat position in ``shape`` of each scored observation, or None for all of them.
    scored, present
        Flat positions in a simulated array of the scored values, and of those that are not missing.
        They differ by the first values of a time series, and are None where they mean all.
    time_axis
        The axis of a time-series likelihood.
    support, advice
        As the likelihood's form gives them, if there is one.
    weights
        Survey weights with mean one, for each scored observation.
    """

    name: str
    shape: tuple[int, ...]
    dims: tuple[str, ...]
    discrete: bool
    coords: Mapping[str, pd.Index] = field(default_factory=dict)
    positions: Array | None = None
    scored: Array | None = None
    present: Array | None = None
    n_missing: int = 0
    time_axis: int | None = None
    support: Support | None = None
    advice: Mapping[str, str] = field(default_factory=dict)
    weights: Array | None = None

    @property
    def size(self) -> int:
        """The number of scored observations."""
        return int(np.prod(self.shape)) if self.positions is None else len(self.positions)

    def pick(self, values: Array) -> Array:
        """Reduce a batch of simulated arrays to (sets, scored observations)."""
        flat = values.reshape(len(values), -1)
        return flat if self.scored is None else flat.take(self.scored, axis=1)

    def as_data(self, values: Array) -> Array:
        """Return a batch as a statistic sees it: in its own shape, or flat if any are missing."""
        return values if self.present is None else values.reshape(len(values), -1)[:, self.present]

    def per_observation(self, array: Array) -> Array:
        """Give each scored observation its entry of an array that broadcasts to ``shape``."""
        flat = np.broadcast_to(array, self.shape).ravel()
        return flat if self.positions is None else flat[self.positions]

    def along(self, axis: int, values: Array) -> Array:
        """Give each scored observation the entry of ``values`` for its place on ``axis``."""
        return self.per_observation(values.reshape(-1, *[1] * (len(self.shape) - axis - 1)))

    def labels(self, axis: int) -> pd.Index:
        """Return the labels along one axis."""
        labels = self.coords.get(self.dims[axis])
        fits = labels is not None and len(labels) == self.shape[axis]
        return labels if fits else pd.RangeIndex(self.shape[axis])

    def label(self, observation: int) -> str:
        """Name a scored observation by its coordinates."""
        flat = observation if self.positions is None else self.positions[observation]
        index = np.unravel_index(flat, self.shape)
        place = ", ".join(label_text(self.labels(axis)[i]) for axis, i in enumerate(index))
        return f"{self.name}[{place}]" if place else self.name
