"""Seeded blocks of work, whose answers depend on neither threads nor executor."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from modelcheck.runtime.executors import as_finished, local_cores, one_blas_thread, require_executor

type RandomSeed = int | np.random.Generator | None

NOTEBOOK_DELAY = 2.0


def resolve_seed(random_seed: RandomSeed) -> int:
    """Return an integer that repeats the run when passed as ``random_seed``."""
    if random_seed is None or isinstance(random_seed, np.random.Generator):
        return int(np.random.default_rng(random_seed).integers(2**53))
    if not isinstance(random_seed, Integral):
        raise TypeError(
            f"random_seed must be an integer, a Generator or None, not {random_seed!r}."
        )
    if random_seed < 0:
        raise ValueError(f"random_seed={random_seed} is negative. Use an integer from 0 up.")
    return int(random_seed)


def stream(seed: int, *key: int) -> np.random.Generator:
    """Return the independent random stream that ``key`` names under ``seed``."""
    # The leading tag keeps streams apart from those of a user who seeds with the same number.
    return np.random.Generator(
        np.random.SFC64(np.random.SeedSequence(seed, spawn_key=(7331, *key)))
    )


def block_sizes(total: int, size: int) -> list[int]:
    """Split ``total`` items into nearly equal blocks of at most ``size``."""
    n_blocks = -(-total // max(1, size))
    return [total // n_blocks + (i < total % n_blocks) for i in range(n_blocks)]


def run_blocks[T, R](
    work: Callable[[T, np.random.Generator], R],
    tasks: Sequence[T],
    *,
    seed: int,
    key: tuple[int, ...] = (0,),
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
        advance = stack.enter_context(_progress(progressbar, description, len(jobs)))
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


@contextmanager
def _progress(wanted: bool, description: str, total: int) -> Iterator[Callable[[], None]]:
    if not wanted or total < 2:
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if console.is_jupyter:
        yield from _notebook_progress(description, total)
        return
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(description, total=total)
        yield lambda: progress.advance(bar)


def _notebook_progress(description: str, total: int) -> Iterator[Callable[[], None]]:
    """Draw a plain HTML bar once the work proves slow. Rich's own bar would need ipywidgets."""
    from IPython.display import DisplayHandle

    handle, done, shown, due = DisplayHandle(), 0, False, time.monotonic() + NOTEBOOK_DELAY

    def advance() -> None:
        nonlocal done, shown, due
        done += 1
        if time.monotonic() >= due:
            bar = f'{description} <progress value="{done}" max="{total}"></progress>'
            (handle.update if shown else handle.display)({"text/html": bar}, raw=True)
            shown, due = True, time.monotonic() + 0.2

    try:
        yield advance
    finally:
        if shown:
            handle.update({"text/plain": ""}, raw=True)
