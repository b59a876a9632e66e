"""A progress bar for a terminal or a notebook."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Seconds before a notebook shows a bar, since one that flashes by is only a distraction.
NOTEBOOK_DELAY = 2.0


@contextmanager
def progress_bar(wanted: bool, description: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each of ``total`` steps."""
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
