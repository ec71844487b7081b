"""``secondguess audit``."""

from typing import Annotated, Any

from typer import Argument, Option

from secondguess.cli import flags
from secondguess.cli.output import check_output, show
from secondguess.runtime.errors import OptionError, counted, notice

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
    from secondguess.cli.audited import read_audited
    from secondguess.io.writing import table_suffix, write_table
    from secondguess.storage import files as model_files
    from secondguess.workflows.audit import run as auditing

    has_predictions = predicted is not None or bool(probabilities)
    if len(files) != (1 if has_predictions else 2):
        raise OptionError(_USAGE)
    for flag, path in {"--save": save, "--mislabelled": mislabelled}.items():
        if path is not None:
            check_output(flag, path, files)
    if mislabelled is not None:
        table_suffix(mislabelled)

    named = flags.split_commas(probabilities)
    audited = read_audited(files, columns, predicted, named, reading, jobs)
    found = auditing.audit(**audited.arguments, rectifier=rectifier, random_state=seed, n_jobs=jobs)
    if save is not None:
        corrected: Any = found.corrected_model
        corrected.conventions_ = audited.conventions
        model_files.save(corrected, save)
        unchanged = " It changes no answer." if corrected.rectifier_ is None else ""
        notice(f"The corrected model is in {save}.{unchanged}")
    if mislabelled is not None:
        write_table(found.mislabelled, mislabelled)
        notice(f"{mislabelled} lists {counted(len(found.mislabelled), 'doubted row')}.")
    show(found._document(), format, report)
