"""``secondguess predict``."""

import sys
from typing import Annotated, Literal

from typer import Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.runtime.errors import OptionError, notice


def predict(
    model: flags.ModelFile,
    file: flags.TableFile,
    *,
    output: Annotated[str | None, flags.output("Write a CSV, TSV, Excel or Parquet file.")] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Columns to copy, such as an ID.")
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for each class's probability.")
    ] = False,
    rank: Annotated[
        bool, Option("--rank", help="Add the positive class's probability, and sort by it.")
    ] = False,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The class to rank by, if not that of training.")
    ] = None,
    reasons: Annotated[
        int | None, Option(min=1, metavar="N", help="Add each prediction's N chief reasons.")
    ] = None,
    coverage: Annotated[
        str | None,
        Option(
            metavar="SHARE",
            help="Add a set of classes, or low and high, that holds the truth this often.",
        ),
    ] = None,
    abstain: Annotated[
        str | None,
        Option(
            metavar="RATE", help="Mark rows for a person, so that the rest err at most so often."
        ),
    ] = None,
    reference: flags.Reference = None,
    samples: flags.Samples = None,
    trusted: flags.Trusted = None,
    jobs: flags.Jobs = -1,
    format: Annotated[
        Literal["text", "csv", "json"] | None,
        Option(case_sensitive=False, help="Of standard output: text on a terminal, or else CSV."),
    ] = None,
    reading: flags.ReadFlags,
) -> None:
    """Give each row of a file its class and confidence, or its number.

    Columns are matched by name, and the rows come out in their order unless ranked.
    """
    options = flags.keywords(locals(), "output")
    from secondguess.io.writing import table_suffix
    from secondguess.report import batches
    from secondguess.workflows.predict.run import predict_batches

    if output is None or output == "-":
        writers = {"text": batches.write_text, "csv": batches.write_csv, "json": batches.write_json}
        write = writers[format or ("text" if sys.stdout.isatty() else "csv")]
        write(predict_batches(**options), sys.stdout)
        # Typer keeps quiet about a closed pipe, but only while the command runs.
        sys.stdout.flush()
    elif format is not None and not table_suffix(output).startswith(f".{format}"):
        raise OptionError("The name of --output gives its format. Leave out --format.")
    else:
        sg.predict(output=output, **options)
        notice(f"The predictions are in {output}.")
