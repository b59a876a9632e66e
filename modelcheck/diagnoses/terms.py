"""The covariates as terms of a linear predictor, which a missing term would multiply."""

from dataclasses import dataclass

import numpy as np

from modelcheck.diagnoses.base import Context
from modelcheck.model.design.covariate import Covariate, Standing
from modelcheck.model.design.groupings import MOST_FACTOR_LEVELS
from modelcheck.model.design.times import Timeline
from modelcheck.runtime.arguments import Array

# Beyond this many sd a value is drawn in, so that no single row decides a product.
_FARTHEST = 4.0


@dataclass(frozen=True, eq=False)
class Term:
    """A covariate as centred ``columns`` (k, n): one for numbers, or one for each level.

    A change of ``unit`` in the covariate is a change of one in a single column. If it
    ``is_parameter``, the covariate is the sensitivity of the fitted values to one.
    """

    covariate: Covariate
    columns: Array
    unit: float = 1.0
    is_parameter: bool = False

    @classmethod
    def of(cls, covariate: Covariate) -> "Term":
        x = covariate.numbers
        if x is None and len(covariate.labels) > 2:
            dummies = covariate.bins.codes == np.arange(len(covariate.labels))[:, None]
            centred = dummies - dummies.mean(axis=1, keepdims=True)
            return cls(covariate, centred / centred.std(axis=1, keepdims=True))
        numbers = covariate.bins.codes if x is None else x
        standard = (numbers - numbers.mean()) / numbers.std()
        if x is not None:
            standard = np.clip(standard, -_FARTHEST, _FARTHEST)
        return cls(covariate, (standard - standard.mean())[None], float(numbers.std()))

    @property
    def name(self) -> str:
        return self.covariate.name


def terms_of(context: Context) -> list[Term]:
    """Return the numeric covariates, the factors of few levels, and the time."""
    return context.once("terms", _terms)


def guess_among(*covariates: Covariate) -> str:
    """Name any of some covariates whose place in the verdict is a guess."""
    return ", ".join(c.name for c in covariates if c.standing is Standing.GUESSED)


def _terms(context: Context) -> list[Term]:
    design = context.design
    named = {name for pair in design.pairs for name in pair} | {x for x, _ in design.slopes}
    terms = [
        Term.of(c)
        for c in design.covariates
        if c.numbers is not None or len(c.labels) <= MOST_FACTOR_LEVELS or c.name in named
    ]
    time = design.timeline
    if isinstance(time, Timeline) and time.series.any() and design.unasked and np.ptp(time.times):
        own = Term.of(Covariate(time.name, time.times, standing=time.standing))
        if not any(
            is_alike(own.columns[0], term.columns[0]) for term in terms if len(term.columns) == 1
        ):
            terms = [*(term for term in terms if term.name != time.name), own]
    return terms


def is_alike(a: Array, b: Array, least: float = 0.999) -> bool:
    """Say whether two centred columns are nearly multiples of each other."""
    return bool((a @ b) ** 2 >= least**2 * (a @ a) * (b @ b))
