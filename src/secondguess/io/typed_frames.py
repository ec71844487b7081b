"""Applying the read options and a model's column kinds to typed formats (ARFF, Parquet)."""

import numpy as np
import pandas as pd
import pyarrow as pa

from secondguess.io.cells.converter import ColumnConverter
from secondguess.io.cells.text_column import shown, text_column
from secondguess.io.column_specs import ColumnSpec
from secondguess.runtime.errors import DataError


def conform(
    frame: pd.DataFrame,
    expected: list[ColumnSpec],
    converter: ColumnConverter,
    where: str,
    first_row: int,
) -> pd.DataFrame:
    """Apply the missing-value markers, and convert columns of the wrong kind by way of text."""

    def place(row: int) -> str:
        return f"{where} {first_row + row}"

    missing = converter.missing
    for name, known in zip(list(frame), expected, strict=True):
        series = frame[name]
        if known.kind == "verbatim":
            continue
        if known.kind not in (None, _kind(series)):
            cells = text_column(name, _spell(series), place, missing)
            frame[name] = converter.read([cells], [known])[0]
        elif missing:
            cells = text_column(name, _spell(series), place, missing)
            # In a typed file, a ? or an empty string is a value like any other.
            absent = (cells.is_missing & ~cells.among({"", "?"}.difference(missing)))[cells.codes]
            if isinstance(series.dtype, pd.CategoricalDtype):
                frame[name] = series.cat.remove_categories(series[absent].dropna().unique())
            elif absent.any():
                frame[name] = series.mask(absent)
        if frame[name].dtype.kind == "f" and (infinite := np.isinf(frame[name])).any():
            raise DataError(
                f"{place(infinite.argmax())}: column {shown(name)} holds an infinite number. "
                "Correct it, or list it in --missing."
            )
    return frame


def _kind(series: pd.Series) -> str:
    return {"i": "numeric", "u": "numeric", "f": "numeric", "M": "date"}.get(
        series.dtype.kind, "nominal"
    )


def _spell(series: pd.Series) -> pa.Array:
    texts = series.astype("string").fillna("")
    if series.dtype.kind == "f":
        texts = texts.str.removesuffix(".0")
    return pa.array(texts.to_numpy(object), pa.large_string())
