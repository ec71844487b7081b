"""The rows to answer, encoded batch by batch."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from secondguess.core.model import TableModel
from secondguess.io.datasets import Input, Names, ReadOptions
from secondguess.io.outputs import unused_name
from secondguess.io.settings import read_spec
from secondguess.io.weight_columns import SAMPLING_WEIGHT
from secondguess.table.few_rows import FewRows, few_rows
from secondguess.table.frames import is_one_row
from secondguess.table.table import Table


class Batch(NamedTuple):
    table: Table
    index: pd.Index
    kept: pd.DataFrame | None = None

    def frame(self, columns: dict[str, Any]) -> pd.DataFrame:
        """The kept columns, and then these."""
        if self.kept is None:
            return pd.DataFrame(columns, self.index, copy=False)
        return self.kept.assign(**{unused_name(name, self.kept): x for name, x in columns.items()})


def encoded_batches(
    model: TableModel, X: Any, keep: Names, reading: ReadOptions
) -> Iterator[Batch]:
    few = few_rows(X) if keep is None and not reading else None
    if few and _need_no_reading(few, model):
        table = model._encode(few)
        yield Batch(table, X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(table)))
        return
    X = [X] if is_one_row(X) else X
    if isinstance(X, list) and X and all(isinstance(row, dict) for row in X):
        X = pd.DataFrame(X)  # So that a kept identifier stays a whole number.
    # Classes are not read as dates even if they are, since a placeholder for one is no fault.
    spec = replace(read_spec(model), target=model.target_)
    for batch in Input(X, None, reading).batches_like(spec, needs_target=False, keep=keep):
        yield Batch(model._encode(batch.X), batch.kept.index, batch.kept)


def _need_no_reading(rows: FewRows, model: TableModel) -> bool:
    """Whether reading them as the training file was read could neither change nor refuse them."""
    needed, cells = model._needed_columns(), dict(zip(rows.labels, rows.cells, strict=True))
    if not needed.named or model.conventions_.missing or SAMPLING_WEIGHT in cells:
        return False
    if not cells.keys() >= set(needed.names):
        return False
    numeric = (cells[column.name] for column in needed if column.kind == "numeric")
    return not any(isinstance(cell, str) for column in numeric for cell in column)
