"""What a check asks of a reference, and what every reference provides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from modelcheck.model.inputs.subject import Subject
from modelcheck.model.outcome import Outcome
from modelcheck.results.omission import Omission
from modelcheck.runtime.arguments import Array, Params
from modelcheck.stats.ranking.projection import residuals, whitener, with_products
from modelcheck.stats.scores.normal import Scores

# Draws the replicates with the given numbers, and returns their parameters and values.
type Draw = Callable[[range, np.random.Generator], tuple[Params, Array]]

# Blocks this large amortise Python's overhead and still sit in the cache.
BLOCK_CELLS = 2**16


class Judge(Protocol):
    """Whatever places observations in a predictive distribution. `Likelihood` is one."""

    @property
    def fitted_name(self) -> str | None: ...
    def scores(self, params: Params, values: Array) -> Scores: ...
    def fitted(self, params: Params, values: Array) -> Array: ...
    def zero_probability(self, params: Params, values: Array) -> Array | None: ...


class NoJudge:
    """The judge of sets whose measure reads no scores, and a base for those that give only some."""

    @property
    def fitted_name(self) -> str | None:
        return None

    def scores(self, params: Params, values: Array) -> Scores:
        raise NotImplementedError("These sets were requested without scores.")

    def fitted(self, params: Params, values: Array) -> Array:
        raise NotImplementedError("These sets were requested without scores.")

    def zero_probability(self, params: Params, values: Array) -> Array | None:
        return None


@dataclass(frozen=True)
class Sets:
    """A batch of data sets with their parameters. The first ``n_observed`` are the real data.

    ``numbers`` counts the others among their anchor's replicates, and is empty outside a run.
    """

    outcome: Outcome
    values: Array
    params: Params
    judge: Judge
    n_observed: int = 0
    numbers: range = range(0)
    _shared: dict[str, Any] = field(default_factory=dict, init=False)

    @cached_property
    def y(self) -> Array:
        """The scored observations, with shape (sets, n)."""
        return self.outcome.pick(self.values)

    @cached_property
    def scores(self) -> Scores:
        scores, weights = self.judge.scores(self.params, self.values), self.outcome.weights
        return scores if weights is None else replace(scores, weights=weights)

    @cached_property
    def fitted(self) -> Array:
        """The fitted values, with one row if all sets share them."""
        return self.judge.fitted(self.params, self.values)

    def once[T](self, key: str, compute: Callable[["Sets"], T]) -> T:
        """Compute something that several features need, only the first time."""
        if key not in self._shared:
            self._shared[key] = compute(self)
        return self._shared[key]


# Reduces a batch to named features, each with one row for each set.
type Measure = Callable[[Sets], dict[str, Array]]
# Features whose names start so bear on no p-value, and may cover only an anchor's first sets.
PICTURE = "picture"


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a measure needs of the sets, besides their values.

    Attributes
    ----------
    params, scores
        It reads each set's parameters; it reads normal scores.
    summed
        It is many sums over observations, which are ranked together at each anchor.
    close_fit
        It is not linear in what the refit leaves, so every set must end close to its mode.
    takes_multipliers
        Random signs on Stein features may stand in for replicates that cannot be drawn.
    """

    params: bool = False
    scores: bool = False
    summed: bool = False
    close_fit: bool = False
    takes_multipliers: bool = False

    @property
    def paired(self) -> bool:
        """Whether the data can be measured anew at each replicate's parameters."""
        return self.params and not self.summed


@dataclass(frozen=True)
class Request[S: Subject]:
    """What a check asks of a reference. ``params`` is the user's argument of that name.

    After ``first_look`` replicates, if that is not zero, the rest may prove needless.
    """

    subject: S
    needs: Needs
    n_replicates: int
    seed: int
    params: object = None
    executor: object = None
    progressbar: bool = False
    first_look: int = 0

    @property
    def block_cells(self) -> int:
        """How many values to handle at once.

        A model's graph has more overhead than stored replicates, and a series has it at each time.
        """
        if self.subject.source.model is None:
            return BLOCK_CELLS
        return BLOCK_CELLS * (2 if self.subject.outcome.time_axis is None else 16)


class Refit(Protocol):
    """The map from a batch of sets to their refitted parameters, and to `AtAnchor.fit`."""

    def __call__(self, params: Params, values: Array) -> tuple[Params, dict[str, Array]]: ...


@dataclass(frozen=True)
class Anchor:
    """The observed data and ``size`` replicates that are compared with them.

    ``params`` and ``values`` belong to the observed set. They have one row, or one for each
    replicate where the comparison is paired by draw.
    """

    size: int
    params: Params
    values: Array
    draw: Draw
    judge: Judge = field(default_factory=NoJudge)
    refitter: Refit | None = None
    paired: bool = False
    observed_judge: Judge | None = None


@dataclass(frozen=True)
class Reference:
    """Anchors, and what may be claimed for a p-value pooled over them.

    With ``worst_case`` each tail is instead maximised over the anchors. ``pull`` holds the
    likelihood's score for the observed data at many posterior draws, a column for each of
    ``pulled``. ``fallback`` returns another reference if the samples show that this one does not
    hold. A ``multiplied`` reference has random signs in place of replicates, and ``units``
    are the centre and scale of its standardised values if all rows share them. ``omissions`` are
    the steps that could not be taken. It ``can_stop`` if an anchor's first replicates are like its
    later ones.
    """

    kind: str
    calibration: str
    anchors: Sequence[Anchor]
    notes: tuple[str, ...] = ()
    worst_case: bool = False
    cells_per_set: int = 0
    pull: Array | None = None
    pulled: tuple[str, ...] = ()
    point: str | None = None
    tests_neighbours: bool = True
    multiplied: bool = False
    can_stop: bool = False
    units: tuple[float, float] | None = None
    omissions: tuple[Omission, ...] = ()
    fallback: "Callable[[Sequence[AtAnchor]], Reference | None] | None" = None


@dataclass(frozen=True)
class AtAnchor:
    """The features of one anchor's sets, observed rows first.

    Attributes
    ----------
    fit
        For refitted sets: the ``score`` before the refit, the ``gradient`` after it, the
        ``shift`` of the top-level parameters, and whether it ``failed``.
    observed
        The observed set, at its refitted parameters.
    """

    features: dict[str, Array]
    observed: Sets
    n_replicates: int
    n_observed: int = 1
    fit: dict[str, Array] = field(default_factory=dict)

    def beyond_fit(self, features: Array) -> Array:
        """Return features of the values alone, centred, less what the refit explains."""
        if not self.fit:
            return features - features.mean(axis=0)
        shift = self.fit["shift"] @ whitener(self.fit["shift"])
        # Shifts are capped so that a refit that ran away has no say in the regression.
        terms = with_products(np.clip(shift, -6, 6))
        return residuals(features, terms @ whitener(terms))


def rows_of(params: Params, rows: slice | Array | list[int]) -> Params:
    """Select sets from a batch of parameters, in which some may be shared."""
    return {name: x if len(x) == 1 else x[rows] for name, x in params.items()}
