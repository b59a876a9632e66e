"""The ``dependent`` option of the kernel tests."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from modelcheck.arrays.kernel.inputs import Sample
from modelcheck.runtime.arguments import Array
from modelcheck.stats.resampling.thinning import Order, order_of, thinning
from modelcheck.stats.stein.dependence import LEAST_EFFECTIVE

# Fewer effective draws do not even show how far the dependence reaches.
_FEWEST_EFFECTIVE = 5
# Thinning to fewer rows than this leaves hardly a test, so plain rows must leave no doubt.
_DRASTIC = 10
# A chain that needs a longer stride than this shows its correlation beyond doubt.
_LONG_STRIDE = 8


@dataclass(frozen=True)
class Thinned:
    """The rows of a sample that count as independent, and whether that rests on an estimate."""

    keep: Array | slice
    estimated: bool = False
    notes: tuple[str, ...] = ()


def read_dependent(dependent: Any) -> bool | None:
    """Return True or False, or None for ``"auto"``."""
    if isinstance(dependent, bool | np.bool_):
        return bool(dependent)
    if not (isinstance(dependent, str) and dependent == "auto"):
        raise ValueError(f"dependent={dependent!r} is not known. Use 'auto', True or False.")
    return None


def arranged_note(name: str, order: Order) -> tuple[str, ...]:
    """Say that sorted or grouped rows were taken to be independent."""
    if order not in (Order.SORTED, Order.GROUPED):
        return ()
    remedy = "Pass them in the order in which they were drawn"
    return (
        f"The rows of {name} look {order.value}, and count as independent. Are they draws of a "
        f"chain? {remedy if order is Order.SORTED else 'Pass dependent=True'}.",
    )


def thinned(name: str, sample: Sample, dependent: bool | None) -> Thinned:
    """Thin a sample that is said to be autocorrelated, or shows it."""
    if dependent is None:
        order = order_of(sample.rows, sample.n_chains or 1)
        # Nobody sorts or groups the draws of a chain.
        if order is Order.RANDOM or (order is not Order.SERIAL and sample.n_chains is None):
            return Thinned(slice(None), order is Order.GROUPED, arranged_note(name, order))
    elif dependent is False:
        return Thinned(slice(None))
    keep, times = thinning(sample.rows, sample.n_chains or 1)
    n, guessed = len(sample.rows), dependent is None and sample.n_chains is None
    if guessed and _unwarranted(sample.rows, len(keep)):
        return Thinned(slice(None), True, arranged_note(name, Order.GROUPED))
    remedy = "Run longer chains or, if the rows are independent, pass dependent=False."
    effective = n * np.mean(1 / times)
    if effective < _FEWEST_EFFECTIVE:
        raise ValueError(
            f"{name} has about {effective:.0f} effective draws ({n:,} rows, autocorrelation time "
            f"{listed(times)}), and the test needs {_FEWEST_EFFECTIVE}. {remedy}"
        )
    note = (
        f"The draws of {name} count as dependent: autocorrelation time {listed(times)}, so "
        f"{len(keep):,} of {n:,} rows were compared."
    )
    if len(keep) < min(LEAST_EFFECTIVE, n / 4):
        note += f" So few can show only a gross difference. {remedy}"
        warnings.warn(note, UserWarning, stacklevel=4)
    return Thinned(keep, True, (note,))


def _unwarranted(rows: Array, n_kept: int) -> bool:
    """Say whether thinning would cost more than the evidence of dependence justifies."""
    order = order_of(rows, strict=True)
    if n_kept < _DRASTIC:
        return order is not Order.SERIAL
    return n_kept * _LONG_STRIDE < len(rows) and order is Order.RANDOM


def listed(values: Any) -> str:
    """Give the range of some numbers, or the one that they all round to."""
    low, high = (f"{value:.3g}" for value in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"
