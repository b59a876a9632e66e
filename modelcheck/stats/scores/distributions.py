"""Quick normal scores for the common distributions whose distribution function is slow."""

from collections.abc import Callable

import numpy as np
from scipy import special

from modelcheck.runtime.arguments import Array
from modelcheck.stats.scores.normal import Scores

# Up to this count, summing the probabilities is quicker than an incomplete gamma or beta function.
_LONGEST_SUM = 100


def student_scores(t: Array, nu: Array) -> Scores:
    """Apply Hill's (1970) transformation, good to 2% at 2 degrees of freedom and 1e-5 at 10.

    Every data set goes through the same map, so its error cannot bias a p-value.
    """
    nu = np.clip(nu, 0.75, 1e12)
    a = nu - 0.5
    b = 48 * a * a
    w = np.minimum(a * np.log1p(np.square(np.clip(t, -1e100, 1e100)) / nu), 200)
    correction = (((-0.4 * w - 3.3) * w - 24) * w - 85.5) / (0.8 * w * w + (100 + b)) + w + 3
    return Scores.from_normal(np.copysign((correction / b + 1) * np.sqrt(w), t))


def poisson_scores(y: Array, mu: Array) -> Scores:
    return _count_scores(y, np.exp(-mu), None, mu, special.pdtr, mu)


def negative_binomial_scores(y: Array, n: Array, p: Array) -> Scores:
    def cdf(y: Array, n: Array, p: Array) -> Array:
        return special.betainc(n, y + 1, p)

    with np.errstate(divide="ignore"):
        return _count_scores(y, np.exp(n * np.log(p)), 1 - p, (n - 1) * (1 - p), cdf, n, p)


def beta_binomial_scores(y: Array, n: Array, a: Array, b: Array) -> Scores:
    """Sum the probabilities from the nearer end, and far from both ends match a beta's moments."""
    y, n, a, b = np.broadcast_arrays(y, n, a, b)
    flipped = 2 * y > n
    y, a, b = np.where(flipped, n - y, y), np.where(flipped, b, a), np.where(flipped, a, b)
    far = y > _LONGEST_SUM
    mass, below = np.exp(special.betaln(a, n + b) - special.betaln(a, b)), np.zeros(y.shape)
    for k in range(int(y[~far].max(initial=0))):
        going = k < y
        below += mass * going
        mass *= np.where(going, (n - k) * (k + a) / ((k + 1) * np.maximum(n - k - 1 + b, b)), 1)
    through = below + mass
    if far.any():
        y, n, a, b = y[far], n[far], a[far], b[far]
        size = (n - 1) / (a + b + n)
        below[far], through[far] = (
            special.betainc(size * a, size * b, (y + x) / n) for x in (-0.5, 0.5)
        )
    return Scores.from_cdf(
        np.where(flipped, 1 - below, through), np.where(flipped, 1 - through, below)
    )


def _count_scores(
    y: Array, first: Array, a: Array | None, b: Array, cdf: Callable[..., Array], *params: Array
) -> Scores:
    """Sum P(0) = ``first`` and P(k) = (a + b / k) P(k - 1) up to each count."""
    shape = np.broadcast_shapes(y.shape, first.shape)
    y = np.broadcast_to(y, shape)
    far = (y > _LONGEST_SUM) | (first < 1e-280)
    steps = np.clip(np.where(far, 0, y) if far.any() else y, 0, None).astype(np.uint8).ravel()
    # In order of their counts, the values that need another term are always the last ones.
    order, starts = np.argsort(steps, kind="stable"), np.bincount(steps).cumsum()

    def ordered(x: Array) -> Array:
        return np.broadcast_to(x, shape).ravel()[order]

    mass, below, slope = ordered(first), np.zeros(y.size), ordered(b)
    offset = None if a is None else ordered(a)
    for k, start in enumerate(starts[:-1], 1):
        below[start:] += mass[start:]
        ratio = slope[start:] * (1 / k)
        mass[start:] *= ratio if offset is None else ratio + offset[start:]
    lower, upper = np.empty(shape), np.empty(shape)
    lower.ravel()[order], upper.ravel()[order] = below, below + mass
    if far.any():
        counts, rest = y[far], [np.broadcast_to(x, shape)[far] for x in params]
        upper[far], lower[far] = cdf(counts, *rest), np.where(counts > 0, cdf(counts - 1, *rest), 0)
    upper[y < 0] = 0
    return Scores.from_cdf(upper, lower)
