"""Converting text to typed columns, with one set of marks and markers across a file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow.compute as pc

from secondguess.io.cells.ambiguity import Candidates, Evidence
from secondguess.io.cells.categories import (
    boolean_column,
    booleans_as_numbers,
    booleans_like,
    notify_of_similar_values,
    string_column,
    verbatim,
)
from secondguess.io.cells.date_columns import DateColumns
from secondguess.io.cells.dates import DURATION_HINT, read_durations
from secondguess.io.cells.inference import Kind, Parsed, infer, parse_as
from secondguess.io.cells.numbers import (
    SHORTENED,
    are_plain_numbers,
    count_units,
    narrowed,
    without_unit,
)
from secondguess.io.cells.text_column import (
    SPREADSHEET_ERRORS,
    CellNotices,
    Place,
    TextColumn,
    text_column,
    to_mask,
)
from secondguess.io.column_specs import ColumnSpec
from secondguess.io.settings import Conventions, ReadSettings
from secondguess.runtime.arrays import Mask
from secondguess.runtime.errors import DataError, listing, notice
from secondguess.table.columns import MISSING_MARKERS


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


def find_markers(parsed: list[Parsed]) -> tuple[str, ...]:
    """The missing-value markers in numeric columns, with notices for the categorical ones."""
    used: dict[str, str] = {}
    for cells in (column.cells for column in parsed if column.kind == "numeric"):
        for word in cells.distinct(cells.is_missing_number & ~cells.is_missing):
            used.setdefault(word.lower(), word)
    found: dict[bool, dict[str, list[str]]] = {True: {}, False: {}}
    for cells in (column.cells for column in parsed if column.kind == "nominal"):
        for word in cells.distinct(cells.among([*MISSING_MARKERS, *used]) & ~cells.is_missing):
            found[word.lower() in used].setdefault(word, []).append(cells.name)
    for word, names in found[True].items():
        notice(
            f"{word!r} is a missing value in the numeric columns, "
            f"so it is one in {listing(names, 5)} too. "
            "Where it is a value, name the column with --nominal."
        )
    for word, names in found[False].items():
        notice(
            f"{word!r} is a value in {listing(names, 5)}, like any other. "
            f"If it means that the value is missing, give --missing {word!r}."
        )
    return tuple(used.values())


def is_mostly_text(cells: TextColumn) -> bool:
    """Whether most cells have no digits. Among numeric codes, NA is still missing."""
    filled = ~cells.is_missing_number
    return bool(
        cells.counts[filled & ~cells.matching(r"\d")].sum() > cells.counts[filled].sum() / 2
    )


class ColumnConverter:
    """Reads one file's columns, in one batch of rows or several.

    ``remembered`` is how the training file was spelled, if there was one. ``separator`` is None
    for formats whose numbers are not text. Rows that are ``unrelated`` are no evidence of how
    the others are spelled.
    """

    def __init__(
        self,
        settings: ReadSettings,
        remembered: Conventions | None,
        separator: str | None,
        *,
        is_file: bool = True,
        unrelated: bool = False,
        has_options: bool = True,
    ) -> None:
        self.settings, self.remembered, self.separator = settings, remembered, separator
        self.is_file, self._unrelated, self.has_options = is_file, unrelated, has_options
        self.missing = (*(remembered.missing if remembered else ()), *settings.missing)
        self.found_markers = remembered.found_markers if remembered else None
        self.kinds: dict[str, Kind] = {}
        self.units: dict[str, str] = dict(remembered.units if remembered else {})
        self.numbers = NumberColumns(settings.decimal, remembered, separator)
        self.dates = DateColumns(settings.date_order, remembered)
        self._literal: set[str] = set()
        self._notices = CellNotices()

    def read(self, columns: Sequence[TextColumn], expected: Sequence[ColumnSpec]) -> list[Any]:
        """The typed columns, or None for one that stays text. One error names all bad ones."""
        errors: list[str] = []
        parsed, arrays = {}, [None] * len(columns)
        for position, (cells, known) in enumerate(zip(columns, expected, strict=True)):
            with self._collecting(errors, known):
                parsed[position] = self._parse(cells, known), known
        if self.found_markers is None:
            asked = (column.cells for column, known in parsed.values() if known.kind == "nominal")
            self._literal = {cells.name for cells in asked if is_mostly_text(cells)}
            self.found_markers = find_markers(
                [column for column, _ in parsed.values() if column.cells.name not in self._literal]
            )
        for position, (column, known) in parsed.items():
            with self._collecting(errors, known):
                if not (known.may_stay_text and column.kind == "nominal"):
                    arrays[position] = self._column(column, known)
        if len(errors) > 1:
            errors.insert(0, f"{len(errors):,} columns cannot be read as they are.")
        if errors:
            raise DataError("\n".join(errors))
        return arrays

    def text(self, name: str, raw: Any, place: Place) -> TextColumn:
        return text_column(name, raw, place, self.missing, has_options=self.has_options)

    def conventions(self, names: Sequence[str], header: bool) -> Conventions:
        return Conventions(
            names=tuple(names),
            header=header,
            separator=self.separator,
            missing=self.missing,
            found_markers=self.found_markers or (),
            empty=tuple(name for name, kind in self.kinds.items() if kind == "empty"),
            decimal_marks=dict(self.numbers.marks.settled),
            date_orders=dict(self.dates.orders.settled),
            percentages=tuple(sorted(self.numbers.percentages)),
            durations=tuple(name for name, kind in self.kinds.items() if kind == "duration"),
            units=dict(self.units),
            currencies=dict(self.numbers.currencies),
            clocks=dict(self.dates.clocks),
            century_start=self.dates.century_start if self.dates.has_short_years else None,
        )

    def _parse(self, cells: TextColumn, known: ColumnSpec) -> Parsed:
        above = self.kinds.get(known.name, "empty")
        start = self.dates.century_start
        if known.kind in (None, "numeric") and (unit := self._unit(cells, known)):
            reason = f"with {unit!r}, {known.reason or 'like the rest of the column'}"
            column = parse_as(without_unit(cells, unit), "numeric", reason, start)._replace(
                unit=unit
            )
        elif known.kind == "numeric" and self.remembered:
            column = self._parse_like_numbers(cells, known, self.remembered)
        elif known.kind:
            if known.name in self.units:  # Its numbers became categories or classes.
                cells = without_unit(cells, self.units[known.name])
            column = parse_as(booleans_like(cells, known.values), known.kind, known.reason, start)
        elif above == "empty":
            column = infer(cells, start, known.is_target)
            if column.kind == "nominal":
                notify_of_similar_values(cells, cells.is_missing_number)
        else:
            column = parse_as(
                cells, above, "like the rest of the column", start, may_be_nominal=True
            )
        self.kinds[known.name] = column.kind
        if column.unit and known.name not in self.units:
            self.units[known.name] = column.unit
            how = "in full" if column.unit == SHORTENED else "without the unit"
            remark = f", so it is read as numbers, {how}. For categories, give --nominal."
            self._notices.give(cells, cells.matching(r"\d\D+$") & ~cells.is_missing, remark)
        if column.readings:
            evidence = self.numbers.marks if column.kind == "numeric" else self.dates.orders
            evidence.note(known.name, set() if self._unrelated else column.readings.evidence)
        return column

    def _unit(self, cells: TextColumn, known: ColumnSpec) -> str | None:
        """That of earlier rows; or else the commonest, where the user asks for numbers."""
        is_asked = known.kind == "numeric" and (known.is_target or not known.is_trained)
        if known.name in self.units or not is_asked or known.name in self.kinds:
            return self.units.get(known.name)
        if are_plain_numbers(cells) or known.name in (self.remembered or Conventions()).durations:
            return None
        return next((unit for unit, _ in count_units(cells).most_common(1)), None)

    def _parse_like_numbers(
        self, cells: TextColumn, known: ColumnSpec, trained: Conventions
    ) -> Parsed:
        """A model holds durations as numbers too, and may have seen 1 and 0 for true and false."""
        kind: Kind = "duration" if known.name in trained.durations else "numeric"
        if cells.numbers is None and not are_plain_numbers(cells):
            cells = booleans_as_numbers(cells)
            # Of a frame, nothing says whether its numbers were durations.
            if not trained.names and (durations := cells.matching(DURATION_HINT)).any():
                kind = "duration"
                self._notices.give(cells, durations, ", so it is read as durations, in seconds.")
        return parse_as(cells, kind, known.reason, self.dates.century_start)

    def _column(self, column: Parsed, known: ColumnSpec) -> Any:
        cells, kind, readings, _ = column
        if readings and kind == "numeric":
            return self.numbers.read(readings, known)
        if readings:
            return self.dates.read(readings, known)
        if kind == "empty":
            return np.full(len(cells.codes), np.nan)
        if kind == "duration":
            return read_durations(cells)[cells.codes]
        if kind == "boolean":
            return boolean_column(cells)
        if kind == "verbatim":
            return verbatim(cells)
        absent = cells.is_missing | cells.among(self._markers_for(known))
        is_declared = "?" in known.codes or " ?" in known.codes  # As a categorical may have it.
        if is_declared and "?" not in self.missing:
            absent &= ~cells.among(["?"])
        if known.values and all(not isinstance(value, str) for value in known.values):
            absent = cells.is_missing_number  # The labels are numbers, or true and false.
        return string_column(cells, absent, known.values)

    def _markers_for(self, known: ColumnSpec) -> Sequence[str]:
        """The markers that apply to a column: not those that training or --nominal made values."""
        if not self.found_markers or known.name in self._literal:
            return ()
        values = {label.lower() for label in known.values if isinstance(label, str)}
        return [word for word in self.found_markers if word.lower() not in values]

    @contextmanager
    def _collecting(self, errors: list[str], known: ColumnSpec) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            if not known.may_stay_text:
                errors.append(str(error))
                return
            self.kinds[known.name] = "nominal"
            self.units.pop(known.name, None)
            notice(f"{str(error).removesuffix('.')}. Until then, the column is text.")
