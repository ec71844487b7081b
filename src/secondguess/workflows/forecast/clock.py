"""A table's times on its own clock, and later ones in the same columns and form."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.io.cells.dates import hidden_zone
from secondguess.runtime.arrays import Mask
from secondguess.table.temporal import as_moments, epoch_seconds, utc_offsets
from secondguess.workflows.forecast.frequency import DAY, HOUR
from secondguess.workflows.forecast.spellings import (
    Writer,
    iso_format,
    spell_dates,
)


@dataclass(frozen=True, eq=False)
class Clock:
    """Each row's time: a number, or a date in microseconds, which is local if there is a ``zone``.

    ``writers`` has, for each column that the times came from, what turns times back into its
    values. ``format`` is how a column of dates was spelled. With ``is_utc``, the times run on
    evenly while the zone's clocks change.
    """

    times: np.ndarray
    writers: dict[str, Writer]
    format: str | None = None
    zone: str | None = None
    is_utc: bool = False

    @property
    def name(self) -> str:
        return " and ".join(self.writers)

    def in_zone(self, zone: str) -> "Clock":
        """From times in UTC."""
        seconds = epoch_seconds(self.times)
        local = as_moments(seconds + utc_offsets(seconds, zone), None)
        # Round the clock, no hour may be lost or doubled when summer time starts or ends.
        local_hours, utc_hours = (len(_hours_of_day(x)) for x in (local, self.times))
        is_utc = local_hours == 24 or local_hours > utc_hours
        return replace(self, times=self.times if is_utc else local, zone=zone, is_utc=is_utc)

    def localized(self, is_active: Mask) -> "Clock":
        """On local time, if the rows or the active ones follow a summer time, but are in UTC."""
        if self.times.dtype.kind != "M" or self.zone not in (None, "UTC"):
            return self
        if not (zone := hidden_zone(self.times) or hidden_zone(self.times[is_active])):
            return self

        def as_given(write: Writer) -> Writer:
            return lambda times: write(times.tz_convert(self.zone))

        writers = {name: as_given(write) for name, write in self.writers.items()}
        return replace(self, writers=writers).in_zone(zone)

    def values(self, times: np.ndarray) -> pd.DataFrame:
        """In the table's own columns and types."""
        distinct, codes = np.unique(times, return_inverse=True)
        index: Any = pd.Index(distinct)
        if self.zone and self.is_utc:
            index = index.tz_localize("UTC").tz_convert(self.zone)
        elif self.zone:
            is_summer = np.ones(len(index), bool)
            index = index.tz_localize(self.zone, ambiguous=is_summer, nonexistent="shift_forward")
        columns = {name: write(index) for name, write in self.writers.items()}
        return pd.DataFrame(columns).iloc[codes].reset_index(drop=True)

    def spelled(self, times: np.ndarray) -> pd.DataFrame:
        """As ``values``, with dates as text."""
        frame = self.values(times)
        for name, column in frame.items():
            if column.dtype.kind == "M":
                codes, distinct = pd.factorize(column)
                frame[name] = np.array(spell_dates(distinct, self.format or iso_format(distinct)))[
                    codes
                ]
            elif isinstance(column.dtype, pd.PeriodDtype):
                frame[name] = column.astype(str)
        return frame

    def words(self, times: np.ndarray) -> list[str]:
        return [" ".join(map(str, row)) for row in self.spelled(times).itertuples(index=False)]


def row_numbers(series: np.ndarray) -> Clock:
    return Clock(
        pd.Series(series).groupby(series).cumcount().to_numpy() + 1.0, {"step": whole_numbers}
    )


def whole_numbers(numbers: Any) -> np.ndarray:
    numbers = np.array([float(f"{x:.15g}") for x in np.round(numbers, 9)])
    return numbers if (numbers % 1).any() else numbers.astype(np.int64)


def _hours_of_day(times: np.ndarray) -> np.ndarray:
    return np.unique((times[~np.isnat(times)] - np.datetime64(0, "D")) % DAY // HOUR)
