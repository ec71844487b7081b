"""Differences and ratios of two columns, which trees can only approach in many small steps."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.examples import Examples
from secondguess.table.monotone import Constraint
from secondguess.table.schema import Column
from secondguess.table.table import Table

_MIN_VALUES, _MAX_COLUMNS = 10, 300
# Only the pairs that agree the most are tried: they are the likeliest to share a unit.
_TRIED, _MAX_PAIRS = 100, 4
_BINS, _ROWS_FOR_RANKS = 8, 2000
# Chance reached 3 on twenty tables. So far beyond it, choosing on all rows flatters no score.
_MIN_Z_SCORE = 8.0
# A pair must explain this many times what either of its columns does alone.
_OVER_COLUMNS = 2.0
_FARTHEST = 1e100


@dataclass(frozen=True)
class Pair:
    first: int
    second: int
    is_ratio: bool

    @property
    def bounds(self) -> tuple[float, float]:
        """Within which both columns are kept first."""
        return -np.inf, np.inf

    def cells(self, table: Table) -> Floats:
        first, second = (table.cells[:, x].clip(*self.bounds) for x in (self.first, self.second))
        with np.errstate(all="ignore"):
            cells = first / second if self.is_ratio else first - second
        return np.where(np.isinf(cells), np.nan, cells)

    def name(self, names: list[str]) -> str:
        return f"{names[self.first]} {'/' if self.is_ratio else '-'} {names[self.second]}"


@dataclass(frozen=True)
class MonotonePair(Pair):
    """It rises with the first column and falls with the second, whatever their values.

    A plain ratio turns round at zero, and either kind is missing where it overflows.
    """

    @property
    def bounds(self) -> tuple[float, float]:
        return 1 / _FARTHEST if self.is_ratio else -_FARTHEST, _FARTHEST

    def direction(self, directions: Indices) -> int:
        """0 if the columns' constraints pull it both ways."""
        return int(np.sign(directions[self.first] - directions[self.second]))


def paired_examples(examples: Examples, pairs: list[Pair]) -> Examples:
    """A pair inherits the constraints of its columns."""
    table, constraints = examples.table, examples.constraints
    if constraints is not None:
        own, names = constraints.of_columns(table.schema), table.schema.names
        added = [
            Constraint(x.name(names), x.direction(own))
            for x in pairs
            if isinstance(x, MonotonePair)
        ]
        constraints = replace(constraints, each=(*constraints.each, *added))
    return replace(examples, table=with_pairs(table, pairs), constraints=constraints)


def with_pairs(table: Table, pairs: list[Pair]) -> Table:
    if not pairs:
        return table
    columns = [Column(pair.name(table.schema.names)) for pair in pairs]
    return table.with_columns(columns, np.column_stack([pair.cells(table) for pair in pairs]))


def measured_columns(table: Table) -> Indices:
    """The columns of numbers with many values, or none if they are too many to pair."""
    numeric = np.flatnonzero(~table.schema.is_nominal)
    if len(numeric) > _MAX_COLUMNS:
        return numeric[:0]
    return numeric[[len(pd.unique(table.cells[:, x])) > _MIN_VALUES for x in numeric]]


def find_pairs(
    table: Table, columns: Indices, residuals: Floats, directions: Indices | None = None
) -> list[Pair]:
    """Greedily, those that best explain held-out residuals. The rows are in random order."""
    ranks = pd.DataFrame(table.cells[:_ROWS_FOR_RANKS, columns]).rank(pct=True).fillna(0.5)
    with np.errstate(all="ignore"):
        agreement = np.abs(np.corrcoef(ranks.to_numpy().T))
    firsts, seconds = np.triu_indices(len(columns), 1)
    closest = np.argsort(-agreement[firsts, seconds], kind="stable")[:_TRIED]
    tried = [
        Pair(int(columns[firsts[x]]), int(columns[seconds[x]]), is_ratio)
        for x in closest
        for is_ratio in (False, True)
    ]
    if directions is not None:
        tried = _honouring(tried, table, directions)
    residuals = residuals - residuals.mean(axis=0)
    scores = {pair: _z_score(pair.cells(table), residuals) for pair in tried}
    alone = {column: _z_score(table.cells[:, column], residuals) for column in columns}
    chosen: dict[tuple[int, int], Pair] = {}
    for pair in sorted(tried, key=lambda pair: -scores[pair]):
        least = max(_MIN_Z_SCORE, _OVER_COLUMNS * max(alone[pair.first], alone[pair.second]))
        if scores[pair] > least and len(chosen) < _MAX_PAIRS:
            chosen.setdefault((pair.first, pair.second), pair)
    return list(chosen.values())


def _honouring(pairs: list[Pair], table: Table, directions: Indices) -> list[Pair]:
    """Those that a member can use within their columns' monotone constraints."""
    names = table.schema.names
    is_signed, kept = np.asarray((table.cells < 0).any(axis=0)), []
    for pair in pairs:
        both, bounded = [pair.first, pair.second], MonotonePair(**vars(pair))
        if not directions[both].any():
            kept.append(pair)
        elif bounded.direction(directions) and not (pair.is_ratio and is_signed[both].any()):
            kept.append(bounded)
    # Constraints go by name, so a pair must not have a column's.
    return [x for x in kept if not directions.any() or x.name(names) not in names]


def _z_score(cells: Floats, residuals: Floats) -> float:
    """How far beyond chance the residuals' sums in the cells' quantile bins are."""
    ordered = np.sort(cells[:_ROWS_FOR_RANKS])
    bins = np.searchsorted(ordered[np.arange(1, _BINS) * len(ordered) // _BINS], cells)
    sums = np.array([np.bincount(bins, x, _BINS) for x in residuals.T])
    variances = np.array([np.bincount(bins, x**2, _BINS) for x in residuals.T])
    # The mean keeps a bin of tiny residuals, all of one sign, from passing for an effect.
    variances += 0.1 * variances.mean() + 1e-300
    degrees = (_BINS - 1) * len(sums)
    return float(((sums**2 / variances).sum() - degrees) / np.sqrt(2 * degrees))
