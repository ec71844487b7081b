"""The ``secondguess`` command. To add a command, write its module and list it in ``COMMANDS``.

A command's module imports the library inside its function, so that ``--help`` stays quick.
"""

import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

import secondguess
from secondguess.cli.groups import with_flag_groups
from secondguess.cli.output import notices_on_stderr, tell
from secondguess.errors import DataError, OptionError

# Each is a function of that name in the module of that name, in the order that help lists them.
COMMANDS = [
    "inspect",
    "train",
    "predict",
    "evaluate",
    "explain",
    "audit",
    "compare",
    "tune",
    "reproduce",
    "cluster",
    "forecast",
]
BAD_INPUT = 2

app = typer.Typer(
    name="secondguess",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _name in COMMANDS:
    app.command(_name)(with_flag_groups(getattr(import_module(f"secondguess.cli.{_name}"), _name)))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"secondguess {secondguess.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Classify a table as it comes: words, numbers and gaps."""


def run(arguments: list[str] | None = None) -> int:
    """Run a command, and give its exit status."""
    try:
        with notices_on_stderr():
            app(arguments, prog_name="secondguess")
    except SystemExit as ending:
        return int(ending.code or 0)
    except (DataError, OptionError) as error:
        tell(f"Error: {error}")
    except OSError as error:
        tell(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
    except MemoryError:
        tell("Error: There is not enough memory. Use fewer rows, a smaller model or --jobs 1.")
    return BAD_INPUT


def main() -> None:
    # Python's own handler would wait for a compiled kernel to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A console that lacks a letter should not lose the result.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run())
