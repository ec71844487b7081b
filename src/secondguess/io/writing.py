"""From a DataFrame to CSV, TSV, Excel, Parquet or a database, as ``read_table`` reads it back."""

import gzip
import io
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from secondguess.io.cells.categories import escape, escape_for_workbook
from secondguess.io.cells.text_column import expanded
from secondguess.io.databases.addresses import find_database
from secondguess.io.databases.writing import write_to_database
from secondguess.runtime.atomic import replacing
from secondguess.runtime.errors import DataError, OptionError, listing

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": ",", "": ","}
_ROWS_AT_ONCE = 2**15
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL_LENGTH = 2**20, 2**14, 2**15 - 1
# Spelled as a spreadsheet would show it, and within its fifteen digits.
_PLAIN_NUMBER = r"^(0|-?[1-9]\d{0,14}|-?(0|[1-9]\d{0,7})\.\d{0,6}[1-9])$"


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a file in the format that its name ends in. On failure, an old file stays whole."""
    write_batches([frame], path)


def write_batches(frames: Iterable[pd.DataFrame], path: str | os.PathLike[str]) -> None:
    """Write one or more frames of the same columns as one table, holding one at a time."""
    if database := find_database(path):
        write_to_database(map(_arrow_table, frames), database)
        return
    suffix = table_suffix(path)
    with replacing(path) as file:
        if suffix == ".xlsx":
            _write_workbook(_one_sheet(frames), file)
        elif suffix == ".parquet":
            _write_parquet(frames, file)
        else:
            compressed, separator = suffix.endswith(".gz"), _SEPARATORS[suffix.removesuffix(".gz")]
            for position, frame in enumerate(frames):
                for data in map(str.encode, _delimited(frame, separator, header=position == 0)):
                    file.write(gzip.compress(data, 6, mtime=0) if compressed else data)


def write_delimited(frame: pd.DataFrame, stream: TextIO, *, header: bool = True) -> None:
    for text in _delimited(frame, ",", header):
        stream.write(text)


def table_suffix(path: str | os.PathLike[str]) -> str:
    """The suffix that gives a path's format. Call this early, to refuse before long work."""
    name = Path(path).name.lower()
    compression = ".gz" if name.endswith(".gz") else ""
    suffix = Path(name.removesuffix(compression)).suffix
    if suffix in _SEPARATORS or (suffix in (".xlsx", ".parquet") and not compression):
        return suffix + compression
    raise OptionError(
        f"{path}: a table cannot be written as {suffix + compression!r}. "
        f"End the name in one of {listing(['.csv', '.tsv', '.csv.gz', '.xlsx', '.parquet'])}."
    )


def spell(column: pd.Series | pd.Index) -> pa.Array:
    """A column as text, null where missing. A number gets its shortest exact spelling."""
    if column.dtype.kind in "iuf":
        numbers = pa.array(column, from_pandas=True)
        texts = pc.cast(numbers, pa.large_string())
        if column.dtype.kind == "f":  # Arrow would write a long identifier as 1.23456789012e+11.
            is_long = pc.and_(
                pc.greater_equal(pc.abs(numbers), 1e10), pc.less(pc.abs(numbers), 1e16)
            )
            is_whole = pc.and_(is_long, pc.equal(numbers, pc.floor(numbers)))
            if pc.any(is_whole).as_py():
                whole = pc.if_else(is_whole, numbers, None).cast(pa.int64(), safe=False)
                texts = pc.coalesce(whole.cast(pa.large_string()), texts)
        return texts
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "m":
        column = column.astype(column.dtype.numpy_dtype)  # pandas 2 would write "9 microseconds".
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = pa.concat_arrays([spell(column.dtype.categories), pa.nulls(1, pa.large_string())])
        return expanded(labels, column.array.codes.astype(np.intp) % len(labels))
    try:
        strings = column.astype("string[pyarrow]")
    except (NotImplementedError, OverflowError, pd.errors.OutOfBoundsDatetime):
        # No zone has a local time for a database's "infinity".
        strings = pd.DatetimeIndex(column).tz_convert(None).astype("string[pyarrow]") + "+00:00"
    texts = pa.array(strings, pa.large_string())
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts


def _delimited(frame: pd.DataFrame, separator: str, header: bool) -> Iterator[str]:
    if header:
        yield separator.join(_quoted(spell(frame.columns)).to_pylist()) + "\n"
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        part = frame.iloc[start : start + _ROWS_AT_ONCE]
        cells = [_cells(column) for _, column in part.items()]
        lines = pc.binary_join_element_wise(*cells, pa.scalar(separator, pa.large_string()))
        # A blank line would be passed over, and the row lost.
        yield "\n".join(line or '""' for line in lines.to_numpy(zero_copy_only=False)) + "\n"


def _cells(column: pd.Series) -> pa.Array:
    texts = spell(column).fill_null("")
    if column.dtype.kind in "iuf" and not np.isinf(column).any():
        return texts
    pooled = texts.dictionary_encode()
    return expanded(_quoted(pooled.dictionary), pooled.indices.to_numpy())


def _quoted(texts: pa.Array) -> pa.Array:
    """Every usual separator is quoted, as a spreadsheet may split at another than ours."""
    texts = escape(texts.fill_null(""))
    quoted = pc.replace_substring_regex(pc.replace_substring(texts, '"', '""'), "(?s)^.+$", r'"\0"')
    return pc.if_else(pc.match_substring_regex(texts, '[",;|\t\r\n]'), quoted, texts)


def _write_parquet(frames: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    tables = map(_arrow_table, frames)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            try:
                table = table.cast(first.schema)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise DataError(
                    f"A column's type changes after the first rows ({error}), and Parquet has one "
                    "for each. Give it one with CAST in the query, or write CSV."
                ) from None
            writer.write_table(table)


def _arrow_table(frame: pd.DataFrame) -> pa.Table:
    columns = []
    for _, column in frame.items():
        try:
            cells = pa.array(column, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError):  # Strings mixed with numbers.
            cells = spell(column)
        if isinstance(getattr(cells.type, "value_type", None), pa.BaseExtensionType):
            cells = spell(column)  # Parquet has no categories of intervals, as from pd.cut.
        if pa.types.is_dictionary(cells.type):  # A later batch may have more values.
            cells = cells.cast(pa.dictionary(pa.int32(), cells.type.value_type, cells.type.ordered))
        columns.append(spell(column) if pa.types.is_null(cells.type) else cells)
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _one_sheet(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    parts, n_rows = [], 0
    for frame in frames:
        parts.append(frame)
        n_rows += len(frame)
        if n_rows >= _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
            raise DataError(
                f"An Excel sheet holds {_SHEET_ROWS - 1:,} rows and {_SHEET_COLUMNS:,} columns, "
                "and this table is larger. Write CSV or Parquet instead."
            )
    return pd.concat(parts, ignore_index=True)


def _write_workbook(frame: pd.DataFrame, file: BinaryIO) -> None:
    import xlsxwriter

    columns = [_sheet_cells(str(name), column) for name, column in frame.items()]
    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    buffer = io.BytesIO()
    with (
        _scratch_folder() as folder,
        xlsxwriter.Workbook(
            buffer, options | {"nan_inf_to_errors": True, "tmpdir": folder}
        ) as book,
    ):
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        stays_text = book.add_format({"quote_prefix": True})  # even when the cell is edited
        for row, cells in enumerate(zip(*columns, strict=True)):
            for position, cell in enumerate(cells):
                if isinstance(cell, str):
                    sheet.write_string(row, position, cell, stays_text)
                elif cell is not None:
                    sheet.write(row, position, cell)
    file.write(buffer.getbuffer())


@contextmanager
def _scratch_folder() -> Iterator[str]:
    """For XlsxWriter, which on a full disk leaves its files behind and wraps the OSError."""
    from xlsxwriter.exceptions import FileCreateError

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            yield folder
        except FileCreateError as error:
            cause = error.args[0]
            raise OSError(cause.errno, f"{cause.strerror} in {Path(folder).parent}") from None


def _sheet_cells(name: str, column: pd.Series) -> list[Any]:
    """A column's name and cells. What a sheet cannot hold exactly is given as text."""
    texts = spell(column)
    if (pc.max(pc.utf8_length(texts)).as_py() or 0) > _SHEET_CELL_LENGTH:
        raise DataError(
            f"Column {name!r} has a cell of over {_SHEET_CELL_LENGTH:,} characters, which Excel "
            "cannot hold. Write CSV or Parquet instead."
        )
    naive_dates = (
        pd.api.types.is_datetime64_dtype(column)
        and 1900 < column.min().year <= column.max().year < 9999
    )
    if naive_dates or column.dtype.kind in "bf":
        cells = column.astype(object).where(column.notna(), None).tolist()
    elif pc.all(pc.match_substring_regex(texts, _PLAIN_NUMBER)).as_py():
        cells = pc.cast(texts, pa.float64()).to_pylist()
    else:
        cells = escape_for_workbook(texts).to_pylist()
    return escape_for_workbook(pa.array([name])).to_pylist() + cells
