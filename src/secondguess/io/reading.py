"""``read_table``: from a file to a DataFrame."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from secondguess.io.batches import Reading, read_batches
from secondguess.io.settings import ReadSettings, ReadSpec
from secondguess.io.sources import Source


def read_table(
    source: Source,
    *,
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
) -> Any:
    """Read a CSV, TSV, ARFF, Excel or Parquet file, compressed or not, as a pandas DataFrame.

    The format, the separator and each column's kind are detected from the content. Nothing
    ambiguous is guessed silently: an error names the option that settles it.

    Parameters
    ----------
    source : path, file object or "-"
        The file; "-" is standard input.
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

    Returns
    -------
    frame : pandas.DataFrame
        Numbers, datetimes, booleans and strings. ARFF's nominal attributes are categoricals, in
        declared order.
    weights : ndarray of shape (n_rows,)
        Only with ``return_weights``.

    Raises
    ------
    DataError
        If the file cannot be read. The message names the line, the column and the remedy.
    """
    settings = ReadSettings.of(
        sheet=sheet,
        encoding=encoding,
        header=header,
        separator=separator,
        missing=missing,
        nominal=nominal,
        numeric=numeric,
        decimal=decimal,
        date_order=date_order,
    )
    reading = read_file(source, settings)
    frame, weights = reading.frame, reading.weights
    if return_weights:
        return frame, np.ones(len(frame)) if weights is None else weights
    return frame


def read_file(source: Source, settings: ReadSettings, like: ReadSpec | None = None) -> Reading:
    """Read a whole file, as ``read_batches`` reads its parts."""
    (reading,) = read_batches(source, settings, like, whole=True)
    return reading
