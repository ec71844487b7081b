"""From a table as it comes to a series with a row for each even step. Every repair is told of."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.errors import DataError, counted, listing, notice
from secondguess.table.encoding import encode
from secondguess.table.schema import find_columns
from secondguess.table.table import Table
from secondguess.table.temporal import as_moments, utc_offsets

_DAY = np.timedelta64(1, "D")
_UNITS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
# Fewer dates may miss the weekend by chance.
_MIN_WORKING_DAYS = 10


@dataclass(frozen=True)
class Frequency:
    """Counts in plain numbers. Position 0 is ``start``, and each ``step`` adds one."""

    start: Any
    step: Any

    def positions(self, times: np.ndarray) -> Indices:
        """The nearest position to each time."""
        return np.rint((times - self.start) / self.step).astype(np.intp)

    def times(self, positions: Indices) -> np.ndarray:
        return self.start + positions * self.step

    def spell(self, positions: Indices) -> list[str]:
        return [f"{time:.12g}" for time in self.times(positions)]

    @property
    def noun(self) -> str:
        """What one step is called."""
        return "step"

    @property
    def seasons(self) -> list[int]:
        """The numbers of steps after which the calendar repeats."""
        return []


class FixedFrequency(Frequency):
    """Counts in a fixed length of time."""

    def spell(self, positions: Indices) -> list[str]:
        first_two = self.times(np.arange(2))
        exact = (u for u in ("D", "m", "s") if (first_two == first_two.astype(f"M8[{u}]")).all())
        texts = np.datetime_as_string(self.times(positions).astype(f"M8[{next(exact, 'us')}]"))
        return [text.replace("T", " ") for text in texts]

    @property
    def noun(self) -> str:
        return next((name for name, size in _UNITS.items() if size == self._seconds), "step")

    @property
    def seasons(self) -> list[int]:
        if self.noun == "week":
            return [52]
        spans = [86_400, 604_800] if self._seconds < 86_400 else [604_800, 365 * 86_400]
        counts = [span / self._seconds for span in spans]
        return [int(count) for count in counts if count.is_integer() and count > 1]

    @property
    def _seconds(self) -> float:
        return float(self.step / np.timedelta64(1, "s"))


class BusinessDays(FixedFrequency):
    """Counts Mondays to Fridays."""

    def positions(self, times: np.ndarray) -> Indices:
        return np.busday_count(self.start.astype("M8[D]"), times.astype("M8[D]"))

    def times(self, positions: Indices) -> np.ndarray:
        day = self.start.astype("M8[D]")
        return np.busday_offset(day, positions) + (self.start - day)

    @property
    def noun(self) -> str:
        return "working day"

    @property
    def seasons(self) -> list[int]:
        return [5]


@dataclass(frozen=True)
class Months(Frequency):
    """Counts in months. ``day`` is from 0, and falls on the last day of a shorter month."""

    day: int

    def positions(self, times: np.ndarray) -> Indices:
        return super().positions(times.astype("M8[M]"))

    def times(self, positions: Indices) -> np.ndarray:
        months = super().times(positions)
        return np.minimum(months + self.day * _DAY, (months + 1) - _DAY).astype("M8[us]")

    def spell(self, positions: Indices) -> list[str]:
        unit = "D" if self.day else "M"
        return np.datetime_as_string(self.times(positions).astype(f"M8[{unit}]")).tolist()

    @property
    def noun(self) -> str:
        return {1: "month", 3: "quarter", 12: "year"}.get(self.step.astype(int), "step")

    @property
    def seasons(self) -> list[int]:
        months = int(self.step.astype(int))
        return [12 // months] if months < 12 and not 12 % months else []


def infer_frequency(times: np.ndarray) -> Frequency:
    """From two or more distinct times, sorted: numbers, or datetimes in microseconds."""
    if times.dtype.kind != "M":
        return Frequency(times[0], float(f"{_usual(np.diff(times)):.9g}"))
    gaps, months = np.diff(times), times.astype("M8[M]")
    step = _usual(gaps)
    in_weeks = not (gaps % (7 * _DAY)).any()
    if step >= 28 * _DAY and not in_weeks and (np.diff(months) > np.timedelta64(0)).mean() > 0.9:
        days = times.astype("M8[D]")
        is_last = (days + 1).astype("M8[M]") != months
        day = 30 if is_last.mean() > 0.5 else int(_usual((days - months) // _DAY))
        return Months(months[0], _usual(np.diff(np.unique(months))), day)
    if wavers := (gaps == step).mean() < 0.5:
        step = _rounded(step)
    on_weekdays = np.is_busday(times.astype("M8[D]")).all()
    if step == _DAY and on_weekdays and len(times) >= _MIN_WORKING_DAYS:
        return BusinessDays(times[0], step)
    # In step with most of the times, in case the first is the odd one out.
    start = times[0] + _offset(times - times[0], step)
    if wavers and step >= np.timedelta64(1, "m"):
        start = pd.Timestamp(start).round(pd.Timedelta(step // 12)).to_datetime64()
    return FixedFrequency(start, step)


def _usual(values: np.ndarray) -> Any:
    """The commonest value, or the median if none is common."""
    distinct, counts = np.unique(values, return_counts=True)
    is_common = counts.max() > max(len(values) / 4, 1)
    return distinct[counts.argmax()] if is_common else np.sort(values)[(len(values) - 1) // 2]


def _rounded(step: np.timedelta64) -> np.timedelta64:
    """A logger's wavering step as the whole number of days, hours or so that it is near."""
    for size in _UNITS.values():
        count = pd.Timedelta(step).total_seconds() / size
        if abs(count - round(count)) < 0.03 * count:
            return np.timedelta64(round(count) * size * 10**6, "us")
    return step


def _offset(elapsed: np.ndarray, step: np.timedelta64) -> np.timedelta64:
    return _usual((elapsed + step // 2) % step - step // 2)


MAX_STEPS_PER_ROW = 5
MAX_INPUT_VALUES = 50
_TIME_NAME = re.compile(r"(?i)t|time|step|period|index|year|quarter|month|week|day|date|hour")


@dataclass(frozen=True, eq=False)
class Timeline:
    """Row i of ``steps`` is at position i of the frequency. Its last column is the target."""

    time_name: str
    frequency: Frequency
    steps: pd.DataFrame

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def target(self) -> str:
        return str(self.steps.columns[-1])

    @property
    def values(self) -> Floats:
        return self.steps.iloc[:, -1].to_numpy(dtype=np.float64)


def make_timeline(frame: pd.DataFrame, target: str, time: str | None = None) -> Timeline:
    table = encode(frame)
    (at_target,) = find_columns([target], table.schema.names)
    _check_target(table, at_target)
    at_time = _time_column(table, at_target, time)
    used = [*_input_columns(table, {at_target, at_time}), at_target]
    rows = table.select(used).to_frame()
    if at_time is None:
        notice("No column holds dates, so the rows are taken in order. Name one with --time.")
        name, times = "step", np.arange(1.0, len(table) + 1)
    else:
        clock, cells = table.schema[at_time], table.cells[:, at_time]
        local = cells + utc_offsets(cells, clock.time_zone)
        if len(np.unique(local % 86_400)) <= 1 + np.isnan(local).any():  # Days are local ones.
            cells = local
        name, times = clock.name, as_moments(cells, None) if clock.kind == "date" else cells
    rows, times = _in_order(rows, times, name)
    if len(distinct := np.unique(times)) < 2:
        raise DataError(f"A series needs many steps, but this one has {len(distinct)}.")
    frequency = infer_frequency(distinct)
    timeline = Timeline(name, frequency, _resampled(rows, times, frequency))
    if len(gaps := np.flatnonzero(np.isnan(timeline.values))):
        notice(
            f"Gaps: {timeline.target!r} has no value for {counted(len(gaps), frequency.noun)} "
            f"({_some(frequency, gaps)}). The last known value stands in, and gaps are "
            "never scored."
        )
    return timeline


def _check_target(table: Table, position: int) -> None:
    column = table.schema[position]
    if np.isnan(table.cells[:, position]).all():
        raise DataError(
            f"Column {column.name!r} has only missing values. Choose another with --target."
        )
    if column.kind != "numeric":
        found = f"categories such as {listing(column.values[:3])}" if column.is_nominal else "dates"
        raise DataError(
            f"Only numbers can be forecast, but {column.name!r} holds {found}. Choose another "
            "column with --target, or list the text that means a missing value in --missing."
        )


def _time_column(table: Table, target: int, name: str | None) -> int | None:
    if name is not None:
        (position,) = find_columns([name], table.schema.names)
        if position == target or table.schema[position].is_nominal:
            raise DataError(f"--time needs dates or numbers besides the target, not {name!r}.")
        return position
    others = [(i, column) for i, column in enumerate(table.schema) if i != target]
    dates = [i for i, column in others if column.kind == "date"]
    counters = [
        i
        for i, column in others
        if column.kind == "numeric"
        and _TIME_NAME.fullmatch(column.name)
        and len(np.unique(table.cells[:, i])) > 0.9 * len(table)
    ]
    found = dates or counters
    if found and len(dates) != 1:
        notice(f"The time is in {table.schema[found[0]].name!r}. Choose another with --time.")
    return found[0] if found else None


def _input_columns(table: Table, taken: set[int | None]) -> list[int]:
    others = {i: column for i, column in enumerate(table.schema) if i not in taken}
    unfit = [i for i, c in others.items() if c.kind == "date" or len(c.values) > MAX_INPUT_VALUES]
    if unfit:
        names = listing(others[i].name for i in unfit)
        notice(f"Left out of the inputs, as dates or as text of too many values: {names}.")
    return [i for i in others if i not in unfit]


def _in_order(rows: pd.DataFrame, times: np.ndarray, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Sorted by time, from the target's first value to its last."""
    if (undated := np.isnan(times)).any():
        notice(f"Left out {counted(undated.sum(), 'row')} with no {name!r}.")
        rows, times = rows[~undated], times[~undated]
    if (times[1:] < times[:-1]).any():
        notice(f"The rows were not in order, so they were sorted by {name!r}.")
        order = np.argsort(times, kind="stable")
        rows, times = rows.iloc[order], times[order]
    known = np.flatnonzero(rows.iloc[:, -1].notna())
    span = slice(known[0], known[-1] + 1) if len(known) else slice(0)
    if outside := len(times) - len(times[span]):
        notice(
            f"Left out {counted(outside, 'row')} from before the first value of "
            f"{rows.columns[-1]!r} or after its last."
        )
    return rows.iloc[span], times[span]


def _resampled(rows: pd.DataFrame, times: np.ndarray, frequency: Frequency) -> pd.DataFrame:
    positions = frequency.positions(times)
    taken, counts = np.unique(positions, return_counts=True)
    if taken[-1] >= MAX_STEPS_PER_ROW * len(taken):
        widest = np.diff(taken).argmax()
        before, after = frequency.spell(taken[widest : widest + 2])
        raise DataError(
            f"The times are too uneven: only {len(taken):,} of "
            f"{counted(taken[-1] + 1, frequency.noun)} have a row, and none lies between {before} "
            f"and {after}. Correct any mistyped time, or give one row for each day, month or other "
            "even step."
        )
    ticks = frequency.times(positions)
    if (moved := np.abs((times - ticks) / (frequency.times(positions + 1) - ticks)) > 0.1).any():
        notice(
            f"Moved {counted(moved.sum(), 'row')} with uneven times to the nearest "
            f"{frequency.noun}."
        )
    if len(shared := taken[counts > 1]):
        notice(
            f"Duplicates: more than one row falls on {counted(len(shared), frequency.noun)} "
            f"({_some(frequency, shared)}). Their numbers were averaged. If the file holds several "
            "series, forecast each from a file of its own."
        )
    is_number = rows.dtypes == np.float64
    merged = rows.groupby(positions).agg(is_number.map({True: "mean", False: "last"}).to_dict())
    return merged.reindex(range(taken[-1] + 1))


def _some(frequency: Frequency, positions: Indices) -> str:
    return ", ".join(frequency.spell(positions[:3])) + (", …" if len(positions) > 3 else "")
