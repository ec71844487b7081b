"""``secondguess train``."""

from typing import Annotated

from typer import Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show


def train(
    file: flags.TableFile,
    *,
    output: Annotated[str, flags.output("Where to save the model.")] = "model.sg",
    columns: flags.ColumnFlags,
    model: Annotated[
        str, Option(metavar="TEXT", help="Such as forest, aode+c45 or 'auto(time_limit=60)'.")
    ] = "auto",
    effort: Annotated[
        str | None, Option(metavar="LEVEL", help="How hard auto tries: quick, normal or best.")
    ] = None,
    members: Annotated[
        str | None,
        Option(metavar="LIST", help="What auto tries, such as default,knn or boosting,network."),
    ] = None,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="About how long auto may take to fit.")
    ] = None,
    objective: flags.ObjectiveFlags,
    loss: flags.Loss = None,
    sample: Annotated[
        int | None, Option(min=2, metavar="N", help="Learn from this many rows, drawn at random.")
    ] = None,
    keeping: flags.ProfileFlags,
    weight: flags.Weight = None,
    splitting: flags.SplitFlags,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    scheduler: flags.Scheduler = None,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    preparing: flags.PrepareFlags,
    reading: flags.ReadFlags,
) -> None:
    """Fit a model, save it, and say what score to expect."""
    show(sg.train(**flags.keywords(locals())), format, report)
