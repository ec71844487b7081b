"""Reading JSON values as a model's cells.

A file's reader lets one cell settle how another is read, as 13/01/2024 does for 01/02/2024. Here
only training may, since a row's answer must not depend on the rows that came with it.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from secondguess.io.cells.categories import booleans_as_numbers
from secondguess.io.cells.converter import ColumnConverter
from secondguess.io.cells.dates import century_start, have_zones, read_dates
from secondguess.io.cells.durations import read_durations
from secondguess.io.cells.numbers import read_numbers
from secondguess.io.cells.text_column import TextColumn, shown, text_column
from secondguess.io.column_specs import ColumnSpec
from secondguess.io.settings import Conventions, ReadSettings
from secondguess.runtime.arrays import Mask
from secondguess.table.schema import Column
from secondguess.workflows.serve.limits import bad_cell

_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]+)?")
_AS_DATE = "Write it as 2024-12-31, or send null."


class CellReader:
    """For one column. Gives floats, labels, datetimes or timedeltas, and None for missing."""

    def __init__(self, column: Column, trained: Conventions) -> None:
        self.name, self.column, self._trained = column.name, column, trained
        self.kind: str = column.kind
        if column.name in trained.empty:
            self.kind = "empty"
        elif column.name in trained.durations and column.kind == "numeric":
            self.kind = "duration"
        self._labels = {str(label): label for label in column.values}
        # A table in JSON Lines may have had lists for categories.
        self._takes_lists = any(text.startswith(("[", "{")) for text in self._labels)
        self._had_commas = trained.decimal_marks.get(column.name) == ","
        self._markers = set()
        for marker in trained.missing:
            with suppress(ValueError):
                self._markers.add(float(marker.replace(",", ".")))

    def read(self, values: list[Any]) -> list[Any]:
        """Plain numbers and known labels need no parsing, which would take most of the time."""
        cells: list[Any] = [None] * len(values)
        rows, texts, is_numeric = [], [], self.kind == "numeric"
        for row, value in enumerate(values):
            kind = type(value)
            if value is None or self.kind == "empty":
                continue
            if is_numeric and (kind is float or kind is int or self._spells_number(value)):
                cells[row] = None if (number := float(value)) in self._markers else number
            elif (kind is list or kind is dict) and not self._takes_lists:
                problem = f"holds {'a list' if kind is list else 'an object'}. Send one value."
                raise bad_cell(row, self.name, problem)
            elif (text := str(value)) in self._labels:
                cells[row] = self._labels[text]
            elif text:
                rows.append(row)
                texts.append(text)
        if texts:
            raw = pa.array(texts, pa.large_string())
            column = text_column(self.name, raw, lambda at: str(rows[at]), self._trained.missing)
            for row, cell in zip(rows, self._parse(column), strict=True):
                cells[row] = cell
        return cells

    def _spells_number(self, value: Any) -> bool:
        return type(value) is str and not self._had_commas and bool(_PLAIN_NUMBER.fullmatch(value))

    def _parse(self, cells: TextColumn) -> list[Any]:
        if self.kind == "numeric":
            return self._numbers(booleans_as_numbers(cells))
        if self.kind == "date":
            return self._dates(cells)
        if self.kind == "duration":
            spans = read_durations(cells)
            is_stray = np.isnat(spans) & ~cells.is_missing_number
            _refuse(cells, is_stray, "which is not a duration. Write it as 36:00:00, or send null.")
            return spans[cells.codes].tolist()
        expected = ColumnSpec(self.name, "nominal", values=self.column.values)
        (labels,) = ColumnConverter(ReadSettings(), self._trained, None).read([cells], [expected])
        return [label if isinstance(label, str) else None for label in labels]

    def _numbers(self, cells: TextColumn) -> list[float | None]:
        readings = read_numbers(cells)
        _refuse(cells, readings.is_stray, "which is not a number. Send a number, or null.")
        is_infinite = np.isinf(np.fmax(*readings.values.values()))
        _refuse(cells, is_infinite, "which is infinite. Send a finite number, or null.")
        if self._had_commas:
            problem = "in which the mark may separate decimals or thousands. Send a JSON number."
            _refuse(cells, readings.is_ambiguous, problem)
        return [None if np.isnan(x) else x for x in readings.under(".").tolist()]

    def _dates(self, cells: TextColumn) -> list[datetime | None]:
        readings = read_dates(cells, self._trained.century_start or century_start())
        _refuse(cells, readings.is_stray, f"which is not a date. {_AS_DATE}")
        moments = np.fmax(*readings.values.values())
        is_far = (moments < np.datetime64(datetime.min)) | (moments > np.datetime64(datetime.max))
        _refuse(cells, is_far, f"which is not in the years 1 to 9999. {_AS_DATE}")
        if (order := self._trained.date_orders.get(self.name)) is None:
            problem = f"in which the day or the month may come first. {_AS_DATE}"
            _refuse(cells, readings.is_ambiguous, problem)
        in_utc = have_zones(cells)
        if self.name in self._trained.utc_offsets:
            _refuse(
                cells,
                readings.is_read & ~in_utc & cells.matching(":"),
                "which has no time zone, though the times in training had. Add its offset from "
                "UTC, as in 2024-01-31T09:00-05:00.",
            )
            in_utc = readings.is_read
        pairs = zip(readings.under(order).tolist(), in_utc[cells.codes], strict=True)
        return [x.replace(tzinfo=UTC) if x and is_utc else x for x, is_utc in pairs]


def _refuse(cells: TextColumn, mask: Mask, problem: str) -> None:
    if mask.any():
        at = int(mask[cells.codes].argmax())
        text = shown(cells.texts[cells.codes[at]].as_py())
        raise bad_cell(int(cells.place(at)), cells.name, f"holds {text}, {problem}")
