"""``secondguess correct``."""

from typing import Annotated

from typer import Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show


def correct(
    files: flags.ModelAndFile,
    *,
    output: Annotated[str, flags.output("Where to save the corrected model.")] = "corrected.sg",
    target: flags.TrueValues = None,
    drop: flags.Drop = None,
    given: flags.GivenFlags,
    objective: flags.ObjectiveFlags,
    loss: flags.Loss = None,
    max_changes: Annotated[
        str | None,
        Option(metavar="SHARE", help="Change at most this share of predictions, such as 2%."),
    ] = None,
    rectifier: flags.Rectifier = None,
    effort: Annotated[
        str,
        Option(metavar="LEVEL", help="normal; or quick, to only recalibrate and grow a few trees."),
    ] = "normal",
    weight: flags.Weight = None,
    splitting: flags.SplitFlags,
    keeping: flags.ProfileFlags,
    seed: flags.Seed = 0,
    trusted: flags.Trusted = None,
    jobs: flags.Jobs = -1,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Repair a model from new labels, and say what gain to expect."""
    model, file = given.model_and_file(files, "correct")
    show(sg.correct(**flags.keywords(locals())), format, report)
