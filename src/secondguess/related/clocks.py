"""Putting two tables' dates in order: their zones, and midnights that stand for whole days.

Times are in microseconds. Where the order is not known it is refused, since a guess could show a
row its future.
"""

from dataclasses import replace

import numpy as np

from secondguess.io.cells.dates import MANY_ZONES, hidden_zone
from secondguess.io.feature_plan import DAY, HOUR, Feature, Field
from secondguess.related.joins import Joins
from secondguess.related.zones import on_wall
from secondguess.runtime.errors import DataError

_TIMES_COUNTED = 200_000
_FEWEST_DAYS = 5
# No clock is further than this from UTC.
_MOST_OFFSET = 14 * HOUR


def check_clocks(joins: Joins) -> None:
    plan = joins.plan
    times = [link.time for link in plan.links if link.time]
    aged = [x.of for x in plan.features if x.statistic == "age" and x.of and not x.delay]
    for field in (x for x in (*times, *aged) if _is_unordered(joins, x)):
        bare, zoned = sorted([field, joins.main_time], key=joins.zone)
        example = joins.zone(zoned) if "/" in joins.zone(zoned) else "Europe/Paris"
        raise DataError(
            f"{_cite(joins, zoned)} has a time zone, but {_cite(joins, bare)} has none, so their "
            "order is not known. Say in the link where its times are from, as in "
            f"zone={example!r} or zone='UTC'."
        )
    for time in times:
        if joins.tables[time.route].clock(time.column).has_months:
            asked = on_wall(joins.known_times(joins.main_time), plan.zone).astype("M8[us]")
            if (asked != asked.astype("M8[M]")).any():
                raise DataError(
                    f"{_cite(joins, time)} holds months, so a row from the middle of one would see "
                    "the rest of it. Give the day on which each row became known, such as its "
                    "month's last."
                )


def with_days(joins: Joins, time: Field, times: np.ndarray) -> Field:
    """An event's time, with the zone whose midnights stand for days among these of its values."""
    if not joins.plan.is_dated:
        return time
    if days := _find_days(joins, time, times):
        return replace(time, days=days)
    if _may_be_days(joins, time, times):
        raise DataError(
            f"The times in {_cite(joins, time)} may be midnights where they were written, and so "
            "stand for whole days, which a row must not see until they are over. Name that place "
            "in the link, as in zone='Asia/Tokyo'. If they are exact moments, give zone='UTC'."
        )
    return time


def age_of(joins: Joins, date: Field) -> Feature:
    """The time since a lookup's date. A doubt of hours is waited out, as most are long past."""
    times, usual = joins.known_times(date), "UTC" if joins.zone(date) else joins.plan.zone or "UTC"
    days = _find_days(joins, date, times)
    delay = _MOST_OFFSET * _is_unordered(joins, date)
    delay += DAY * (not days and _may_be_days(joins, date, times))
    return Feature(date.route, "age", replace(date, days=days or usual), delay=delay)


def _cite(joins: Joins, field: Field) -> str:
    return f"{field.column!r} ({joins.tables[field.route].name})"


def _is_unordered(joins: Joins, field: Field) -> bool:
    sides = [field, joins.main_time]
    if joins.plan.zone or any(joins.tables[x.route].kind(x.column) != "date" for x in sides):
        return False
    return bool(joins.zone(field)) != bool(joins.zone(joins.main_time))


def _some(times: np.ndarray) -> np.ndarray:
    """Not every so many, which could fall in step with the hours."""
    if len(times) <= _TIMES_COUNTED:
        return times
    return np.random.default_rng(0).choice(times, _TIMES_COUNTED)


def _find_days(joins: Joins, field: Field, times: np.ndarray) -> str | None:
    """The zone in which midnight is far commoner than any other time, as it is not by the hour."""
    times = _some(times)
    zones = [field.days, joins.plan.zone, joins.zone(field), "UTC", joins.zone(joins.main_time)]
    if np.count_nonzero(times % (HOUR // 4)) < len(times) / 2:  # No clock is off by less.
        zones.append(hidden_zone(times.astype("M8[us]")))
    of_day = {x: on_wall(times, x) % DAY for x in dict.fromkeys(zones) if x and x != MANY_ZONES}
    best = min(of_day, key=lambda zone: np.count_nonzero(of_day[zone]))
    others = np.unique(of_day[best][of_day[best] > 0], return_counts=True)[1]
    return best if len(times) - others.sum() > 2 * others.max(initial=0) else None


def _may_be_days(joins: Joins, field: Field, times: np.ndarray) -> bool:
    """As where a database gives Tokyo's midnights as 15:00 in UTC, and nothing says Tokyo."""
    if joins.plan.zone or not len(times := _some(times)):
        return False
    if joins.tables[field.route].clock(field.column).has_many_midnights:
        return True
    if not (field.days or joins.zone(field) == joins.zone(joins.main_time) == "UTC"):
        return False
    of_day, counts = np.unique(times % DAY, return_counts=True)
    usual = of_day[counts.argmax()]
    is_usual = np.isin(times % DAY, [usual - HOUR, usual, usual + HOUR])
    if usual % (HOUR // 4) or is_usual.mean() < 0.9 or len(np.unique(times)) < _FEWEST_DAYS:
        return False
    # Rows at that same time of day see the same either way.
    return not np.isin(joins.known_times(joins.main_time) % DAY, times[is_usual] % DAY).all()
