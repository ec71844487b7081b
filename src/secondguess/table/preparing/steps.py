"""What can be done with one column. Each step is plain data, and explains itself in a line."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import FEW_ROWS, Codes, Floats, Indices
from secondguess.runtime.errors import counted
from secondguess.table.blurring import blurred, blurred_dates
from secondguess.table.columns import by_row
from secondguess.table.schema import Column

NewColumns = list[tuple[Column, Floats]]


@dataclass(frozen=True)
class Step:
    """Leaves a column as it is. Subclasses do more."""

    # False for a step with no use for the values seen in training, which need not be saved.
    needs_values: ClassVar[bool] = True
    is_used: ClassVar[bool] = True

    def apply(self, column: Column, cells: Floats) -> NewColumns:
        """The columns that take this one's place. It may hold values unseen in training."""
        return [(column, cells)]

    def measure(self, column: Column, cells: Floats) -> tuple[Column, Floats]:
        """The column as one series to summarise: text that is read as numbers gives those."""
        return (column, cells) if self.needs_values else self.apply(column, cells)[0]

    def stand_in(self, column: Column, cells: Floats) -> tuple[Column, Floats]:
        """The least that a saved sample must hold of these cells, for ``apply`` to agree."""
        if self.needs_values or not column.is_nominal:
            return column, cells
        labels, rows = present_labels(column, cells)
        return replace(column, values=tuple(labels)), by_row(np.arange(len(labels)), rows)

    def blur(self, column: Column, cells: Floats, least: int) -> tuple[Column, Floats]:
        """Cells that are read much as these are, but for what under ``least`` rows share."""
        measure, numbers = self.measure(column, cells)
        if measure.is_nominal:
            return column, cells
        numbers = (blurred_dates if measure.kind == "date" else blurred)(numbers, least)
        if not column.is_nominal:
            return column, numbers
        codes, distinct = pd.factorize(numbers, sort=True)
        return with_texts(column, [self.spell(x) for x in distinct.tolist()], codes)

    def spell(self, number: float) -> str:
        """A text that ``measure`` reads as this number."""
        return repr(number)

    def known(self, column: Column) -> Column:
        """With only the values that a fitted model needs, and so that its file may hold."""
        return column if self.needs_values else replace(column, values=())

    def explain(self, name: str) -> str:
        return ""


KEEP = Step()


@dataclass(frozen=True)
class Drop(Step):
    needs_values = False
    is_used = False

    reason: str

    def apply(self, column: Column, cells: Floats) -> NewColumns:
        return []

    def stand_in(self, column: Column, cells: Floats) -> tuple[Column, Floats]:
        return replace(column, values=()), np.full(len(cells), np.nan)

    def explain(self, name: str) -> str:
        return f"Dropped {name!r}: {self.reason}."


DROP_AS_ASKED = Drop("as asked")


@dataclass(frozen=True)
class GroupRare(Step):
    """``grouped`` lists the common values, and last the one that stands for all others."""

    grouped: Column
    n_rare: int
    min_frequency: int

    def apply(self, column: Column, cells: Floats) -> NewColumns:
        labels, rows = present_labels(column, cells)
        codes = self.grouped.codes_of(labels)
        codes[codes < 0] = len(self.grouped.values) - 1
        return [(self.grouped, by_row(codes, rows))]

    def known(self, column: Column) -> Column:
        return replace(column, values=self.grouped.values[:-1])

    def explain(self, name: str) -> str:
        if len(self.grouped.values) == 1:
            return f"Kept only whether {name!r} has a value: none has {self.min_frequency} rows."
        return (
            f"Grouped {counted(self.n_rare, 'value')} of {name!r} with under {self.min_frequency} "
            f"rows as {self.grouped.values[-1]!r}, and kept {len(self.grouped.values) - 1:,}."
        )


def group_others(common: Column, n_rare: int = 0, min_frequency: int = 0) -> GroupRare:
    """The step that leaves the values of ``common``, and makes one of all others."""
    values = (*common.values, common.unused_label("rare"))
    return GroupRare(Column(common.name, "nominal", values), n_rare, min_frequency)


@dataclass(frozen=True)
class ReadNumbers(Step):
    needs_values = False

    def apply(self, column: Column, cells: Floats) -> NewColumns:
        labels, rows = present_labels(column, cells)
        return [(Column(column.name), by_row(label_numbers(labels), rows))]

    def explain(self, name: str) -> str:
        return f"Read the text of {name!r} as numbers, and anything else in it as missing values."


def present_labels(column: Column, cells: Floats) -> tuple[list[Any], Codes]:
    """The values that these rows hold, and each row's position among them (-1 if missing)."""
    if len(cells) > FEW_ROWS:
        rows, codes = pd.factorize(cells, sort=True)
    else:
        codes = np.unique(cells[~np.isnan(cells)])
        rows = np.where(np.isnan(cells), -1, codes.searchsorted(cells))
    return [column.values[int(code)] for code in codes], rows.astype(np.int32)


def with_texts(column: Column, texts: list[str], rows: Codes | Indices) -> tuple[Column, Floats]:
    """The column of these texts, which may repeat, from each row's position among them."""
    codes, distinct = pd.factorize(np.array(texts, object), sort=True)
    return replace(column, values=tuple(distinct)), by_row(codes, rows)


def label_numbers(labels: list[Any]) -> Floats:
    """NaN where a label is no finite number."""
    texts = np.fromiter(map(str, labels), object, len(labels))
    numbers = pd.to_numeric(texts, errors="coerce").astype(np.float64)
    return np.where(np.isfinite(numbers), numbers, np.nan)
