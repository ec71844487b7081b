"""``secondguess compare``."""

from typing import Annotated

from typer import Option

from secondguess.cli import flags
from secondguess.cli.output import show


def compare(
    file: flags.TableFile,
    *,
    columns: flags.ColumnFlags,
    models: Annotated[
        str, Option(metavar="LIST", help="Model texts, such as 'auto, knn(n_neighbors=5)'.")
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
            help="Also balanced_accuracy, precision, recall, f1 and auc. The first picks the best.",
        ),
    ] = "accuracy,log_loss,kappa",
    positive: flags.Positive = None,
    test: Annotated[
        str | None, Option(metavar="FILE", help="Score on this file instead of on folds.")
    ] = None,
    folds: flags.FoldFlags,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    format: flags.OutputOrExport = flags.ExportFormat.TEXT,
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Cross-validate models, and test their differences.

    There are 10 stratified folds, or fewer on a table too small for them.
    """
    from secondguess.cli.tables import read_labelled, read_test
    from secondguess.experiments import comparing

    table = read_labelled(file, columns, reading)
    held = None if test is None else read_test(test, table, reading)
    comparison = comparing.compare(
        models,
        table.X,
        table.y,
        metrics=metrics,
        baseline=baseline,
        positive=positive,
        test=None if held is None else (held.X, held.y, held.weights),
        sample_weight=table.weights,
        random_state=seed,
        n_jobs=jobs,
        **folds.options(),
    )
    show(comparison._document(), format, report)
