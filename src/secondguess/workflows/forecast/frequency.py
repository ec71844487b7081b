"""The even steps that times fall on: fixed lengths, months, working days or opening hours."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Indices, Mask
from secondguess.table.temporal import SECONDS_IN

HOUR, DAY, _WEEK = np.timedelta64(1, "h"), np.timedelta64(1, "D"), np.timedelta64(7, "D")
_MONDAY = np.datetime64("1970-01-05", "us")
_DAYS_IN_YEAR = 365.2425
# Fewer times may miss the weekend by chance.
_FEWEST_FOR_OPENING = 10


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

    def is_open(self, times: np.ndarray) -> Mask:
        return np.ones(len(times), bool)

    @property
    def noun(self) -> str:
        """What one step is called."""
        return "step"

    @property
    def seasons(self) -> list[float]:
        """The numbers of steps after which the calendar repeats, in rising order."""
        return []


class FixedFrequency(Frequency):
    """Counts in a fixed length of time."""

    @property
    def noun(self) -> str:
        return next((name for name, size in SECONDS_IN.items() if size == self._seconds), "step")

    @property
    def seasons(self) -> list[float]:
        day, week = (SECONDS_IN[x] / self._seconds for x in ("day", "week"))
        if day > 1:
            return [count for count in (day, week) if count.is_integer()]
        return [week] * (day == 1) + [x for x in [_DAYS_IN_YEAR * day] if x >= 2]

    @property
    def _seconds(self) -> float:
        return float(self.step / np.timedelta64(1, "s"))


@dataclass(frozen=True)
class Opening(FixedFrequency):
    """Counts only some steps of each week. ``slots`` are their times after the ``start``."""

    slots: np.ndarray

    def positions(self, times: np.ndarray) -> Indices:
        weeks, into = divmod(times - self.start + self.step // 2, _WEEK)
        return weeks * len(self.slots) + np.searchsorted(self.slots, into, "right") - 1

    def times(self, positions: Indices) -> np.ndarray:
        weeks, slot = np.divmod(positions, len(self.slots))
        return self.start + weeks * _WEEK + self.slots[slot]

    def is_open(self, times: np.ndarray) -> Mask:
        return np.abs(times - self.times(self.positions(times))) <= self.step // 2

    @property
    def noun(self) -> str:
        return {"day": "working day", "hour": "opening hour"}.get(super().noun, "step")

    @property
    def seasons(self) -> list[float]:
        week = float(len(self.slots))
        if self.step == DAY:
            return [week, week * _DAYS_IN_YEAR / 7]
        daily = np.unique(np.unique(self.slots // DAY, return_counts=True)[1])
        return [float(x) for x in daily if len(daily) == 1 and 1 < x < week] + [week]


@dataclass(frozen=True)
class Months(Frequency):
    """Counts in months. ``day`` is from 0, and falls on the last day of a shorter month.

    From there, it ``roll``s to one of the ``weekdays``, as for the last working day.
    """

    day: int
    weekdays: str = "1111111"
    roll: Literal["modifiedfollowing", "modifiedpreceding"] = "modifiedfollowing"

    def positions(self, times: np.ndarray) -> Indices:
        return super().positions(times.astype("M8[M]"))

    def times(self, positions: Indices) -> np.ndarray:
        months = super().times(positions)
        days = np.minimum(months + self.day * DAY, (months + 1) - DAY)
        return np.busday_offset(days, 0, self.roll, self.weekdays).astype("M8[us]")

    @property
    def noun(self) -> str:
        return {1: "month", 3: "quarter", 12: "year"}.get(self.step.astype(int), "step")

    @property
    def seasons(self) -> list[float]:
        months = int(self.step.astype(int))
        return [12 / months] if months < 12 and not 12 % months else []


@dataclass(frozen=True)
class HalfMonths(Frequency):
    """Counts in turn on two days of each month."""

    early: Months
    late: Months

    def positions(self, times: np.ndarray) -> Indices:
        months = self.early.positions(times)
        return 2 * months + (times - self.early.times(months) > self.late.times(months) - times)

    def times(self, positions: Indices) -> np.ndarray:
        months, is_late = np.divmod(positions, 2)
        return np.where(is_late, self.late.times(months), self.early.times(months))

    @property
    def noun(self) -> str:
        return "half-month"

    @property
    def seasons(self) -> list[float]:
        return [24.0]


def infer_frequency(times: np.ndarray) -> Frequency:
    """From two or more distinct times, sorted: numbers, or datetimes in microseconds."""
    if times.dtype.kind != "M":
        return Frequency(times[0], float(f"{_usual(np.diff(times)):.9g}"))
    gaps, months = np.diff(times), times.astype("M8[M]")
    step = _usual(gaps)
    if step >= 28 * DAY and (np.diff(months) > np.timedelta64(0)).mean() > 0.9:
        found = _months(times, _usual(np.diff(np.unique(months))))
        # Every fourth Monday is no monthly date, but each month's first Monday is.
        if (gaps % _WEEK).any() or ((gaps % step).any() and _share_on(found, times) > 0.9):
            return found
    if 13 * DAY <= step <= 17 * DAY and (gaps % step).any() and (halves := _half_months(times)):
        return halves
    if wavers := (gaps == step).mean() < 0.5:
        step = _rounded(step)
    # In step with most of the times, in case the first is the odd one out.
    start = times[0] + _offset(times - times[0], step)
    if wavers and step >= np.timedelta64(1, "m"):
        start = pd.Timestamp(start).round(pd.Timedelta(step // 12)).to_datetime64()
    return _opening(times, start, step) or FixedFrequency(start, step)


def _months(times: np.ndarray, step: np.timedelta64) -> Months:
    """The plainest rule that gives most of the dates."""
    days, months = times.astype("M8[D]"), times.astype("M8[M]")
    is_last = (days + 1).astype("M8[M]") != months
    plain = Months(months[0], step, 30 if is_last.mean() > 0.5 else _usual((days - months) // DAY))
    weekday = pd.Timestamp(times[-1]).strftime("%w")
    one_day = "".join("01"[x == weekday] for x in "1234560")
    rules = [replace(plain, day=x, weekdays=one_day) for x in (0, 7, 14, 21, 30)]
    rules += [replace(plain, day=x, weekdays="1111100") for x in (plain.day, 0, 30)]
    rules.append(replace(plain, weekdays="1111100", roll="modifiedpreceding"))
    best = max([plain, *rules], key=lambda rule: _share_on(rule, times))
    return best if _share_on(best, times) > 0.8 else plain


def _half_months(times: np.ndarray) -> HalfMonths | None:
    months = times.astype("M8[M]")
    pairs = np.flatnonzero(months[1:] == months[:-1])
    if len(pairs) < 3:
        return None
    early, late = (_months(times[x], np.timedelta64(1, "M")) for x in (pairs, pairs + 1))
    found = HalfMonths(None, None, early, late)
    return found if _share_on(found, times) > 0.9 else None


def _share_on(frequency: Frequency, times: np.ndarray) -> float:
    return float(np.mean(frequency.times(frequency.positions(times)) == times.astype("M8[D]")))


def _opening(times: np.ndarray, start: np.datetime64, step: np.timedelta64) -> Opening | None:
    """The days or hours that are kept, if the others are all but always without a row."""
    if len(times) < _FEWEST_FOR_OPENING or not np.timedelta64(1, "m") <= step <= DAY or DAY % step:
        return None
    monday, per_day = start - (start - _MONDAY) % _WEEK // step * step, DAY // step
    positions = np.unique(FixedFrequency(monday, step).positions(times))
    if np.ptp(positions) < 3 * per_day:
        return None
    n_slots, slots = 7 * per_day, np.arange(7 * per_day)
    seen = np.bincount(positions % n_slots, minlength=n_slots).reshape(7, per_day)
    chances = (positions[-1] - slots) // n_slots - (positions[0] - 1 - slots) // n_slots
    chances = chances.reshape(7, per_day)
    if chances.min() >= 4:
        is_open = seen > 0.15 * chances
    else:  # Too few weeks to tell each day's own hours.
        days = seen.any(axis=1) | (chances.min(axis=1) == 0)
        is_open = days[:, None] & seen.any(axis=0)
    if is_open.all() or not is_open.any() or seen[is_open].sum() < 0.75 * chances[is_open].sum():
        return None
    return Opening(monday, step, slots[is_open.ravel()] * step)


def _usual(values: np.ndarray) -> Any:
    """The commonest value, or the median if none is common."""
    distinct, counts = np.unique(values, return_counts=True)
    is_common = counts.max() > max(len(values) / 4, 1)
    return distinct[counts.argmax()] if is_common else np.sort(values)[(len(values) - 1) // 2]


def _rounded(step: np.timedelta64) -> np.timedelta64:
    """A logger's wavering step as the whole number of days, hours or so that it is near."""
    for size in SECONDS_IN.values():
        count = pd.Timedelta(step).total_seconds() / size
        if abs(count - round(count)) < 0.03 * count:
            return np.timedelta64(round(count) * size * 10**6, "us")
    return step


def _offset(elapsed: np.ndarray, step: np.timedelta64) -> np.timedelta64:
    return _usual((elapsed + step // 2) % step - step // 2)
