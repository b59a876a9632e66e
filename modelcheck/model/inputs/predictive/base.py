"""What a comparison needs of a fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from modelcheck.model.inputs.labels import SAMPLE_DIMS
from modelcheck.model.inputs.subject import Subject
from modelcheck.runtime.arguments import Array
from modelcheck.stats.importance import summed_by_fold

# So many values of a log-likelihood are kept.
MOST_VALUES = 40_000_000


@dataclass(frozen=True)
class LeftOut:
    """The log-density of each fold, given whatever it may be predicted from.

    ``function`` takes the numbers of some draws, and returns the densities and their numerical
    errors, each (draws, folds). ``integrated`` names the latent variables that are integrated out.
    """

    function: Callable[[Array], tuple[Array, Array | float]]
    most_draws: int
    integrated: tuple[str, ...] = ()


class Refits(Protocol):
    """Points that follow the posterior given the first steps of a series."""

    mixed: bool

    def move_to(self, cutoff: int, rng: np.random.Generator) -> float: ...

    def steps(self) -> Array: ...


class Pointwise(ABC):
    """Reads or computes values at posterior draws, given by their ascending numbers.

    ``can_sample`` says whether there are replicates of independent rows, and ``n_values`` is the
    size of one. A ``stepwise`` likelihood has a term for each step of a series, given its past.
    """

    subject: Subject
    n_draws: int
    n_values: int
    can_sample: bool
    stepwise: bool = False

    @abstractmethod
    def log_likelihood(self, draws: Array) -> Array:
        """Return the terms of the log-likelihood, (draws, terms)."""

    @abstractmethod
    def replicates(self, draws: Array, rng: np.random.Generator) -> Array:
        """Return one data set for each draw, (draws, scored observations)."""

    def log_ratio(self, draws: Array, shift: float) -> Array | None:
        """Return ``log p(y + shift) - log p(y)``, if each observation has a density of its own."""
        return None

    @cached_property
    def n_terms(self) -> int:
        return self.log_likelihood(np.arange(1)).shape[1]

    @cached_property
    def units(self) -> Array:
        """For each scored observation, the term of the log-likelihood that holds it."""
        [places] = self.subject.outcome.pick(np.arange(self.n_values)[None])
        return places // (self.n_values // self.n_terms)

    def of_terms(self, rows: Array, labels: Array) -> Array:
        """Pass the labels of some scored observations on to their terms. Other terms get -1."""
        found = np.full(self.n_terms, -1)
        found[self.units[rows]] = labels
        return found

    def summed(self, draws: Array, folds: Array) -> Array:
        """Return the log-likelihood of each fold, given the fold of each term."""
        return summed_by_fold(self.log_likelihood(draws), folds, folds.max() + 1)

    def left_out(self, folds: Array, times: Array | None = None) -> LeftOut:
        """Predict each fold of terms from the others or, given their ``times``, from the past."""
        return LeftOut(lambda draws: (self.summed(draws, folds), 0), MOST_VALUES // len(self.units))

    def refitted(self, folds: Array, fold: int, rng: np.random.Generator) -> float | None:
        """Return a fold's log-density under a fit to all the others, if that can be had."""
        return None

    def latent_names(self) -> list[str]:
        """Name the latent effects through which one observation informs another."""
        return []

    def why_not_refitted(self) -> str:
        """Say why `refits` cannot be had, or return "" if they can."""
        return "comes without its model"

    def refits(self, times: Array) -> Refits:
        """Return the posterior, ready to forget the terms with later ``times``."""
        raise NotImplementedError

    def parameters(self) -> list[Array]:
        """Return some columns of each variable in the posterior, (chain, draw, columns)."""
        tree = self.subject.source.tree
        if tree is None or "posterior" not in tree.children:
            return []
        arrays = [
            array.transpose(*SAMPLE_DIMS, ...)
            for array in tree["posterior"].to_dataset().values()
            if array.dtype.kind in "iuf" and set(SAMPLE_DIMS) <= set(array.dims)
        ]
        corners = [x.isel(dict.fromkeys(x.dims[2:], slice(50))).values for x in arrays]
        return [x.reshape(*x.shape[:2], -1)[..., :50] for x in corners]
