"""``secondguess correct``."""

from typing import Annotated

from typer import Argument, Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show
from secondguess.runtime.errors import OptionError

_USAGE = (
    "Give a model and a file (correct model.sg new.csv), or one file that holds answers "
    "(correct scored.csv --target COLUMN --probabilities COLUMNS)."
)


def correct(
    files: Annotated[
        list[str],
        Argument(
            metavar="[MODEL] FILE",
            help="A saved model and labelled rows that it has not seen; or a file with answers.",
        ),
    ],
    *,
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="Where to save the corrected model.")
    ] = "corrected.sg",
    columns: flags.ColumnFlags,
    predicted: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of predicted classes.")
    ] = None,
    probabilities: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="A column for each class, as for audit.")
    ] = None,
    positive: flags.Positive = None,
    threshold: Annotated[
        str | None, Option(metavar="P|AIM", help="As for train. By default, the old model's.")
    ] = None,
    costs: Annotated[
        str | None, Option(metavar="MISS,ALARM", help="As for train. By default, the old model's.")
    ] = None,
    max_changes: Annotated[
        str | None,
        Option(metavar="SHARE", help="Change at most this share of answers, such as 2%."),
    ] = None,
    rectifier: Annotated[
        str | None, Option(metavar="TEXT", help="One more candidate, such as c45 or knn.")
    ] = None,
    split: flags.SplitFlags,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    format: flags.OutputOrExport = flags.ExportFormat.TEXT,
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Repair a model from new labels, and say what gain to expect."""
    if len(files) != (1 if predicted is not None or probabilities else 2):
        raise OptionError(_USAGE)
    fix = sg.correct(
        files[0] if files[1:] else None,
        files[-1],
        predicted=predicted,
        probabilities=flags.split_commas(probabilities) or None,
        positive=positive,
        threshold=threshold,
        costs=costs,
        max_changes=max_changes,
        rectifier=rectifier,
        output=output,
        random_state=seed,
        n_jobs=jobs,
        **columns.options(),
        **split.options(),
        **reading.options(),
    )
    show(fix, format, report)
