"""Finding a table's times as people write them, and writing later ones in the same way."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from secondguess.io.cells.dates import MANY_ZONES, find_clock
from secondguess.runtime.errors import DataError, listing, notice
from secondguess.table.schema import find_columns
from secondguess.table.temporal import as_moments, epoch_seconds, utc_offsets, zone_name
from secondguess.workflows.forecast.frequency import DAY

TIME_NAME = re.compile(
    r"(?i)t|ds|yr|(.*[ _])?(time|step|period|index|year|quarter|month|week|day|date|hour)"
    r"([ _]?(id|no|key|num|number))?"
)
_HOUR = np.timedelta64(1, "h")
_SAMPLE = 200
# Spellings that pandas does not guess. "%-d" and the like have no leading zero.
_MONTH_YEAR = [f"{m}{gap}{y}" for m in ("%b", "%B", "%m") for gap in "-/ '" for y in ("%y", "%Y")]
_SHORT_YEARS = [
    gap.join(parts)
    for gap in "/-. "
    for parts in (["%d", "%m", "%y"], ["%m", "%d", "%y"], ["%d", "%b", "%y"], ["%d", "%b", "%Y"])
]
_OTHER_FORMATS = [*_MONTH_YEAR, *_SHORT_YEARS, "%b '%y", "%Y-%b", "%Y %b", "%YM%m", "%Y/%m"]
_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_QUARTERS = [
    r"(?P<year>\d{4})[-/ :.]?[Qq](?P<number>[1-4])",
    r"[Qq](?P<number>[1-4])[-/ ]?(?P<year>\d{4})",
    r"(?P<number>[1-4])[Qq][-/ ]?(?P<year>\d{4})",
]
_WEEK = r"(?P<year>\d{4})[- ]?[Ww](?P<number>\d\d?)"

Writer = Callable[[pd.DatetimeIndex], Any]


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
                frame[name] = np.array(_spell(distinct, self.format or _iso(distinct)))[codes]
            elif isinstance(column.dtype, pd.PeriodDtype):
                frame[name] = column.astype(str)
        return frame

    def words(self, times: np.ndarray) -> list[str]:
        return [" ".join(map(str, row)) for row in self.spelled(times).itertuples(index=False)]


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
        _counter(x) for name, x in frame.items() if TIME_NAME.fullmatch(name) or _are_years(x)
    ]
    for clock in filter(None, found):
        if len(clock.writers) > 1 or _counts_steps(clock, keys, frame):
            notice(f"The time is in {listing(clock.writers)}. Choose another with --time.")
            return clock
    return None


def row_numbers(series: np.ndarray) -> Clock:
    return Clock(pd.Series(series).groupby(series).cumcount().to_numpy() + 1.0, {"step": _whole})


def _n_distinct(clock: Clock, keys: pd.DataFrame) -> int:
    return len(keys.assign(**{"\0": clock.times}).drop_duplicates())


def _counts_steps(clock: Clock, keys: pd.DataFrame, frame: pd.DataFrame) -> bool:
    """Unlike an hour of the day, they do not repeat; or else once for each value of a column."""
    others = [frame[[name]] for name in frame if not TIME_NAME.fullmatch(name)]
    labels = [x for x in others if keys.empty and x.iloc[:, 0].nunique() <= len(frame) / 3]
    labels = [x for x in labels if x.dtypes.iloc[0].kind != "f"]
    return any(_n_distinct(clock, x) > 0.9 * len(frame) for x in [keys, *labels])


def _dates(column: pd.Series, spelled: pd.DataFrame) -> Clock | None:
    name = str(column.name)
    if isinstance(column.dtype, pd.PeriodDtype):
        write: Writer = partial(pd.DatetimeIndex.to_period, freq=column.dtype.freq)
        return Clock(as_moments(epoch_seconds(column.array), None), {name: write})
    if column.dtype.kind == "M":
        return _typed_dates(column, spelled.get(name))
    if column.dtype.kind in "bm" or column.isna().all():
        return None
    codes, distinct = pd.factorize(column)
    texts = pd.Index([f"{x:.15g}" if isinstance(x, float) else str(x).strip() for x in distinct])
    for read in (_compact, _quarters_or_weeks, _years_first, _without_years):
        if len(texts) > 1 and (found := read(texts, name)):
            moments, write = found
            times = np.append(moments.to_numpy("M8[us]"), np.datetime64("NaT", "us"))[codes]
            as_given = (
                (lambda x, w=write: np.array(w(x), np.int64)) if _is_number(column) else write
            )
            return Clock(times, {name: as_given})
    return None


def _typed_dates(column: pd.Series, texts: pd.Series | None) -> Clock:
    name, seconds = str(column.name), epoch_seconds(column.array)
    zone = zone_name(getattr(column.dtype, "tz", None)) or None
    writers: dict[str, Writer] = {name: lambda times: times}
    utc, shown = as_moments(seconds, None), zone
    if zone in (None, "UTC") and (hidden := _zone_of_midnights(utc)):
        zone, writers = hidden, {name: lambda times: times.tz_convert(shown)}
    local = as_moments(seconds + utc_offsets(seconds, zone), None)
    clock = Clock(local, writers, _format_of(column, texts), zone)
    # Round the clock, no hour may be lost or doubled when summer time starts or ends.
    local_hours, utc_hours = (len(_hours_of_day(x)) for x in (local, utc))
    is_utc = zone and (local_hours == 24 or local_hours > utc_hours)
    return replace(clock, times=utc, is_utc=True) if is_utc else clock


def _hours_of_day(times: np.ndarray) -> np.ndarray:
    return np.unique((times[~np.isnat(times)] - np.datetime64(0, "D")) % DAY // _HOUR)


def _zone_of_midnights(utc: np.ndarray) -> str | None:
    """A database gives local midnights as 23:00 in winter, and 22:00 in summer."""
    utc = np.unique(utc[~np.isnat(utc)])
    if len(np.unique(utc - utc.astype("M8[D]"))) != 2:
        return None
    midnights = (utc + 13 * _HOUR).astype("M8[D]").astype("M8[us]")
    zone = find_clock(midnights, (midnights - utc) / np.timedelta64(1, "s"))
    return None if zone == MANY_ZONES else zone


def _compact(texts: pd.Index, name: str) -> tuple[pd.DatetimeIndex, Writer] | None:
    """As in 20230630. Shorter ones could be any codes or amounts, unless they follow on."""
    format = _COMPACT.get(len(texts[0]))
    if not format or not texts.str.fullmatch(rf"(1[89]|2[01])\d{{{len(texts[0]) - 2}}}").all():
        return None
    moments = pd.to_datetime(texts, format=format, errors="coerce")
    if format == "%Y%m" and moments.hasnans and "week" in name.lower():
        return _weeks(texts.str[:4], texts.str[4:], "%G%V")
    if moments.hasnans:
        if len(texts[0]) >= 8 and moments.isna().mean() < 0.1:
            raise DataError(
                f"Column {name!r} holds dates such as {texts[moments.notna()][0]}, but also "
                f"{texts[moments.isna()][0]}, which is none. Correct it, or list it in --missing."
            )
        return None
    if format == "%Y%m" and len(texts) < 6 and not TIME_NAME.fullmatch(name):
        return None
    return moments, lambda times: times.strftime(format)


def _quarters_or_weeks(texts: pd.Index, name: str) -> tuple[pd.DatetimeIndex, Writer] | None:
    for pattern in [*_QUARTERS, _WEEK]:
        if (first := re.fullmatch(pattern, texts[0])) and texts.str.fullmatch(pattern).all():
            parts, format = texts.str.extract(pattern), texts[0]
            marks = (
                {"year": "%G", "number": "%V"}
                if pattern == _WEEK
                else {"year": "%Y", "number": "%q"}
            )
            for part in sorted(marks, key=first.start, reverse=True):
                format = format[: first.start(part)] + marks[part] + format[first.end(part) :]
            if pattern == _WEEK:
                return _weeks(parts["year"], parts["number"], format)
            starts = pd.PeriodIndex(parts["year"] + "Q" + parts["number"], freq="Q").to_timestamp()
            return starts, partial(_spell_quarters, format=format)
    return None


def _spell_quarters(times: pd.DatetimeIndex, format: str) -> pd.Index:
    return times.to_period("Q").strftime(format)


def _weeks(years: Any, numbers: Any, format: str) -> tuple[pd.DatetimeIndex, Writer] | None:
    mondays = pd.to_datetime(list(years + " " + numbers + " 1"), format="%G %V %u", errors="coerce")
    return None if mondays.hasnans else (mondays, lambda times: times.strftime(format))


def _years_first(texts: pd.Index, name: str) -> tuple[pd.DatetimeIndex, Writer] | None:
    """Months such as 15-Jan, 15-Feb. As days, they would not follow on at the turn of a year."""
    if pd.isna(pd.to_datetime(texts[0], format="%y-%b", errors="coerce")):
        return None
    months = pd.to_datetime(texts, format="%y-%b", errors="coerce")
    steps = np.diff(12 * months.year + months.month)
    if months.hasnans or not np.isin(np.abs(steps), (1, 3)).mean() > 0.8:
        return None
    return months, lambda times: times.strftime("%y-%b")


def _without_years(texts: pd.Index, name: str) -> tuple[pd.DatetimeIndex, Writer] | None:
    """Days such as Jan-15, in the order of their first rows. No year is shown, so any will do."""
    for format in ("%b-%d", "%b %d", "%d-%b", "%d %b", "%b/%d"):
        if pd.isna(pd.to_datetime(f"2000 {texts[0]}", format=f"%Y {format}", errors="coerce")):
            continue
        days = pd.to_datetime("2000 " + texts, format=f"%Y {format}", errors="coerce")
        if days.hasnans:
            return None
        turns = np.append(0, -np.rint(np.diff(days.month) / 12)).cumsum().astype(int)
        is_leap = (days.month == 2) & (days.day == 29)
        years = turns + (2000 - turns[is_leap][0] if is_leap.any() else 2002)
        parts = pd.DataFrame({"year": years, "month": days.month, "day": days.day})
        return pd.DatetimeIndex(pd.to_datetime(parts)), partial(_spell, format=format)
    return None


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
            (lambda times: _whole((times - day_of(times)) / _HOUR))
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
    return Clock(column.to_numpy(np.float64, na_value=np.nan), {str(column.name): _whole})


def _are_years(column: pd.Series) -> bool:
    years = np.unique(column.dropna()) if _is_number(column) else np.empty(0)
    return len(years) > 4 and 1500 < years[0] < 2100 and bool((np.diff(years) == 1).all())


def _is_number(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _whole(numbers: Any) -> np.ndarray:
    numbers = np.array([float(f"{x:.15g}") for x in np.round(numbers, 9)])
    return numbers if (numbers % 1).any() else numbers.astype(np.int64)


def _format_of(column: pd.Series, texts: pd.Series | None) -> str | None:
    """The format that spells a sample of the dates just as the table did, if one is found."""
    if texts is None or not column.notna().any():
        return None
    rows = np.flatnonzero(column.notna())
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE)).astype(int)]
    given, moments = texts.iloc[rows].tolist(), pd.DatetimeIndex(column.iloc[rows])
    if not all(isinstance(text, str) for text in given):
        return None
    given = [text.strip() for text in given]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That the day is not first after all.
        guesses = [guess_datetime_format(x, first) for x in given[::40] for first in (False, True)]
    for guess in dict.fromkeys([*filter(None, guesses), *_OTHER_FORMATS]):
        zones = [guess.replace("%z", zone) for zone in ("%:z", "%z", "Z", "+00:00", "+00")]
        for format in dict.fromkeys(zones):
            for bare in ("", "dm", "d", "dmHI", "HI"):
                trial = re.sub(f"%([{bare}])", r"%-\1", format) if bare else format
                if all(_spell(moments[:n], trial) == given[:n] for n in (1, None)):
                    return trial
    return None


def _iso(times: pd.DatetimeIndex) -> str:
    if (times == times.normalize()).all() and times.tz is None:
        return "%Y-%m-%d"
    seconds = ":%S.%f" if times.microsecond.any() else ":%S" if times.second.any() else ""
    return f"%Y-%m-%d %H:%M{seconds}{'%:z' * (times.tz is not None)}"


def _spell(times: pd.DatetimeIndex, format: str) -> list[str]:
    """``strftime``, with the forms that it lacks on some systems."""
    marked = re.sub(r"%-(\w)", r"¹%\1", format).replace("%:z", "²%z")
    texts = (re.sub(r"¹0?", "", text) for text in times.strftime(marked))
    return [
        re.sub(r"²(?:(.\d\d)(\d\d))?", lambda x: f"{x[1]}:{x[2]}" if x[1] else "", t) for t in texts
    ]
