"""The interface of a form, with the answers for a distribution of which nothing more is known."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from modelcheck.model.graph.densities import derived
from modelcheck.model.graph.nodes import inlined, is_discrete
from modelcheck.model.internals import (
    CustomDistRV,
    CustomSymbolicDistRV,
    UndefinedMomentException,
    is_a,
    mean,
)
from modelcheck.model.outcome import Support
from modelcheck.runtime.arguments import Array
from modelcheck.stats.scores.normal import Scores

# Returns the value of a graph of the data alone, or None if it reads a parameter.
type Known = Callable[[Variable], Array | None]


class Scoring(NamedTuple):
    """A function that makes normal scores, and the graphs of its arguments."""

    convert: Callable[..., Scores]
    arguments: list[Variable]


@dataclass(frozen=True)
class Replicable:
    """The distribution to replicate, where the one in the model was written from the response.

    ``derived`` holds arrays that are known to be computed from the response, in its shape. A
    ``note`` says that the replicates only approximate the real process, and how.
    """

    dist: Variable
    derived: tuple[Array, ...] = ()
    note: str = ""


@dataclass(frozen=True, eq=False)
class Form:
    """All that a check needs to know of one sort of likelihood.

    ``form_of`` gives the form of any distribution that this one is built from. A form overrides
    only what differs from independent values that PyMC can describe. With no distribution function
    at all, values are scored by their ranks among replicates, which is valid too.
    """

    dist: Variable
    form_of: Callable[[Variable], "Form"]

    # The PyMC distributions that have this form.
    distributions: ClassVar[tuple[type, ...]] = ()
    # What to try for a finding, by its diagnosis, where the usual advice does not suit.
    advice: ClassVar[Mapping[str, str]] = {}
    # Every replicate has the data's own sums along the last axis, so those are no leak.
    fixed_totals: ClassVar[bool] = False

    @classmethod
    def matches(cls, dist: Variable) -> bool:
        """Say whether a distribution has this form."""
        return is_a(dist, *cls.distributions)

    def support(self, known: Known) -> Support | None:
        """Return the sort of values, or None if only replicates can tell."""
        return None

    @property
    def may_have_atoms(self) -> bool:
        """Whether a single value may have a chance above zero."""
        return True

    @property
    def predictor_inputs(self) -> list[Variable]:
        """The graphs in which covariates are sought. Any other input belongs to the outcome."""
        # An array that a dist= function closes over is found only inside the operation.
        return [inlined(self.dist) if is_a(self.dist, CustomSymbolicDistRV) else self.dist]

    def replicable(self, known: Known, y: Array, rng: np.random.Generator) -> Replicable:
        """Return the distribution from which the data ``y`` were really drawn."""
        return Replicable(self.dist)

    def missing(self, y: Array) -> Array | None:
        """Mark the values in ``y`` that stand for a gap, if there are any."""
        return None

    @property
    def time_axis(self) -> int | None:
        """The axis along which a time series runs."""
        return None

    @property
    def n_initial(self) -> int:
        """How many leading values of a time series are conditioned on rather than checked."""
        return 0

    def started_from(self, value: Variable) -> Variable:
        """Return the distribution of replicates that start as ``value`` does."""
        return self.dist

    def univariate(self, value: Variable) -> tuple[Variable, Variable]:
        """Return a univariate distribution, and a function of ``value`` that follows it."""
        return self.dist, value

    def filtered_terms(self, value: Variable) -> Variable | None:
        """Return each value's log-density given those before it, where a filter gives that."""
        return None

    def in_value_order(self, innovations: Variable) -> Variable:
        """Return values from `univariate` to the axis order of the variable itself."""
        return innovations

    def mean(self, value: Variable) -> Variable | None:
        """Return each observation's mean, given any earlier ones in ``value``."""
        try:
            return mean(self.dist)
        except (NotImplementedError, UndefinedMomentException):
            return None

    def scoring(self, value: Variable) -> Scoring | None:
        """Return the way to normal scores, or None if no distribution function is known."""
        law, points = self.univariate(value)
        found = self.form_of(law).univariate_scoring(points)
        if found is None:
            return None
        # In single precision the upper tail's probabilities would round to one.
        arguments = [x.astype("float64") if x.dtype[0] == "f" else x for x in found.arguments]
        return Scoring(found.convert, list(map(self.in_value_order, arguments)))

    def univariate_scoring(self, value: Variable) -> Scoring | None:
        """Score through the distribution function, at each value and just below it."""
        if (logcdf := derived(pm.logcdf, self.dist, value)) is None:
            return None
        upper, discrete = pt.exp(logcdf.astype("float64")), is_discrete(self.dist)
        if discrete and (logp := derived(pm.logp, self.dist, value)) is not None:
            return Scoring(Scores.from_cdf, [upper, upper - pt.exp(logp.astype("float64"))])
        if not self.may_have_atoms:
            return Scoring(Scores.from_cdf, [upper])
        step = 1
        if value.dtype.startswith("float"):
            # Some roundings down, in the value's own precision and in that of any transform of it.
            precision = np.finfo(value.dtype)
            step = pt.maximum(max(1e-12, 8 * precision.eps) * pt.abs(value), 1e8 * precision.tiny)
        lower = self._cdf(value - step)
        if (
            is_a(self.dist, CustomDistRV)
            and (logp := derived(pm.logp, self.dist, value)) is not None
        ):
            # A user's counts are floats by default, and their logcdf need not be a step function.
            # They show themselves by a logp that is the whole rise since the last whole number.
            last = pt.switch(value < 1, 0, self._cdf(value - 1))
            counted = pt.eq(value % 1, 0) & pt.isclose(upper - last, pt.exp(logp), 1e-4, 1e-12)
            lower = pt.switch(counted, last, lower)
        return Scoring(Scores.from_cdf, [upper, lower])

    def _cdf(self, value: Variable) -> Variable:
        logcdf = derived(pm.logcdf, self.dist, value.astype(self.dist.dtype))
        return pt.exp(pt.cast(logcdf, "float64"))

    def training_rows_needed(self, n: int) -> int | None:
        """Count the last of ``n`` training rows on which held-out rows depend.

        None means that held-out rows cannot be conditioned on them.
        """
        return None if self.dist.owner.op.ndim_supp == self.dist.ndim else 0

    def given_first(self, training: Array) -> Variable | None:
        """Return the law of the later rows, unless replicates start from ``training`` anyway."""
        return None
