"""How checks behave on one model, measured by simulating and refitting it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import betaincinv

from modelcheck.results.base import Result
from modelcheck.runtime.arguments import Array, level
from modelcheck.stats.ranking.tail import tail_probability

_FROM = {"prior": "the prior", "posterior": "the posterior", "params": "the given parameters"}
_MOST_PRINTED = 3


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CalibrationStudy(Result):
    """The p-values of checks on simulated data sets, and the rates that follow from them.

    Attributes
    ----------
    null_pvalues, generator_pvalues
        By ``dataset`` and ``check``, for the model's own data sets and for the generator's, with
        NaN where there is none.
    observed_pvalues
        By ``check``, for the model's real data.
    failures
        A row for each failure: the ``data`` (``"observed"``, ``"model"`` or ``"generator"``), the
        ``dataset``, the ``stage`` (``"simulation"``, ``"fit"`` or a check) and the ``reason``.
    n_divergent
        The number of fits with a divergence. They are kept.
    kind
        Where the parameters came from: ``"prior"``, ``"posterior"`` or ``"params"``.
    calibration
        That of the doubly simulated p-values: ``"exact"`` under the prior, else ``"approximate"``.
    alpha, ci_prob
        The level at which a check rejects, and the probability of the bounds on each rate.
    random_seed
        Repeats the study.
    """

    null_pvalues: xr.DataArray
    generator_pvalues: xr.DataArray | None
    observed_pvalues: xr.DataArray
    failures: pd.DataFrame
    n_divergent: int
    kind: str
    calibration: str
    sampler: str
    alpha: float
    ci_prob: float
    notes: tuple[str, ...] = ()
    random_seed: int

    @property
    def n_datasets(self) -> int:
        """The number of data sets from the model, and from the generator if there is one."""
        return self.null_pvalues.sizes["dataset"]

    @property
    def n_failed(self) -> int:
        """The number of data sets that could not be simulated or fitted."""
        return int(self.failures["stage"].isin(["simulation", "fit"]).sum())

    @property
    def pvalue(self) -> float:
        """The doubly simulated p-value of the first check."""
        return float(self.summary()["pvalue"].iloc[0])

    @property
    def mcse(self) -> float:
        """The Monte Carlo standard error of `pvalue`."""
        return float(self.summary()["mcse"].iloc[0])

    def summary(self, alpha: float | None = None) -> pd.DataFrame:
        """Return a row for each check, with rates at ``alpha``, by default the study's own.

        ``false_alarm_rate`` and ``power`` are shares of the sets that gave a p-value. Their
        Clopper-Pearson bounds (``false_alarm_low``, ``power_high`` and so on) hold whatever the
        ``n_failed`` others would have given. ``pvalue`` is ``observed_pvalue``, doubly simulated.
        """
        alpha, rows = self.alpha if alpha is None else level("alpha", alpha), {}
        for i, name in enumerate(self.null_pvalues["check"].values.tolist()):
            null, observed = self.null_pvalues.values[:, i], self.observed_pvalues.values[i]
            names = ("false_alarm_rate", "false_alarm_low", "false_alarm_high")
            row = dict(zip(names, _rate(null, alpha, self.ci_prob), strict=True))
            n_failed = np.isnan(null).sum()
            if self.generator_pvalues is not None:
                other, names = (
                    self.generator_pvalues.values[:, i],
                    ("power", "power_low", "power_high"),
                )
                row |= zip(names, _rate(other, alpha, self.ci_prob), strict=True)
                n_failed += np.isnan(other).sum()
            row |= {"observed_pvalue": observed, "pvalue": np.nan, "mcse": np.nan}
            if not np.isnan(observed):
                # The observed set gave a p-value, so it is exchangeable with those that did too.
                tail = tail_probability(observed, null[~np.isnan(null)], "less")
                row |= {"pvalue": tail.pvalue, "mcse": tail.mcse}
            rows[name] = row | {"n_failed": n_failed}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("check")

    def __str__(self) -> str:
        also = "" if self.generator_pvalues is None else " and as many from the generator"
        lines = [
            f"{self.n_datasets} data sets from {_FROM[self.kind]}{also}, refitted with "
            f"{self.sampler}; {self.n_failed or 'none'} failed.",
            f"Rates are at level {self.alpha:g}, with {100 * self.ci_prob:g}% bounds.",
        ]
        for name, row in self.summary().iterrows():
            lines.append(f"{name}: {self._in_words(row)}")
        counts = self.failures.groupby("stage")["reason"].agg(["size", "first"])
        for stage, (size, reason) in counts.nlargest(_MOST_PRINTED, "size").iterrows():
            lines.append(f"Failed at {stage}, {size} time(s); see failures. The first: {reason}")
        if self.n_divergent:
            lines.append(f"Note: {self.n_divergent} fit(s) had divergences, and are included.")
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])

    def _in_words(self, row: pd.Series) -> str:
        rate, low, high = row.iloc[:3]
        judged = ", too many" if low > self.alpha else ", conservative" if high < self.alpha else ""
        text = f"false alarms {rate:.3f} ({low:.3f} to {high:.3f}{judged})"
        if "power" in row:
            text += f", power {row.power:.3f} ({row.power_low:.3f} to {row.power_high:.3f})"
        if np.isnan(row.pvalue):
            return f"{text}\n  The observed data gave no p-value."
        return (
            f"{text}\n  Observed p = {row.observed_pvalue:.2g}; doubly simulated, "
            f"p = {row.pvalue:.2g} ± {row.mcse:.1g} ({self.calibration})."
        )


def _rate(pvalues: Array, alpha: float, ci_prob: float) -> tuple[float, float, float]:
    n, hits, unknown = len(pvalues), np.sum(pvalues <= alpha), np.isnan(pvalues).sum()
    outside, most = (1 - ci_prob) / 2, hits + unknown
    low = betaincinv(hits, n - hits + 1, outside) if hits else 0.0
    high = betaincinv(most + 1, n - most, 1 - outside) if most < n else 1.0
    return hits / (n - unknown) if unknown < n else np.nan, low, high
