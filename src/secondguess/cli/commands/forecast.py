"""``secondguess forecast``."""

from typing import Annotated, Literal

from typer import Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show


def forecast(
    file: flags.TableFile,
    *,
    columns: flags.ColumnFlags,
    horizon: Annotated[int, Option(min=1, metavar="N", help="How many steps to forecast.")] = 12,
    time: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The column of dates or years. By default, it is found."),
    ] = None,
    window: Annotated[
        int | None,
        Option(min=1, metavar="N", help="How many steps the network reads. Usually 30 or more."),
    ] = None,
    season: Annotated[
        int | None,
        Option(min=2, metavar="N", help="The steps in a season. By default, from the dates."),
    ] = None,
    cell: Annotated[
        Literal["gru", "elman", "jordan"],
        Option(case_sensitive=False, help="The kind of recurrent network."),
    ] = "gru",
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Continue a series with a recurrent network, and backtest it.

    The file has a row for each step. Its other columns are further inputs, unless dropped.
    """
    show(sg.forecast(**flags.keywords(locals())), format, report)
