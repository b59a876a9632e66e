"""What every reference provides, and the loop that turns its replicates into features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

from modelcheck.model.outcome import Outcome
from modelcheck.model.subject import Subject
from modelcheck.runtime.arguments import Array
from modelcheck.runtime.blocks import block_sizes, run_blocks
from modelcheck.stats.ranking.projection import residuals, whitener, with_products
from modelcheck.stats.scores.normal import Scores

if TYPE_CHECKING:
    from modelcheck.references.refitting import Refitter

type Params = dict[str, Array]
# Draws the replicates with the given numbers, and returns their parameters and values.
type Draw = Callable[[range, np.random.Generator], tuple[Params, Array]]

# Blocks this large amortise Python's overhead and still sit in the cache.
BLOCK_CELLS = 2**16
_CELLS_WORTH_THREADS = 500_000


class Judge(Protocol):
    """Whatever places observations in a predictive distribution. `Likelihood` is one."""

    @property
    def fitted_name(self) -> str | None: ...
    def scores(self, params: Params, values: Array) -> Scores: ...
    def fitted(self, params: Params, values: Array) -> Array: ...
    def zero_probability(self, params: Params, values: Array) -> Array | None: ...


@dataclass(frozen=True)
class Sets:
    """A batch of data sets with their parameters. The first ``n_observed`` are the real data."""

    outcome: Outcome
    values: Array
    params: Params
    judge: Any
    n_observed: int = 0

    @cached_property
    def y(self) -> Array:
        """The scored observations, with shape (sets, n)."""
        return self.outcome.pick(self.values)

    @cached_property
    def scores(self) -> Scores:
        return self.judge.scores(self.params, self.values)


# Reduces a batch to named features, each with one row for each set.
type Measure = Callable[[Sets], dict[str, Array]]


@dataclass(frozen=True)
class Request:
    """What a check asks of a reference.

    ``uses`` says what the measure reads: the ``"values"`` alone, the ``"params"`` too, or normal
    ``"scores"``. A measure of ``"smooth"`` use reads the parameters and is summed over
    observations, so it gets the same anchors as scores do, and may read scores where the model has
    them.
    """

    subject: Subject
    uses: Literal["values", "params", "scores", "smooth"]
    n_replicates: int
    seed: int
    params: Any = None
    executor: Any = None
    progressbar: bool = False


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
    judge: Any = None
    refitter: "Refitter | None" = None
    paired: bool = False
    observed_judge: Any = None


@dataclass(frozen=True)
class Reference:
    """Anchors, and what may be claimed for a p-value pooled over them.

    With ``worst_case`` each tail is instead maximised over the anchors. ``pull`` holds the
    likelihood's score for the observed data at many posterior draws, a column for each of
    ``pulled``. ``fallback`` returns another reference if the samples show that this one does not
    hold.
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
    fallback: "Callable[[Sequence[Sample]], Reference | None] | None" = None


@dataclass(frozen=True)
class Sample:
    """The features of one anchor's sets, observed rows first.

    Attributes
    ----------
    fit
        For refitted sets: the ``score`` before the refit, the ``gradient`` after it, and the
        ``shift`` of the top-level parameters.
    observed
        The observed set, at its refitted parameters.
    """

    features: dict[str, Array]
    observed: Sets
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


def collect(reference: Reference, measure: Measure, request: Request) -> list[Sample]:
    """Measure the observed set and its replicates at each anchor, block by block."""
    outcome = request.subject.outcome
    sizes = [
        x[0].size for x in (reference.anchors[0].values, *reference.anchors[0].params.values())
    ]
    # A covariance matrix makes few temporaries, so it may take more of a block.
    cells = max(reference.cells_per_set // 32, *sizes, 1)
    tasks = [
        (a, range(start, stop))
        for a, anchor in enumerate(reference.anchors)
        for start, stop in pairwise(np.cumsum([0, *block_sizes(anchor.size, BLOCK_CELLS // cells)]))
    ]
    blocks = run_blocks(
        partial(_block, outcome, reference.anchors, measure),
        tasks,
        seed=request.seed,
        executor=request.executor,
        progressbar=request.progressbar,
        description=f"Replicating {outcome.name}",
        threads=cells * request.n_replicates >= _CELLS_WORTH_THREADS and request.uses != "params",
    )
    return [
        _joined(
            outcome,
            anchor,
            [block for (at, _), block in zip(tasks, blocks, strict=True) if at == a],
        )
        for a, anchor in enumerate(reference.anchors)
    ]


def replicates(outcome: Outcome, anchor: Anchor, size: int, rng: np.random.Generator) -> Sets:
    """Draw extra sets at an anchor, without refitting them."""
    params, values = anchor.draw(range(min(size, anchor.size)), rng)
    return Sets(outcome, values, params, anchor.judge)


def rows_of(params: Params, rows: Any) -> Params:
    """Select sets from a batch of parameters, in which some may be shared."""
    return {name: x if len(x) == 1 else x[rows] for name, x in params.items()}


@dataclass(frozen=True)
class _Block:
    features: dict[str, Array]
    fit: dict[str, Array]
    n_observed: int
    observed_params: Params


def _block(
    outcome: Outcome,
    anchors: Sequence[Anchor],
    measure: Measure,
    task: tuple[int, range],
    rng: np.random.Generator,
) -> _Block:
    anchor, rows = anchors[task[0]], task[1]
    params, values = anchor.draw(rows, rng)
    n_observed = len(rows) if anchor.paired else int(rows.start == 0)
    if n_observed:
        # The observed set joins the batch, and so goes through the very same code.
        own = rows_of({"": anchor.values} | anchor.params, slice(rows.start, rows.stop))
        values = _stacked(own[""], values, n_observed, len(rows))
        params = {
            name: x
            if x is own[name] and len(x) == 1
            else _stacked(own[name], x, n_observed, len(rows))
            for name, x in params.items()
        }
    fit: dict[str, Array] = {}
    if anchor.refitter:
        params, fit = anchor.refitter(params, values)
    features = measure(Sets(outcome, values, params, anchor.judge, n_observed))
    if n_observed and anchor.observed_judge:
        alone = measure(Sets(outcome, values[:1], params, anchor.observed_judge, 1))
        features = {name: np.concatenate([alone[name], x[1:]]) for name, x in features.items()}
    first = {name: x[:1].copy() for name, x in params.items()} if rows.start == 0 else {}
    return _Block(features, fit, n_observed, first)


def _stacked(observed: Array, replicated: Array, n_observed: int, n_replicates: int) -> Array:
    pairs = ((observed, n_observed), (replicated, n_replicates))
    return np.concatenate([np.broadcast_to(x, (size, *x.shape[1:])) for x, size in pairs])


def _joined(outcome: Outcome, anchor: Anchor, blocks: list[_Block]) -> Sample:
    def join(parts: list[dict[str, Array]]) -> dict[str, Array]:
        split = [(part, block.n_observed) for part, block in zip(parts, blocks, strict=True)]
        return {
            name: np.concatenate([x[name][:k] for x, k in split] + [x[name][k:] for x, k in split])
            for name in parts[0]
        }

    judge = anchor.observed_judge or anchor.judge
    return Sample(
        join([block.features for block in blocks]),
        Sets(outcome, anchor.values[:1], blocks[0].observed_params, judge, 1),
        sum(block.n_observed for block in blocks),
        join([block.fit for block in blocks]),
    )
