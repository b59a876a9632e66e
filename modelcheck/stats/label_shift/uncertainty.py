"""Uncertainty of estimated class priors, and tests of whether they moved."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betaincinv

from modelcheck.runtime.arguments import Array
from modelcheck.stats.label_shift.estimators import solve_on_simplex
from modelcheck.stats.resampling.bootstrap_schemes import random_indices
from modelcheck.stats.resampling.permutations import random_membership


@dataclass(frozen=True)
class Mixture:
    """Features of the target rows, whose mean is a mixture of the validation classes' means."""

    target: Array
    validation: Array
    labels: Array

    @cached_property
    def classes(self) -> list[Array]:
        """The validation rows of each class."""
        return [self.validation[self.labels == i] for i in range(self.labels.max() + 1)]

    @cached_property
    def matrix(self) -> Array:
        """Column i is the mean of class i: for decisions, the confusion matrix."""
        return np.stack([rows.mean(axis=0) for rows in self.classes], axis=1)

    def priors(self) -> Array:
        """Return the mixing proportions that fit best."""
        return solve_on_simplex(self.matrix, self.target.mean(axis=0))

    def resampled_priors(self, size: int, rng: np.random.Generator) -> Array:
        """Solve again on ``size`` resamples of the target and of each validation class."""
        pairs = zip(self._matrices(size, rng), _means(self.target, size, rng), strict=True)
        return np.array([solve_on_simplex(matrix, mean) for matrix, mean in pairs])

    def gap(self, priors: Array) -> float:
        """Return the squared distance of the target's mean from the mixture with these priors."""
        return float(np.sum((self.target.mean(axis=0) - self.matrix @ priors) ** 2))

    def resampled_gaps(self, priors: Array, size: int, rng: np.random.Generator) -> Array:
        """Return `gap` for targets drawn from the validation classes with these priors."""
        n, chances = len(self.target), (priors / np.bincount(self.labels))[self.labels]
        means = rng.multinomial(n, chances / chances.sum(), size) @ self.validation / n
        return np.sum((means - self._matrices(size, rng) @ priors) ** 2, axis=1)

    def permuted_gaps(self, size: int, rng: np.random.Generator) -> Array:
        """Return `gap` at the validation shares, after dealing all rows out afresh."""
        n, m = len(self.target), len(self.validation)
        members = random_membership(rng, size, n, m).astype(float)
        sums = members[:, :n] @ self.target + members[:, n:] @ self.validation
        total = self.target.sum(axis=0) + self.validation.sum(axis=0)
        return np.sum((sums / n - (total - sums) / m) ** 2, axis=1)

    def _matrices(self, size: int, rng: np.random.Generator) -> Array:
        return np.stack([_means(rows, size, rng) for rows in self.classes], axis=-1)


def prior_intervals(priors: Array, draws: Array, n: int, ci_prob: float) -> tuple[Array, Array]:
    """Return percentile limits, but no narrower than Jeffreys's for n rows with known labels.

    Resampling alone would be certain that a class with no rows in the target has prior zero.
    """
    levels = np.array([1 - ci_prob, 1 + ci_prob]) / 2
    resampled = np.quantile(draws, levels, axis=0)
    known = betaincinv(n * priors + 0.5, n * (1 - priors) + 0.5, levels[:, None])
    limits = np.vstack([resampled, known, priors])
    return limits.min(axis=0), limits.max(axis=0)


def whitened(target: Array, validation: Array) -> tuple[Array, Array]:
    """Scale both sets by their pooled covariance, so that a squared gap is about chi-square."""
    n, m = len(target), len(validation)
    pooled = np.vstack([target, validation])
    pooled -= pooled.mean(axis=0)
    values, vectors = np.linalg.eigh(pooled.T @ pooled / (n + m - 1))
    # Probabilities sum to one, so at least one direction holds nothing but rounding error.
    kept = values > 1e-10 * values[-1]
    pooled = pooled @ (vectors[:, kept] / np.sqrt(values[kept] * (1 / n + 1 / m)))
    return pooled[:n], pooled[n:]


def _means(rows: Array, size: int, rng: np.random.Generator) -> Array:
    n = len(rows)
    chosen = random_indices(rng, n, size * n).reshape(size, n) + n * np.arange(size)[:, None]
    return np.bincount(chosen.ravel(), minlength=size * n).reshape(size, n).astype(float) @ rows / n
