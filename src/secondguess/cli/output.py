"""Results go to standard output, and everything else to standard error."""

import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from typer import Exit

from secondguess.cli.flags import Format
from secondguess.cli.report_file import ReportFile
from secondguess.report.document import Document
from secondguess.runtime.errors import notice
from secondguess.runtime.python_names import without_python_hint

if TYPE_CHECKING:
    from secondguess.report.result import Result

SOME_FAILED = 1


def show(result: "Result", format: Format, report: ReportFile | None = None) -> None:
    """Print a result, and let the exit status say if a model failed."""
    from secondguess.report import data, latex, markdown, text

    writers: dict[str, Callable[[Document, TextIO], object]] = {
        "text": text.write_text,
        "csv": data.write_csv,
        "json": data.write_json,
        "markdown": lambda document, file: file.write(markdown.as_markdown(document)),
        "latex": lambda document, file: file.write(latex.as_latex(document)),
    }
    document = result._document()
    try:
        writers[format](document, sys.stdout)
        # Typer keeps quiet about a closed pipe, but only while the command runs.
        sys.stdout.flush()
    finally:
        # A reader that stops early, as head does, must not cost the report.
        if report is not None:
            report.write(document)
    if getattr(result, "failures", None):
        raise Exit(SOME_FAILED)


def tell(message: str) -> None:
    from secondguess.report.text import printable

    print(printable(without_python_hint(message), keep="\n"), file=sys.stderr)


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
