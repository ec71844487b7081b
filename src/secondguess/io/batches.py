"""Reading any file or database: whole, or in batches of rows that take bounded memory."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from os import PathLike

import pandas as pd

from secondguess.io.cells.categories import verbatim
from secondguess.io.cells.converter import ColumnConverter
from secondguess.io.cells.text_column import SAMPLE_SIZE, shown, text_column
from secondguess.io.column_specs import column_specs
from secondguess.io.databases.addresses import Database, find_database
from secondguess.io.databases.reading import Query
from secondguess.io.formats.arff.reading import read_arff
from secondguess.io.formats.delimited import read_delimited
from secondguess.io.formats.json_lines import read_json_lines
from secondguess.io.formats.layout import (
    NUMBER,
    TextGrid,
    check_one_header,
    column_names,
    concatenate,
    notify_of_notes,
    trim,
    used_columns,
)
from secondguess.io.formats.parquet import open_parquet, read_parquet, refusing_damage
from secondguess.io.formats.parquet_folders import parquet_folder
from secondguess.io.formats.statistical import PROGRAMS, read_statistical
from secondguess.io.formats.workbooks import read_workbook
from secondguess.io.served import LogFields, open_source_or_logs
from secondguess.io.settings import Conventions, ReadSettings
from secondguess.io.signature import Signature
from secondguess.io.sources import Source, check_is_table, source_name
from secondguess.io.typed_cells import conform
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, OptionError, notice
from secondguess.runtime.options import FLAG, NONE, Rule, one_of
from secondguess.runtime.options import whole as whole_number
from secondguess.table.schema import LabelIndex, find_columns

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_COLUMNS_CHECKED = 20
_RULES = {
    "query": Rule(
        "a table's name, SQL or a .sql file",
        lambda value: isinstance(value, str | PathLike | Query),
    )
    | NONE,
    "header": FLAG,
    "separator": Rule(
        "one character, such as ';' or 'tab'",
        lambda value: isinstance(value, str) and len(value) == 1 and value not in '"\r\n\0',
    )
    | NONE,
    "decimal": one_of(".", ",") | NONE,
    "date_order": one_of("dmy", "mdy") | NONE,
    "quotes": FLAG | NONE,
    "skip_rows": whole_number(0),
    "skip_footer": whole_number(0),
}


@dataclass(frozen=True, eq=False)
class Reading:
    """Rows of a file, indexed from 0, with the conventions found in it."""

    frame: pd.DataFrame
    weights: Floats | None  # None unless an ARFF file weighs its rows
    conventions: Conventions
    kept: pd.DataFrame  # the columns named in ``ReadSettings.keep``, as the file spelled them
    may_be_empty: bool = False  # An ARFF header describes a table even without rows.


def read_batches(
    source: Source, settings: ReadSettings, like: Signature | None = None, *, whole: bool = False
) -> Iterator[Reading]:
    """Unless wanted ``whole``, CSV, Parquet, databases and a model's JSON Lines are batched.

    With ``like``, a model's columns are read as its training file's were, whatever these cells
    look like, and other columns keep their spelling. Absent columns are left to the model to name.
    Without, the first batch in which a column has any cells settles its kind.
    """
    has_rows = False
    for reading in _readings(source, _checked(settings), like, whole):
        if not reading.frame.empty or reading.may_be_empty:
            has_rows = True
            yield reading
    if not has_rows and find_database(source):
        raise DataError(f"{source_name(source)} gave no rows. Check the table, or the query.")
    if not has_rows:
        raise DataError(
            f"{source_name(source)} has no rows of data. Give a file with rows below its header."
        )


def batch_shapes(source: Source, settings: ReadSettings) -> Iterator[tuple[int, int]]:
    """The numbers of rows and columns. Text stays unread, as its first rows may mislead."""
    settings = _checked(settings)
    if database := find_database(source):
        yield from _query(database, settings).shapes()
    elif folder := parquet_folder(source):
        for path in folder.files:
            with refusing_damage(str(path)), open_parquet(path, str(path)) as parquet:
                yield parquet.metadata.num_rows, parquet.metadata.num_columns
    else:
        with open_source_or_logs(source, settings.encoding) as file:
            check_is_table(file)
            if file.format == "delimited":
                grids = read_delimited(file.texts(to_hold=False), file.name, settings, None)
                yield from ((len(grid.lines), len(grid.columns)) for grid in grids)
                return
        yield from (reading.frame.shape for reading in _readings(source, settings, None, False))


def _query(database: Database, settings: ReadSettings) -> Query:
    return settings.query if isinstance(settings.query, Query) else Query(database, settings.query)


def _readings(
    source: Source, settings: ReadSettings, like: Signature | None, whole: bool
) -> Iterator[Reading]:
    converter = ColumnConverter(settings, like.conventions if like else None, None)
    name, taken = source_name(source), set(like.schema.names if like else ())
    if database := find_database(source):
        query = _query(database, settings)
        yield from _from_frames(query.frames(whole), name, converter, like, query.untyped)
        return
    if folder := parquet_folder(source):
        _refuse_query(settings, name)
        frames = folder.frames(whole, taken)
        yield from _from_frames(frames, name, converter, like, folder.partition_columns)
        return
    with open_source_or_logs(source, settings.encoding) as file:
        check_is_table(file)
        _refuse_query(settings, name)
        if file.format == "arff":
            frame, weights = read_arff(file, converter.dates)
            converter.kinds |= dict.fromkeys(frame, "nominal")  # Its strings are declared.
            (reading,) = _from_frames([frame], name, converter, like)
            is_even = (weights == 1).all()
            yield replace(reading, weights=None if is_even else weights, may_be_empty=True)
        elif file.format == "parquet":
            yield from _from_frames(read_parquet(file, whole, taken), name, converter, like)
        elif file.format in PROGRAMS:
            yield from _from_frames([read_statistical(file, settings, like)], name, converter, like)
        elif file.format == "workbook":
            yield from _from_text([read_workbook(file, settings, like)], name, settings, like)
        elif file.format == "json lines":
            # With no model to give the columns' kinds, all rows have a say in them.
            grids = read_json_lines(file, settings, like, whole or like is None)
            yield from _from_text(grids, name, settings, like)
        else:
            grids = read_delimited(file.texts(to_hold=whole), name, settings, like)
            yield from _from_text([concatenate(grids)] if whole else grids, name, settings, like)


def _refuse_query(settings: ReadSettings, name: str) -> None:
    if settings.query is not None:
        raise OptionError(
            f"{name} is not a database, so leave out --query. "
            "A second table has its name after its address, as in shop.db#may."
        )


def _from_frames(
    frames: Iterable[pd.DataFrame],
    file: str,
    converter: ColumnConverter,
    like: Signature | None,
    untyped: Container[str] = (),
) -> Iterator[Reading]:
    """Batches from frames whose columns already have types."""
    settings, start = converter.settings, 1
    if settings.skip_rows or settings.skip_footer:
        raise OptionError(
            f"{file} is in a format that has no notes. Leave out --skip-rows and --skip-footer."
        )

    def place(row: int) -> str:
        return f"{file}, row {start + row}"

    for frame in frames:
        names = list(frame)
        kept = frame.iloc[:, _kept(names, settings, file)].copy()
        frame = conform(frame, column_specs(names, settings, like, file), converter, place, untyped)
        yield Reading(frame, None, converter.conventions(names, header=True), kept)
        start += len(frame)


def _from_text(
    grids: Iterable[TextGrid], file: str, settings: ReadSettings, like: Signature | None
) -> Iterator[Reading]:
    """Batches from cells of text (CSV, workbooks, JSON Lines)."""
    for position, grid in enumerate(grids):
        if position == 0:
            used = used_columns(grid, like)
            names = column_names(grid, used, like, file)
            # A version such as 1234e5678901 is no number.
            ignored = (*settings.ignored, *LogFields.among(names).versions)
            expected = column_specs(names, replace(settings, ignored=ignored), like, file)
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
        notify_of_notes(grid)
        if position == 0 and grid.header and cells:
            check_one_header(cells, expected)
        arrays = converter.read(cells, expected)
        frame = pd.DataFrame(dict(zip(names, arrays, strict=True)), copy=False)
        if position == 0 and grid.header and not like:
            _notify_of_data_in_header(frame, file)
        conventions = converter.conventions(names, header=grid.header is not None)
        conventions = replace(conventions, quotes=settings.quotes, notes=grid.notes)
        yield Reading(frame, None, conventions, pd.DataFrame(kept, index=frame.index))


def _notify_of_data_in_header(frame: pd.DataFrame, file: str) -> None:
    numeric = [name for name, dtype in frame.dtypes.items() if dtype.kind in "if"]
    if numeric and all(map(NUMBER.fullmatch, numeric)):
        notice(
            f"{file}: the header has numbers for names, such as {shown(numeric[0])}. "
            "If that row is data, give --no-header."
        )
    elif not numeric and frame.shape[1] > 1:
        head = frame.iloc[:SAMPLE_SIZE, :_COLUMNS_CHECKED]
        recurring = [name for name, column in head.items() if (column == name).any()]
        if len(recurring) > head.shape[1] / 2:
            notice(
                f"{file}: the header's names are also values of their columns, such as "
                f"{shown(recurring[0])}. If that row is data, give --no-header."
            )


def kept_positions(names: list[str], settings: ReadSettings) -> list[int]:
    kept = range(len(names)) if settings.keep_all else find_columns(settings.keep, names)
    keys = dict.fromkeys(map(LabelIndex(names).find, settings.keys))
    return [*kept, *(at for at in keys if at >= 0 and at not in kept)]


def _kept(names: list[str], settings: ReadSettings, file: str) -> list[int]:
    try:
        return kept_positions(names, settings)
    except DataError as error:
        raise DataError(f"{file}: --keep takes column names. {error}") from None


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
