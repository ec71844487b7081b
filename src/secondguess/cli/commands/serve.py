"""``secondguess serve``."""

from typing import Annotated

from typer import Option

import secondguess as sg
from secondguess.cli import flags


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
    allow_absent: Annotated[
        bool, Option("--allow-absent", help="Take a key that a row lacks as a missing value.")
    ] = False,
    max_megabytes: Annotated[
        float, Option(metavar="N", help="The largest body of a request.")
    ] = 10,
    max_rows: Annotated[int, Option(min=1, metavar="N", help="The most rows in a request.")] = (
        10_000
    ),
    reference: flags.Reference = None,
    samples: flags.Samples = None,
    trusted: flags.Trusted = None,
    jobs: flags.Jobs = 1,
) -> None:
    """Predict rows of JSON over HTTP, at POST /predict.

    GET /openapi.json describes the model's columns, and GET /health says whether it works.
    """
    sg.serve(**flags.keywords(locals()))
