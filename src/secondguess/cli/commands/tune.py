"""``secondguess tune``."""

from typing import Annotated

from typer import Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show
from secondguess.runtime.errors import OptionError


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
    nested: Annotated[bool, Option(help="Also estimate the winner's score on new rows.")] = True,
    weight: flags.Weight = None,
    folds: flags.FoldFlags,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    store: flags.Store = None,
    scheduler: flags.Scheduler = None,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    preparing: flags.PrepareFlags,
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
