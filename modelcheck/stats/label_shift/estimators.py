"""Estimators of class priors under label shift. Labels are codes from 0, and rows sum to one."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from modelcheck.runtime.arguments import Array

# A classifier's probabilities below this say nothing more than "no".
FLOOR = 1e-8
MOST_STEPS = 100


def reweight(probs: Array, ratios: Array) -> Array:
    """Multiply each class's probability by its ratio of priors, and renormalise."""
    weighted = probs * ratios
    return weighted / weighted.sum(axis=-1, keepdims=True)


def decisions(probs: Array) -> Array:
    """Mark the most probable class of each row, sharing ties equally."""
    best = probs == probs.max(axis=-1, keepdims=True)
    return best / best.sum(axis=-1, keepdims=True)


def solve_on_simplex(matrix: Array, target: Array) -> Array:
    """Minimise ``|matrix @ q - target|`` over q >= 0 that sum to one."""
    # On the simplex the residual is (matrix - target) @ q, which is linear in q. So the best
    # direction is found by non-negative least squares, with one more row to keep it off zero.
    residuals = matrix - target[:, None]
    system = np.vstack([residuals / (np.abs(residuals).max() or 1.0), np.ones(matrix.shape[1])])
    q = nnls(system, np.eye(len(system))[-1], maxiter=30 * len(system))[0]
    return q / q.sum()


@dataclass(frozen=True)
class Calibration:
    """The map from p to softmax(slope log p + offsets): bias-corrected temperature scaling."""

    slope: float
    offsets: Array

    def __call__(self, probs: Array) -> Array:
        """Return the calibrated probabilities."""
        return np.maximum(np.exp(self.log_probs(_floored_logs(probs))), 1e-100)

    def log_probs(self, logs: Array) -> Array:
        """Map log-probabilities to calibrated ones."""
        scores = self.slope * logs + self.offsets
        scores -= scores.max(axis=1, keepdims=True)
        return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


def fit_calibration(probs: Array, labels: Array) -> Calibration:
    """Minimise the log loss by damped Newton steps."""
    logs, (n, k) = _floored_logs(probs), probs.shape
    shares = np.bincount(labels, minlength=k) / n
    # One label in all is spread over the classes, so that the fit stays finite on separable data.
    targets = np.eye(k)[labels] * (1 - 1 / n) + shares / n
    fit = Calibration(0.0, np.log(shares))
    log_probs = fit.log_probs(logs)
    for _ in range(MOST_STEPS):
        probs = np.exp(log_probs)
        centred = logs - np.vecdot(probs, logs)[:, None]
        weighted = probs * centred
        gradient = np.r_[-np.vdot(targets, centred), probs.sum(axis=0) - n * shares]
        hessian = np.empty((k + 1, k + 1))
        hessian[0] = hessian[:, 0] = np.r_[np.vdot(weighted, centred), weighted.sum(axis=0)]
        # The added constant pins the sum of the offsets, which the loss leaves free.
        hessian[1:, 1:] = np.diag(probs.sum(axis=0)) - probs.T @ probs + 1
        step = np.linalg.solve(hessian + 1e-9 * np.eye(k + 1), gradient)
        gain, loss = gradient @ step, -np.vdot(targets, log_probs)
        for size in 0.5 ** np.arange(50):
            trial = Calibration(fit.slope - size * step[0], fit.offsets - size * step[1:])
            if gain < 1e-4:
                return trial
            log_probs = trial.log_probs(logs)
            if -np.vdot(targets, log_probs) <= loss - 0.1 * size * gain:
                break
        fit = trial
    return fit


def most_likely_priors(likelihoods: Array) -> Array:
    """Maximise Σ log(likelihoods @ q) over the simplex: the point to which EM converges.

    EM alone crawls when classes overlap or a prior is near zero, so each of its steps is followed
    by a Newton step that stays on the simplex.
    """
    n, k = likelihoods.shape
    q = np.full(k, 1 / k)
    for _ in range(MOST_STEPS):
        q = q * (likelihoods.T @ (1 / (likelihoods @ q))) / n
        scores = likelihoods / (likelihoods @ q)[:, None]
        # By concavity, the mean log-likelihood is within this of its maximum.
        if scores.mean(axis=0).max() - 1 < 1e-6:
            break
        # The quadratic model of the log-likelihood at q' is -|scores @ q' - 2|² / 2.
        residuals = scores - 2
        values, vectors = np.linalg.eigh(residuals.T @ residuals)
        root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
        step = solve_on_simplex(root, np.zeros(k)) - q
        change = scores @ step
        for size in 0.999 * 0.5 ** np.arange(30):
            if np.log1p(size * change).sum() >= 0.1 * size * change.sum():
                q = q + size * step
                break
    return q


def em_features(target: Array, validation: Array, shares: Array) -> tuple[Array, Array]:
    """Run EM on calibrated probabilities, and return both sets' scaled posteriors at its answer.

    EM ends where the target's mean posterior equals q. If calibration is perfect, q is also the
    mean posterior of the validation classes mixed in proportions q. Matching those two means gives
    the same answer then, and stays consistent when calibration is not perfect, as EM does not.
    """
    n, k = target.shape
    # One more row for each class keeps a class that EM has emptied in the equations.
    q = (n * most_likely_priors(target / shares) + 1) / (n + k)
    return reweight(target, q / shares) / np.sqrt(q), reweight(validation, q / shares) / np.sqrt(q)


def _floored_logs(probs: Array) -> Array:
    return np.log(np.maximum(probs, FLOOR))
