"""Reading a command's table, as its flags say. This module loads pandas, so import it late."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

import pandas as pd

from secondguess.cli.flags import ColumnFlags, ReadFlags, split_commas
from secondguess.io.batches import Reading, read_batches
from secondguess.io.cells.numbers import narrowed
from secondguess.io.reading import read_file
from secondguess.io.settings import Conventions, ReadSpec, ReadSettings
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, OptionError, counted, notice
from secondguess.table.encoding import encode
from secondguess.table.examples import encode_target
from secondguess.table.labels import LabelIndex
from secondguess.table.schema import Column, find_columns


@dataclass(frozen=True, eq=False)
class LabelledFile:
    X: pd.DataFrame
    y: pd.Series
    weights: Floats | None
    conventions: Conventions


def read_settings(reading: ReadFlags, ignored: tuple[str, ...] = ()) -> ReadSettings:
    return ReadSettings(
        sheet=reading.sheet,
        encoding=reading.encoding,
        header=not reading.no_header,
        separator=reading.separator,
        missing=split_commas(reading.missing),
        nominal=split_commas(reading.nominal),
        numeric=split_commas(reading.numeric),
        decimal=reading.decimal,
        date_order=reading.date_order and reading.date_order.value,
        ignored=ignored,
    )


def read_labelled(file: str, columns: ColumnFlags, reading: ReadFlags) -> LabelledFile:
    """The file's target, apart from the other columns that were not dropped."""
    settings = read_settings(reading, split_commas(columns.drop))
    return _labelled(file, read_file(file, settings), columns)


def labelled_batches(file: str, columns: ColumnFlags, reading: ReadFlags) -> Iterator[LabelledFile]:
    for batch in read_batches(file, read_settings(reading, split_commas(columns.drop))):
        yield _labelled(file, batch, columns)


def _labelled(file: str, read: Reading, columns: ColumnFlags) -> LabelledFile:
    frame = read.frame
    dropped = column_names(file, frame, split_commas(columns.drop))
    named = [] if columns.target is None else column_names(file, frame, (columns.target,))
    if named and named[0] in dropped:
        raise OptionError(f"{named[0]!r} is the target, so it cannot be dropped.")
    frame = frame.drop(columns=dropped)
    if frame.shape[1] < 2:
        raise DataError(
            f"{file} needs a target and at least one other column, but has {list(frame.columns)}. "
            + ("Drop fewer." if dropped else "If that is misread, give --separator.")
        )
    target = named[0] if named else frame.columns[-1]
    if not named:
        notice(f"The target is the last column, {target!r}. Choose another with --target.")
    y = _whole_if_possible(frame[target])
    return LabelledFile(frame.drop(columns=target), y, read.weights, read.conventions)


def _whole_if_possible(classes: pd.Series) -> pd.Series:
    """A gap among whole numbers makes floats of them, but the class is still 1, not 1.0."""
    if classes.dtype.kind == "f" and narrowed(classes.dropna().to_numpy()).dtype.kind == "i":
        return classes.astype("Int64")
    return classes


def read_test(file: str, training: LabelledFile, reading: ReadFlags) -> LabelledFile:
    """Another file of the same table, read as the training file was."""
    classes = as_read(encode_target(training.y)[0])
    like = ReadSpec(encode(training.X).schema, training.conventions, classes)
    return labelled_like(file, read_file(file, settings_like(reading), like), like)


def as_read(classes: Column) -> Column:
    """Classes that are dates match a new file's only if those are read as dates too."""
    are_dates = all(isinstance(label, datetime) for label in classes.values)
    return replace(classes, kind="date") if are_dates else classes


def settings_like(reading: ReadFlags) -> ReadSettings:
    """For a file whose columns' kinds were settled in training."""
    return replace(read_settings(reading), nominal=(), numeric=())


def columns_like(file: str, frame: pd.DataFrame, like: ReadSpec) -> pd.DataFrame:
    """The columns that a model takes: by name, or by position if training had no names."""
    if like.schema.named:
        return frame[column_names(file, frame, tuple(like.schema.names))]
    if like.target is not None and (at := LabelIndex(list(frame)).find(like.target.name)) >= 0:
        frame = frame.drop(columns=frame.columns[at])
    if frame.shape[1] != len(like.schema):
        raise DataError(
            f"{file} has {counted(frame.shape[1], 'column')} besides the target, but the model "
            f"takes {len(like.schema)}. It was trained without names, so give those, in order."
        )
    return frame


def labelled_like(file: str, reading: Reading, like: ReadSpec) -> LabelledFile:
    assert like.target is not None
    try:
        (target,) = column_names(file, reading.frame, (like.target.name,))
    except DataError as error:
        raise DataError(f"{error} Name the column of true classes with --target.") from None
    X = columns_like(file, reading.frame, like)
    return LabelledFile(X, reading.frame[target], reading.weights, reading.conventions)


def column_names(file: str, frame: pd.DataFrame, wanted: tuple[str, ...]) -> list[str]:
    """The file's own spelling of each wanted name."""
    names = list(frame.columns)
    try:
        return [names[position] for position in find_columns(wanted, names)]
    except DataError as error:
        was_split = any(name.split(",")[0].strip() in wanted for name in names if "," in name)
        hint = """ In a list, a name with a comma needs double quotes, as in '"a, b"'."""
        raise DataError(f"{file}: {error}{hint if was_split else ''}") from None
