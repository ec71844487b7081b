"""A file's columns of dates, with one order of day and month, one century and one clock."""

from datetime import datetime
from typing import Any

import numpy as np

from secondguess.io.cells.ambiguity import Candidates, Evidence
from secondguess.io.cells.dates import MANY_ZONES, century_start, find_clock, on_clock
from secondguess.io.cells.text_column import CellNotices
from secondguess.io.column_specs import ColumnSpec
from secondguess.io.settings import Conventions


class DateColumns:
    """``order`` is the user's. ``remembered`` is how the training file was spelled, if any."""

    def __init__(self, order: str | None, remembered: Conventions | None) -> None:
        self.order, self.remembered = order, remembered
        self.orders = Evidence(
            "in which the day or the month may come first.",
            "Say which, with --date-order dmy or --date-order mdy.",
            "Write it as 2024-12-31.",
        )
        self.century_start = (remembered and remembered.century_start) or century_start()
        self.has_short_years = False
        self.clocks: dict[str, str] = dict(remembered.clocks if remembered else {})
        self._notices = CellNotices()

    def read(self, readings: Candidates, known: ColumnSpec) -> Any:
        name = known.name
        orders = self.remembered.date_orders if self.remembered else {}
        before = orders.get(name)
        if not (before or known.is_trained or self.orders.by_column.get(name)):
            # Training did not read this column, but it was in a table with one order throughout.
            before = min(orders.values()) if len(set(orders.values())) == 1 else None
        if self.order:
            readings.cells.refuse(
                readings.is_read & np.isnan(readings.values[self.order]),
                f"which is no date under --date-order {self.order}. Correct the one or the other",
            )
        either = np.fmax(*readings.values.values())
        is_far = (either < np.datetime64(datetime.min)) | (either > np.datetime64(datetime.max))
        readings.cells.refuse(is_far, "which is not in the years 1 to 9999. Correct it")
        order = self.order or self.orders.suggest(name, before)
        moments = self.orders.settle(name, readings, order)
        if readings.has_short_year is not None and readings.has_short_year.any():
            self.has_short_years, first = True, int(self.century_start[:4])
            remark = (
                f". Two-digit years are read as {first} to {first + 100}. For others, write four."
            )
            self._notices.give(readings.cells, readings.has_short_year, remark)
        return self._on_clock(moments, readings, known)

    def _on_clock(self, local: np.ndarray, readings: Candidates, known: ColumnSpec) -> Any:
        cells, name, offsets = readings.cells, known.name, readings.offsets
        assert offsets is not None
        if name not in self.clocks and not known.is_trained and readings.is_read.any():
            self.clocks[name] = find_clock(local, cells.by_row(offsets))
        clock, has_offset = self.clocks.get(name, "UTC"), np.nan_to_num(offsets) != 0
        is_zoned = known.time_zone not in (None, "", "UTC")
        if is_zoned or clock not in (MANY_ZONES, "UTC"):
            cells.refuse(
                readings.is_read & np.isnan(offsets) & (cells.matching(":") | (clock != "Etc/UTC")),
                "which has no time zone, though the times in training had. "
                "Add its offset from UTC, as in 2024-01-31 09:00-05:00",
            )
        elif clock == MANY_ZONES and not known.is_trained:
            remark = ", and times of other zones. Each is read as its own clock showed it."
            self._notices.give(cells, has_offset, remark)
        elif clock == "UTC" and not known.time_zone:
            remark = (
                ", which is moved to UTC, though the times in training had no offset. "
                "If those were local times, take the offsets off these."
            )
            self._notices.give(cells, has_offset, remark)
        if np.isnan(offsets).all() and not is_zoned and (self.remembered or clock == "UTC"):
            return local
        moments = on_clock(local, cells.by_row(offsets), clock)
        return moments.tz_localize(None) if clock == "UTC" and not self.remembered else moments
