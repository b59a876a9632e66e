"""A column as the diagnoses use it: as numbers, as groups, or as both."""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np
import pandas as pd

from modelcheck.model.design.column import Column, Role, as_numbers, with_own_type
from modelcheck.results.text import label_text
from modelcheck.runtime.arguments import Array
from modelcheck.stats.binning import Bins

# So few distinct numbers are as well described by a mean for each as by a curve.
_FEW_LEVELS = 4


class Standing(Enum):
    """How far a finding along something may be trusted.

    What the likelihood does not read may be a later outcome, which a correct model leaves out.
    """

    # The model reads it, or the user named it.
    SURE = auto()
    # Its name or its values suggest a time, a place or a grouping of units.
    GUESSED = auto()
    # It could be anything, so it stays out of the verdict.
    HINT = auto()


@dataclass(frozen=True, eq=False)
class Covariate:
    """A covariate as numbers, as groups, or as both where whole numbers could be either.

    ``codes`` index ``labels``. ``levels`` holds the groups' own values, if they are numbers or
    dates, and it ``is_whole`` if they are held as integers. The rest is as for its `Column`.
    """

    name: str
    numbers: Array | None = None
    codes: Array | None = None
    labels: tuple[str, ...] = ()
    role: Role = "unused"
    standing: Standing = Standing.SURE
    levels: Array | None = None
    dated: bool = False
    table: str = ""
    is_known: bool = False
    is_whole: bool = False

    @classmethod
    def of(cls, column: Column) -> "Covariate | None":
        """Return None for a column that is constant, or a new label in every row."""
        values = column.typed
        codes, levels = pd.factorize(values, sort=values.dtype != object or _sorts(values))
        numeric = values.dtype.kind in "iufmM" and column.role != "index"
        if len(levels) < 2 or (not numeric and len(levels) == len(values)):
            return None
        numbers = column.numbers if numeric and len(levels) > 2 else None
        # Whole numbers that the model does not treat as numbers may well be codes.
        coded = column.role == "unused" and values.dtype.kind in "iuf" and (levels % 1 == 0).all()
        grouped = 2 * len(levels) <= len(values) and (coded or len(levels) <= _FEW_LEVELS)
        dated, is_whole = values.dtype.kind in "mM", values.dtype.kind in "iu"
        plain = cls(
            column.name,
            numbers,
            role=column.role,
            dated=dated,
            table=column.table,
            is_known=column.is_known,
            is_whole=is_whole,
        )
        if numbers is not None and not grouped:
            return plain
        titles = column.labels
        if titles is not None and levels.dtype.kind in "iu" and levels.max() < len(titles):
            levels = with_own_type(np.array([titles[level] for level in levels] + [None])[:-1])
        return replace(
            plain,
            codes=codes,
            labels=tuple(map(label_text, pd.Index(levels, tupleize_cols=False))),
            levels=as_numbers(levels) if levels.dtype.kind in "iufmM" else None,
            dated=levels.dtype.kind in "mM",
        )

    @cached_property
    def bins(self) -> Bins:
        """Its groups if it has any, and otherwise bins of its numbers."""
        if self.codes is None:
            return Bins.of_numbers(np.asarray(self.numbers))
        return Bins.of_groups(self.codes, self.labels, self.numbers)

    @property
    def measure(self) -> Array | None:
        """Each observation's number, or else its group's."""
        if self.numbers is not None or self.levels is None:
            return self.numbers
        return self.levels[self.codes]

    @cached_property
    def words(self) -> list[str]:
        """The words of its name."""
        return words_of(self.name)


def words_of(name: str) -> list[str]:
    """Split a name at punctuation, capitals and digits, into lower case."""
    name = re.sub(r"^(predictor|group) of ", "", name)
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _sorts(values: Array) -> bool:
    return len({type(value) for value in pd.unique(values)}) == 1
