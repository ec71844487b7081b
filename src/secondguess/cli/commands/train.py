"""``secondguess train``."""

from typing import Annotated

from typer import Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show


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
    report: flags.Report = None,
    preparing: flags.PrepareFlags,
    reading: flags.ReadFlags,
) -> None:
    """Fit a model, save it, and say what score to expect."""
    trained = sg.train(
        file,
        model=model,
        output=output,
        positive=positive,
        threshold=threshold,
        costs=costs,
        sample=sample,
        scheduler=scheduler,
        random_state=seed,
        n_jobs=jobs,
        **columns.options(),
        **preparing.options(),
        **reading.options(),
    )
    show(trained, format, report)
