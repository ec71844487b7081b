"""``secondguess correct``."""

from typing import Annotated

from typer import Argument, Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show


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
    given: flags.GivenFlags,
    objective: flags.ObjectiveFlags,
    loss: flags.Loss = None,
    max_changes: Annotated[
        str | None,
        Option(metavar="SHARE", help="Change at most this share of answers, such as 2%."),
    ] = None,
    rectifier: Annotated[
        str | None, Option(metavar="TEXT", help="One more candidate, such as c45 or knn.")
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="Only recalibrate and grow a few trees.")
    ] = False,
    weight: Annotated[
        str | None, Option(metavar="COLUMN", help="The column that says how much each row counts.")
    ] = None,
    split: flags.SplitFlags,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    format: flags.OutputOrExport = flags.ExportFormat.TEXT,
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Repair a model from new labels, and say what gain to expect."""
    model, file = given.model_and_file(files, "correct")
    fix = sg.correct(
        model,
        file,
        sample_weight=weight,
        loss=loss,
        quick=quick,
        max_changes=max_changes,
        rectifier=rectifier,
        output=output,
        random_state=seed,
        n_jobs=jobs,
        **columns.options(),
        **given.options(),
        **objective.options(),
        **split.options(),
        **reading.options(),
    )
    show(fix, format, report)
