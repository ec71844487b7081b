"""From the links as they were declared, and their tables, to the links of a plan."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from secondguess.io.feature_plan import DAY, SECOND, FeaturePlan, Field, Link, Route, route_name
from secondguess.related.cells import Cells
from secondguess.related.checks import check_reach, check_timeless, no_match
from secondguess.related.clocks import check_clocks, with_days
from secondguess.related.declaring import Related, declared_zone
from secondguess.related.freshness import silences
from secondguess.related.joins import Joins
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice
from secondguess.table.split_keys import is_among

# Larger numeric times, such as nanoseconds, have no parts worth telling apart.
_LARGEST_SCALED = 1e11


def link_tables(
    declared: Mapping[Route, Related], tables: Mapping[Route, Cells], time: str | None
) -> Joins:
    """``time`` is the main table's column, if one was named."""
    links = tuple(_keyed(route, link, tables) for route, link in declared.items())
    plan = FeaturePlan(links, zone=declared_zone(declared.values()))
    joins = Joins(_with_clock(plan, tables[()], time), tables)
    _update(joins, lambda link: _with_kind(joins, link, declared[link.route]))
    _update(joins, lambda link: _with_time(joins, link, declared[link.route]))
    check_clocks(joins)
    check_reach(joins)
    _update(joins, lambda link: _with_history(joins, link))
    return joins


def link_again(plan: FeaturePlan, tables: Mapping[Route, Cells], n_jobs: int | None) -> Joins:
    """A model's links, to tables that may now have bare dates where training had times of day."""
    joins = Joins(plan, tables, n_jobs)
    check_clocks(joins)
    check_reach(joins)

    def with_own_days(link: Link) -> Link:
        return replace(
            link, time=link.time and with_days(joins, link.time, _past(joins, link.time))
        )

    _update(joins, with_own_days)
    return joins


def _update(joins: Joins, change: Callable[[Link], Link]) -> None:
    """Each link in turn, so that it sees what became of its parent."""
    links = list(joins.plan.links)
    for at, link in enumerate(links):
        links[at] = change(link)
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
    plan = joins.plan
    if declared.time:
        holders = [link, *plan.lookups(link.route)]
        holder = next((x for x in holders if is_among(declared.time, x.columns.names)), link)
        (column,) = joins.tables[holder.route].find([declared.time])
        if plan.time is None:
            raise OptionError(
                f"{link.name!r} has times, so each main row needs one too: name that column with "
                f"--time.{_dates_of(joins.tables[()])}"
            )
        return replace(link, time=Field(holder.route, column, "date"))
    if not (link.is_lookup or declared.time is False):
        check_timeless(joins, link)
    return link


def _dates_of(cells: Cells) -> str:
    dates = [name for name in cells.names if cells.kind(name) == "date"]
    return f" {cells.name} has dates in {listing(dates)}." * bool(dates)


def _past(joins: Joins, time: Field) -> np.ndarray:
    """The times that some main row can see, so that later ones change nothing."""
    times, asked = joins.known_times(time), joins.known_times(joins.main_time)
    return times[times < asked.max(initial=np.iinfo(np.int64).min)]


def _with_history(joins: Joins, link: Link) -> Link:
    if link.time is None:
        return link
    times, asked = joins.times(link.time), joins.known_times(joins.main_time)
    if times.null_count:
        notice(
            f"{link.name!r} has {counted(times.null_count, 'row')} with no {link.time.column!r}, "
            "which no row will see."
        )
    if not len(past := _past(joins, link.time)):
        raise DataError(
            f"No row of {link.name!r} is earlier than a main row, so none can be used. Check that "
            f"{link.time.column!r} says when its rows became known."
        )
    step = DAY if joins.plan.is_dated else joins.plan.ticks
    return replace(
        link,
        time=with_days(joins, link.time, past),
        start=int(past.min()) // step * step,
        lag=int(np.nanquantile(silences(past, asked), 0.99)),
    )
