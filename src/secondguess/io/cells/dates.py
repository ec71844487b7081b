"""Dates and times in their usual spellings. A time with a zone is moved to UTC."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from secondguess.io.cells.ambiguity import Readings
from secondguess.io.cells.text_column import Cells, to_mask
from secondguess.runtime.arrays import Floats

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH_NAME = (
    "(?P<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:t|,? +| at )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r"[ \x{202f}]?(?P<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<zone>\d\d):?(?P<part>\d\d)?)?)?"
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
    r"(?P<year>1[6-9]\d\d|2[01]\d\d)[-/](?P<month>\d\d)",
    r"(?P<month>\d\d?)/(?P<year>1[6-9]\d\d|2[01]\d\d)",
    rf"{_MONTH_NAME},?[- ](?P<year>\d{{4}})",
]
# What every spelling has, to pass over other columns quickly.
DATE_HINT = (
    r"\d[-/.年] ?\d\d?[-/.月] ?\d|\d{4}[-/ ]\w|(\d/|[a-zA-Z][-/ ,.]+)\d{4}"
    r"|\d[-/ .]*[a-zA-Z]{3,}[-/ ,.]*\d\d|^[a-zA-Z]{3,}\.?[- ]\d\d?\w*,?[- ]\d\d"
)
_NOT_A_TIME = np.datetime64("NaT", "us")


def read_dates(cells: Cells) -> Readings:
    """The texts with the day first, and with the month first, where a spelling allows both."""
    texts = pc.if_else(cells.is_gap_among_numbers, None, cells.texts)
    try:
        pc.cast(texts[:100], pa.timestamp("us"))
        moments = pc.cast(texts, pa.timestamp("us")).to_numpy(zero_copy_only=False)
        return Readings(cells, {"dmy": moments, "mdy": moments})
    except pa.ArrowInvalid:
        day_first, month_first = np.full((2, len(texts)), _NOT_A_TIME)
    left = np.flatnonzero(~cells.is_gap_among_numbers)
    for spelling in _SPELLINGS:
        found = pc.extract_regex(texts.take(left), f"(?i)^{_WEEKDAY}{spelling}{_TIME}$")
        matched = to_mask(found.is_valid())
        if matched.any():
            found = found.filter(matched)
            fields = {field.name: found.field(field.name) for field in found.type}
            rows, left = left[matched], left[~matched]
            day_first[rows] = month_first[rows] = _moments(fields)
            if spelling == _EITHER_ORDER:
                swapped = {"day": fields["month"], "month": fields["day"]}
                month_first[rows] = _moments(fields | swapped)
        if not len(left):
            break
    return Readings(cells, {"dmy": day_first, "mdy": month_first})


def _moments(fields: dict[str, pa.Array]) -> np.ndarray:
    year = _number(fields["year"])
    short = pc.binary_length(fields["year"]).to_numpy() == 2
    year = year + short * np.where(year < 69, 2000, 1900)  # as POSIX has it
    if "name" in fields:
        stems = pc.utf8_slice_codeunits(pc.ascii_lower(fields["name"]), 0, 3)
        month = pc.index_in(stems, pa.array(_MONTHS)).fill_null(-1).to_numpy() + 1
    else:
        month = _number(fields["month"])
    day = _number(fields["day"]) if "day" in fields else np.ones(len(year))
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    days = months + (day - 1).astype("timedelta64[D]")
    seconds = _seconds(fields)
    real = (month >= 1) & (month <= 12) & (days.astype(months.dtype) == months) & ~np.isnan(seconds)
    offsets = np.rint(np.nan_to_num(seconds) * 1e6).astype("timedelta64[us]")
    return np.where(real, days + offsets, _NOT_A_TIME)


def _seconds(fields: dict[str, pa.Array]) -> Floats:
    """From midnight in UTC; NaN where the clock shows no such time."""
    hour, minute, second, zone, part = (
        _number(fields[name]) for name in ("hour", "minute", "second", "zone", "part")
    )
    half = pc.ascii_lower(fields["half"])
    twelve_hours = to_mask(pc.not_equal(half, ""))
    real = (hour <= np.where(twelve_hours, 12, 23)) & (minute < 60) & (second < 61)
    hour = np.where(twelve_hours, hour % 12 + 12 * to_mask(pc.equal(half, "pm")), hour)
    ahead = np.where(to_mask(pc.equal(fields["sign"], "-")), -1, 1) * (zone * 60 + part)
    return np.where(real, (hour * 60 + minute - ahead) * 60 + second, np.nan)


def _number(digits: pa.Array) -> Floats:
    """Zero where a part is left out."""
    return pc.cast(pc.ascii_lpad(digits, 1, "0"), pa.float64()).to_numpy()
