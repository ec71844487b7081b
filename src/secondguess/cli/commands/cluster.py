"""``secondguess cluster``."""

import re
from typing import Annotated

from typer import Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show
from secondguess.runtime.errors import OptionError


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
    """Group similar rows on a self-organising map, and describe the groups.

    All columns count, except identifiers and those named by --target or --drop. --report draws
    the map.
    """
    sides = None if shape is None else _parse_shape(shape)
    show(sg.cluster(shape=sides, **flags.keywords(locals(), "shape", "sides")), format, report)


def _parse_shape(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"(\d{1,9}) ?[xX×,] ?(\d{1,9})", text)):
        raise OptionError(f"--shape takes rows and columns, such as 10x15, not {text!r}.")
    return int(sides[1]), int(sides[2])
