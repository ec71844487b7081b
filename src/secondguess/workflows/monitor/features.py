"""The reference rows and the new ones, in one set of terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np
from scipy.special import pdtrc

from secondguess.core.estimators.profile import row_hashes
from secondguess.core.model import TableModel
from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.table.columns import by_row
from secondguess.table.preparing.planning import RARE_ROWS
from secondguess.table.preparing.steps import GroupRare, Step, group_others
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.table.text.counts import WordCounts
from secondguess.workflows.monitor.evidence import unrounded

# However often one row is repeated, the repeats are worth this many rows: a stuck feed is a change.
_LEAST_WORTH = 30
# The chance that a value which was rare in training is taken for a common one.
_NAMING_LEVEL = 0.001


@dataclass(frozen=True, eq=False)
class Rows:
    """``table`` is what the model takes, and ``steps`` say what it does with each column."""

    table: Table
    steps: tuple[Step, ...]
    are_synthetic: bool = False
    # The part of synthetic rows that may be like no real row.
    stray_share: float = 0.0
    # Of a reference, by the position of each column whose words are compared.
    texts: Mapping[int, WordCounts] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Indices | Mask) -> "Rows":
        return replace(self, table=self.table.take(rows))

    @cached_property
    def positions(self) -> list[int]:
        """The place in ``table`` of each of the ``features``."""
        return [position for position, step in enumerate(self.steps) if step.is_used]

    @cached_property
    def features(self) -> Table:
        """The columns that are compared. Text stands as what is read from it."""
        schema, cells = self.table.schema, self.table.cells
        pairs = [self.steps[at].measure(schema[at], cells[:, at]) for at in self.positions]
        named = zip(self.positions, pairs, strict=True)
        columns = tuple(replace(column, name=schema[at].name) for at, (column, _) in named)
        matrix = np.reshape([x for _, x in pairs], (len(pairs), len(self))).T
        return Table(replace(schema, columns=columns), matrix)

    @cached_property
    def hashes(self) -> np.ndarray:
        return row_hashes(self.features)

    @cached_property
    def duplicate_chance(self) -> float:
        """The chance that two of the rows are equal."""
        counts = np.unique(self.hashes, return_counts=True)[1]
        return float(counts @ (counts - 1)) / max(len(self) * (len(self) - 1), 1)

    def worth(self, other: "Rows") -> float:
        """How many independent rows these are, if they repeat more often than the others do."""
        n = len(self)
        repeats = (1 + (n - 1) * self.duplicate_chance) / (1 + (n - 1) * other.duplicate_chance)
        return float(np.clip(n / repeats, min(n, _LEAST_WORTH), n))


class _RareAsOne(GroupRare):
    def measure(self, column: Column, cells: Floats) -> tuple[Column, Floats]:
        return self.apply(column, cells)[0]


def comparing_steps(model: TableModel, steps: Sequence[Step], new: Table) -> list[Step]:
    """Against a profile that has its rare values as one, the new rows' must be one too.

    Those that are too common to have been rare in training keep their names.
    """
    profile, steps = model.profile_, list(steps)
    assert profile is not None
    for at, (known, column) in enumerate(zip(model.schema_, new.schema, strict=True)):
        if profile.rare_share(at, known):
            summary = next(x for x in profile.summaries if x.position == at)
            assert summary.counts is not None
            least = _least_rows(summary.counts[:-1], profile.n_rows / np.sqrt(len(profile.sample)))
            before = np.append(summary.counts, 0)[summary.column.codes_of(column.values)]
            after = np.bincount(new.codes(at) + 1, minlength=len(column.values) + 1)[1:]
            chances = pdtrc(np.maximum(after - 1, 0), least * len(new) / profile.n_rows)
            is_named = (before >= least) | ((chances * len(after) < _NAMING_LEVEL) & (after > 1))
            named = replace(column, values=tuple(compress(column.values, is_named)))
            steps[at] = _RareAsOne(**vars(group_others(named)))
    return steps


def _least_rows(counts: Indices, noise: float) -> int:
    """The count from which values are compared by name: one that few rows' values are near.

    Those near it passed by luck, and new rows have them less often than the profile does.
    """
    least = int(counts[counts > 0].min(initial=RARE_ROWS))
    while counts[(counts >= least) & (counts < 1.5 * least)].sum() / (least / 2) > noise / 3:
        least *= 2
    return least


def in_common_terms(old: Table, new: Table) -> tuple[Table, Table]:
    """Both under one Schema: the new table's, with the values that only the old has added."""
    columns, cells = list(new.schema), old.cells.copy()
    for position, (theirs, ours) in enumerate(zip(old.schema, new.schema, strict=True)):
        if theirs.is_nominal and theirs.values != ours.values:
            codes: Floats = ours.codes_of(theirs.values).astype(float)
            lacking = np.flatnonzero(codes < 0)
            codes[lacking] = len(ours.values) + np.arange(len(lacking))
            added = (theirs.values[code] for code in lacking)
            columns[position] = replace(ours, values=(*ours.values, *added))
            cells[:, position] = by_row(codes, old.codes(position))
    schema, fresh = replace(new.schema, columns=tuple(columns)), new.cells.copy()
    for at in (at for at, column in enumerate(schema) if column.kind == "numeric"):
        fresh[:, at] = unrounded(fresh[:, at], cells[:, at])
        cells[:, at] = unrounded(cells[:, at], fresh[:, at])
    return Table(schema, cells), Table(schema, fresh)
