"""Features from dates (month, day, weekday, hour), and from times of day."""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.columns import by_row
from secondguess.table.preparing.steps import KEEP, NewColumns, Step, present_labels
from secondguess.table.schema import Column
from secondguess.table.temporal import DAY, in_zone, iso_seconds, utc_offsets

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?")
_TIME = re.compile(
    r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s?(?:([ap])\.?m\.?)?", re.IGNORECASE
)


class _Part(NamedTuple):
    cycle_days: int
    of: Callable[[pd.DatetimeIndex], Any]


_PARTS = {
    "month": _Part(365, lambda moments: moments.month),
    "day": _Part(31, lambda moments: moments.day),
    "weekday": _Part(7, lambda moments: moments.day_of_week + 1),
    "hour": _Part(1, lambda moments: moments.hour + moments.minute / 60),
}


@dataclass(frozen=True)
class SplitDate(Step):
    """The date itself stays, for trends. Its parts are those of the ``zone``."""

    needs_values = False

    parts: tuple[str, ...]
    zone: str = "UTC"

    _upgrades: ClassVar = [Upgrade("zone", add={"zone": "UTC"})]

    def apply(self, column: Column, cells: Floats) -> NewColumns:
        seconds = seconds_of(column, cells)
        if _found(self.zone) != self.zone:
            raise DataError(f"The time zone {self.zone} is not known here: pip install tzdata.")
        moments = _moments(seconds, self.zone)
        return [(Column(column.name, "date", time_zone=column.time_zone), seconds)] + [
            (Column(part_name(column.name, part)), np.asarray(_PARTS[part].of(moments), float))
            for part in self.parts
        ]

    def spell(self, number: float) -> str:
        return Column("", "date").spell(number)

    def explain(self, name: str) -> str:
        added = f", and added its {', '.join(self.parts)}" if self.parts else ""
        where = "" if self.zone == "UTC" else f" in {self.zone}"
        return f"Took {name!r} as a date{where}{added}."


@dataclass(frozen=True)
class ReadTimes(Step):
    needs_values = False

    def apply(self, column: Column, cells: Floats) -> NewColumns:
        labels, rows = present_labels(column, cells)
        return [(Column(column.name), by_row(np.array([_hours(x) for x in labels]), rows))]

    def spell(self, number: float) -> str:
        minutes, seconds = divmod(round(number * 3600), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"

    def explain(self, name: str) -> str:
        return f"Took {name!r} as a time, in hours."


def are_times(labels: list[Any]) -> bool:
    """Whether labels are times such as 14:35 or 2:35:10 PM."""
    return all(_TIME.fullmatch(str(label)) for label in labels)


def _hours(label: Any) -> float:
    if not (time := _TIME.fullmatch(str(label))):
        return np.nan
    hour, minute, second, half = time.groups()
    whole = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
    return whole + int(minute) / 60 + float(second or 0) / 3600


def are_dates(labels: list[Any]) -> bool:
    """Whether labels are dates as ISO 8601 has them, the one spelling that is never ambiguous."""
    return all(isinstance(label, str) and _ISO_DATE.fullmatch(label) for label in labels)


def plan_date(column: Column, cells: Floats, taken: Container[str]) -> Step:
    """A part is of use if it varies, and these rows span its whole cycle."""
    seconds = seconds_of(column, cells)
    seconds = seconds[~np.isnan(seconds)]
    if not len(seconds):
        return KEEP
    zone = _found(column.time_zone or "UTC")
    moments = _moments(seconds, zone)
    parts = tuple(
        name
        for name, part in _PARTS.items()
        if np.ptp(seconds) >= part.cycle_days * DAY
        and part.of(moments).nunique() > 1
        and part_name(column.name, name) not in taken
    )
    return SplitDate(parts, zone) if parts or column.is_nominal else KEEP


def part_name(name: str, part: str) -> str:
    return f"{name} ({part})"


@lru_cache
def _found(zone: str) -> str:
    """UTC, unless a zone of this name is known."""
    return str(in_zone(np.empty(0, "datetime64[s]"), zone).tz)


def _moments(seconds: Floats, zone: str) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.floor(seconds + utc_offsets(seconds, zone)).astype("datetime64[s]"))


def seconds_of(column: Column, cells: Floats) -> Floats:
    """Dates written as text become seconds, or NaN if they are none. Numbers stay."""
    if not column.is_nominal:
        return cells
    labels, rows = present_labels(column, cells)
    return by_row(iso_seconds(list(map(str, labels))), rows)
