"""Several models of the same data, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from textwrap import indent

import numpy as np
import pandas as pd

from modelcheck.results.base import Result
from modelcheck.results.check import CheckResult

# Below this, ArviZ does not trust a difference in elpd whatever its standard error.
_LEAST_GAP = 4
CRITERIA = {
    "loo": "LOO",
    "logo": "leave-one-group-out",
    "lfo": "leave-future-out",
    "one-step": "one-step-ahead",
}


class ComparisonWarning(UserWarning):
    """A reason to doubt a comparison. It is also kept in the result's ``notes``."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Result):
    """Which model predicts best, and whether any of them fits.

    Attributes
    ----------
    table
        The LOO, MMD and KSD columns of `summary`.
    checks
        Each model's `CheckResult`, best model first.
    closeness
        For each pair of models: the ``closer`` and the ``farther`` one, the difference of their
        squared MMDs (``mmd_diff``) with its standard error (``mmd_dse``), and the approximate
        ``pvalue`` of their being equally far, with Holm's ``adjusted_pvalue`` over all pairs.
    bandwidth, covariates
        The common kernel's lengthscale, in the response's units, and the covariates that it sees.
    method, scoring
        What was left out: ``"loo"`` for an observation, ``"logo"`` for a group, ``"lfo"`` for the
        future, or ``"one-step"`` for one step's term of a series; and any details, in words.
    lead_holds
        Whether the first model's lead would stand with every unreliable estimate at its least
        favourable.
    notes
        What a reader must know to trust the ranking.
    random_seed
        Repeats the run.
    """

    table: pd.DataFrame
    checks: Mapping[str, CheckResult]
    closeness: pd.DataFrame
    alpha: float
    n_observations: int
    bandwidth: float | None = None
    covariates: tuple[str, ...] = ()
    method: str = "loo"
    scoring: tuple[str, ...] = ()
    lead_holds: bool = False
    notes: tuple[str, ...] = ()
    random_seed: int

    @property
    def best(self) -> str:
        """The name of the first-ranked model."""
        return self.table.index[0]

    @property
    def pvalue(self) -> float:
        """The overall p-value of the first-ranked model's check."""
        return self.checks[self.best].pvalue

    @property
    def ranked(self) -> bool:
        """Whether cross-validation could rank the models."""
        return bool(self.table["elpd"].notna().all())

    @property
    def reliable(self) -> bool:
        """Whether the first rank rests on estimates that can be trusted."""
        return self.ranked and (self.lead_holds or not self.table["warning"].any())

    @property
    def criterion(self) -> str:
        """The name of the method, as it goes before "elpd"."""
        return CRITERIA[self.method]

    @property
    def verdict(self) -> str:
        """The outcome in two sentences."""
        passed = [name for name, check in self.checks.items() if not check.flagged]
        if not passed:
            fit = "None of the models fits."
        elif len(passed) == len(self.checks):
            fit = "No misfit was found in any of the models."
        elif passed == [self.best] and self.ranked:
            fit = "It is the only one that shows no misfit."
        elif self.best in passed or not self.ranked:
            fit = f"No misfit was found in {_listed(passed)}."
        else:
            fit = f"It does not fit; no misfit was found in {_listed(passed)}."
        if not self.ranked:
            return f"The models cannot be ranked by LOO. {fit}"
        rest = self.table.iloc[1:]
        near = rest.index[rest["elpd_diff"].abs() < _clear_gap(rest)]
        if not self.reliable:
            doubted = rest["warning"] | self.table["warning"].iloc[0] | rest.index.isin(near)
            return (
                f"The ranking is unreliable: {self.best} comes first, but is not clearly better "
                f"than {_listed(list(rest.index[doubted]))}. {fit}"
            )
        doubt = f", but not clearly better than {_listed(list(near))}" if len(near) else ""
        return f"{self.best} predicts best{doubt}. {fit}"

    def summary(self) -> pd.DataFrame:
        """Return one row for each model, best first.

        The columns are those of ``arviz.compare`` and its ``warning``; the check's ``pvalue``,
        ``calibration`` and ``worst_finding`` (empty if it found none); and the squared ``mmd``
        and ``ksd``, which may fall below zero by chance, with their standard errors.
        """
        checks, table = [self.checks[name] for name in self.table.index], self.table.copy()
        columns = {
            "pvalue": [check.pvalue for check in checks],
            "calibration": [check.calibration for check in checks],
            "worst_finding": [c.flagged[0].headline if c.flagged else "" for c in checks],
        }
        for name, values in columns.items():
            table.insert(table.columns.get_loc("mmd"), name, values)
        return table

    def overview(self) -> pd.DataFrame:
        """Return the main columns of `summary` as text, with standard errors."""
        table = self.summary()

        def paired(value: str, error: str, forms: tuple[str, str] = (".2g", ".1g")) -> list[str]:
            pairs = zip(table[value], table[error], strict=True)
            return ["n/a" if np.isnan(x) else f"{x:{forms[0]}} ± {e:{forms[1]}}" for x, e in pairs]

        columns = {
            "elpd": paired("elpd", "se", (".1f", ".1f")),
            "elpd_diff": ["", *paired("elpd_diff", "dse", (".1f", ".1f"))[1:]],
            "pvalue": [f"{p:.2g}" for p in table["pvalue"]],
            "MMD²": paired("mmd", "mmd_se"),
            "KSD²": paired("ksd", "ksd_se"),
        }
        return pd.DataFrame(columns, index=list(table.index))

    def closest(self) -> list[str]:
        """Say in words how the model closest to the data compares with each of the others."""
        pairs, lines = self.closeness, []
        for pair in pairs.head(self.table["mmd"].count() - 1).itertuples():
            evidence = f"(MMD; p = {pair.adjusted_pvalue:.2g}, approximate)."
            lines.append(
                f"{pair.closer} is closer to the data than {pair.farther} {evidence}"
                if pair.adjusted_pvalue <= self.alpha
                else f"Neither {pair.closer} nor {pair.farther} is clearly closer to the data "
                f"{evidence}"
            )
        return lines

    def _details(self) -> list[str]:
        return [*self.scoring, *self.closest(), *(f"Note: {note}" for note in self.notes)]

    def __str__(self) -> str:
        head = [self.verdict, self.overview().to_string(), *self._details()]
        each = [f"{name}:\n{indent(str(check), '  ')}" for name, check in self.checks.items()]
        return "\n\n".join(["\n".join(head), *each])

    def _repr_html_(self) -> str:
        each = "".join(
            f"<details><summary>{escape(name)}: {escape(check.verdict)}</summary>"
            f"{check._repr_html_()}</details>"
            for name, check in self.checks.items()
        )
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{escape(self.verdict)}</strong></p>{self.overview().to_html(border=0)}"
            f"<p>{'<br>'.join(map(escape, self._details()))}</p>{each}</div>"
        )


def lead_holds(table: pd.DataFrame, least_leads: Sequence[float]) -> bool:
    """Say whether the least lead over each rival would be worded as the estimated one is."""
    rest = table.iloc[1:]
    needed = np.where(rest["elpd_diff"].abs() >= _clear_gap(rest), _clear_gap(rest), 0)
    return bool((np.array(least_leads) >= needed).all())


def _clear_gap(table: pd.DataFrame) -> pd.Series:
    return np.maximum(2 * table["dse"], _LEAST_GAP)


def _listed(names: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
