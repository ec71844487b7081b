"""The encoded rows inside a graph: what a Table is to a learner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from secondguess.core.model import TableModel
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.errors import DataError, listing
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.tensor import Tensor
from secondguess.table.schema import Column, Schema, find_columns

Positions = Sequence[int] | Indices


@dataclass(frozen=True, eq=False)
class Rows:
    """Doubles of shape (rows, columns), in which a category is its code and NaN is missing.

    As in a Table, unseen values come after the known ones until ``conform`` makes them missing.
    """

    schema: Schema
    cells: Tensor

    def codes(self, positions: Positions) -> Tensor:
        """Nominal columns as integers of shape (rows, positions), with -1 if missing."""
        return ops.fill_missing(self.cells[:, positions], -1).astype(np.int64)

    def repeat(self, values: Any) -> Tensor:
        """The same values for every row."""
        first = self.cells[:, 0]
        return ops.take(np.asarray(values)[None], first < first)

    def select(self, positions: Positions) -> "Rows":
        columns = tuple(self.schema[position] for position in positions)
        return Rows(replace(self.schema, columns=columns), self.cells[:, positions])

    def matching(self, model: TableModel) -> "Rows":
        """The twin of ``model._encode``, for a model that was fitted on another table."""
        wanted, used = model.schema_, model._used_positions()
        sources = np.array(used)
        if wanted.matches_by_name(self.schema.labels):
            sources[:] = find_columns([wanted[at].name for at in used], self.schema.names)
        return self.select(sources).among(wanted, used)

    def among(self, schema: Schema, positions: Positions) -> "Rows":
        """As the columns at these positions of a wider table, whose other cells are missing."""
        if len(positions) == len(schema):
            return self
        sources = np.full(len(schema), len(positions))
        sources[positions] = np.arange(len(positions))
        ours = dict(zip(positions, self.schema, strict=True))
        columns = [ours.get(at, column) for at, column in enumerate(schema)]
        cells = ops.concatenate([self.cells, self.cells[:, :1] * np.nan])[:, sources]
        return Rows(replace(schema, columns=tuple(columns)), cells)

    def with_columns(self, columns: Sequence[Column], cells: Tensor) -> "Rows":
        schema = replace(self.schema, columns=(*self.schema, *columns))
        return Rows(schema, ops.concatenate([self.cells, cells.astype(np.float64)]))

    def conform(self, schema: Schema) -> "Rows":
        """Recode to a Schema of the same columns. A value that it lacks becomes missing."""
        new_codes = {}
        for position, (ours, theirs) in enumerate(zip(self.schema, schema, strict=True)):
            if ours.values != theirs.values:
                codes = theirs.codes_of(ours.values)
                new_codes[position] = np.where(codes < 0, np.nan, codes)
        return Rows(schema, self.recoded(new_codes))

    def recoded(self, new_codes: Mapping[int, Floats]) -> Tensor:
        """The cells, with each code replaced in the nominal columns at these positions."""
        if not new_codes:
            return self.cells
        if mixed := [self.schema[x].name for x in new_codes if not self.schema[x].is_nominal]:
            raise DataError(
                f"One part of the model reads the text of {listing(mixed)} as dates or numbers, "
                "and another as categories, so no one input serves both. Read the table with "
                "read_table, or convert the text yourself, and fit the model again."
            )
        positions, tables = list(new_codes), [np.append(x, np.nan) for x in new_codes.values()]
        return self.replaced(positions, ops.look_up(tables, self.codes(positions)))

    def replaced(self, positions: Positions, columns: Tensor) -> Tensor:
        """The cells, with other columns at these positions."""
        sources = np.arange(len(self.schema))
        sources[positions] = len(sources) + np.arange(len(positions))
        return ops.concatenate([self.cells, columns])[:, sources]
