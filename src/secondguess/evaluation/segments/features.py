"""The columns that a segment may use, and its conditions as plain data that hold on any table."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from secondguess.evaluation.segments.phrases import Symptom, erring_phrases, with_phrases
from secondguess.external.models import column_labels
from secondguess.learners.trees.rules import Among, Condition
from secondguess.runtime.arrays import Codes, Floats, Mask
from secondguess.runtime.errors import DataError
from secondguess.table.examples import are_people
from secondguess.table.preparing.dates import ReadTimes, SplitDate
from secondguess.table.preparing.planning import is_identifier_name
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import (
    KEEP,
    Drop,
    GroupRare,
    ReadNumbers,
    Step,
    present_labels,
)
from secondguess.table.preparing.text import TextFeatures
from secondguess.table.schema import Column, find_columns
from secondguess.table.table import Table
from secondguess.table.text.words import typical_pieces

NUMBER, DATE = "number", "date"
# Older segments have a word by ``_HAS``, which splits texts more simply.
_TIME, _LENGTH, _HAS, _SAYS = "time of day", "length", "has ", "says "
# The last column that each step gives is the one wanted.
_STEPS: dict[str, Step] = {
    NUMBER: ReadNumbers(),
    DATE: SplitDate(()),
    _TIME: ReadTimes(),
    _LENGTH: TextFeatures(()),
    **{part: SplitDate((part,)) for part in ("month", "day", "weekday", "hour")},
}


@dataclass(frozen=True)
class Feature:
    """A column of the user's as it is, or else read as a number, a date, a month and so on."""

    column: str
    read_as: str | None = None

    def __post_init__(self) -> None:
        if not (self.read_as in (None, *_STEPS) or str(self.read_as).startswith((_HAS, _SAYS))):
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
        if self.read_as.startswith(_SAYS):
            return _table_of(table, with_phrases(column, cells, [self.read_as.removeprefix(_SAYS)]))
        return _table_of(table, [step.apply(column, cells)[-1]])


def searchable(
    table: Table,
    symptoms: list[Symptom],
    searched: Mask,
    groups: Codes | None = None,
    time_column: str | None = None,
) -> tuple[Table, list[Feature]]:
    """Without identifiers, and with the parts of dates and the words of text.

    Words are chosen by the errors, so by those of the ``searched`` rows alone. Of the
    ``time_column`` only the parts are kept, since later rows could confirm no range of it.
    """
    steps = TablePreparer(max_words=0)._plan(table.take(searched), None).steps_
    symptoms = [(made[searched], chances[searched]) for made, chances in symptoms]
    people = groups[searched] if groups is not None and are_people(groups) else None
    derived, features = [], []
    for column, planned, cells in zip(table.schema, steps, table.cells.T, strict=True):
        # A segment has to name its values: nobody else knows which of them count as rare.
        step = KEEP if isinstance(planned, GroupRare) else planned
        first = int(column.name == time_column and len(table.schema) > 1)
        derived += step.apply(column, cells)[first:]
        features += [Feature(column.name, name) for name in _readings(column, step)[first:]]
        if _has_words(column, cells, planned):
            phrases = erring_phrases(column, cells[searched], symptoms, people)
            derived += with_phrases(column, cells, phrases)
            features += [Feature(column.name, _SAYS + phrase) for phrase in phrases]
            if isinstance(step, Drop):  # So that short texts with no such word can be audited too.
                derived.append(_STEPS[_LENGTH].measure(column, cells))
                features.append(Feature(column.name, _LENGTH))
    if not derived:
        raise DataError(f"Segments need a column besides {time_column!r} and identifiers.")
    return _table_of(table, derived), features


def _has_words(column: Column, cells: Floats, step: Step) -> bool:
    """Prose does, and so do titles and names of which many are rare."""
    if not isinstance(step, GroupRare | Drop) or not column.holds_text:
        return isinstance(step, TextFeatures)
    labels = present_labels(column, cells)[0]
    return len(labels) > 1 and typical_pieces(labels) >= 2 and not is_identifier_name(column.name)


def _readings(column: Column, step: Step) -> list[str | None]:
    """How each column that the step gives was read."""
    match step:
        case SplitDate(parts=parts):
            return [DATE, *parts]
        case TextFeatures():
            return [_LENGTH]
        case ReadTimes():
            return [_TIME]
        case ReadNumbers():
            return [NUMBER]
    return [{"numeric": NUMBER, "date": DATE}.get(column.kind)] * step.is_used


def _table_of(source: Table, derived: list[tuple[Column, Floats]]) -> Table:
    columns, cells = zip(*derived, strict=True)
    return Table(replace(source.schema, columns=columns), np.column_stack(cells))


_TESTS = {"above", "at_most", "in", "not_in"}


@dataclass(frozen=True)
class PlainCondition:
    """A feature lies in a range; or is one of some ``values``, of which None is missing."""

    feature: Feature
    above: float = -np.inf
    at_most: float = np.inf
    values: tuple[Any, ...] | None = None
    negated: bool = False

    def mask(self, table: Table) -> Mask:
        alone = self.feature.of(table)
        cells = alone.cells[:, 0]
        if self.values is None:
            return (cells > self.above) & (cells <= self.at_most)
        named = tuple(value for value in self.values if value is not None)
        if self.feature.read_as is None:
            labels, rows = column_labels(alone, 0)
            is_named = np.append(Column("", "nominal", named).codes_of(labels) >= 0, False)[rows]
        else:
            is_named = np.isin(cells, named)
        return (is_named | (np.isnan(cells) & (None in self.values))) != self.negated

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """The reverse of ``as_record``. A bad record raises KeyError, TypeError or ValueError."""
        tests = record.keys() - {"column", "read_as"}
        is_range = tests <= {"above", "at_most"}
        if not tests or not tests <= _TESTS or (len(tests) > 1 and not is_range):
            raise ValueError(f"a condition needs a range, in or not_in, but has {sorted(tests)}")
        read_as = record.get("read_as", "number" if is_range else None)
        feature = Feature(str(record["column"]), read_as and str(read_as))

        def cell(value: Any) -> Any:
            if value is None or read_as is None:
                return value
            return float(np.datetime64(value, "us").astype(int) / 1e6 if read_as == DATE else value)

        if is_range:
            ends = {end: float(cell(record[end])) for end in tests}
            return cls(feature, ends.get("above", -np.inf), ends.get("at_most", np.inf))
        values = record[tests.pop()]
        if not isinstance(values, list) or any(isinstance(x, list | dict) for x in values):
            raise ValueError("in and not_in take a list of values")
        return cls(feature, values=tuple(map(cell, values)), negated="not_in" in record)


def as_record(condition: Condition | Among, features: list[Feature]) -> dict[str, Any]:
    """For JSON, with categories by their labels and dates in ISO 8601."""
    feature, column = features[condition.position], condition.column

    def value(cell: float) -> Any:
        if np.isnan(cell):
            return None
        if column.is_nominal:
            label = column.values[int(cell)]
            return label if isinstance(label, str | int | float) else str(label)
        if feature.read_as == DATE:
            return np.datetime_as_string(np.datetime64(round(cell * 1e6), "us"), "auto").item()
        return int(cell) if cell.is_integer() else cell

    record: dict[str, Any] = {"column": feature.column}
    if feature.read_as is not None:
        record["read_as"] = feature.read_as
    if isinstance(condition, Among):
        return record | {"not_in" if condition.negated else "in": list(map(value, condition.cells))}
    ends = {"above": condition.above, "at_most": condition.at_most}
    return record | {name: value(end) for name, end in ends.items() if np.isfinite(end)}
