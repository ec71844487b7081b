"""``secondguess compare``."""

from typing import Annotated

from typer import Argument, Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show


def compare(
    files: Annotated[
        list[str],
        Argument(
            metavar="FILE...",
            help="A CSV, TSV, ARFF, Excel or Parquet file; - for standard input. "
            "Several files, or a folder, rank the models over all of them.",
        ),
    ],
    *,
    columns: flags.ColumnFlags,
    models: Annotated[
        str,
        Option(
            metavar="LIST",
            callback=flags.unless_default,
            help="Model texts, such as 'auto, knn(n_neighbors=5)'. For a numeric target, "
            "linear,knn,forest by default.",
        ),
    ] = "aode,c45,aode+c45,forest",
    baseline: Annotated[
        str | None,
        Option(
            metavar="MODEL", help="The model to test the others against. By default, the first."
        ),
    ] = None,
    metrics: Annotated[
        str,
        Option(
            metavar="LIST",
            callback=flags.unless_default,
            help="Also balanced_accuracy, precision, recall, f1, auc, average_precision, brier, "
            "mcc, calibration_error and cost; or for numbers rmse, mae, r2, mape and wape. The "
            "first picks the best. If none are named, costs, a threshold, a rare class or the loss "
            "decide what does.",
        ),
    ] = "accuracy,log_loss,kappa",
    objective: flags.ObjectiveFlags,
    loss: flags.Loss = None,
    test: Annotated[
        str | None, Option(metavar="FILE", help="Score on this file instead of on folds.")
    ] = None,
    weight: flags.Weight = None,
    folds: flags.FoldFlags,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    store: flags.Store = None,
    scheduler: flags.Scheduler = None,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    preparing: flags.PrepareFlags,
    reading: flags.ReadFlags,
) -> None:
    """Cross-validate models, and test their differences.

    There are 10 stratified folds, or fewer on a table too small for them.
    """
    file = files if files[1:] else files[0]
    show(sg.compare(**flags.keywords(locals())), format, report)
