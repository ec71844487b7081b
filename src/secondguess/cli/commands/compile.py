"""``secondguess compile``."""

from typing import Annotated

from typer import Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show


def compile(
    *,
    jobs: Annotated[
        int, Option(metavar="N", help="The number of processes; -1 for all cores.")
    ] = -1,
    format: flags.OutputFormat = "text",
) -> None:
    """Compile every kernel now, so that no later run waits for it.

    Run it when building a container image. The code goes in NUMBA_CACHE_DIR if that is set, and
    otherwise beside the package.
    """
    show(sg.compile(n_jobs=jobs), format)
