"""What a table holds, and what in it may mislead a model."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from secondguess.core.estimators.profile import row_hashes
from secondguess.core.splitting.copies import find_copies
from secondguess.core.targets import as_numbers, check_target, decide_kind
from secondguess.evaluation.leaks import find_leaks
from secondguess.evaluation.split_checks.run import check_splits
from secondguess.io.datasets import Input, Names, ReadOptions
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples, label_table
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.workflows.inspect.result import ColumnFigures, Inspection
from secondguess.workflows.options import make_preparer, stated_kind

_VALUES_SHOWN = 4


def inspect(
    X: Any,
    y: Any = None,
    *,
    drop: Names = None,
    as_is: Names = None,
    text: Names = None,
    prepare: bool = True,
    **reading: Unpack[ReadOptions],
) -> Inspection:
    """Summarise a table's columns and target, and point out copies, leaks, groups and drift.

    Parameters
    ----------
    X, y, drop, as_is, text, prepare, reading
        As for ``train``.
    """
    data = Input(X, y, reading, drop).read()
    preparer, table = make_preparer(y, drop, as_is, text, prepare), encode(data.X)
    columns = list(map(_summarise, table.schema, table.cells.T))
    try:
        numeric = decide_kind(data.y, stated_kind(data.y, reading))
        values = as_numbers(data.y) if numeric else data.y
        examples = label_table(table, values, data.weights, numeric=numeric)
        check_target(examples)
    except DataError as error:
        decisions = [] if preparer is None else preparer.fit(data.X).describe().splitlines()
        n_repeats = _count_repeats(_used(table, preparer))
        return Inspection(len(table), columns, decisions, n_repeats, _refusal=error.args[0])

    decisions = [] if preparer is None else preparer._fit_encoded(examples).describe().splitlines()
    used = examples.with_table(_used(examples.table, preparer))
    # Without a preparer too, identifiers do not make rows differ.
    preparer_for_checks = preparer or TablePreparer()
    copies = find_copies(examples.table, preparer_for_checks)
    return Inspection(
        len(table),
        columns,
        decisions,
        _count_repeats(_used(table, preparer)),
        examples,
        _n_conflicts=_count_conflicts(used),
        _leaks=tuple(find_leaks(replace(used, groups=copies))),
        _has_copies=copies is not None,
        _split_warnings=tuple(check_splits(replace(examples, groups=copies), preparer_for_checks)),
    )


def _used(table: Table, preparer: TablePreparer | None) -> Table:
    return table if preparer is None else table.select(preparer._used_positions())


def _summarise(column: Column, cells: Floats) -> ColumnFigures:
    known = cells[~np.isnan(cells)]
    values, counts = np.unique(known, return_counts=True)
    figures = column, len(cells) - len(known), len(values)
    if not len(known):
        return ColumnFigures(*figures)
    if not column.is_nominal:
        median = 2 * float(np.median(known / 2))  # The two middle numbers' sum may overflow.
        return ColumnFigures(*figures, span=(values[0], median, values[-1]))
    top = np.argsort(-counts, kind="stable")[:_VALUES_SHOWN]
    commonest = tuple((column.values[int(values[i])], int(counts[i])) for i in top)
    return ColumnFigures(*figures, commonest=commonest)


def _count_repeats(table: Table) -> int:
    return len(table) - len(np.unique(row_hashes(table)))


def _count_conflicts(examples: Examples) -> int:
    kinds, kind = np.unique(row_hashes(examples.table), return_inverse=True)
    targets, target = np.unique(examples.y, return_inverse=True)
    pairs, counts = np.unique(kind * len(targets) + target, return_counts=True)
    agreeing = np.zeros(len(kinds), np.int64)
    np.maximum.at(agreeing, pairs // len(targets), counts)
    return len(examples) - int(agreeing.sum())
