"""The result of one test."""

from dataclasses import dataclass

import xarray as xr

from modelcheck.results.base import Result

# From the strongest claim to the weakest.
CALIBRATIONS = ("exact", "calibrated", "conservative", "approximate")


def weakest(*calibrations: str) -> str:
    """Return the label that a result built from several parts may claim."""
    return max(calibrations, key=CALIBRATIONS.index)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PValueResult(Result):
    """A statistic, its null distribution and its p-value.

    Attributes
    ----------
    name
        What was tested, in words.
    statistic
        The observed value: a number, or a DataArray by anchor or draw where it depends on θ.
    null_distribution
        The statistic of each replicate. ``statistic`` broadcasts against it.
    mcse
        Monte Carlo standard error of ``pvalue``.
    kind
        Where the replicates come from.
    calibration
        ``"exact"``, ``"calibrated"``, ``"conservative"`` or ``"approximate"``.
    notes
        What a reader must know to trust the p-value.
    random_seed
        Repeats the run.
    """

    name: str
    pvalue: float
    statistic: float | xr.DataArray
    null_distribution: xr.DataArray
    mcse: float
    kind: str
    calibration: str
    alternative: str = "greater"
    notes: tuple[str, ...] = ()
    random_seed: int

    def __str__(self) -> str:
        observed = xr.DataArray(self.statistic)
        averaged = " on average" if observed.size > 1 else ""
        return "\n".join(
            [
                f"{self.name} = {float(observed.mean()):.4g}{averaged}",
                f"p = {self.pvalue:.3g} ± {self.mcse:.1g} ({self.alternative}; {self.calibration}; "
                f"{self.kind} reference, {self.null_distribution.size} replicates)",
                *(f"Note: {note}" for note in self.notes),
            ]
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModelPValueResult(PValueResult):
    """A predictive p-value.

    Attributes
    ----------
    variable
        The variable that was checked.
    point
        For the plug-in kind: ``"posterior mode"``, ``"posterior median"``, ``"posterior draw"``
        or ``"params"``.
    by_construction
        The fit reproduces the statistic whatever the data, so the p-value is 1.
    """

    variable: str
    point: str | None = None
    by_construction: bool = False
