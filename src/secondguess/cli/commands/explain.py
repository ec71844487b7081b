"""``secondguess explain``."""

from typing import Annotated

from typer import Argument, Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show
from secondguess.runtime.errors import notice


def explain(
    model: flags.ModelFile,
    file: Annotated[
        str | None, Argument(metavar="[FILE]", help="Rows that the model has not seen.")
    ] = None,
    *,
    row: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help="Explain this row's prediction. The first after the header is 1.",
        ),
    ] = None,
    target: flags.TrueValues = None,
    output: Annotated[str | None, flags.output("Write every row's effects as a table.")] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Columns to copy there, such as an ID.")
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The class that the effects are about.")
    ] = None,
    reference: flags.Reference = None,
    samples: flags.Samples = None,
    seed: flags.Seed = 0,
    trusted: flags.Trusted = None,
    jobs: flags.Jobs = -1,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Show what a model learned, and why it predicts as it does.

    With a file, it also measures which columns matter: by shuffling them if the file has the
    target, and otherwise by their effects. With --row, it explains one prediction instead.
    """
    show(sg.explain(**flags.keywords(locals())), format, report)
    if output is not None:
        notice(f"The effects are in {output}.")
