"""From Arrow's tables, as Parquet files and databases give them, to pandas."""

from collections.abc import Container, Iterator, Sequence
from typing import Any
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from secondguess.io.limits import MAX_CELL_LENGTH, long_cell
from secondguess.runtime.errors import DataError


def flattened(
    names: Sequence[str], columns: Sequence[pa.ChunkedArray], unsplit: Container[str]
) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """With a column "a.b" for each field of a struct "a", unless a model takes it ``unsplit``."""
    for name, cells in zip(names, columns, strict=True):
        if pa.types.is_struct(cells.type) and name not in unsplit:
            inner = [f"{name}.{field.name}" for field in cells.type]
            yield from flattened(inner, cells.flatten(), unsplit)
        else:
            yield name, cells


def to_series(cells: pa.ChunkedArray) -> pd.Series:
    """Whole numbers and decimals keep every digit. Lists and bytes become text."""
    kind = cells.type
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name.startswith("pandas."):
            return pd.Series(kind.to_pandas_dtype().__from_arrow__(cells))
        stored = pa.chunked_array([chunk.storage for chunk in cells.chunks], kind.storage_type)
        if kind.extension_name == "arrow.uuid":
            return _texts([x and str(UUID(bytes=x)) for x in stored.to_pylist()])
        return to_series(stored)
    if pa.types.is_dictionary(kind) and _is_binary(kind.value_type):
        return to_series(cells.cast(kind.value_type))
    if _is_binary(kind):  # Older writers do not mark their text as such.
        cells = cells.to_pylist()
        return _texts([x if x is None else x.decode(errors="backslashreplace") for x in cells])
    if pa.types.is_nested(kind):
        return _texts([x if x is None else str(x) for x in cells.to_pylist()])
    if pa.types.is_decimal(kind):
        return pd.Series(pd.arrays.ArrowExtensionArray(cells))
    if pa.types.is_time(kind):
        cells = pc.cast(cells, pa.time64("us"), safe=False)
    elif pa.types.is_float16(kind) or pa.types.is_null(kind):
        return cells.to_pandas().astype(float)
    elif cells.null_count and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        filler = pa.scalar(0).cast(kind)
        series = cells.fill_null(filler).to_pandas().convert_dtypes()
        return series.mask(cells.is_null().to_numpy())
    return cells.to_pandas(date_as_object=False)


def decimals_as_numbers(series: pd.Series) -> pd.Series:
    """Floats, or integers. Whole numbers that are too long for those are codes, and so text."""
    cells = pa.chunked_array(series.array.__arrow_array__())
    texts = cells.cast(pa.large_string())
    if cells.type.scale:  # By way of text, as Arrow's own cast can miss the nearest float.
        return to_series(texts.cast(pa.float64()))
    try:
        return to_series(cells.cast(pa.int64()))
    except pa.ArrowInvalid:
        return to_series(texts)


def _is_binary(kind: pa.DataType) -> bool:
    return kind.id in {
        x.id for x in (pa.binary(), pa.large_binary(), pa.binary(1), pa.binary_view())
    }


def _texts(texts: list[str | None]) -> pd.Series:
    return pa.array(texts, pa.large_string()).to_pandas()


def pandas_metadata(table: pa.Table, key: str) -> list[Any]:
    """A list in pandas' metadata, which other programs may leave out or garble."""
    try:
        return list(table.schema.pandas_metadata[key])
    except (ValueError, KeyError, TypeError):
        return []


def to_frame(table: pa.Table, unsplit: Container[str], file: str) -> pd.DataFrame:
    described = pandas_metadata(table, "columns")
    # Parquet itself keeps only categories that are text.
    categorical = {x.get("field_name") for x in described if x.get("pandas_type") == "categorical"}
    columns = {}
    for name, cells in flattened(table.column_names, table.columns, unsplit):
        if name in columns:
            raise DataError(f"{file}: more than one column is named {name!r}. Rename them apart.")
        if _longest_text(cells) > MAX_CELL_LENGTH:
            raise long_cell(f"{file}, column {name!r}")
        series = to_series(cells)
        columns[name] = series.astype("category") if name in categorical else series
    return pd.DataFrame(columns, copy=False)


def _longest_text(cells: pa.ChunkedArray) -> int:
    if pa.types.is_dictionary(cells.type):
        cells = pa.chunked_array([x.dictionary for x in cells.chunks], cells.type.value_type)
    is_text = cells.type in (pa.string(), pa.large_string())
    return (pc.max(pc.utf8_length(cells)).as_py() or 0) if is_text else 0
