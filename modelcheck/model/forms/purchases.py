"""Each customer's recency and frequency."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from modelcheck.model.batched.functions import OnBatches
from modelcheck.model.forms.base import Form, Known, Replicable, Scoring
from modelcheck.model.outcome import Support
from modelcheck.model.restated.purchases import Purchases
from modelcheck.runtime.arguments import Array
from modelcheck.stats.purchases import unit_of
from modelcheck.stats.scores.normal import Scores

_OTHER_MODEL = "Try another purchase model, covariates, or a model for each segment of customers."


class Customers(Form):
    """The frequency is scored in its own distribution, and the recency given the frequency."""

    distributions = (Purchases,)
    advice: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("location", "dispersion", "skew", "tails", "shape"), _OTHER_MODEL),
        **dict.fromkeys(("mean", "spread", "rounding", "correlated outcomes"), _OTHER_MODEL),
        "outliers": "Check those customers, who may be resellers or shared accounts.",
    }

    def support(self, known: Known) -> Support:
        return Support.CONTINUOUS

    def replicable(self, known: Known, y: Array, rng: np.random.Generator) -> Replicable:
        """Record times as the data do: in continuous time no one buys at the very last moment."""
        op, inputs = self.dist.owner.op, self.dist.owner.inputs
        times, age = y[..., 0][y[..., 1] > 0], known(inputs[-1])
        unit = unit_of(times if age is None else np.append(times, age))
        if op.unit or not unit:
            return Replicable(self.dist)
        note = (
            f"The times in {{name}} come in steps of {unit:.3g}, so replicates are rounded alike. "
            "The model is for continuous time, in which one step may hold several purchases."
        )
        rounded = Purchases(op.written, op.law, unit).make_node(*inputs).default_output()
        return Replicable(rounded, note=note)

    def scoring(self, value: Variable) -> Scoring:
        op = self.dist.owner.op
        arguments = (value, pt.constant(op.unit), *op.dist_params(self.dist.owner))
        intervals = OnBatches(op.law.intervals, (value.ndim, value.ndim))
        value, unit, *parameters = (x.astype("float64") for x in arguments)
        parameters = [pt.atleast_Nd(x, n=value.ndim - 1) for x in parameters]
        return Scoring(Scores.from_cdf, intervals(value, unit, *parameters))
