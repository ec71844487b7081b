"""A file's columns of dates, with one order of day and month, one century and one clock."""

from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from secondguess.io.cells.ambiguity import Candidates, Evidence
from secondguess.io.cells.dates import century_start, have_offsets, have_zones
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
        self.with_offsets: set[str] = set()
        self._notices = CellNotices()

    def read(self, readings: Candidates, known: ColumnSpec) -> Any:
        name = known.name
        orders = self.remembered.date_orders if self.remembered else {}
        before = orders.get(name)
        if not (before or known.is_trained or self.orders.by_column[name]):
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
        # A model would take times with no zone for the clock of the zone that it was trained in.
        is_utc = self._check_zones(readings, known) and self.remembered
        return pd.DatetimeIndex(moments, tz="UTC").array if is_utc else moments

    def _check_zones(self, readings: Candidates, known: ColumnSpec) -> bool:
        """Whether any time has a zone. Those without cannot be compared with those moved to UTC."""
        cells, name = readings.cells, known.name
        zoned = have_zones(cells)
        if zoned.any() and have_offsets(cells).any():
            self.with_offsets.add(name)
        bare = readings.is_read & ~zoned
        is_local = known.time_zone not in (None, "", "UTC")
        if is_local or (self.remembered and name in self.remembered.utc_offsets):
            cells.refuse(
                bare & (cells.matching(":") | is_local),
                "which has no time zone, though the times in training had. "
                "Add its offset from UTC, as in 2024-01-31 09:00-05:00",
            )
        elif name in self.with_offsets:
            if known.time_zone == "":
                remark = (
                    ", which is moved to UTC, though the times in training had no offset. "
                    "If those were local times, take the offsets off these."
                )
                self._notices.give(cells, have_offsets(cells), remark)
            remark = ", which is taken as UTC. Others have a time zone, and are moved to UTC."
            self._notices.give(cells, bare, remark)
        return bool(zoned.any())
