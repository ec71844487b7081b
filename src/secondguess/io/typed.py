"""Holding a frame that came with its types (ARFF, Parquet) to the settings and to a model."""

import numpy as np
import pandas as pd
import pyarrow as pa

from secondguess.io.cells.interpreting import Interpreter
from secondguess.io.cells.text_column import gather, shown
from secondguess.io.expectations import Expectation
from secondguess.runtime.errors import DataError


def conform(
    frame: pd.DataFrame,
    expected: list[Expectation],
    interpreter: Interpreter,
    where: str,
    first_row: int,
) -> pd.DataFrame:
    """Make gaps of the words named so, and read a column of another kind again, as text."""

    def place(row: int) -> str:
        return f"{where} {first_row + row}"

    missing = interpreter.missing
    for name, known in zip(list(frame), expected, strict=True):
        series = frame[name]
        if known.kind == "verbatim":
            continue
        if known.kind not in (None, _kind(series)):
            cells = gather(name, _spell(series), place, missing)
            frame[name] = interpreter.read([cells], [known])[0]
        elif missing:
            cells = gather(name, _spell(series), place, missing)
            # In a typed file, a ? or an empty string is a value like any other.
            gaps = (cells.is_gap & ~cells.among({"", "?"}.difference(missing)))[cells.codes]
            if isinstance(series.dtype, pd.CategoricalDtype):
                frame[name] = series.cat.remove_categories(series[gaps].dropna().unique())
            elif gaps.any():
                frame[name] = series.mask(gaps)
        if frame[name].dtype.kind == "f" and (infinite := np.isinf(frame[name])).any():
            raise DataError(
                f"{place(infinite.argmax())}: column {shown(name)} holds an infinite number. "
                "Correct it, or name it as a gap with --missing."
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
