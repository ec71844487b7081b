"""A progress bar for long training that a user started, as opposed to a fold's or a member's."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

# Training that ends within this many seconds shows nothing.
QUIET_SECONDS = 1.0

_wanted = ContextVar("progress is wanted", default=False)


class Terminal(Console):
    def show_cursor(self, show: bool = True) -> bool:
        """Leave the cursor alone: after Ctrl-C nothing runs that could bring it back."""
        return False


@contextmanager
def showing_progress() -> Iterator[None]:
    """Wraps a public ``fit``. Folds and ensembles fit by another way, and so stay quiet."""
    token = _wanted.set(threading.current_thread() is threading.main_thread())
    try:
        yield
    finally:
        _wanted.reset(token)


@contextmanager
def track_training(epochs: int) -> Iterator[Callable[[float | None], None]]:
    """Gives a function to call after each epoch, with any loss. The bar needs a terminal."""
    if not _wanted.get() or not (terminal := Terminal(stderr=True)).is_interactive:
        yield lambda loss: None
        return
    bar = Progress(
        "Epoch",
        MofNCompleteColumn(),
        BarColumn(),
        "{task.fields[loss]}",
        TimeRemainingColumn(),
        console=terminal,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    task, start = bar.add_task("", total=epochs, loss=""), time.monotonic()

    def advance(loss: float | None) -> None:
        bar.update(task, advance=1, loss="" if loss is None else f"loss {loss:.4f}")
        if time.monotonic() - start >= QUIET_SECONDS:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
