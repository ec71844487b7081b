"""Dates as a table spelled them: forms that only a forecast's times take, and writing any."""

import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from secondguess.runtime.errors import DataError
from secondguess.table.preparing.planning import is_time_name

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


def read_periods(texts: pd.Index, name: str) -> tuple[pd.DatetimeIndex, Writer] | None:
    """From distinct texts that the reader leaves, as in another column they may be no dates."""
    forms = (_compact, _quarters_or_weeks, _years_first, _without_years)
    return next(filter(None, (read(texts, name) for read in forms)), None)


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
    if format == "%Y%m" and len(texts) < 6 and not is_time_name(name):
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
        return pd.DatetimeIndex(pd.to_datetime(parts)), partial(spell_dates, format=format)
    return None


def find_format(column: pd.Series, texts: pd.Series | None) -> str | None:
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
                if all(spell_dates(moments[:n], trial) == given[:n] for n in (1, None)):
                    return trial
    return None


def iso_format(times: pd.DatetimeIndex) -> str:
    if (times == times.normalize()).all() and times.tz is None:
        return "%Y-%m-%d"
    seconds = ":%S.%f" if times.microsecond.any() else ":%S" if times.second.any() else ""
    return f"%Y-%m-%d %H:%M{seconds}{'%:z' * (times.tz is not None)}"


def spell_dates(times: pd.DatetimeIndex, format: str) -> list[str]:
    """``strftime``, with the forms that it lacks on some systems."""
    marked = re.sub(r"%-(\w)", r"¹%\1", format).replace("%:z", "²%z")
    texts = (re.sub(r"¹0?", "", text) for text in times.strftime(marked))
    return [
        re.sub(r"²(?:(.\d\d)(\d\d))?", lambda x: f"{x[1]}:{x[2]}" if x[1] else "", t) for t in texts
    ]
