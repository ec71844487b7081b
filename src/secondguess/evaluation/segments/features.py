"""The columns that a segment may use, and how to get each of them again from later rows."""

from dataclasses import dataclass, replace

import numpy as np

from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.errors import DataError
from secondguess.table.examples import Examples
from secondguess.table.preparing.dates import ReadTimes, SplitDate
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import KEEP, GroupRare, ReadNumbers, Step
from secondguess.table.preparing.text import TextFeatures
from secondguess.table.schema import Column, find_columns
from secondguess.table.table import Table

NUMBER, DATE = "number", "date"
_TIME, _LENGTH, _HAS = "time of day", "length", "has "
# The last column that each step gives is the one wanted.
_STEPS: dict[str, Step] = {
    NUMBER: ReadNumbers(),
    DATE: SplitDate(()),
    _TIME: ReadTimes(),
    _LENGTH: TextFeatures(()),
    **{part: SplitDate((part,)) for part in ("month", "day", "weekday", "hour")},
}
_MAX_WORDS = 20


@dataclass(frozen=True)
class Feature:
    """A column of the user's as it is, or else read as a number, a date, a month and so on."""

    column: str
    read_as: str | None = None

    def __post_init__(self) -> None:
        if not (self.read_as is None or self.read_as in _STEPS or self.read_as.startswith(_HAS)):
            raise ValueError(f"a column cannot be read as {self.read_as!r}")

    def of(self, table: Table) -> Table:
        """A table of this one feature."""
        source = table.select(find_columns([self.column], table.schema.names))
        column, cells = source.schema[0], source.cells[:, 0]
        if self.read_as is None or (self.read_as == NUMBER and column.kind == "numeric"):
            return source
        step = _STEPS.get(self.read_as) or TextFeatures((self.read_as.removeprefix(_HAS),))
        if np.isnan(cells).all():
            column = Column(column.name, "nominal")
        elif not (column.is_nominal or (column.kind == "date" and isinstance(step, SplitDate))):
            raise DataError(
                f"A saved segment reads {column.name!r} as {self.read_as!r}, but in these rows it "
                f"is a {column.kind} column. Give it as it was when the segment was found."
            )
        return _table_of(table, [step.apply(column, cells)[-1]])


def searchable(
    table: Table, erring: Mask, searched: Mask, time_column: str | None = None
) -> tuple[Table, list[Feature]]:
    """Without identifiers, and with the parts of dates and the words of text.

    Words are chosen by the errors, so by those of the ``searched`` rows alone. Of the
    ``time_column`` only the parts are kept, since later rows could confirm no range of it.
    """
    verdict = Column("verdict", "nominal", ("right", "wrong"))
    verdicts = Examples(table, verdict, erring.astype(np.int32), np.ones(len(table)))
    steps = TablePreparer(max_words=_MAX_WORDS)._fit_encoded(verdicts.take(searched)).steps_
    derived, features = [], []
    for column, planned, cells in zip(table.schema, steps, table.cells.T, strict=True):
        # A segment has to name its values: nobody else knows which of them count as rare.
        step = KEEP if isinstance(planned, GroupRare) else planned
        first = int(column.name == time_column and len(table.schema) > 1)
        derived += step.apply(column, cells)[first:]
        features += [Feature(column.name, name) for name in _readings(column, step)[first:]]
    if not derived:
        raise DataError(f"Segments need a column besides {time_column!r} and identifiers.")
    return _table_of(table, derived), features


def _readings(column: Column, step: Step) -> list[str | None]:
    """How each column that the step gives was read."""
    match step:
        case SplitDate(parts=parts):
            return [DATE, *parts]
        case TextFeatures(words=words):
            return [_LENGTH, *(_HAS + word for word in words)]
        case ReadTimes():
            return [_TIME]
        case ReadNumbers():
            return [NUMBER]
    return [{"numeric": NUMBER, "date": DATE}.get(column.kind)] * step.is_used


def _table_of(source: Table, derived: list[tuple[Column, Floats]]) -> Table:
    columns, cells = zip(*derived, strict=True)
    return Table(replace(source.schema, columns=columns), np.column_stack(cells))
