"""From columns of text to typed columns, settling what only the whole file can tell."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from secondguess.errors import listing, notice
from secondguess.table.readers.ambiguity import Readings
from secondguess.table.readers.cells import GAP_WORDS, SPREADSHEET_ERRORS, Cells
from secondguess.table.readers.expectations import Expectation
from secondguess.table.readers.kinds import Parsed, infer, parse_as
from secondguess.table.readers.numbers import narrowed
from secondguess.table.readers.settings import Conventions, ReadSettings
from secondguess.table.readers.words import (
    boolean_column,
    mention_lookalikes,
    verbatim,
    word_column,
)


@dataclass
class Interpreter:
    """Reads one file's columns. ``remembered`` is how the training file was spelled, if any."""

    settings: ReadSettings
    remembered: Conventions | None
    separator: str | None  # None for formats whose numbers are not text
    gap_words: tuple[str, ...] = ()
    empty: list[str] = field(default_factory=list)
    decimal_marks: dict[str, str] = field(default_factory=dict)
    date_orders: dict[str, str] = field(default_factory=dict)

    def read(self, columns: Sequence[Cells], expected: Sequence[Expectation]) -> list[Any]:
        parsed = [
            parse_as(cells, known.kind, known.reason) if known.kind else infer(cells)
            for cells, known in zip(columns, expected, strict=True)
        ]
        self.gap_words = self.remembered.gap_words if self.remembered else _gap_words(parsed)
        evidence: dict[str, set[str]] = {"numeric": set(), "date": set()}
        for column in parsed:
            if column.readings:
                evidence[column.kind] |= column.readings.evidence
        return [
            self._column(column, known, evidence.get(column.kind, set()))
            for column, known in zip(parsed, expected, strict=True)
        ]

    def _column(self, column: Parsed, known: Expectation, elsewhere: set[str]) -> Any:
        cells, kind, readings = column
        if readings:
            read = self._numbers if kind == "numeric" else self._dates
            return read(readings, known.name, elsewhere)
        if kind == "empty":
            self.empty.append(known.name)
            return np.full(len(cells.codes), np.nan)
        if kind == "boolean":
            return boolean_column(cells)
        if kind == "verbatim":
            return verbatim(cells)
        gaps = cells.is_gap | cells.among(self.gap_words)
        if known.values and all(not isinstance(value, str) for value in known.values):
            gaps = cells.is_gap_among_numbers  # The labels are numbers, or true and false.
        elif known.kind is None:
            mention_lookalikes(cells, gaps)
        return word_column(cells, gaps, known.values)

    def _numbers(self, readings: Readings, name: str, elsewhere: set[str]) -> np.ndarray:
        cells, ambiguous = readings.cells, readings.is_ambiguous
        mark = self.settings.decimal or self._decimal_mark(readings, name, elsewhere)
        if mark:
            self.decimal_marks[name] = mark
        else:
            cells.refuse(
                ambiguous,
                "in which the mark may separate decimals or thousands. "
                "Say which is the decimal mark, with --decimal . or --decimal ,",
            )
        numbers = readings.under(mark)
        if np.isinf(numbers).any():
            infinite = np.isinf(np.fmax(*readings.values.values()))
            cells.refuse(
                infinite, "which is infinite. Correct it, or name it as a gap with --missing."
            )
        errors = cells.is_gap_among_numbers & ~cells.is_gap
        if errors.any() and (errors := errors & cells.among(SPREADSHEET_ERRORS)).any():
            notice(f"{cells.cite(errors)}. Such spreadsheet errors are read as gaps.")
        return narrowed(numbers)

    def _decimal_mark(self, readings: Readings, name: str, elsewhere: set[str]) -> str | None:
        if self.separator is None:
            return "."
        before = self.remembered.decimal_marks.get(name) if self.remembered else None
        mark = readings.settle(before, elsewhere)
        if not readings.is_ambiguous.any():
            return mark
        cells, unproved = readings.cells, not (readings.evidence or elsewhere)
        if before and self.remembered and self.remembered.separator != self.separator and unproved:
            # Saved another way, the file may follow another locale: do not assume thousands.
            other = "," if before == "." else "."
            return None if (readings.is_ambiguous & cells.matching(f"[{other}]")).any() else mark
        if mark or not unproved:
            return mark
        # Locales with decimal commas separate cells with semicolons, and hardly ever with commas.
        commas = readings.is_ambiguous & cells.matching(",")
        if commas.any() and self.separator == ",":
            notice(f"{cells.cite(commas)}, read as thousands. For decimals, give --decimal ,")
            return "."
        return None if commas.any() or self.separator == ";" else "."

    def _dates(self, readings: Readings, name: str, elsewhere: set[str]) -> np.ndarray:
        before = self.remembered.date_orders.get(name) if self.remembered else None
        order = self.settings.date_order or readings.settle(before, elsewhere)
        if order:
            self.date_orders[name] = order
        else:
            readings.cells.refuse(
                readings.is_ambiguous,
                "in which the day or the month may come first. "
                "Say which, with --date-order dmy or --date-order mdy.",
            )
        if self.settings.date_order:
            readings.cells.refuse(
                readings.is_read & np.isnan(readings.values[self.settings.date_order]),
                f"which is no date under --date-order {order}. Correct the one or the other.",
            )
        return readings.under(order)


def _gap_words(parsed: list[Parsed]) -> tuple[str, ...]:
    """The words that numeric columns use for gaps. A notice says what that means among words."""
    used: dict[str, str] = {}
    for cells in (column.cells for column in parsed if column.kind == "numeric"):
        for word in cells.distinct(cells.is_gap_among_numbers & ~cells.is_gap):
            used.setdefault(word.lower(), word)
    found: dict[bool, dict[str, list[str]]] = {True: {}, False: {}}
    for cells in (column.cells for column in parsed if column.kind == "nominal"):
        for word in cells.distinct(cells.among([*GAP_WORDS, *used]) & ~cells.is_gap):
            found[word.lower() in used].setdefault(word, []).append(cells.name)
    for word, names in found[True].items():
        notice(
            f"{word!r} is a gap in the numeric columns, so it is one in {listing(names, 5)} too."
        )
    for word, names in found[False].items():
        notice(
            f"{word!r} is a value in {listing(names, 5)}, as no numeric column uses it for a gap. "
            f"To make it one, give --missing {word!r}."
        )
    return tuple(used.values())
