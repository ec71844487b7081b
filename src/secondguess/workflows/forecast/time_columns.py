"""Finding the column, or the columns, that hold a table's times."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from secondguess.runtime.errors import DataError, listing, notice
from secondguess.table.preparing.planning import is_time_name
from secondguess.table.schema import find_columns
from secondguess.table.temporal import as_moments, epoch_seconds, zone_name
from secondguess.workflows.forecast.clock import Clock, whole_numbers
from secondguess.workflows.forecast.frequency import DAY, HOUR
from secondguess.workflows.forecast.spellings import (
    Writer,
    find_format,
    read_periods,
)


def find_times(
    frame: pd.DataFrame, spelled: pd.DataFrame, name: str | None, keys: pd.DataFrame
) -> Clock | None:
    """``frame`` has the columns that may hold the time, and ``spelled`` the text of its dates.

    Numbers are the time only if they are named so, and do not repeat within a series.
    """
    if name is not None:
        name = str(frame.columns[find_columns([name], list(frame))[0]])
        clock = _dates(frame[name], spelled) or _in_parts(frame, name) or _counter(frame[name])
        if clock is None:
            raise DataError(f"--time needs dates or numbers besides the target, not {name!r}.")
        return _with_hours(clock, frame)
    dated = [clock for _, column in frame.items() if (clock := _dates(column, spelled))]
    if dated:
        # A launch date is the same in all of a series' rows.
        clock = next((x for x in dated if _n_distinct(x, keys) > 0.5 * len(frame)), dated[0])
        if len(dated) > 1:
            notice(f"The time is in {clock.name!r}. Choose another with --time.")
        return _with_hours(clock, frame)
    found = [_in_parts(frame, None)]
    found += [
        _counter(x)
        for name, x in frame.items()
        if is_time_name(name) or name.lower() == "index" or _are_years(x)
    ]
    for clock in filter(None, found):
        if len(clock.writers) > 1 or _counts_steps(clock, keys, frame):
            notice(f"The time is in {listing(clock.writers)}. Choose another with --time.")
            return clock
    return None


def _n_distinct(clock: Clock, keys: pd.DataFrame) -> int:
    return len(keys.assign(**{"\0": clock.times}).drop_duplicates())


def _counts_steps(clock: Clock, keys: pd.DataFrame, frame: pd.DataFrame) -> bool:
    """Unlike an hour of the day, they do not repeat; or else once for each value of a column."""
    others = [frame[[name]] for name in frame if not is_time_name(name)]
    labels = [x for x in others if keys.empty and x.iloc[:, 0].nunique() <= len(frame) / 3]
    labels = [x for x in labels if x.dtypes.iloc[0].kind != "f"]
    return any(_n_distinct(clock, x) > 0.9 * len(frame) for x in [keys, *labels])


def _dates(column: pd.Series, spelled: pd.DataFrame) -> Clock | None:
    name = str(column.name)
    if isinstance(column.dtype, pd.PeriodDtype):
        to_period = partial(pd.DatetimeIndex.to_period, freq=column.dtype.freq)
        return Clock(as_moments(epoch_seconds(column.array), None), {name: to_period})
    if column.dtype.kind == "M":
        return _typed_dates(column, spelled.get(name))
    if column.dtype.kind in "bm" or column.isna().all():
        return None
    codes, distinct = pd.factorize(column)
    texts = pd.Index([f"{x:.15g}" if isinstance(x, float) else str(x).strip() for x in distinct])
    if len(texts) < 2 or not (found := read_periods(texts, name)):
        return None
    moments, write = found
    times = np.append(moments.to_numpy("M8[us]"), np.datetime64("NaT", "us"))[codes]
    as_given = (lambda x: np.array(write(x), np.int64)) if _is_number(column) else write
    return Clock(times, {name: as_given})


def _typed_dates(column: pd.Series, texts: pd.Series | None) -> Clock:
    utc = as_moments(epoch_seconds(column.array), None)
    clock = Clock(utc, {str(column.name): lambda times: times}, find_format(column, texts))
    zone = zone_name(getattr(column.dtype, "tz", None))
    return clock.in_zone(zone) if zone else clock


def _in_parts(frame: pd.DataFrame, named: str | None) -> Clock | None:
    """A column of years, with one of months (and days), quarters or weeks."""
    names = {str(name).strip().lower(): name for name in frame}
    if "year" not in names or not _is_number(years := frame[names["year"]]):
        return None
    part = next((x for x in ("month", "week", "quarter") if x in names), None)
    used = ["year", part, *["day"] * (part == "month" and "day" in names)]
    if part is None or named not in (None, *(names[x] for x in used if x)):
        return None
    cells, writers = frame[names[part]], {names["year"]: lambda times: times.year}
    numbers = pd.to_numeric(cells.astype(str).str.lstrip("QqWw"), errors="coerce")
    prefix = "" if _is_number(cells) else re.sub(r"\d.*", "", str(cells.dropna().iloc[0]))
    parts = pd.DataFrame(
        {"year": years, "month": 3 * numbers - 2 if part == "quarter" else numbers}
    )
    parts["day"] = frame[names["day"]] if "day" in used else 1

    def number(times: pd.DatetimeIndex) -> Any:
        found = times.isocalendar().week.to_numpy(int) if part == "week" else getattr(times, part)
        return [f"{prefix}{x}" for x in found] if prefix else found

    writers[names[part]] = number
    if part == "month" and numbers.isna().all():
        words = cells.astype(str).str.strip()
        parts["month"] = pd.to_datetime(words.str[:3], format="%b", errors="coerce").dt.month
        format = "%B" if words.str.len().max() > 4 else "%b"
        writers[names[part]] = lambda times: times.strftime(format)
    if "day" in used:
        writers[names["day"]] = lambda times: times.day
    if part == "week":
        fourths = pd.to_datetime(parts.assign(month=1, day=4), errors="coerce")
        times = fourths + pd.to_timedelta(7 * (numbers - 1) - fourths.dt.day_of_week, "D")
        writers[names["year"]] = lambda times: times.isocalendar().year.to_numpy(int)
    else:
        times = pd.to_datetime(parts.apply(pd.to_numeric, errors="coerce"), errors="coerce")
    if times.isna().mean() > 0.1:
        return None
    return _with_hours(Clock(times.to_numpy("M8[us]"), writers), frame)


def _with_hours(clock: Clock, frame: pd.DataFrame) -> Clock:
    """Days that repeat take the time of day from a column of its own, if there is one."""
    days = clock.times
    if days.dtype.kind != "M" or (days > days.astype("M8[D]")).any() or clock.zone:
        return clock
    for name, column in frame.drop(columns=list(clock.writers)).items():
        is_hours = re.fullmatch(r"(?i)hour|hr", name) and _is_number(column)
        if not (is_hours or (column.dtype.kind == "m" and re.search(r"(?i)time|hour", name))):
            continue
        spans = (pd.to_timedelta(column, "h") if is_hours else column).to_numpy("m8[us]")
        distinct = len(np.unique(days + spans))
        if (spans > DAY).any() or not 2 * len(np.unique(days)) <= distinct:
            continue
        # Hours that count from 1 to 24 end their day.
        back = np.timedelta64(int((spans == DAY).any()), "us")

        def day_of(times: pd.DatetimeIndex, back: Any = back) -> pd.DatetimeIndex:
            return (times - back).normalize()

        writers: dict[str, Writer] = {
            key: lambda times, write=write: write(day_of(times))  # type: ignore[misc]
            for key, write in clock.writers.items()
        }
        writers[name] = (
            (lambda times: whole_numbers((times - day_of(times)) / HOUR))
            if is_hours
            else lambda times: times.strftime("%H:%M:%S" if times.second.any() else "%H:%M")
        )
        return replace(clock, times=days + spans, writers=writers)
    return clock


def _counter(column: pd.Series) -> Clock | None:
    if column.dtype.kind == "m":
        write = partial(pd.to_timedelta, unit="s")
        return Clock(column.dt.total_seconds().to_numpy(), {str(column.name): write})
    if not _is_number(column):
        return None
    return Clock(column.to_numpy(np.float64, na_value=np.nan), {str(column.name): whole_numbers})


def _are_years(column: pd.Series) -> bool:
    years = np.unique(column.dropna()) if _is_number(column) else np.empty(0)
    return len(years) > 4 and 1500 < years[0] < 2100 and bool((np.diff(years) == 1).all())


def _is_number(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"
