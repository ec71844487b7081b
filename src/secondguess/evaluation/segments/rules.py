"""A segment's conditions as plain data, which hold on any table that has their columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from secondguess.ensembles.rectifier.assorters import column_labels
from secondguess.evaluation.segments.features import DATE, Feature
from secondguess.learners.trees.conjunctions import Among
from secondguess.learners.trees.rules import Condition
from secondguess.runtime.arrays import Mask
from secondguess.table.schema import Column
from secondguess.table.table import Table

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
