"""Checks on related tables: keys that match nothing, and links that multiply their rows."""

import numpy as np

from secondguess.io.feature_plan import Link
from secondguess.related.joins import Joins
from secondguess.runtime.errors import DataError, listing

# A link from a link may multiply its rows by this much, or else reach this many.
_MOST_GROWTH, _MOST_REACHED = 20, 50_000_000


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
