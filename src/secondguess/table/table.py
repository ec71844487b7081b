"""The encoded table that every learner works on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from secondguess.runtime.arrays import Codes, Floats, Indices, Mask, for_kernels
from secondguess.table.schema import Column, Schema
from secondguess.table.temporal import as_moments


@dataclass(frozen=True, eq=False)
class Table:
    """Cells of shape (rows, columns), with the Schema that gives them meaning.

    A nominal cell holds its value's position in the column's values, or NaN if missing. The cells
    are always writable, C-ordered float64, so that each kernel compiles once; but they may be the
    user's own array, so nothing writes to them.
    """

    schema: Schema
    cells: Floats

    def __post_init__(self) -> None:
        object.__setattr__(self, "cells", for_kernels(self.cells))

    def __len__(self) -> int:
        return len(self.cells)

    def codes(self, position: int | np.integer) -> Codes:
        """A nominal column as integers, with -1 if missing."""
        return np.fmax(self.cells[:, position], -1).astype(np.int32)

    def value_counts(self, position: int | np.integer, weights: Floats | None = None) -> Any:
        """The number of rows, or their weight, that each value of a nominal column has."""
        return np.bincount(
            self.codes(position) + 1, weights, len(self.schema[position].values) + 1
        )[1:]

    def take(self, rows: Indices | Mask | slice) -> "Table":
        return Table(self.schema, self.cells[rows])

    def select(self, positions: Sequence[int] | Indices) -> "Table":
        columns = tuple(self.schema[position] for position in positions)
        cells = self.cells.take(np.asarray(positions, dtype=np.intp), axis=1)
        return Table(replace(self.schema, columns=columns), cells)

    def without(self, positions: Sequence[int]) -> "Table":
        return self.select(np.delete(np.arange(len(self.schema)), positions)) if positions else self

    def with_columns(self, columns: Sequence[Column], cells: ArrayLike) -> "Table":
        """This table with more columns on its right."""
        schema = replace(self.schema, columns=(*self.schema, *columns))
        return Table(schema, np.column_stack([self.cells, cells]))

    def with_values(self, position: int, values: Iterable[Any], codes: Codes | Indices) -> "Table":
        """With other values in a nominal column, and each row's code among them or -1."""
        columns, cells = list(self.schema), self.cells.copy()
        columns[position] = replace(columns[position], values=tuple(values), declared=False)
        cells[:, position] = np.where(codes < 0, np.nan, codes)
        return Table(replace(self.schema, columns=tuple(columns)), cells)

    def conform(self, schema: Schema) -> "Table":
        """Recode to a Schema of the same columns. A value that it lacks becomes missing."""
        if schema is self.schema:
            return self
        cells = self.cells
        for position, (ours, theirs) in enumerate(zip(self.schema, schema, strict=True)):
            if ours is theirs:
                continue
            same_values = ours.values is theirs.values or ours.values == theirs.values
            if same_values and ours.is_nominal == theirs.is_nominal:
                continue
            if cells is self.cells:
                cells = cells.copy()
            recoded = np.append(theirs.codes_of(ours.values), -1)
            codes = self.codes(position) if ours.is_nominal else -1
            cells[:, position] = np.where(recoded < 0, np.nan, recoded)[codes]
        return Table(schema, cells)

    def narrowed(self) -> "Table":
        """Without the undeclared values that only other rows have, as if encoded on its own."""
        columns = list(self.schema)
        for position, column in enumerate(columns):
            if column.is_nominal and not column.declared:
                seen = np.unique(self.codes(position))
                values = tuple(column.values[code] for code in seen[seen >= 0])
                columns[position] = replace(column, values=values)
        return self.conform(replace(self.schema, columns=tuple(columns)))

    def to_frame(self) -> pd.DataFrame:
        """The table decoded to a DataFrame. Declared values give categoricals."""
        frame = pd.DataFrame(
            {position: self._decode(position) for position in range(len(self.schema))},
            index=pd.RangeIndex(len(self)),
        )
        return frame.set_axis(self.schema.labels, axis=1)

    def _decode(self, position: int) -> Any:
        column, cells = self.schema[position], self.cells[:, position]
        if column.kind == "numeric":
            return cells
        if column.kind == "date":
            return as_moments(cells, column.time_zone)
        codes = self.codes(position)
        if column.declared:
            return pd.Categorical.from_codes(codes, list(column.values))
        return pd.Series(np.array([*column.values, np.nan], dtype=object)[codes]).infer_objects()


@dataclass(frozen=True, eq=False)
class PreparedTable(Table):
    """Prepared rows that carry their ``original`` columns, for a member that takes those."""

    original: Table

    def take(self, rows: Indices | Mask | slice) -> Table:
        return PreparedTable(self.schema, self.cells[rows], self.original.take(rows))

    def without(self, positions: Sequence[int]) -> Table:
        rest = super().without(positions)
        return PreparedTable(rest.schema, rest.cells, self.original)

    def conform(self, schema: Schema) -> Table:
        return PreparedTable(schema, super().conform(schema).cells, self.original)


def original_of(table: Table) -> Table:
    return table.original if isinstance(table, PreparedTable) else table
