"""Telling the main table's own history by its rows, where its names do not show it."""

import numpy as np
import pandas as pd

from secondguess.io.feature_plan import Link
from secondguess.related.joins import Joins
from secondguess.runtime.arrays import Indices
from secondguess.table.examples import Examples
from secondguess.table.split_keys import is_among

_ROWS_TRIED, _FEWEST_PAIRS = 500, 20
_SAME_ORDER = 0.999


def copy_of_target(joins: Joins, link: Link, rows: Indices, examples: Examples) -> str | None:
    """The column that has each main row's target, in any coding, if the table has those rows.

    ``examples`` are these ``rows`` of the main table. A lookup's column is a leak, and told as one.
    """
    if link.is_lookup or (link.time and link.time.route != link.route):
        return None
    main, cells = joins.tables[()], joins.tables[link.route]
    pairs = _same_rows(joins, link, rows)
    y = pd.Series(examples.y[pairs["example"]])
    if len(pairs) < _FEWEST_PAIRS or y.nunique() < 2:
        return None
    for name in cells.names:
        if is_among(name, [*main.names, *link.keys]) or cells.kind(name) in ("date", None):
            continue
        column = cells.cells(name).take(pairs["row"].to_numpy()).to_pandas()
        if not examples.is_numeric:
            is_copy = column.nunique() == y.nunique() == len(set(zip(column, y, strict=True)))
        else:
            is_varied = cells.kind(name) == "numeric" and column.nunique() > 1
            is_copy = is_varied and abs(column.rank().corr(y.rank())) > _SAME_ORDER
        if is_copy:
            return name
    return None


def _same_rows(joins: Joins, link: Link, rows: Indices) -> pd.DataFrame:
    """Some examples, each with the table's one row of its key, time and shared columns."""
    main, cells = joins.tables[()], joins.tables[link.route]
    parent, own = joins.codes(link)
    some = np.arange(0, len(rows), len(rows) // _ROWS_TRIED + 1)
    some = some[parent[rows[some]] >= 0]
    ours, theirs = rows[some], np.flatnonzero(np.isin(own, parent[rows[some]]))
    sides = {"key": (parent[ours], own[theirs])}
    if link.time:
        sides["time"] = joins.times(joins.main_time).take(ours), joins.times(link.time).take(theirs)
    else:
        for at, name in enumerate(x for x in main.names if is_among(x, cells.names)):
            if main.kind(name) == cells.kind(name):
                sides[str(at)] = main.cells(name).take(ours), cells.cells(name).take(theirs)
    left, right = (
        pd.DataFrame({name: np.asarray(x[side]) for name, x in sides.items()}) for side in (0, 1)
    )
    right = right.assign(row=theirs).drop_duplicates(list(sides), keep=False)
    return left.assign(example=some).merge(right)
