"""One diagnosis of a check, and the curve that shows it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from modelcheck.results.base import Result
from modelcheck.runtime.arguments import Array


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Profile(Result):
    """Data minus model along an axis, with a band that holds 95% of replicates' whole curves.

    Attributes
    ----------
    axis, quantity
        What the two axes of a plot would be called.
    positions, labels
        The places on the axis: numbers, or else names of groups, observations or parameters.
    band
        How far the band reaches above zero, and as a rule below it too; see `lower`.
    is_ratio
        The values are ratios of spreads, less one. Their band is even in the squared ratio.
    across
        A second name for each value: its curve in an interaction, or the other item of a pair.
    rows
        For observations, their numbers in the variable's `Portrait`.
    """

    axis: str
    quantity: str
    values: Array
    band: Array
    positions: Array | None = None
    labels: tuple[str, ...] = ()
    across: tuple[str, ...] = ()
    rows: tuple[int, ...] = ()
    is_ratio: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        """The whole name of each value."""
        if not self.across:
            return self.labels
        return tuple(f"{a} with {b}" for a, b in zip(self.labels, self.across, strict=True))

    @property
    def reach(self) -> Array:
        """The values as multiples of the band: beyond ±1 they are outside it."""
        return self.values / np.maximum(np.where(self.values < 0, -self.lower, self.band), 1e-300)

    @property
    def lower(self) -> Array:
        """The lower edge of the band."""
        if not self.is_ratio:
            return -self.band
        return np.sqrt(np.maximum(2 - (1 + self.band) ** 2, 0)) - 1

    @property
    def outside(self) -> Array:
        """Where the values leave the band."""
        return np.abs(self.reach) > 1

    def to_dataframe(self) -> pd.DataFrame:
        """Return ``value``, ``lower`` and ``upper``, indexed by position or label."""
        index = pd.Index(
            self.names if self.across or self.positions is None else self.positions, name=self.axis
        )
        return pd.DataFrame({"value": self.values, "lower": self.lower, "upper": self.band}, index)

    def __str__(self) -> str:
        return f"{self.quantity}\n{self.to_dataframe()}"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Finding(Result):
    """One diagnosis of one variable.

    Attributes
    ----------
    by
        The covariate, dimension or parameter concerned, or an empty string.
    effect, size, small
        How large the misfit is: as a number, in words, and whether it is too small to matter.
    pvalue, adjusted_pvalue
        On its own, and allowing for all the diagnoses of the check.
    headline, where, advice
        What the misfit would be, if the p-value shows one.
    explained_by
        For a flagged finding that is a symptom, the `title` of its cause; otherwise empty.
    repair
        For a flagged finding, the change to make, as text to paste: a new formula or family for a
        Bambi model, or some lines for a PyMC model. It is empty if there is none to give.
    detectable, detectable_size
        The size of a fault that this row would have flagged four times in five, in the units of
        ``effect`` and in words. It is infinite if the data are too few for
        any but a gross fault, and NaN if it is not known.
    evidence
        For a flagged finding whose profile stays within its band: the statistic that was tested,
        for the data and then for some replicates, in standard deviations from their mean.
    """

    variable: str
    diagnosis: str
    by: str
    effect: float
    pvalue: float
    adjusted_pvalue: float
    small: bool
    headline: str
    size: str
    where: str
    advice: str
    profile: Profile
    explained_by: str = ""
    repair: str = ""
    detectable: float = np.nan
    detectable_size: str = ""
    evidence: tuple[float, ...] = ()

    @property
    def title(self) -> str:
        """The diagnosis and what it runs along."""
        return f"{self.diagnosis} by {self.by}" if self.by else self.diagnosis

    def __str__(self) -> str:
        size = f"{self.size}, which is small" if self.small else self.size
        where = f"; {self.where}" if self.where else ""
        return f"{self.headline} ({size}; p = {self.adjusted_pvalue:.2g}){where}."
