"""Dates, periods, durations and times of day, as seconds."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Any

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, notice

DAY = 86_400
SECONDS_IN = {"week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
MOMENTS = date | np.datetime64 | pd.Period
# A time of day is the span since midnight.
SPANS = timedelta | np.timedelta64 | time
# About 290,000 years, all that microseconds can count. Databases store "infinity" further out.
_FARTHEST = 9.2e12
# From 1902 to 2100. Further out, a zone's clocks are taken to stand as they do at these ends.
ZONE_SPAN = (-2_145_916_800.0, 4_102_444_800.0)
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:[\d:.]+ ?(Z|[-+]\d\d(?::?\d\d)?)?)?")
_UTC = re.compile(r"(?:Etc/)?(?:UTC|GMT)|Z|tzutc\(\)|[-+]00(?::?00)?")


def epoch_seconds(moments: Any) -> Floats:
    """From a NumPy or pandas array of dates or periods. A period counts as its start."""
    if isinstance(moments.dtype, pd.PeriodDtype):
        moments = _starts(moments)
    elif not isinstance(moments.dtype, np.dtype):
        # To size its cache, pandas 2 makes objects of the times, and can crash on early zoned ones.
        moments = pd.to_datetime(moments, utc=True, cache=False).tz_localize(None)
    moments = np.asarray(moments)
    if np.datetime_data(moments.dtype)[0] == "ns":
        # Not by astype, which wraps the earliest time round to the latest.
        floored = (moments.view(np.int64) // 1000).astype("datetime64[us]")
        moments = np.where(np.isnat(moments), np.datetime64("NaT", "us"), floored)
    return np.clip(span_seconds(moments), -_FARTHEST, _FARTHEST)


def iso_seconds(texts: list[str | None]) -> Floats:
    """NaN for what is no date in ISO 8601."""
    return epoch_seconds(pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce"))


def span_seconds(spans: Any) -> Floats:
    """By way of the array's own ticks, since a change of unit overflows without a word."""
    spans = np.asarray(spans)
    unit, count = np.datetime_data(spans.dtype)
    if unit in ("Y", "M", "generic"):
        return span_seconds(spans.astype(f"{spans.dtype.kind}8[s]"))
    tick, second = np.timedelta64(count, unit), np.timedelta64(1, "s")  # type: ignore[call-overload]
    ticks = np.where(np.isnat(spans), np.nan, spans.astype(np.int64))
    return ticks * (tick / second) if tick >= second else ticks / (second / tick)


def seconds_in(label: Any) -> float:
    """One of the ``MOMENTS`` or ``SPANS``."""
    if isinstance(label, time):
        return 3600 * label.hour + 60 * label.minute + label.second + label.microsecond / 1e6
    if isinstance(label, timedelta):
        return label.total_seconds()
    if isinstance(label, np.timedelta64):
        return float(span_seconds(label))
    if isinstance(label, pd.Period):
        return float(epoch_seconds(pd.array([label]))[0])
    if isinstance(label, pd.Timestamp | np.datetime64):
        return float(epoch_seconds(np.asarray(getattr(label, "asm8", label))))
    if not isinstance(label, datetime):
        label = datetime.combine(label, time())
    return (label if label.tzinfo else label.replace(tzinfo=UTC)).timestamp()


def as_moments(seconds: Floats, zone: str | None) -> Any:
    """The inverse of ``epoch_seconds``."""
    return in_zone(np.round(seconds * 1e6).astype("datetime64[us]"), zone)


def in_zone(utc: np.ndarray, zone: str | None) -> Any:
    if not zone:
        return utc
    moments = pd.DatetimeIndex(utc).tz_localize("UTC")
    with suppress(KeyError, ValueError, TypeError):  # Not every zone has a name to be found by.
        moments = moments.tz_convert(zone)
    return moments.array


def utc_offsets(seconds: Floats, zone: str | None) -> Floats:
    """How many seconds a zone's clocks were ahead of UTC at these times."""
    if zone in (None, "", "UTC"):
        return np.zeros(len(seconds))
    utc = np.floor(np.nan_to_num(seconds).clip(*ZONE_SPAN)).astype("datetime64[s]")
    return span_seconds(np.asarray(in_zone(utc, zone).tz_localize(None)) - utc)


def zones_of(labels: Iterable[Any]) -> set[str]:
    """The time zones of those labels that are dates, or ISO text. No zone is the empty string."""
    zones = set()
    for label in labels:
        if isinstance(label, MOMENTS):
            zones.add(zone_name(getattr(label, "tzinfo", None)))
        elif isinstance(label, str) and (match := _ISO_TIME.fullmatch(label)):
            zones.add(zone_name(match[1]))
    return zones


def zone_name(zone: Any) -> str:
    """One that pandas can find it by, whichever library made the zone."""
    if isinstance(zone, tzinfo) and (fixed := zone.utcoffset(None)) is not None:
        zone = timezone(fixed)
    name = re.sub(r"tzfile\('(?:.*zoneinfo/)?(.+)'\)", r"\1", "" if zone is None else str(zone))
    return "UTC" if _UTC.fullmatch(name) else name


def common_zone(zones: set[str]) -> str | None:
    """One to stand for them all, since times that have a zone can all be compared."""
    return None if not zones or ("" in zones and len(zones) > 1) else min(zones)


def check_zones(name: str, trained: str | None, zones: set[str]) -> None:
    """A time without a zone may be a local one or one in UTC, so it is refused, not guessed."""
    if trained not in (None, "", "UTC") and "" in zones:
        raise DataError(
            f"Column {name!r} had the time zone {trained} in training, but here it "
            f"has none. Say which clock it shows, as with .dt.tz_localize({trained!r}) or "
            ".dt.tz_localize('UTC'), or write each time with its offset."
        )
    if trained == "" and (gained := zones - {"", "UTC"}):
        # Not an error, since ``read_table`` and most databases give UTC with no zone.
        notice(
            f"Warning: column {name!r} had no time zone in training, but here it has "
            f"{min(gained)}, so it is moved to UTC. If training had local times, that shifts the "
            "hours: remove the zone, as with .dt.tz_localize(None)."
        )


def _starts(periods: Any) -> np.ndarray:
    """Not by ``to_timestamp``, whose range of years may be narrower than that of periods."""
    unit = periods.freqstr.lstrip("0123456789")
    if unit in ("ms", "us", "ns"):
        return periods.asi8.view(f"datetime64[{unit}]")
    return periods.asfreq("s", how="start").asi8.view("datetime64[s]")
