"""From columns of any Arrow type to those that a table can hold."""

from collections.abc import Container, Iterator, Sequence
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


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
