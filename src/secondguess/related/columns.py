"""What each related column can be used as, and the windows that suit a table's rhythm.

Nothing here looks at the target, or at a row later than every main row.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import floor, log10

import numpy as np
import pyarrow.compute as pc

from secondguess.io.feature_plan import DAY, HOUR, MINUTE, SECOND, YEAR, Feature, Field, Link, Route
from secondguess.related.cells import Labels
from secondguess.related.joins import Joins
from secondguess.runtime.arrays import Codes, Indices
from secondguess.table.preparing.planning import FEW_VALUES, RARE_ROWS, name_words

_ROWS_DESCRIBED = 200_000
_ROWS_FOR_RHYTHM = 2000
_MOST_VALUES, _LONGEST_VALUE, _LEAST_SHARE = 200, 80, 0.001
_FEW_NUMBERS = 12
_CODE = re.compile(r"(?:.* )?(?:id|uid|uuid|guid|code|key)|id .*|.* (?:no|nr|number)")
_PERSONAL = re.compile(
    r"\b(?:customer|client|user|member|patient|employee|student|person|passenger|account|card"
    r"|e ?mail|phone|iban|ssn|ip|address|surname)(?: ?(?:id|key|name|no|nr|number))?$"
)
_SPANS = [
    *(x * SECOND for x in (1, 3, 10, 30)),
    *(x * MINUTE for x in (1, 3, 10, 30)),
    *(x * HOUR for x in (1, 3, 6, 12)),
    *(x * DAY for x in (1, 3, 7, 14, 30, 60, 90, 180)),
    *(x * YEAR for x in (1, 2, 3, 5, 10, 20)),
]
_STEPS = [x * 10**power for power in range(18) for x in (1, 2, 3, 5)]
_N_WINDOWS = 4
# Rows are counted by their distinct times too, if they are this many times as many.
_TIED = 1.2


@dataclass(frozen=True)
class Rhythm:
    """``windows`` run from a key's usual silence to its usual history."""

    windows: tuple[int, ...] = ()
    has_ties: bool = False


def usable_fields(
    joins: Joins, link: Link, is_barred: Callable[[Route, str], bool]
) -> Iterator[Field]:
    plan, cells, rows = joins.plan, joins.tables[link.route], _usable_rows(joins, link)
    keys = joins.codes(link)[1][rows]
    times = [x.time.column for x in plan.links if x.time and x.time.route == link.route]
    entities = [name for x in plan.children(()) for name in (*x.on, *x.keys)]
    onward = [name for x in plan.children(link.route) for name in x.on]
    sample = replace(cells, table=cells.table.take(rows), _labels={})
    for column in sample.schema():
        name, words = column.name, name_words(column.name)
        if name in (*link.keys, *times) or is_barred(link.route, name):
            continue
        if column.kind == "date":
            yield Field(link.route, name, "date")
            continue
        own = sample.cells(name)
        n_values, n_filled = pc.count_distinct(own).as_py(), len(own) - own.null_count
        is_code = _CODE.fullmatch(words) or _PERSONAL.search(words) or name in (*entities, *onward)
        if column.kind == "numeric":
            numbers = np.abs(sample.numbers(name).drop_null().to_numpy())
            is_whole = not (numbers % 1).any() and numbers.max() < 2**53
            if not (is_code and is_whole):
                yield Field(link.route, name, "number", _digits(numbers))
                if not is_whole or n_values > _FEW_NUMBERS:
                    continue
        if n_values < 0.9 * n_filled:
            is_secret = _PERSONAL.search(words) or (name in entities and n_values > FEW_VALUES)
            values = () if is_secret else _common_values(sample.labels(name), keys, link)
            yield Field(link.route, name, "category", values=values)


def _usable_rows(joins: Joins, link: Link) -> Indices:
    """Some of those that have a match, and that are not later than every main row."""
    parent, own = joins.codes(link)
    is_usable = np.isin(own, parent[parent >= 0])
    for time in (x.time for x in joins.plan.links if x.time and x.time.route == link.route):
        is_past = pc.less(joins.times(time), pc.max(joins.times(joins.main_time))).fill_null(False)
        is_usable &= is_past.to_numpy()
    rows = np.flatnonzero(is_usable)
    most = max(_ROWS_DESCRIBED * 20 // max(len(link.columns), 20), _ROWS_FOR_RHYTHM)
    return rows[:: len(rows) // most + 1]


def _digits(sizes: np.ndarray) -> int:
    """Seven figures of a usual number, and few enough of the largest for sums to be exact."""
    if not (sizes := sizes[sizes > 0]).size:
        return 0
    return min(max(min(6 - floor(log10(np.median(sizes))), 12 - floor(log10(sizes.max()))), 0), 99)


def _common_values(labels: Labels, keys: Codes, link: Link) -> tuple[str, ...]:
    """The commonest first. One that few keys have would say something of those, so it is left."""
    is_filled = labels.codes >= 0
    codes, keys = labels.codes[is_filled].astype(np.int64), keys[is_filled]
    n_rows, size = np.bincount(codes), int(keys.max(initial=0)) + 1
    n_keys = np.bincount(np.unique(codes * size + keys) // size)
    fewest_keys = np.clip(len(np.unique(keys)) // 20, 2, RARE_ROWS)
    fewest_rows = max(_LEAST_SHARE * len(codes), 0 if link.is_lookup else RARE_ROWS)
    common = np.flatnonzero((n_keys >= fewest_keys) & (n_rows >= fewest_rows))
    ranked = sorted(zip(-n_rows[common], labels.values.take(common).to_pylist(), strict=True))
    return tuple(value for _, value in ranked if len(value) <= _LONGEST_VALUE)[:_MOST_VALUES]


def find_rhythm(joins: Joins, link: Link) -> Rhythm:
    plan = joins.plan
    if not plan.is_timed(link.route):
        return Rhythm()
    statistics = ("since last", "since first", "count", "times")
    asked = [Feature(link.route, statistic, name=statistic) for statistic in statistics]
    rows = np.arange(len(joins.tables[()]))
    found = joins.features(asked, rows[:: len(rows) // _ROWS_FOR_RHYTHM + 1]).dropna()
    ladder = np.array(_SPANS if plan.is_dated else _STEPS)
    if found.empty:
        return Rhythm((30 * DAY if plan.is_dated else plan.ticks,))
    shortest = found["since last"].quantile(0.25) * plan.unit
    longest = max(found["since first"].median() * plan.unit / 1.5, shortest)
    first = ladder[min(np.searchsorted(ladder, shortest * 0.999), len(ladder) - 1)]
    wanted = np.geomspace(first, max(longest, first), _N_WINDOWS)
    nearest = np.abs(np.log(wanted[:, None] / ladder)).argmin(axis=1)
    has_ties = found["count"].sum() > _TIED * found["times"].sum()
    return Rhythm(tuple(ladder[np.unique(nearest)].tolist()), bool(has_ties))
