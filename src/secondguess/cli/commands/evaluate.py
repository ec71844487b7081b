"""``secondguess evaluate``."""

from typing import Annotated

from typer import Option

from secondguess.cli import flags
from secondguess.cli.output import show


def evaluate(
    model: flags.ModelFile,
    file: flags.TableFile,
    *,
    target: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The true classes, if not named as in training."),
    ] = None,
    positive: flags.Positive = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    format: flags.OutputOrExport = flags.ExportFormat.TEXT,
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Score a saved model on a file that has the true classes.

    It gives the metrics with intervals, figures for each class and the confusion matrix.
    """
    from secondguess.cli.saved import labelled_batches_for, load_classifier
    from secondguess.workflows.evaluate.document import evaluation_document
    from secondguess.workflows.evaluate.run import evaluate_model

    fitted = load_classifier(model, jobs)
    batches = labelled_batches_for(fitted, file, reading, target)
    rows = ((batch.X, batch.y, batch.weights) for batch in batches)
    show(evaluation_document(evaluate_model(fitted, rows, positive, seed)), format, report)
