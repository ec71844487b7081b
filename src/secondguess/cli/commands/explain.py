"""``secondguess explain``."""

from typing import Annotated

from typer import Argument, Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show


def explain(
    model: flags.ModelFile,
    file: Annotated[
        str | None, Argument(metavar="[FILE]", help="Rows that the model has not seen.")
    ] = None,
    *,
    row: Annotated[
        int | None,
        Option(
            min=1, metavar="N", help="Explain this row's answer. The first after the header is 1."
        ),
    ] = None,
    target: flags.TrueClasses = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    format: flags.OutputOrExport = flags.ExportFormat.TEXT,
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Show what a model learned, and why it answers as it does.

    With a file, it also measures which columns matter. With --row, it explains one answer instead,
    and the file needs no true classes.
    """
    explanation = sg.explain(
        model, file, target, row=row, random_state=seed, n_jobs=jobs, **reading.options()
    )
    show(explanation, format, report)
