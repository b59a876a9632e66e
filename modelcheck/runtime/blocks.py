"""Seeded blocks of work, whose answers depend on neither threads nor executor."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np

from modelcheck.runtime.executors import as_finished, local_cores, require_executor
from modelcheck.runtime.progress import progress_bar
from modelcheck.runtime.settings import keeping_warnings, one_blas_thread
from modelcheck.runtime.streams import Stream, stream


def block_sizes(total: int, size: int) -> list[int]:
    """Split ``total`` items into nearly equal blocks of at most ``size``."""
    n_blocks = -(-total // max(1, size))
    return [total // n_blocks + (i < total % n_blocks) for i in range(n_blocks)]


def run_blocks[T, R](
    work: Callable[[T, np.random.Generator], R],
    tasks: Sequence[T],
    *,
    seed: int,
    key: tuple[int, ...] = (Stream.BLOCKS,),
    executor: Any = None,
    progressbar: bool = False,
    description: str = "Working",
    threads: bool = True,
    on_result: Callable[[R], None] | None = None,
) -> list[R]:
    """Return ``work(task, rng)`` for each task, in order, each with its own random stream.

    ``executor`` is a ``concurrent.futures.Executor`` or a Dask ``Client``. Without one, the blocks
    share the local cores, unless ``threads`` is false (for work that holds the interpreter lock).
    ``on_result`` sees each result as it arrives, in the caller's thread.
    """
    require_executor(executor)
    block, jobs = partial(_seeded, work, seed, key), list(enumerate(tasks))
    results: dict[int, R] = {}
    with ExitStack() as stack:
        stack.enter_context(keeping_warnings())
        advance = stack.enter_context(progress_bar(progressbar, description, len(jobs)))
        # BLAS rounds differently on several threads, so every block gets one, wherever it runs.
        stack.enter_context(one_blas_thread())
        if executor is None and threads and min(len(jobs), local_cores()) > 1:
            executor = stack.enter_context(ThreadPoolExecutor(local_cores()))
        outcomes: Iterable[tuple[int, R]] = enumerate(map(block, jobs))
        if executor is not None:
            outcomes = stack.enter_context(closing(as_finished(executor, block, jobs)))
        for i, outcome in outcomes:
            results[i] = outcome
            if on_result:
                on_result(outcome)
            advance()
    return [results[i] for i in range(len(jobs))]


def _seeded(work: Callable[..., Any], seed: int, key: tuple[int, ...], job: tuple[int, Any]) -> Any:
    return work(job[1], stream(seed, *key, job[0]))
