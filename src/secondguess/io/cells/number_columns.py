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
from secondguess.io.column_specs import ColumnSpec
from secondguess.io.settings import Conventions
from secondguess.runtime.arrays import Mask


class NumberColumns:
    """``mark`` is the user's decimal mark. The other arguments are as for ``ColumnConverter``."""

    def __init__(
        self, mark: str | None, remembered: Conventions | None, separator: str | None
    ) -> None:
        self.mark, self.remembered, self.separator = mark, remembered, separator
        self.marks = Evidence(
            "in which the mark may separate decimals or thousands.",
            "Say which is the decimal mark, with --decimal . or --decimal ,",
            "Give it as a number, and not as text.",
        )
        self.percentages: set[str] = set()
        self.currencies: dict[str, str] = dict(remembered.currencies if remembered else {})
        self._notices = CellNotices()

    def read(self, readings: Candidates, known: ColumnSpec) -> np.ndarray:
        cells, name = readings.cells, known.name
        trained = self.remembered if known.is_trained else None
        mark = self.mark or self._decimal_mark(readings, name, trained)
        numbers = self.marks.settle(name, readings, mark)
        if np.isinf(numbers).any():
            infinite = np.isinf(np.fmax(*readings.values.values()))
            cells.refuse(infinite, "which is infinite. Correct it", ", or list it in --missing")
        errors = cells.is_missing_number & ~cells.is_missing
        if errors.any():
            errors &= cells.among(SPREADSHEET_ERRORS)
            self._notices.give(
                cells, errors, ". Such spreadsheet errors are read as missing values."
            )
        if (sign := readings.currency[-1:]) and self.currencies.setdefault(name, sign) != sign:
            problem = f"but its amounts have been in {self.currencies[name]}. Convert it"
            cells.refuse(cells.matching(rf"\Q{sign}\E"), problem)
        self._check_percentages(readings, name, trained)
        return narrowed(numbers)

    def _check_percentages(
        self, readings: Candidates, name: str, trained: Conventions | None
    ) -> None:
        """12% is read as 0.12, so a bare 12 for the same thing is a hundred times too large."""
        cells = readings.cells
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

    def _decimal_mark(
        self, readings: Candidates, name: str, trained: Conventions | None
    ) -> str | None:
        def ambiguous_with(marks: str) -> Mask:
            ambiguous = readings.is_ambiguous
            return (
                ambiguous & readings.cells.matching(f"[{marks}]") if ambiguous.any() else ambiguous
            )

        before = trained.decimal_marks.get(name) if trained else None
        own = self.marks.by_column[name]
        if trained and not before and "," in own and self.separator in (None, ","):
            # Alone, 2,125 would be read as thousands, so other rows may not make it 2.125.
            return None if readings.is_ambiguous.any() else "," if own == {","} else "."
        if self.separator is None:
            if before == "," and own == {"."}:
                return None if ambiguous_with(",").any() else "."
            if before == ",":
                # A program may have written 1.234, so training alone does not make it thousands.
                return "," if "." not in own and (own or not ambiguous_with(".").any()) else None
            if before and "," in own:
                return None if readings.is_ambiguous.any() else before
            if (own if own or trained else self.marks.anywhere) == {","}:
                return ","
        elif before and trained and trained.separator != self.separator:
            # Saved another way, the file may follow another locale: do not assume thousands.
            if self.marks.anywhere:
                return self.marks.suggest(name, None)
            return None if ambiguous_with("," if before == "." else ".").any() else before
        elif before or self.marks.anywhere or not readings.is_ambiguous.any():
            return self.marks.suggest(name, before)
        # Locales with decimal commas separate cells with semicolons, and hardly ever with commas.
        elif self.separator == ";" or (self.separator != "," and ambiguous_with(",").any()):
            return None
        remark = (
            ", read as thousands." + " For decimals, give --decimal ," * readings.cells.has_options
        )
        self._notices.give(readings.cells, ambiguous_with(","), remark)
        return "."
