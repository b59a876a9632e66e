"""The classical test of each fault of structure, which knows where to look.

Each function returns a statistic that is large under its fault. The study takes the critical value
from simulations with no fault, so every test has exactly the level 0.05.
"""

import numpy as np
from scipy import optimize, special

LINKS = {
    "poisson": (np.exp, lambda mu: mu, lambda y, eta: y @ eta - np.exp(eta).sum()),
    "logistic": (
        special.expit,
        lambda p: p * (1 - p),
        lambda y, eta: y @ eta - np.logaddexp(0, eta).sum(),
    ),
}


def glm(family, y, *columns):
    """Return the log-likelihood, the Pearson residuals and the coefficients at the maximum."""
    design = np.column_stack(columns)
    if family == "normal":
        coefficients = np.linalg.lstsq(design, y)[0]
        errors = y - design @ coefficients
        return -len(y) / 2 * np.log(errors @ errors), errors / errors.std(), coefficients
    mean, variance, loglik = LINKS[family]
    start = np.log(y + 0.5) if family == "poisson" else 2.0 * y - 1
    coefficients = np.linalg.lstsq(design, start)[0]
    for _ in range(8):
        mu = mean(design @ coefficients)
        information = design.T * variance(mu) @ design + 1e-3 * np.eye(len(coefficients))
        coefficients = coefficients + np.linalg.solve(information, design.T @ (y - mu))
    mu = mean(design @ coefficients)
    return loglik(y, design @ coefficients), (y - mu) / np.sqrt(variance(mu)), coefficients


def dummies(group):
    return np.eye(group.max() + 1)[group]


def likelihood_ratio(family, y, base, extra):
    return glm(family, y, *base, *extra)[0] - glm(family, y, *base)[0]


def slope_variance(family, y, x, group):
    """The score test for the variance of slopes (Lin, 1997), with an intercept for each group."""
    _, errors, coefficients = glm(family, y, dummies(group), x)
    if family != "normal":
        mean, variance, _ = LINKS[family]
        errors = errors * np.sqrt(
            variance(mean(np.column_stack([dummies(group), x]) @ coefficients))
        )
    within = x - (np.bincount(group, x) / np.bincount(group))[group]
    return (
        np.square(np.bincount(group, errors * within)).sum()
        / np.mean(errors**2)
        / (within @ within)
    )


def lag_one(errors, length):
    """The Durbin-Watson statistic within series of one length, as an autocorrelation."""
    table = errors.reshape(-1, length)
    return -np.square(np.diff(table)).sum() / np.square(table).sum()


def moran(errors, weights):
    return errors @ weights @ errors / (errors @ errors)


def group_effects(family, y, x, group):
    """Return each group's intercept, given the slope within the groups."""
    return glm(family, y, dummies(group), x)[2][:-1]


def hausman(family, y, x, group):
    means = np.bincount(group, x) / np.bincount(group)
    return abs(np.corrcoef(group_effects(family, y, x, group), means)[0, 1])


def grubbs(family, y, x, group):
    effects = group_effects(family, y, x, group)
    return np.abs(effects - effects.mean()).max() / effects.std()


def nested(loglik, start, n_extra):
    """Return the log-likelihood ratio for the last ``n_extra`` parameters."""
    small = optimize.minimize(lambda v: -loglik(np.append(v, np.zeros(n_extra))), start, tol=1e-3)
    large = optimize.minimize(lambda v: -loglik(v), np.append(small.x, np.zeros(n_extra)), tol=1e-3)
    return small.fun - large.fun


def weibull_shape(time, event, x):
    """The likelihood ratio for a shape that depends on x."""

    def loglik(v):
        log_shape = v[2] + v[3] * x
        log_hazard = np.exp(log_shape) * (np.log(time) - v[0] - v[1] * x)
        return event @ (log_shape + log_hazard) - np.exp(np.minimum(log_hazard, 30)).sum()

    return nested(loglik, np.zeros(3), 1)


def threshold_slopes(cdf, y, x):
    """The likelihood ratio for a slope at each of three thresholds."""

    def loglik(v):
        below = cdf(v[:3] - x[:, None] * (v[3] + np.append(0, v[4:])))
        chances = np.diff(below, prepend=0, append=1)[np.arange(len(y)), y]
        return np.log(np.maximum(chances, 1e-9)).sum()

    return nested(loglik, np.array([-1.0, 0, 1, 1]), 2)


def softmax_term(counts, base, extra):
    """The likelihood ratio for one more term in the predictor of every category but the first."""
    design, k = np.column_stack([*base, extra]), counts.shape[1] - 1

    def loglik(v):
        logits = np.pad(design @ v.reshape(-1, k), [(0, 0), (1, 0)])
        return (counts * special.log_softmax(logits, axis=1)).sum()

    return nested(loglik, np.zeros(len(base) * k), k)


def second_factor(table):
    """The top eigenvalue of the items' correlations, once the total score is taken out."""
    total = table.mean(axis=1, keepdims=True)
    errors = table - total - table.mean(axis=0) + total.mean()
    return np.linalg.eigvalsh(np.corrcoef(errors.T))[-1]
