"""Applying the read options and a model's column kinds to columns that come with types."""

from collections.abc import Container

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from secondguess.io.cells.converter import ColumnConverter
from secondguess.io.cells.text_column import Place, shown, text_column
from secondguess.io.column_specs import ColumnSpec, column_specs
from secondguess.io.formats.arrow_types import decimals_as_numbers
from secondguess.io.settings import Conventions, ReadSettings
from secondguess.io.signature import Signature
from secondguess.runtime.errors import DataError


def conform(
    frame: pd.DataFrame,
    expected: list[ColumnSpec],
    converter: ColumnConverter,
    place: Place,
    untyped: Container[str] = (),
) -> pd.DataFrame:
    """Apply the missing-value markers, and convert columns of the wrong kind by way of text.

    The kinds of ``untyped`` columns are inferred from their text. The given frame stays as it is.
    """
    columns = [series for _, series in frame.reset_index(drop=True).items()]
    by_text = {}
    for position, (series, known) in enumerate(zip(columns, expected, strict=True)):
        if known.kind == "verbatim":
            continue
        if isinstance(series.dtype, pd.ArrowDtype) and pa.types.is_decimal(
            series.dtype.pyarrow_dtype
        ):
            columns[position] = series = decimals_as_numbers(series)
        name = str(frame.columns[position])
        if name in untyped or not _is_of_kind(series, known):
            by_text[position] = text_column(name, _spell(series), place, converter.missing)
            continue
        if series.dtype.kind == "m":
            converter.kinds[known.name] = "duration"
        if converter.missing:
            columns[position] = series = _without(series, converter.missing, place)
        if series.dtype.kind == "f" and (infinite := np.isinf(series)).any():
            raise DataError(
                f"{place(infinite.argmax())}: column {shown(name)} holds an infinite number. "
                "Correct it, or list it in --missing."
            )
    if by_text:
        arrays = converter.read(list(by_text.values()), [expected[j] for j in by_text])
        for position, array in zip(by_text, arrays, strict=True):
            columns[position] = pd.Series(array)
    conformed = pd.DataFrame(dict(enumerate(columns)), range(len(frame)), copy=False)
    conformed.index, conformed.columns = frame.index, frame.columns
    return conformed


def conform_given_frame(
    frame: pd.DataFrame, settings: ReadSettings, like: Signature | None
) -> tuple[pd.DataFrame, Conventions]:
    """A user's frame under ``missing``, ``nominal`` and ``numeric``, or under those of training."""
    names = [str(name) for name in frame.columns]
    expected = column_specs(names, settings, like, "X")
    if like:  # The model's encoder takes a frame's types, so only numbers in text are converted.
        for position, known in enumerate(expected):
            is_text = known.kind == "numeric" and infer_dtype(frame.iloc[:, position]) == "string"
            if not is_text and known.kind != "verbatim":
                expected[position] = known._replace(kind=None)
    converter = ColumnConverter(settings, like.conventions if like else None, None, is_file=False)
    frame = conform(frame, expected, converter, lambda row: f"X, row {row + 1}")
    return frame, converter.conventions(names, header=True)


def _is_of_kind(series: pd.Series, known: ColumnSpec) -> bool:
    if known.kind is None:
        return True
    if isinstance(series.dtype, pd.PeriodDtype) or infer_dtype(series) == "time":
        return bool(known.reason) and known.kind != "empty"  # The model's encoder takes them.
    if known.kind == "nominal":
        return series.dtype.kind not in "iufmM"
    return series.dtype.kind in {"numeric": "iufm", "date": "M", "duration": "m"}.get(
        known.kind, ""
    )


def _without(series: pd.Series, missing: tuple[str, ...], place: Place) -> pd.Series:
    cells = text_column("", _spell(series), place, missing)
    # Among typed cells, a ? or an empty string is a value like any other.
    absent = (cells.is_missing & ~cells.among({"", "?"}.difference(missing)))[cells.codes]
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.cat.remove_categories(series[absent].dropna().unique())
    return series.mask(absent).infer_objects() if absent.any() else series


def _spell(series: pd.Series) -> pa.Array:
    texts = series.astype("string").fillna("")
    if series.dtype.kind == "f":
        texts = texts.str.removesuffix(".0")
    return pa.array(texts.to_numpy(object), pa.large_string())
