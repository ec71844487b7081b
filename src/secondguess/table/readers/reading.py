"""From a file to a DataFrame."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from secondguess.arrays import Floats
from secondguess.errors import DataError, OptionError, notice
from secondguess.options import FLAG, NONE, Rule, one_of
from secondguess.table.readers.arff.rows import read_arff
from secondguess.table.readers.cells import gather, shown
from secondguess.table.readers.delimited import read_delimited
from secondguess.table.readers.expectations import expectations
from secondguess.table.readers.interpreting import Interpreter
from secondguess.table.readers.layout import NUMBER, Grid, column_names, trim
from secondguess.table.readers.parquet import read_parquet
from secondguess.table.readers.settings import Conventions, Precedent, ReadSettings
from secondguess.table.readers.sources import File, Source, open_source
from secondguess.table.readers.typed import conform
from secondguess.table.readers.words import verbatim
from secondguess.table.readers.workbooks import read_workbook
from secondguess.table.schema import find_columns

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_RULES = {
    "header": FLAG,
    "separator": Rule(
        "one character, such as ';' or 'tab'",
        lambda value: isinstance(value, str) and len(value) == 1 and value not in '"\r\n\0',
    )
    | NONE,
    "decimal": one_of(".", ",") | NONE,
    "date_order": one_of("dmy", "mdy") | NONE,
}


@dataclass(frozen=True, eq=False)
class Reading:
    frame: pd.DataFrame
    weights: Floats | None  # None unless an ARFF file weighs its rows
    conventions: Conventions
    kept: pd.DataFrame  # the columns named in ``ReadSettings.keep``, as the file spelled them

    def __iter__(self) -> Any:
        return iter((self.frame, self.weights, self.conventions))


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

    The format, the separator and each column's kind are told from the content. What a file
    leaves in doubt is never guessed silently: an error names the option that settles it.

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
        Further spellings of a gap, in any column. A blank and ``?`` always are one.
    nominal, numeric : str or list of str
        Columns to read as words, or as numbers, whatever they look like.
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
    settings = ReadSettings(
        sheet=sheet,
        encoding=encoding,
        header=header,
        separator=separator,
        missing=_words(missing),
        nominal=_words(nominal),
        numeric=_words(numeric),
        decimal=decimal,
        date_order=date_order,
    )
    reading = read_file(source, settings)
    frame, weights = reading.frame, reading.weights
    if return_weights:
        return frame, np.ones(len(frame)) if weights is None else weights
    return frame


def read_file(source: Source, settings: ReadSettings, like: Precedent | None = None) -> Reading:
    """Read a file, with the conventions that it turned out to follow.

    With ``like``, a model's columns are read as its training file's were, whatever these cells
    look like, and other columns keep their spelling. Absent columns are left to the model to name.
    """
    settings = _checked(settings)
    file = open_source(source, settings.encoding)
    remembered = like.conventions if like else None
    missing = (*(remembered.missing if remembered else ()), *settings.missing)
    weights, grid = None, None
    if file.format in ("arff", "parquet"):
        frame, weights = read_arff(file) if file.format == "arff" else (read_parquet(file), None)
        kept = frame.iloc[:, _kept(list(frame), settings, file)].copy()
        interpreter = Interpreter(settings, remembered, None)
        expected = expectations(list(frame), settings, like, file.name)
        frame = conform(
            frame, expected, interpreter, missing, lambda row: f"{file.name}, row {row + 1}"
        )
    else:
        read = read_workbook if file.format == "workbook" else read_delimited
        grid = trim(read(file, settings, like), like)
        interpreter = Interpreter(settings, remembered, grid.separator)
        names = column_names(grid, like, file.name)
        kept = pd.DataFrame(
            {
                names[j]: verbatim(gather(names[j], grid.columns[j], grid.place))
                for j in _kept(names, settings, file)
            },
            index=pd.RangeIndex(len(grid.lines)),
        )
        frame = _interpret(grid, names, file, interpreter, missing, like)
    if frame.empty and file.format != "arff":
        raise DataError(f"{file.name} has no rows of data. Give a file with rows below its header.")
    conventions = Conventions(
        names=tuple(frame),
        header=grid is None or grid.header is not None,
        separator=interpreter.separator,
        missing=missing,
        gap_words=interpreter.gap_words,
        empty=tuple(interpreter.empty),
        decimal_marks=interpreter.decimal_marks,
        date_orders=interpreter.date_orders,
    )
    return Reading(
        frame, None if weights is None or (weights == 1).all() else weights, conventions, kept
    )


def _kept(names: list[str], settings: ReadSettings, file: File) -> list[int]:
    try:
        return find_columns(settings.keep, names)
    except DataError as error:
        raise DataError(f"{file.name}: --keep takes column names. {error}") from None


def _interpret(
    grid: Grid,
    names: list[str],
    file: File,
    interpreter: Interpreter,
    missing: tuple[str, ...],
    like: Precedent | None,
) -> pd.DataFrame:
    expected = expectations(names, interpreter.settings, like, file.name)
    # Each column's text is let go as soon as it is pooled.
    columns = [gather(name, grid.columns.pop(0), grid.place, missing) for name in names]
    arrays = interpreter.read(columns, expected)
    frame = pd.DataFrame(dict(zip(names, arrays, strict=True)), copy=False)
    numeric = [name for name in names if frame[name].dtype.kind in "if"]
    if grid.header and numeric and all(map(NUMBER.fullmatch, numeric)) and not like:
        notice(
            f"{file.name}: the header has numbers for names, such as {shown(numeric[0])}. "
            "If that row is data, give --no-header."
        )
    return frame


def _words(given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(map(str, given if several else [given]))


def _checked(settings: ReadSettings) -> ReadSettings:
    separator = _SEPARATOR_NAMES.get(str(settings.separator), settings.separator)
    settings = replace(settings, separator=separator)
    for name, rule in _RULES.items():
        rule.check(name, getattr(settings, name))
    try:
        "text".encode(settings.encoding)
    except (LookupError, TypeError, ValueError):
        raise OptionError(
            f"encoding must be a name such as 'utf-8' or 'cp1252', not {settings.encoding!r}."
        ) from None
    return settings
