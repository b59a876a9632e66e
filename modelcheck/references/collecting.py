"""The loop that turns replicates into features, block by block."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from modelcheck.model.outcome import Outcome
from modelcheck.references.base import (
    Anchor,
    AtAnchor,
    Measure,
    Reference,
    Request,
    Sets,
    rows_of,
)
from modelcheck.runtime.arguments import Array, Params
from modelcheck.runtime.blocks import block_sizes, run_blocks
from modelcheck.runtime.streams import Stream

# Below this many simulated values, starting threads costs more than they save.
_CELLS_WORTH_THREADS = 500_000


def collect(
    reference: Reference, measure: Measure, request: Request, earlier: Sequence[AtAnchor] = ()
) -> list[AtAnchor]:
    """Measure the observed set and its replicates at each anchor, going on from any ``earlier``."""
    outcome, anchors = request.subject.outcome, reference.anchors
    sizes = [x[0].size for x in (anchors[0].values, *anchors[0].params.values())]
    # A covariance matrix makes few temporaries, so it may take more of a block.
    cells = max(reference.cells_per_set // 32, *sizes, 1)
    done = earlier[0].n_replicates if earlier else 0
    tasks = [
        (a, range(start, stop))
        for a, anchor in enumerate(anchors)
        for start, stop in pairwise(
            np.cumsum([done, *block_sizes(anchor.size - done, request.block_cells // cells)])
        )
    ]
    count = sum(len(rows) for _, rows in tasks)
    blocks = run_blocks(
        partial(_block, outcome, anchors, measure),
        tasks,
        seed=request.seed,
        key=(Stream.LATER_BLOCKS if earlier else Stream.BLOCKS,),
        executor=request.executor,
        progressbar=request.progressbar,
        description=f"Replicating {outcome.name}",
        threads=cells * count >= _CELLS_WORTH_THREADS and not request.needs.paired,
    )
    by_anchor: list[list[_Block]] = [[] for _ in anchors]
    for own, x in zip(by_anchor, earlier, strict=False):
        own.append(_Block(x.features, x.fit, x.n_observed, x.observed.params))
    for (a, _), block in zip(tasks, blocks, strict=True):
        by_anchor[a].append(block)
    return [_joined(outcome, anchor, own) for anchor, own in zip(anchors, by_anchor, strict=True)]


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
    features = measure(Sets(outcome, values, params, anchor.judge, n_observed, rows))
    if n_observed and anchor.observed_judge:
        alone = measure(Sets(outcome, values[:1], params, anchor.observed_judge, 1))
        features = {name: np.concatenate([alone[name], x[1:]]) for name, x in features.items()}
    first = {name: x[:1].copy() for name, x in params.items()} if rows.start == 0 else {}
    return _Block(features, fit, n_observed, first)


def _stacked(observed: Array, replicated: Array, n_observed: int, n_replicates: int) -> Array:
    pairs = ((observed, n_observed), (replicated, n_replicates))
    return np.concatenate([np.broadcast_to(x, (size, *x.shape[1:])) for x, size in pairs])


def _joined(outcome: Outcome, anchor: Anchor, blocks: list[_Block]) -> AtAnchor:
    def join(parts: list[dict[str, Array]]) -> dict[str, Array]:
        split = [(part, block.n_observed) for part, block in zip(parts, blocks, strict=True)]
        return {
            name: np.concatenate(
                [x[name][:k] for x, k in split if name in x]
                + [x[name][k:] for x, k in split if name in x]
            )
            for name in parts[0]
        }

    judge = anchor.observed_judge or anchor.judge
    return AtAnchor(
        join([block.features for block in blocks]),
        Sets(outcome, anchor.values[:1], blocks[0].observed_params, judge, 1),
        anchor.size,
        sum(block.n_observed for block in blocks),
        join([block.fit for block in blocks]),
    )
