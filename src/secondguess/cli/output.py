"""Results go to standard output, and everything else to standard error."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from secondguess.cli.flags import Format
from secondguess.cli.report_file import ReportFile
from secondguess.errors import notice
from secondguess.report.document import Document


def show(document: Document, format: Format, report: ReportFile | None = None) -> None:
    from secondguess.report.data import write_csv, write_json
    from secondguess.report.text import write_text

    write = {Format.TEXT: write_text, Format.CSV: write_csv, Format.JSON: write_json}[format]
    write(document, sys.stdout)
    # Typer keeps quiet about a closed pipe, but only while the command runs.
    sys.stdout.flush()
    if report is not None:
        report.write(document)


def tell(message: str) -> None:
    from secondguess.report.text import printable

    print(printable(message, keep="\n"), file=sys.stderr)


class _EachOnce(logging.Handler):
    """Every fold of an experiment would otherwise give the same notice."""

    def __init__(self) -> None:
        super().__init__()
        self._told: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message not in self._told:
            self._told.add(message)
            tell(message)


@contextmanager
def notices_on_stderr() -> Iterator[None]:
    """Print notices, and Python's warnings without their source lines."""
    logger, handler = logging.getLogger("secondguess"), _EachOnce()
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: notice(f"Warning: {message}")
            yield
    finally:
        logger.removeHandler(handler)
