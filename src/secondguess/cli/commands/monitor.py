"""``secondguess monitor``."""

from typing import Annotated

from typer import Exit, Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show
from secondguess.runtime.errors import OptionError

ALARM = 3


def monitor(
    files: flags.ModelAndFile,
    *,
    reference: flags.Reference = None,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The true classes or numbers in the reference.")
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Columns of the reference to leave out.")
    ] = None,
    given: flags.GivenFlags,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="Give the findings for each period too.")
    ] = None,
    in_order: Annotated[
        bool, Option("--in-order", help="As --time, by the order of the rows.")
    ] = False,
    group: flags.Together = None,
    to_label: Annotated[
        int | None, Option(min=1, metavar="N", help="Pick this many rows to label.")
    ] = None,
    output: Annotated[str | None, flags.output("Where to write those rows.")] = None,
    fail_on_alarm: Annotated[
        bool, Option("--fail-on-alarm", help=f"Exit with status {ALARM} if there is an alarm.")
    ] = False,
    positive: flags.Positive = None,
    costs: Annotated[
        str | None, Option(metavar="MISS,ALARM|FILE", help="Estimate the cost, as for evaluate.")
    ] = None,
    loss: flags.Loss = None,
    seed: flags.Seed = 0,
    trusted: flags.Trusted = None,
    jobs: flags.Jobs = -1,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Find what has changed in new rows, and whether it matters to the model.

    It needs no labels, and can pick the rows most worth labelling.
    """
    if to_label is not None and output is None:
        raise OptionError("--to-label needs a file for the rows. Add -o rows.csv.")
    model, file = given.model_and_file(files, "monitor")
    splitting = flags.SplitFlags(group, time, in_order)
    watched = sg.monitor(**flags.keywords(locals(), "group", "time", "in_order", "fail_on_alarm"))
    show(watched, format, report)
    if fail_on_alarm and watched.alarm:
        raise Exit(ALARM)
