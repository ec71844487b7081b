"""``secondguess predict``."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from typer import Option

from secondguess.cli import flags
from secondguess.cli.output import check_output
from secondguess.runtime.errors import OptionError, notice

if TYPE_CHECKING:
    import pandas as pd


def predict(
    model: flags.ModelFile,
    file: flags.TableFile,
    *,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="Write a CSV, TSV, Excel or Parquet file."),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Columns to copy, such as an ID.")
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for each class's probability.")
    ] = False,
    jobs: flags.Jobs = -1,
    format: Annotated[
        flags.Format | None,
        Option(case_sensitive=False, help="Of standard output: text on a terminal, or else CSV."),
    ] = None,
    reading: flags.ReadFlags,
) -> None:
    """Give each row of a file its class and confidence.

    Columns are matched by name, and the rows come out in their order.
    """
    from secondguess.cli.saved import batches_for, load_classifier
    from secondguess.io.writing import table_suffix, write_batches
    from secondguess.workflows.predict.run import predict_batches

    if output == "-":
        output = None
    if output is not None:
        check_output("--output", output, [model, file])
        suffix = table_suffix(output)
        if format is not None and not suffix.startswith(f".{format}"):
            raise OptionError("The name of --output gives its format. Leave out --format.")
    fitted = load_classifier(model, jobs)
    batches = batches_for(fitted, file, reading, flags.split_commas(keep))
    frames = predict_batches(fitted, batches, probabilities)
    if output is None:
        _print(frames, format or (flags.Format.TEXT if sys.stdout.isatty() else flags.Format.CSV))
    else:
        write_batches(frames, output)
        notice(f"The predictions are in {output}.")


def _print(frames: "Iterable[pd.DataFrame]", format: flags.Format) -> None:
    from secondguess.report import rows

    {"text": rows.write_text, "csv": rows.write_csv, "json": rows.write_json}[format](
        frames, sys.stdout
    )
    # Typer keeps quiet about a closed pipe, but only while the command runs.
    sys.stdout.flush()
