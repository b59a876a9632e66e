"""Find where each observation lies: from two or three coordinates, or a matrix of distances."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from modelcheck.model.design.column import Column
from modelcheck.model.design.covariate import Covariate, Standing
from modelcheck.model.design.covariates import vetted
from modelcheck.model.design.requested import by_name, find_columns
from modelcheck.model.inputs.subject import Subject
from modelcheck.results.omission import Omission
from modelcheck.runtime.arguments import Array, finite_floats

# Words for the first and the second coordinate.
_PAIRS = (
    ({"lon", "long", "lng", "longitude"}, {"lat", "latitude"}),
    ({"east", "easting"}, {"north", "northing"}),
    (
        {"x", "xcoord", "coordx", "xpos", "sx", "utmx"},
        {"y", "ycoord", "coordy", "ypos", "sy", "utmy"},
    ),
    ({"col", "column", "range"}, {"row"}),
)
_PLACE_WORDS = {
    "coord",
    "coordinate",
    "loc",
    "location",
    "place",
    "pos",
    "position",
    "site",
    "s",
    "xy",
    "lonlat",
    "latlon",
    "space",
    "point",
}
# Fewer places have too few pairs at any one distance.
_FEWEST_SITES = 8
# A matrix of this side takes 200 MB.
MOST_MATRIX_SITES = 5000


@dataclass(frozen=True)
class Places:
    """Each observation's site, and the sites' ``points`` or else their ``distances``.

    ``columns`` names the covariates that the points came from.
    """

    name: str
    sites: Array
    points: Array | None = None
    distances: Array | None = None
    columns: tuple[str, ...] = ()
    standing: Standing = Standing.SURE


def find_places(subject: Subject, place: Any, covariates: Sequence[Covariate]) -> Places | Omission:
    """Return the places that ``place`` gives, or else any that the data show."""
    if place is False:
        return Omission("", "it was turned off", "place=")
    if place is not None:
        return _requested(subject, place, covariates)
    numeric = [c for c in covariates if c.measure is not None and not c.dated]
    for pair in (*_named_pairs(numeric), *_tables(numeric)):
        if found := _at_points(pair):
            return found
    return Omission("", "no pair of coordinates was found", "place=")


def _named_pairs(covariates: Sequence[Covariate]) -> list[tuple[Covariate, ...]]:
    """Pair names that differ only in a word for a coordinate, such as "utm_x" and "utm_y"."""
    pairs = []
    for words in _PAIRS:
        sides = [
            {tuple(w for w in c.words if w not in side): c for c in covariates if side & {*c.words}}
            for side in words
        ]
        pairs += [(sides[0][rest], sides[1][rest]) for rest in sides[0] if rest in sides[1]]
    numbered = [c for c in covariates if len(c.words) == 2 and c.words[0] in _PLACE_WORDS]
    numbered = sorted(
        (c for c in numbered if c.words[1].isdigit() and not c.table), key=lambda c: c.name
    )
    same = [(a, b) for a, b in combinations(numbered, 2) if a.words[0] == b.words[0]]
    return [*pairs, *(same if len(same) == 1 else ())]


def _tables(covariates: Sequence[Covariate]) -> list[tuple[Covariate, ...]]:
    """Return the matrices of two or three columns that are called places, or are just a pair."""
    tables: dict[str, list[Covariate]] = {}
    for covariate in covariates:
        if covariate.table:
            tables.setdefault(covariate.table, []).append(covariate)
    return [
        tuple(columns)
        for columns in tables.values()
        if len(columns) in (2, 3)
        and any(word.removesuffix("s") in _PLACE_WORDS or word == "s" for word in columns[0].words)
    ]


def _at_points(coordinates: Sequence[Covariate]) -> Places | None:
    points = np.column_stack([np.asarray(c.measure) for c in coordinates])
    points, sites = np.unique(points, axis=0, return_inverse=True)
    if len(points) < _FEWEST_SITES:
        return None
    names = tuple(c.name for c in coordinates)
    tables = {c.table for c in coordinates}
    read = all(c.standing is Standing.SURE for c in coordinates)
    return Places(
        (len(tables) == 1 and tables.pop()) or ", ".join(names),
        sites.ravel(),
        points,
        columns=names,
        standing=Standing.SURE if read else Standing.GUESSED,
    )


def _requested(subject: Subject, place: Any, covariates: Sequence[Covariate]) -> Places:
    name = place if isinstance(place, str) else "place"
    if isinstance(place, str) and np.ndim(subject.named.get(place)) == 2:  # type: ignore[arg-type]
        place = subject.named[place]
    if isinstance(place, list | tuple) and place and not isinstance(place[0], str):
        place = np.asarray(place)
    shape: tuple[int, ...] = getattr(place, "shape", ())
    if len(shape) == 2 and shape[0] == shape[1] > 3:
        return _from_distances(subject, name, place, covariates)
    named = isinstance(place, str | list | tuple | Mapping) or hasattr(place, "columns")
    columns: list[Column] = [
        column
        for title, values in (by_name(place) if named else {name: place}).items()
        for column in find_columns(subject, "place", title, values)
    ]
    coordinates = [vetted(column, subject, "place") for column in columns]
    if len(columns) not in (2, 3) or any(c.measure is None for c in coordinates):
        raise ValueError(
            f"place gives the columns {[c.name for c in columns]}. Give two or three numeric "
            "coordinates, or a square matrix of distances. For one coordinate, use order=."
        )
    if (found := _at_points(coordinates)) is None:
        raise ValueError(
            f"place has fewer than {_FEWEST_SITES} distinct points. Name them as groups in by=."
        )
    return found


def _from_distances(
    subject: Subject, name: str, matrix: Any, covariates: Sequence[Covariate]
) -> Places:
    outcome, size = subject.outcome, matrix.shape[0]
    if not _FEWEST_SITES <= size <= MOST_MATRIX_SITES:
        raise ValueError(
            f"place is a matrix of {size:,} sites, and the limits are {_FEWEST_SITES} and "
            f"{MOST_MATRIX_SITES:,}. Give coordinates, or distances between groups of rows."
        )
    distances = finite_floats("place", matrix)
    if distances.diagonal().any() or distances.min() < 0 or not np.allclose(distances, distances.T):
        raise ValueError(
            "place is square, but no matrix of distances. Make it symmetric and not negative, with "
            "zeros on its diagonal. A correlation r becomes the distance 1 - r."
        )
    index = matrix.to_pandas().index if hasattr(matrix, "dims") else getattr(matrix, "index", None)
    labelled = index is not None and not index.equals(pd.RangeIndex(size))
    options = []
    for covariate in covariates:
        if covariate.codes is not None and labelled:
            places = pd.Index(index).astype(str).get_indexer(pd.Index(covariate.labels))
            options += [places[covariate.codes]] if places.min() >= 0 else []
        elif covariate.codes is not None and len(covariate.labels) == size:
            options.append(covariate.codes)
    if not options and outcome.shape.count(size) == 1:
        axis = outcome.shape.index(size)
        rows = pd.Index(index).get_indexer(outcome.labels(axis)) if labelled else np.arange(size)
        options.append(outcome.along(axis, rows if rows.min() >= 0 else np.arange(size)))
    if len(options) != 1:
        raise ValueError(
            f"place has distances between {size} sites, which match {len(options)} of the "
            f"groupings and axes of {outcome.name!r}. Pass a DataFrame labelled by one grouping's "
            "levels, and name that grouping in by= if the model lacks it."
        )
    used, sites = np.unique(options[0], return_inverse=True)
    return Places(name, sites, distances=distances[np.ix_(used, used)])
