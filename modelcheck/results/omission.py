"""What a check looked along, and what it did not look at."""

from typing import NamedTuple


class Omission(NamedTuple):
    """What was not examined, and why.

    Attributes
    ----------
    what
        A diagnosis, a covariate, or a step of the method.
    remedy
        The argument that would have it examined, or an empty string if there is none.
    """

    what: str
    why: str
    remedy: str = ""
    variable: str = ""

    def __str__(self) -> str:
        return f"{self.what}: {self.why}" + (f" (see {self.remedy})." if self.remedy else ".")


class Found(NamedTuple):
    """A part of the data's structure.

    ``role`` is ``"covariate"``, ``"grouping"``, ``"time"``, ``"within"`` (the series of the time),
    ``"place"``, or ``"hint"`` for a column that stays out of the verdict.
    """

    role: str
    name: str
    variable: str = ""
