"""Independent values with a density."""

import pymc as pm
from pytensor.graph import Variable
from pytensor.tensor.random.op import RandomVariable

from modelcheck.model.forms.base import Form, Known, Scoring
from modelcheck.model.internals import CustomDistRV, is_a
from modelcheck.model.outcome import Support
from modelcheck.stats.scores.distributions import student_scores
from modelcheck.stats.scores.normal import Scores


class Continuous(Form):
    """One of PyMC's plain continuous distributions."""

    @classmethod
    def matches(cls, dist: Variable) -> bool:
        # A user's own distribution is of floating type unless told otherwise, even for counts.
        own = is_a(dist, CustomDistRV, pm.Simulator)
        return is_a(dist, RandomVariable) and dist.dtype.startswith("float") and not own

    def support(self, known: Known) -> Support:
        return Support.CONTINUOUS

    @property
    def may_have_atoms(self) -> bool:
        return False

    def univariate_scoring(self, value: Variable) -> Scoring | None:
        """Take a short cut to what ``pm.logcdf`` gives, where one is several times as fast."""
        parameters = self.dist.owner.op.dist_params(self.dist.owner)
        if is_a(self.dist, pm.Normal):
            mu, sigma = parameters
            return Scoring(Scores.from_normal, [(value - mu) / sigma])
        if is_a(self.dist, pm.StudentT):
            nu, mu, sigma = parameters
            return Scoring(student_scores, [(value - mu) / sigma, nu.astype("float64")])
        return super().univariate_scoring(value)
