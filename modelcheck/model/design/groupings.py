"""Groupings of the observations into units, and the layouts in which two of them cross."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from modelcheck.model.design.covariate import Covariate, Standing
from modelcheck.runtime.arguments import Array

if TYPE_CHECKING:
    from modelcheck.model.design.effects import Effects

# A factor with more levels than this is seldom a set of treatments, or the steps of a rating.
MOST_FACTOR_LEVELS = 7
_UNIT_WORDS = {
    *("id", "idx", "index", "subject", "subj", "participant", "person", "patient", "individual"),
    *("group", "cluster", "unit", "site", "centre", "center", "clinic", "hospital", "lab", "study"),
    *("school", "class", "classroom", "teacher", "student", "family", "household", "litter"),
    *("firm", "company", "store", "country", "state", "county", "district", "region", "city"),
    *("village", "plot", "block", "batch", "herd", "farm", "nest", "animal", "item", "rater"),
}


@dataclass(frozen=True, eq=False)
class Grouping:
    """Units of several observations each, with any latent effects that the model gives them."""

    covariate: Covariate
    effects: "tuple[Effects, ...]"

    @property
    def name(self) -> str:
        return self.covariate.name

    @property
    def codes(self) -> Array:
        return self.covariate.bins.codes

    @property
    def size(self) -> int:
        return len(self.covariate.labels)


def find_groupings(
    covariates: Sequence[Covariate], effects: "Sequence[Effects]", named: Sequence[str]
) -> list[Grouping]:
    """Return the covariates that have latent effects, or many levels, or are ``named`` as units."""
    found = []
    for covariate in covariates:
        if covariate.codes is None or covariate.standing is Standing.HINT:
            continue
        own = tuple(effect for effect in effects if effect.is_indexed_by(covariate.codes))
        many = len(covariate.labels) > MOST_FACTOR_LEVELS
        if own or many or covariate.name in named:
            found.append(Grouping(covariate, own))
    return found


def looks_like_units(covariate: Covariate, y: Array) -> bool:
    """Guess whether a column that the model does not read identifies units.

    The other thing that it could be is a later outcome, such as a rating or a count.
    """
    if covariate.codes is None or covariate.dated:
        return False
    codes, counts = covariate.codes, covariate.bins.counts
    if len(codes) < 1.5 * len(counts):
        return False
    words = {word.removesuffix("s") for word in covariate.words} | set(covariate.words)
    # "age group" and "income class" are bands of something else.
    if words & {"id", "idx"} or (words & _UNIT_WORDS and len(covariate.words) == 1):
        return len(counts) > 2
    if len(counts) <= MOST_FACTOR_LEVELS:
        return False
    if covariate.levels is None:
        return True
    # The numbers of units are arbitrary. Those of an outcome bunch, and y rises or falls with them.
    means = np.bincount(codes, y.argsort().argsort()) / counts
    return not (_is_smooth(counts, np.ones(len(counts))) or _is_smooth(means, counts))


def _is_smooth(values: Array, weights: Array) -> bool:
    """Say whether a cubic in the groups' order explains most of their values, or p < 0.002."""
    from scipy.special import fdtrc

    root, spare = np.sqrt(weights), len(values) - 4
    centred = (values - np.average(values, weights=weights)) * root
    basis = np.linalg.qr(np.vander(np.linspace(-1, 1, len(values)), 4) * root[:, None])[0]
    explained, total = np.square(centred @ basis).sum(), centred @ centred
    ratio = explained / 3 / max((total - explained) / spare, 1e-12)
    return bool(total > 1e-9 and (explained > 0.7 * total or fdtrc(3, spare, ratio) < 0.002))


@dataclass(frozen=True)
class Crossing:
    """Observations in a table of units by ``items``. ``cells`` has their numbers, or -1."""

    items: Covariate
    cells: Array


def find_crossings(factors: Sequence[Covariate], time: str | None) -> Iterator[Crossing]:
    """Yield each table that two factors span, with at most one observation in a cell.

    The items are the factor with fewer levels. A time gives the units, since dependence between
    times is serial.
    """
    for pair in combinations(factors, 2):
        items, units = sorted(pair, key=lambda c: (c.name == time, len(c.bins.counts)))
        shape, n = (len(units.bins.counts), len(items.bins.counts)), len(items.bins.codes)
        # With fewer units, or a table mostly empty, a correlation rests on next to nothing.
        if shape[0] < 8 or not n <= shape[0] * shape[1] <= 4 * n or not items.labels:
            continue
        cells = np.full(shape, -1)
        cells[units.bins.codes, items.bins.codes] = np.arange(n)
        if np.count_nonzero(cells >= 0) == n:
            yield Crossing(items, cells)
