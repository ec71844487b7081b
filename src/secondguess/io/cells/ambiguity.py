"""Cells that can be read in two ways, such as 1,234 and 01/02/2024."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from secondguess.io.cells.text_column import TextColumn
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.errors import DataError


@dataclass(frozen=True, eq=False)
class Candidates:
    """A column's texts under each of two conventions: NaN or NaT where one does not apply."""

    cells: TextColumn
    values: dict[str, np.ndarray]
    currency: str = ""
    # For dates, whose values are what their own clocks showed.
    has_short_year: Mask | None = None
    offsets: Floats | None = None

    @cached_property
    def is_read(self) -> Mask:
        first, second = self.values.values()
        return ~(np.isnan(first) & np.isnan(second))

    @cached_property
    def is_stray(self) -> Mask:
        return ~self.is_read & ~self.cells.is_missing_number

    @cached_property
    def is_ambiguous(self) -> Mask:
        first, second = self.values.values()
        return (first < second) | (first > second)

    @cached_property
    def evidence(self) -> set[str]:
        """The conventions without which some cell cannot be read."""
        (one, first), (other, second) = self.values.items()
        unread = {one: np.isnan(second), other: np.isnan(first)}
        return {name for name, mask in unread.items() if (mask & self.is_read).any()}

    def under(self, convention: str | None) -> np.ndarray:
        """Each row's value. The convention decides only where a cell could mean either."""
        first, second = self.values.values()
        if convention is not None and self.values[convention] is second:
            first, second = second, first
        unread = np.isnan(first)
        values = np.where(unread, second, first) if unread.any() else first
        return self.cells.by_row(values)


@dataclass
class Evidence:
    """What a file has shown so far of one convention: its decimal mark, or its order of dates."""

    # These end the message about a cell that stays ambiguous, with options and without.
    doubt: str
    option: str
    remedy: str
    by_column: dict[str, set[str]] = field(default_factory=dict)
    anywhere: set[str] = field(default_factory=set)
    settled: dict[str, str] = field(default_factory=dict)
    # By column: the convention that its first ambiguous cell was read by, and that cell.
    _assumed: dict[str, tuple[str, str]] = field(default_factory=dict)

    def note(self, name: str, evidence: set[str]) -> None:
        self.by_column.setdefault(name, set()).update(evidence)
        self.anywhere |= evidence

    def suggest(self, name: str, remembered: str | None) -> str | None:
        """The one convention that training, this column or else the others indicate, if any."""
        own = self.by_column.get(name, set())
        found = own or self.anywhere
        if remembered:
            contradicted = own - {remembered} or (found and remembered not in found)
            return None if contradicted else remembered
        return next(iter(found)) if len(found) == 1 else None

    def settle(self, name: str, readings: Candidates, convention: str | None) -> np.ndarray:
        """The rows' values. An ambiguous cell is refused, also if an earlier batch had it."""
        question = f"{self.doubt} {self.option if readings.cells.has_options else self.remedy}"
        if readings.is_ambiguous.any():
            cell = readings.cells.cite(readings.is_ambiguous)
            if convention is None:
                raise DataError(f"{cell}, {question}")
            self._assumed.setdefault(name, (convention, cell))
        if name in self._assumed:
            assumed, cell = self._assumed[name]
            if assumed != convention and (convention or self.by_column[name] - {assumed}):
                raise DataError(f"{cell}, {question}")
        if convention:
            self.settled[name] = convention
        return readings.under(convention)
