"""The data's scores, as each amendment finds and leaves them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr

from modelcheck.runtime.arguments import Array
from modelcheck.stats.scores.normal import OPEN_END, Scores

# A continuous value is given this width, so that one formula serves it and a count alike.
_WIDTH = 1e-4


@dataclass(frozen=True)
class Working:
    """Each observation's interval on the normal scale, (channels, n).

    Attributes
    ----------
    fitted
        Orthonormal columns that the model fits, and that any new term is fitted beside.
    groups
        The groups that each have an intercept, if there are any.
    """

    lower: Array
    upper: Array
    fitted: Array
    groups: Array | None = None

    @classmethod
    def of(cls, lower: Array, upper: Array, columns: Array, groups: Array | None) -> "Working":
        """Start from the scores of a fit with ``columns`` (k, n), and intercepts for ``groups``."""
        constant = np.full((lower.shape[1], 1), lower.shape[1] ** -0.5)
        return cls(lower, np.maximum(upper, lower + _WIDTH), constant, groups).beside(columns)

    def beside(self, columns: Array) -> "Working":
        """Count ``columns`` (k, n) among those that the model fits."""
        sizes = np.linalg.norm(columns, axis=1, keepdims=True) + 1e-300
        basis, values, _ = np.linalg.svd(np.hstack([self.fitted, (columns / sizes).T]), False)
        return replace(self, fitted=basis[:, values > 1e-8])

    @cached_property
    def scores(self) -> Scores:
        if (self.upper - self.lower).max() < 100 * _WIDTH:
            return Scores.from_normal(self.lower)
        return Scores.from_cdf(ndtr(self.upper), ndtr(self.lower))

    @cached_property
    def z(self) -> Array:
        """The scores, centred in each channel."""
        z = self.scores.mean if self.scores.cdf else np.clip(self.lower, -OPEN_END, OPEN_END)
        return z - z.mean(axis=1, keepdims=True)

    def mapped(self, function: Callable[[Array], Array]) -> "Working":
        """Move the ends of each interval, but for those that are open."""
        lower = np.where((self.lower < -OPEN_END) & self.is_wide, self.lower, function(self.lower))
        upper = np.where((self.upper > OPEN_END) & self.is_wide, self.upper, function(self.upper))
        return replace(self, lower=lower, upper=np.maximum(upper, lower + 1e-10))

    def less(self, shift: Array) -> "Working":
        """Take a fitted shift out of the scores."""
        # The mean of a wide interval follows its ends only in part, by the share of its variance.
        follows = np.mean(self.z**2) / np.mean(self.scores.square + 1) if self.scores.cdf else 1.0
        return self.mapped(lambda x: x - shift / np.clip(follows, 0.3, 1.0))

    def rescaled(self, spread: Array) -> "Working":
        """Divide each score by its spread, and fit the model's columns again with those weights.

        The errors of the unweighted fit would stand out where the spread is small.
        """
        fitted = np.linalg.qr(self.fitted / spread[:, None])[0]
        scaled = replace(self.mapped(lambda x: x / spread), fitted=fitted)
        return scaled.less(scaled.z @ fitted @ fitted.T)

    @cached_property
    def is_wide(self) -> Array:
        return self.upper - self.lower > 100 * _WIDTH

    def some(self, rows: slice) -> "Working":
        return replace(self, lower=self.lower[:, rows], upper=self.upper[:, rows])

    def log_mass(self) -> float:
        """Return the log-likelihood of the intervals under the standard normal."""
        flipped = self.lower > 0
        near, far = (
            log_ndtr(np.where(flipped, -a, b))
            for a, b in ((self.lower, self.upper), (self.upper, self.lower))
        )
        return float((near + np.log(np.maximum(-np.expm1(far - near), 1e-300))).sum())


class Gain(NamedTuple):
    """The log-likelihood that ``size`` more parameters gain, and the scores that they leave."""

    value: float
    size: int
    left: Working


type Amendment = Callable[[Working], Gain]
