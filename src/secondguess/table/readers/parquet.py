"""Parquet files, whose columns come with their types."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from secondguess.errors import DataError
from secondguess.table.readers.limits import check_expansion, check_width
from secondguess.table.readers.sources import File


def read_parquet(file: File) -> pd.DataFrame:
    try:
        parquet = pq.ParquetFile(pa.BufferReader(file.data))
        about = parquet.metadata
        check_width(about.num_columns, file.name)
        stored = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        expanded = max(stored, about.num_rows * about.num_columns)
        check_expansion(expanded, len(file.data), file.name, "Split it into smaller files.")
        table = parquet.read()
        table.validate(full=True)
        for position, field in enumerate(table.schema):
            if pa.types.is_decimal(field.type):
                table = table.set_column(position, field.name, table[position].cast(pa.float64()))
        frame = table.to_pandas(date_as_object=False)
    except DataError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"{file.name} is damaged or cut short ({error}). Get a new copy.") from None
    # An index with a name is a column to its owner; one without is pandas' own numbering.
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    frame = frame.reset_index(drop=True).rename(columns=str)
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise DataError(f"{file.name}: more than one column is named {name!r}. Rename them apart.")
    return frame
