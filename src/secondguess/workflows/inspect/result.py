"""The result of inspecting a table, and its report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from secondguess.evaluation.leaks import Leak
from secondguess.evaluation.split_checks.run import SplitWarning
from secondguess.report.document import Cell, Document, Grid, Part
from secondguess.report.numbers import in_words
from secondguess.report.result import Result
from secondguess.runtime.errors import counted
from secondguess.table.examples import Examples
from secondguess.table.schema import Column
from secondguess.workflows.inspect.distribution import Distribution


@dataclass(frozen=True)
class ColumnFigures:
    """``span`` is the least, median and greatest number; ``commonest`` counts the top values."""

    column: Column
    missing: int
    distinct: int
    span: tuple[float, ...] = ()
    commonest: tuple[tuple[Any, int], ...] = ()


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

    @property
    def _distribution(self) -> Distribution | None:
        if self._examples is None or not self._examples.is_numeric:
            return None
        return Distribution(self._examples.target.name, self._examples.y)

    def _document(self) -> Document:
        return inspection_document(self)


_KINDS = {"numeric": "numbers", "nominal": "categories", "date": "dates"}
_LONGEST_VALUE = 24
_CLASSES_SHOWN = 30
_RARE_CLASS = 0.1


def inspection_document(inspection: Inspection) -> Document:
    examples = inspection._examples
    evidence: list[Part] = [_columns_grid(inspection)]
    facts: dict[str, Any] = {
        "rows": inspection._n_rows,
        "repeated_rows": inspection._n_repeats,
        "leaks": [leak.column for leak in inspection._leaks],
        "has_copies": inspection._has_copies,
        "split_warnings": [warning.facts() for warning in inspection._split_warnings],
    }
    if distribution := inspection._distribution:
        evidence += distribution.evidence()
        facts |= {"target": distribution.name, **distribution.facts()}
    elif examples is not None:
        evidence.append(_classes_grid(examples))
        facts |= {"target": examples.target.name, "classes": _class_sizes(examples)}
    records = pd.DataFrame(
        {"column": s.column.name, "kind": s.column.kind, "gaps": s.missing, "distinct": s.distinct}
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
            Cell(_KINDS[summary.column.kind]),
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
