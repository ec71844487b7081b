"""What a table holds, and what in it may mislead a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from secondguess.core.fingerprint import row_hashes
from secondguess.core.targets import check_target
from secondguess.evaluation.leaks import Leak, find_leaks
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples, label_table
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import Column
from secondguess.table.table import Table

_VALUES_SHOWN = 4


@dataclass(frozen=True)
class ColumnSummary:
    """``span`` is the least, median and greatest number; ``commonest`` counts the top values."""

    column: Column
    gaps: int
    distinct: int
    span: tuple[float, ...] = ()
    commonest: tuple[tuple[Any, int], ...] = ()


@dataclass(frozen=True, eq=False)
class Inspection:
    """``examples`` is None where the target cannot be classified, and ``refusal`` says why.

    ``n_repeats`` counts rows equal to an earlier one in the columns that a model would use, and
    ``n_conflicts`` the rows among such twins that their commonest class does not fit.
    """

    n_rows: int
    columns: list[ColumnSummary]
    decisions: list[str]
    n_repeats: int
    examples: Examples | None = None
    refusal: str | None = None
    n_conflicts: int = 0
    leaks: tuple[Leak, ...] = ()


def inspect_table(X: Any, y: Any, weights: Any, preparer: TablePreparer | None) -> Inspection:
    table = encode(X)
    columns = list(map(_summarise, table.schema, table.cells.T))
    try:
        examples = label_table(table, y, weights)
        check_target(examples)
    except DataError as error:
        decisions = [] if preparer is None else preparer.fit(X).describe().splitlines()
        n_repeats = _count_repeats(_used(table, preparer))
        return Inspection(len(table), columns, decisions, n_repeats, refusal=str(error))

    decisions = [] if preparer is None else preparer._fit_encoded(examples).describe().splitlines()
    used = examples.with_table(_used(examples.table, preparer))
    return Inspection(
        len(table),
        columns,
        decisions,
        _count_repeats(_used(table, preparer)),
        examples,
        n_conflicts=_count_conflicts(used),
        leaks=tuple(find_leaks(used)),
    )


def _used(table: Table, preparer: TablePreparer | None) -> Table:
    return table if preparer is None else table.select(preparer._used_positions())


def _summarise(column: Column, cells: Floats) -> ColumnSummary:
    known = cells[~np.isnan(cells)]
    values, counts = np.unique(known, return_counts=True)
    figures = column, len(cells) - len(known), len(values)
    if not len(known):
        return ColumnSummary(*figures)
    if not column.is_nominal:
        return ColumnSummary(*figures, span=(values[0], float(np.median(known)), values[-1]))
    top = np.argsort(-counts, kind="stable")[:_VALUES_SHOWN]
    commonest = tuple((column.values[int(values[i])], int(counts[i])) for i in top)
    return ColumnSummary(*figures, commonest=commonest)


def _count_repeats(table: Table) -> int:
    return len(table) - len(np.unique(row_hashes(table)))


def _count_conflicts(examples: Examples) -> int:
    kinds, kind = np.unique(row_hashes(examples.table), return_inverse=True)
    pairs, counts = np.unique(kind * examples.n_classes + examples.y, return_counts=True)
    agreeing = np.zeros(len(kinds), np.int64)
    np.maximum.at(agreeing, pairs // examples.n_classes, counts)
    return len(examples) - int(agreeing.sum())
