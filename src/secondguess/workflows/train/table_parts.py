"""``train``'s table as parts that can be gone through again: batches, or a Dask frame's rows."""

import copy
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from secondguess.core.targets import as_numbers, is_quantity
from secondguess.io.databases.addresses import find_database
from secondguess.io.databases.reading import RecordedQuery
from secondguess.io.datasets import Input
from secondguess.io.formats.parquet_folders import parquet_folder
from secondguess.io.parts import Part
from secondguess.io.reservoir import likely_share
from secondguess.io.sampling import KeyedParts, Sample, join_samples, sample_parts
from secondguess.io.signature import Signature
from secondguess.runtime.dask_cluster import computed
from secondguess.runtime.errors import DataError, without_notices
from secondguess.table.split_keys import SplitKeys, is_given, is_name
from secondguess.table.value_counts import ValueCounts

Result = TypeVar("Result")

# A file that may hold more text than this is first read in batches.
LARGE_BYTES = 2**25
_PACKING_RATIO = 8
# A Dask partition is worked on in parts of this many cells, and has room for so many of them.
_PART_CELLS, _MOST_PARTS = 2**20, 2**20


class Drawn(NamedTuple):
    """With what reading showed. ``numeric`` is None if the user did not state the target's kind."""

    sample: Sample
    keys: SplitKeys
    signature: Signature
    numeric: bool | None


def run_once(table: Input) -> Input:
    """A query may be slow, and may give other rows, or another order, each time that it is run."""
    if not (database := find_database(table.source)):
        return table
    reading = table.arguments["reading"]
    return table.changed(reading=reading | {"query": RecordedQuery(database, reading.get("query"))})


class TableParts:
    """``stated`` gives a target's kind, if the user did. The parts have their groups and times."""

    def __init__(
        self,
        table: Input,
        stated: Callable[[Any], bool | None],
        groups: Any,
        time: Any,
        gap: Any,
        drop: Sequence[Any],
    ) -> None:
        self._table, self._stated, self._keys = table, stated, (groups, time, gap, drop)
        # Values that come apart from a Dask frame belong to all its rows at once.
        has_names = all(map(is_name, filter(is_given, [groups, time])))
        self.frame: Any = table.source if table.is_partitioned and has_names else None
        self._signature = Signature()
        self._numeric: bool | None = None
        self._n_labelled: int | None = None

    def may_be_large(self) -> bool:
        if self.frame is not None or find_database(file := self._table.source):
            return True
        if not isinstance(file, str | Path):
            return False
        path, folder = Path(file).expanduser(), parquet_folder(file)
        is_plain = path.suffix.lower() in (".csv", ".tsv", ".txt", ".arff") and not folder
        size = sum(x.stat().st_size for x in (folder.files if folder else [path]) if x.is_file())
        return size * (is_plain or _PACKING_RATIO) > LARGE_BYTES

    def width_if_over(self, most_rows: Callable[[int], int]) -> int | None:
        """The number of columns, if there are more rows than ``most_rows`` allows for so many."""
        if self.frame is not None:
            width = max(len(self.frame.columns) - 1, 1)
            return width if self._count() > most_rows(width) else None
        n_rows = 0
        with without_notices():
            for n_more, n_columns in self._table.batch_shapes():
                width = max(n_columns - 1 - len(self._table.drop), 1)
                if (n_rows := n_rows + n_more) > most_rows(width):
                    return width
        return None

    def draw(self, size: int | None, counts: ValueCounts | None = None) -> Drawn:
        """All rows add to any ``counts``."""
        if self.frame is None:
            return self._drawn(self._read(self._table, 0), size, 1.0, counts)
        # Each partition sends only its share, and a little more.
        below = 1.0 if size is None else likely_share(size, self._count())
        work = partial(self._for_workers()._draw_partition, size, below, counts is not None)
        drawn = []
        for of_partition, its_counts in self._table.over_partitions(work):
            drawn.append(of_partition)
            if counts is not None:
                counts.merge(its_counts)
        while len(drawn) > 1:
            pairs = (drawn[at : at + 2] for at in range(0, len(drawn), 2))
            drawn = [reduce(partial(_joined, size=size), pair) for pair in pairs]
        return drawn[0]

    def map(self, work: Callable[[Part], Result]) -> Iterator[Result]:
        """In order, and without notices. A Dask frame's parts are worked on where they lie."""
        with without_notices():
            if self.frame is None:
                yield from map(work, self._read(self._table, 0))
                return
            for results in self._table.over_partitions(partial(self._for_workers()._each, work)):
                yield from results

    def _count(self) -> int:
        """Of a Dask frame's rows that may have a target."""
        if self._n_labelled is None:
            has_target = self._table.target in self.frame.columns
            count = self.frame[self._table.target].count() if has_target else self.frame.shape[0]
            self._n_labelled = int(computed(count))
        return self._n_labelled

    def _for_workers(self) -> "TableParts":
        """Without the table, of which each worker gets its own part."""
        bare = copy.copy(self)
        del bare.frame, bare._table
        return bare

    def _draw_partition(
        self, size: int | None, below: float, is_counted: bool, at: int, rows: Input
    ) -> tuple[Drawn, ValueCounts]:
        own, counts = copy.copy(self), ValueCounts()  # A worker's threads share this one.
        parts = own._read(rows, at * _MOST_PARTS, _PART_CELLS)
        return own._drawn(parts, size, below, counts if is_counted else None), counts

    def _each(self, work: Callable[[Part], Result], at: int, rows: Input) -> list[Result]:
        return list(map(work, copy.copy(self)._read(rows, at * _MOST_PARTS, _PART_CELLS)))

    def _drawn(
        self, parts: KeyedParts, size: int | None, below: float, counts: ValueCounts | None
    ) -> Drawn:
        sample = sample_parts(parts, size, below, counts)
        keys = parts.keys
        few = {x: getattr(keys, x)[:1] for x in ("groups", "times") if getattr(keys, x) is not None}
        return Drawn(sample, replace(keys, **few), self._signature, self._numeric)

    def _read(self, table: Input, first: int, most_cells: int | None = None) -> KeyedParts:
        def parts() -> Iterator[Part]:
            position = first
            for batch in table.batches():
                self._signature, X = batch.signature, batch.X
                if most_cells is None:
                    yield Part(position, X, batch.y, batch.weights)
                    position += 1
                    continue
                for start in range(0, len(X), step := max(most_cells // X.shape[1], 1)):
                    rows = slice(start, start + step)
                    weights = None if batch.weights is None else batch.weights[rows]
                    yield Part(position, X.iloc[rows], batch.y.iloc[rows], weights)
                    position += 1

        return KeyedParts(map(self._with_kind, parts()), *self._keys)

    def _with_kind(self, part: Part) -> Part:
        """If nothing is stated, a part has classes unless no table of any length could."""
        numeric = self._numeric = self._stated(part.y)
        if numeric or (numeric is None and is_quantity(part.y, n_rows=sys.maxsize)):
            return part._replace(y=as_numbers(part.y), numeric=True)
        return part


def _joined(first: Drawn, second: Drawn, size: int | None) -> Drawn:
    """Each partition's text is read on its own, so they must agree on what it means."""
    ours, theirs = first.signature.conventions, second.signature.conventions
    for field in ("date_orders", "decimal_marks", "units", "currencies"):
        a, b = getattr(ours, field), getattr(theirs, field)
        if differing := [name for name in a if a[name] != b.get(name, a[name])]:
            name = differing[0]
            raise DataError(
                f"The text of {name!r} reads as {a[name]!r} in one partition and as {b[name]!r} in "
                "another. Convert the column first, or give --date-order or --decimal."
            )
    signature = first.signature.extended([x for x in theirs.names if x in ours.empty], theirs)
    return first._replace(
        sample=join_samples(first.sample, second.sample, size), signature=signature
    )
