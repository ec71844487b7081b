"""``secondguess train``."""

from typing import Annotated

from typer import Option

from secondguess.cli import flags
from secondguess.cli.output import check_output, show
from secondguess.runtime.errors import OptionError


def train(
    file: flags.TableFile,
    *,
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="Where to save the model.")
    ] = "model.sg",
    columns: flags.ColumnFlags,
    model: Annotated[
        str, Option(metavar="TEXT", help="Such as forest, aode+c45 or 'auto(time_limit=60)'.")
    ] = "auto",
    positive: flags.Positive = None,
    threshold: Annotated[
        str | None,
        Option(
            metavar="P|METRIC",
            help="Answer the positive class from this probability, or from the one that is best "
            "out of fold for f1, balanced_accuracy, accuracy or kappa.",
        ),
    ] = None,
    costs: Annotated[
        str | None,
        Option(metavar="MISS,ALARM", help="Choose the threshold for these costs, such as 5,1."),
    ] = None,
    sample: Annotated[
        int | None, Option(min=2, metavar="N", help="Learn from this many rows, drawn at random.")
    ] = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    scheduler: flags.Scheduler = None,
    format: flags.OutputFormat = flags.Format.TEXT,
    preparing: flags.PrepareFlags,
    reading: flags.ReadFlags,
) -> None:
    """Fit a model, save it, and say what score to expect."""
    from secondguess.cli.training_rows import TrainingRows
    from secondguess.model_text.making import make_model
    from secondguess.runtime.dask_cluster import on_cluster
    from secondguess.runtime.progress import waiting
    from secondguess.storage.files import save
    from secondguess.workflows.train.document import training_document
    from secondguess.workflows.train.run import Aim, train_model

    check_output("--output", output, [file])
    if output.lower().endswith(flags.TABLE_ENDINGS):
        raise OptionError(f"--output is for the model, not a table. Try model.sg, not {output}.")
    estimator = make_model(model, random_state=seed, n_jobs=jobs)
    aim, preparer = Aim.parse(positive, threshold, costs), preparing.preparer(columns)
    rows = TrainingRows(file, columns, reading, estimator, sample)
    with on_cluster(scheduler), waiting("Fitting"):
        training = train_model(estimator, rows.examples, preparer, aim, seed, jobs)
        remarks = rows.complete(training.model)
    save(training.model, output)
    show(training_document(training, model, output, remarks), format)
