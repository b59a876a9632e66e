"""One variable against its model: a row for each observation, and the curves to draw."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelcheck.results.base import Result
from modelcheck.results.columns import StoredColumn
from modelcheck.results.text import label_text
from modelcheck.runtime.arguments import Array

MEASURES = ("observed", "fitted", "residual", "pit")
# The stored columns are named by their role, so that no name of a user's can clash with ours.
INDEX, COVARIATE, POSITION = "index:", "covariate:", "position"


class Subplot(NamedTuple):
    """What one picture shows. Its points are kept apart, in `Portrait.points`.

    Attributes
    ----------
    kind, by
        As `plot_fit` takes them.
    axis, quantity
        The names of its two axes.
    series, labels
        The names of its curves if it has several, and of the places 0, 1, ... if they have any.
    n_rows
        How many observations it rests on.
    note
        What a reader must know besides, such as that only some groups are shown.
    widths
        The sides of its bins, where they are even.
    across
        The covariate whose parts are its curves, and for each part the ``spans`` of its values.
    """

    kind: str
    by: str
    axis: str
    quantity: str
    n_rows: int
    series: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    note: str = ""
    widths: tuple[float, ...] = ()
    across: str = ""
    spans: tuple[tuple[float, float], ...] = ()


class Curves(NamedTuple):
    """A picture's points: the data's value, and the model's within a band for all of them.

    ``series`` numbers each point's curve, or for a map gives its second coordinate.
    """

    about: Subplot
    series: Array
    x: Array
    data: Array
    model: Array
    lower: Array
    upper: Array

    @property
    def outside(self) -> Array:
        """Where the data leave the band."""
        return (self.data < self.lower) | (self.data > self.upper)

    @property
    def reach(self) -> Array:
        """How far the data lie from the model, as multiples of the band on their side."""
        edge = np.where(self.data > self.model, self.upper, self.lower)
        return np.abs(self.data - self.model) / np.maximum(np.abs(edge - self.model), 1e-100)

    def farthest(self, numbers: Array, count: int) -> Array:
        """Of the groups of points 0, 1, ..., pick any that leave the band, then the farthest."""
        numbers = numbers.astype(int)
        typical = np.bincount(numbers, np.minimum(self.reach, 1e3) ** 2) / np.bincount(numbers)
        return np.sort(np.lexsort((-typical, np.bincount(numbers, self.outside) == 0))[:count])

    def only(self, chosen: Array) -> "Curves":
        """Keep some of the points."""
        return Curves(self.about, *(x[chosen] for x in self[1:]))  # type: ignore[index]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Portrait(Result):
    """What `CheckResult.residuals` and `plot_fit` read, for one variable.

    Attributes
    ----------
    rows
        The labels, measures and covariates of each observation.
    fitted_name, categories
        What the column ``fitted`` holds, and the names of the values 0, 1, ... if they have any.
    naming
        The covariates by which an observation is named.
    origins
        For each covariate that is a date, its name and the date from which its days are counted.
    subplots, points
        The pictures, the usual one first. A row of ``points`` has the number of its picture,
        and then the arrays of `Curves`.
    n_replicates
        How many replicates the bands rest on.
    """

    variable: str
    rows: tuple[StoredColumn, ...]
    fitted_name: str
    categories: tuple[str, ...] = ()
    naming: tuple[str, ...] = ()
    origins: tuple[tuple[str, str], ...] = ()
    subplots: tuple[Subplot, ...]
    points: Array
    n_replicates: int

    def __post_init__(self) -> None:
        super().__post_init__()
        # They are saved as plain lists.
        object.__setattr__(self, "subplots", tuple(Subplot(*x) for x in self.subplots))
        object.__setattr__(self, "rows", tuple(StoredColumn(*x) for x in self.rows))

    @cached_property
    def columns(self) -> dict[str, Any]:
        """The stored columns, with dates as days."""
        return {column.name: column.restored() for column in self.rows}

    @property
    def curves(self) -> list[Curves]:
        """Every picture with its points."""
        numbers = self.points[:, 0]
        return [Curves(x, *self.points[numbers == i, 1:].T) for i, x in enumerate(self.subplots)]

    def table(self, rows: Array | None = None) -> pd.DataFrame:
        """Return the observations, or some of them, under the model's own labels."""
        columns = self.columns
        counts = None
        if rows is None and POSITION in columns:
            _, rows, counts = np.unique(columns[POSITION], return_index=True, return_counts=True)
        if rows is not None:
            columns = {name: x[rows] for name, x in columns.items()}
        levels = [
            (
                name.split(":", 2)[2] or None,
                x.astype(x.categories.dtype) if hasattr(x, "codes") else x,
            )
            for name, x in columns.items()
            if name.startswith(INDEX)
        ]
        names, labels = zip(*levels, strict=True)
        index = (
            pd.Index(*labels, name=names[0])
            if len(names) == 1
            else pd.MultiIndex.from_arrays(labels, names=names)
        )
        table = {name: columns[name] for name in MEASURES}
        if counts is not None:
            table["count"] = counts
        for stored, values in columns.items():
            name = stored.removeprefix(COVARIATE)
            if stored.startswith(COVARIATE) and name not in names:
                values = self.dated(name, values)
                table[f"{name} (covariate)" if name in (*table, "variable") else name] = values
        return pd.DataFrame(table).set_axis(index)

    def dated(self, name: str, values: Any) -> Any:
        """Return a covariate's stored values, as dates if they count days."""
        origin = dict(self.origins).get(name)
        if origin is None:
            return values
        return pd.Timestamp(origin) + pd.to_timedelta(values, "D").round("ms")

    def row_name(self, row: int, in_full: bool = False) -> str:
        """Name an observation by its labels, and by its covariates if those are mere numbers."""
        columns, known = self.columns, []
        for name in self.naming:
            x = self.dated(name, columns[COVARIATE + name][row])
            text = f"{x:.4g}" if isinstance(x, float) and x % 1 else label_text(x)
            known.append(f"{name} {text}")
        index = [x[row] for name, x in columns.items() if name.startswith(INDEX)]
        place = ", ".join(map(label_text, index))
        if not all(isinstance(x, np.integer) for x in index):
            return f"{place} ({', '.join(known)})" if known and in_full else place
        if not known:
            return f"{self.variable}[{place}]"
        return f"{', '.join(known)} (row {place})" if in_full else f"{known[0]}, row {place}"

    def value_text(self, value: float) -> str:
        """Write a value of the variable: a category by its name, and a number briefly."""
        # A mean between two categories is a chance, and among more it names the nearest.
        if len(self.categories) > 2 or (self.categories and value % 1 == 0):
            return self.categories[round(float(value))]
        return f"{value:.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"

    def __str__(self) -> str:
        names = [f"{x.kind} by {x.by}" if x.by else x.kind for x in self.subplots]
        return f"Pictures of {self.variable}: {', '.join(names) or 'none'}."
