"""The commands for other jobs: reproduce, cluster and forecast."""

import re
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show
from secondguess.runtime.errors import OptionError


def reproduce(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="Holds some or all of the paper's 33 ARFF files.")
    ],
    models: Annotated[
        str | None,
        Option(metavar="LIST", help="Such as aode+c45+append,aode,5nn. By default, all 40."),
    ] = None,
    jobs: flags.Jobs = -1,
    store: flags.Store = None,
    scheduler: flags.Scheduler = None,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
) -> None:
    """Run the paper's experiment beside its published figures.

    The paper is "An Ensemble Classifier for Rectifying Classification Error" (Cheuk Ting Li, 2013).
    Its tables are in datasets-UCI.jar, a zip archive that Weka links to from
    https://waikato.github.io/weka-wiki/datasets/
    """
    show(sg.reproduce(**flags.keywords(locals())), format, report)


def cluster(
    file: flags.TableFile,
    *,
    clusters: Annotated[
        int | None,
        Option(min=1, metavar="N", help="How many. By default, the clearest number from 2 to 8."),
    ] = None,
    shape: Annotated[
        str | None, Option(metavar="ROWSxCOLUMNS", help="The map's size. By default, by the table.")
    ] = None,
    target: Annotated[
        str | None,
        Option(metavar="COLUMN", help="A column to hide from the map and compare clusters with."),
    ] = None,
    drop: flags.Drop = None,
    output: Annotated[str | None, flags.output("Write the table with each row's cluster.")] = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Group similar rows on a self-organising map.

    All columns count, except identifiers and those named by --target or --drop. --report draws
    the map.
    """
    sides = None if shape is None else _parse_shape(shape)
    show(sg.cluster(shape=sides, **flags.keywords(locals(), "shape", "sides")), format, report)


def _parse_shape(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"(\d{1,9}) ?[xX×,] ?(\d{1,9})", text)):
        raise OptionError(f"--shape takes rows and columns, such as 10x15, not {text!r}.")
    return int(sides[1]), int(sides[2])


def forecast(
    file: flags.TableFile,
    *,
    columns: flags.ColumnFlags,
    horizon: Annotated[int, Option(min=1, metavar="N", help="How many steps to forecast.")] = 12,
    series: Annotated[
        list[str] | None,
        Option(metavar="COLUMNS", help="The columns that tell series apart, such as shop,product."),
    ] = None,
    known: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMNS",
            help="Inputs whose future is known, such as prices. Give each step to forecast a row, "
            "with the target blank.",
        ),
    ] = None,
    coverage: Annotated[
        str, Option(metavar="SHARE", help="The share of the values that low to high should hold.")
    ] = "0.8",
    time: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The column of dates or years. By default, it is found."),
    ] = None,
    model: Annotated[
        Literal["auto", "smoothing", "theta", "seasonal", "network", "trees"],
        Option(case_sensitive=False, help="The pool, or one of its methods alone."),
    ] = "auto",
    window: Annotated[
        int | None,
        Option(min=1, metavar="N", help="How many steps the network and the trees read."),
    ] = None,
    season: Annotated[
        int | None,
        Option(min=2, metavar="N", help="The steps in a season. By default, from the dates."),
    ] = None,
    cell: Annotated[
        Literal["gru", "elman", "jordan"],
        Option(
            case_sensitive=False,
            callback=flags.unless_default,
            show_default=False,
            help="Forecast with a recurrent network of this kind alone.",
        ),
    ] = "gru",
    output: Annotated[str | None, flags.output("Write the forecasts of every series.")] = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Continue one series or many, with likely ranges.

    The file has a row for each step of each series. Its other columns are further inputs, unless
    dropped.
    """
    options = flags.keywords(locals(), *["cell"] * (cell is None))
    show(sg.forecast(**options), format, report)
