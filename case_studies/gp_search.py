"""Gaussian process regression in one dimension, and a greedy search over its kernels by BIC.

A kernel is a sum of products of four base kernels. With d = x - x', and x and y standardised:

    WN   1 if x = x', else 0                        noise
    SE   exp(-d² / 2l²)                             smooth change
    PER  exp(-2 sin²(πd / p) / l²)                  a cycle
    LIN  (x - c)(x' - c)                            a trend, or an amplitude that grows

Each product has a variance of its own, and a unit constant allows for the series' level.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize, signal

type Structure = tuple[tuple[str, ...], ...]

N_PARAMETERS = {"WN": 0, "SE": 1, "PER": 2, "LIN": 1}
# Periods are found to a fraction of a percent, so the optimiser sees them magnified.
PERIOD_UNIT = 0.02
JITTER = 1e-6


@dataclass(frozen=True)
class Fit:
    """A kernel, with each product's log variance and then its factors' parameters in ``theta``."""

    x: np.ndarray
    y: np.ndarray
    structure: Structure
    theta: np.ndarray
    bic: float = np.inf

    def __str__(self) -> str:
        return " + ".join(sorted("×".join(sorted(product)) for product in self.structure))

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and covariance of new observations at ``x``, noise included."""
        n, both = len(self.x), _standardised(np.concatenate([self.x, x]), self.x)
        joint, _ = covariance(self.structure, self.theta, Inputs.of(both))
        gain = linalg.solve(joint[:n, :n], joint[:n, n:], assume_a="pos").T
        mean = self.y.mean() + gain @ (self.y - self.y.mean())
        return mean, self.y.var() * (joint[n:, n:] - gain @ joint[:n, n:])


@dataclass(frozen=True)
class Inputs:
    """Points and their distinct distances, which are few where the series has a regular step."""

    x: np.ndarray
    distances: np.ndarray
    index: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> "Inputs":
        distances, index = np.unique(np.abs(x[:, None] - x).round(10), return_inverse=True)
        return cls(x, distances, index)


def _base(name: str, theta: np.ndarray, inputs: Inputs) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return a stationary kernel at each distance, and the slopes of its log."""
    d = inputs.distances
    if name == "WN":
        return 1.0 * (d == 0), []
    if name == "SE":
        squared = d**2 * np.exp(-2 * theta[0])
        return np.exp(-np.minimum(squared, 100) / 2), [squared]
    phase, sharpness = np.pi * d * np.exp(-PERIOD_UNIT * theta[1]), 2 * np.exp(-2 * theta[0])
    depth = sharpness * np.sin(phase) ** 2
    slope = PERIOD_UNIT * sharpness * phase * np.sin(2 * phase)
    return np.exp(-np.minimum(depth, 50)), [2 * depth, slope]


@dataclass(frozen=True)
class _Product:
    """``stationary(d) a(x) a(x')``, with the slopes of log stationary and of a, by parameter."""

    stationary: np.ndarray
    log_slopes: dict[int, np.ndarray]
    amplitude: np.ndarray
    amplitude_slopes: dict[int, np.ndarray]


def covariance(
    structure: Structure, theta: np.ndarray, inputs: Inputs
) -> tuple[np.ndarray, list[_Product]]:
    """Return the kernel matrix, and its products in the form that the gradient needs."""
    total, products, at = 1 + JITTER * np.eye(len(inputs.x)), [], 0
    for names in structure:
        stationary, lines = np.full_like(inputs.distances, np.exp(theta[at])), {}
        log_slopes = {at: np.ones_like(stationary)}
        at += 1
        for name in names:
            if name == "LIN":
                lines[at] = inputs.x - theta[at]
            else:
                values, slopes = _base(name, theta[at:], inputs)
                stationary = stationary * values
                log_slopes |= dict(enumerate(slopes, at))
            at += N_PARAMETERS[name]
        ones = np.ones_like(inputs.x)
        amplitude = np.prod([ones, *lines.values()], axis=0)
        others = {i: -np.prod([ones, *(lines[j] for j in lines if j != i)], axis=0) for i in lines}
        total += stationary[inputs.index] * (np.outer(amplitude, amplitude) if lines else 1)
        products.append(_Product(stationary, log_slopes, amplitude, others))
    return total, products


def loss(
    theta: np.ndarray, structure: Structure, inputs: Inputs, y: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the negative log marginal likelihood and its gradient."""
    matrix, products = covariance(structure, theta, inputs)
    root, failed = linalg.lapack.dpotrf(matrix, lower=True)
    gradient = np.zeros_like(theta)
    if failed:
        return 1e10, gradient
    lower = linalg.lapack.dpotri(root, lower=True)[0]
    alpha = linalg.cho_solve((root, True), y, check_finite=False)
    # The gradient is the sum of these weights times the kernel matrix's derivative.
    weights = (lower + lower.T - np.diag(lower.diagonal()) - np.outer(alpha, alpha)) / 2
    for product in products:
        scaled = weights * np.outer(product.amplitude, product.amplitude)
        by_distance = np.bincount(inputs.index.ravel(), scaled.ravel()) * product.stationary
        for i, slope in product.log_slopes.items():
            gradient[i] = by_distance @ slope
        for i, slope in product.amplitude_slopes.items():
            gradient[i] = (
                2 * slope @ (weights * product.stationary[inputs.index]) @ product.amplitude
            )
    return (y @ alpha + len(y) * np.log(2 * np.pi)) / 2 + np.log(root.diagonal()).sum(), gradient


def _standardised(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    return (values - like.mean()) / like.std()


def _optimised(fit: Fit, inputs: Inputs, iterations: int) -> Fit:
    found = optimize.minimize(
        loss,
        fit.theta,
        (fit.structure, inputs, _standardised(fit.y, fit.y)),
        method="L-BFGS-B",
        jac=True,
        bounds=[(start - 12, start + 12) for start in fit.theta],
        options={"maxfun": iterations, "ftol": 1e-6},
    )
    return replace(fit, theta=found.x, bic=2 * found.fun + len(found.x) * np.log(len(fit.y)))


def _starts(x: np.ndarray, y: np.ndarray) -> dict[str, list[list[float]]]:
    """Return starting values for each base kernel; periods are peaks of the periodogram."""
    order = np.argsort(x)
    x, y = x[order], y[order]
    frequencies = np.arange(3, 0.45 * np.ptp(x) / np.diff(x).min(), 0.1) / np.ptp(x)
    # Subtracting a running mean keeps a trend from hiding the cycles.
    near = np.exp(-0.5 * ((x[:, None] - x) / 0.2) ** 2)
    power = signal.lombscargle(x, y - near @ y / near.sum(axis=1), 2 * np.pi * frequencies)
    peaks = signal.find_peaks(power)[0]
    best = frequencies[peaks[np.argsort(-power[peaks])[:2]]]
    return {
        "SE": [[np.log(1.0)], [np.log(0.05)]],
        "PER": [[0.0, -np.log(frequency) / PERIOD_UNIT] for frequency in best],
        "LIN": [[-2.5], [2.5]],
    }


def _expansions(fit: Fit, starts: dict[str, list[list[float]]]) -> Iterator[Fit]:
    """Add a base kernel, multiply a product by one, or add a product's multiple by one."""
    sizes = [1 + sum(N_PARAMETERS[name] for name in product) for product in fit.structure]
    terms = list(zip(fit.structure, np.split(fit.theta, np.cumsum(sizes)[:-1]), strict=True))
    for name, options in starts.items():
        for start in options:
            candidates = [[*terms, ((name,), np.r_[-2.0, start])]]
            for i, (names, theta) in enumerate(terms):
                # SE×SE is SE again, and noise times a stationary kernel is noise.
                if (name == "SE" and "SE" in names) or ("WN" in names and name != "LIN"):
                    continue
                longer = (*names, name), np.r_[theta, start]
                longer[1][0] -= 2 * (name == "LIN")
                candidates += [[*terms[:i], longer, *terms[i + 1 :]], [*terms, longer]]
            for candidate in candidates:
                structure, thetas = zip(*candidate, strict=True)
                yield Fit(fit.x, fit.y, structure, np.concatenate(thetas))


def fit_plain(x: np.ndarray, y: np.ndarray) -> Fit:
    """Fit SE + WN by maximum marginal likelihood, from several lengthscales."""
    inputs = Inputs.of(_standardised(x, x))
    starts = [np.log([1.0, length, 0.1]) for length in (0.01, 0.05, 0.3, 2)]
    fits = [_optimised(Fit(x, y, (("SE",), ("WN",)), start), inputs, 100) for start in starts]
    return min(fits, key=lambda fit: fit.bic)


def search(x: np.ndarray, y: np.ndarray, depth: int) -> list[Fit]:
    """Grow a kernel from noise while BIC improves, and return the best fit after each step.

    Every expansion is optimised briefly, and the three most promising to convergence.
    """
    inputs = Inputs.of(_standardised(x, x))
    starts = _starts(inputs.x, _standardised(y, y))
    path = [_optimised(Fit(x, y, (("WN",),), np.zeros(1)), inputs, 10)]
    for _ in range(depth):
        tried = [_optimised(fit, inputs, 15) for fit in _expansions(path[-1], starts)]
        finalists = sorted(tried, key=lambda fit: fit.bic)[:3]
        best = min((_optimised(fit, inputs, 100) for fit in finalists), key=lambda fit: fit.bic)
        if best.bic >= path[-1].bic:
            break
        path.append(best)
    return path
