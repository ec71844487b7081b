"""Parquet files, whole or in batches, within the limit on how far they may expand."""

from collections import Counter
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from secondguess.io.formats.arrow import pandas_metadata, to_frame
from secondguess.io.limits import allowance, check_expansion, check_width
from secondguess.io.sources import PIECE_SIZE, File
from secondguess.runtime.errors import DataError

_BYTES_A_LIST_ITEM = 32  # Lists are spelled out by way of Python's objects.
_LONGEST_LABEL = 1000


class Expansion(NamedTuple):
    """In bytes. ``compact_size`` holds if the columns of ``labels`` are read as categories."""

    size: int
    compact_size: int
    labels: list[str]


def measure_expansion(parquet: pq.ParquetFile, source: Any) -> Expansion:
    """With at least a byte for each cell. ``source`` is what ``parquet`` was opened from."""
    about = parquet.metadata
    groups = [about.row_group(i) for i in range(about.num_row_groups)]
    counted, pooled = 0, set()
    for position in range(about.num_columns):
        column, chunks = about.schema.column(position), [x.column(position) for x in groups]
        n_values = sum(chunk.num_values for chunk in chunks)
        counted += n_values * (_BYTES_A_LIST_ITEM if column.max_repetition_level else 1)
        if column.physical_type == "FIXED_LEN_BYTE_ARRAY":
            counted += n_values * column.length
        elif column.physical_type == "BYTE_ARRAY" and any(x.has_dictionary_page for x in chunks):
            pooled.add(column.path)
    pooled -= {field.name for field in parquet.schema_arrow if pa.types.is_dictionary(field.type)}
    text_sizes: Counter[str] = Counter()
    if pooled:  # A long text is stored once, however many cells hold it.
        texts = pq.ParquetFile(
            source, metadata=about, read_dictionary=pooled, buffer_size=2**16, pre_buffer=False
        )
        for batch in texts.iter_batches(columns=sorted(pooled), use_threads=False):
            for name, cells in zip(batch.column_names, batch.columns, strict=True):
                text_sizes[name] += _text_size(cells)
    labels = {
        field.name: size
        for field in parquet.schema_arrow
        if field.type in (pa.string(), pa.large_string())
        and 0 < (size := text_sizes[field.name]) <= _LONGEST_LABEL * about.num_rows
    }
    stored, size = sum(group.total_byte_size for group in groups), counted + text_sizes.total()
    return Expansion(max(size, stored), max(size - sum(labels.values()), stored), list(labels))


def _text_size(cells: pa.Array) -> int:
    if pa.types.is_struct(cells.type):
        return sum(map(_text_size, cells.flatten()))
    if pa.types.is_nested(cells.type):
        return _text_size(cells.values)
    if pa.types.is_dictionary(cells.type):
        return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
    return cells.nbytes


_BYTES_A_CELL = 4
_UNNAMED_INDEX = ("__index_level_", "__null_dask_index__")


def read_parquet(file: File, whole: bool, unsplit: Container[str] = ()) -> Iterator[pd.DataFrame]:
    """The rows, in one frame or in frames of a few megabytes. See ``flattened`` for ``unsplit``."""
    # The layout is at the end, where a pipe or a compressed file cannot go first.
    source = file.stream if file.size and not file.is_compressed else pa.BufferReader(file.data())
    with refusing_damage(file.name):
        parquet = open_parquet(source, file.name)
        expansion = measure_expansion(parquet, source)
        if whole and expansion.size > allowance(file.size):
            remedy = "Split it into smaller files."
            check_expansion(expansion.compact_size, file.size, file.name, remedy)
            parquet = open_parquet(source, file.name, expansion.labels)
        for table in tables(parquet, expansion.size, whole):
            yield to_frame(table, unsplit, file.name)


@contextmanager
def refusing_damage(file: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError, OverflowError) as error:
        raise DataError(f"{file} is damaged or cut short ({error}). Get a new copy.") from None


def open_parquet(source: Any, file: str, as_categories: list[str] | None = None) -> pq.ParquetFile:
    pa.array(pd.array([], "period[D]"))  # This makes pandas' periods and intervals known to Arrow.
    # Spark's timestamps would wrap around in nanoseconds, outside the years 1677 to 2262.
    parquet = pq.ParquetFile(
        source,
        read_dictionary=as_categories,
        buffer_size=2**16,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
    )
    check_width(parquet.metadata.num_columns, file)
    return parquet


def tables(parquet: pq.ParquetFile, expanded: int, whole: bool) -> Iterator[pa.Table]:
    """One table, or several of a few megabytes, with a named pandas index as the first columns."""
    about, start = parquet.metadata, 0
    if whole:
        parts = iter([parquet.read()])
    else:
        row_size = max(expanded // max(about.num_rows, 1), _BYTES_A_CELL * about.num_columns, 1)
        batches = parquet.iter_batches(max(PIECE_SIZE // row_size, 1), use_threads=False)
        parts = (pa.Table.from_batches([batch]) for batch in batches)
    for table in parts:
        table.validate(full=True)
        yield _with_index(table, start, about.num_rows)
        start += len(table)


def _with_index(table: pa.Table, start: int, n_rows: int) -> pa.Table:
    """An index with a name is a column to its owner; one without is pandas' own numbering.

    pandas' metadata outlives other programs' changes to a table, so it is used only where it fits.
    """
    names, columns = table.column_names, table.columns
    for index in reversed(pandas_metadata(table, "index_columns")):
        if isinstance(index, dict):  # A range is stored as its ends.
            numbers, name = range(index["start"], index["stop"], index["step"]), index["name"]
            if name is not None and str(name) not in names and len(numbers) == n_rows:
                names.insert(0, str(name))
                columns.insert(0, pa.array(numbers[start : start + len(table)], pa.int64()))
        elif index in names:
            columns.insert(0, columns.pop(names.index(index)))
            names.insert(0, names.pop(names.index(index)))
    kept = [j for j, name in enumerate(names) if not name.startswith(_UNNAMED_INDEX)]
    return pa.table(
        [columns[j] for j in kept], [names[j] for j in kept], metadata=table.schema.metadata
    )
