"""``read_table``: from a file or a database to a DataFrame."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd

from secondguess.io.batches import Reading, read_batches
from secondguess.io.column_specs import column_specs
from secondguess.io.settings import ReadSettings
from secondguess.io.signature import Signature
from secondguess.io.sources import Source
from secondguess.io.typed_cells import note_spelling
from secondguess.runtime.errors import OptionError
from secondguess.table.schema import LabelIndex


def read_table(
    source: Source,
    *,
    query: str | PathLike[str] | None = None,
    sheet: str | int | None = None,
    encoding: str = "utf-8",
    header: bool = True,
    separator: str | None = None,
    missing: str | Iterable[str] | None = None,
    nominal: str | Iterable[str] = (),
    numeric: str | Iterable[str] = (),
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    return_weights: bool = False,
    quotes: bool | None = None,
    skip_rows: int = 0,
    skip_footer: int = 0,
    like: Any = None,
) -> Any:
    """Read CSV, TSV, ARFF, Excel, Parquet, JSON Lines, SPSS, Stata, SAS or a database's table.

    The format, the separator and each column's kind are detected from the content. Nothing
    ambiguous is guessed silently: an error names the option that settles it.

    Parameters
    ----------
    source : path, file object or "-"
        The file, compressed or not, or a folder of Parquet files. "-" is standard input.
        Or a database: an SQLite file, or an address such as "postgresql://user@host/shop".
        What ``query`` can be may also follow it, as in "shop.db#customers".
    query : str or path, optional
        What to read from a database: the name of a table or view, a SELECT statement, or a .sql
        file that holds one. A database with one table needs none. It can never write.
    sheet : str or int, optional
        A workbook's sheet, by name or counting from 1. By default the first with any cells.
    encoding : str, default "utf-8"
        The text's encoding. A byte-order mark is ignored.
    header : bool, default True
        Whether a row names the columns. If not, they are column1, column2 and so on.
    separator : str, optional
        The character between cells.
    missing : str or list of str, optional
        More markers of missing values, in any column. A blank and ``?`` are always missing.
    nominal, numeric : str or list of str
        Columns to read as categorical, or as numeric, whatever they look like.
    decimal : {".", ","}, optional
        The decimal mark, for numbers such as 1,234 that could mean either.
    date_order : {"dmy", "mdy"}, optional
        Whether the day or the month comes first in dates such as 01/02/2024.
    return_weights : bool, default False
        Also return the rows' weights, which are 1 unless an ARFF file gives others.
    quotes : bool, optional
        Whether double quotes enclose cells, or are plain text. By default they enclose cells, and
        an error is raised where that seems to merge rows.
    skip_rows, skip_footer : int, default 0
        The number of lines to leave out above the table, and of filled lines under it.
    like : fitted model, optional
        Read the file as that model's training file was read. Columns that it does not take are
        left as they were spelled.

    Returns
    -------
    frame : pandas.DataFrame
        Numbers, datetimes, durations, booleans and strings. ARFF's nominal attributes and values
        with labels are categoricals, in declared order.
    weights : ndarray of shape (n_rows,)
        Only with ``return_weights``.

    Raises
    ------
    DataError
        If the file cannot be read. The message names the line, the column and the remedy.
    """
    settings = ReadSettings.of(
        query=query,
        sheet=sheet,
        encoding=encoding,
        header=header,
        separator=separator,
        missing=missing,
        nominal=nominal,
        numeric=numeric,
        decimal=decimal,
        date_order=date_order,
        quotes=quotes,
        skip_rows=skip_rows,
        skip_footer=skip_footer,
    )
    spec = None if like is None else _signature_of(like, settings)
    reading = read_file(source, settings, spec)
    frame, weights = reading.frame, reading.weights
    if spec:
        frame = _with_labels_of_training(frame, spec)
    note_spelling(frame, reading.conventions, settings)
    if return_weights:
        return frame, np.ones(len(frame)) if weights is None else weights
    return frame


def read_file(source: Source, settings: ReadSettings, like: Signature | None = None) -> Reading:
    """Read a whole file, as ``read_batches`` reads its parts."""
    (reading,) = read_batches(source, settings, like, whole=True)
    return reading


def _signature_of(model: Any, settings: ReadSettings) -> Signature:
    if not (hasattr(model, "signature_") and hasattr(model, "target_")):
        raise OptionError(
            "like must be a fitted model of secondguess's, such as train(...).model or load(path), "
            f"and this {type(model).__name__} is not."
        )
    if settings.nominal or settings.numeric:
        raise OptionError(
            "With like, the model gives each column's kind. Leave out nominal and numeric."
        )
    return model._signature


def _with_labels_of_training(frame: pd.DataFrame, spec: Signature) -> pd.DataFrame:
    """Categories that were numbers or booleans in training are those again, and not their text."""
    expected = column_specs(list(frame), ReadSettings(), spec, "")
    for name, known in zip(list(frame), expected, strict=True):
        if known.kind == "nominal" and not any(isinstance(x, str) for x in known.values):
            index = LabelIndex(known.values)
            found = {text: index.find(text) for text in frame[name].dropna().unique()}
            if min(found.values(), default=-1) >= 0:
                frame[name] = frame[name].map({text: known.values[i] for text, i in found.items()})
    return frame
