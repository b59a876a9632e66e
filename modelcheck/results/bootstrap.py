"""The result of a bootstrap."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from modelcheck.results.base import Result


class ConfidenceInterval(NamedTuple):
    """The limits of an interval."""

    low: Any
    high: Any


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BootstrapResult(Result):
    """A statistic with its bootstrap distribution, standard error, bias and interval.

    Attributes
    ----------
    estimate, standard_error, bias, ci_low, ci_high
        Numbers, or DataArrays where the statistic has several components.
    distribution
        The statistic of each resample, along the last dimension, ``resample``.
    method
        The kind of interval given. It differs from the one asked for where that is undefined.
    notes
        Fallbacks, corrections and doubts.
    random_seed
        Repeats the run.
    """

    name: str
    estimate: float | xr.DataArray
    standard_error: float | xr.DataArray
    bias: float | xr.DataArray
    ci_low: float | xr.DataArray
    ci_high: float | xr.DataArray
    ci_prob: float
    distribution: xr.DataArray
    method: str
    alternative: str = "two-sided"
    notes: tuple[str, ...] = ()
    random_seed: int

    @property
    def confidence_interval(self) -> ConfidenceInterval:
        """The pair ``(low, high)``."""
        return ConfidenceInterval(self.ci_low, self.ci_high)

    def summary(self) -> pd.DataFrame:
        """Return a table with a row for each component of the statistic."""
        names = ("estimate", "standard_error", "bias", "ci_low", "ci_high")
        columns = {name: getattr(self, name) for name in names}
        if isinstance(self.estimate, xr.DataArray):
            return xr.Dataset(columns).to_dataframe()
        return pd.DataFrame(columns, index=[self.name])

    def __str__(self) -> str:
        interval = f"{100 * self.ci_prob:g}% interval"
        how = f"({self.method}, {self.distribution.sizes['resample']} resamples)"
        if isinstance(self.estimate, xr.DataArray):
            table = self.summary().to_string(float_format="{:.4g}".format, max_rows=30)
            lines = [f"{self.name}, with {interval}s {how}", table]
        else:
            # Show enough digits to tell the limits from the estimate.
            ratio = abs(self.estimate) / self.standard_error if self.standard_error else 1.0
            form = f".{min(15, 3 + int(np.log10(max(ratio, 10.0))))}g"
            lines = [
                f"{self.name} = {self.estimate:{form}} "
                f"(standard error {self.standard_error:.3g}, bias {self.bias:.2g})",
                f"{interval}: {self.ci_low:{form}} to {self.ci_high:{form}} {how}",
            ]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])
