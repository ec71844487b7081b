"""Durations, and times of day as the time since midnight."""

import numpy as np
import pyarrow.compute as pc

from secondguess.io.cells.dates import field_numbers
from secondguess.io.cells.text_column import TextColumn, to_mask

_SECONDS_IN = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
_SECONDS = r"(?P<seconds>[0-5]\d(?:\.\d+)?)"
_CLOCK = rf"(?P<hours>\d{{1,7}}):(?P<minutes>[0-5]\d):{_SECONDS}"
_SPELLINGS = [
    rf"(?P<days>-?\d{{1,7}}) days?(?:,? \+?{_CLOCK})?",  # as pandas and Python write them
    rf"(?P<sign>-?){_CLOCK}",
    # Not 45:10, which must be minutes and seconds.
    r"(?P<hours>[01]?\d|2[0-3]):(?P<minutes>[0-5]\d)",
    rf"(?P<hours>0?\d|1[0-2]):(?P<minutes>[0-5]\d)(?::{_SECONDS})?[ \x{{202f}}]?(?P<half>[ap]m)",
    r"(?P<sign>-?)p(?:(?P<days>-?\d{1,7})d)?t(?:(?P<hours>\d{1,7})h)?(?:(?P<minutes>\d{1,9})m)?"
    r"(?:(?P<seconds>\d{1,12}(?:\.\d+)?)s)?",  # ISO 8601
]
# What leaves no doubt. A few values such as "30 days", "9:00" or "PT1H" may as well be categories.
SURE_DURATION = r"(?i)\d:\d\d:\d\d|^'?-?p\S*t\S*\ds$"
# An apostrophe keeps a spreadsheet from running a negative duration as a formula.
DURATION_HINT = r"(?i)^'?-?(\d+(:| day)|p[-\dt])"


def read_durations(cells: TextColumn) -> np.ndarray:
    """Each text's duration, or NaT."""
    seconds = np.full(len(cells.texts), np.nan)
    left = np.flatnonzero(cells.matching(DURATION_HINT) & cells.matching(r"\d") & ~cells.is_missing)
    for spelling in _SPELLINGS:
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
