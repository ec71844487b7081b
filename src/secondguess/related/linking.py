"""From the links as they were declared, and their tables, to the links of a plan."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from secondguess.io.feature_plan import DAY, SECOND, FeaturePlan, Field, Link, Route, route_name
from secondguess.related.cells import Cells
from secondguess.related.checks import check_reach, no_match
from secondguess.related.clocks import check_clocks, with_days
from secondguess.related.declaring import Related, declared_zone
from secondguess.related.freshness import silences
from secondguess.related.joins import Joins
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice
from secondguess.table.preparing.planning import is_time_name, name_words
from secondguess.table.split_keys import is_among

# Larger numeric times, such as nanoseconds, have no parts worth telling apart.
_LARGEST_SCALED = 1e11
_STAMP_NAME = re.compile(r"\b(?:date|datetime|time|timestamp|ts|dt|epoch|created|updated|at)\b")
_TEXT_DATE = r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})\b"
# As in 20241231, or the seconds since 1970, or parts of those, from 2001 to 2036.
_NUMBER_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:\d{6})?|(?:1\d|20)\d{8}(?:\d{3})*"
_CELLS_TRIED = 1000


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
        _check_timeless(joins, link)
    return link


def _check_timeless(joins: Joins, link: Link) -> None:
    """Refuses a table of many rows a key that seems to have a time, though none was named."""
    holders = [link, *joins.plan.lookups(link.route)]
    columns = [(x, y) for x in holders for y in x.columns.names if y not in x.keys]
    tests = [_has_dates, _is_named_as_time, _is_like_main_time]
    for test, verb in zip(tests, ("has", "may have", "may have"), strict=True):
        if times := [name for holder, name in columns if test(joins, holder, name)]:
            codes = joins.codes(link)[1]
            commonest = int(np.bincount(codes + 1)[1:].argmax())
            key = joins.tables[link.route].spell(link.keys, int(np.argmax(codes == commonest)))
            raise OptionError(
                f"{link.name!r} has several rows for a key such as {key}, and {verb} times in "
                f"{listing(times)}. So that no row sees the future, say when each became known, as "
                f"in time={times[0]!r}. If all were always known, give time=False, or none in a "
                "command."
            )


def _has_dates(joins: Joins, link: Link, name: str) -> bool:
    """Also those that were read as text, for other words among them, or as numbers."""
    cells = joins.tables[link.route]
    if cells.kind(name) == "date" or is_among(name, [joins.plan.time]):
        return True
    if cells.kind(name) == "numeric" and not _STAMP_NAME.search(name_words(name)):
        return False
    some = cells.cells(name).drop_null()
    some = some.take(np.arange(0, len(some), len(some) // _CELLS_TRIED + 1)).to_pandas()
    if cells.kind(name) == "numeric":
        return bool(some.map("{:.0f}".format).str.fullmatch(_NUMBER_DATE).mean() > 0.5)
    return bool(some.str.match(_TEXT_DATE).mean() > 0.5)


def _is_named_as_time(joins: Joins, link: Link, name: str) -> bool:
    """Such as "day", where the main rows have a time too, whether it was named or not."""
    main = joins.tables[()]
    has_time = joins.plan.time or any(is_time_name(x) or main.kind(x) == "date" for x in main.names)
    return bool(has_time) and is_time_name(name)


def _is_like_main_time(joins: Joins, link: Link, name: str) -> bool:
    """Numbers of any name that run over the main rows' numeric times, and not far past them."""
    plan, cells = joins.plan, joins.tables[link.route]
    if plan.is_dated or plan.is_timed(link.route) or cells.kind(name) != "numeric":
        return False
    asked = joins.known_times(joins.main_time) / plan.ticks
    low, high = pc.min_max(cells.numbers(name)).as_py().values()
    return bool(low <= np.median(asked) <= high <= 2 * asked.max() - low)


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
