"""``secondguess audit``."""

from typing import Annotated

from typer import Argument, Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show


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
    given: flags.GivenFlags,
    objective: flags.ObjectiveFlags,
    loss: flags.Loss = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Confirm segments on other values of this.")
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="Confirm segments on the latest rows by this.")
    ] = None,
    in_order: Annotated[
        bool, Option("--in-order", help="Confirm segments on the last rows of the file.")
    ] = False,
    segments: Annotated[
        str | None, Option(metavar="FILE.json", help="Measure these saved segments again.")
    ] = None,
    save_segments: Annotated[
        str | None, Option(metavar="FILE.json", help="Save the segments here, for a later audit.")
    ] = None,
    rectifier: Annotated[
        str | None, Option(metavar="TEXT", help="One more candidate for the correction, as c45.")
    ] = None,
    save: Annotated[
        str | None, Option(metavar="FILE.sg", help="Save the corrected model here.")
    ] = None,
    mislabelled: Annotated[
        str | None, Option(metavar="FILE", help="Write every suspect row's number to this table.")
    ] = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    format: flags.OutputOrExport = flags.ExportFormat.TEXT,
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Find a model's blind spots, and labels that may be wrong.

    Rows are numbered from 1, not counting the header.
    """
    model, file = given.model_and_file(files, "audit")
    found = sg.audit(
        model,
        file,
        loss=loss,
        segments=segments,
        save_segments=save_segments,
        rectifier=rectifier,
        save=save,
        mislabelled=mislabelled,
        random_state=seed,
        n_jobs=jobs,
        **columns.options(),
        **given.options(),
        **objective.options(),
        **flags.SplitFlags(group, time, in_order).options(),
        **reading.options(),
    )
    show(found, format, report)
