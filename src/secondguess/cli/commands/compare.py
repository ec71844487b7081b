"""``secondguess compare``."""

from typing import Annotated, Any

from typer import Argument, Option

from secondguess.cli import flags
from secondguess.cli.output import conclude
from secondguess.runtime.errors import OptionError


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
    store: flags.Store = None,
    scheduler: flags.Scheduler = None,
    format: flags.OutputOrExport = flags.ExportFormat.TEXT,
    report: flags.Report = None,
    preparing: flags.PrepareFlags,
    reading: flags.ReadFlags,
) -> None:
    """Cross-validate models, and test their differences.

    There are 10 stratified folds, or fewer on a table too small for them.
    """
    from secondguess.cli.many_tables import are_many, read_many
    from secondguess.cli.tables import read_labelled, read_test
    from secondguess.runtime.dask_cluster import on_cluster
    from secondguess.workflows.compare import run as comparing

    data: dict[str, Any]
    if not are_many(files):
        table = read_labelled(files[0], columns, reading)
        data = {"X": table.X, "y": table.y, "sample_weight": table.weights}
        if test is not None:
            held = read_test(test, table, reading)
            data["test"] = held.X, held.y, held.weights
    elif test is None:
        data = {"X": read_many(files, columns, reading)}
    else:
        raise OptionError("--test belongs to one table. Give one file, or leave it out.")
    with on_cluster(scheduler):
        result = comparing.compare(
            models,
            **data,
            metrics=metrics,
            baseline=baseline,
            positive=positive,
            preparer=preparing.preparer(columns),
            store=store,
            random_state=seed,
            n_jobs=jobs,
            **folds.options(),
        )
    conclude(result, format, report)
