"""``secondguess audit``."""

from typing import Annotated

from typer import Argument, Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show
from secondguess.runtime.errors import OptionError

_USAGE = (
    "Give a model and a file (audit model.sg new.csv), or one file that holds predictions "
    "(audit scored.csv --target COLUMN --predicted COLUMN)."
)


def audit(
    files: Annotated[
        list[str],
        Argument(
            metavar="[MODEL] FILE",
            help="A saved model and rows that it has not seen; or a file with predictions in it.",
        ),
    ],
    *,
    columns: flags.ColumnFlags,
    predicted: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of predicted classes.")
    ] = None,
    probabilities: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMNS",
            help="A column for each class, named for it as in p(yes), or given as CLASS=COLUMN. "
            "Of two classes, one will do.",
        ),
    ] = None,
    rectifier: Annotated[
        str | None, Option(metavar="TEXT", help="The model that corrects. By default, a C4.5 tree.")
    ] = None,
    save: Annotated[
        str | None, Option(metavar="FILE.sg", help="Save the corrected model here.")
    ] = None,
    mislabelled: Annotated[
        str | None, Option(metavar="FILE", help="Write every doubted row's number to this table.")
    ] = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    format: flags.OutputOrExport = flags.ExportFormat.TEXT,
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Find where a model is wrong, and correct it.

    Rows are numbered from 1, not counting the header.
    """
    if len(files) != (1 if predicted is not None or probabilities else 2):
        raise OptionError(_USAGE)
    found = sg.audit(
        files[0] if files[1:] else None,
        files[-1],
        predicted=predicted,
        probabilities=flags.split_commas(probabilities) or None,
        rectifier=rectifier,
        save=save,
        mislabelled=mislabelled,
        random_state=seed,
        n_jobs=jobs,
        **columns.options(),
        **reading.options(),
    )
    show(found, format, report)
