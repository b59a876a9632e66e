"""Something that a check did not look at."""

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
