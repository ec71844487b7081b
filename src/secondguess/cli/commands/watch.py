"""The commands that watch a model and correct it: evaluate, explain, audit, monitor and correct."""

from typing import Annotated, Any

from typer import Argument, Exit, Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show
from secondguess.runtime.errors import OptionError, notice

ALARM = NOT_BETTER = 3


def evaluate(
    files: Annotated[
        list[str],
        Argument(
            metavar="[MODEL]... FILE",
            help="Saved models, the one in use first, and labelled rows; or a file of predictions.",
        ),
    ],
    *,
    target: flags.TrueValues = None,
    labelling: flags.LabelFlags,
    given: flags.GivenFlags,
    objective: flags.ObjectiveFlags,
    loss: flags.Loss = None,
    exposure: flags.Exposure = None,
    abstain: Annotated[
        str | None, Option(metavar="RATE", help="Show what predict --abstain would give here.")
    ] = None,
    coverage: Annotated[
        str | None, Option(metavar="SHARE", help="Show what predict --coverage would give here.")
    ] = None,
    by: flags.By = None,
    weight: flags.Weight = None,
    group: flags.Together = None,
    time: Annotated[
        str | None,
        Option(metavar="COLUMN", help="With several models, allow for changes over this time."),
    ] = None,
    in_order: Annotated[
        bool, Option("--in-order", help="As --time, by the order of the rows.")
    ] = False,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="With several models, what decides the best.")
    ] = None,
    fail_unless_better: Annotated[
        bool,
        Option(
            "--fail-unless-better",
            help=f"Exit with status {NOT_BETTER} unless a model after the first is clearly best.",
        ),
    ] = False,
    related: flags.Related = None,
    seed: flags.Seed = 0,
    trusted: flags.Trusted = None,
    scheduler: flags.Scheduler = None,
    jobs: flags.Jobs = -1,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Score a model, or its predictions, against the true values.

    It gives the metrics with intervals and, for classes, their figures and the confusion matrix.
    Given several models, it gives each one's difference from the first, and says which is best.
    """
    splitting = flags.SplitFlags(group, time, in_order)
    if files[2:]:
        model: Any = files[:-1]
    elif fail_unless_better:
        raise OptionError("--fail-unless-better needs two models, as in old.sg new.sg rows.csv.")
    else:
        model = given.model_and_file(files, "evaluate")[0]
    options = flags.keywords(locals(), "group", "time", "in_order", "fail_unless_better")
    result = sg.evaluate(X=files[-1], **options)
    show(result, format, report)
    if fail_unless_better and not getattr(result, "best", None):
        raise Exit(NOT_BETTER)


def explain(
    model: flags.ModelFile,
    file: Annotated[
        str | None, Argument(metavar="[FILE]", help="Rows that the model has not seen.")
    ] = None,
    *,
    row: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help="Explain this row's prediction. The first after the header is 1.",
        ),
    ] = None,
    target: flags.TrueValues = None,
    output: Annotated[str | None, flags.output("Write every row's effects as a table.")] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Columns to copy there, such as an ID.")
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The class that the effects are about.")
    ] = None,
    reasoning: flags.ReasonFlags,
    by: flags.By = None,
    reference: flags.Reference = None,
    samples: flags.Samples = None,
    related: flags.Related = None,
    seed: flags.Seed = 0,
    trusted: flags.Trusted = None,
    jobs: flags.Jobs = -1,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Show what a model learned, and why it predicts as it does.

    With a file, it also measures which columns matter: by shuffling them if the file has the
    target, and otherwise by their effects. With --row, it explains one prediction instead.
    Otherwise, --report writes the model's card.
    """
    show(sg.explain(**flags.keywords(locals())), format, report)
    if output is not None:
        notice(f"The effects are in {output}.")


def audit(
    files: flags.ModelAndFile,
    *,
    target: flags.TrueValues = None,
    drop: flags.Drop = None,
    labelling: flags.LabelFlags,
    given: flags.GivenFlags,
    objective: flags.ObjectiveFlags,
    loss: flags.Loss = None,
    weight: flags.Weight = None,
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
    related: flags.Related = None,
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


def monitor(
    files: flags.ModelAndFile,
    *,
    reference: flags.Reference = None,
    target: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The true values, in the reference or the labels."),
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Columns of the reference to leave out.")
    ] = None,
    labelling: flags.LabelFlags,
    given: flags.GivenFlags,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="Give the findings for each period too.")
    ] = None,
    in_order: Annotated[
        bool, Option("--in-order", help="As --time, by the order of the rows.")
    ] = False,
    group: flags.Together = None,
    history: Annotated[
        str | None, Option(metavar="FILE", help="Keep each run in this SQLite file, for the trend.")
    ] = None,
    period: Annotated[
        str | None, Option(metavar="NAME", help="What the history calls these rows, such as June.")
    ] = None,
    accept: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Columns or scores whose change is known, until it grows."),
    ] = None,
    to_label: Annotated[
        int | None, Option(min=1, metavar="N", help="Pick this many rows to label.")
    ] = None,
    output: Annotated[str | None, flags.output("Where to write those rows.")] = None,
    fail_on_alarm: Annotated[
        bool, Option("--fail-on-alarm", help=f"Exit with status {ALARM} if there is an alarm.")
    ] = False,
    positive: flags.Positive = None,
    costs: Annotated[
        str | None, Option(metavar="MISS,ALARM|FILE", help="Estimate the cost, as for evaluate.")
    ] = None,
    loss: flags.Loss = None,
    related: flags.Related = None,
    seed: flags.Seed = 0,
    trusted: flags.Trusted = None,
    scheduler: flags.Scheduler = None,
    jobs: flags.Jobs = -1,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Find what has changed in new rows, and whether it matters.

    It needs no labels, and can pick the rows most worth labelling. Given labels, it also checks
    the true score.
    """
    if to_label is not None and output is None:
        raise OptionError("--to-label needs a file for the rows. Add -o rows.csv.")
    model, file = given.model_and_file(files, "monitor")
    splitting = flags.SplitFlags(group, time, in_order)
    watched = sg.monitor(**flags.keywords(locals(), "group", "time", "in_order", "fail_on_alarm"))
    show(watched, format, report)
    if fail_on_alarm and watched.alarm:
        raise Exit(ALARM)


def correct(
    files: flags.ModelAndFile,
    *,
    output: Annotated[str, flags.output("Where to save the corrected model.")] = "corrected.sg",
    target: flags.TrueValues = None,
    drop: flags.Drop = None,
    labelling: flags.LabelFlags,
    given: flags.GivenFlags,
    objective: flags.ObjectiveFlags,
    loss: flags.Loss = None,
    exposure: flags.Exposure = None,
    constraints: flags.MonotoneFlags,
    trained_on: Annotated[
        str | None,
        Option(metavar="FILE", help="The first model's training rows, to try retraining on all."),
    ] = None,
    max_changes: Annotated[
        str | None,
        Option(metavar="SHARE", help="Change at most this share of predictions, such as 2%."),
    ] = None,
    rectifier: flags.Rectifier = None,
    effort: Annotated[
        str,
        Option(metavar="LEVEL", help="normal; or quick, to only recalibrate and grow a few trees."),
    ] = "normal",
    wording: flags.TextFlags,
    weight: flags.Weight = None,
    assume_fair: Annotated[
        bool,
        Option("--assume-fair", help="The rows are a fair sample, though they seem picked."),
    ] = False,
    splitting: flags.SplitFlags,
    keeping: flags.ProfileFlags,
    related: flags.Related = None,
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
