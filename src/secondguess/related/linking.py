"""From the links as they were declared, and their tables, to the links of a plan."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from secondguess.io.feature_plan import DAY, SECOND, FeaturePlan, Field, Link, Route, route_name
from secondguess.related.cells import Cells
from secondguess.related.checks import check_reach, check_zones, no_match, silences
from secondguess.related.declaring import Related
from secondguess.related.joins import Joins
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice
from secondguess.table.schema import LabelIndex
from secondguess.table.split_keys import is_among

# Larger numeric times, such as nanoseconds, have no parts worth telling apart.
_LARGEST_SCALED = 1e11


def link_tables(
    declared: Mapping[Route, Related], tables: Mapping[Route, Cells], time: str | None
) -> Joins:
    """``time`` is the main table's column, if one was named."""
    plan = FeaturePlan(tuple(_keyed(route, link, tables) for route, link in declared.items()))
    joins = Joins(_with_clock(plan, tables[()], time), tables)
    _update(joins, [_with_kind(joins, link, declared[link.route]) for link in plan.links])
    _update(joins, [_with_time(joins, link, declared[link.route]) for link in joins.plan.links])
    check_zones(joins)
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
    if dates:
        codes = joins.codes(link)[1]
        commonest = int(np.bincount(codes + 1)[1:].argmax())
        raise OptionError(
            f"{link.name!r} has several rows for a key such as "
            f"{cells.spell(link.keys, int(np.argmax(codes == commonest)))}, and times in "
            f"{listing(dates)}. So that no row sees the future, say when each became known, as in "
            f"time={dates[0]!r}. If all were always known, give time=False, or none in a command."
        )
    return link


def _dates_of(cells: Cells) -> str:
    dates = [name for name in cells.names if cells.kind(name) == "date"]
    return f" {cells.name} has dates in {listing(dates)}." * bool(dates)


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
        by_day=joins.plan.is_dated and not (past % DAY).any(),
        start=int(past.min()) // step * step,
        lag=int(np.nanquantile(silences(past, asked), 0.99)),
    )
