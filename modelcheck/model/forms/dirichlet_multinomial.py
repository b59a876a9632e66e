"""Overdispersed counts with a fixed total, each of which is beta-binomial."""

import pymc as pm
from pytensor.graph import Variable

from modelcheck.model.forms.base import Form, Known
from modelcheck.model.outcome import Support


class DirichletMultinomial(Form):
    distributions = (pm.DirichletMultinomial,)
    fixed_totals = True

    def support(self, known: Known) -> Support:
        return Support.COUNTS

    @property
    def predictor_inputs(self) -> list[Variable]:
        return self.dist.owner.op.dist_params(self.dist.owner)[1:]

    def univariate(self, value: Variable) -> tuple[Variable, Variable]:
        n, a = self.dist.owner.op.dist_params(self.dist.owner)
        others = a.sum(axis=-1, keepdims=True) - a
        return pm.BetaBinomial.dist(n=n[..., None], alpha=a, beta=others), value
