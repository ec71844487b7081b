"""The commands that look at a table and train on it: inspect, train, compare and tune."""

from typing import Annotated

from typer import Argument, Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show
from secondguess.runtime.errors import OptionError


def inspect(
    file: flags.TableFile,
    *,
    columns: flags.ColumnFlags,
    related: flags.Related = None,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="When each row is predicted, for --related.")
    ] = None,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    preparing: flags.PrepareFlags,
    reading: flags.ReadFlags,
) -> None:
    """Show a table's columns and target, and what may mislead.

    It counts duplicates, warns of groups, drift and columns that give the target away, and says
    what training would do with identifiers, dates, rare values and free text.
    """
    show(sg.inspect(**flags.keywords(locals())), format, report)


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
    exposure: flags.Exposure = None,
    constraints: flags.MonotoneFlags,
    reasoning: flags.ReasonFlags,
    by: flags.By = None,
    sample: Annotated[
        int | None, Option(min=2, metavar="N", help="Learn from this many rows, drawn at random.")
    ] = None,
    keeping: flags.ProfileFlags,
    weight: flags.Weight = None,
    splitting: flags.SplitFlags,
    related: flags.Related = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    scheduler: flags.Scheduler = None,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    preparing: flags.PrepareFlags,
    wording: flags.TextFlags,
    reading: flags.ReadFlags,
) -> None:
    """Fit a model, save it, and say what score to expect.

    With --report, it also writes the model's card.
    """
    show(sg.train(**flags.keywords(locals())), format, report)


def compare(
    files: Annotated[
        list[str],
        Argument(
            metavar="FILE...",
            help="A file, or a table of a database; - for standard input. "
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
    exposure: flags.Exposure = None,
    constraints: flags.MonotoneFlags,
    test: Annotated[
        str | None, Option(metavar="FILE", help="Score on this file instead of on folds.")
    ] = None,
    weight: flags.Weight = None,
    folds: flags.FoldFlags,
    related: flags.Related = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    store: flags.Store = None,
    scheduler: flags.Scheduler = None,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    preparing: flags.PrepareFlags,
    wording: flags.TextFlags,
    reading: flags.ReadFlags,
) -> None:
    """Cross-validate models, and test their differences.

    There are 10 stratified folds, or fewer on a table too small for them.
    """
    file = files if files[1:] else files[0]
    show(sg.compare(**flags.keywords(locals())), format, report)


def tune(
    file: flags.TableFile,
    *,
    columns: flags.ColumnFlags,
    model: Annotated[str, Option("--model", metavar="TEXT", help="The model to tune.")],
    option: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUES",
            help="Values to try, as n_neighbors=1,5,15, or a range to draw from, as C=0.01..100. "
            "A member's option is rectifier.n_neighbors. Repeat for more options.",
        ),
    ] = None,
    draws: Annotated[
        int | None, Option(min=1, metavar="N", help="Try this many settings, drawn at random.")
    ] = None,
    metric: Annotated[
        str,
        Option(
            metavar="NAME",
            callback=flags.unless_default,
            help="Any metric of compare, and chosen as there if not named.",
        ),
    ] = "accuracy",
    objective: flags.ObjectiveFlags,
    loss: flags.Loss = None,
    exposure: flags.Exposure = None,
    constraints: flags.MonotoneFlags,
    nested: Annotated[bool, Option(help="Also estimate the winner's score on new rows.")] = True,
    weight: flags.Weight = None,
    folds: flags.FoldFlags,
    related: flags.Related = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    store: flags.Store = None,
    scheduler: flags.Scheduler = None,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    preparing: flags.PrepareFlags,
    wording: flags.TextFlags,
    reading: flags.ReadFlags,
) -> None:
    """Search for a model's best options.

    With no --option, a small grid over those that matter most is tried. There are 5 stratified
    folds, or fewer on a table too small for them.
    """
    searched = _options(option) if option else None
    tuning = sg.tune(options=searched, **flags.keywords(locals(), "option", "searched"))
    show(tuning, format, report)


def _options(texts: list[str]) -> dict[str, str]:
    options: dict[str, str] = {}
    for text in texts:
        name, _, values = (part.strip() for part in text.partition("="))
        if not name or not values:
            raise OptionError(f"--option is NAME=VALUES, as in n_neighbors=1,5,15; not {text!r}.")
        if name in options:
            raise OptionError(f"--option {name} is given twice. List its values once, with commas.")
        options[name] = values
    return options
