"""Whether a model's misfit matters for its conclusions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from modelcheck.results.base import Result
from modelcheck.results.omission import Omission
from modelcheck.results.text import brief_list
from modelcheck.runtime.arguments import count as whole_number

# An 89% interval that is this much too narrow covers 82%.
_NOTABLE_RATIO = 1.2
# So does one that is off by this many sd, nearly.
_NOTABLE_SHIFT = 0.5
# The threshold of Kallioinen and others, which ArviZ uses too.
_SENSITIVE = 0.05
_MOST_PRINTED = 8


def consequence_of(table: pd.DataFrame, n_causes: int, *, is_whole: bool) -> str:
    """Word the worst ``ratio`` and ``shift``. Unless the table ``is_whole``, vouch for no more."""
    ratios, shifts, said = table["ratio"].dropna(), table["shift"].dropna(), []
    examined = "" if is_whole and len(ratios) == len(table) else " examined"
    if len(shifts) and shifts.abs().max() >= _NOTABLE_SHIFT:
        name = shifts.abs().idxmax()
        way = "raise" if shifts[name] > 0 else "lower"
        said.append(f"The repair would {way} {name} by about {_rounded(abs(shifts[name]))} sd.")
    if len(ratios) and ratios.max() >= _NOTABLE_RATIO:
        # The largest of many ratios that each rest on a few rows is large by chance.
        sure = ratios[
            (ratios >= _NOTABLE_RATIO) & (table["chance"][ratios.index] * len(ratios) < 0.05)
        ]
        name, verb = (sure.idxmax(), "is") if len(sure) else (ratios.idxmax(), "may be")
        size = _rounded(ratios[name])
        said.append(f"The interval of {name} {verb} about {size} times too narrow.")
    if said:
        return " ".join(said)
    if len(shifts) == len(table) == len(ratios):
        most = max(0.1, np.ceil(10 * shifts.abs().max()) / 10)
        which = " when the first cause is repaired" if n_causes > 1 else ""
        return f"No coefficient{examined} changes by more than {most:.1f} sd{which}."
    if not len(ratios):
        return "Whether the intervals are too narrow could not be estimated."
    widths = f"No interval{examined} is more than {_NOTABLE_RATIO} times too narrow"
    return f"{widths}, but a repair may still move the means." if n_causes else f"{widths}."


def _rounded(value: float) -> str:
    return f"{value:.1f}" if value < 10 else f"{value:.0f}"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ImpactResult(Result):
    """How far a model's misfit bears on each of its parameters.

    Attributes
    ----------
    verdict
        The consequence for the coefficients, or for the variables that were named.
    cause
        The title of the finding whose repair gives ``shift``, or an empty string.
    summed_within
        The groups, neighbourhoods or lags within which influences were summed, if any.
    headline
        The labels of the parameters that the verdict speaks of.
    table, influences, sensitivities
        What `summary`, `influence` and `prior_sensitivity` read.
    not_examined
        Why any value is NaN, and which variables were left out.
    notes
        What a reader must know to trust the numbers.
    random_seed
        Repeats the run.
    """

    verdict: str
    cause: str
    summed_within: str
    headline: tuple[str, ...]
    table: pd.DataFrame
    influences: pd.DataFrame
    sensitivities: pd.DataFrame
    not_examined: tuple[Omission, ...] = ()
    notes: tuple[str, ...] = ()
    random_seed: int

    def __post_init__(self) -> None:
        super().__post_init__()
        # They are saved as plain lists.
        object.__setattr__(self, "not_examined", tuple(Omission(*x) for x in self.not_examined))

    def summary(self) -> pd.DataFrame:
        """Return ``mean``, ``sd``, ``robust_sd``, ``ratio`` and ``shift`` for each parameter.

        ``ratio`` is ``robust_sd / sd``. ``shift`` is how far the first cause's repair would move
        the mean, in units of ``sd``.
        """
        return self.table.copy()

    def influence(self, count: int = 10, *, parameter: str | None = None) -> pd.DataFrame:
        """Return the observations or groups that sway the conclusions, the most influential first.

        ``change`` is how far leaving one out would move the mean of ``parameter``, in posterior sd.
        By default that is whichever parameter of the verdict it moves most.
        """
        if parameter is not None and parameter not in self.table.index:
            raise ValueError(
                f"parameter={parameter!r} is not in the summary. Use one of "
                f"{brief_list(list(self.table.index), 10)}."
            )
        table = self.influences
        table = table[table["parameter"].isin([parameter] if parameter else self.headline)]
        table = table.sort_values("change", key=np.abs, ascending=False, kind="stable")
        return table.drop_duplicates("label")[: whole_number("count", count)].reset_index(drop=True)

    def prior_sensitivity(self) -> pd.DataFrame:
        """Return ArviZ's power-scaling sensitivity to the top-level priors and to the likelihood.

        A ``prior`` above 0.05 is informative. With a ``likelihood`` above 0.05 too, they conflict.
        """
        return self.sensitivities.copy()

    def most_affected(self, count: int) -> pd.DataFrame:
        """Return up to ``count`` rows of the summary in its order, those of the verdict first."""
        table = self.table
        # On this scale a notable ratio and a notable shift are equal.
        harm = np.fmax(
            np.log(table["ratio"] + 1e-300) / np.log(_NOTABLE_RATIO),
            table["shift"].abs() / _NOTABLE_SHIFT,
        ).fillna(0)
        is_entry = ["[" in label for label in table.index]
        is_minor = ~table.index.isin(self.headline)
        order = np.lexsort((-harm, is_minor & is_entry, is_minor))
        return table.iloc[np.sort(order[:count])]

    def __str__(self) -> str:
        shown = self.most_affected(_MOST_PRINTED)
        digits = dict.fromkeys(("mean", "sd", "robust_sd"), "{:.3g}".format)
        digits |= {"ratio": "{:.2f}".format, "shift": "{:+.2f}".format}
        lines = [self.verdict, shown.to_string(formatters=digits)]
        if more := len(self.table) - len(shown):
            lines.append(f"{more} more in summary().")
        if self.summed_within:
            lines.append(f"robust_sd allows for dependence within {self.summed_within}.")
        if self.table["shift"].notna().any():
            lines.append(f"shift is for a repair of: {self.cause}.")
        if len(top := self.influence(3)):
            each = [f"{x.label} ({x.parameter} {x.change:+.2g} sd)" for x in top.itertuples()]
            lines.append(f"Most influential, if left out: {', '.join(each)}.")
        prior = self.sensitivities["prior"].reindex(self.headline)
        if sensitive := list(prior.index[prior > _SENSITIVE]):
            lines.append(f"Sensitive to the priors: {brief_list(sensitive)}.")
        lines += [f"Not estimated: {omission}" for omission in self.not_examined[:3]]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])
