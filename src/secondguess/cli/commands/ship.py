"""The commands that put a model to use: predict, export, serve and compile."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show
from secondguess.io.databases.addresses import find_database, shown_name
from secondguess.runtime.errors import OptionError, notice


def predict(
    model: flags.ModelFile,
    file: flags.TableFile,
    *,
    output: Annotated[
        str | None,
        flags.output("Write CSV, TSV, Excel or Parquet, or a table as in shop.db#scores."),
    ] = None,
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
        str | None, Option(metavar="CLASS", help="The class to rank by, and to give reasons for.")
    ] = None,
    reasons: Annotated[
        int | None, Option(min=1, metavar="N", help="Add each prediction's N chief reasons.")
    ] = None,
    reasoning: flags.ReasonFlags,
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
    related: flags.Related = None,
    trusted: flags.Trusted = None,
    scheduler: flags.Scheduler = None,
    jobs: flags.Jobs = -1,
    format: Annotated[
        Literal["text", "csv", "json"] | None,
        Option(case_sensitive=False, help="Of standard output: text on a terminal, or else CSV."),
    ] = None,
    reading: flags.ReadFlags,
) -> None:
    """Predict the class or the number of each row of a table.

    Columns are matched by name, and the rows come out in their order unless ranked.
    """
    options = flags.keywords(locals(), "output")
    from secondguess.io.writing import table_suffix
    from secondguess.report import batches

    if output is None or output == "-":
        writers = {"text": batches.write_text, "csv": batches.write_csv, "json": batches.write_json}
        write = writers[format or ("text" if sys.stdout.isatty() else "csv")]
        options["output"] = partial(write, file=sys.stdout)
        sg.predict(**options)
        # Typer keeps quiet about a closed pipe, but only while the command runs.
        sys.stdout.flush()
    elif format and (find_database(output) or not table_suffix(output).startswith(f".{format}")):
        raise OptionError("The name of --output gives its format. Leave out --format.")
    else:
        sg.predict(output=output, **options)
        notice(f"The predictions are in {shown_name(output)}.")


def features(
    model: flags.ModelFile,
    file: Annotated[
        str | None, Argument(metavar="[FILE]", help="Rows with their keys and times.")
    ] = None,
    *,
    related: flags.Related = None,
    sql: Annotated[
        bool, Option("--sql", help="Give the statement that works them out, for DuckDB.")
    ] = False,
    output: Annotated[
        str | None, flags.output("Write a table as predict does, or the SQL.")
    ] = None,
    trusted: flags.Trusted = None,
    jobs: flags.Jobs = -1,
    reading: flags.ReadFlags,
) -> None:
    """Add to rows a model's features from related tables.

    Such rows need no related table, so they suit serve and ONNX. Without -o, they are printed as
    CSV.
    """
    output = None if output == "-" else output
    found = sg.features(**flags.keywords(locals()))
    from secondguess.report.batches import write_csv

    if output is not None:
        notice(f"The features are in {shown_name(output)}.")
    elif sql:
        sys.stdout.write(found)
    else:
        write_csv([found], sys.stdout)
    sys.stdout.flush()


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


def serve(
    model: flags.ModelFile,
    *,
    host: Annotated[
        str,
        Option(
            metavar="ADDRESS",
            help="Where to listen. 0.0.0.0 lets in other machines that send the secret in the "
            "environment variable SECONDGUESS_TOKEN.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, Option(min=0, max=65_535, metavar="N", help="The port; 0 for any that is free.")
    ] = 8000,
    behind_proxy: Annotated[
        bool,
        Option("--behind-proxy", help="A proxy decides who gets in: require no token or Host."),
    ] = False,
    log: Annotated[
        str | None, Option(metavar="FILE", help="Add rows and predictions to it, for monitor.")
    ] = None,
    shadow: Annotated[
        str | None, Option(metavar="MODEL", help="A challenger that predicts into the log alone.")
    ] = None,
    allow_absent: Annotated[
        bool, Option("--allow-absent", help="Take a key that a row lacks as a missing value.")
    ] = False,
    max_megabytes: Annotated[
        float, Option(metavar="N", help="The largest body of a request.")
    ] = 10,
    max_rows: Annotated[int, Option(min=1, metavar="N", help="The most rows in a request.")] = (
        10_000
    ),
    reasoning: flags.ReasonFlags,
    reference: flags.Reference = None,
    samples: flags.Samples = None,
    trusted: flags.Trusted = None,
    jobs: flags.Jobs = 1,
) -> None:
    """Predict rows of JSON over HTTP, at POST /predict.

    Replace the model's file, and the new model takes over. GET /health says which version is in
    use, GET /openapi.json describes its columns, and GET /metrics is for Prometheus.
    """
    sg.serve(**flags.keywords(locals()))


def compile(
    *,
    jobs: Annotated[
        int, Option(metavar="N", help="The number of processes; -1 for all cores.")
    ] = -1,
    format: flags.OutputFormat = "text",
) -> None:
    """Compile every kernel now, so that no later run waits for it.

    Run it when building a container image. The code goes in NUMBA_CACHE_DIR if that is set, and
    otherwise beside the package.
    """
    show(sg.compile(n_jobs=jobs), format)
