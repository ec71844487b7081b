"""A uniform sample of a table that comes in parts, with groups and times that hold across them.

Every row draws a random key, and the rows with the lowest keys stay, so samples can be joined.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from secondguess.io.parts import Part, conform_examples, united_column, united_schema
from secondguess.io.reservoir import reservoir_rows
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.errors import DataError, counted, listing, notice
from secondguess.table.columns import as_quantities
from secondguess.table.encoding import as_pandas, encode
from secondguess.table.examples import Examples
from secondguess.table.preparing.planning import RARE_ROWS
from secondguess.table.schema import Column, Schema, find_columns
from secondguess.table.split_keys import (
    SplitKeys,
    check_key_length,
    declined_options,
    is_among,
    is_given,
    is_name,
    read_split_keys,
)
from secondguess.table.table import Table
from secondguess.table.value_counts import ValueCounts, WholeTable

SAMPLE_ROWS = 100_000
SAMPLE_CELLS = 2**22
MAX_VALUES = 10_000


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of ``n_rows`` labelled rows, in their order, with the classes and values of all.

    A ``crowded`` column had over MAX_VALUES values, and lists only those in the sample.
    """

    examples: Examples
    keys: Floats
    n_rows: int
    n_unlabelled: int
    crowded: frozenset[str] = frozenset()

    @property
    def is_whole(self) -> bool:
        return len(self.examples) == self.n_rows


def sample_parts(
    parts: Iterable[Part],
    size: int | None = None,
    below: float = 1.0,
    counts: ValueCounts | None = None,
) -> Sample:
    """Of ``size`` rows, or else of as many as fixing bins needs. The same parts give the same.

    It is not yet ``finished``, and has only keys that are ``below``. All rows add to ``counts``.
    """
    # Joining copies all rows, so the few that each part adds are first joined among themselves.
    samples: list[Sample] = []
    for part in parts:
        samples.append(sample_part(part, size, below, counts))
        while len(samples) > 1 and 2 * len(samples[-1].keys) >= len(samples[-2].keys):
            samples[-2:] = [join_samples(samples[-2], samples[-1], size)]
        if len(keys := samples[0].keys) == size:
            below = min(below, keys.max())
    return reduce(partial(join_samples, size=size), samples)


def sampling_keys(position: int, n_labelled: int) -> Floats:
    return np.random.default_rng(np.random.SeedSequence(0, spawn_key=(position,))).random(
        n_labelled
    )


def sample_part(
    part: Part, size: int | None = None, below: float = 1.0, counts: ValueCounts | None = None
) -> Sample:
    examples = part.labelled(encode(part.X))
    if counts is not None:
        counts.add(
            examples.table.take(slice(None) if part.weights is None else examples.weights > 0)
        )
    keys = sampling_keys(part.position, len(examples))
    return _downsampled(Sample(examples, keys, len(keys), len(part.X) - len(keys)), size, below)


def join_samples(first: Sample, second: Sample, size: int | None = None) -> Sample:
    a, b = first.examples, second.examples
    if a.is_numeric != b.is_numeric:  # Only some parts showed that the numbers are no classes.
        a, b = with_numeric_target(a), with_numeric_target(b)
    schema = united_schema(_kinds_from(b.table, a.table), _kinds_from(a.table, b.table))
    target = united_column(a.target, b.target)
    a, b = (conform_examples(examples, schema, target) for examples in (a, b))
    table = Table(schema, np.concatenate([a.table.cells, b.table.cells]))
    joined = Sample(
        Examples(
            table,
            target,
            np.append(a.y, b.y),
            np.append(a.weights, b.weights),
            _joined(a.groups, b.groups),
            _joined(a.times, b.times),
        ),
        np.append(first.keys, second.keys),
        first.n_rows + second.n_rows,
        first.n_unlabelled + second.n_unlabelled,
        first.crowded | second.crowded,
    )
    return _downsampled(joined, size)


def finished(sample: Sample, *, keeps_values: bool = False) -> Sample:
    """The sample of all parts, with notices of what it leaves out.

    It ``keeps_values`` for a preparer, which has its own way with free text and identifiers.
    """
    examples, target = sample.examples, sample.examples.target.name
    if not sample.n_rows:
        raise DataError(f"No row has a value for {target!r}. Choose another target.")
    if sample.n_unlabelled:
        notice(f"Left out {counted(sample.n_unlabelled, 'row')} with no value for {target!r}.")
    if keeps_values:
        return sample
    if sample.crowded:
        notice(
            f"There are over {MAX_VALUES:,} values in {listing(sorted(sample.crowded))}. "
            "All but the commonest count as missing values."
        )
    table = _commonest(examples.table, MAX_VALUES, sample.crowded)
    return replace(sample, examples=examples.with_table(table))


def with_common_values(sample: Sample, counts: ValueCounts) -> Examples:
    """Its rows, whose columns list the values that are common in all rows, and say so."""
    table = sample.examples.table
    common = {x.name: counts.common(x, RARE_ROWS) for x in table.schema if x.is_nominal}

    def widened(column: Column) -> Column:
        # A few rare values are not grouped, so those in the sample must not be the only ones known.
        found = common[column.name]
        found = counts.common(column, 1) if found.n_rare < len(found.counts) else found
        return united_column(column, found.column)

    columns = (widened(x) if x.is_nominal else x for x in table.schema)
    table = table.conform(replace(table.schema, columns=tuple(columns)))
    return replace(sample.examples, table=table, whole=WholeTable(sample.n_rows, common))


def with_numeric_target(examples: Examples) -> Examples:
    """With the numbers that name any classes in their place."""
    if examples.is_numeric:
        return examples
    name, labels = examples.target.name, examples.target.values
    numbers = as_quantities(name, pd.Series(labels).array)
    return examples.with_target(Column(name), numbers[examples.y])


def _joined(first: Any, second: Any) -> Any:
    return None if first is None else np.append(first, second)


def _kinds_from(other: Table, table: Table) -> Schema:
    """The table's Schema, in which an empty column takes the other table's kind."""

    def settled(position: int, ours: Column, theirs: Column) -> Column:
        if ours.kind == theirs.kind or not np.isnan(table.cells[:, position]).all():
            return ours
        # Of two empty columns, both sides must choose the same.
        stays = np.isnan(other.cells[:, position]).all() and ours.kind < theirs.kind
        return ours if stays else replace(theirs, name=ours.name)

    columns = map(settled, range(len(table.schema)), table.schema, other.schema)
    return replace(table.schema, columns=tuple(columns))


def _downsampled(sample: Sample, size: int | None, below: float = 1.0) -> Sample:
    schema = sample.examples.table.schema
    size = size or max(min(SAMPLE_ROWS, SAMPLE_CELLS // len(schema)), 1)
    rows = reservoir_rows(sample.keys, size)
    rows = rows[sample.keys[rows] < below]
    crowded = frozenset(column.name for column in schema if len(column.values) > MAX_VALUES)
    if len(rows) == len(sample.keys) and (sample.is_whole or not crowded):
        return sample
    examples = sample.examples.take(rows)
    examples = examples.with_table(_commonest(examples.table, size, crowded))
    return replace(
        sample, examples=examples, keys=sample.keys[rows], crowded=sample.crowded | crowded
    )


def _commonest(table: Table, limit: int, names: frozenset[str]) -> Table:
    """The table with only the commonest of the values that occur in the named columns."""
    columns, cells = list(table.schema), table.cells.copy() if names else table.cells
    for position, column in enumerate(columns):
        if column.name in names:
            codes, counts = table.codes(position), table.value_counts(position)
            kept = np.sort(np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)][:limit])
            recoded = np.full(len(counts) + 1, np.nan)
            recoded[kept] = np.arange(len(kept))
            columns[position] = replace(column, values=tuple(column.values[code] for code in kept))
            cells[:, position] = recoded[codes]
    return Table(replace(table.schema, columns=tuple(columns)), cells)


class KeyedParts:
    """The parts, with their groups and times. Once they are read, ``keys`` names the columns."""

    def __init__(
        self, parts: Iterable[Part], groups: Any, time: Any, gap: Any, drop: Sequence[Any]
    ) -> None:
        self._parts, self._groups, self._time, self._gap = parts, groups, time, gap
        self._drop, self._of_groups, self._of_time = drop, SplitKeys(), SplitKeys()

    @property
    def keys(self) -> SplitKeys:
        declined = declined_options(self._groups, self._time)
        return replace(self._of_time.joined(self._of_groups), declined=declined)

    def __iter__(self) -> Iterator[Part]:
        parts = iter(self._parts)
        for field, key in [("times", self._time), ("groups", self._groups)]:
            if is_name(key):
                parts = map(partial(self._from_column, field, key), parts)
            elif is_given(key):
                parts = self._from_values(field, key, parts)
        return parts

    def _from_column(self, field: str, key: Any, part: Part) -> Part:
        frame = as_pandas(part.X)
        names = frame.columns[find_columns([key], list(frame))]
        values = self._read(field, column := encode(frame[names]), key)
        if field == "groups":
            return part._replace(X=frame.drop(columns=names), groups=group_hashes(column))
        X = frame.drop(columns=names) if is_among(key, self._drop) else frame
        return part._replace(X=X, times=values)

    def _from_values(self, field: str, key: Any, parts: Iterator[Part]) -> Iterator[Part]:
        option, is_order = field.replace("times", "time"), field == "times" and key is True
        if not is_order:
            check_key_length(key, np.size(key), option)
        start, given = 0, self._read(field, encode(np.zeros((np.size(key), 1))), key)
        for part in parts:
            rows = np.arange(start, start := start + len(part.X))
            values = rows.astype(np.float64) if is_order else given.take(rows, mode="clip")
            yield part._replace(times=values) if field == "times" else part._replace(groups=values)
        if not is_order:
            check_key_length(given, start, option)

    def _read(self, field: str, table: Table, key: Any) -> Any:
        if field == "groups":
            self._of_groups = read_split_keys(table, key, None)
            return self._of_groups.groups
        self._of_time = read_split_keys(table, None, key, self._gap)
        return self._of_time.times


def group_hashes(key: Table) -> Indices:
    """Of each value's spelling, since one part may read as numbers what another reads as text."""
    column = key.schema[0]
    cells, places = np.unique(key.cells[:, 0], return_inverse=True)
    labels = [column.spell(x) if column.is_nominal or np.isnan(x) else f"{x:.17g}" for x in cells]
    return (pd.util.hash_array(np.array(labels, object)) >> 1).astype(np.intp)[places]
