"""Rows of several values, reduced to values that each have a univariate distribution."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from modelcheck.model.forms.base import Form, Known
from modelcheck.model.outcome import Support
from modelcheck.runtime.arguments import Array


class _Rows(Form):
    @property
    def parameters(self) -> list[Variable]:
        return self.dist.owner.op.dist_params(self.dist.owner)

    def support(self, known: Known) -> Support:
        return Support.CONTINUOUS


class NormalRows(_Rows):
    """Normal rows, or one long normal vector such as a marginal Gaussian process."""

    distributions = (pm.MvNormal,)

    def univariate(self, value: Variable) -> tuple[Variable, Variable]:
        mean, cov = self.parameters
        return pm.Normal.dist(), _whitened(mean, cov, value)

    def training_rows_needed(self, n: int) -> int:
        return n if self.dist.ndim == 1 else 0

    def given_first(self, training: Array) -> Variable:
        (mean, cov), n = self.parameters, len(training)
        mean, root = pt.broadcast_to(mean, cov.shape[:1]), pt.linalg.cholesky(cov)
        white = pt.linalg.solve_triangular(root[:n, :n], training - mean[:n], lower=True)
        return pm.MvNormal.dist(mean[n:] + root[n:, :n] @ white, chol=root[n:, n:])


class KroneckerRows(_Rows):
    """A normal vector on a grid, whose covariance is a product over the grid's axes plus noise."""

    distributions = (pm.KroneckerNormal,)

    def mean(self, value: Variable) -> Variable:
        return pt.broadcast_to(self.parameters[0], value.shape)

    def univariate(self, value: Variable) -> tuple[Variable, Variable]:
        """Whiten by the symmetric root, which needs only the factors' own eigenvectors."""
        mean, sigma, *factors = self.parameters
        values, vectors = zip(*map(pt.linalg.eigh, factors), strict=True)
        spread = pt.sqrt(pt.maximum(pm.math.kron_diag(*values), 0) + sigma**2)
        columns = (value - mean).reshape((-1, value.shape[-1])).T
        rotated = pm.math.kron_dot([x.T for x in vectors], columns) / spread[:, None]
        return pm.Normal.dist(), pm.math.kron_dot(vectors, rotated).T.reshape(value.shape)


class StudentRows(_Rows):
    """Rows of Student's t, whose whitened values share one scale."""

    distributions = (pm.MvStudentT,)

    def univariate(self, value: Variable) -> tuple[Variable, Variable]:
        nu, mean, scale = self.parameters
        return pm.StudentT.dist(nu[..., None]), _whitened(mean, scale, value)


class Multinomial(_Rows):
    """Counts with a fixed total, each of which is binomial."""

    distributions = (pm.Multinomial,)
    fixed_totals = True

    def support(self, known: Known) -> Support:
        totals = known(self.parameters[0])
        return Support.BINARY if totals is not None and totals.max() <= 1 else Support.COUNTS

    @property
    def predictor_inputs(self) -> list[Variable]:
        # Each total is the sum of its row, in the data and in every replicate alike.
        return self.parameters[1:]

    def univariate(self, value: Variable) -> tuple[Variable, Variable]:
        n, p = self.parameters
        return pm.Binomial.dist(n[..., None], p), value


class Dirichlet(_Rows):
    """Shares of a whole, each of which is beta."""

    distributions = (pm.Dirichlet,)

    def univariate(self, value: Variable) -> tuple[Variable, Variable]:
        [a] = self.parameters
        return pm.Beta.dist(a, a.sum(axis=-1, keepdims=True) - a), value


def _whitened(mean: Variable, cov: Variable, value: Variable) -> Variable:
    return pt.linalg.solve_triangular(pt.linalg.cholesky(cov), value - mean, lower=True, b_ndim=1)
