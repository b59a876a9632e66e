"""What all the notebooks share: their size, and the look of their figures."""

import os

import matplotlib as mpl

REDUCED_VARIABLE = "CASE_STUDIES_REDUCED"
REDUCED = os.environ.get(REDUCED_VARIABLE) == "1"


def sized[T](full: T, reduced: T) -> T:
    """Return the setting for this run."""
    return reduced if REDUCED else full


def set_up() -> None:
    """Give the figures one look."""
    mpl.rcParams.update(
        {
            "figure.constrained_layout.use": True,
            "axes.spines.top": False,
            "axes.spines.right": False,
        }
    )
