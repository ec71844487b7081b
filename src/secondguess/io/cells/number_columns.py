"""A file's columns of numbers, with their decimal marks and percent signs."""

import numpy as np
import pyarrow.compute as pc

from secondguess.io.cells.ambiguity import Candidates, Evidence
from secondguess.io.cells.numbers import narrowed
from secondguess.io.cells.text_column import (
    SPREADSHEET_ERRORS,
    CellNotices,
    to_mask,
)
from secondguess.io.settings import Conventions
from secondguess.runtime.arrays import Mask


class NumberColumns:
    """``mark`` is the user's decimal mark. The other arguments are as for ``ColumnConverter``."""

    def __init__(
        self, mark: str | None, remembered: Conventions | None, separator: str | None, is_file: bool
    ) -> None:
        self.mark, self.remembered, self.separator = mark, remembered, separator
        self._remedy = "give --decimal ," if is_file else "convert the column to numbers first."
        self.marks = Evidence(
            "in which the mark may separate decimals or thousands. "
            "Say which is the decimal mark, with --decimal . or --decimal ,"
        )
        self.percentages: set[str] = set()
        self._notices = CellNotices()

    def read(self, readings: Candidates, name: str) -> np.ndarray:
        cells = readings.cells
        mark = self.mark or self._decimal_mark(readings, name)
        numbers = self.marks.settle(name, readings, mark)
        if np.isinf(numbers).any():
            infinite = np.isinf(np.fmax(*readings.values.values()))
            cells.refuse(infinite, "which is infinite. Correct it, or list it in --missing.")
        errors = cells.is_missing_number & ~cells.is_missing
        if errors.any():
            errors &= cells.among(SPREADSHEET_ERRORS)
            self._notices.give(
                cells, errors, ". Such spreadsheet errors are read as missing values."
            )
        self._check_percentages(readings, name)
        return narrowed(numbers)

    def _check_percentages(self, readings: Candidates, name: str) -> None:
        """12% is read as 0.12, so a bare 12 for the same thing is a hundred times too large."""
        cells, trained = readings.cells, self.remembered
        signed = np.zeros(len(cells.texts), bool)
        if cells.numbers is None:
            signed = to_mask(pc.ends_with(cells.texts, "%")) & readings.is_read
        if signed.any():
            self.percentages.add(name)
        was_signed = trained is not None and name in trained.percentages
        if trained and trained.names and not was_signed:
            remark = ", read as a fraction (12% is 0.12). Training had no percent signs there."
            self._notices.give(cells, signed, remark)
        elif was_signed or name in self.percentages:
            bare = ~signed & (np.abs(np.fmin(*readings.values.values())) > 1)
            others = "training" if was_signed else "the column"
            remark = f", but {others} has percentages, and 12% is 0.12. Add the sign if it is one."
            self._notices.give(cells, bare, remark)

    def _decimal_mark(self, readings: Candidates, name: str) -> str | None:
        def ambiguous_with(marks: str) -> Mask:
            ambiguous = readings.is_ambiguous
            return (
                ambiguous & readings.cells.matching(f"[{marks}]") if ambiguous.any() else ambiguous
            )

        before = self.remembered.decimal_marks.get(name) if self.remembered else None
        if self.separator is None:
            # Only a text cell can hold a comma. A true number is spelled with a point.
            if self.marks.by_column[name] == {","}:
                return ","
        elif before and self.remembered and self.remembered.separator != self.separator:
            # Saved another way, the file may follow another locale: do not assume thousands.
            if self.marks.anywhere:
                return self.marks.suggest(name, None)
            return None if ambiguous_with("," if before == "." else ".").any() else before
        elif before or self.marks.anywhere or not readings.is_ambiguous.any():
            return self.marks.suggest(name, before)
        # Locales with decimal commas separate cells with semicolons, and hardly ever with commas.
        elif self.separator == ";" or (self.separator != "," and ambiguous_with(",").any()):
            return None
        remark = f", read as thousands. For decimals, {self._remedy}"
        self._notices.give(readings.cells, ambiguous_with(","), remark)
        return "."
