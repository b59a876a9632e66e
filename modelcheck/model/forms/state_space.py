"""Linear Gaussian state-space models, which are scored on their filter's innovations."""

from collections.abc import Mapping
from typing import ClassVar

import pymc as pm
from pytensor.graph import Variable

from modelcheck.model.forms.series import Series
from modelcheck.model.restated.state_space import StateSpace
from modelcheck.runtime.arguments import Array

_NORMAL_ONLY = "The filter allows only normal noise. Transform the series, or "


class Filtered(Series):
    """One series or several, whose innovations at each time are whitened in their order."""

    distributions = (StateSpace,)
    advice: ClassVar[Mapping[str, str]] = {
        "serial dependence": "Add an autoregressive, moving-average or seasonal component.",
        "outliers": "Check those observations, and mark any that are wrong as missing.",
        "tails": _NORMAL_ONLY + "add regressors for the largest shocks.",
        "skew": _NORMAL_ONLY + "add regressors for the largest shocks.",
    }

    @property
    def predictor_inputs(self) -> list[Variable]:
        """Those of c, d, T, Z, W and H that change with time."""
        return [x for x in self.dist.owner.inputs[3:9] if not x.broadcastable[0]]

    @property
    def n_initial(self) -> int:
        return self.dist.owner.op.n_initial

    def missing(self, y: Array) -> Array | None:
        gaps = y == self.dist.owner.op.fill
        return gaps if gaps.any() else None

    def training_rows_needed(self, n: int) -> None:
        return None

    def started_from(self, value: Variable) -> Variable:
        return self.dist.owner.op(value, *self.dist.owner.inputs[1:])

    def mean(self, value: Variable) -> Variable:
        return self.dist.owner.op.filtered(value, self.dist.owner.inputs)[0]

    def univariate(self, value: Variable) -> tuple[Variable, Variable]:
        return pm.Normal.dist(), self.dist.owner.op.filtered(value, self.dist.owner.inputs)[1]

    def filtered_terms(self, value: Variable) -> Variable:
        return self.dist.owner.op.terms(value, self.dist.owner.inputs)
