"""All that a check knows of each observation besides its value."""

from dataclasses import dataclass
from typing import Any

from modelcheck.model.design.covariates import Covariate, find_covariates
from modelcheck.model.design.ordering import Ordering, find_ordering
from modelcheck.model.inputs.subject import Subject
from modelcheck.results.omission import Omission


@dataclass(frozen=True)
class Design:
    """The structure of one variable's observations.

    Attributes
    ----------
    ordering
        The series in which neighbours may depend on each other, if there are any.
    unasked
        Whether anything is sought that the user did not name.
    leaky
        The model itself reads a function of the response, which replicates hold fixed.
    """

    covariates: tuple[Covariate, ...]
    ordering: Ordering | None
    unasked: bool
    leaky: bool
    notes: tuple[str, ...]
    left_out: tuple[Omission, ...]

    @property
    def calibration(self) -> str:
        """The most that a p-value may claim when replicates keep this design."""
        return "approximate" if self.leaky else "exact"


def find_design(subject: Subject, by: Any, order: Any = False, *, unasked: bool = True) -> Design:
    """Read ``by`` and ``order``, and unless ``by=[]`` add what the model and its data show."""
    unasked = unasked and not (isinstance(by, list | tuple) and not by)
    found = find_covariates(subject, by, unasked=unasked)
    ordering = find_ordering(subject, order, found.chosen)
    return Design(found.chosen, ordering, unasked, found.leaky, found.notes, found.left_out)
