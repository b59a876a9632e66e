"""A progress bar for a terminal or a notebook. Work within other work shares its bar."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import wraps
from html import escape
from itertools import count
from threading import Lock, Timer

# Seconds before a notebook shows a bar, since one that flashes by is only a distraction.
NOTEBOOK_DELAY = 2.0

# Shows a description, the steps done, and their total if that is known.
type Show = Callable[[str, int, int | None], None]

_outer: ContextVar[tuple[Show, str] | None] = ContextVar("outer", default=None)


@contextmanager
def progress_bar(
    wanted: bool, description: str, total: int | None = None
) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each of ``total`` steps. With no total, show only activity."""
    if not wanted or total in (0, 1):
        yield lambda: None
        return
    with ExitStack() as stack:
        if outer := _outer.get():
            show = outer[0]
            stack.callback(show, outer[1], 0, None)
        else:
            show = stack.enter_context(_display())
            stack.callback(_outer.reset, _outer.set((show, description)))
        done = count()
        show(description, next(done), total)
        yield lambda: show(description, next(done), total)


def showing[**P, R](description: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Decorate a function that takes ``progressbar``, so that it shows activity from its start."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def shown(*args: P.args, **options: P.kwargs) -> R:
            with progress_bar(bool(options.get("progressbar", True)), description):
                return function(*args, **options)

        return shown

    return decorate


@contextmanager
def _display() -> Iterator[Show]:
    from rich import markup
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if console.is_jupyter:
        yield from _in_notebook()
        return
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:

        def show(description: str, done: int, total: int | None) -> None:
            if not done:
                for task in progress.task_ids:
                    progress.remove_task(task)
                progress.add_task(markup.escape(description), total=total)
            progress.update(progress.task_ids[0], completed=done)

        yield show


def _in_notebook() -> Iterator[Show]:
    """Draw a plain HTML bar once the work proves slow. Rich's own bar would need ipywidgets."""
    from IPython.display import DisplayHandle

    handle, lock, bar = DisplayHandle(), Lock(), ""
    shown, due = False, time.monotonic() + NOTEBOOK_DELAY

    def draw() -> None:
        nonlocal shown, due
        with lock:
            (handle.update if shown else handle.display)({"text/html": bar}, raw=True)
            shown, due = True, time.monotonic() + 0.2

    def show(description: str, done: int, total: int | None) -> None:
        nonlocal bar
        amount = f' value="{done}" max="{total}"' if total else ""
        bar = f"{escape(description)} <progress{amount}></progress>"
        if time.monotonic() >= due or (shown and not done):
            draw()

    # One long step must not keep the bar from appearing.
    timer = Timer(NOTEBOOK_DELAY, draw)
    timer.start()
    try:
        yield show
    finally:
        timer.cancel()
        timer.join()
        if shown:
            handle.update({"text/plain": ""}, raw=True)
