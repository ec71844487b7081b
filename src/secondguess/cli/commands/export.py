"""``secondguess export``."""

from pathlib import Path
from typing import Annotated

from typer import Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show


def export(
    model: flags.ModelFile,
    *,
    output: Annotated[str | None, flags.output("By default, the model's name with .onnx.")] = None,
    check: Annotated[
        str | None, Option(metavar="FILE", help="A table of more rows to check the export on.")
    ] = None,
    trusted: flags.Trusted = None,
    format: flags.OutputFormat = "text",
    reading: flags.ReadFlags,
) -> None:
    """Write a model as one ONNX file, which runs without Python.

    The file is kept only if ONNX Runtime gives the model's own predictions.
    """
    output = str(Path(model).parent / f"{Path(model).stem}.onnx") if output is None else output
    show(sg.export(**flags.keywords(locals())), format)
