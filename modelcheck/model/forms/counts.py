"""Counts, successes out of some trials, and yes or no."""

from collections.abc import Mapping
from typing import ClassVar

import pymc as pm
from pytensor.graph import Variable

from modelcheck.model.forms.base import Form, Known, Scoring
from modelcheck.model.internals import is_a
from modelcheck.model.outcome import Support
from modelcheck.stats.scores.distributions import (
    beta_binomial_scores,
    negative_binomial_scores,
    poisson_scores,
)


class Counts(Form):
    """Whole numbers from zero up."""

    distributions = (pm.Poisson, pm.NegativeBinomial, pm.DiscreteWeibull, pm.HyperGeometric)
    advice: ClassVar[Mapping[str, str]] = {
        "tails": "Try a count likelihood with a longer tail, such as a negative binomial.",
        "outliers": "Check those observations, or try a count likelihood with a longer tail.",
        "skew": "Try another count likelihood, or an effect for each observation.",
    }

    def support(self, known: Known) -> Support:
        return Support.COUNTS

    def univariate_scoring(self, value: Variable) -> Scoring | None:
        """Take a short cut to what ``pm.logcdf`` gives, where one is several times as fast."""
        if not is_a(self.dist, pm.Poisson, pm.NegativeBinomial):
            return super().univariate_scoring(value)
        parameters = self.dist.owner.op.dist_params(self.dist.owner)
        convert = poisson_scores if is_a(self.dist, pm.Poisson) else negative_binomial_scores
        return Scoring(convert, [value, *(x.astype("float64") for x in parameters)])


class Successes(Form):
    """Successes out of a number of trials. With one trial in every row they are binary."""

    distributions = (pm.Binomial, pm.BetaBinomial)
    advice: ClassVar[Mapping[str, str]] = {
        "tails": "Try a beta-binomial likelihood, or an effect for each observation.",
        "outliers": "Check those observations, or try a beta-binomial likelihood.",
        "skew": "Try a beta-binomial likelihood, or another link function.",
    }

    def support(self, known: Known) -> Support:
        trials = known(self.dist.owner.op.dist_params(self.dist.owner)[0])
        return Support.BINARY if trials is not None and trials.max() <= 1 else Support.COUNTS

    def univariate_scoring(self, value: Variable) -> Scoring | None:
        """PyMC has the beta-binomial's distribution function only for one value at a time."""
        if not is_a(self.dist, pm.BetaBinomial):
            return super().univariate_scoring(value)
        parameters = self.dist.owner.op.dist_params(self.dist.owner)
        return Scoring(beta_binomial_scores, [value, *(x.astype("float64") for x in parameters)])


class Binary(Form):
    """Yes or no."""

    distributions = (pm.Bernoulli,)
    advice: ClassVar[Mapping[str, str]] = {
        "outliers": "Check those observations, or allow for a few answers that were miscoded.",
    }

    def support(self, known: Known) -> Support:
        return Support.BINARY
