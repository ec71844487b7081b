"""Running an experiment's units of work, with a progress bar where someone is watching."""

from collections.abc import Callable, Iterator, Sequence

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from secondguess.core.parallel import Item, Result, in_threads
from secondguess.options import SHARED_RULES


class _Terminal(Console):
    def show_cursor(self, show: bool = True) -> bool:
        """Leave the cursor alone: after Ctrl-C nothing runs that could bring it back."""
        return False


def run_all(
    work: Callable[[Item], Result], units: Sequence[Item], n_jobs: int | None
) -> Iterator[Result]:
    """Each unit's result, in order. The bar is on standard error, if that is a terminal."""
    SHARED_RULES["n_jobs"].check("n_jobs", n_jobs)
    terminal = _Terminal(stderr=True, force_jupyter=False)
    with Progress(
        "Fitting",
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=terminal,
        disable=not terminal.is_interactive,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task("", total=len(units))
        for result in in_threads(work, units, n_jobs):
            bar.advance(task)
            yield result
