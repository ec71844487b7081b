"""A model that could not be scored, in an experiment that carried on without it."""

from typing import NamedTuple

from secondguess.runtime.errors import DataError, OptionError, notice
from secondguess.runtime.python_names import without_python_hint


class Failure(NamedTuple):
    """``table`` is None in an experiment on one table."""

    model: str
    table: str | None
    message: str

    def __str__(self) -> str:
        where = "" if self.table is None else f" on {self.table}"
        return f"{self.model} failed{where}: {self.message}"


def report_failure(model: str, table: str | None, error: Exception) -> Failure:
    failure = Failure(model, table, error_text(error))
    notice(str(failure))
    return failure


def error_text(error: Exception) -> str:
    """Our own messages explain themselves; others need their kind."""
    words = " ".join(without_python_hint(str(error)).split())
    if isinstance(error, DataError | OptionError):
        return words
    return f"{type(error).__name__}: {words}".removesuffix(": ")
