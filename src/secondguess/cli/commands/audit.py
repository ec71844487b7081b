"""``secondguess audit``."""

from typing import Annotated

from typer import Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show


def audit(
    files: flags.ModelAndFile,
    *,
    target: flags.TrueValues = None,
    drop: flags.Drop = None,
    given: flags.GivenFlags,
    objective: flags.ObjectiveFlags,
    loss: flags.Loss = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Confirm segments on other values of this.")
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="Confirm segments on the latest rows by this.")
    ] = None,
    in_order: Annotated[
        bool, Option("--in-order", help="Confirm segments on the last rows of the file.")
    ] = False,
    gap: flags.Gap = None,
    segments: Annotated[
        str | None, Option(metavar="FILE.json", help="Measure these saved segments again.")
    ] = None,
    save_segments: Annotated[
        str | None, Option(metavar="FILE.json", help="Save the segments here, for a later audit.")
    ] = None,
    rectifier: flags.Rectifier = None,
    save: Annotated[
        str | None, Option(metavar="FILE.sg", help="Save the corrected model here.")
    ] = None,
    mislabelled: Annotated[
        str | None, Option(metavar="FILE", help="Write every suspect row's number to this table.")
    ] = None,
    keeping: flags.ProfileFlags,
    seed: flags.Seed = 0,
    trusted: flags.Trusted = None,
    jobs: flags.Jobs = -1,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Find a model's blind spots, and labels that may be wrong.

    Rows are numbered from 1, not counting the header.
    """
    model, file = given.model_and_file(files, "audit")
    splitting = flags.SplitFlags(group, time, in_order, gap)
    show(sg.audit(**flags.keywords(locals(), "group", "time", "in_order", "gap")), format, report)
