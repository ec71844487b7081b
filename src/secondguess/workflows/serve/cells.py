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
from secondguess.io.cells.dates import (
    SURE_DURATION,
    century_start,
    have_zones,
    read_dates,
    read_durations,
)
from secondguess.io.cells.numbers import read_numbers
from secondguess.io.cells.text_column import TextColumn, shown, text_column
from secondguess.io.column_specs import ColumnSpec
from secondguess.io.settings import Conventions, ReadSettings
from secondguess.runtime.arrays import Floats, Mask
from secondguess.table.schema import Column
from secondguess.table.temporal import span_seconds
from secondguess.workflows.serve.limits import bad_cell

_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]+)?")


class CellReader:
    """For one column. Gives floats, labels, datetimes or timedeltas, and None for missing."""

    def __init__(self, column: Column, trained: Conventions) -> None:
        self.name, self.column, self._trained = column.name, column, trained
        self.kind: str = column.kind
        if column.name in trained.empty:
            self.kind = "empty"
        elif column.name in trained.durations and column.kind == "numeric":
            self.kind = "duration"
        # In a frame, a date in a local zone. One without a zone could be that or UTC.
        self._had_local_zone = column.time_zone not in (None, "", "UTC")
        self._had_zones = self._had_local_zone or column.name in trained.utc_offsets
        self._labels = {str(label): label for label in column.values}
        # A table in JSON Lines may have had lists for categories.
        self._takes_lists = any(text.startswith(("[", "{")) for text in self._labels)
        self._had_commas = trained.decimal_marks.get(column.name) == ","
        self._markers = set()
        for marker in trained.missing:
            with suppress(ValueError):
                self._markers.add(float(marker.replace(",", ".")))

    @property
    def example(self) -> str:
        """A date or a duration, written in a way that is always accepted."""
        if self.kind == "duration":
            return "36:00:00"
        return "2024-12-31T09:00:00-05:00" if self._had_zones else "2024-12-31"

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
                found = "a list" if kind is list else "an object"
                remedy = "Send one value, and several rows as a list of objects."
                raise bad_cell(row, self.name, f"holds {found}. {remedy}")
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

    @property
    def _how_to_write(self) -> str:
        return f"Write it as {self.example}, or send null."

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
            _refuse(cells, is_stray, f"which is not a duration. {self._how_to_write}")
            return spans[cells.codes].tolist()
        expected = ColumnSpec(self.name, "nominal", values=self.column.values)
        (labels,) = ColumnConverter(ReadSettings(), self._trained, None).read([cells], [expected])
        return [label if isinstance(label, str) else None for label in labels]

    def _numbers(self, cells: TextColumn) -> list[float | None]:
        readings = read_numbers(cells)
        seconds = self._durations_as_seconds(cells)
        is_stray = readings.is_stray & np.isnan(seconds)
        _refuse(cells, is_stray, "which is not a number. Send a number, or null.")
        is_infinite = np.isinf(np.fmax(*readings.values.values()))
        _refuse(cells, is_infinite, "which is infinite. Send a finite number, or null.")
        if self._had_commas:
            problem = "in which the mark may separate decimals or thousands. Send a JSON number."
            _refuse(cells, readings.is_ambiguous, problem)
        numbers = np.fmax(readings.under("."), seconds[cells.codes])
        return [None if np.isnan(x) else x for x in numbers.tolist()]

    def _durations_as_seconds(self, cells: TextColumn) -> Floats:
        """A model of a frame does not know which of its numbers were durations. NaN for others."""
        if self._trained.names or not (is_sure := cells.matching(SURE_DURATION)).any():
            return np.full(len(cells.texts), np.nan)
        return np.where(is_sure, span_seconds(read_durations(cells)), np.nan)

    def _dates(self, cells: TextColumn) -> list[datetime | None]:
        readings = read_dates(cells, self._trained.century_start or century_start())
        _refuse(cells, readings.is_stray, f"which is not a date. {self._how_to_write}")
        moments = np.fmax(*readings.values.values())
        is_far = (moments < np.datetime64(datetime.min)) | (moments > np.datetime64(datetime.max))
        _refuse(cells, is_far, f"which is not in the years 1 to 9999. {self._how_to_write}")
        if (order := self._trained.date_orders.get(self.name)) is None:
            problem = f"in which the day or the month may come first. {self._how_to_write}"
            _refuse(cells, readings.is_ambiguous, problem)
        in_utc = have_zones(cells)
        if self._had_zones:
            needs_zone = cells.matching(":") | self._had_local_zone
            problem = f"which has no time zone, though training's times had. {self._how_to_write}"
            _refuse(cells, readings.is_read & needs_zone & ~in_utc, problem)
            in_utc = readings.is_read
        pairs = zip(readings.under(order).tolist(), in_utc[cells.codes], strict=True)
        return [x.replace(tzinfo=UTC) if x and is_utc else x for x, is_utc in pairs]


def _refuse(cells: TextColumn, mask: Mask, problem: str) -> None:
    if mask.any():
        at = int(mask[cells.codes].argmax())
        text = shown(cells.texts[cells.codes[at]].as_py())
        raise bad_cell(int(cells.place(at)), cells.name, f"holds {text}, {problem}")
