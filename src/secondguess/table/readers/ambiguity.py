"""Cells that can be read in two ways, such as 1,234 and 01/02/2024."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from secondguess.arrays import Mask
from secondguess.table.readers.cells import Cells


@dataclass(frozen=True, eq=False)
class Readings:
    """A column's texts under each of two conventions: NaN or NaT where one does not apply."""

    cells: Cells
    values: dict[str, np.ndarray]

    @cached_property
    def is_read(self) -> Mask:
        first, second = self.values.values()
        return ~(np.isnan(first) & np.isnan(second))

    @cached_property
    def is_stray(self) -> Mask:
        return ~self.is_read & ~self.cells.is_gap_among_numbers

    @cached_property
    def is_ambiguous(self) -> Mask:
        first, second = self.values.values()
        return (first < second) | (first > second)

    @cached_property
    def evidence(self) -> set[str]:
        """The conventions without which some cell cannot be read."""
        (one, first), (other, second) = self.values.items()
        unread = {one: second, other: first}
        return {name for name, values in unread.items() if np.isnan(values[self.is_read]).any()}

    def under(self, convention: str | None) -> np.ndarray:
        """Each row's value. The convention decides only where a cell could mean either."""
        first, second = self.values.values()
        if convention is not None and self.values[convention] is second:
            first, second = second, first
        values = first if first is second else np.where(np.isnan(first), second, first)
        return values[self.cells.codes]

    def settle(self, remembered: str | None, elsewhere: set[str]) -> str | None:
        """The one convention that training, this column or else the others point to, if any."""
        found = self.evidence or elsewhere
        if remembered:
            contradicted = self.evidence - {remembered} or (found and remembered not in found)
            return None if contradicted else remembered
        return next(iter(found)) if len(found) == 1 else None
