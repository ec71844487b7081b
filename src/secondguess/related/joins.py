"""Main rows joined to their related tables: what matches, and the features, from DuckDB."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from math import ceil
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from joblib import effective_n_jobs

from secondguess.io.feature_plan import Feature, FeaturePlan, Field, Link, Route
from secondguess.related.cells import Cells
from secondguess.related.keys import shared_codes
from secondguess.related.sql import Names, Query, by_source
from secondguess.related.zones import day_ends, from_wall
from secondguess.runtime.arrays import Codes, Indices, Mask
from secondguess.runtime.errors import DataError
from secondguess.runtime.parallel import in_threads

# Keys are taken a share at a time, so that a query holds about this many cells.
_CELLS_AT_ONCE = 12_000_000
_MOST_THREADS = 4


class Joins:
    """``tables`` has the cells at each of the plan's routes, and the main rows at the empty one."""

    def __init__(
        self, plan: FeaturePlan, tables: Mapping[Route, Cells], n_jobs: int | None = None
    ) -> None:
        self.plan, self.tables = plan, tables
        self._n_jobs = min(effective_n_jobs(n_jobs), _MOST_THREADS)
        self._codes: dict[Route, tuple[Codes, Codes]] = {}
        self._instants: dict[tuple[Route, str], pa.Array] = {}

    def codes(self, link: Link) -> tuple[Codes, Codes]:
        """The keys of the parent's rows, and of the link's own."""
        if link.route not in self._codes:
            parent, own = self.tables[link.route[:-1]], self.tables[link.route]
            self._codes[link.route] = shared_codes(parent, link.on, own, link.keys)
        return self._codes[link.route]

    def matches(self, link: Link) -> Indices:
        """How many rows each of the parent's finds, at any time."""
        parent, own = self.codes(link)
        counts = np.bincount(own + 1, minlength=parent.max(initial=0) + 2)
        return np.where(parent < 0, 0, counts[parent + 1])

    def reach(self, route: Route) -> float:
        """About how many rows the first table with many a key leads to, at this route's end."""
        chain = self.plan.chain(route)
        root = next(link for link in chain if not link.is_lookup)
        fans = [self.matches(link).sum() / max(len(self.codes(link)[0]), 1) for link in chain]
        return float(len(self.tables[root.route]) * np.prod(fans[len(root.route) :]))

    @property
    def main_time(self) -> Field:
        return Field((), str(self.plan.time), "date")

    def zone(self, field: Field) -> str:
        """That in which a column's dates were written, or nothing."""
        return self.tables[field.route].clock(field.column).zone

    def times(self, field: Field) -> Any:
        """In ticks. A time that the clocks showed twice is the one that hides the future."""
        plan = self.plan
        if not field.route and plan.time is None:
            return pa.nulls(len(self.tables[()]), pa.int64())
        times = self.tables[field.route].times(field.column, plan.is_dated, plan.ticks)
        if not (plan.zone and plan.is_dated) or self.zone(field):
            return times
        if (key := (field.route, field.column)) not in self._instants:
            placed = partial(from_wall, zone=plan.zone, is_early=not field.route)
            self._instants[key] = _mapped(placed, times)
        return self._instants[key]

    def known_times(self, field: Field) -> np.ndarray:
        return self.times(field).drop_null().to_numpy()

    def distinct_rows(self, link: Link, names: Sequence[str]) -> Mask:
        """One row a key, unless a key's rows differ in these columns."""
        codes, cells = self.codes(link)[1], self.tables[link.route]
        is_repeated = pd.Series(codes).duplicated(keep=False).to_numpy() & (codes >= 0)
        kept = codes >= 0
        if is_repeated.any():
            repeated = cells.table.select(cells.find(names)).filter(is_repeated).to_pandas()
            repeated = repeated.drop(columns=list(cells.find(link.keys)))
            repeated.insert(0, None, codes[is_repeated])
            kept[is_repeated] = ~repeated.duplicated().to_numpy()
        return kept

    def features(self, features: Sequence[Feature], rows: Indices | None = None) -> pd.DataFrame:
        """For all the main rows, or for these."""
        rows = np.arange(len(self.tables[()])) if rows is None else rows
        columns: dict[str, Any] = {}
        with _database() as database:
            for source, some in by_source(features).items():
                query = Query(names := Names(self.plan), source, some)
                found = self._run(database, names, query, source.route, rows)
                order = np.full(len(rows), -1)
                order[found["row"].to_numpy().astype(np.intp)] = np.arange(len(found))
                found = found.take(pa.array(order, mask=order < 0))
                columns |= {x.name: found[at + 1].to_pandas() for at, x in enumerate(some)}
        return pd.DataFrame({x.name: columns[x.name] for x in features}, pd.RangeIndex(len(rows)))

    def _run(self, database: Any, names: Names, query: Query, route: Route, rows: Indices) -> Any:
        main = self._table(names, ()).take(rows).append_column("row", pa.array(range(len(rows))))
        chain = self.plan.chain(route)
        links = [*chain, *(x for link in chain for x in self.plan.lookups(link.route))]
        tables = {f"link_{names.number(x)}": self._table(names, x.route) for x in links}
        asked = _select(database, query.asked, {"main": main, **tables})
        statement = query.statement([f"feature_{at}" for at in range(len(query.columns))])
        if query.root is None:
            return _select(database, statement, {"asked": asked})
        root, own = f"link_{names.number(query.root)}", self.codes(query.root)[1]
        keys = asked["k"].fill_null(-1).to_numpy()
        is_asked = np.zeros(max(own.max(initial=0), keys.max(initial=0)) + 2, bool)
        is_asked[keys[keys >= 0]] = True
        n_events = self.reach(route) * is_asked[own].sum() / max(len(own), 1)
        n_cells = n_events * (len(names.fields) + 4) + 4 * len(rows) * len(query.columns)
        n_parts = max(ceil(n_cells / _CELLS_AT_ONCE), 1)
        part_of = np.where(is_asked, np.arange(len(is_asked)) % n_parts, -1).astype(np.int16)
        of_events, of_rows = part_of[own], part_of[keys]

        def select(part: int) -> pa.Table:
            events, some = tables[root].filter(of_events == part), asked.filter(of_rows == part)
            return _select(database, statement, tables | {root: events, "asked": some})

        return pa.concat_tables(in_threads(select, range(n_parts), self._n_jobs))

    def _table(self, names: Names, route: Route) -> pa.Table:
        """With the columns that the queries read."""
        cells, plan = self.tables[route], self.plan
        columns = {f"on_{names.number(x)}": _keys(self.codes(x)[0]) for x in plan.children(route)}
        for field, name in names.read(route):
            if field.kind == "category":
                columns[name] = cells.labels(field.column).to_arrow()
            elif field.kind == "number":
                columns[name] = cells.numbers(field.column)
            else:
                is_timed = plan.is_dated or name not in names.fields.values()
                columns[name] = self.times(field) if is_timed else cells.times(field.column, True)
                if field.days:
                    ends = partial(day_ends, zone=field.days)
                    columns[f"{name}_end"] = _mapped(ends, columns[name])
        if not route:
            return pa.table(columns | {"t": self.times(self.main_time)})
        link = plan.link(route)
        table = pa.table(columns | {f"key_{names.number(link)}": _keys(self.codes(link)[1])})
        return table.filter(self._one_a_key(link)) if link.is_lookup else table

    def _one_a_key(self, link: Link) -> Mask:
        kept, cells = self.distinct_rows(link, link.columns.names), self.tables[link.route]
        is_again = pd.Series(self.codes(link)[1][kept]).duplicated().to_numpy()
        if is_again.any():
            key = cells.spell(link.keys, np.flatnonzero(kept)[is_again.argmax()])
            raise DataError(
                f"{cells.name} had one row a key in training, but here {key} has several that "
                "differ. Keep one of them."
            )
        return kept


def _keys(codes: Codes) -> pa.Array:
    return pa.array(codes, mask=codes < 0)


def _mapped(function: Callable[[np.ndarray], np.ndarray], times: Any) -> pa.Array:
    is_missing = times.is_null().to_numpy(zero_copy_only=False)
    return pa.array(function(times.fill_null(0).to_numpy()), mask=is_missing)


@contextmanager
def _database() -> Iterator[Any]:
    """Each query has one thread, so that even a sum too large to be exact is always the same."""
    import duckdb

    with TemporaryDirectory() as spill:
        config: Any = {"threads": 1, "temp_directory": spill}
        config |= {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        with duckdb.connect(config=config) as database:
            database.execute("SET enable_external_access = false")
            yield database


def _select(database: Any, statement: str, tables: Mapping[str, pa.Table]) -> pa.Table:
    with database.cursor() as cursor:
        cursor.execute("SET enable_progress_bar = false")
        for name, table in tables.items():
            cursor.register(name, table)
        return pa.table(cursor.sql(statement))
