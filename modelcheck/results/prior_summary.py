"""What a prior implies for one variable, and which part of it is to blame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from modelcheck.results.base import Result
from modelcheck.results.text import brief_list, describe_span
from modelcheck.stats.prior_width import NEAR_CERTAIN

# The share of the replicates in the printed range, and that of a prior outside its limits.
CENTRAL, OUTSIDE = 0.9, 0.01


class Shortfall(NamedTuple):
    """The central 99% of a prior that is too narrow, and the value that the data need.

    ``element`` is the index of a vector's worst element. ``needed`` is None if it is not known.
    """

    name: str
    element: str
    low: float
    high: float
    needed: float | None

    def __str__(self) -> str:
        what = f"{self.name}[{self.element}]" if self.element else "it"
        need = "a value beyond that" if self.needed is None else f"about {self.needed:.4g}"
        return f"{what} lies in {describe_span(self.low, self.high)}, and the data need {need}"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PriorSummary(Result):
    """What the prior implies for one variable.

    Attributes
    ----------
    low, high, data_low, data_high
        The central 90% of the prior's values, and the data's range. Where ``category`` is not None,
        they are instead the share of that category in a data set.
    impossible
        The share of the prior's data sets that overflow, or that the likelihood rules out.
    wrong_side
        The share of its values across zero from the data, if all of those lie on one side.
    piled
        For yes or no and for categories, the share of chances piled near 0 and 1; otherwise None.
    is_too_wide, too_wide
        Whether it is orders of magnitude too wide, whatever the p-value, and the priors to blame.
    is_rejected, shortfalls
        Whether the check rejected this variable, and if so each prior that is too narrow.
    unnamed
        Why a prior that is to blame may have gone unnamed, or an empty string.
    """

    variable: str
    low: float
    high: float
    data_low: float
    data_high: float
    category: int | None = None
    impossible: float
    wrong_side: float
    piled: float | None = None
    is_too_wide: bool
    too_wide: tuple[str, ...] = ()
    is_rejected: bool
    shortfalls: tuple[Shortfall, ...] = ()
    unnamed: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        # They are saved as plain lists.
        object.__setattr__(self, "shortfalls", tuple(Shortfall(*x) for x in self.shortfalls))

    @property
    def too_narrow(self) -> tuple[str, ...]:
        """The parameters whose priors keep the model from the data."""
        return tuple(shortfall.name for shortfall in self.shortfalls)

    @property
    def advice(self) -> str:
        """What to change, or an empty string."""
        steps = []
        if self.too_narrow:
            steps.append(f"Widen or move {_priors(self.too_narrow)}; check the data's units too.")
        if self.is_too_wide:
            goal = f"the range of {self.variable} is one that you could believe"
            if self.piled is not None:
                goal = "few chances are near 0 or 1, as with an sd of 1.5 in the log-odds"
            steps.append(f"Narrow {_priors(self.too_wide)} until {goal}.")
        if self.is_rejected and not steps:
            wider = "Widen or move the priors. If that fails, fit" if self.unnamed else "Fit"
            steps.append(f"{wider} the model, and check its likelihood with the default kind.")
        if self.impossible >= OUTSIDE and not self.is_too_wide:
            steps.append("Keep the likelihood's parameters valid, by bounded priors or a link.")
        return " ".join(steps)

    @property
    def lines(self) -> list[str]:
        """The range, the impossible values, and any fault, each as a sentence."""
        return [self._range, *self._impossible, *self._faults]

    @property
    def _range(self) -> str:
        if self.category is not None:
            return (
                f"In {CENTRAL:.0%} of the prior's data sets, {self.low:.0%} to {self.high:.0%} of "
                f"{self.variable} is coded {self.category}; in the data, {self.data_low:.0%} is."
            )
        data = describe_span(self.data_low, self.data_high)
        if np.isfinite([self.low, self.high]).all():
            span = f"{'in' if self.high > self.low else 'at'} {describe_span(self.low, self.high)}"
        else:
            span = "in a range that overflows"
        return f"The prior puts {CENTRAL:.0%} of {self.variable} {span}; the data span {data}."

    @property
    def _impossible(self) -> list[str]:
        found = []
        if self.impossible:
            found.append(
                f"{_percent(self.impossible)} of its data sets are impossible: they overflow, or "
                "have values or parameters that the likelihood does not allow."
            )
        if self.wrong_side:
            side = "negative" if self.data_high > 0 else "positive"
            found.append(f"{_percent(self.wrong_side)} of its values are {side}; no datum is.")
        return found

    @property
    def _faults(self) -> list[str]:
        found = [f"The prior of {x.name} is too narrow: {x}." for x in self.shortfalls]
        if self.is_too_wide:
            how = "by orders of magnitude"
            if self.piled is not None:
                how = f"so that {self.piled:.0%} of chances pile within {NEAR_CERTAIN} of 0 and 1"
            found.append(f"Too wide, {how}: {_priors(self.too_wide)}.")
        if self.is_rejected and not found and not self.unnamed:
            found.append("No one prior is to blame: widening any would fit the data little better.")
        return [*found, self.unnamed] if self.unnamed else found

    def __str__(self) -> str:
        return "\n".join([*self.lines, *([f"Next: {self.advice}"] if self.advice else [])])


def prior_verdict(priors: Sequence[PriorSummary]) -> str:
    """Word the outcome of a check of the prior."""
    wide = [x.variable for x in priors if x.is_too_wide]
    rejected = [x.variable for x in priors if x.is_rejected and (x.shortfalls or not x.is_too_wide)]
    sentences = [f"The prior does not fit {brief_list(rejected)}."] if rejected else []
    sentences += [f"The prior is far too wide for {brief_list(wide)}."] if wide else []
    fine = f"No misfit found between the prior and {brief_list([x.variable for x in priors])}."
    return " ".join(sentences) or fine


def prior_details(
    priors: Sequence[PriorSummary], flagged: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Return the listed and the closing lines, given the titles of the flagged findings."""
    closing = [f"Seen in: {brief_list(list(dict.fromkeys(flagged)))}."] if flagged else []
    closing += dict.fromkeys(f"Next: {x.advice}" for x in priors if x.advice)
    return [line for x in priors for line in x.lines], closing


def _priors(names: Sequence[str]) -> str:
    if not names:
        return "the priors"
    return f"the prior{'s' * (len(names) > 1)} of {brief_list(list(names))}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "Under 1%"
