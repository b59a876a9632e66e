"""Run one function on many tasks, on any executor, sending it to each worker only once.

An executor says neither how many workers it has nor where they are. So a task travels with just
the function's name, and a worker that lacks the function says so and is sent it with the next task.
Threads find it in this process, unpickled; a worker that replaces a dead one asks like any other.
"""

import os
import warnings
from collections.abc import Callable, Generator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial, wraps
from itertools import count
from queue import SimpleQueue
from socket import gethostname
from typing import Any
from uuid import uuid4

import cloudpickle

from modelcheck.runtime.settings import keeping_warnings, one_blas_thread

# A worker cannot be told that a run is over, so it keeps the functions of the last few.
_MOST_KEPT = 3

_own: dict[str, Callable[[Any], Any]] = {}
_received: dict[str, Callable[[Any], Any]] = {}
_in_worker = ContextVar("in_worker", default=False)


@dataclass(frozen=True)
class _Lacking:
    worker: tuple[str, int]


def require_executor(executor: Any) -> None:
    """Refuse anything but None, an executor or a Dask client."""
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}."
        )


def as_finished[T, R](
    executor: Any, function: Callable[[T], R], tasks: Sequence[T]
) -> Generator[tuple[int, R]]:
    """Yield each task's number and result as they come. Closing this cancels the other tasks."""
    name, attempts, packed = uuid4().hex, count(), cache(partial(_packed, function))
    finished: SimpleQueue[int] = SimpleQueue()
    futures: dict[int, Any] = {}
    carrying: dict[int, tuple[str, int]] = {}
    waiting: list[int] = []

    def submit(i: int, parcel: bytes | None = None) -> None:
        # Dask would answer a repeated call from its memory, so each attempt is numbered.
        futures[i] = executor.submit(partial(_run, name, next(attempts), parcel, tasks[i]))
        futures[i].add_done_callback(lambda _: finished.put(i))

    _own[name] = function
    try:
        for i in range(len(tasks)):
            submit(i)
        while futures:
            i = finished.get()
            outcome = futures[i].result()
            del futures[i]
            carrying.pop(i, None)
            if not isinstance(outcome, _Lacking):
                while waiting:
                    submit(waiting.pop(0))
                yield i, outcome
            elif outcome.worker in carrying.values():
                waiting.append(i)
            else:
                carrying[i] = outcome.worker
                with keeping_warnings(), warnings.catch_warnings():
                    # Dask advises scattering, but scattered data die with their worker.
                    warnings.filterwarnings("ignore", "Sending large graph")
                    submit(i, packed())
    finally:
        del _own[name]
        for future in futures.values():
            future.cancel()


def local_cores() -> int:
    """Count the cores that this process may use; a task on an executor has one."""
    if _in_worker.get():
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_one_blas_thread[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate work made of small matrix products, which BLAS threads only slow down.

    Calls may overlap in several threads, and leave BLAS and the warning filters as they were.
    """

    @wraps(function)
    def limited(*args: P.args, **options: P.kwargs) -> R:
        with keeping_warnings(), one_blas_thread():
            return function(*args, **options)

    return limited


def _packed(function: Callable[..., Any]) -> bytes:
    try:
        return cloudpickle.dumps(function)
    except TypeError as error:
        raise TypeError(
            f"The work cannot be sent to the executor's processes ({error}). Keep open files, "
            "locks and connections out of your functions, or use a ThreadPoolExecutor."
        ) from error


def _run(name: str, attempt: int, parcel: bytes | None, task: Any) -> Any:
    function = _own.get(name) or _received.get(name)
    if function is None:
        if parcel is None:
            return _Lacking((gethostname(), os.getpid()))
        function = _received[name] = cloudpickle.loads(parcel)
        for old in list(_received)[:-_MOST_KEPT]:
            _received.pop(old, None)
    marked = _in_worker.set(True)
    try:
        with keeping_warnings(), one_blas_thread():
            return function(task)
    finally:
        _in_worker.reset(marked)
