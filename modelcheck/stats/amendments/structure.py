"""Amendments that shift or rescale each score along some structure."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments.working import Gain, Working

# A further column of a curve must gain this much, which is about p < 0.03.
_WORTH_A_COLUMN = 2.5
# The variance of a group's estimate between the groups, over that within them.
_VARIANCE_RATIOS = np.geomspace(0.05, 1000, 40)
_DEGREES_OF_FREEDOM = np.geomspace(1, 1000, 20)


def _gain(before: float, after: Array | float, count: int) -> Array:
    """Return what a normal likelihood with a free scale gains as its sum of squares falls."""
    return count / 2 * np.log(before / np.maximum(after, 1e-9 * before))


def _within(values: Array, groups: Array | None) -> Array:
    if groups is None:
        return values
    counts = np.bincount(groups)
    return np.array([x - (np.bincount(groups, x) / counts)[groups] for x in values])


def fixed_shift(columns: Array, working: Working, *, nested: bool = False) -> Gain:
    """Add ``columns`` (k, n) to the mean. If ``nested``, add only as many as are worth it."""
    z, sizes = working.z, np.linalg.norm(columns, axis=1)
    columns = columns - columns @ working.fitted @ working.fitted.T
    basis = np.empty((0, z.shape[1]))
    for column, size in zip(columns, sizes, strict=True):
        column = column - column @ basis.T @ basis
        # What the fit nearly has already, such as a line through bins, is no new column.
        if (length := np.linalg.norm(column)) > 0.2 * size:
            basis = np.vstack([basis, column / length])
    if not len(basis):
        return Gain(0.0, 1, working)
    coefficients, total = z @ basis.T, float(np.square(z).sum())
    gains = _gain(total, total - np.square(coefficients).sum(axis=0).cumsum(), z.size)
    costs = _WORTH_A_COLUMN * np.arange(len(gains)) * len(z)
    count = 1 + int((gains - costs).argmax()) if nested else len(basis)
    # More is taken out than is counted, so that nothing is left to pass for another fault.
    taken = slice(count + 2)
    return Gain(
        float(gains[count - 1]), count * len(z), working.less(coefficients[:, taken] @ basis[taken])
    )


def varying_shift(groups: Array, columns: Array | None, working: Working) -> Gain:
    """Give each group a normal effect on each of ``columns``, or on a constant."""
    z, left = working.z, working
    total, explained, cost = float(np.square(z).sum()), np.zeros(1), np.zeros(1)
    for x in np.ones((1, z.shape[1])) if columns is None else columns:
        information = np.bincount(groups, x * x) + 1e-300
        sums = np.array([np.bincount(groups, channel * x) for channel in left.z])
        ratios = _VARIANCE_RATIOS[:, None] * information / information.mean()
        explained = explained + ratios / (1 + ratios) @ (np.square(sums).sum(axis=0) / information)
        cost = cost + len(z) * np.log1p(ratios).sum(axis=1) / 2
        left = left.less((sums / information)[:, groups] * x)
    count = z.size - (0 if working.groups is None else len(z) * (working.groups.max() + 1))
    left = replace(left, groups=groups) if columns is None else left
    return Gain(max(0.0, float((_gain(total, total - explained, count) - cost).max())), 1, left)


def autoregression(
    earlier: Callable[[Array, int], Array], lags: Sequence[int], rho: float, working: Working
) -> Gain:
    """Let each score follow the one ``lags[0]`` before it by about ``rho``; remove all ``lags``.

    Any intercepts of groups are fitted anew, as they would have taken up a part of the dependence.
    """
    z, groups = _within(working.z, working.groups), working.groups
    groups = np.zeros(z.shape[1], int) if groups is None else groups
    before = np.array([earlier(channel, lags[0]) for channel in z])
    follows = earlier(np.ones(z.shape[1]), lags[0]) > 0

    def log_likelihood(rho: float) -> float:
        # The first of a series has no past, and the variance of the whole process.
        first = np.sqrt(1 - rho**2)
        errors, constant = (
            np.where(follows, z - rho * before, first * z),
            np.where(follows, 1 - rho, first),
        )
        information = np.bincount(groups, constant**2)
        fitted = sum(
            np.square(np.bincount(groups, x * constant)) @ (1 / information) for x in errors
        )
        count, determinant = (
            z.shape[1] - len(information),
            np.count_nonzero(~follows) * np.log(first),
        )
        squares = max(np.square(errors).sum() - fitted, 1e-300)
        return float(
            len(z) * (determinant - np.log(information).sum() / 2 - count / 2 * np.log(squares))
        )

    # The intercepts of short series hide up to a third of the autocorrelation.
    tried = np.clip(rho * np.array([0.3, 0.6, 1.0, 1.25, 1.5]), -0.95, 0.95)
    gain = max(map(log_likelihood, tried)) - log_likelihood(0.0)
    pasts = lambda channel: np.array([earlier(channel, lag) for lag in lags])  # noqa: E731
    return Gain(max(0.0, gain), 1, on_other_scores(pasts, working).left)


def on_other_scores(predictors: Callable[[Array], Array], working: Working) -> Gain:
    """Regress each score on columns that are made from the scores before it in some order."""
    z, shifts, size = working.z, [], 0
    for channel in z:
        columns = predictors(channel)
        shifts.append(np.linalg.lstsq(columns.T, channel)[0] @ columns)
        size += len(columns)
    shift = np.array(shifts)
    gain = _gain(float(np.square(z).sum()), np.square(z - shift).sum(), z.size)
    return Gain(float(gain), size, working.less(shift))


def fixed_scale(columns: Array, working: Working, *, nested: bool = False) -> Gain:
    """Let the log of the spread follow ``columns``: if ``nested``, as many as are worth it."""
    squares = working.scores.square[0] + 1
    squares = squares / squares.mean()
    columns, fits = columns - columns.mean(axis=1, keepdims=True), []
    for count in range(1, len(columns) + 1) if nested else [len(columns)]:
        design, log_variance = (
            np.vstack([np.ones(len(squares)), columns[:count]]),
            np.zeros(len(squares)),
        )
        solver = np.linalg.pinv(design.T)
        for _ in range(12):
            step = solver @ (squares * np.exp(-log_variance) - 1) @ design
            log_variance += step / max(1.0, np.abs(step).max())
        gain = (len(squares) - (log_variance + squares * np.exp(-log_variance)).sum()) / 2
        fits.append(
            (gain - _WORTH_A_COLUMN * count, gain, count, log_variance - log_variance.mean())
        )
    _, gain, count, log_variance = max(fits, key=lambda fit: fit[0])
    return Gain(max(0.0, float(gain)), count, working.rescaled(np.exp(log_variance / 2)))


def varying_scale(groups: Array, working: Working) -> Gain:
    """Give each group its own variance, from an inverse gamma distribution."""
    squares = working.scores.square[0] + 1
    counts, sums = np.bincount(groups), np.bincount(groups, squares / squares.mean())
    nu = _DEGREES_OF_FREEDOM[:, None, None]
    prior = nu * np.geomspace(0.03, 1.2, 14)[:, None]
    each = gammaln((nu + counts) / 2) - gammaln(nu / 2) + nu / 2 * np.log(prior / 2)
    gains = (each - (nu + counts) / 2 * np.log((prior + sums) / 2)).sum(axis=2) + counts.sum() / 2
    spread = np.sqrt((sums + 0.1) / (counts + 0.1))[groups]
    return Gain(max(0.0, float(gains.max())), 1, working.rescaled(spread))
