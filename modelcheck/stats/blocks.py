"""Seeded blocks of work, whose answers depend on neither threads nor executor."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from numbers import Integral
from typing import Any

import cloudpickle
import numpy as np
from threadpoolctl import ThreadpoolController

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
) -> list[R]:
    """Return ``work(task, rng)`` for each task, in order, each with its own random stream.

    ``executor`` is a ``concurrent.futures.Executor`` or a Dask ``Client``. Without one, the blocks
    share the local cores, unless ``threads`` is false (for work that holds the interpreter lock).
    """
    jobs = [(task, stream(seed, *key, i)) for i, task in enumerate(tasks)]
    results: list[R] = []
    with ExitStack() as stack:
        advance = stack.enter_context(_progress(progressbar, description, len(jobs)))
        if executor is None and threads and min(len(jobs), local_cores()) > 1:
            stack.enter_context(_thread_pools().limit(limits=1))
            executor = stack.enter_context(ThreadPoolExecutor(local_cores()))
        if executor is None:
            outcomes = (work(*job) for job in jobs)
        else:
            futures = _submit(executor, work, jobs)
            stack.callback(lambda: [future.cancel() for future in futures])
            outcomes = (future.result() for future in futures)
        for outcome in outcomes:
            results.append(outcome)
            advance()
    return results


def local_cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _submit(executor: Any, work: Callable[..., Any], jobs: list[Any]) -> list[Any]:
    if not hasattr(executor, "submit"):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}."
        )
    if isinstance(executor, ThreadPoolExecutor):
        return [executor.submit(work, *job) for job in jobs]
    packed = cloudpickle.dumps(work)
    return [executor.submit(_run_packed, packed, *job) for job in jobs]


def _run_packed(packed: bytes, task: Any, rng: np.random.Generator) -> Any:
    with _thread_pools().limit(limits=1):
        return cloudpickle.loads(packed)(task, rng)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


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
