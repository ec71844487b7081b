"""Refusing links: keys that match nothing, rows that multiply, and times that were not named."""

import re

import numpy as np
import pyarrow.compute as pc

from secondguess.io.feature_plan import Link
from secondguess.related.joins import Joins
from secondguess.runtime.errors import DataError, OptionError, listing
from secondguess.table.preparing.planning import is_time_name, name_words
from secondguess.table.split_keys import is_among

# A link from a link may multiply its rows by this much, or else reach this many.
_MOST_GROWTH, _MOST_REACHED = 20, 50_000_000
_STAMP_NAME = re.compile(r"\b(?:date|datetime|time|timestamp|ts|dt|epoch|created|updated|at)\b")
_TEXT_DATE = r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})\b"
# As in 20241231, or the seconds since 1970, or parts of those, from 2001 to 2036.
_NUMBER_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:\d{6})?|(?:1\d|20)\d{8}(?:\d{3})*"
_CELLS_TRIED = 1000


def no_match(joins: Joins, link: Link) -> str:
    parent, own = joins.tables[link.route[:-1]], joins.tables[link.route]
    sides = zip((parent, own), (link.on, link.keys), joins.codes(link), strict=True)
    found = [
        f"{cells.name} has "
        + (f"keys such as {cells.spell(names, int(np.argmax(codes >= 0)))}" if has else "no key")
        + f" in {listing(names)}"
        for cells, names, codes in sides
        for has in [(codes >= 0).any()]
    ]
    return (
        f"No row has a match in {link.name!r}: {found[0]}, and {found[1]}. Check the table, and "
        "that both spell the key alike."
    )


def check_reach(joins: Joins) -> None:
    for link in joins.plan.links:
        if link.is_lookup:
            continue
        size = max(len(joins.tables[x.route]) for x in joins.plan.chain(link.route))
        if (reach := joins.reach(link.route)) > max(_MOST_GROWTH * size, _MOST_REACHED):
            raise DataError(
                f"{link.name!r} has many rows a key on both sides, which make about {reach:,.0f} "
                "pairs. Link it to the main table, or summarise it to one row a key."
            )


def check_timeless(joins: Joins, link: Link) -> None:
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
