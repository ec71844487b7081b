"""The checks together: what they found, in words, and the keys that would allow for it."""

import shlex
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from secondguess.core.scoring.regression_metrics import quantity_text
from secondguess.core.splitting.copies import first_of_each
from secondguess.evaluation.split_checks.drift import find_drift
from secondguess.evaluation.split_checks.entities import find_entity, may_be_feature, suspects
from secondguess.evaluation.split_checks.gap import find_gap
from secondguess.evaluation.split_checks.probe import Fall
from secondguess.runtime.errors import DataError, notice
from secondguess.runtime.parallel import random_generator
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.split_keys import SplitKeys, read_split_keys
from secondguess.table.text.near_copies import with_near_copies_alike

_MIN_ROWS = 100
_MAX_CELLS = 4_000_000
_MAX_COLUMNS = 100


@dataclass(frozen=True)
class SplitWarning:
    """Shuffled folds may flatter. ``column`` is None for the rows' order."""

    option: Literal["groups", "time"]
    column: str | None
    fall: Fall
    # Whether the column may only be a good feature, or the order may not be that of time.
    is_doubtful: bool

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
        value = True if self.column is None else self.column
        condition = "have new values there" if self.option == "groups" else "come later"
        return (
            f"{self.evidence} If new rows will {condition}, give {self.flag} "
            f"({self.option}={value!r})."
        )

    @property
    def evidence(self) -> str:
        if self.option == "groups":
            target = "target" if self.fall.metric.has_units else "class"
            finding = f"Rows with the same {self.column!r} give each other's {target} away"
            rows = "values that it has not seen"
        else:
            along = "the rows' order" if self.column is None else repr(self.column)
            finding = f"The data change along {along}"
            rows = "the last rows, after learning from the earlier"
        before, after = self.figures
        return (
            f"{finding}. A quick check, by a small forest on {self.fall.n_rows:,} rows, has an "
            f"{self.fall.metric.title} of {before} on shuffled rows, but {after} on {rows}."
        )


@dataclass(frozen=True)
class Findings:
    """What the user left unsaid. ``keys`` has the groups and times of the ``followed`` warnings.

    ``gap`` is for the rows of one ``entity``, whose labels overlap in time.
    """

    warnings: tuple[SplitWarning, ...] = ()
    followed: tuple[SplitWarning, ...] = ()
    keys: SplitKeys = field(default_factory=SplitKeys)
    gap: float = 0.0
    entity: str | None = None

    def applied(self, examples: Examples, keys: SplitKeys) -> tuple[Examples, SplitKeys]:
        """Both, with what was found. The model keeps an entity's column, so the keys name none."""
        found = {name: x for name, x in self.keys.of_rows().items() if np.ndim(x)}
        keys = keys.joined(replace(self.keys, group_column=None))
        if not self.gap:
            return replace(examples, **found), keys
        return replace(examples, gap=self.gap, **found), replace(keys, gap=self.gap)

    def tell(self) -> None:
        for warning in self.warnings:
            if warning not in self.followed:
                notice(f"Warning: {warning}")
                continue
            notice(
                f"{warning.evidence} So the scores are those on such rows, as with {warning.flag}. "
                f"If new rows will not be, give --no-{warning.option.removesuffix('s')}."
            )

    def tell_of_gap(self, keys: SplitKeys) -> None:
        notice(
            f"Rows with the same {self.entity!r} share their target while they are close in time, "
            f"as when a label takes time to be known. So the scores leave a gap of {keys.gap_text} "
            "after the rows that are learned from. Give the true one, or 0, with --gap."
        )


def find_unsaid(examples: Examples, keys: SplitKeys, preparer: TablePreparer | None) -> Findings:
    """Entities, drift and overlapping labels, where ``keys`` say nothing of them."""
    warnings = check_splits(examples, preparer or TablePreparer(), keys)
    found, followed = SplitKeys(), []
    for warning in warnings:
        if not warning.is_doubtful:
            with suppress(DataError):  # A missing date, in a row that the check did not see.
                options = {"groups": None, "time": None, warning.option: warning.column}
                found = found.joined(
                    read_split_keys(with_near_copies_alike(examples.table), **options)
                )
                followed.append(warning)
    findings = Findings(tuple(warnings), tuple(followed), found)
    timed = replace(examples, times=found.times) if examples.times is None else examples
    if timed.times is None or keys.gap is not None or keys.groups is not None:
        return findings
    sample = _bounded(timed)
    for position in suspects(sample, fractions=True) if len(sample) >= _MIN_ROWS else []:
        name = sample.table.schema[position].name
        entities = read_split_keys(timed.table, name, None).groups
        if entities is not None and (gap := find_gap(timed, entities, keys.clock or found.clock)):
            return replace(findings, gap=gap, entity=name)
    return findings


def check_splits(
    examples: Examples, preparer: TablePreparer, keys: SplitKeys | None = None
) -> list[SplitWarning]:
    """For what ``keys`` leave open. Any groups that are not theirs are copies."""
    keys = keys or SplitKeys()
    is_grouped = keys.groups is not None
    if examples.times is not None or keys.declined == {"groups", "time"}:
        return []
    if not is_grouped and examples.groups is not None:
        examples = replace(examples.take(np.sort(first_of_each(examples.groups))), groups=None)
    examples = _bounded(examples)
    if len(examples) < _MIN_ROWS or not np.ptp(examples.y):
        return []
    warnings, may_be_in_order = [], not is_grouped
    table = preparer._without_dropped(examples.table, examples.whole)
    is_open = not is_grouped and "groups" not in keys.declined
    alike = with_near_copies_alike(examples.table) if is_open else examples.table
    if is_open and (entity := find_entity(examples.with_table(alike), table.schema.names)):
        position, fall = entity
        column, cells = alike.schema[position], alike.cells[:, position]
        warnings.append(SplitWarning("groups", column.name, fall, may_be_feature(column, cells)))
        # If an entity's rows are adjacent, the last rows differ only by being of other entities.
        may_be_in_order = bool(np.mean(cells[1:] == cells[:-1]) < 0.25)
    is_open = "time" not in keys.declined
    if is_open and (drift := find_drift(examples.with_table(table), may_be_in_order)):
        at, fall = drift
        name = None if at is None else table.schema[at].name
        warnings.append(SplitWarning("time", name, fall, is_doubtful=at is None))
    return warnings


def _bounded(examples: Examples) -> Examples:
    """Few enough rows and columns to check quickly, in their order."""
    random, table = random_generator(0), examples.table
    # Labels and dates are the likeliest to be entities and times.
    is_number = [column.kind == "numeric" for column in table.schema]
    columns = np.sort(np.argsort(is_number, kind="stable")[:_MAX_COLUMNS])
    rows = np.sort(random.permutation(len(table))[: _MAX_CELLS // len(columns)])
    rows = rows[examples.weights[rows] > 0]
    kept = examples.take(rows)
    return kept.with_table(kept.table.select(columns))
