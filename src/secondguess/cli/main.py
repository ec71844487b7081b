"""The ``secondguess`` command. Each function in ``commands`` is a command of its name.

The library loads on first use, so that ``--help`` stays quick.
"""

import gc
import os
import signal
import sys

BAD_INPUT = 2


def run(arguments: list[str] | None = None) -> int:
    """Run a command, and give its exit status."""
    # Imported late, so that Ctrl-C is already quiet while they load.
    from secondguess.cli.app import make_app
    from secondguess.cli.output import notices_on_stderr, tell
    from secondguess.runtime.errors import DataError, OptionError

    try:
        with notices_on_stderr():
            make_app()(arguments, prog_name="secondguess")
    except SystemExit as ending:
        return int(ending.code or 0)
    except (DataError, OptionError) as error:
        tell(f"Error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        tell(f"Error: {place}{error.strerror or error}.")
    except MemoryError:
        tell("Error: There is not enough memory. Use fewer rows, a smaller model or --jobs 1.")
    return BAD_INPUT


def main() -> None:
    # Python's own handler would wait for a compiled kernel to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for name, mode in {"stdin": "r", "stdout": "w", "stderr": "w"}.items():
        if getattr(sys, name) is None:  # Whatever started the command closed it.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115, PTH123
    # A file or a pipe gets UTF-8. A console that lacks a letter should not lose the result.
    encoding = None if sys.stdout.isatty() else "utf-8"
    sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
    # Importing the libraries makes a million objects, which the collector would visit many times.
    gc.set_threshold(50_000)
    status = run()
    gc.freeze()  # And once more on the way out.
    sys.exit(status)
