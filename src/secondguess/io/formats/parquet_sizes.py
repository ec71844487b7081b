"""How much memory a Parquet file's rows will take, found before they are read."""

from collections import Counter
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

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
