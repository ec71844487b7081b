"""From the links as they were declared, and their tables, to the links of a plan."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from secondguess.io.feature_plan import DAY, SECOND, FeaturePlan, Field, Link, Route, route_name
from secondguess.related.cells import Cells
from secondguess.related.checks import check_clocks, check_reach, no_match, silences, tell_of_clocks
from secondguess.related.declaring import Related
from secondguess.related.joins import Joins
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice
from secondguess.table.preparing.planning import name_words
from secondguess.table.schema import LabelIndex
from secondguess.table.split_keys import is_among

# Larger numeric times, such as nanoseconds, have no parts worth telling apart.
_LARGEST_SCALED = 1e11
_TIMES_COUNTED = 1_000_000
_TIME_NAME = re.compile(r".*\b(?:date|datetime|time|timestamp|ts|dt|epoch|created|updated|at)\b.*")
_PERIOD_NAME = re.compile(r"(?:.* )?(?:year|season|quarter|month|week|day|period|date|timestamp)")
_TEXT_DATE = r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})\b"
# As in 20241231, or the seconds since 1970, or parts of those, from 2001 to 2036.
_NUMBER_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:\d{6})?|(?:1\d|20)\d{8}(?:\d{3})*"
_CELLS_TRIED = 1000


def link_tables(
    declared: Mapping[Route, Related], tables: Mapping[Route, Cells], time: str | None
) -> Joins:
    """``time`` is the main table's column, if one was named."""
    plan = FeaturePlan(tuple(_keyed(route, link, tables) for route, link in declared.items()))
    joins = Joins(_with_clock(plan, tables[()], time), tables)
    _update(joins, [_with_kind(joins, link, declared[link.route]) for link in plan.links])
    _update(joins, [_with_time(joins, link, declared[link.route]) for link in joins.plan.links])
    check_clocks(joins)
    tell_of_clocks(joins)
    check_reach(joins)
    _update(joins, [_with_history(joins, link) for link in joins.plan.links])
    return joins


def _update(joins: Joins, links: list[Link]) -> None:
    joins.plan = replace(joins.plan, links=tuple(links))


def _keyed(route: Route, declared: Related, tables: Mapping[Route, Cells]) -> Link:
    parent, own = tables[route[:-1]], tables[route]
    if not (pairs := declared._pairs):
        shared = [name for name in own.names if is_among(name, parent.names)]
        hint = f" Both tables have {listing(shared)}." * bool(shared)
        raise OptionError(f"The related table {route_name(route)!r} needs its key: give on.{hint}")
    on, keys = zip(*pairs, strict=True)
    return Link(route, parent.find(on), own.find(keys), False)


def _with_clock(plan: FeaturePlan, main: Cells, time: str | None) -> FeaturePlan:
    if time is None:
        return plan
    (time,) = main.find([time])
    if main.kind(time) != "numeric":
        return replace(plan, time=time)
    ticks = SECOND if pc.max(pc.abs(main.numbers(time))).as_py() < _LARGEST_SCALED else 1
    return replace(plan, time=time, is_dated=False, ticks=ticks, unit=ticks)


def _with_kind(joins: Joins, link: Link, declared: Related) -> Link:
    """A lookup may list a row twice, but never two rows for a key."""
    cells, matches = joins.tables[link.route], joins.matches(link)
    if not matches.any():
        raise DataError(no_match(joins, link))
    codes, is_lookup = joins.codes(link)[1], False
    n_keys, n_rows = np.count_nonzero(np.bincount(codes + 1)[1:]), np.count_nonzero(codes >= 0)
    if not declared.time and n_keys >= 0.9 * n_rows:
        # Equal rows of a bare list of keys, or of a table with many such, are events.
        is_bare = len(cells.names) == len(link.keys) and n_keys < n_rows
        is_lookup = not is_bare and joins.distinct_rows(link, cells.names).sum() == n_keys
    return replace(
        link,
        is_lookup=bool(is_lookup),
        columns=cells.schema(),
        conventions=cells.conventions,
        matched=float(np.mean(matches > 0)),
    )


def _with_time(joins: Joins, link: Link, declared: Related) -> Link:
    plan, cells = joins.plan, joins.tables[link.route]
    holders = [link, *plan.lookups(link.route)]
    if declared.time:
        holder = next((x for x in holders if is_among(declared.time, x.columns.names)), link)
        (column,) = joins.tables[holder.route].find([declared.time])
        if plan.time is None:
            raise OptionError(
                f"{link.name!r} has times, so each main row needs one too: name that column with "
                f"--time.{_dates_of(joins.tables[()])}"
            )
        return replace(link, time=Field(holder.route, column, "date"))
    if link.is_lookup or declared.time is False:
        return link
    is_key = LabelIndex(link.keys).find
    dates = [x.name for y in holders for x in y.columns if x.kind == "date" and is_key(x.name) < 0]
    if plan.time and is_among(plan.time, link.columns.names) and is_key(plan.time) < 0:
        dates = list(dict.fromkeys([*dates, plan.time]))
    others = [x for x in link.columns.names if is_key(x) < 0 and x not in dates]
    if dates := dates or [x for x in others if _hides_dates(cells, x)]:
        codes = joins.codes(link)[1]
        commonest = int(np.bincount(codes + 1)[1:].argmax())
        raise OptionError(
            f"{link.name!r} has several rows for a key such as "
            f"{cells.spell(link.keys, int(np.argmax(codes == commonest)))}, and times in "
            f"{listing(dates)}. So that no row sees the future, say when each became known, as in "
            f"time={dates[0]!r}. If all were always known, give time=False, or none in a command."
        )
    periods = [x for x in others if _PERIOD_NAME.fullmatch(name_words(x))]
    if periods and plan.time and not link.route[1:]:
        notice(
            f"Warning: {link.name!r} has no time, so a row sees all of it, even what came later. "
            f"If {periods[0]!r} says when, give time={periods[0]!r}. If not, give time=False."
        )
    return link


def _hides_dates(cells: Cells, name: str) -> bool:
    """Dates that were read as text, for other words among them, or as numbers."""
    if cells.kind(name) == "numeric" and not _TIME_NAME.fullmatch(name_words(name)):
        return False
    some = cells.cells(name).drop_null()
    some = some.take(np.arange(0, len(some), len(some) // _CELLS_TRIED + 1)).to_pandas()
    if cells.kind(name) == "numeric":
        return bool(some.map("{:.0f}".format).str.fullmatch(_NUMBER_DATE).mean() > 0.5)
    return bool(some.str.match(_TEXT_DATE).mean() > 0.5)


def _dates_of(cells: Cells) -> str:
    dates = [name for name in cells.names if cells.kind(name) == "date"]
    return f" {cells.name} has dates in {listing(dates)}." * bool(dates)


def _has_bare_dates(times: np.ndarray) -> bool:
    """Whether midnight is far commoner than any other time of day, as it is not in hourly rows."""
    of_day = times[:: len(times) // _TIMES_COUNTED + 1] % DAY
    others = np.unique(of_day[of_day > 0], return_counts=True)[1]
    return bool(np.count_nonzero(of_day == 0) > 2 * others.max(initial=0))


def with_bare_dates(joins: Joins) -> FeaturePlan:
    """A table that had times of day in training may come again with only their dates."""

    def has_only_dates(link: Link) -> bool:
        if link.time is None or not joins.plan.is_dated:
            return False
        return not (joins.times(link.time).drop_null().to_numpy() % DAY).any()

    links = (replace(x, by_day=x.by_day or has_only_dates(x)) for x in joins.plan.links)
    return replace(joins.plan, links=tuple(links))


def _with_history(joins: Joins, link: Link) -> Link:
    """From the rows that some main row can see, so that later ones change nothing."""
    if link.time is None:
        return link
    times, asked = joins.times(link.time), joins.main_times().drop_null().to_numpy()
    if times.null_count:
        notice(
            f"{link.name!r} has {counted(times.null_count, 'row')} with no {link.time.column!r}, "
            "which no row will see."
        )
    past = times.drop_null().to_numpy()
    if not len(past := past[past < asked.max(initial=np.iinfo(np.int64).min)]):
        raise DataError(
            f"No row of {link.name!r} is earlier than a main row, so none can be used. Check that "
            f"{link.time.column!r} says when its rows became known."
        )
    step = DAY if joins.plan.is_dated else joins.plan.ticks
    return replace(
        link,
        by_day=joins.plan.is_dated and _has_bare_dates(past),
        start=int(past.min()) // step * step,
        lag=int(np.nanquantile(silences(past, asked), 0.99)),
    )
