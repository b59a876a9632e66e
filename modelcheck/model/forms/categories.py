"""One of several categories, with or without an order."""

from collections.abc import Mapping
from typing import ClassVar

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from modelcheck.model.forms.base import Form, Known, Scoring
from modelcheck.model.graph.nodes import value_ancestors
from modelcheck.model.internals import Op, is_a, made_by
from modelcheck.model.outcome import Support
from modelcheck.stats.scores.normal import Scores

_THRESHOLD_LINKS = (Op.SIGMOID, Op.SOFTPLUS, Op.ERF, Op.ERFC, Op.ERFCX)


class Categories(Form):
    """What both sorts share."""

    distributions = (pm.Categorical,)
    advice: ClassVar[Mapping[str, str]] = {
        "outliers": "Check those observations, or allow for a few answers that were miscoded.",
    }

    @property
    def probabilities(self) -> Variable:
        """Each category's chance, along the last axis."""
        return self.dist.owner.op.dist_params(self.dist.owner)[0]

    def _chance_of(self, marked: Variable) -> Variable:
        return (self.probabilities * marked).sum(axis=-1)

    @property
    def _numbers(self) -> Variable:
        return pt.arange(self.probabilities.shape[-1])


class Ordered(Categories):
    """Categories that are cut from one scale by thresholds, as in ``pm.OrderedLogistic``."""

    @classmethod
    def matches(cls, dist: Variable) -> bool:
        """PyMC draws both sorts alike, so look at how the chances are made, nearest step first."""
        if not is_a(dist, pm.Categorical):
            return False
        steps = list(value_ancestors([dist]))
        links = [x for x in steps if made_by(x, Op.SOFTMAX, Op.LOG_SOFTMAX, *_THRESHOLD_LINKS)]
        if links:
            return made_by(links[0], *_THRESHOLD_LINKS)
        # Any other distribution function shows in the differences between its neighbouring values.
        return any(
            made_by(x, Op.SUBTRACT)
            and all(made_by(side, Op.SLICE) for side in x.owner.inputs)
            and len({side.owner.inputs[0] for side in x.owner.inputs}) == 1
            for x in steps
        )

    def support(self, known: Known) -> Support:
        return Support.ORDERED

    def univariate_scoring(self, value: Variable) -> Scoring:
        numbers, own = self._numbers, value[..., None]
        return Scoring(
            Scores.from_cdf, [self._chance_of(numbers <= own), self._chance_of(numbers < own)]
        )


class Nominal(Categories):
    """Categories whose numbers mean nothing."""

    def support(self, known: Known) -> Support:
        return Support.NOMINAL

    def univariate_scoring(self, value: Variable) -> Scoring:
        """Order each row's categories from the likeliest down, so a high score is a surprise."""
        chances, own = (
            self.probabilities,
            self._chance_of(pt.eq(self._numbers, value[..., None]))[..., None],
        )
        # Chances that are equal but for rounding share one interval.
        through, before = chances >= own * (1 - 1e-6), chances > own * (1 + 1e-6)
        return Scoring(Scores.from_cdf, [self._chance_of(through), self._chance_of(before)])
