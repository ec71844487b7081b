"""Dates, times and durations in their usual spellings, and the clocks of their zones.

A column's clock is a zone's name, or ``MANY_ZONES``, under which each time is what its own clock
showed. Times without a zone count as UTC.
"""

import re
from datetime import date, timedelta, timezone
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from secondguess.io.cells.ambiguity import Candidates
from secondguess.io.cells.text_column import TextColumn, to_mask
from secondguess.runtime.arrays import Floats, Mask
from secondguess.table.temporal import DAY, epoch_seconds, in_zone, utc_offsets

MANY_ZONES = "many"
_QUARTER, _HOUR = 900, 3600
# A place's time of day cannot be worked out at the very ends, where "never" is often written.
_WITH_LOCAL_TIME = np.array(["0001-01-02", "9999-12-31T09"], "datetime64[us]")
_WITH_ZONE = (
    r"(?i)(?P<time>:\d\d(?:\.\d+)?(?:[ \x{202f}]?[ap]m)?) ?"
    r"(?P<zone>(?:z|utc|gmt)?[-+][01]?\d(?::?[0-5]\d){0,2}|z|utc|gmt|(?-i:[A-Z]{1,4}T|MSK))"
    r"(?: ?\[.+\]| \(.+\)| (?-i:[A-Z]{3,5}))?$"
)
# Other letters, such as IST and ET, have several meanings, and so count as no zone.
_HOURS_AHEAD = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2},
    **{"EEST": 3, "MSK": 3, "JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "EDT": -4},
    **{"EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8},
}
# One zone for each common way of changing to summer time.
_WITH_SUMMER_TIME = (
    *(f"America/{x}" for x in ("New_York", "Chicago", "Denver", "Los_Angeles", "Anchorage")),
    *(f"America/{x}" for x in ("Halifax", "St_Johns", "Mexico_City", "Santiago", "Sao_Paulo")),
    *(f"Europe/{x}" for x in ("London", "Berlin", "Athens")),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland", "Asia/Jerusalem"),
)


def split_zones(texts: pa.Array) -> tuple[pa.Array, Floats]:
    """Times without their zones, and how many seconds each is ahead of UTC: NaN if not known."""
    zones = pc.struct_field(pc.extract_regex(texts, _WITH_ZONE), "zone").fill_null("")
    zones = zones.dictionary_encode()
    offsets = np.array([_offset(zone.upper()) for zone in zones.dictionary.to_pylist()], float)
    return pc.replace_substring_regex(texts, _WITH_ZONE, r"\1"), offsets[zones.indices.to_numpy()]


def find_clock(local: np.ndarray, offsets: Floats) -> str:
    """The zone that gives every one of these times its offset, if any does."""
    offsets, local = offsets[~np.isnat(local)], local[~np.isnat(local)]
    if not np.nan_to_num(offsets).any():
        return "UTC"
    if np.ptp(offsets) == 0:
        return str(timezone(timedelta(seconds=offsets[0])))
    utc = epoch_seconds(local) - offsets
    for zone in _WITH_SUMMER_TIME if np.ptp(offsets) == _HOUR else ():
        if all((utc_offsets(utc[:n], zone) == offsets[:n]).all() for n in (100, None)):
            return zone
    return MANY_ZONES


def hidden_zone(utc: np.ndarray) -> str | None:
    """A zone whose summer time these times follow, as midnights or opening hours kept in UTC do.

    On its clock, summer's times of day are far more like winter's than they are in UTC. Of zones
    that fit alike, it is the one where they are midnights, or else nearest to midday.
    """
    seconds = np.unique(epoch_seconds(utc[~np.isnat(utc)]) // _QUARTER) * _QUARTER

    def unlikeness(times: Floats, is_summer: Mask) -> float:
        summer, winter = (
            np.bincount((x % DAY // _QUARTER).astype(int), minlength=96) / len(x)
            for x in (times[is_summer], times[~is_summer])
        )
        return float(np.abs(summer - winter).sum().round(9))

    fits = {}
    for zone in _WITH_SUMMER_TIME if len(np.unique(seconds % DAY)) > 1 else ():
        offsets = utc_offsets(seconds, zone)
        if (is_summer := offsets > offsets.min()).any():
            own, plain = (unlikeness(x, is_summer) for x in (seconds + offsets, seconds))
            if plain - own > max(own, 1 / 24):
                hours = (seconds + offsets) % DAY / _HOUR
                fits[zone] = own, np.count_nonzero(hours) > 0, np.abs(hours - 13).mean()
    return min(fits, key=fits.__getitem__, default=None)


def moves_times(clock: str | None) -> bool:
    """Whether a time with a zone may stand, on this clock, for another instant than its own."""
    return clock == MANY_ZONES or bool(clock and clock.startswith(("UTC+", "UTC-")))


def on_clock(local: np.ndarray, offsets: Floats, clock: str) -> Any:
    """Times, given as their own clocks showed them, as a column that has this clock."""
    if clock == MANY_ZONES:
        return local
    offsets = np.nan_to_num(offsets)
    if moves_times(clock):  # An hour off is the same place in another season, unless it is UTC.
        own = _offset(clock)
        offsets = np.where((offsets != 0) & (np.abs(offsets - own) == _HOUR), own, offsets)
    utc = local - offsets.astype("timedelta64[s]")
    return in_zone(utc if "UTC" in clock else utc.clip(*_WITH_LOCAL_TIME), clock)


def _offset(zone: str) -> float:
    if not (found := re.search(r"([-+])(\d\d??)(?::?(\d\d))?(?::(\d\d))?$", zone)):
        return _HOURS_AHEAD.get(zone, np.nan) * _HOUR
    sign, hours, minutes, seconds = found.groups("0")
    return int(f"{sign}1") * (int(hours) * _HOUR + int(minutes) * 60 + int(seconds))


_MONTH_NAME = (
    "(?P<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:t|,? +| at )(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>(?:[0-5]\d|60)(?:\.\d+)?))?"
    r"[ \x{202f}]?(?P<half>[ap]m)?)?"
)
_EITHER_ORDER = rf"(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/]{_YEAR}"
_SPELLINGS = [
    r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
    _EITHER_ORDER,
    r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
    r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",  # Stricter, as 1.2.10 is a version.
    rf"{_DAY}[-/ ]?{_MONTH_NAME},?[-/ ]?{_YEAR}",
    rf"{_MONTH_NAME}[- ]{_DAY},?[- ]{_YEAR}",
    rf"(?P<year>\d{{4}})[-/ ]{_MONTH_NAME}[-/ ]{_DAY}",
    r"(?P<year>1[6-9]\d\d|2[01]\d\d)[-/m](?P<month>\d\d)",
    r"(?P<month>\d\d?)/(?P<year>1[6-9]\d\d|2[01]\d\d)",
    rf"{_MONTH_NAME},?[-/ ]?(?P<year>\d{{4}})",
    rf"{_MONTH_NAME}(?:[-/]| ?['’])(?P<year>\d\d)",
    rf"(?P<year>\d{{4}})[-/ ]{_MONTH_NAME}",
]
# What every spelling has, to pass over other columns quickly.
DATE_HINT = (
    r"\d[-/.年] ?\d\d?[-/.月] ?\d|\d{4}[-/ ]\w|(\d/|[a-zA-Z][-/ ,.]+)\d{4}"
    r"|\d[-/ .]*[a-zA-Z]{3,}[-/ ,.]*\d\d|^[a-zA-Z]{3,}\.?[- ]\d\d?\w*,?[- ]\d\d"
    r"|^[a-zA-Z]{3,9}\.?([-/]| ?['’]|\d\d)\d\d$|:\d\d \d{4}$|^\d{4}[mM]\d\d$"
)
_YEAR_LAST = r"^(\w{3} \w{3}) +(\d\d?) (\d\d:\S+(?: \S+)?) (\d{4})$"  # as Unix and Java write it
_YEARS_BACK = 80  # as in Java, and so in Weka


def century_start() -> str:
    """The earliest day that a two-digit year can mean, unless a model remembers another."""
    today = date.today()
    return today.replace(year=today.year - _YEARS_BACK).isoformat()


def into_century(moments: np.ndarray, start: str) -> np.ndarray:
    """Dates moved by whole centuries, into the hundred years from ``start``."""
    months = moments.astype("datetime64[M]")
    first = np.datetime64(start, "M")
    ahead = ((months - first).astype(np.int64) % 1200).astype("timedelta64[M]")
    moved = first + ahead + (moments - months)
    return np.where(
        moved < np.datetime64(start), first + np.timedelta64(100, "Y") + (moments - months), moved
    )


def may_be_days(cells: TextColumn) -> bool:
    """Whether texts such as Jan-15 run through the days of a month, and so are no years."""
    found = pc.extract_regex(cells.texts, r"^[a-zA-Z]+[-/](?P<number>\d\d)$").drop_null()
    numbers = field_numbers(found.field("number"))
    return len(numbers) > 0 and 1 <= numbers.min() <= 5 and 29 <= numbers.max() <= 31


def read_dates(cells: TextColumn, start: str) -> Candidates:
    """The texts with the day first, and with the month first, where a spelling allows both."""
    texts = pc.if_else(cells.is_missing_number, None, cells.texts)
    offsets = np.full(len(texts), np.nan)
    if (moments := _plain_dates(texts)) is None:
        texts, offsets = split_zones(pc.replace_substring_regex(texts, _YEAR_LAST, r"\1 \2 \4 \3"))
        moments = _plain_dates(texts)
    if moments is not None:
        return Candidates(cells, {"dmy": moments, "mdy": moments}, offsets=offsets)
    day_first, month_first = np.full((2, len(texts)), np.datetime64("NaT", "us"))
    is_short = np.zeros(len(texts), bool)
    left = np.flatnonzero(~cells.is_missing_number)
    for spelling in _SPELLINGS:
        found = pc.extract_regex(texts.take(left), f"(?i)^{_WEEKDAY}{spelling}{_TIME}$")
        matched = to_mask(found.is_valid())
        if matched.any():
            found = found.filter(matched)
            fields = {field.name: found.field(field.name) for field in found.type}
            rows, left = left[matched], left[~matched]
            day_first[rows] = month_first[rows] = _moments(fields, start)
            is_short[rows] = _is_short(fields["year"])
            if spelling == _EITHER_ORDER:
                swapped = {"day": fields["month"], "month": fields["day"]}
                month_first[rows] = _moments(fields | swapped, start)
        if not len(left):
            break
    values = {"dmy": day_first, "mdy": month_first}
    return Candidates(cells, values, has_short_year=is_short, offsets=offsets)


def _plain_dates(texts: pa.Array) -> np.ndarray | None:
    try:
        pc.cast(texts[:100], pa.timestamp("us"))  # A cast is slow to fail.
        return pc.cast(texts, pa.timestamp("us")).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _is_short(years: pa.Array) -> Mask:
    return pc.binary_length(years).to_numpy() == 2


def _moments(fields: dict[str, pa.Array], start: str) -> np.ndarray:
    """NaT where there is no such day. By NumPy, since pandas 2 parses no date past 2262."""
    if "name" in fields:
        names = pc.ascii_lower(pc.utf8_slice_codeunits(fields["name"], 0, 3))
        month = pc.index_in(names, pa.array(_MONTHS)).fill_null(-1).to_numpy() + 1
    else:
        month = field_numbers(fields["month"])
    is_short = _is_short(fields["year"])
    year = field_numbers(fields["year"]) + 2000 * is_short
    day = field_numbers(fields["day"]) if "day" in fields else np.ones(len(year))
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    days = months + (day - 1).astype(np.int64).astype("timedelta64[D]")
    exists = (year > 0) & (month >= 1) & (month <= 12) & (days.astype(months.dtype) == months)
    days = np.where(is_short, into_century(days, start), days)
    days = np.where(exists, days, np.datetime64("NaT", "D"))
    return days + np.rint(_seconds(fields) * 1e6).astype("timedelta64[us]")


def _seconds(fields: dict[str, pa.Array]) -> Floats:
    """From midnight; NaN for a time such as 13:00 PM."""
    hour, minute, second = (field_numbers(fields[name]) for name in ("hour", "minute", "second"))
    am, pm = (to_mask(pc.equal(pc.ascii_lower(fields["half"]), half)) for half in ("am", "pm"))
    hour = np.where(am | pm, np.where(hour > 12, np.nan, hour % 12 + 12 * pm), hour)
    return (hour * 60 + minute) * 60 + second


def field_numbers(digits: pa.Array) -> Floats:
    """Zero where a part is left out."""
    return pc.cast(pc.ascii_lpad(digits, 1, "0"), pa.float64()).to_numpy()


_SECONDS_IN = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
_SECONDS = r"(?P<seconds>[0-5]\d(?:\.\d+)?)"
_CLOCK = rf"(?P<hours>\d{{1,7}}):(?P<minutes>[0-5]\d):{_SECONDS}"
_WORDS = {"days": "d(?:ays?)?", "hours": "h(?:(?:ou)?rs?)?", "minutes": "m(?:in(?:ute)?s?)?"}
_WORDS["seconds"] = "s(?:ec(?:ond)?s?)?"
_GAP = "[., ]*(?:and )?"
_DURATION_SPELLINGS = [
    rf"(?P<days>-?\d{{1,7}}) days?(?:,? \+?{_CLOCK})?",  # as pandas and Python write them
    rf"(?P<sign>-?){_CLOCK}",
    r"(?P<hours>\d{1,3}) ?h ?(?P<minutes>[0-5]\d)",  # 2h50
    # Not 45:10, which must be minutes and seconds.
    r"(?P<hours>[01]?\d|2[0-3]):(?P<minutes>[0-5]\d)",
    rf"(?P<hours>0?\d|1[0-2]):(?P<minutes>[0-5]\d)(?::{_SECONDS})?[ \x{{202f}}]?(?P<half>[ap]m)",
    r"(?P<sign>-?)p(?:(?P<days>-?\d{1,7})d)?t(?:(?P<hours>\d{1,7})h)?(?:(?P<minutes>\d{1,9})m)?"
    r"(?:(?P<seconds>\d{1,12}(?:\.\d+)?)s)?",  # ISO 8601
    "".join(rf"(?:(?P<{x}>\d{{1,7}}(?:\.\d+)?) ?{word}{_GAP})?" for x, word in _WORDS.items()),
]
# What leaves no doubt. A few values such as "30 days", "9:00" or "PT1H" may as well be categories.
SURE_DURATION = r"(?i)\d:\d\d:\d\d|^'?-?p\S*t\S*\ds$|\d ?[dhm][a-z., ]*\d+ ?[hms]"
# An apostrophe keeps a spreadsheet from running a negative duration as a formula.
DURATION_HINT = r"(?i)^'?-?(\d+(:| day)|p[-\dt])"
WORDED_DURATION = r"(?i)^[\d.]+ ?([hms]|d[^a]|d$|days?,? \d+ ?[hm])"  # 2h 50m


def may_be_durations(cells: TextColumn) -> Mask:
    return cells.matching(DURATION_HINT) | cells.matching(WORDED_DURATION)


def read_durations(cells: TextColumn) -> np.ndarray:
    """Each text's duration, or NaT."""
    seconds = np.full(len(cells.texts), np.nan)
    left = np.flatnonzero(may_be_durations(cells) & cells.matching(r"\d") & ~cells.is_missing)
    for spelling in _DURATION_SPELLINGS:
        if not len(left):
            break
        found = pc.extract_regex(cells.texts.take(left), f"(?i)^'?{spelling}$")
        matched = to_mask(found.is_valid())
        found = found.filter(matched)
        fields = {field.name: found.field(field.name) for field in found.type}
        parts = {unit: field_numbers(fields[unit]) for unit in _SECONDS_IN if unit in fields}
        if "half" in fields:
            is_pm = to_mask(pc.equal(pc.ascii_lower(fields["half"]), "pm"))
            parts["hours"] = parts["hours"] % 12 + 12 * is_pm
        sign = 1 - 2 * to_mask(pc.equal(fields["sign"], "-")) if "sign" in fields else 1
        seconds[left[matched]] = sign * sum(_SECONDS_IN[unit] * x for unit, x in parts.items())
        left = left[~matched]
    return np.rint(seconds * 1e6).astype("timedelta64[us]")
