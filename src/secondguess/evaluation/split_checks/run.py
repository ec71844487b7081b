"""The checks together, and their warnings."""

import shlex
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from secondguess.core.scoring.quantities import quantity_text
from secondguess.core.splitting.copies import first_of_each
from secondguess.evaluation.split_checks.drift import find_drift
from secondguess.evaluation.split_checks.entities import find_entity
from secondguess.evaluation.split_checks.probe import Fall
from secondguess.runtime.errors import notice
from secondguess.runtime.parallel import random_generator
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.split_keys import SplitKeys

_MIN_ROWS = 100
_MAX_CELLS = 4_000_000
_MAX_COLUMNS = 100


@dataclass(frozen=True)
class SplitWarning:
    """Shuffled folds may flatter. ``column`` is None for the rows' order."""

    option: Literal["groups", "time"]
    column: str | None
    fall: Fall

    @property
    def flag(self) -> str:
        if self.column is None:
            return "--in-order"
        return f"{'--group' if self.option == 'groups' else '--time'} {shlex.quote(self.column)}"

    @property
    def figures(self) -> tuple[str, str]:
        """The score on shuffled rows, and with the flag."""
        spell = "{:.1%}".format if self.fall.metric.is_share else "{:.3f}".format
        if self.fall.metric.has_units:
            return quantity_text(self.fall.before), quantity_text(self.fall.after)
        return spell(self.fall.before), spell(self.fall.after)

    def facts(self) -> dict[str, Any]:
        return {
            "option": self.option,
            "column": self.column,
            "flag": self.flag,
            "metric": self.fall.metric.name,
            "shuffled": self.fall.before,
            "with_flag": self.fall.after,
            "rows": self.fall.n_rows,
        }

    def __str__(self) -> str:
        if self.option == "groups":
            target = "target" if self.fall.metric.has_units else "class"
            finding = f"Rows with the same {self.column!r} give each other's {target} away"
            rows, condition = "values that it has not seen", "will have new values there"
        else:
            along = "the rows' order" if self.column is None else repr(self.column)
            finding = f"The data change along {along}"
            rows, condition = "the last rows, after learning from the earlier", "will come later"
        fall, value = self.fall, True if self.column is None else self.column
        before, after = self.figures
        return (
            f"{finding}. A quick check, by a small forest on {fall.n_rows:,} rows, has an "
            f"{fall.metric.title} of {before} on shuffled rows, but "
            f"{after} on {rows}. If new rows {condition}, give {self.flag} "
            f"({self.option}={value!r})."
        )


def warn_of_splits(
    examples: Examples, keys: SplitKeys, preparer: TablePreparer | None
) -> list[SplitWarning]:
    """Warn of any groups or time order that seem to have been left out of ``keys``."""
    if keys.groups is not None or examples.times is not None:
        return []
    warnings = check_splits(examples, preparer or TablePreparer())
    for warning in warnings:
        notice(f"Warning: {warning}")
    return warnings


def check_splits(examples: Examples, preparer: TablePreparer) -> list[SplitWarning]:
    """For rows that the user gave no groups or times. Any groups that they have are copies."""
    if examples.groups is not None:
        examples = examples.take(np.sort(first_of_each(examples.groups)))
    examples = _bounded(examples)
    if len(examples) < _MIN_ROWS or not np.ptp(examples.y):
        return []
    warnings, may_be_in_order = [], True
    if entity := find_entity(examples):
        position, fall = entity
        warnings.append(SplitWarning("groups", examples.table.schema[position].name, fall))
        # If an entity's rows are adjacent, the last rows differ only by being of other entities.
        cells = examples.table.cells[:, position]
        may_be_in_order = np.mean(cells[1:] == cells[:-1]) < 0.25
    # Identifiers go only here: one that repeats may be dropped, and still mark an entity.
    table = preparer._without_dropped(examples.table)
    if drift := find_drift(examples.with_table(table), may_be_in_order):
        at, fall = drift
        warnings.append(SplitWarning("time", None if at is None else table.schema[at].name, fall))
    return warnings


def _bounded(examples: Examples) -> Examples:
    """Few enough rows and columns to check quickly, in their order."""
    random, table = random_generator(0), examples.table
    # Labels and dates are the likeliest to be entities and times.
    is_number = [column.kind == "numeric" for column in table.schema]
    columns = np.sort(np.argsort(is_number, kind="stable")[:_MAX_COLUMNS])
    rows = np.sort(random.permutation(len(table))[: _MAX_CELLS // len(columns)])
    rows = rows[examples.weights[rows] > 0]
    kept = Examples(table, examples.target, examples.y, examples.weights).take(rows)
    return kept.with_table(kept.table.select(columns))
