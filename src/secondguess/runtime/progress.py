"""Progress bars, drawn on the error stream if it is a terminal."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from rich import progress
from rich.console import Console

# Training that ends within this many seconds shows nothing.
QUIET_SECONDS = 1.0

_shows_epochs = ContextVar("training shows its epochs", default=False)


class _Terminal(Console):
    def show_cursor(self, show: bool = True) -> bool:
        """Leave the cursor alone: after Ctrl-C nothing runs that could bring it back."""
        return False


def _new_bar(terminal: Console, *columns: str | progress.ProgressColumn) -> progress.Progress:
    return progress.Progress(
        *columns, console=terminal, transient=True, redirect_stdout=False, refresh_per_second=4
    )


@contextmanager
def progress_bar(
    total: int | None, done: int = 0, verb: str = "Fitting"
) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each step."""
    if not (terminal := _Terminal(stderr=True, force_jupyter=False)).is_interactive:
        yield lambda: None
        return
    count = "" if total is None else progress.MofNCompleteColumn()
    with _new_bar(terminal, verb, progress.BarColumn(), count, progress.TimeElapsedColumn()) as bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda: bar.advance(task)


def waiting(verb: str) -> AbstractContextManager[object]:
    """A pulsing bar and a clock, for work whose length is not known."""
    return progress_bar(None, verb=verb)


@contextmanager
def showing_epochs() -> Iterator[None]:
    """Wraps a public ``fit``. Folds and ensemble members do not call that, and so stay quiet."""
    token = _shows_epochs.set(threading.current_thread() is threading.main_thread())
    try:
        yield
    finally:
        _shows_epochs.reset(token)


@contextmanager
def epoch_bar(epochs: int) -> Iterator[Callable[[float | None], None]]:
    """Gives a function to call after each epoch, with the loss if there is one."""
    if not _shows_epochs.get() or not (terminal := _Terminal(stderr=True)).is_interactive:
        yield lambda loss: None
        return
    columns = progress.MofNCompleteColumn(), progress.BarColumn(), "{task.fields[loss]}"
    bar = _new_bar(terminal, "Epoch", *columns, progress.TimeRemainingColumn())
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
