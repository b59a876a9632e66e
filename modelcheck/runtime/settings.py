"""Settings of the whole process, which calls that overlap in time must leave as they found them.

A ``with`` block that saves and restores such a setting is safe only if blocks end in the reverse
order of their starts. Threads keep no such order: one saves what another has just changed, and
restores that for good. So here the first call to start saves, and the last to end restores.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from threading import Lock, get_ident

from threadpoolctl import ThreadpoolController

# What `warnings.catch_warnings` replaces, in our code and in that of the libraries we call.
_WARNING_STATE = ("filters", "showwarning", "_showwarnmsg_impl")


class _Overlap:
    """The calls in progress, and what is to be undone when the last of them ends."""

    def __init__(self) -> None:
        self.lock, self.undo = Lock(), ExitStack()
        self.calls = 0
        self.threads: set[int] = set()
        self.prepared: set[object] = set()

    @contextmanager
    def joined(self, prepare: Callable[[], object], key: object = None) -> Iterator[None]:
        """Count a call in, and run ``prepare`` unless that has been done for ``key``."""
        with self.lock:
            if key not in self.prepared:
                prepare()
                self.prepared.add(key)
            self.calls += 1
            self.threads.add(get_ident())
        try:
            yield
        finally:
            with self.lock:
                self.calls -= 1
                if not self.calls:
                    self.undo.close()
                    self.threads.clear()
                    self.prepared.clear()


_warnings, _blas = _Overlap(), _Overlap()


@contextmanager
def keeping_warnings() -> Iterator[None]:
    """Leave the handling of warnings as it was, whatever overlapping calls do to it meanwhile.

    It also serves as a decorator, ``@keeping_warnings()``.
    """
    with _warnings.joined(_save_warnings):
        yield


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS and OpenMP for the length of a ``with`` block."""
    blas, openmp = _thread_pools(len(sys.modules))
    libraries = tuple(pool.filepath for pool in blas.lib_controllers)
    # BLAS has one limit for the process, and OpenMP one for each thread.
    with (
        _blas.joined(lambda: _blas.undo.enter_context(blas.limit(limits=1)), libraries),
        openmp.limit(limits=1),
    ):
        yield


def _save_warnings() -> None:
    state = {name: getattr(warnings, name) for name in _WARNING_STATE}
    filters = list(warnings.filters)

    def restore() -> None:
        # One thread cleans up after itself, so any change is then one that the user wants kept.
        if len(_warnings.threads) > 1:
            vars(warnings).update(state)
            warnings.resetwarnings()
            state["filters"].extend(filters)

    _warnings.undo.callback(restore)


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> tuple[ThreadpoolController, ThreadpoolController]:
    """Find the BLAS and OpenMP libraries, again after any import, since SciPy brings its own."""
    pools = ThreadpoolController()
    return pools.select(user_api="blas"), pools.select(user_api="openmp")
