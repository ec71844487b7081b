"""The even steps that a series' dates follow, so that gaps can be seen and the dates continued."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Indices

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
