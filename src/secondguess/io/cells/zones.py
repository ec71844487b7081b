"""Time zones: reading them, and keeping times on the clock that a model was trained on.

A column's clock is a zone's name, or ``MANY_ZONES``, under which each time is what its own clock
showed. Times without a zone count as UTC.
"""

import re
from datetime import timedelta, timezone
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from secondguess.runtime.arrays import Floats
from secondguess.table.temporal import epoch_seconds, in_zone, utc_offsets

MANY_ZONES = "many"
_HOUR = 3600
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
