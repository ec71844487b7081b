"""``secondguess reproduce``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show


def reproduce(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="Holds some or all of the paper's 33 ARFF files.")
    ],
    models: Annotated[
        str | None,
        Option(metavar="LIST", help="Such as aode+c45+append,aode,5nn. By default, all 40."),
    ] = None,
    jobs: flags.Jobs = -1,
    store: flags.Store = None,
    scheduler: flags.Scheduler = None,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
) -> None:
    """Run the paper's experiment beside its published figures.

    The paper is "An Ensemble Classifier for Rectifying Classification Error" (Cheuk Ting Li, 2013).
    Its tables are in datasets-UCI.jar, a zip archive that Weka links to from
    https://waikato.github.io/weka-wiki/datasets/
    """
    show(sg.reproduce(**flags.keywords(locals())), format, report)
