"""What a command prints, its notices, and the file that ``--report`` names."""

import logging
import shlex
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TextIO

from typer import BadParameter, Context, Exit

from secondguess.io.databases.addresses import shown_name
from secondguess.io.outputs import check_output
from secondguess.report.document import Document
from secondguess.runtime.errors import notice, without_python_hint

if TYPE_CHECKING:
    from secondguess.report.result import Result


Format = Literal["text", "csv", "json", "markdown", "latex"]


@dataclass(frozen=True)
class ReportFile:
    path: Path
    context: Context

    def write(self, document: Document) -> None:
        from secondguess.report.page import Origin, write_page

        command = shlex.join(["secondguess", str(self.context.info_name), *self._arguments()])
        origin = Origin(str(self.context.info_name), command, self.context.params.get("seed"))
        write_page(document, self.path, origin)
        notice(f"The report is in {self.path}.")

    def _arguments(self) -> Iterator[str]:
        """Those that the user gave, in the order that help lists them."""
        for parameter in self.context.command.params:
            name = str(parameter.name)
            source = self.context.get_parameter_source(name)
            if source is None or source.name != "COMMANDLINE":
                continue
            given = self.context.params[name]
            flag = parameter.opts[:1] if parameter.param_type_name == "option" else []
            if isinstance(given, bool):
                yield from flag if given else parameter.secondary_opts[:1]
                continue
            for value in given if isinstance(given, list | tuple) else [given]:
                yield from (*flag, shown_name(self.path if value is self else value))


def report_file(context: Context, name: str | None) -> ReportFile | None:
    if name is None:
        return None
    path = Path(name)
    # This also keeps a slip of the hand from overwriting a table or a model.
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise BadParameter(f"Name a file that ends in .html, not {name!r}.")
    check_output("--report", name)
    return ReportFile(path, context)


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
            report.write(result._page(document))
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
