"""The result of estimating class priors."""

from dataclasses import dataclass

import pandas as pd
import xarray as xr

from modelcheck.results.base import Result
from modelcheck.results.bootstrap import ConfidenceInterval
from modelcheck.results.pvalue import PValueResult


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ClassPriorsResult(Result):
    """Estimated class priors, their intervals, and a test of whether they moved.

    Attributes
    ----------
    priors, standard_error, ci_low, ci_high
        DataArrays along ``class``, in the order of the probabilities' columns.
    train_priors
        The priors that ``shift_test`` compares with.
    distribution
        The priors of each bootstrap resample.
    probabilities
        The target rows' probabilities, recalibrated and adjusted to ``priors``.
    random_seed
        Repeats the run.
    """

    priors: xr.DataArray
    train_priors: xr.DataArray
    standard_error: xr.DataArray
    ci_low: xr.DataArray
    ci_high: xr.DataArray
    ci_prob: float
    distribution: xr.DataArray
    probabilities: xr.DataArray
    shift_test: PValueResult
    method: str
    notes: tuple[str, ...] = ()
    random_seed: int

    @property
    def confidence_interval(self) -> ConfidenceInterval:
        """The pair ``(low, high)``, each with a value for every class."""
        return ConfidenceInterval(self.ci_low, self.ci_high)

    @property
    def pvalue(self) -> float:
        """The p-value of the hypothesis that the priors did not move."""
        return self.shift_test.pvalue

    def summary(self) -> pd.DataFrame:
        """Return a table with a row for each class."""
        names = ("train_priors", "priors", "standard_error", "ci_low", "ci_high")
        return xr.Dataset({name: getattr(self, name) for name in names}).to_dataframe()

    def __str__(self) -> str:
        test = self.shift_test
        verdict = "The priors moved" if test.pvalue <= 0.05 else "No sign that the priors moved"
        return "\n".join(
            [
                f"Class priors by {self.method}, with {100 * self.ci_prob:g}% intervals",
                self.summary().to_string(float_format="{:.3f}".format, max_rows=30),
                f"{verdict}: p = {test.pvalue:.3g} ({test.calibration}, {test.kind} test)",
                *(f"Note: {note}" for note in self.notes),
            ]
        )
