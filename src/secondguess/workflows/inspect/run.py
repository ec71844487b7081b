"""What a table holds, what in it may mislead a model, and the report on that."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from secondguess.core.estimators.profile import row_hashes
from secondguess.core.estimators.text_scoring import plan_for_learner
from secondguess.core.splitting.copies import find_copies
from secondguess.core.targets import as_numbers, check_target, decide_kind
from secondguess.evaluation.leaks import Leak, find_leaks
from secondguess.evaluation.split_checks.run import SplitWarning, check_splits
from secondguess.io.datasets import Input, Names, ReadOptions
from secondguess.io.feature_plan import FeaturePlan
from secondguess.related.declaring import main_time
from secondguess.related.tables import RelatedTables
from secondguess.report.document import Cell, Document, Grid, Part
from secondguess.report.numbers import in_words
from secondguess.report.related import related_facts, related_parts
from secondguess.report.result import Result
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, OptionError, counted
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples, label_table
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.text import TextFeatures
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.workflows.inspect.distribution import Distribution
from secondguess.workflows.options import make_preparer, stated_kind
from secondguess.workflows.related_features import inspect_links

if TYPE_CHECKING:
    pass


@dataclass(frozen=True)
class ColumnFigures:
    """``span`` is the least, median and greatest number; ``commonest`` counts the top values."""

    column: Column
    missing: int
    distinct: int
    span: tuple[float, ...] = ()
    commonest: tuple[tuple[Any, int], ...] = ()
    is_text: bool = False

    @property
    def kind(self) -> str:
        return "text" if self.is_text else self.column.kind


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Result):
    """What ``inspect`` found. ``to_frame`` has a row for each column."""

    _n_rows: int
    _columns: list[ColumnFigures]
    _decisions: list[str]
    # Rows equal to an earlier one in the columns that a model would use.
    _n_repeats: int
    # None where the target cannot be predicted, and ``refusal`` says why.
    _examples: Examples | None = None
    _refusal: str | None = None
    # Duplicates whose target is not the commonest among their copies.
    _n_conflicts: int = 0
    _leaks: tuple[Leak, ...] = ()
    # Whether the repeats are more than chance explains.
    _has_copies: bool = False
    _split_warnings: tuple[SplitWarning, ...] = ()
    _links: FeaturePlan | None = None

    @property
    def _distribution(self) -> Distribution | None:
        if self._examples is None or not self._examples.is_numeric:
            return None
        return Distribution(self._examples.target.name, self._examples.y)

    def _document(self) -> Document:
        return inspection_document(self)


_KINDS = {"numeric": "numbers", "nominal": "categories", "date": "dates", "text": "text"}
_LONGEST_VALUE = 24
_CLASSES_SHOWN = 30
_RARE_CLASS = 0.1


def inspection_document(inspection: Inspection) -> Document:
    examples = inspection._examples
    evidence: list[Part] = [_columns_grid(inspection), *related_parts(inspection._links)]
    facts: dict[str, Any] = {
        "rows": inspection._n_rows,
        "repeated_rows": inspection._n_repeats,
        "leaks": [leak.column for leak in inspection._leaks],
        "has_copies": inspection._has_copies,
        **related_facts(inspection._links),
        "split_warnings": [warning.facts() for warning in inspection._split_warnings],
    }
    if distribution := inspection._distribution:
        evidence += distribution.evidence()
        facts |= {"target": distribution.name, **distribution.facts()}
    elif examples is not None:
        evidence.append(_classes_grid(examples))
        facts |= {"target": examples.target.name, "classes": _class_sizes(examples)}
    records = pd.DataFrame(
        {"column": s.column.name, "kind": s.kind, "gaps": s.missing, "distinct": s.distinct}
        | {"values": _values(s, inspection._n_rows)}
        for s in inspection._columns
    )
    return Document(_finding(inspection), evidence, _notes(inspection), records, facts)


def _finding(inspection: Inspection) -> str:
    size = f"{counted(inspection._n_rows, 'row')} and {counted(len(inspection._columns), 'column')}"
    if (examples := inspection._examples) is None:
        return f"{size} besides the target. {inspection._refusal}"
    if distribution := inspection._distribution:
        finding = f"{size}, to predict the number {distribution.name!r}."
        if n_outliers := len(distribution.outliers):
            finding += f" It has {counted(n_outliers, 'outlier')}."
    else:
        n_classes = np.count_nonzero(examples.class_totals)
        finding = f"{size}, to tell {n_classes:,} classes of {examples.target.name!r}."
    if names := [repr(leak.column) for leak in inspection._leaks]:
        finding += f" {in_words(names)} may give the target away."
    if flags := [warning.flag for warning in inspection._split_warnings]:
        finding += f" Scores may be too hopeful without {' or '.join(flags)}."
    return finding


def _columns_grid(inspection: Inspection) -> Grid:
    rows = [
        [
            Cell(summary.column.name),
            Cell(_KINDS[summary.kind]),
            Cell(_values(summary, inspection._n_rows)),
            Cell(f"{summary.distinct:,}"),
            Cell(f"{summary.missing:,}", "plain" if summary.missing else "faint"),
        ]
        for summary in inspection._columns
    ]
    return Grid(["column", "kind", "values", "distinct", "missing"], rows, n_labels=3)


def _values(summary: ColumnFigures, n_rows: int) -> str:
    if summary.span:
        least, median, greatest = map(summary.column.spell, summary.span)
        return f"{least} to {greatest}, median {median}"
    # Shares too small to print would say nothing, and one such value shows the kind.
    shown = [
        f"{_short(value)} {count / n_rows:.0%}" if count >= 0.005 * n_rows else _short(value)
        for position, (value, count) in enumerate(summary.commonest)
        if position == 0 or count >= 0.005 * n_rows
    ]
    return ", ".join(shown + ["…"] * (len(shown) < summary.distinct))


def _short(value: object) -> str:
    text = str(value)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 1] + "…"


def _class_sizes(examples: Examples) -> dict[str, int]:
    sizes = np.bincount(examples.y)
    order = np.argsort(-sizes, kind="stable")
    return {examples.target.spell(code): int(sizes[code]) for code in order if sizes[code]}


def _classes_grid(examples: Examples) -> Grid:
    sizes = list(_class_sizes(examples).items())
    if len(rest := sizes[_CLASSES_SHOWN:]) > 1:
        sizes[_CLASSES_SHOWN:] = [(f"{len(rest):,} others", sum(size for _, size in rest))]
    rows = [
        [Cell(name), Cell(f"{size:,}"), Cell(f"{size / len(examples):.1%}")] for name, size in sizes
    ]
    return Grid([examples.target.name, "rows", "share"], rows)


def _notes(inspection: Inspection) -> list[str]:
    notes = [f"Warning: {each}" for each in (*inspection._leaks, *inspection._split_warnings)]
    if inspection._n_repeats:
        noun = "target" if inspection._distribution else "class"
        conflicts = f", and {inspection._n_conflicts:,} with another {noun}"
        notes.append(
            f"Duplicates: {counted(inspection._n_repeats, 'row')} the same as an earlier one in "
            f"every column that a model would use{conflicts if inspection._n_conflicts else ''}."
        )
        if inspection._has_copies:
            notes[-1] += " That is more than chance explains, so copies will stay in one fold."
    elif inspection._has_copies:
        notes.append("Many rows differ only by a few words of a text, and will stay in one fold.")
    else:
        notes.append("No row duplicates another.")
    if distribution := inspection._distribution:
        notes += distribution.notes()
    elif inspection._examples is not None:
        sizes = _class_sizes(inspection._examples)
        if len(sizes) == 2 and min(sizes.values()) < _RARE_CLASS * len(inspection._examples):
            notes.append(
                f"{list(sizes)[-1]!r} is rare, so accuracy says little. To catch more of it, "
                "train with --threshold f1 or --costs."
            )
    return notes + [f"In training: {line}" for line in inspection._decisions]


_VALUES_SHOWN = 4


def inspect(
    X: Any,
    y: Any = None,
    *,
    related: Any = None,
    time: str | None = None,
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
    related : dict or path, optional
        As for ``train``. The links are shown, and their lookups checked for leaks.
    time : column name, optional
        When each row is predicted, for related tables that have times.
    """
    tables = RelatedTables.of(related, time=main_time(time, related))
    if tables is None and time is not None:
        raise OptionError("Here --time is for related tables. Add --related, or leave it out.")
    given = Input(X, y, reading, drop, related=tables)
    data, links, leaks = given.read(), None, list[Leak]()
    if tables is not None:
        links, leaks = inspect_links(given, data, tables, stated_kind(data.y, reading))
    preparer, table = make_preparer(y, drop, as_is, text, prepare), encode(data.X)
    columns = list(map(_summarise, table.schema, table.cells.T))
    try:
        numeric = decide_kind(data.y, stated_kind(data.y, reading))
        values = as_numbers(data.y) if numeric else data.y
        examples = label_table(table, values, data.weights, numeric=numeric)
        check_target(examples)
    except DataError as error:
        decisions = [] if preparer is None else preparer.fit(data.X).describe().splitlines()
        n_repeats, columns = _count_repeats(_used(table, preparer)), _with_text(columns, preparer)
        return Inspection(
            len(table), columns, decisions, n_repeats, _refusal=error.args[0], _links=links
        )

    preparer = preparer and plan_for_learner(preparer, examples)
    decisions = [] if preparer is None else preparer.describe().splitlines()
    used = examples.with_table(_used(examples.table, preparer))
    # Without a preparer too, identifiers do not make rows differ.
    preparer_for_checks = preparer or TablePreparer()
    copies = find_copies(examples.table, preparer_for_checks)
    warnings = check_splits(replace(examples, groups=copies), preparer_for_checks)
    is_timed = tables is not None and tables.time is not None
    return Inspection(
        len(table),
        _with_text(columns, preparer),
        decisions,
        _count_repeats(_used(table, preparer)),
        examples,
        _n_conflicts=_count_conflicts(used),
        _leaks=(*find_leaks(replace(used, groups=copies)), *leaks),
        _links=links,
        _has_copies=copies is not None,
        _split_warnings=tuple(x for x in warnings if not (is_timed and x.option == "time")),
    )


def _with_text(columns: list[ColumnFigures], fitted: TablePreparer | None) -> list[ColumnFigures]:
    if fitted is None:
        return columns
    pairs = zip(columns, fitted.steps_, strict=True)
    return [replace(x, is_text=isinstance(step, TextFeatures)) for x, step in pairs]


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
