"""``secondguess cluster``."""

import re
from typing import Annotated

from typer import Option

from secondguess.cli import flags
from secondguess.cli.output import check_output, show
from secondguess.runtime.errors import OptionError, notice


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
    drop: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Columns to leave out.")
    ] = None,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="Write the table with each row's cluster."),
    ] = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    format: flags.OutputFormat = flags.Format.TEXT,
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Group similar rows on a self-organising map, and describe the groups.

    All columns count, except identifiers and those named by --target or --drop. --report draws
    the map.
    """
    from secondguess.cli.tables import column_names, read_settings
    from secondguess.io.reading import read_file
    from secondguess.io.writing import table_suffix, write_table
    from secondguess.learners.som.estimator import SelfOrganizingMap
    from secondguess.workflows.cluster import run as clustering

    model = SelfOrganizingMap(
        clusters or "auto", shape=_parse_shape(shape), random_state=seed, n_jobs=jobs
    )
    model._check_options()
    if output is not None:
        check_output("--output", output, [file])
        table_suffix(output)
    dropped = flags.split_commas(drop)
    read = read_file(file, read_settings(reading, dropped))
    frame = read.frame
    hidden = column_names(file, frame, () if target is None else (target,))
    X = frame.drop(columns=[*hidden, *column_names(file, frame, dropped)])
    if not X.shape[1]:
        raise OptionError("No column is left to cluster by. Drop fewer.")
    result = clustering.cluster(model, X, frame[hidden[0]] if hidden else None, read.weights)
    if output is not None:
        name = "cluster"
        while name in frame:
            name = f"new {name}"
        write_table(frame.assign(**{name: model.labels_}), output)
        notice(f"The table is in {output}, with a last column named {name!r}.")
    show(result._document(), format, report)


def _parse_shape(text: str | None) -> tuple[int, int] | str:
    if text is None:
        return "auto"
    if not (sides := re.fullmatch(r"(\d{1,9}) ?[xX×,] ?(\d{1,9})", text)):
        raise OptionError(f"--shape takes rows and columns, such as 10x15, not {text!r}.")
    return int(sides[1]), int(sides[2])
