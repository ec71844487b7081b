"""A progress bar for an experiment, where someone is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from secondguess.runtime.epoch_progress import Terminal


@contextmanager
def progress_bar(
    total: int | None, done: int = 0, verb: str = "Fitting"
) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each step. The bar needs a terminal's error stream."""
    terminal = Terminal(stderr=True, force_jupyter=False)
    if not terminal.is_interactive:
        yield lambda: None
        return
    with Progress(
        verb,
        BarColumn(),
        "" if total is None else MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=terminal,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda: bar.advance(task)


@contextmanager
def waiting(verb: str) -> Iterator[None]:
    """A pulsing bar and a clock, for work whose length is not known."""
    with progress_bar(None, verb=verb):
        yield
