"""``secondguess explain``."""

from typing import Annotated

from typer import Argument, Option

from secondguess.cli import flags
from secondguess.cli.output import show
from secondguess.runtime.errors import OptionError


def explain(
    model: Annotated[str, Argument(metavar="MODEL", help="A file that train saved.")],
    file: Annotated[
        str | None, Argument(metavar="[FILE]", help="Rows that the model has not seen.")
    ] = None,
    *,
    row: Annotated[
        int | None,
        Option(
            min=1, metavar="N", help="Explain this row's answer. The first after the header is 1."
        ),
    ] = None,
    target: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The true classes, if not named as in training."),
    ] = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    format: flags.OutputOrExport = flags.ExportFormat.TEXT,
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Show what a model learned, and why it answers as it does.

    With a file, it also measures which columns matter. With --row, it explains one answer instead,
    and the file needs no true classes.
    """
    from secondguess.cli.audited import read_rows_for
    from secondguess.cli.saved import load_classifier, read_labelled_for
    from secondguess.workflows.explain import run as explaining
    from secondguess.workflows.explain.document import explanation_document

    if file is None and (row is not None or target is not None):
        raise OptionError("--row and --target are about a file. Name one after the model.")
    fitted = load_classifier(model, jobs if row else 1)  # Columns are shuffled side by side.
    if file is None:
        explanation = explaining.Explanation(fitted)
    elif row is None:
        table = read_labelled_for(fitted, file, reading, target)
        explanation = explaining.explain_model(fitted, table.X, table.y, table.weights, seed, jobs)
    else:
        X, y = read_rows_for(fitted, file, reading, target)
        explanation = explaining.explain_answer(fitted, X, y, row, seed)
    show(explanation_document(explanation), format, report)
