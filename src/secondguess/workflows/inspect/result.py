"""The result of inspecting a table."""

from dataclasses import dataclass
from typing import Any

from secondguess.evaluation.leaks import Leak
from secondguess.evaluation.split_checks.run import SplitWarning
from secondguess.report.document import Document
from secondguess.report.result import Result
from secondguess.table.examples import Examples
from secondguess.table.schema import Column
from secondguess.workflows.inspect.distribution import Distribution
from secondguess.workflows.inspect.document import inspection_document


@dataclass(frozen=True)
class ColumnFigures:
    """``span`` is the least, median and greatest number; ``commonest`` counts the top values."""

    column: Column
    missing: int
    distinct: int
    span: tuple[float, ...] = ()
    commonest: tuple[tuple[Any, int], ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Result):
    """What ``inspect`` found. ``to_frame`` has a row for each column."""

    _n_rows: int
    _columns: list[ColumnFigures]
    _decisions: list[str]
    # Rows equal to an earlier one in the columns that a model would use.
    _n_repeats: int
    # None where the target cannot be predicted, and ``refusal`` says why.
    _examples: Examples | None = None
    _refusal: str | None = None
    # Duplicates whose target is not the commonest among their copies.
    _n_conflicts: int = 0
    _leaks: tuple[Leak, ...] = ()
    # Whether the repeats are more than chance explains.
    _has_copies: bool = False
    _split_warnings: tuple[SplitWarning, ...] = ()

    @property
    def _distribution(self) -> Distribution | None:
        if self._examples is None or not self._examples.is_numeric:
            return None
        return Distribution(self._examples.target.name, self._examples.y)

    def _document(self) -> Document:
        return inspection_document(self)
