"""A model as a penalised regression of its normal scores, and the same with one repair.

Each repair returns the step of the model's own coordinates. The step without any repair is taken
from it afterwards, so that most of the error of the linearisation cancels.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.sparse.linalg import spsolve
from scipy.special import gammaln

from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments.working import Working
from modelcheck.stats.scores.normal import Scores

_ROUNDS = 15
# In units of the posterior's variance. It only settles what neither data nor prior can.
_RIDGE = 1e-8
_VARIANCE_RATIOS = np.geomspace(0.01, 1000, 50)
_DEGREES_OF_FREEDOM = np.geomspace(1, 100, 25)
# One parameter of a distribution is fitted well enough to this many rows.
_MOST_ROWS = 5000


@dataclass(frozen=True)
class LinearFit:
    """Residuals ``z`` (n,), which a step lowers by ``dense`` and then ``effects`` times the step.

    Attributes
    ----------
    dense, effects
        Columns (n, k), and sparse ones (n, effects).
    pull, precision
        The gradient and the curvature of the log prior, in all the coordinates.
    carrier
        How far each score moves with the linear predictor, (n,).
    intervals
        For counts, categories and censored values, the intervals that the scores stand for.
    """

    z: Array
    dense: Array
    effects: sparse.csr_array
    pull: Array
    precision: sparse.csr_array
    carrier: Array
    intervals: Working | None = None

    def left(self, step: Array) -> Array:
        """Return the residuals after a step."""
        k = self.dense.shape[1]
        return self.z - self.dense @ step[:k] - self.effects @ step[k:]

    def step(self) -> Array:
        """Return the step to the mode."""
        across = sparse.csr_array(self.effects.T @ self.dense)
        blocks = [
            [sparse.csr_array(self.dense.T @ self.dense), across.T],
            [across, self.effects.T @ self.effects],
        ]
        ridge = _RIDGE * sparse.eye_array(len(self.pull))
        score = np.concatenate([self.z @ self.dense, self.effects.T @ self.z]) + self.pull
        matrix = sparse.block_array(blocks) + self.precision + ridge
        return np.atleast_1d(spsolve(matrix.tocsc(), score))

    def times(self, matrix: sparse.sparray) -> "LinearFit":
        """Transform the rows."""
        return replace(
            self, z=matrix @ self.z, dense=matrix @ self.dense, effects=matrix @ self.effects
        )

    def with_columns(self, columns: sparse.csr_array, precision: float) -> "LinearFit":
        """Add coordinates at the end, with a normal prior."""
        count = columns.shape[1]
        return replace(
            self,
            effects=sparse.hstack([self.effects, columns], format="csr"),
            pull=np.pad(self.pull, (0, count)),
            precision=sparse.block_diag([self.precision, precision * sparse.eye_array(count)]),
        )


def with_terms(fit: LinearFit, columns: Array) -> Array:
    """Add ``columns`` (k, n) to the linear predictor."""
    columns = columns * fit.carrier
    columns = columns / (np.linalg.norm(columns, axis=1, keepdims=True) + 1e-300)
    wider = fit.with_columns(sparse.csr_array(columns.T), 0.0)
    step = wider.step()
    # An interval's information changes as it moves, so a large term takes several steps.
    for _ in range(_ROUNDS if fit.intervals else 0):
        assert fit.intervals is not None
        first = information_of(fit.intervals.scores)
        moved = (fit.z - wider.left(step)) / np.sqrt(first)
        scores = fit.intervals.mapped(partial(np.add, -moved)).scores
        now = information_of(scores)
        z = (moved + scores.mean[0] / now) * np.sqrt(first)
        before, step = step, with_weights(replace(wider, z=z), now / first)
        if np.abs(step - before).max() < 0.02:
            break
    return step[: len(fit.pull)]


def information_of(scores: Scores) -> Array:
    """Return what each interval of one data set says of the location, where a point says 1."""
    return np.clip(scores.mean[0] ** 2 - scores.square[0], 1e-3, 1)


def with_varying(fit: LinearFit, groups: Array, column: Array) -> Array:
    """Give each group a normal effect on ``column``, with the variance that is most likely."""
    x, n = column * fit.carrier, len(groups)
    columns = sparse.csr_array((x, (np.arange(n), groups)))
    information, size = np.bincount(groups, x * x), len(fit.pull)
    precision = information.mean()
    for _ in range(_ROUNDS):
        wider = fit.with_columns(columns, precision)
        step = wider.step()
        new = step[size:]
        # MacKay's update, which counts only the share of each effect that the data determine.
        informed = (information / (information + precision)).sum()
        noise = np.square(wider.left(step)).sum() / max(n - informed, 1)
        before, precision = precision, noise * informed / (new @ new + 1e-300)
        precision = np.clip(precision, *information.mean() / _VARIANCE_RATIOS[[-1, 0]])
        if abs(np.log(precision / before)) < 0.1:
            break
    return step[:size]


def with_weights(fit: LinearFit, weights: Array) -> Array:
    """Multiply each row's information by its weight."""
    return fit.times(sparse.diags_array(np.sqrt(weights))).step()


def with_heavy_tails(fit: LinearFit) -> Array:
    """Let the residuals follow Student's t, by iterated weights."""
    step, variance = fit.step(), np.median(fit.z**2) + 1e-12
    nu = _DEGREES_OF_FREEDOM[:, None]
    constant = gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(nu) / 2
    for _ in range(_ROUNDS):
        squares = fit.left(step) ** 2
        some, scales = squares[:: -(-len(squares) // _MOST_ROWS)], np.full(nu.shape, variance)
        for _ in range(5):
            scales = np.mean(some * (nu + 1) / (nu + some / scales), axis=1, keepdims=True)
        density = constant - np.log(scales) / 2 - (nu + 1) / 2 * np.log1p(some / (scales * nu))
        best = density.sum(axis=1).argmax()
        freedom, variance = nu[best, 0], scales[best, 0]
        before, step = step, with_weights(fit, (freedom + 1) / (freedom * variance + squares))
        if np.abs(step - before).max() < 0.02:
            break
    return step


def with_autoregression(fit: LinearFit, series: tuple[Array, ...]) -> Array:
    """Let each residual follow the one before it in its series, by iterated least squares."""
    n, step = len(fit.z), fit.step()
    later, earlier = (np.concatenate([x[s] for x in series]) for s in (slice(1, None), slice(-1)))
    before = sparse.csr_array((np.ones(len(later)), (later, earlier)), (n, n))
    for _ in range(4):
        z = fit.left(step)
        rho = np.clip(z[later] @ z[earlier] / (z[earlier] @ z[earlier] + 1e-300), -0.97, 0.97)
        own = np.full(n, np.sqrt(1 - rho**2))
        own[later] = 1
        whitener = sparse.diags_array(own) - rho * before
        step = fit.times(whitener / np.std(whitener @ z)).step()
    return step


def negative_binomial(fit: LinearFit, y: Array, mean: Array) -> Array:
    """Refit counts with a free dispersion. ``fit`` has the columns of the log of the ``mean``."""
    step, some = np.zeros(len(fit.pull)), slice(None, None, -(-len(y) // _MOST_ROWS))
    for _ in range(_ROUNDS):
        moved = fit.z - fit.left(step)
        mu = mean * np.exp(moved)
        found = minimize_scalar(_count_loss, bounds=(-6, 10), args=(y[some], mu[some]))
        weights = mu / (1 + mu * np.exp(-found.x))
        change = with_weights(replace(fit, z=moved + y / mu - 1), weights) - step
        # No row's mean may move by more than a factor e at once.
        step = step + change / max(1.0, np.abs(fit.z - fit.left(change)).max())
        if np.abs(change).max() < 0.02:
            break
    return step


def _count_loss(log_size: float, y: Array, mu: Array) -> float:
    size = np.exp(log_size)
    terms = gammaln(y + size) - gammaln(size) - size * np.log1p(mu / size) - y * np.log(size + mu)
    return -float(terms.sum())
