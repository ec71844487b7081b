"""``secondguess evaluate``."""

from typing import Annotated

from typer import Argument, Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show


def evaluate(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A saved model; or a file with predictions in it.")
    ],
    file: Annotated[
        str | None, Argument(metavar="[FILE]", help="Labelled rows, for a saved model.")
    ] = None,
    *,
    target: flags.TrueValues = None,
    given: flags.GivenFlags,
    objective: flags.ObjectiveFlags,
    loss: flags.Loss = None,
    abstain: Annotated[
        str | None, Option(metavar="RATE", help="Show what predict --abstain would give here.")
    ] = None,
    coverage: Annotated[
        str | None, Option(metavar="SHARE", help="Show what predict --coverage would give here.")
    ] = None,
    by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Give the figures for each value here too, and the gaps."),
    ] = None,
    weight: flags.Weight = None,
    group: flags.Together = None,
    seed: flags.Seed = 0,
    trusted: flags.Trusted = None,
    jobs: flags.Jobs = -1,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Score a saved model, or predictions made elsewhere, on a file that has the true values.

    It gives the metrics with intervals and, for classes, their figures and the confusion matrix.
    """
    saved, file = given.model_and_file([model] if file is None else [model, file], "evaluate")
    show(sg.evaluate(saved, **flags.keywords(locals(), "model", "saved")), format, report)
