"""``secondguess evaluate``."""

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show


def evaluate(
    model: flags.ModelFile,
    file: flags.TableFile,
    *,
    target: flags.TrueClasses = None,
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
    evaluation = sg.evaluate(
        model, file, target, positive=positive, random_state=seed, n_jobs=jobs, **reading.options()
    )
    show(evaluation, format, report)
