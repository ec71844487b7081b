"""Parquet files, whose columns come with their types."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from secondguess.io.limits import check_expansion, check_width
from secondguess.io.sources import PIECE_SIZE, File
from secondguess.runtime.errors import DataError

_BYTES_A_CELL = 4
_BINARY = {kind.id for kind in (pa.binary(), pa.large_binary(), pa.binary(1))}


def read_parquet(file: File, whole: bool) -> Iterator[pd.DataFrame]:
    """The rows, in one frame or in frames of a few megabytes."""
    # The layout is at the end, where a pipe or a compressed file cannot go first.
    source = file.stream if file.size and not file.is_compressed else pa.BufferReader(file.data())
    try:
        parquet = pq.ParquetFile(source, buffer_size=2**16, pre_buffer=False)
        about = parquet.metadata
        check_width(about.num_columns, file.name)
        stored = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        if whole:
            expanded = max(stored, about.num_rows * about.num_columns)
            check_expansion(expanded, file.size, file.name, "Split it into smaller files.")
            yield _frame(parquet.read(), 0, file.name)
            return
        row_size = max(stored // max(about.num_rows, 1), _BYTES_A_CELL * about.num_columns, 1)
        start = 0
        for batch in parquet.iter_batches(max(PIECE_SIZE // row_size, 1), use_threads=False):
            yield _frame(pa.Table.from_batches([batch]), start, file.name)
            start += len(batch)
    except DataError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"{file.name} is damaged or cut short ({error}). Get a new copy.") from None


def _frame(table: pa.Table, start: int, file: str) -> pd.DataFrame:
    table.validate(full=True)
    for position, field in enumerate(table.schema):
        if pa.types.is_decimal(field.type):
            table = table.set_column(position, field.name, table[position].cast(pa.float64()))
        elif field.type.id in _BINARY:  # Older writers do not mark their text as such.
            cells = table[position].to_pylist()
            texts = [None if x is None else x.decode(errors="backslashreplace") for x in cells]
            table = table.set_column(position, field.name, pa.array(texts, pa.large_string()))
    frame = table.to_pandas(date_as_object=False)
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict):  # A range is stored as its ends, which fit no batch.
            numbers = pd.RangeIndex(
                index["start"], index["stop"], index["step"], name=index["name"]
            )
            frame.index = numbers[start : start + len(frame)] if index["name"] else frame.index
    # An index with a name is a column to its owner; one without is pandas' own numbering.
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    frame = frame.reset_index(drop=True).rename(columns=str)
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise DataError(f"{file}: more than one column is named {name!r}. Rename them apart.")
    return frame
