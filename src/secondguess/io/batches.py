"""Reading a file of any format: whole, or in batches of rows that take bounded memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pandas as pd

from secondguess.io.cells.categories import verbatim
from secondguess.io.cells.converter import ColumnConverter
from secondguess.io.cells.text_column import SAMPLE_SIZE, shown, text_column
from secondguess.io.column_specs import column_specs
from secondguess.io.formats.arff.rows import read_arff
from secondguess.io.formats.delimited import read_delimited
from secondguess.io.formats.layout import (
    NUMBER,
    Grid,
    column_names,
    concatenate,
    trim,
    used_columns,
)
from secondguess.io.formats.parquet import read_parquet
from secondguess.io.formats.workbooks import read_workbook
from secondguess.io.settings import Conventions, ReadSettings, ReadSpec
from secondguess.io.sources import File, Source, check_is_table, open_source
from secondguess.io.typed_frames import conform
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, OptionError, notice
from secondguess.runtime.options import FLAG, NONE, Rule, one_of
from secondguess.table.schema import find_columns

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_COLUMNS_CHECKED = 20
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
    """Rows of a file, indexed from 0, with the conventions found in it."""

    frame: pd.DataFrame
    weights: Floats | None  # None unless an ARFF file weighs its rows
    conventions: Conventions
    kept: pd.DataFrame  # the columns named in ``ReadSettings.keep``, as the file spelled them


def read_batches(
    source: Source, settings: ReadSettings, like: ReadSpec | None = None, *, whole: bool = False
) -> Iterator[Reading]:
    """A file's rows, in one batch or more. ARFF files and workbooks always come ``whole``.

    With ``like``, a model's columns are read as its training file's were, whatever these cells
    look like, and other columns keep their spelling. Absent columns are left to the model to name.
    Without, the first batch in which a column has any cells settles its kind.
    """
    settings = _checked(settings)
    with open_source(source, settings.encoding) as file:
        check_is_table(file)
        if file.format == "arff":
            frame, weights = read_arff(file)
            (reading,) = _from_frames([frame], file, settings, like)
            yield replace(reading, weights=None if (weights == 1).all() else weights)
            return
        if file.format == "parquet":
            readings = _from_frames(read_parquet(file, whole), file, settings, like)
        elif file.format == "workbook":
            readings = _from_text([read_workbook(file, settings, like)], file, settings, like)
        else:
            grids = read_delimited(file.texts(to_hold=whole), file.name, settings, like)
            readings = _from_text([concatenate(grids)] if whole else grids, file, settings, like)
        has_rows = False
        for reading in readings:
            if not reading.frame.empty:
                has_rows = True
                yield reading
    if not has_rows:
        raise DataError(f"{file.name} has no rows of data. Give a file with rows below its header.")


def _from_frames(
    frames: Iterable[pd.DataFrame], file: File, settings: ReadSettings, like: ReadSpec | None
) -> Iterator[Reading]:
    """Batches from frames whose columns already have types (ARFF, Parquet)."""
    converter, start = ColumnConverter(settings, like.conventions if like else None, None), 1
    for frame in frames:
        names = list(frame)
        kept = frame.iloc[:, _kept(names, settings, file)].copy()
        expected = column_specs(names, settings, like, file.name)
        frame = conform(frame, expected, converter, f"{file.name}, row", start)
        yield Reading(frame, None, converter.conventions(names, header=True), kept)
        start += len(frame)


def _from_text(
    grids: Iterable[Grid], file: File, settings: ReadSettings, like: ReadSpec | None
) -> Iterator[Reading]:
    """Batches from cells of text (CSV, workbooks)."""
    for position, grid in enumerate(grids):
        if position == 0:
            used = used_columns(grid, like)
            names = column_names(grid, used, like, file.name)
            expected = column_specs(names, settings, like, file.name)
            converter = ColumnConverter(
                settings, like.conventions if like else None, grid.separator
            )
        grid = trim(grid, used, like)
        kept = {
            names[j]: verbatim(text_column(names[j], grid.columns[j], grid.place))
            for j in _kept(names, settings, file)
        }
        cells = [
            text_column(name, column, grid.place, converter.missing)
            for name, column in zip(names, grid.columns, strict=True)
        ]
        arrays = converter.read(cells, expected)
        frame = pd.DataFrame(dict(zip(names, arrays, strict=True)), copy=False)
        if position == 0 and grid.header and not like:
            _notify_of_data_in_header(frame, file)
        conventions = converter.conventions(names, header=grid.header is not None)
        yield Reading(frame, None, conventions, pd.DataFrame(kept, index=frame.index))


def _notify_of_data_in_header(frame: pd.DataFrame, file: File) -> None:
    numeric = [name for name, dtype in frame.dtypes.items() if dtype.kind in "if"]
    if numeric and all(map(NUMBER.fullmatch, numeric)):
        notice(
            f"{file.name}: the header has numbers for names, such as {shown(numeric[0])}. "
            "If that row is data, give --no-header."
        )
    elif not numeric and frame.shape[1] > 1:
        head = frame.iloc[:SAMPLE_SIZE, :_COLUMNS_CHECKED]
        recurring = [name for name, column in head.items() if (column == name).any()]
        if len(recurring) > head.shape[1] / 2:
            notice(
                f"{file.name}: the header's names are also values of their columns, such as "
                f"{shown(recurring[0])}. If that row is data, give --no-header."
            )


def _kept(names: list[str], settings: ReadSettings, file: File) -> list[int]:
    try:
        return find_columns(settings.keep, names)
    except DataError as error:
        raise DataError(f"{file.name}: --keep takes column names. {error}") from None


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
